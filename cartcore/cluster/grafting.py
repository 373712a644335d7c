"""Subtrees that were grown apart, put in place of a tree's leaves."""

from typing import Any

import numpy as np

from cartcore.tree import NO_CHILD, Tree
from cartcore.tree.nodes import ARRAYS


def graft(tree: Tree, subtrees: dict[int, Tree]) -> Tree:
    """`subtrees` has a leaf's replacement under its place: the number of rows to its left."""
    if not subtrees:
        return tree
    places, scions = zip(*sorted(subtrees.items()), strict=True)
    leaves = np.flatnonzero(tree.children_left == NO_CHILD)
    replaced = leaves[tree.n_node_samples[leaves].cumsum().searchsorted(places, side="right")]
    sizes = np.ones(tree.node_count, np.int32)
    sizes[replaced] = [scion.node_count for scion in scions]
    renumbered = sizes.cumsum(dtype=np.int32) - sizes

    def spliced(own: np.ndarray, theirs: list[np.ndarray]) -> np.ndarray:
        """In preorder a subtree is a slice, so it takes the place of one entry."""
        return _splice(own, replaced, replaced + 1, theirs)

    arrays: dict[str, Any] = {
        name: spliced(getattr(tree, name), [getattr(scion, name) for scion in scions])
        for name, layout in ARRAYS.items()
        if layout.is_per_node and all(getattr(part, name) is not None for part in (tree, *scions))
    }
    for name in "children_left", "children_right":
        moved = [getattr(s, name) + at for s, at in zip(scions, renumbered[replaced], strict=True)]
        children = spliced(renumbered[getattr(tree, name)], moved)
        arrays[name] = np.where(arrays[name] == NO_CHILD, arrays[name], children)
    counts = spliced(np.diff(tree.level_offsets), [np.diff(s.level_offsets) for s in scions])
    arrays["level_offsets"] = np.append(0, counts.cumsum())
    gaps = tree.level_offsets[replaced]
    arrays["levels"] = _splice(tree.levels, gaps, gaps, [scion.levels for scion in scions])
    return Tree(tree.n_features, equations=None, **arrays)


def _splice(
    array: np.ndarray, starts: np.ndarray, stops: np.ndarray, inserts: list[np.ndarray]
) -> np.ndarray:
    runs = [array[: starts[0]]]
    for insert, stop, next_start in zip(inserts, stops, [*starts[1:], None], strict=True):
        runs += insert, array[stop:next_start]
    return np.concatenate(runs)
