"""The training targets in each leaf of a forest, and their quantiles (Meinshausen, 2006)."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from cartcore._data.rows import Data, Features, count_rows, take_features
from cartcore._grow.batches import MOST_LEAVES, leaves_by_tree
from cartcore.pruning._loops import group_rows
from cartcore.tree._quantiles import find_ranks
from cartcore.tree.blocks import MOST_STEPS_PER_BLOCK, over_blocks
from cartcore.tree.forest import Forest
from cartcore.tree.state import LARGEST, State, require, take_array, within

STEPS_PER_MEMBER = 4  # a target in a row's leaves costs about as much as so many steps down


@dataclass(frozen=True, eq=False)
class LeafTargets:
    """Every row of positive weight is in one leaf of each tree, whether the tree drew it or not."""

    targets: np.ndarray  # ascending. A row is known by its rank here
    weights: np.ndarray  # of each, at most 1
    sizes: np.ndarray  # int32: the ranks of each node, tree after tree; 0 at a split
    members: np.ndarray  # int32: those ranks, end to end

    @staticmethod
    def of(forest: Forest, data: Data, n_jobs: int | None) -> "LeafTargets":
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        weights = weights / weights.max()
        rows = np.flatnonzero(weights)
        rows = rows[data.y[rows, 0].argsort(kind="stable")]
        members, sizes = np.empty((len(forest.trees), len(rows)), np.int32), []
        for (tree, leaves), own in zip(leaves_by_tree(forest, data, n_jobs), members, strict=True):
            right, leaves = tree.forks.preorder()[0], leaves.take(rows)
            group_rows(right, leaves, own, np.zeros((len(right), 2), np.int32))
            sizes.append(np.bincount(leaves, minlength=len(right)).astype(np.int32))
        return LeafTargets(data.y[rows, 0], weights[rows], np.concatenate(sizes), members.ravel())

    def quantiles(
        self, forest: Forest, X: Features, levels: np.ndarray, n_jobs: int | None
    ) -> np.ndarray:
        """(rows, levels): the least target at or below which lies that share of a row's leaves."""
        ranks = np.empty((count_rows(X), len(levels)), np.int32)
        roots = np.cumsum([0, *_node_counts(forest)[:-1]], dtype=np.int64)

        def find_block(start: int, stop: int) -> None:
            nodes = forest.apply(take_features(X, slice(start, stop))) + roots
            find_ranks(nodes, self._bounds, self.members, self.weights, levels, ranks[start:stop])

        steps = STEPS_PER_MEMBER * self._members_per_row
        most_rows = 1 + min(MOST_LEAVES // len(roots), MOST_STEPS_PER_BLOCK // steps)
        over_blocks(find_block, len(ranks), steps, n_jobs, most_rows)
        return self.targets[ranks]

    def pack(self) -> State:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @staticmethod
    def unpack(saved: State, forest: Forest) -> "LeafTargets":
        """The targets that were packed, or a ValueError that names the damaged part."""
        targets = take_array(saved, "targets", np.float64, None)
        weights = take_array(saved, "weights", np.float64, len(targets))
        sizes = take_array(saved, "sizes", np.int32, sum(_node_counts(forest)))
        members = take_array(saved, "members", np.int32, len(targets) * len(forest.trees))
        require(len(targets) and within(targets, -LARGEST, LARGEST), "targets")
        require((targets[:-1] <= targets[1:]).all(), "targets")
        require(weights.min() > 0 and weights.max() <= 1, "weights")
        require(sizes.min() >= 0 and sizes.sum(dtype=np.int64) == len(members), "sizes")
        require(within(members, 0, len(targets) - 1), "members")
        return LeafTargets(targets, weights, sizes, members)

    @cached_property
    def _bounds(self) -> np.ndarray:
        return np.append(0, self.sizes.cumsum(dtype=np.int64))

    @cached_property
    def _members_per_row(self) -> int:
        """In all the leaves of a training row, on average."""
        return int(np.square(self.sizes, dtype=float).sum() / len(self.targets))


def _node_counts(forest: Forest) -> list[int]:
    return [tree.forks.node_count for tree in forest.packed]
