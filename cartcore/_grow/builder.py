"""Growing trees: the dataset that they need, and their threads."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.pool import ThreadPool
from cartcore._core.progress import progress_bar
from cartcore._core.threads import count_threads
from cartcore._core.tuning import MIN_SHARED_WORK, MIN_SORTED_MAPPED_ROWS
from cartcore._data.rows import MAX_ROWS, Data, count_features, mapped_bytes
from cartcore._data.weighting import Weighting, find_pattern, weigh_rows
from cartcore._grow.engine import Engine
from cartcore._grow.preparation import criterion_of, with_dataset
from cartcore.tree import Tree
from cartcore.tree.equations import from_records

Result = TypeVar("Result")


def prepare(data: Data, growth: GrowthParameters, n_jobs: int | None, n_fits: float) -> Data:
    """The same rows with their dataset, so that several calls of `grow` can share it."""
    with _pool_for(data, growth, n_jobs) as pool:
        return with_dataset(data, growth, pool, n_fits)


def grow(
    data: Data,
    growth: GrowthParameters,
    n_jobs: int | None = 1,
    verbose: bool = False,
    counts: np.ndarray | None = None,
) -> Tree:
    """Grow the tree that exhaustive search gives for these rows, each taken counts[row] times."""
    with _pool_for(data, growth, n_jobs) as pool:
        data = with_dataset(data, growth, pool, 1)
        engine = _start(data, find_pattern(data), counts, growth, pool)
        if verbose:
            with progress_bar(engine.planned_progress, verbose) as pool.watch:
                engine.grow()
        else:
            engine.grow()
        return assemble(engine, data, growth)


def grow_many(
    data: Data,
    growth: GrowthParameters,
    n_trees: int,
    plan: Callable[[int], tuple[int, np.ndarray | None, np.ndarray | None]],
    finish: Callable[[Tree], Result],
    n_jobs: int | None,
) -> list[Result]:
    """Grow trees on one dataset, one to a thread. Return finish(tree) for each.

    plan(i) gives tree i its seed, its counts, and weights in place of the data's or else None.
    """
    growth = growth._replace(records_shares=False, shuffles_ties=True)
    with ThreadPool(count_threads(n_jobs)) as pool:
        data = with_dataset(data, growth, pool, n_trees)
        pattern = find_pattern(data)
        own_pools = [ThreadPool() for _ in range(pool.size)]

        def grow_one(member: int, index: int) -> Result:
            seed, counts, weights = plan(index)
            rows = data if weights is None else data._replace(weights=weights)
            own = pattern if weights is None else find_pattern(rows)
            engine = _start(rows, own, counts, growth._replace(seed=seed), own_pools[member])
            engine.grow()
            return finish(assemble(engine, rows, growth))

        return pool.map(grow_one, n_trees)


def cut_profile(data: Data, growth: GrowthParameters) -> tuple[np.ndarray, np.ndarray]:
    """The threshold of every cut of a single column, ascending, and the loss that it leaves."""
    growth, pool = growth._replace(screen=False, records_shares=False), ThreadPool()
    data = with_dataset(data, growth, pool, 1)
    return _start(data, find_pattern(data), None, growth, pool).profile()


def assemble(engine: Engine, data: Data, growth: GrowthParameters) -> Tree:
    arrays = engine.arrays()
    if growth.terms is not None:
        arrays["equations"] = from_records(growth.terms, arrays["value"][:, 0])
        arrays["value"] = arrays["value"][:, :, :1].copy()
    return Tree(count_features(data.X), **arrays)


def _pool_for(data: Data, growth: GrowthParameters, n_jobs: int | None) -> ThreadPool:
    work_per_value = data.y.shape[1] if growth.terms is None else 16
    is_small = len(data.y) * count_features(data.X) * work_per_value < MIN_SHARED_WORK
    return ThreadPool(1 if is_small else count_threads(n_jobs), MIN_SHARED_WORK)


def _start(
    data: Data,
    pattern: Weighting,
    counts: np.ndarray | None,
    growth: GrowthParameters,
    pool: ThreadPool,
) -> Engine:
    weighting = weigh_rows(data, pattern, counts, growth)
    return Engine(data, weighting, criterion_of(growth), growth, pool, max_sorted_rows(data))


def max_sorted_rows(data: Data) -> int:
    """Presorted rows take 8 bytes a value, which a file larger than memory cannot spare.

    The limit decides how a node is summed, so it must not depend on the threads.
    """
    if len(data.y) <= MIN_SORTED_MAPPED_ROWS or not mapped_bytes(data.X):
        return MAX_ROWS
    return max(len(data.y) // 64, MIN_SORTED_MAPPED_ROWS)
