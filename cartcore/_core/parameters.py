"""The criterion and the limits that a tree grows by."""

from typing import NamedTuple

import numpy as np


class Terms(NamedTuple):
    """What makes a squared-error tree with one output a model tree."""

    features: np.ndarray  # int32: the numeric columns in the equations, none with an infinity
    columns: list[np.ndarray]  # their values, dense
    fill: np.ndarray  # per term, the value that stands in for NaN
    ridge: float
    clip: bool  # keep each node's predictions within the range of its y


class GrowthParameters(NamedTuple):
    """The criterion and the limits of growth, with fractions of the rows resolved to counts."""

    criterion: str
    max_depth: int | None = None  # limits may be any Python int, however large
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | None = None
    seed: int = 0  # below 2**64; read only with max_features, random_cuts or shuffles_ties
    random_cuts: bool = False  # splitter="random"
    one_vs_rest: bool = False  # categorical_split="one_vs_rest"
    monotonic: tuple[int, ...] = ()  # per feature: the sign of the mean, or of class 1's share
    screen: bool = True  # False is search="sorted"
    terms: Terms | None = None  # not with random_cuts or monotonic
    # Per feature: whether a subset of its levels is rated by its gain less what noise would gain.
    discounts_chance: tuple[bool, ...] = ()
    are_names: tuple[bool, ...] = ()  # per feature: whether it is never split
    shuffles_ties: bool = False  # tied features go by an order that each node draws
    records_shares: bool = False  # also record each node's unweighted class shares
