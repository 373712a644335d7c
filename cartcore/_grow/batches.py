"""All that a forest's fit does with X: prepare it, grow a batch of trees, and read its rows.

If X is on a cluster, `data.remote` is a `cluster.forest_rows.ForestRows`, and does each step there.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._core.progress import progress_bar
from cartcore._data.rows import Data, Features
from cartcore._grow import builder
from cartcore.tree import Tree
from cartcore.tree.forest import Forest
from cartcore.tree.packing import NOTHING, PackedTree, Sums
from cartcore.tree.sampling import Sampling

MOST_LEAVES = 1 << 20  # rows times trees that are routed in one go
LEAST_TREES_PER_TRIP = 4  # to a cluster, which may have to read its partitions from disk for each

# Is given some rows of X, which rows they are, and n_jobs. Its result has those on the first axis.
RowFunction: TypeAlias = Callable[[Features, slice, int | None], np.ndarray]


class Plan(NamedTuple):
    """How a seed becomes a tree. It can be pickled, so it is the same on any worker."""

    growth: GrowthParameters
    sampling: Sampling
    finish: Callable[[Tree], Any] | None = None  # gives what is kept of a tree, if not all
    reweigh: Callable[..., np.ndarray] | None = None  # (y, counts=...) gives a tree's own weights

    def prepare(self, data: Data, n_trees: int, n_jobs: int | None) -> Data:
        n_fits = n_trees * min(1, self.sampling.rows_per_tree / self.sampling.n_rows)
        return builder.prepare(data, self.growth, n_jobs, n_fits)

    def grow(
        self,
        data: Data,
        seeds: Sequence[int],
        n_jobs: int | None = 1,
        on_tree: Callable[[], None] = lambda: None,
        drawn: np.ndarray | None = None,
    ) -> list[Any]:
        """If `data` has only the rows that one tree drew, `drawn` has their counts."""

        def start(at: int) -> tuple[int, np.ndarray | None, np.ndarray | None]:
            counts = self.sampling.counts(seeds[at]) if drawn is None else drawn
            return seeds[at], counts, self.reweigh(data.y, counts=counts) if self.reweigh else None

        def finish(tree: Tree) -> Any:
            on_tree()
            return self.finish(tree) if self.finish else tree

        return builder.grow_many(data, self.growth, len(seeds), start, finish, n_jobs)


def prepare(data: Data, plan: Plan, n_trees: int, n_jobs: int | None) -> Data:
    """The same rows, ready for so many trees. Later batches may have other targets and limits."""
    if data.remote is None:
        return plan.prepare(data, n_trees, n_jobs)
    data.remote.prepare(data, plan, n_trees)
    return data


def grow(
    data: Data, plan: Plan, seeds: list[int], n_jobs: int | None, on_tree: Callable[[], None]
) -> list[Any]:
    """The finished tree of each seed, on rows that are prepared."""
    if data.remote is None:
        return plan.grow(data, seeds, n_jobs, on_tree)
    return data.remote.grow(data, plan, seeds, on_tree)


def map_rows(data: Data, function: RowFunction, n_jobs: int | None) -> np.ndarray:
    if data.remote is None:
        return function(data.X, slice(0, len(data.y)), n_jobs)
    return data.remote.map_rows(function)


def leaves_by_tree(
    forest: Forest, data: Data, n_jobs: int | None
) -> Iterator[tuple[PackedTree, np.ndarray]]:
    """Each tree, with the leaf that each row reaches in it."""
    n_trees = (LEAST_TREES_PER_TRIP if data.remote else 1) + MOST_LEAVES // len(data.y)
    for start in range(0, len(forest.trees), n_trees):
        trees = Forest(forest.trees[start : start + n_trees]).packed
        route = partial(_route, without_sums(trees))
        yield from zip(trees, map_rows(data, route, n_jobs).T, strict=True)


def count_portable_trees(forest: Forest, data: Data) -> int:
    """How many trees one call of `map_rows` may take along."""
    if data.remote is None:
        return len(forest.trees)
    n_nodes = max(tree.forks.node_count for tree in forest.packed)
    return int(np.clip(data.remote.most_nodes / n_nodes, 1, len(forest.trees)))


def without_sums(trees: Sequence[PackedTree]) -> Forest:
    """Enough to route rows and average their leaves. The sums are most of what would travel."""
    return Forest.of(replace(tree, sums=Sums(tree.sums.counts, NOTHING, NOTHING)) for tree in trees)


def _route(forest: Forest, X: Features, _: slice, n_jobs: int | None) -> np.ndarray:
    return forest.apply(X, n_jobs)


@contextmanager
def progress(n_trees: int, verbose: bool) -> Iterator[Callable[[], None]]:
    """Gives the function to call for each tree that is grown."""
    n_grown = count(1)
    with progress_bar(n_trees, verbose) as show:
        yield lambda: show(next(n_grown))
