"""Growth policy: which leaves are split by whom, on how many threads, and with what progress."""

import mmap
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.threads import Team, count_threads
from cartcore._data.rows import MAX_ROWS, Data, Features, as_dense, is_sparse
from cartcore._engine import Engine, Leaf
from cartcore._workers import Crew
from cartcore.tree import Tree
from cartcore.tree.equations import from_records

MIN_THREADED_VALUES = 1 << 18  # less work than this is done before a second thread has started
SUBTREES_PER_THREAD = 4
MIN_SORTED_ROWS = 1 << 16  # that a thread may sort, however few a mapped file has
ALWAYS_SCREEN = False  # tests set this, to screen nodes of any size

Result = TypeVar("Result")


def grow(
    data: Data,
    growth: GrowthParameters,
    n_jobs: int | None = 1,
    verbose: bool = False,
    watch: Callable[[int], None] | None = None,
) -> Tree:
    """Grow the tree that exhaustive search gives for these rows under these rules.

    `watch(progress)` is called every few milliseconds of a long fit, and may raise to stop it.
    """
    data = data._replace(X=as_dense(data.X))
    cost_per_value = 1 if growth.terms is None else 16
    is_small = len(data.y) * _count_features(data) * cost_per_value < MIN_THREADED_VALUES
    if is_small and not verbose:
        engine = Engine(data, growth, Crew())
        _grow(engine, data, growth, None)
        return assemble(engine, data, growth)

    with Team(1 if is_small else count_threads(n_jobs)) as team:
        watchers = [watch] if watch else []

        def on_pulse(progress: int) -> None:
            team.give_up_if_failed()
            for watcher in watchers:
                watcher(progress)

        engine = Engine(data, growth, Crew(team, on_pulse, MIN_THREADED_VALUES * 4))
        with progress_bar(engine.planned_progress, verbose) as show:
            watchers.append(show)
            _grow(engine, data, growth, team)
    return assemble(engine, data, growth)


def grow_many(
    data: Data,
    growth: GrowthParameters,
    n_trees: int,
    plan: Callable[[int], tuple[int, np.ndarray | None, np.ndarray | None]],
    finish: Callable[[int, Tree, np.ndarray | None], Result],
    n_jobs: int | None = 1,
    verbose: bool = False,
) -> list[Result]:
    """Grow one tree per thread. Both callbacks run on the tree's thread.

    `plan(i)` gives the seed of tree i, a count per row or None, and weights to replace those of
    `data` or None. A count multiplies its row's weight. The results are `finish(i, tree, counts)`.
    """
    data = data._replace(X=as_dense(data.X))
    results: dict[int, Result] = {}
    with Team(min(count_threads(n_jobs), n_trees)) as team, progress_bar(n_trees, verbose) as show:

        def grow_one(_: int, at: int) -> None:
            seed, counts, weights = plan(at)
            weights = data.weights if weights is None else weights
            if counts is not None:
                weights = counts * (1.0 if weights is None else weights)
            rows, rules = data._replace(weights=weights), growth._replace(seed=seed)
            tree = grow(rows, rules, watch=lambda _: team.give_up_if_failed())
            results[at] = finish(at, tree, counts)
            show(len(results))

        team.run(grow_one, range(n_trees))
    return [results[at] for at in range(n_trees)]


@contextmanager
def progress_bar(total: int, verbose: bool) -> Iterator[Callable[[int], None]]:
    """Gives the function that moves the bar. The bar is full when the block ends well."""
    if not verbose:
        yield lambda _: None
        return
    from tqdm import tqdm

    layout = "growing {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=total, bar_format=layout) as bar:
        yield lambda progress: bar.update(max(0, progress - bar.n))
        bar.update(total - bar.n)


def _count_features(data: Data) -> int:
    return data.X.shape[1] if isinstance(data.X, np.ndarray) else len(data.X)


def assemble(engine: Engine, data: Data, growth: GrowthParameters) -> Tree:
    tree = Tree(_count_features(data), *engine.arrays())
    if growth.terms is None:
        return tree
    equations = from_records(growth.terms, tree.value[:, 0])
    return replace(tree, value=tree.value[:, :, :1].copy(), equations=equations)


def _grow(engine: Engine, data: Data, growth: GrowthParameters, team: Team | None) -> None:
    root = engine.root
    if root is None:
        return
    if growth.screen:
        engine.prepare_screen(ALWAYS_SCREEN, _max_sorted_rows(data, team.size if team else 1))
    if growth.max_leaf_nodes is not None and growth.max_leaf_nodes < root.n_rows:
        engine.grow_best_first(growth.max_leaf_nodes)
    elif team is None or team.size == 1:
        engine.grow(root, 0)
    else:
        _grow_on_threads(engine, root, team)


def _grow_on_threads(engine: Engine, root: Leaf, team: Team) -> None:
    """All threads share a leaf that is too large for one; then each takes leaves of its own."""
    leaves = [root]
    while leaves and leaves[0].n_rows * team.size > 1.5 * root.n_rows:
        leaves = sorted(leaves[1:] + engine.split(leaves[0]))

    def advance(member: int, leaf: Leaf) -> list[Leaf]:
        if leaf.n_rows * team.size * SUBTREES_PER_THREAD > root.n_rows:
            return engine.split(leaf, member)
        engine.grow(leaf, member)
        return []

    team.run(advance, leaves)


def _max_sorted_rows(data: Data, n_threads: int) -> int:
    """Sorted lists take 8 bytes a value, which a file larger than memory cannot spare."""
    if len(data.y) <= MIN_SORTED_ROWS or not mapped_bytes(data.X):
        return MAX_ROWS
    return max(len(data.y) // (16 * n_threads), MIN_SORTED_ROWS)


def mapped_bytes(X: Features) -> int:
    """How much of X is a view of a memory map."""
    if is_sparse(X):
        return 0
    total = 0
    for array in [X] if isinstance(X, np.ndarray) else X:
        owner = array.base
        while isinstance(owner, np.ndarray):
            owner = owner.base
        total += array.nbytes * isinstance(owner, mmap.mmap)
    return total


def cut_profile(data: Data, growth: GrowthParameters) -> tuple[np.ndarray, np.ndarray]:
    """The threshold of every cut of a single column, ascending, and the loss that it leaves."""
    return Engine(data._replace(X=as_dense(data.X)), growth, Crew()).profile()
