"""What every node of a tree would lose on held-out rows, if it were a leaf."""

import math
from typing import NamedTuple

import numpy as np

from cartcore._data.rows import Data, take_features, take_rows
from cartcore.tree._pruning import group_rows, sum_row_losses
from cartcore.tree.equations import evaluate
from cartcore.tree.nodes import NO_CHILD, Tree


class Scale(NamedTuple):
    """Powers of two that bring targets and weights near 1, so that no sum of squares overflows."""

    y: float
    weight: float

    @staticmethod
    def of(data: Data, tree: Tree) -> "Scale":
        y = data.y if data.weights is None else data.y[data.weights > 0]
        return Scale(
            y=1.0 if data.n_classes else _inverse_magnitude(y, tree.value),
            weight=1.0 if data.weights is None else _inverse_magnitude(data.weights),
        )


def _inverse_magnitude(*arrays: np.ndarray) -> float:
    largest = max(max(array.max(), -array.min()) for array in arrays)
    return 2.0 ** -max(math.frexp(largest)[1], -1000)


def node_losses(
    tree: Tree, data: Data, n_jobs: int | None, count_misses: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """`HeldOut`'s losses and spans. Both add up over the partitions of remote rows."""
    if data.remote is None:
        return _node_losses(data, tree, Scale.of(data, tree), count_misses, n_jobs)
    on_each = data.remote.shards.on_each_partition
    weighed = [scale for scale in on_each(_scale_if_weighed, tree) if scale]
    scale = Scale(*map(min, zip(*weighed, strict=True)))
    sums, spans = zip(*on_each(_node_losses, tree, scale, count_misses, 1), strict=True)
    return sum(sums[1:], sums[0]), sum(spans[1:], spans[0])


def _scale_if_weighed(data: Data, tree: Tree) -> Scale | None:
    return Scale.of(data, tree) if data.weights is None or data.weights.any() else None


def _node_losses(
    data: Data, tree: Tree, scale: Scale, count_misses: bool, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    rows = HeldOut(tree, data, n_jobs)
    return rows.losses(tree, scale, count_misses), rows.spans


class HeldOut:
    """Labelled rows sent down a tree. Rows of weight zero are absent."""

    def __init__(self, tree: Tree, data: Data, n_jobs: int | None = 1) -> None:
        if data.weights is not None and not data.weights.all():
            data = take_rows(data, np.flatnonzero(data.weights))
        self._data = data
        self._leaves = tree.apply(data.X, n_jobs)
        self._order = np.empty(len(data.y), np.int32)
        self.spans = np.zeros((tree.node_count, 2), np.int32)  # each node's slice of `_order`
        group_rows(tree.children_right, self._leaves, self._order, self.spans)

    def losses(self, tree: Tree, scale: Scale, count_misses: bool = False) -> np.ndarray:
        """(nodes, 2): the sums of weight * loss and of weight * loss², under the tree's values.

        A row's loss is its squared error; for classes its Brier score, or with `count_misses`
        its misclassification. It is summed over the outputs.
        """
        y, weights = self._data.y, self._data.weights
        weights = np.ones(len(y)) if weights is None else weights[self._order] * scale.weight
        sums = np.zeros((tree.node_count, 2))
        if tree.equations is None:
            y = y.take(self._order, axis=0)
            sum_row_losses(self.spans, tree.value, scale.y, y, weights, count_misses, sums)
        else:
            self._add_equation_losses(tree, scale.y, weights, sums)
        return sums

    def _add_equation_losses(
        self, tree: Tree, scale: float, weights: np.ndarray, sums: np.ndarray
    ) -> None:
        """Lift all the rows from their leaves to the root, a level at a time."""
        assert tree.equations is not None
        splits = np.flatnonzero(tree.children_right != NO_CHILD)
        parents = np.zeros(tree.node_count, np.intp)
        parents[splits + 1] = parents[tree.children_right[splits]] = splits
        depths = tree.depths()
        rows = take_rows(self._data, self._order)
        nodes = self._leaves[self._order]
        for depth in range(depths[nodes].max(initial=-1), -1, -1):
            here = np.flatnonzero(depths[nodes] == depth)
            at = nodes[here]
            predicted = evaluate(tree.equations, take_features(rows.X, here), at)
            firsts = np.flatnonzero(np.diff(at, prepend=-1))  # a node's rows are adjacent
            with np.errstate(over="ignore"):
                loss = (scale * rows.y[here, 0] - scale * predicted) ** 2
                loss[np.isnan(loss)] = np.inf
                for power in 1, 2:
                    sums[at[firsts], power - 1] = np.add.reduceat(
                        weights[here] * loss**power, firsts
                    )
            nodes[here] = parents[at]
