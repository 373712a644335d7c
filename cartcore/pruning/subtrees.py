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

    def at_splits(values: np.ndarray, at_leaves: int, dtype: type) -> np.ndarray:
        array: np.ndarray = np.full(len(nodes), at_leaves, dtype)
        array[new_parents] = values
        return array

    children = {"children_left": new_parents + 1, "children_right": renumbered[right]}
    arrays: dict[str, Any] = {}
    for name, layout in ARRAYS.items():
        if not layout.is_per_node or (array := getattr(tree, name)) is None:
            continue
        if layout.shape == "split":
            values = children[name] if name in children else array[parents]
            arrays[name] = at_splits(values, layout.at_leaves, layout.dtype)
        else:
            arrays[name] = of_nodes(array)
    arrays["level_offsets"] = np.zeros(len(nodes) + 1, np.int64)
    if len(tree.levels):
        counts = np.diff(tree.level_offsets)
        arrays["levels"] = tree.levels[np.repeat(splits, counts)]
        np.cumsum(at_splits(counts[parents], 0, np.int64), out=arrays["level_offsets"][1:])
    return replace(tree, equations=tree.equations and map_nodes(tree.equations, of_nodes), **arrays)
