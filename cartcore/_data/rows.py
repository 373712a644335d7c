"""Checked and encoded rows, as arrays."""

import mmap
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

# A SciPy `csr_array` with sorted indices and no duplicates. What it does not store is 0.
Sparse: TypeAlias = Any

# A matrix in any layout, one vector per column, or sparse rows. The kernels read float32, float64,
# booleans and integers in place, if aligned and in native byte order. NaN is missing. A categorical
# column holds level codes 0, 1, ...; at prediction, -1 is a level that training never saw.
Features: TypeAlias = np.ndarray | Sequence[np.ndarray] | Sparse

MAX_ROWS = 2**30  # so that the 2n - 1 nodes of a full tree can be numbered in 32 bits


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and not isinstance(X, np.ndarray) and sparse.issparse(X)


def _is_matrix(X: Features) -> TypeGuard[np.ndarray]:
    """Dense or sparse: either has a shape, and takes row numbers as an index."""
    return isinstance(X, np.ndarray) or is_sparse(X)


def count_rows(X: Features) -> int:
    return X.shape[0] if _is_matrix(X) else len(X[0])


def count_features(X: Features) -> int:
    return X.shape[1] if _is_matrix(X) else len(X)


def mapped_bytes(X: Features) -> int:
    """How much of X is a view of a memory map."""
    total = 0
    for array in [X] if _is_matrix(X) else X:
        owner = getattr(array, "base", None)
        while isinstance(owner, np.ndarray):
            owner = owner.base
        total += array.nbytes if isinstance(owner, mmap.mmap) else 0
    return total


class CompressedColumns(NamedTuple):
    """A matrix in SciPy's CSC layout, which needs no SciPy."""

    shape: tuple[int, ...]
    indptr: np.ndarray
    indices: np.ndarray
    data: np.ndarray

    @staticmethod
    def of(X: Sparse | np.ndarray) -> "CompressedColumns":
        if not isinstance(X, np.ndarray):
            columns = X.tocsc(copy=True)
            columns.eliminate_zeros()
            return CompressedColumns(X.shape, columns.indptr, columns.indices, columns.data)
        rows, features = np.divmod(np.flatnonzero(X != 0), X.shape[1])
        order = features.argsort(kind="stable")
        starts = np.append(0, np.bincount(features, minlength=X.shape[1]).cumsum())
        return CompressedColumns(X.shape, starts, rows[order], X[rows, features][order])


class Binning(NamedTuple):
    """Every value's bin. A feature's last bin is for missing values."""

    bins: np.ndarray | None  # (features, rows) uint8; None if the rows are elsewhere
    offsets: np.ndarray  # where each feature's bins start among all, and the end
    ranges: np.ndarray  # (bins, 2): no value in a bin lies outside its range
    slices: np.ndarray | None = None  # like `bins`, once a node has needed them
    slice_ranges: np.ndarray | None = None  # per bin and slice: its one value, or several
    origin: np.ndarray | None = None  # int32: each row's number in X, if their order is another

    @staticmethod
    def merged_ranges(ranges: Any) -> np.ndarray:
        """The ranges that hold for several sets of rows."""
        ranges = np.asarray(ranges)
        return np.stack([ranges[..., 0].min(axis=0), ranges[..., 1].max(axis=0)], axis=-1)


class Data(NamedTuple):
    """Training rows. The engine trusts these fields, and never writes to them."""

    X: Features
    y: np.ndarray  # (rows, outputs) in C order: finite float64, or int32 class codes
    weights: np.ndarray | None = None  # contiguous float64, finite, >= 0 and not all 0
    n_classes: tuple[int, ...] = ()  # per output; empty for regression
    n_levels: tuple[int, ...] = ()  # per feature, 0 for a numeric one; empty if all are numeric
    remote: Any = None  # a cluster.rows.RemoteRows. Then X, y and weights are only a sample of them
    dataset: Any = None  # X as a Dataset, once it is prepared
    representatives: np.ndarray | None = None  # if many rows repeat: the first equal to each


def take_rows(data: Data, rows: np.ndarray | slice) -> Data:
    """A copy of the numbered rows, or a view of a slice."""
    return data._replace(
        X=take_features(data.X, rows),
        y=data.y[rows] if isinstance(rows, slice) else data.y.take(rows, axis=0),
        weights=None if data.weights is None else data.weights[rows],
        dataset=None,
        representatives=None,
    )


def take_features(X: Features, rows: np.ndarray | slice) -> Features:
    return X[rows] if _is_matrix(X) else [column[rows] for column in X]


def column_of(X: Features, feature: int) -> np.ndarray:
    if isinstance(X, np.ndarray):
        return X[:, feature]
    sparse: Sparse = X
    return sparse[:, feature : feature + 1].toarray()[:, 0] if is_sparse(X) else X[feature]


def count_levels(data: Data, features: list[int]) -> list[np.ndarray]:
    """For each of these features, how many rows with weight each of its levels has."""
    sizes = []
    for feature in features:
        codes = column_of(data.X, feature)
        has_level = codes >= 0 if data.weights is None else (codes >= 0) & (data.weights > 0)
        codes = codes if has_level.all() else codes[has_level]
        sizes.append(np.bincount(codes.astype(np.intp), minlength=data.n_levels[feature]))
    return sizes


def columns_of(X: Features) -> Iterator[np.ndarray]:
    """Each column in turn, so that only one of a sparse matrix is ever dense."""
    sparse: Sparse = X
    X = sparse.tocsc() if is_sparse(X) else X
    return (column_of(X, feature) for feature in range(count_features(X)))


def as_dense(X: Features) -> Features:
    sparse: Sparse = X
    return sparse.toarray() if is_sparse(X) else X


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
