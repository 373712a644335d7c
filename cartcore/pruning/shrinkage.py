"""Hierarchical shrinkage (Agarwal et al., 2022): each node's value is drawn towards its ancestors'.

The step from a parent's value to its child's is divided by 1 + strength / the parent's weight.
Weights fall along a path, so the result is a weighted average of the values on that path. Hence
shares stay probabilities and rates stay positive. Monotonic constraints hold too: below a split,
both sides give their own nodes the same total part in the average, and all the nodes on one side
are at most all those on the other.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cartcore.pruning._loops import add_shrunk_leaves, sum_steps
from cartcore.pruning.subtrees import subtree
from cartcore.tree.blocks import over_blocks
from cartcore.tree.equations import map_nodes
from cartcore.tree.nodes import NO_CHILD, Equations, Tree

STRENGTHS_PER_DECADE = 2
# A forest cuts a split that weighs less than this share of the strength. Little of its step would
# be left, and that little is noise, which the other trees cancel.
LEAST_RATIO = 0.25
STEPS_PER_STRENGTH = 16  # what a row's path costs, as over_blocks counts


class NodeModels(NamedTuple):
    """What some nodes of a tree predict. They are in preorder, and include their ancestors."""

    value: np.ndarray
    equations: Equations | None
    weights: np.ndarray
    parents: np.ndarray  # positions among these nodes; the root's is 0

    @staticmethod
    def of(tree: Tree, nodes: np.ndarray) -> "NodeModels":
        right = tree.children_right.take(nodes)
        splits = np.flatnonzero(right != NO_CHILD)
        parent_of = np.zeros(tree.node_count, np.int32)
        parent_of[nodes.take(splits) + 1] = parent_of[right.take(splits)] = splits
        return NodeModels(
            tree.value.take(nodes, axis=0),
            tree.equations and map_nodes(tree.equations, lambda array: array.take(nodes, axis=0)),
            tree.weighted_n_node_samples.take(nodes),
            parent_of.take(nodes),
        )

    def shrunk(self, strength: float) -> "NodeModels":
        if not strength:
            return self
        # Either take the lost part of each step from a node's own value, or add the kept part to
        # the root's. Starting from the nearer of the two keeps rounding from reordering the nodes.
        is_weak = strength < self.weights[0]
        factors = (-strength if is_weak else self.weights) / (self.weights + strength)

        def damped(values: np.ndarray) -> np.ndarray:
            columns = values.reshape(len(values), -1)
            shrunk = np.empty(columns.shape)
            sum_steps(self.parents, factors, columns, shrunk)
            shrunk += columns if is_weak else columns[0]
            return shrunk.reshape(values.shape)

        equations = self.equations and map_nodes(self.equations, damped)
        return self._replace(value=damped(self.value), equations=equations)


def shrink(tree: Tree, strength: float) -> Tree:
    """The same splits, with shrunk values and equations."""
    if not strength:
        return tree
    value, equations, *_ = NodeModels.of(tree, np.arange(tree.node_count)).shrunk(strength)
    # Rounding must not take a share below 0, nor an equation's bounds past each other.
    value = value.clip(tree.value.min(axis=0), tree.value.max(axis=0))
    equations = equations and replace(equations, high=np.maximum(equations.low, equations.high))
    return replace(
        tree, value=value, equations=equations, shrinkage=strength, unshrunk_value=tree.value
    )


def cut_and_shrink(tree: Tree, strength: float) -> Tree:
    """`shrink`, without the branches that it would leave with next to no effect."""
    is_split = tree.children_right != NO_CHILD
    is_kept = is_split & (tree.weighted_n_node_samples >= LEAST_RATIO * strength)
    return shrink(tree if is_kept.sum() == is_split.sum() else subtree(tree, is_kept), strength)


class ShrinkableTree(NamedTuple):
    """All that `add_shrunk_values` reads of a tree."""

    children_right: np.ndarray
    weights: np.ndarray
    values: np.ndarray  # (nodes, columns)
    max_depth: int


def add_shrunk_values(
    tree: ShrinkableTree,
    strengths: np.ndarray,
    rows: np.ndarray,
    leaves: np.ndarray,
    totals: np.ndarray,
    n_jobs: int | None,
) -> None:
    """Add to totals[row, :, i] what each of `rows` gets from `cut_and_shrink(tree, strengths[i])`.

    A row ends at leaves[row].
    """
    rows = rows.take(leaves.take(rows).argsort())

    def add_block(start: int, stop: int) -> None:
        add_shrunk_leaves(*tree, strengths, LEAST_RATIO, rows[start:stop], leaves, totals)

    over_blocks(add_block, len(rows), STEPS_PER_STRENGTH * totals[0].size, n_jobs)


def candidate_strengths(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    """0, then a geometric series from the weight of one row to that of all.

    A mean of weight W varies as if each row weighed sum(w²) / sum(w). With that as one row's
    weight, the choice depends neither on the weights' units nor on rows of negligible weight.
    """
    one_row, count = 1.0, float(n_rows)
    if weights is not None:
        shares = weights / weights.max()
        one_share = (shares @ shares) / shares.sum()
        one_row, count = one_share * weights.max(), shares.sum() / one_share
    steps = np.arange(int(np.log10(count) * STRENGTHS_PER_DECADE) + 1)
    return np.append(0.0, one_row * 10 ** (steps / STRENGTHS_PER_DECADE))
