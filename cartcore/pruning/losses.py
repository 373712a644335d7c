"""What the nodes of a tree would lose on held-out rows, if they were leaves."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cartcore._criteria import CRITERIA
from cartcore._data.rows import Data, Features, count_features, is_sparse, take_features
from cartcore.pruning._loops import (
    brier_losses,
    group_rows,
    mistake_losses,
    number_losses,
    sum_by_node,
)
from cartcore.pruning.shrinkage import NodeModels
from cartcore.tree.blocks import over_blocks
from cartcore.tree.decisions import choose_classes
from cartcore.tree.equations import evaluate
from cartcore.tree.nodes import Equations, Tree

# The held-out losses of classes. Numbers are judged by their criterion, under its name.
# Entropy is judged by the Brier score too: its own loss is infinite for one miss in a pure leaf.
BRIER, MISTAKES = "brier", "mistakes"

VALUES_PER_BLOCK = 1 << 18  # of X, copied at once to send held-out rows down a tree
LEAST_ROWS = 64  # in a block, however wide X is
LOSSES_PER_BATCH = 1 << 16  # a row has a loss at each node on its path, too many to hold at once


def held_out_loss(criterion: str, classifies: bool, risk: str) -> str:
    """What judges a held-out row. Only classes have a choice."""
    if not classifies:
        return criterion
    return MISTAKES if risk == "error" else BRIER


def row_losses(y: np.ndarray, predicted: np.ndarray, loss: str, scale: float = 1.0) -> np.ndarray:
    """Of one numeric output. Each prediction is scored as a node that has only that one row."""
    rows, losses = np.arange(len(y)), np.empty(len(y))
    spans = np.column_stack([rows, rows + 1]).astype(np.int32)
    values = predicted.reshape(-1, 1, 1)
    number_losses(rows, spans, y.reshape(-1, 1), values, scale, CRITERIA[loss], losses)
    return losses


class Scale(NamedTuple):
    """Powers of two that bring losses and weights near 1, so that no sum of squares overflows."""

    y: float  # multiplies the targets, or the costs of mistakes
    weight: float

    @staticmethod
    def of(data: Data, tree: Tree) -> "Scale":
        weight = 1.0 if data.weights is None else inverse_magnitude(data.weights)
        if data.n_classes:
            return Scale(1.0 if tree.costs is None else inverse_magnitude(tree.costs), weight)
        y = data.y if data.weights is None else data.y[data.weights > 0]
        return Scale(inverse_magnitude(y, tree.value), weight)

    def undo(self, losses: np.ndarray, loss: str) -> np.ndarray:
        """Scaled losses in the units of y."""
        power = 0 if loss == BRIER else 1 if loss == MISTAKES else CRITERIA[loss].unit_power
        with np.errstate(over="ignore"):
            return np.ldexp(losses, -power * round(math.log2(self.y)))


def inverse_magnitude(*arrays: np.ndarray) -> float:
    largest = max(max(array.max(), -array.min()) for array in arrays)
    return 2.0 ** -max(math.frexp(largest)[1], -1000)


def node_losses(
    tree: Tree, data: Data, loss: str, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Each node's scaled total loss, and its number of rows. Both add up over remote partitions."""
    if data.remote is None:
        return _node_losses(data, tree, loss, Scale.of(data, tree), n_jobs)
    on_each = data.remote.shards.on_each_partition
    weighed = [scale for scale in on_each(_scale_if_weighed, tree) if scale]
    scale = Scale(*map(min, zip(*weighed, strict=True)))
    sums, counts = zip(*on_each(_node_losses, tree, loss, scale, 1), strict=True)
    return sum(sums[1:], sums[0]), sum(counts[1:], counts[0])


def _scale_if_weighed(data: Data, tree: Tree) -> Scale | None:
    return Scale.of(data, tree) if data.weights is None or data.weights.any() else None


def _node_losses(
    data: Data, tree: Tree, loss: str, scale: Scale, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    sums, counts = np.zeros(tree.node_count), np.zeros(tree.node_count, np.int32)
    rows = None if data.weights is None or data.weights.all() else np.flatnonzero(data.weights)
    if rows is None or len(rows):
        held_out = HeldOut(tree, data, rows, loss, scale, n_jobs)
        sums[held_out.nodes] = held_out.totals(np.arange(len(held_out.nodes)))
        counts[held_out.nodes] = held_out.counts
    if np.isnan(sums[0]):
        raise ValueError(
            f"y has values for which criterion={loss!r} has no loss, such as negative ones. "
            "Prune on rows that the model could have been fitted on."
        )
    return sums, counts


def _apply(tree: Tree, X: Features, rows: np.ndarray, n_jobs: int | None) -> np.ndarray:
    """The leaves of the numbered rows, of which only a small block is copied at a time."""
    leaves = np.empty(len(rows), np.intp)

    def apply_block(start: int, stop: int) -> None:
        leaves[start:stop] = tree.apply(take_features(X, rows[start:stop]))

    n_features = count_features(X)
    most_rows = len(rows) if is_sparse(X) else max(VALUES_PER_BLOCK // n_features, LEAST_ROWS)
    over_blocks(apply_block, len(rows), n_features, n_jobs, most_rows)
    return leaves


class HeldOut:
    """Labelled rows, sent down a tree and sorted by leaf.

    Of the tree it keeps only `nodes`, those that some row reaches. Everything else here numbers a
    node by its position among those.
    """

    def __init__(
        self,
        tree: Tree,
        data: Data,
        rows: np.ndarray | None,
        loss: str,
        scale: Scale,
        n_jobs: int | None,
    ) -> None:
        """`rows` numbers some rows of positive weight; None is all of them."""
        leaves = tree.apply(data.X, n_jobs) if rows is None else _apply(tree, data.X, rows, n_jobs)
        order, spans = np.empty(len(leaves), np.int32), np.zeros((tree.node_count, 2), np.int32)
        group_rows(tree.children_right, leaves, order, spans)
        self.rows = order if rows is None else rows.take(order)
        self.weights = (
            np.ones(len(order)) if data.weights is None else data.weights[self.rows] * scale.weight
        )
        self.nodes = np.flatnonzero(spans[:, 0] < spans[:, 1])
        self.spans = spans.take(self.nodes, axis=0)  # each node's slice of the sorted rows
        self.counts = self.spans[:, 1] - self.spans[:, 0]
        self.models = NodeModels.of(tree, self.nodes)
        self._X, self._y = data.X, data.y.take(self.rows, axis=0)
        self._loss, self._scale, self._costs = loss, scale.y, tree.costs

    def totals(self, nodes: np.ndarray, shrinkage: float = 0.0) -> np.ndarray:
        """The weighted total loss of each of these nodes."""
        sums = np.zeros(len(nodes))
        for batch, losses in self.losses(nodes, self.models.shrunk(shrinkage)):
            sum_by_node(nodes[batch], self.spans, self.weights, losses, sums[batch])
        return sums

    def losses(self, nodes: np.ndarray, models: NodeModels) -> Iterator[tuple[slice, np.ndarray]]:
        """In batches: a slice of `nodes`, and the losses of their rows, node after node."""
        ends = self.counts.take(nodes).cumsum()
        cuts = ends.searchsorted(np.arange(0, ends[-1], LOSSES_PER_BATCH), "right")
        predicted = choose_classes(models.value, self._costs) if self._loss == MISTAKES else None
        spans, y = self.spans, self._y
        for start, stop in pairwise([*dict.fromkeys(cuts.tolist()), len(nodes)]):
            batch = nodes[start:stop]
            losses = np.zeros(ends[stop - 1] - (ends[start - 1] if start else 0))
            if predicted is not None:
                mistake_losses(batch, spans, y, predicted, self._costs, self._scale, losses)
            elif self._loss == BRIER:
                brier_losses(batch, spans, y, models.value, losses)
            elif models.equations is None:
                loss = CRITERIA[self._loss]
                number_losses(batch, spans, y, models.value, self._scale, loss, losses)
            else:
                losses = self._equation_losses(batch, models.equations)
            yield slice(start, stop), losses

    def _equation_losses(self, nodes: np.ndarray, equations: Equations) -> np.ndarray:
        counts = self.counts[nodes]
        rows = np.arange(counts.sum()) + np.repeat(self.spans[nodes, 1] - counts.cumsum(), counts)
        X = take_features(self._X, self.rows[rows])
        predicted = evaluate(equations, X, np.repeat(nodes, counts))
        losses = row_losses(self._y[rows], predicted, self._loss, self._scale)
        losses[np.isnan(losses)] = np.inf  # an equation added infinite terms of opposite signs
        return losses
