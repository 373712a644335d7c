"""A forest's packed trees as a few long arrays, and back. docs/saving.md gives the format.

The kernels run without bounds checks, so `unpack_trees` checks everything that they trust.
"""

from collections.abc import Sequence

import numpy as np

from cartcore._criteria import CRITERIA
from cartcore.tree._forks import GAINS_NOTHING, UNDEFINED
from cartcore.tree._inner_nodes import LOSSES
from cartcore.tree.packing import Outline, PackedTree, Sums, from_outline
from cartcore.tree.schema import Schema
from cartcore.tree.state import (
    LARGEST,
    Classes,
    State,
    check_questions,
    check_statistics,
    require,
    take_array,
    within,
)

_NAMES = Outline._fields + Sums._fields
_WHOLE: tuple[type, ...] = np.uint8, np.uint16, np.int32
# The types that an array may have, if not just float64.
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("feature", "n_listed", "levels", "positions"), (np.int32,)),
    "flags": (np.uint8,),
    "counts": _WHOLE,
    "weights": (*_WHOLE, np.float64),
}
Arrays = dict[str, np.ndarray]  # by name


def pack_trees(trees: Sequence[PackedTree]) -> State:
    parts = list(zip(*(tree.outline() + tree.sums for tree in trees), strict=True))
    sizes = np.array([list(map(len, each)) for each in parts], np.int64)
    return {
        "n_outputs": trees[0].shape[0],
        "criteria": [tree.criterion for tree in trees],
        "shrinkage": np.array([tree.shrinkage for tree in trees], float),
        "sizes": sizes,
    } | {name: np.concatenate(each) for name, each in zip(_NAMES, parts, strict=True)}


def unpack_trees(
    saved: State, schema: Schema, classes: Classes, are_scaled: bool
) -> list[PackedTree]:
    """The trees that were packed, or a ValueError that names the damaged part.

    The values of trees that `are_scaled`, as a tuned forest's are, may be negative for a class too.
    """
    criteria, n_outputs = saved["criteria"], saved["n_outputs"]
    known = [None, *(name for name in LOSSES if CRITERIA[name].classifies == bool(classes))]
    require(criteria and all(name in known for name in criteria), "criteria")
    require(type(n_outputs) is int and 1 <= n_outputs < 2**31, "n_outputs")
    require(n_outputs == len(classes) or not classes, "n_outputs")
    shape = n_outputs, max(map(len, classes), default=1)
    shrinkage = take_array(saved, "shrinkage", np.float64, len(criteria))
    require(within(shrinkage, 0, LARGEST), "shrinkage")
    table = take_array(saved, "sizes", np.int64, len(_NAMES), len(criteria))
    arrays = {name: _take(saved, name, own) for name, own in zip(_NAMES, table, strict=True)}
    sizes = dict(zip(_NAMES, table, strict=True))

    width = shape[0] * shape[1]
    _check_sizes(sizes, np.array([name is None for name in criteria]), width)
    is_split = _check_preorder(arrays, sizes["feature"])
    _check_splits(arrays, sizes, is_split, schema)
    shared = () if are_scaled else classes  # those whose values are shares
    _check_leaves(arrays, sizes, arrays["number"].compress(~is_split), width, bool(shared))

    pieces = zip(*(_split(arrays[name], sizes[name]) for name in _NAMES), strict=True)
    n, n_features = len(Outline._fields), len(schema.columns)
    trees = [
        from_outline(Outline(*own[:n]), Sums(*own[n:]), n_features, shape, criterion, strength)
        for own, criterion, strength in zip(pieces, criteria, shrinkage.tolist(), strict=True)
    ]
    is_padded = len(set(map(len, classes))) > 1
    for tree in trees:
        if tree.criterion is None or is_padded:
            check_statistics(tree.unpack(), shared)
    return trees


def _take(saved: State, name: str, sizes: np.ndarray) -> np.ndarray:
    types = _TYPES.get(name, (np.float64,))
    found = getattr(saved.get(name), "dtype", np.dtype(bool))
    dtype = next((each for each in types if np.can_cast(found, each, "equiv")), types[0])
    require(sizes.min() >= 0, "sizes")
    return take_array(saved, name, dtype, sum(sizes.tolist()))


def _split(array: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    if not len(array):
        return [array] * len(sizes)
    ends = sizes.cumsum().tolist()
    return [array[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def _totals(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Of each tree's values, of which it has at least one."""
    return np.add.reduceat(values, sizes.cumsum() - sizes, dtype=np.float64)


def _check_sizes(sizes: Arrays, keeps_splits: np.ndarray, width: int) -> None:
    n_nodes = sizes["feature"]
    require(within(n_nodes, 1, 2**31 - 2) and width < 2**31, "sizes")
    n_leaves, n_kept = (n_nodes + 1) // 2, keeps_splits * (n_nodes // 2)
    n_values = keeps_splits * n_nodes * width
    allowed: dict[str, list[np.ndarray | int]] = {
        "number": [n_nodes],
        "flags": [n_nodes],
        "positions": [0, sizes["values"]],
        "counts": [n_leaves],
        "weights": [n_leaves],
        "impurity": [0, n_leaves],
        "split_values": [n_kept * width],
        "split_impurity": [n_kept],
        "split_gains": [n_kept],
        "split_weights": [0, n_kept],
        "observed_value": [0, n_values],
        "unshrunk_value": [0, n_values],
    }
    for name, choices in allowed.items():
        require(np.any([sizes[name] == size for size in choices], axis=0).all(), f"size of {name}")


def _check_preorder(arrays: Arrays, n_nodes: np.ndarray) -> np.ndarray:
    """A tree ends at the node where its leaves first outnumber its splits. Return which split."""
    is_split = arrays["feature"] != UNDEFINED
    balance = np.cumsum(2 * is_split.view(np.int8) - 1, dtype=np.int32)
    ends, before = n_nodes.cumsum(), -np.arange(len(n_nodes))
    require(np.array_equal(balance[ends - 1], before - 1), "number of nodes")
    balance[ends - 1] += 1
    require(np.array_equal(np.minimum.reduceat(balance, ends - n_nodes), before), "order of nodes")
    require((arrays["flags"] <= is_split * np.uint8(2 * GAINS_NOTHING - 1)).all(), "flags")
    return is_split


def _check_splits(arrays: Arrays, sizes: Arrays, is_split: np.ndarray, schema: Schema) -> None:
    thresholds, n_listed = arrays["number"].compress(is_split), arrays["n_listed"]
    features = arrays["feature"].compress(is_split)
    check_questions(features, thresholds, n_listed, arrays["levels"], schema)
    # Each tree must have its own part of these.
    ends = sizes["n_listed"].cumsum()
    categorical = np.flatnonzero(np.isnan(thresholds))
    n_before = categorical.searchsorted((sizes["feature"] // 2).cumsum())
    require(np.array_equal(n_before, ends), "size of n_listed")
    level_ends = np.append(0, n_listed.cumsum(dtype=np.int64))[ends]
    require(np.array_equal(level_ends, sizes["levels"].cumsum()), "size of levels")


def _check_leaves(
    arrays: Arrays, sizes: Arrays, codes: np.ndarray, width: int, are_shares: bool
) -> None:
    counts, weights, n_leaves = arrays["counts"], arrays["weights"], sizes["counts"]
    require(counts.min() >= 1 and _totals(counts, n_leaves).max() < 2**31, "counts")
    with np.errstate(over="ignore"):
        require(weights.min() >= 0 and _totals(weights, n_leaves).min() > 0, "weights")
    least = 0 if are_shares else -LARGEST
    require(within(arrays["values"], least, LARGEST), "values")
    if width == 1:
        require(within(codes, least, LARGEST), "codes")
        return
    require(within(codes, -0.5 if width == 2 else 1, LARGEST), "codes")
    require(((codes <= 0.5) | (codes == np.floor(codes))).all(), "codes")
    _check_lists(arrays["positions"], sizes, codes, width)


def _check_lists(positions: np.ndarray, sizes: Arrays, codes: np.ndarray, width: int) -> None:
    """Each list starts among its own tree's values, and ends there."""
    listed = np.flatnonzero(codes > width)
    trees = sizes["counts"].cumsum().searchsorted(listed, "right")
    n_positions = sizes["positions"]
    least_length = np.where(n_positions[trees], 1, width)
    require((codes[listed] - 1 - width + least_length <= sizes["values"][trees]).all(), "codes")
    require(within(positions, -width, width - 1), "positions")
    require((positions[n_positions.cumsum()[n_positions > 0] - 1] < 0).all(), "positions")
    require(within(np.diff(np.flatnonzero(positions < 0), prepend=-1), 1, width), "positions")
