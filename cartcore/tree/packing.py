"""A tree as a forest keeps it: its forks, and no more of the rest than is needed to restore it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cartcore._core.tuning import TIE_TOLERANCE
from cartcore._criteria import CRITERIA
from cartcore.tree._forks import (
    GAINS_NOTHING,
    LEVELS_LEFT,
    MISSING_LEFT,
    SAW_MISSING,
    UNDEFINED,
    Forks,
)
from cartcore.tree._inner_nodes import LOSSES, add_up, fill_splits
from cartcore.tree._packing import encode_leaves, narrowest_type, read_splits
from cartcore.tree.nodes import Tree

NOTHING = np.empty(0)
# Splits follow from leaves only where their sums stay in float64's range, and lose few digits:
LARGEST_FACTOR = 1e100  # the root's weight and impurity are within this factor of 1
LEAST_SPREAD = 1e-12  # and its impurity is this much of what the size of its value makes a unit


class Sums(NamedTuple):
    """What is kept of the nodes' training rows. Each array is flat, and in preorder."""

    counts: np.ndarray  # of the leaves, in the smallest type that holds them
    weights: np.ndarray  # likewise
    impurity: np.ndarray  # of the leaves; empty if all are 0, or follow from the classes' shares
    # Of the splits, if the tree has no `criterion`:
    split_values: np.ndarray = NOTHING
    split_impurity: np.ndarray = NOTHING
    split_gains: np.ndarray = NOTHING
    split_weights: np.ndarray = NOTHING  # empty if weights are whole, and so add up exactly
    # Of all the nodes, if the tree has them:
    observed_value: np.ndarray = NOTHING
    unshrunk_value: np.ndarray = NOTHING


class Outline(NamedTuple):
    """A tree's forks as flat arrays in preorder, which is how they are saved."""

    feature: np.ndarray  # per node; the leaves among them give the tree its shape
    number: np.ndarray  # per node: a split's threshold, or a leaf's code (see _forks.pxd)
    flags: np.ndarray  # per node; 0 at a leaf
    n_listed: np.ndarray  # per categorical split: how many of `levels` are its own
    levels: np.ndarray
    values: np.ndarray  # those of the leaves that no code holds
    positions: np.ndarray  # of each of `values` in its leaf; empty if none is left out


class Statistics(NamedTuple):
    """Per node, as in a Tree."""

    children_right: np.ndarray
    feature: np.ndarray
    weighted_n_node_samples: np.ndarray
    value: np.ndarray
    impurity: np.ndarray
    gain_share: np.ndarray


@dataclass(frozen=True, eq=False, slots=True)
class PackedTree:
    forks: Forks
    sums: Sums
    n_features: int
    shape: tuple[int, ...]  # of a node's value: (outputs, classes)
    criterion: str | None  # by which the splits' sums follow from the leaves'
    shrinkage: float = 0.0

    @staticmethod
    def of(tree: Tree, criterion: str | None = None) -> "PackedTree":
        """Given the criterion that grew it, a tree comes back with its splits' sums to rounding.

        Without one, it comes back bit for bit, and takes twice the room. Give none if its values
        are not the means of its rows. Equations and costs are not kept.
        """
        flags, n_listed, leaves = read_splits(tree)
        number, counts = tree.threshold.copy(), tree.n_node_samples.take(leaves)
        lists = encode_leaves(tree.value.reshape(len(number), -1), leaves, number)
        forks = Forks(tree.feature, number, flags, n_listed, tree.levels, *lists, counts)
        if criterion is not None and not _follows_from_leaves(tree, criterion):
            criterion = None
        sums = _keep_sums(tree, leaves, counts, criterion)
        shape = tree.value.shape[1:]
        return PackedTree(forks, sums, tree.n_features, shape, criterion, tree.shrinkage)

    def outline(self) -> Outline:
        forks = self.forks
        _, feature, number, n_listed, levels = forks.preorder()
        return Outline(
            feature, number, forks.flags, n_listed, levels, forks.values, forks.positions
        )

    def unpack(self) -> Tree:
        right, feature, number, n_listed, levels = self.forks.preorder()
        flags, is_leaf = self.forks.flags, feature == UNDEFINED
        statistics = self._statistics(right, feature, number)
        offsets = np.zeros(len(right) + 1, np.int64)
        if len(levels):
            offsets[1:][np.isnan(number)] = n_listed
            offsets = offsets.cumsum()
        observed, unshrunk = (
            values.reshape(statistics.value.shape) if len(values) else None
            for values in (self.sums.observed_value, self.sums.unshrunk_value)
        )
        return Tree(
            self.n_features,
            children_left=np.where(is_leaf, right, np.arange(1, len(right) + 1, dtype=np.int32)),
            threshold=np.where(is_leaf, UNDEFINED, number),
            missing_go_to_left=_has_flag(flags, MISSING_LEFT),
            levels_go_left=_has_flag(flags, LEVELS_LEFT),
            saw_missing=_has_flag(flags, SAW_MISSING),
            levels=levels,
            level_offsets=offsets,
            n_node_samples=_totals(right, np.flatnonzero(is_leaf), self.sums.counts).astype("i4"),
            observed_value=observed,
            unshrunk_value=unshrunk,
            shrinkage=self.shrinkage,
            **statistics._asdict(),
        )

    def statistics(self) -> Statistics:
        """Sooner than `unpack`, for callers that need no more."""
        return self._statistics(*self.forks.preorder()[:3])

    def _statistics(self, right: np.ndarray, feature: np.ndarray, number: np.ndarray) -> Statistics:
        sums, (n_outputs, n_classes), is_leaf = self.sums, self.shape, feature == UNDEFINED
        leaves = np.flatnonzero(is_leaf)
        weight = _totals(right, leaves, sums.weights)
        value = np.empty((len(right), n_outputs * n_classes))
        value[leaves] = self.forks.leaf_values(number.take(leaves), value.shape[1])
        impurity, gain = np.zeros(len(right)), np.zeros(len(right))
        if len(sums.impurity):
            impurity[leaves] = sums.impurity
        if self.criterion is None:
            splits = np.flatnonzero(~is_leaf)
            value[splits] = sums.split_values.reshape(-1, value.shape[1])
            impurity[splits], gain[splits] = sums.split_impurity, sums.split_gains
            if len(sums.split_weights):
                weight[splits] = sums.split_weights
            return Statistics(
                right, feature, weight, value.reshape(-1, *self.shape), impurity, gain
            )

        with np.errstate(all="ignore"):  # a tree of one leaf may have no loss
            loss = impurity * weight * n_outputs
            fill_splits(LOSSES[self.criterion], right, weight, value, loss, gain)
            impurity = loss / (weight * n_outputs)
            gain = np.fmin(np.fmax(gain / loss[0], np.finfo(float).tiny), 1)
        gain *= ~is_leaf & (self.forks.flags & GAINS_NOTHING == 0)
        value = value.reshape(-1, *self.shape)
        if n_classes > 1 and sums.weights.dtype.kind == "f":
            _level_ties(value, np.flatnonzero(~is_leaf))
        return Statistics(right, feature, weight, value, impurity, gain)

    def __reduce__(self) -> tuple[object, tuple[object, ...]]:
        rest = self.n_features, self.shape, self.criterion, self.shrinkage
        return from_outline, (self.outline(), self.sums, *rest)


def from_outline(
    outline: Outline,
    sums: Sums,
    n_features: int,
    shape: tuple[int, ...],
    criterion: str | None,
    shrinkage: float,
) -> PackedTree:
    forks = Forks(*outline, sums.counts.astype(np.int32))
    return PackedTree(forks, sums, n_features, shape, criterion, shrinkage)


def _follows_from_leaves(tree: Tree, criterion: str) -> bool:
    if criterion not in LOSSES or tree.shrinkage or tree.observed_value is not None:
        return False
    weight, impurity = tree.weighted_n_node_samples.item(0), tree.impurity.item(0)
    size = max(map(abs, tree.value[0].ravel().tolist()))
    if not all(1 / LARGEST_FACTOR < x < LARGEST_FACTOR for x in (weight, impurity, 1 + size)):
        return False
    return impurity >= LEAST_SPREAD * size ** CRITERIA[criterion].unit_power


def _keep_sums(tree: Tree, leaves: np.ndarray, counts: np.ndarray, criterion: str | None) -> Sums:
    weights, impurity = tree.weighted_n_node_samples.take(leaves), NOTHING
    if criterion is None or not CRITERIA[criterion].classifies:
        impurity = tree.impurity.take(leaves)
    sums = Sums(
        counts.astype(narrowest_type(counts)),
        weights.astype(narrowest_type(weights)),
        impurity if np.count_nonzero(impurity) else NOTHING,
    )
    if criterion is not None:
        return sums
    splits, are_whole = np.flatnonzero(tree.feature != UNDEFINED), sums.weights.dtype.kind != "f"
    return sums._replace(
        split_values=tree.value.take(splits, 0).ravel(),
        split_impurity=tree.impurity.take(splits),
        split_gains=tree.gain_share.take(splits),
        split_weights=NOTHING if are_whole else tree.weighted_n_node_samples.take(splits),
        observed_value=NOTHING if tree.observed_value is None else tree.observed_value.ravel(),
        unshrunk_value=NOTHING if tree.unshrunk_value is None else tree.unshrunk_value.ravel(),
    )


def _has_flag(flags: np.ndarray, flag: int) -> np.ndarray:
    return (flags & flag != 0).view(np.uint8)


def _totals(right: np.ndarray, leaves: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    totals = np.empty(len(right))
    totals[leaves] = amounts
    add_up(right, totals)
    return totals


def _level_ties(shares: np.ndarray, nodes: np.ndarray) -> None:
    """Classes that only rounding sets apart get equal shares, so that the first of them wins."""
    own = shares[nodes]
    greatest = own.max(axis=2, keepdims=True)
    shares[nodes] = np.where(own >= greatest * (1 - TIE_TOLERANCE), greatest, own)
