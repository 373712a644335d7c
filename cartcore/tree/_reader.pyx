"""Rows of any X, some at a time, as floats or doubles at a fixed stride.

Floats are read where they lie, and other types are copied. A sparse matrix has its stored values
scattered among zeros and wiped again, so that a row costs only what it stores.
"""

from libc.string cimport memset

from cartcore._core.arena cimport address_of
from cartcore._core.node cimport is_missing
from cartcore._data.columns cimport Column, read_values, value_at

import numpy as np

from cartcore._data.rows import count_features, is_sparse

cdef enum:
    MOST_COPIED = 1 << 19  # values at a time, unless that makes too few rows
    MOST_COPIED_FOR_ONE_USE = 1 << 15  # these stay in cache, and take few fresh pages
    LEAST_ROWS = 16
    RUN = 128  # rows of one column that are copied in one go

ctypedef fused Real:
    float
    double


cdef class RowReader:
    """Reads the features `used` of the rows from start to stop, at most `most_rows` at a time.

    Rows that `are_reread` many times repay a copy that is quicker to read.
    """

    def __init__(
        self, X, Py_ssize_t n_features, used, Py_ssize_t start, Py_ssize_t stop,
        Py_ssize_t most_rows, bint are_reread=False,
    ):
        if count_features(X) != n_features:
            raise ValueError(f"X has {count_features(X)} columns; the tree has {n_features}")
        self.used = used if len(used) else np.zeros(1, np.int32)  # a leaf reads a value too
        self.n_used = len(self.used)
        if is_sparse(X):
            self.method = SCATTER
            self.open_sparse(X, start, stop)
        else:
            self.columns = Columns(X)
            self.method = IN_PLACE if self.can_read_in_place() else COPY_COLUMNS
            if are_reread:
                self.method = COPY_ROWS

        self.capacity = max(1, min(most_rows, stop - start))
        copies = None
        if self.method != IN_PLACE:
            most = MOST_COPIED if are_reread else MOST_COPIED_FOR_ONE_USE
            self.capacity = min(self.capacity, max(most // self.n_used, LEAST_ROWS))
            n_columns = self.n_used * (2 if self.method == COPY_ROWS else 1)
            allocate = np.zeros if self.method == SCATTER else np.empty
            copies = allocate((1 + n_columns) * self.capacity)  # the first is scatter()'s spare
            self.copies = <double*>address_of(copies) + self.capacity
        cdef bytearray table = bytearray(2 * self.n_used * sizeof(Source))
        cdef Source* sources = <Source*><char*>table
        cdef const char* data
        cdef Py_ssize_t j
        self.owners = copies, table
        self.rows = Rows(sources, 0, sizeof(double), False, self.method == COPY_ROWS)
        for j in range(self.n_used):
            if self.method == IN_PLACE:
                data = self.columns.each[self.used[j]].data
            else:
                data = <const char*>&self.copies[j * self.capacity]
            sources[2 * j], sources[2 * j + 1] = Source(data, 1), Source(data, -1)
        if self.method == IN_PLACE:
            self.rows.stride = self.columns.each[self.used[0]].stride
            self.rows.is_float = self.columns.each[self.used[0]].kind == b"f"

    cdef int open_sparse(self, X, Py_ssize_t start, Py_ssize_t stop) except -1:
        bounds = X.indptr[start : stop + 1].astype(np.int64)
        stored = slice(bounds[0], bounds[stop - start])
        self.start, self.bounds = start, bounds - bounds[0]
        self.indices = np.ascontiguousarray(X.indices[stored], np.int32)
        self.columns = Columns([X.data[stored]])
        places = np.zeros(X.shape[1], np.int32)
        places[self.used] = np.arange(1, self.n_used + 1)
        self.places = places
        return 0

    cdef bint can_read_in_place(self) noexcept:
        cdef const Column* first = &self.columns.each[self.used[0]]
        cdef const Column* other
        cdef Py_ssize_t j
        for j in range(self.n_used):
            other = &self.columns.each[self.used[j]]
            if other.kind != first.kind or other.stride != first.stride:
                return False
        return first.kind in b"fd"

    cdef void load(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
        """Make `rows` stand for the n rows of X from `first` on."""
        cdef Py_ssize_t j
        if self.method == IN_PLACE:
            self.rows.origin = first * self.rows.stride
        elif self.method == SCATTER:
            self.scatter(True)
            self.first_loaded, self.n_loaded = first - self.start, n
            self.scatter(False)
        elif self.method == COPY_COLUMNS:
            for j in range(self.n_used):
                read_column(self, j, first, n, &self.copies[j * self.capacity])
        elif not copy_rows(self, first, n, <float*>self.copies):
            copy_rows(self, first, n, self.copies)

    cdef void scatter(self, bint wipes) noexcept nogil:
        """Values of the features not in use go to a spare column, which saves a branch."""
        cdef const int64_t* bounds = &self.bounds[self.first_loaded]
        cdef const int32_t* places = &self.places[0]
        cdef const int32_t* indices = &self.indices[0] if bounds[self.n_loaded] else NULL
        cdef Py_ssize_t row, at, capacity = self.capacity
        cdef double* spare = self.copies - capacity
        cdef Column values = self.columns.each[0]
        if wipes and self.n_used * capacity < 4 * (bounds[self.n_loaded] - bounds[0]):
            memset(self.copies, 0, self.n_used * capacity * sizeof(double))
            return
        for row in range(self.n_loaded):
            for at in range(bounds[row], bounds[row + 1]):
                spare[places[indices[at]] * capacity + row] = 0 if wipes else value_at(&values, at)


cdef inline void read_column(
    RowReader reader, Py_ssize_t place, Py_ssize_t first, Py_ssize_t n, double* values
) noexcept nogil:
    read_values(&reader.columns.each[reader.used[place]], first, n, values)


cdef bint copy_rows(RowReader reader, Py_ssize_t first, Py_ssize_t n, Real* copies) noexcept nogil:
    """Copy the rows side by side, unless that rounds a value. Floats take half the cache."""
    cdef double[RUN] values
    cdef Py_ssize_t i, j, length, run = 0, width = 2 * reader.n_used
    cdef bint is_exact = True
    while run < n:
        length = min(RUN, n - run)
        for j in range(reader.n_used):
            read_column(reader, j, first + run, length, values)
            for i in range(length):
                copies[(run + i) * width + 2 * j] = <Real>values[i]
                copies[(run + i) * width + 2 * j + 1] = -<Real>values[i]
                is_exact &= (<Real>values[i] == values[i]) | is_missing(values[i])
        if not is_exact:
            return False
        run += length
    reader.rows.origin, reader.rows.stride = <size_t>copies, width * sizeof(Real)
    reader.rows.is_float = Real is float
    return True
