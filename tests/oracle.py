"""CART by brute force: every candidate split is a row mask, scored from the loss's definition.

Slow and plain on purpose. It shares no code and no running sums with the engine.
"""

from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

import numpy as np

TOLERANCE = 1e-12
MAX_PLATEAU_VALUES = 32
CLASS_CRITERIA = ("gini", "entropy", "log_loss")


def side_losses(criterion, y, W):
    """Weight times impurity of one output, for each side. W is (sides, rows), 0 outside a side."""
    weight = W.sum(axis=1)
    if criterion in CLASS_CRITERIA:
        shares = W @ (y[:, None] == np.unique(y)) / weight[:, None]
        surprise = 1 - shares if criterion == "gini" else -np.log2(np.where(shares, shares, 1))
        return weight * (shares * surprise).sum(axis=1)
    if criterion == "absolute_error":
        return (W @ np.abs(y[:, None] - y)).min(axis=1)  # one of the y values is a median
    mean = (W @ y / weight)[:, None]
    if criterion == "squared_error":
        return (W * (y - mean) ** 2).sum(axis=1)
    if criterion == "gamma":
        return (W * (y / mean - 1 - np.log(y / mean))).sum(axis=1)
    assert criterion == "poisson", f"the oracle has no definition of {criterion}"
    half_deviance = y * np.log(np.where(y, y, 1) / np.where(mean, mean, 1)) - y + mean
    return np.where(mean[:, 0], (W * half_deviance).sum(axis=1), np.inf)


def side_value(criterion, y, w):
    """The weighted mean, or the middle of the interval of weighted medians."""
    if criterion != "absolute_error":
        return w @ y / w.sum()
    below, above = w @ (y[:, None] < y), w @ (y[:, None] > y)
    medians = y[np.maximum(below, above) <= w.sum() / 2 * (1 + TOLERANCE)]
    return (medians.min() + medians.max()) / 2


def thresholds(x):
    """One between each two neighbouring values, ascending."""
    values = np.unique(x[~np.isnan(x)])
    middles = values[:-1] / 2 + values[1:] / 2
    return np.where(middles < values[1:], middles, values[:-1])


class Cut(NamedTuple):
    feature: int
    threshold: float
    missing_left: bool
    left: np.ndarray  # a mask over the node's rows


def numeric_cuts(feature, x, w):
    """Every cut of one column, in the order that settles ties."""
    missing = np.isnan(x)
    if not missing.any():
        heavier_left = [w @ (x <= s) > w.sum() / 2 * (1 + TOLERANCE) for s in thresholds(x)]
        return [
            Cut(feature, s, h, x <= s) for s, h in zip(thresholds(x), heavier_left, strict=True)
        ]
    missing_right = [Cut(feature, s, False, x <= s) for s in [*thresholds(x), np.inf]]
    return missing_right + [Cut(feature, s, True, (x <= s) | missing) for s in thresholds(x)]


def category_cuts(feature, x, one_vs_rest):
    """Every subset of the levels, or each level alone. Missing is a level."""
    levels, codes = np.unique(x, return_inverse=True)
    n = len(levels)
    subsets = (
        np.eye(n, dtype=bool) if one_vs_rest else np.array([*product([False, True], repeat=n)])
    )
    return [Cut(feature, np.nan, False, subset[codes]) for subset in subsets]


@dataclass(eq=False)
class Node:
    rows: np.ndarray
    depth: int
    bounds: tuple[float, float]  # what monotonic constraints leave for the values below
    loss: float
    cut: Cut | None = None  # the best one, taken or not
    gain: float = -np.inf
    children: list["Node"] = field(default_factory=list)


@dataclass
class Oracle:
    """The estimators' parameters, under the same names."""

    X: np.ndarray
    y: np.ndarray
    sample_weight: np.ndarray | None
    criterion: str
    max_depth: int | None = None
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    monotonic_cst: list[int] | None = None
    categorical_features: list[int] = field(default_factory=list)
    categorical_split: str = "subset"

    def __post_init__(self):
        self.X = np.asarray(self.X, float)
        self.Y = self.y.reshape(len(self.y), -1)
        self.w = np.ones(len(self.y)) if self.sample_weight is None else self.sample_weight

    def grow(self):
        """The nodes in preorder. Without a leaf limit, the order of growth makes no difference."""
        nodes = [self.node(np.flatnonzero(self.w))]
        while (len(nodes) + 1) // 2 != self.max_leaf_nodes:
            ready = [node for node in nodes if node.cut and not node.children]
            if not ready:
                break
            best = max(ready, key=lambda node: node.gain)
            parent = next(n for n in ready if n.gain >= best.gain - TOLERANCE * best.loss)
            parent.children = self.children(parent)
            after = nodes.index(parent) + 1
            nodes[after:after] = parent.children
        return nodes

    def node(self, rows, depth=0, bounds=(-np.inf, np.inf)):
        """A leaf of these rows, with its best cut if the rules allow one."""
        node = Node(rows, depth, bounds, self.losses(rows, np.ones((1, len(rows)), bool))[0])
        pure = (self.Y[rows] == self.Y[rows[0]]).all()
        if pure or depth == self.max_depth or len(rows) < self.min_samples_split:
            return node
        cuts = [cut for cut in self.cuts(rows) if self.is_legal(node, cut)]
        if not cuts:
            return node
        gains = self.gains(node, np.array([cut.left for cut in cuts]))
        slack = TOLERANCE * node.loss
        first = np.argmax(gains >= gains.max() - slack)
        if self.criterion == "absolute_error" and gains.max() <= slack:
            first = self.first_from_the_middle(rows, cuts, first)
        if gains[first] + slack >= self.min_impurity_decrease * self.w.sum():
            node.cut, node.gain = cuts[first], gains[first]
        return node

    def first_from_the_middle(self, rows, cuts, first):
        """Where no cut gains anything, a feature of many values is searched from its middle one."""
        feature = cuts[first].feature
        x = self.X[rows, feature]
        values = np.unique(x[~np.isnan(x)])
        if feature in self.categorical_features or len(values) <= MAX_PLATEAU_VALUES:
            return first
        middle = values[len(values) // 2 - 1]
        later = (i for i, c in enumerate(cuts) if c.feature == feature and c.threshold >= middle)
        return next(later, first)

    def cuts(self, rows):
        for feature, x in enumerate(self.X[rows].T):
            if feature in self.categorical_features:
                yield from category_cuts(feature, x, self.categorical_split == "one_vs_rest")
            else:
                yield from numeric_cuts(feature, x, self.w[rows])

    def losses(self, rows, sides):
        W = sides * self.w[rows]
        return np.mean([side_losses(self.criterion, y, W) for y in self.Y[rows].T], axis=0)

    def gains(self, node, lefts):
        return node.loss - self.losses(node.rows, lefts) - self.losses(node.rows, ~lefts)

    def is_legal(self, node, cut):
        sides = node.rows[cut.left], node.rows[~cut.left]
        least_weight = self.min_weight_fraction_leaf * self.w.sum() * (1 - TOLERANCE)
        if any(len(s) < self.min_samples_leaf or self.w[s].sum() < least_weight for s in sides):
            return False
        if self.monotonic_cst is None or self.monotonic_cst[cut.feature] == 0:
            return True
        means = [self.value(side)[0, -1] for side in sides][:: self.monotonic_cst[cut.feature]]
        steps = np.diff([node.bounds[0], *means, node.bounds[1]])
        return (steps >= -TOLERANCE * np.abs(self.Y).max()).all()

    def children(self, node):
        sides = node.rows[node.cut.left], node.rows[~node.cut.left]
        bounds = [node.bounds, node.bounds]
        if self.monotonic_cst is not None and (sign := self.monotonic_cst[node.cut.feature]):
            middle = np.mean([self.value(side)[0, -1] for side in sides])
            bounds = [(node.bounds[0], middle), (middle, node.bounds[1])][::sign]
        return [self.node(side, node.depth + 1, b) for side, b in zip(sides, bounds, strict=True)]

    def value(self, rows):
        """(outputs, classes) of class shares, or (outputs, 1) of means or medians."""
        w = self.w[rows]
        if self.criterion not in CLASS_CRITERIA:
            return np.array([[side_value(self.criterion, y[rows], w)] for y in self.Y.T])
        shares = [w @ (y[rows, None] == np.unique(y)) / w.sum() for y in self.Y.T]
        return np.array([np.pad(s, (0, max(map(len, shares)) - len(s))) for s in shares])

    def bounded_value(self, node):
        value = self.value(node.rows)
        if self.monotonic_cst is not None:
            value[0, -1] = np.clip(value[0, -1], *node.bounds)
            value[0, :-1] = 1 - value[0, -1]  # the other class, if there is one
        return value
