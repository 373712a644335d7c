"""SciPy sparse matrices, at a cost that follows their stored values. The caller's stays as is."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cartcore._data.rows import Sparse
from cartcore.inputs.arrays import EXACT_INTEGERS, as_kernel_type, fits_float64


def canonical_rows(X: Any) -> Sparse:
    """Compressed rows with each cell stored once, in order. They share what memory they can."""
    from scipy.sparse import csr_array

    if X.dtype.kind not in "biuf":
        raise ValueError(f"Complex data not supported: the sparse X holds {X.dtype}. Use reals.")
    X = X.tocsr()
    values = np.ascontiguousarray(X.data if X.dtype.itemsize > 8 else as_kernel_type(X.data))
    X = csr_array((values, X.indices, X.indptr), X.shape)  # a new object trusts no stale flag
    try:
        X.check_format()
    except ValueError as error:
        raise ValueError(f"The sparse X is malformed: {error}.") from error
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def columns_beyond_float64(X: Sparse) -> set[int]:
    """The columns that hold values which float64 might round."""
    if fits_float64(X.data):
        return set()
    rounded = X.data.astype(np.float64)
    is_doubtful = rounded != X.data if X.dtype.kind == "f" else abs(rounded) >= EXACT_INTEGERS
    return set(X.indices[is_doubtful].tolist())


def recode_columns(
    X: Sparse, positions: Sequence[int], recode: Callable[[int, np.ndarray], np.ndarray]
) -> Sparse:
    """A float64 matrix in which each of these columns is recode(its position, its values).

    One 0 among the values stands for all that are not stored. Only a column whose 0 is recoded to
    something else has to store every row.
    """
    from scipy.sparse import csc_array

    if not len(positions):
        return X if X.dtype.itemsize <= 8 else X.astype(np.float64)
    X, n_rows = X.tocsc(), X.shape[0]
    lengths = np.diff(X.indptr).astype(np.int64)
    rows, values, done = [], [], 0
    for at in sorted(positions):
        start, stop = X.indptr[at : at + 2]
        own_rows, own = X.indices[start:stop], X.data[start:stop]
        has_zeros = len(own) < n_rows
        codes = recode(at, np.append(own, own.dtype.type(0)) if has_zeros else own)
        if has_zeros and codes[-1] != 0:
            filled = np.full(n_rows, codes[-1])
            filled[own_rows] = codes[:-1]
            own_rows, codes = np.arange(n_rows, dtype=own_rows.dtype), filled
        lengths[at] = len(own_rows)
        rows += [X.indices[done:start], own_rows]
        values += [X.data[done:start], codes[: len(own_rows)]]
        done = stop
    stored = np.concatenate([*values, X.data[done:]], dtype=np.float64)
    indices = np.concatenate([*rows, X.indices[done:]])
    return csc_array((stored, indices, np.append(0, lengths.cumsum())), X.shape).tocsr()
