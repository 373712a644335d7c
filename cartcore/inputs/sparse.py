"""SciPy sparse matrices, made dense: whole for fitting, and a block at a time for predicting."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

MAX_CELLS = 2**28  # 2 GiB as float64; 256 MiB for a one-hot matrix
_BLOCK_CELLS = 2**22


def is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def densify(X: Any) -> np.ndarray:
    """The whole matrix, as bytes if they hold its values."""
    if X.ndim == 2 and X.shape[0] * X.shape[1] > MAX_CELLS:
        raise ValueError(
            f"X is sparse with shape {X.shape}, and fitting makes it dense, which is limited to "
            f"{MAX_CELLS:,} cells. Select fewer columns or rows, or pass categories as they are "
            "in place of their one-hot encoding."
        )
    return _compact(X).toarray()


def dense_blocks(X: Any) -> Iterator[np.ndarray]:
    """Runs of rows in one reused buffer. Only stored values are written, and then wiped."""
    if X.ndim != 2 or 0 in X.shape:
        yield X.toarray()  # to be refused as an array of that shape is
        return
    X = _compact(X)
    n_rows, n_columns = X.shape
    step = min(n_rows, max(1, _BLOCK_CELLS // n_columns))
    buffer = np.zeros(step * n_columns, X.dtype)
    for start in range(0, n_rows, step):
        bounds = X.indptr[start : start + step + 1]
        size, stored = (len(bounds) - 1) * n_columns, slice(bounds[0], bounds[-1])
        cells = np.arange(0, size, n_columns).repeat(np.diff(bounds)) + X.indices[stored]
        buffer[cells] = X.data[stored]
        yield buffer[:size].reshape(-1, n_columns)
        buffer[cells] = 0


def _compact(X: Any) -> Any:
    """Compressed rows with each cell stored once. The caller's matrix is not touched."""
    X = X.tocsr()
    X = type(X)((X.data, X.indices, X.indptr), X.shape)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    if X.dtype.kind in "iuf":
        with np.errstate(invalid="ignore"):
            small = X.data.astype(np.uint8)
        if (small == X.data).all():
            X.data = small
    return X
