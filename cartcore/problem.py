"""What the engine is asked: checked training data, and the rules that a tree grows by."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

# A matrix in any layout, or one vector per column. The kernels read float32, float64, booleans
# and integers in place, if aligned and in native byte order. NaN is missing. A categorical column
# holds level codes 0, 1, ...; at prediction, -1 is a level that training never saw.
Features: TypeAlias = np.ndarray | Sequence[np.ndarray]

MAX_ROWS = 2**30  # so that the 2n - 1 nodes of a full tree can be numbered in 32 bits
TIE_TOLERANCE = 1e-12  # gains closer than this share of the node's loss are tied

CLASSIFICATION_CRITERIA = ("gini", "entropy", "log_loss")
REGRESSION_CRITERIA = ("squared_error", "poisson", "absolute_error")


def count_rows(X: Features) -> int:
    return len(X if isinstance(X, np.ndarray) else X[0])


class Data(NamedTuple):
    """Training rows. The engine trusts these fields, and never writes to them."""

    X: Features
    y: np.ndarray  # (rows, outputs) in C order: finite float64, or int32 class codes
    weights: np.ndarray | None = None  # contiguous float64, finite, >= 0 and not all 0
    n_classes: tuple[int, ...] = ()  # per output; empty for regression
    n_levels: tuple[int, ...] = ()  # per feature, 0 for a numeric one; empty if all are numeric
    remote: Any = None  # a cluster.rows.RemoteRows. Then X, y and weights are only a sample of them


class Terms(NamedTuple):
    """What makes a squared-error tree with one output a model tree."""

    features: np.ndarray  # int32: the numeric columns in the equations, none with an infinity
    fill: np.ndarray  # per term, the value that stands in for NaN
    penalties: np.ndarray  # per term; see equations.describe_terms
    clip: bool  # keep each node's predictions within the range of its y


class Rules(NamedTuple):
    """The criterion and the limits of growth, with fractions of the rows resolved to counts."""

    criterion: str
    max_depth: int | None = None  # limits may be any Python int, however large
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | None = None
    seed: int = 0  # below 2**64; read only with max_features or random_cuts
    random_cuts: bool = False  # splitter="random"; not with categorical features
    one_vs_rest: bool = False  # categorical_split="one_vs_rest"
    monotonic: tuple[int, ...] = ()  # per feature: the sign of the mean, or of class 1's share
    screen: bool = True  # False is search="sorted"
    terms: Terms | None = None  # not with random_cuts or monotonic


def take_rows(data: Data, rows: np.ndarray | slice) -> Data:
    """A copy of the numbered rows, or a view of a slice."""
    return data._replace(
        X=take_features(data.X, rows),
        y=data.y[rows] if isinstance(rows, slice) else data.y.take(rows, axis=0),
        weights=None if data.weights is None else data.weights[rows],
    )


def take_features(X: Features, rows: np.ndarray | slice) -> Features:
    return X[rows] if isinstance(X, np.ndarray) else [column[rows] for column in X]


def columns_of(X: Features) -> Sequence[np.ndarray]:
    return list(X.T) if isinstance(X, np.ndarray) else X


def join_rows(parts: Sequence[Data]) -> Data:
    """The rows of several tables that were encoded alike."""
    tables = [part.X for part in parts]
    weights = [part.weights for part in parts if part.weights is not None]
    X: Features
    if all(isinstance(table, np.ndarray) for table in tables):
        X = np.concatenate(tables)
    else:
        X = [*map(np.concatenate, zip(*map(columns_of, tables), strict=True))]
    y = np.concatenate([part.y for part in parts])
    return parts[0]._replace(X=X, y=y, weights=np.concatenate(weights) if weights else None)
