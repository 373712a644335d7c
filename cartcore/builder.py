"""Growth policy: which leaves are split by whom, on how many threads, and with what progress."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from cartcore._engine import Engine, Leaf
from cartcore._workers import Crew
from cartcore.equations import from_records
from cartcore.problem import MAX_ROWS, Data, Rules
from cartcore.threads import Team, count_threads
from cartcore.tree import Tree

MIN_THREADED_VALUES = 1 << 18  # less work than this is done before a second thread has started
SUBTREES_PER_THREAD = 16
ALWAYS_SCREEN = False  # tests set this, to screen nodes of any size


def grow(data: Data, rules: Rules, n_jobs: int | None = 1, verbose: bool = False) -> Tree:
    """Grow the tree that exhaustive search gives for these rows under these rules."""
    n_features = data.X.shape[1] if isinstance(data.X, np.ndarray) else len(data.X)
    cost_per_value = 1 if rules.terms is None else 16
    is_small = len(data.y) * n_features * cost_per_value < MIN_THREADED_VALUES
    if is_small and not verbose:
        engine = Engine(data, rules, Crew())
        _grow(engine, data, rules, None)
        return _assemble(engine, n_features, rules)

    with ExitStack() as stack:
        team = stack.enter_context(Team(1 if is_small else count_threads(n_jobs)))
        bar = None

        def on_pulse(progress: int) -> None:
            team.give_up_if_failed()
            if bar is not None:
                bar.update(max(0, progress - bar.n))

        engine = Engine(data, rules, Crew(team, on_pulse, MIN_THREADED_VALUES * 4))
        if verbose:
            from tqdm import tqdm

            layout = "growing {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
            bar = stack.enter_context(tqdm(total=engine.planned_progress, bar_format=layout))
        _grow(engine, data, rules, team)
        on_pulse(engine.planned_progress)
    return _assemble(engine, n_features, rules)


def _assemble(engine: Engine, n_features: int, rules: Rules) -> Tree:
    tree = Tree(n_features, *engine.arrays())
    if rules.terms is None:
        return tree
    equations = from_records(rules.terms, tree.value[:, 0])
    return replace(tree, value=tree.value[:, :, :1].copy(), equations=equations)


def _grow(engine: Engine, data: Data, rules: Rules, team: Team | None) -> None:
    root = engine.root
    if root is None:
        return
    if rules.screen:
        engine.prepare_screen(ALWAYS_SCREEN, _max_sorted_rows(data))
    if rules.max_leaf_nodes is not None and rules.max_leaf_nodes < root.n_rows:
        engine.grow_best_first(rules.max_leaf_nodes)
    elif team is None or team.size == 1:
        engine.grow(root, 0)
    else:
        _grow_on_threads(engine, root, team)


def _grow_on_threads(engine: Engine, root: Leaf, team: Team) -> None:
    """All threads share a leaf that is too large for one; then each takes leaves of its own."""
    leaves = [root]
    while leaves and leaves[0].n_rows * team.size > 1.5 * root.n_rows:
        leaves = sorted(leaves[1:] + engine.split(leaves[0]), key=lambda leaf: -leaf.n_rows)

    def advance(member: int, leaf: Leaf) -> list[Leaf]:
        if leaf.n_rows * team.size * SUBTREES_PER_THREAD > root.n_rows:
            return engine.split(leaf, member)
        engine.grow(leaf, member)
        return []

    team.run(advance, leaves)


def _max_sorted_rows(data: Data) -> int:
    """Sorted lists take 8 bytes a value, which a file larger than memory cannot spare."""
    return max(len(data.y) // 64, 1 << 16) if isinstance(data.X, np.memmap) else MAX_ROWS


def cut_profile(data: Data, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
    """The threshold of every cut of a single column, ascending, and the loss that it leaves."""
    return Engine(data, rules, Crew()).profile()
