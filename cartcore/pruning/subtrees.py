"""A tree with some of its splits made leaves."""

from dataclasses import replace
from typing import Any

import numpy as np

from cartcore.tree.equations import map_nodes
from cartcore.tree.nodes import ARRAYS, Tree


def subtree(tree: Tree, splits: np.ndarray) -> Tree:
    """The tree that keeps only the masked splits, which must include each one's parent."""
    parents = np.flatnonzero(splits)
    right = tree.children_right[parents]
    kept = np.zeros(tree.node_count, bool)
    kept[0] = kept[parents + 1] = kept[right] = True
    nodes = np.flatnonzero(kept)
    renumbered = np.cumsum(kept, dtype=np.int32) - 1
    new_parents = renumbered[parents].astype(np.intp)

    def of_nodes(array: np.ndarray) -> np.ndarray:
        return array.take(nodes, axis=0)

    def of_splits(array: np.ndarray, at_leaves: int) -> np.ndarray:
        pruned = np.full(len(nodes), at_leaves, array.dtype)
        pruned[new_parents] = array.take(parents)
        return pruned

    arrays: dict[str, Any] = {
        name: of_splits(array, layout.at_leaves) if layout.shape == "split" else of_nodes(array)
        for name, layout in ARRAYS.items()
        if layout.is_per_node and (array := getattr(tree, name)) is not None
    }
    arrays["children_left"][new_parents] = new_parents + 1
    arrays["children_right"][new_parents] = renumbered[right]
    arrays["level_offsets"] = np.zeros(len(nodes) + 1, np.int64)
    if len(tree.levels):
        counts = np.diff(tree.level_offsets)
        arrays["levels"] = tree.levels[np.repeat(splits, counts)]
        np.cumsum(of_splits(counts, 0), out=arrays["level_offsets"][1:])
    return replace(tree, equations=tree.equations and map_nodes(tree.equations, of_nodes), **arrays)
