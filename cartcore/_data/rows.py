"""Checked and encoded rows, as arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

# A matrix in any layout, or one vector per column. The kernels read float32, float64, booleans
# and integers in place, if aligned and in native byte order. NaN is missing. A categorical column
# holds level codes 0, 1, ...; at prediction, -1 is a level that training never saw.
Features: TypeAlias = np.ndarray | Sequence[np.ndarray]

MAX_ROWS = 2**30  # so that the 2n - 1 nodes of a full tree can be numbered in 32 bits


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
