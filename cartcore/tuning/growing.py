"""Growing a batch of a tuned forest's trees, and sending each one's out-of-bag rows down it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data
from cartcore._grow import builder
from cartcore.pruning.shrinkage import add_shrunk_values
from cartcore.tree import Tree
from cartcore.tree.sampling import Sampling
from cartcore.tuning.judges import sums_of


@dataclass(frozen=True)
class Grower:
    """All that a tuned forest does tree by tree with its rows. It chooses nothing."""

    sampling: Sampling
    n_jobs: int | None
    show: Callable[[int], None]  # is told how many trees are grown
    _n_grown: "count[int]" = field(default_factory=lambda: count(1))

    def grow(self, data: Data, growth: GrowthParameters, seeds: list[int]) -> list[Tree]:
        """A tree for each seed. A row weighs its own weight times the number of its draws."""

        def plan(at: int) -> tuple[int, np.ndarray | None, None]:
            return seeds[at], self.sampling.counts(seeds[at]), None

        def finish(at: int, tree: Tree, counts: np.ndarray | None) -> Tree:
            self.show(next(self._n_grown))
            return tree

        return builder.grow_many(data, growth, len(seeds), plan, finish, self.n_jobs, False)

    def root(self, data: Data, growth: GrowthParameters) -> np.ndarray:
        """What a tree of one leaf predicts."""
        stump = builder.grow(data, growth._replace(min_samples_split=len(data.y) + 1), self.n_jobs)
        return stump.value.ravel()

    def out_of_bag(
        self, data: Data, trees: list[Tree], seeds: list[int], strengths: np.ndarray
    ) -> np.ndarray:
        """(strengths, rows, columns): the mean of the trees that did not draw a row, or else NaN.

        The trees are added in their order, so the number of threads changes no bit.
        """
        totals = np.zeros((len(data.y), sums_of(trees[0]).shape[1], len(strengths)))
        n_trees = np.zeros(len(data.y), np.int32)
        for tree, seed in zip(trees, seeds, strict=True):
            is_out = self.sampling.counts(seed) == 0
            leaves, rows = tree.apply(data.X, self.n_jobs), np.flatnonzero(is_out)
            values = sums_of(tree) / len(trees)  # so that no total overflows
            add_shrunk_values(tree, values, strengths, rows, leaves, totals, self.n_jobs)
            n_trees += is_out
        with np.errstate(invalid="ignore"):
            means = np.divide(totals.T, n_trees / len(trees), order="C")
        return means.transpose(0, 2, 1)
