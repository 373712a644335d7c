"""Growing a batch of a tuned forest's trees, and sending each one's out-of-bag rows down it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data
from cartcore._grow import batches, builder
from cartcore.pruning.shrinkage import ShrinkableTree, add_shrunk_values
from cartcore.tree import Tree
from cartcore.tree.forest import Forest
from cartcore.tree.packing import PackedTree
from cartcore.tree.sampling import Sampling
from cartcore.tuning.judges import sums_of


@dataclass(frozen=True)
class Grower:
    """All that a tuned forest does tree by tree with its rows. It chooses nothing."""

    sampling: Sampling
    n_jobs: int | None
    on_tree: Callable[[], None]  # is called for each tree that is grown

    def grow(self, data: Data, growth: GrowthParameters, seeds: list[int]) -> list[PackedTree]:
        """A tree for each seed. A row weighs its own weight times the number of its draws."""
        criterion = None if any(growth.monotonic) else growth.criterion  # bounds change the means
        plan = batches.Plan(growth, self.sampling, partial(_pack, criterion))
        return batches.grow(data, plan, seeds, self.n_jobs, self.on_tree)

    def root(self, data: Data, growth: GrowthParameters) -> np.ndarray:
        """What a tree of one leaf predicts. That takes no X, which may be on a cluster."""
        blank = Data(np.zeros((len(data.y), 1), bool), data.y, data.weights, data.n_classes)
        leaf = GrowthParameters(growth.criterion, min_samples_split=len(data.y) + 1)
        return builder.grow(blank, leaf, self.n_jobs).value.ravel()

    def out_of_bag(
        self, data: Data, trees: list[PackedTree], seeds: list[int], strengths: np.ndarray
    ) -> np.ndarray:
        """(strengths, rows, columns): the mean of the trees that did not draw a row, or else NaN.

        The trees are added in their order, so the number of threads changes no bit.
        """
        totals = np.zeros((len(data.y), sums_of(trees[0].statistics()).shape[1], len(strengths)))
        n_trees = np.zeros(len(data.y), np.int32)
        routed = batches.leaves_by_tree(Forest.of(trees), data, self.n_jobs)
        for (packed, column), seed in zip(routed, seeds, strict=True):
            nodes, is_out = packed.statistics(), self.sampling.counts(seed) == 0
            rows, leaves = np.flatnonzero(is_out), np.ascontiguousarray(column)
            values = sums_of(nodes) / len(trees)  # so that no total overflows
            tree = ShrinkableTree(
                nodes.children_right, nodes.weighted_n_node_samples, values, packed.forks.depth
            )
            add_shrunk_values(tree, strengths, rows, leaves, totals, self.n_jobs)
            n_trees += is_out
        with np.errstate(invalid="ignore"):
            means = np.divide(totals.T, n_trees / len(trees), order="C")
        return means.transpose(0, 2, 1)


def _pack(criterion: str | None, tree: Tree) -> PackedTree:
    return PackedTree.of(replace(tree, observed_value=None), criterion)
