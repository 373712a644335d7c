"""A fit's weights in the form that the kernels sum fastest: integers, wherever that is exact."""

from typing import NamedTuple

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.repeats import merge_counts, merge_weights
from cartcore._data.rows import Data

MAX_TOTAL_COUNT = 2**31 - 1
_MOST_MERGED_WEIGHT = 1e290  # so that no total overflows
_FIRST_LOOK = 64  # rows; most weights that have no pattern show it at once


class Weighting(NamedTuple):
    """A row weighs its count, times its weight, times its class's factor. None stands for ones."""

    counts: np.ndarray | None = None  # int32. Never along with `weights`
    weights: np.ndarray | None = None
    class_factors: np.ndarray | None = None  # never along with `weights`
    repeats: np.ndarray | None = None  # int32: how many of the caller's rows each stands for
    is_in: np.ndarray | None = None  # a mask of the rows that take part


def find_pattern(data: Data) -> Weighting:
    """The rows' own weights, as counts or class factors if they are."""
    weights = data.weights
    if weights is None:
        return Weighting()
    if weights.max() <= MAX_TOTAL_COUNT / len(weights) and _are_whole(weights[:_FIRST_LOOK]):
        counts = weights.astype(np.int32)
        if (counts == weights).all():
            return Weighting(counts=counts)
    if len(data.n_classes) == 1:
        labels, n_classes = data.y[:, 0], data.n_classes[0]
        if _class_factors(labels[:_FIRST_LOOK], weights[:_FIRST_LOOK], n_classes) is not None:
            factors = _class_factors(labels, weights, n_classes)
            if factors is not None and 1e-9 < factors.min() <= factors.max() < 1e9:
                return Weighting(class_factors=factors)
    return Weighting(weights=weights)


def _are_whole(weights: np.ndarray) -> bool:
    return bool((weights == np.floor(weights)).all())


def _class_factors(labels: np.ndarray, weights: np.ndarray, n_classes: int) -> np.ndarray | None:
    factors = np.full(n_classes, weights[0])
    factors[labels] = weights
    return factors if (factors[labels] == weights).all() else None


def weigh_rows(
    data: Data, pattern: Weighting, counts: np.ndarray | None, growth: GrowthParameters
) -> Weighting:
    """The weights of one fit, which takes row i counts[i] times.

    The kernels sum counts in place of rows. So if min_samples_leaf has to tell how many rows a side
    has, the caller's counts above 1 become plain weights.
    """
    limits_leaves = growth.min_samples_leaf > 1
    own_counts, weights, factors, _, _ = pattern
    if counts is not None and own_counts is not None:
        if int(own_counts.max()) * int(counts.sum()) > MAX_TOTAL_COUNT:
            weights, own_counts = data.weights, None
        else:
            counts = counts * own_counts
    counts = own_counts if counts is None else counts.astype(np.int32, copy=False)

    is_in = None if counts is None else counts > 0
    if counts is not None and counts.max() <= 1:
        counts = None
    if counts is not None and (weights is not None or limits_leaves):
        base = weights if factors is None else factors[data.y[:, 0]]
        weights = counts.astype(float) if base is None else counts * base
        counts = factors = None
    # The charge for chance needs each row's own weight, which a merged total does not tell.
    are_unequal = counts is not None or weights is not None
    representatives = None if are_unequal and any(growth.discounts_chance) else data.representatives
    if weights is not None:
        weights = weights if is_in is None else weights * is_in
        if representatives is None or limits_leaves or weights.max() > _MOST_MERGED_WEIGHT:
            return Weighting(weights=weights, is_in=weights > 0)
        weights, repeats = merge_weights(representatives, weights)
        return Weighting(weights=weights, repeats=repeats, is_in=repeats > 0)

    if representatives is None or (limits_leaves and factors is not None):
        return Weighting(counts=counts, class_factors=factors, is_in=is_in)
    if counts is None and is_in is not None:
        counts = is_in.astype(np.int32)
    counts, repeats = merge_counts(representatives, counts)
    return Weighting(counts=counts, class_factors=factors, repeats=repeats, is_in=repeats > 0)
