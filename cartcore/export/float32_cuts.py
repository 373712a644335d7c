"""Thresholds for a library that casts X to float32, and the cuts that no such threshold keeps."""

import math
from typing import Any

import numpy as np

from cartcore.tree import Tree

_TOLERATED_RISK = 0.01
_HAIR = 1e-13  # relative: how far rounding may set the midpoint of two values from a third
_SPARE_BITS = 16  # of a float64's, which the midpoint of two float32 values leaves at 0
_MOST_GRID_STEPS = 12  # between the two closest cuts, for a grid to be noticed


def to_float32(thresholds: np.ndarray) -> np.ndarray:
    """Rounded as X will be, so that x <= threshold still holds after the cast."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
    below = _below(nearest)
    # Halfway between two float32s, the upper one may be a training value that must go right.
    return np.where((nearest.astype(float) + below) / 2 == thresholds, below, nearest)


def likely_thresholds(thresholds: np.ndarray) -> np.ndarray:
    """As `to_float32`, but a step lower where the float32 is likely a value that must go right.

    That is so if the cut lies between float32 values, or a hair below a short decimal, as the cut
    between 0.1 and 0.7 does below 0.4.
    """
    rounded = to_float32(thresholds)
    is_below = np.where(_are_short(thresholds), rounded, _decimals(thresholds)) > thresholds
    return np.where(is_below, _below(rounded), rounded)


def _are_short(cuts: np.ndarray) -> np.ndarray:
    """Whether each has as few bits as the midpoint of two float32 values."""
    return cuts.view(np.uint64) % (1 << _SPARE_BITS) == 0


def _decimals(cuts: np.ndarray) -> np.ndarray:
    """The short decimal that each cut is, but for rounding; NaN where there is none."""
    decimals = to_float32(cuts).astype(str).astype(float)
    return np.where(np.isclose(decimals, cuts, rtol=_HAIR, atol=0), decimals, np.nan)


def lower_for_rows(thresholds: np.ndarray, tree: Tree, rows: Any, leaves: np.ndarray) -> None:
    """Lower each threshold that would keep one of these float32 rows from its leaf."""
    nodes, bounds = tree.paths(leaves)
    row_of = np.repeat(np.arange(len(leaves)), np.diff(bounds))
    goes_right = np.flatnonzero(tree.children_right[nodes[:-1]] == nodes[1:])
    if len(splits := nodes[goes_right]):
        values = np.asarray(rows[row_of[goes_right], tree.feature[splits]]).ravel()
        np.fmin.at(thresholds, splits, _below(values))


def _below(numbers: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        return np.nextafter(numbers, np.float32(-np.inf))


def lost_cuts(tree: Tree) -> np.ndarray:
    """The splits whose cuts leave float32's range, or meet one above them and empty a branch."""
    splits = np.flatnonzero((tree.feature >= 0) & (tree.threshold != np.inf))
    splits = splits[np.lexsort((to_float32(tree.threshold[splits]), tree.feature[splits]))]
    rounded, feature = to_float32(tree.threshold[splits]), tree.feature[splits]
    lost = np.isinf(rounded)
    meets = (feature[1:] == feature[:-1]) & (rounded[1:] == rounded[:-1])
    lost[1:][meets] |= splits[1:][meets] < tree.subtree_ends(splits[:-1][meets])
    return splits[lost]


def may_meet_values(cuts: np.ndarray) -> bool:
    """Whether a column's values may lie on its cuts, on a side that only those values can tell.

    On a grid, such as whole numbers that were standardised, the midpoint of two values is often a
    third. Then the last bit decides, and `likely_thresholds` cannot guess it.
    """
    cuts = np.unique(cuts)
    cuts = cuts[~_are_short(cuts) & np.isnan(_decimals(cuts))]
    gaps = np.diff(cuts)
    if len(gaps) < 2:
        return False
    if gaps.min() <= _HAIR * abs(cuts).max():  # two pairs of values have one midpoint
        return True
    steps = (n * gaps / gaps.min() for n in range(1, _MOST_GRID_STEPS + 1))
    return any(np.allclose(each, each.round(), rtol=0, atol=1e-6) for each in steps)


def doubtful_cut(cuts: np.ndarray, n_rows: np.ndarray) -> float | None:
    """One of a column's cuts, if its values may lie closer than float32 tells apart.

    `n_rows` are those of each cut's node, divided by the number of trees.
    """
    steps = np.spacing(abs(to_float32(cuts))).astype(float)
    is_finer = cuts % (steps / 4) != 0  # than the midpoint of any two float32 values
    if is_finer.any() and _is_crowded(cuts, steps, n_rows):
        return float(cuts[is_finer.argmax()])
    return None


def _is_crowded(cuts: np.ndarray, steps: np.ndarray, n_rows: np.ndarray) -> bool:
    """Judge a column by its cuts, as the tree keeps no values. `steps` are float32's at each."""
    unit = _last_digit(2 * cuts)
    if unit > 2 * steps.max() or (unit == 1 and steps.max() <= 1):
        return False
    if unit == 1:  # long whole numbers, such as seconds since 1970
        return True
    if (spread := np.ptp(cuts)) > steps.max():
        # A node's values lie about spread / rows apart, so this many cuts are likely to be lost.
        return bool((steps * n_rows / spread).sum() > _TOLERATED_RISK)
    # A lone cut shows it only by ending in a digit, or beside a value, that float32 would drop.
    return bool((unit > 0 and spread == 0) or (abs(cuts - to_float32(cuts)) < steps / 1000).all())


def _last_digit(numbers: np.ndarray) -> float:
    """The unit of the last decimal place that these numbers use; 0 if they run past 12 digits."""
    if (numbers % 1 == 0).all():
        return 1.0
    for decimals in range(1, 12 - math.floor(math.log10(abs(numbers).max()))):
        if np.allclose(numbers.round(decimals), numbers, rtol=1e-15, atol=0):
            return 10.0**-decimals
    return 0.0
