"""Trees that are averaged. Like `Tree`, this knows nothing of estimators or column names."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from cartcore._data.rows import Features, count_rows
from cartcore.tree._prediction import ForestPredictor
from cartcore.tree.blocks import over_blocks
from cartcore.tree.nodes import Tree


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees have the same features, and values of the same shape."""

    trees: tuple[Tree, ...]

    @staticmethod
    def of(trees: Iterable[Tree]) -> "Forest":
        """Trees without a categorical split share the zeros that say so: 9 bytes a node."""
        trees = tuple(trees)
        zeros = np.zeros(max(tree.node_count for tree in trees) + 1, np.int64)

        def compact(tree: Tree) -> Tree:
            if len(tree.levels) or tree.levels_go_left.any():
                return tree
            n = tree.node_count
            return replace(tree, level_offsets=zeros[: n + 1], levels_go_left=zeros.view("u1")[:n])

        return Forest(tuple(map(compact, trees)))

    def average(
        self, X: Features, n_jobs: int | None = 1, in_bag: np.ndarray | None = None
    ) -> np.ndarray:
        """(rows, outputs, classes): the mean value of each row's leaves.

        `in_bag` has a row per tree, of bits as `np.packbits(..., bitorder="little")` gives them.
        A row of X leaves out the trees for which its bit is set, and is NaN if none is left.
        """
        means = np.empty((count_rows(X), *self.trees[0].value.shape[1:]))
        flat = means.reshape(len(means), -1)
        average = partial(self._predictor.average, X, in_bag, flat)
        over_blocks(average, len(means), self._predictor.forks.steps_per_row, n_jobs)
        return means

    def apply(self, X: Features, n_jobs: int | None = 1) -> np.ndarray:
        """(rows, trees): the leaf that each row reaches in each tree."""
        leaves = np.empty((count_rows(X), len(self.trees)), np.intp)
        route = partial(self._predictor.route, X, leaves)
        over_blocks(route, len(leaves), self._predictor.forks.steps_per_row, n_jobs)
        return leaves

    def feature_importances(self) -> np.ndarray:
        """The mean of the trees' own, as shares of its total; all 0 if nothing was gained."""
        totals = np.zeros(self.trees[0].n_features)
        for tree in self.trees:
            totals += tree.feature_importances()
        return totals / (totals.sum() or 1.0)

    @cached_property
    def _predictor(self) -> ForestPredictor:
        return ForestPredictor(self.trees)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Forest, (self.trees,)
