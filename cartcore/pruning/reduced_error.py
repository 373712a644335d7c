"""Reduced-error pruning: keep the splits that do better on held-out rows."""

from dataclasses import replace

import numpy as np

from cartcore._core.tuning import TIE_TOLERANCE
from cartcore._data.rows import Data
from cartcore.pruning._loops import (
    average_children,
    cap_by_ancestors,
    keep_better_subtrees,
    keep_unmerged_leaves,
)
from cartcore.pruning.losses import node_losses
from cartcore.pruning.subtrees import subtree
from cartcore.tree import Tree


def prune_reduced_error(tree: Tree, data: Data, loss: str, n_jobs: int | None = 1) -> Tree:
    """From the bottom up, make a subtree a leaf whenever that is no worse on these rows."""
    sums = node_losses(tree, data, loss, n_jobs)[0]
    kept = np.zeros(tree.node_count, np.int32)
    keep_better_subtrees(tree.children_right, sums, TIE_TOLERANCE, kept)
    cap_by_ancestors(tree.children_right, kept)
    return subtree(tree, kept > 0)


def merge_leaves(tree: Tree, data: Data, loss: str, n_jobs: int | None = 1) -> Tree:
    """Merge sibling leaves into their plain average where that is better, or no row arrives."""
    # Whatever merges, a node that ends as a leaf holds the average of its children's averages.
    averages = tree.value.copy()
    average_children(tree.children_right, averages[:, :, 0])
    sums, n_rows = node_losses(replace(tree, value=averages), data, loss, n_jobs)
    kept = np.zeros(tree.node_count, np.int32)
    keep_unmerged_leaves(tree.children_right, sums, n_rows, TIE_TOLERANCE, kept)
    splits = kept > 0
    return subtree(
        replace(tree, value=np.where(splits[:, None, None], tree.value, averages)), splits
    )
