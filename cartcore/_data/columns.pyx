"""The caller's features, read where they lie: any layout, any type that float64 can stand for."""

from cpython.buffer cimport PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport strchr

from cartcore._core.compiler cimport prefetch
from cartcore._core.tuning cimport PREFETCH_ROWS

from numpy import ndarray

ctypedef fused Number:
    float
    double
    signed char
    unsigned char
    short
    unsigned short
    int
    unsigned int
    long
    unsigned long
    long long
    unsigned long long


cdef class Columns:
    """A matrix, or a sequence of equally long vectors, as Column structs."""

    def __init__(self, X, tuple n_levels=()):
        cdef bint is_matrix = isinstance(X, ndarray)
        if is_matrix and X.ndim != 2:
            raise ValueError(f"X must have 2 dimensions, not {X.ndim}")
        self.source = X if is_matrix else list(X)
        self.count = X.shape[1] if is_matrix else len(X)
        self.n_rows = len(X) if is_matrix else len(self.source[0]) if self.count else 0
        self.each = <Column*>PyMem_Malloc(self.count * sizeof(Column))
        if self.each == NULL:
            raise MemoryError
        cdef Py_ssize_t j
        if is_matrix:
            describe(X, 2, self.n_rows, self.each)
        else:
            for j in range(self.count):
                describe(self.source[j], 1, self.n_rows, &self.each[j])
        for j in range(min(self.count, len(n_levels))):
            self.each[j].n_levels = n_levels[j]

    def __dealloc__(self):
        PyMem_Free(self.each)


cdef int describe(array, int ndim, Py_ssize_t n_rows, Column* columns) except -1:
    cdef Py_buffer view
    cdef Py_ssize_t j
    PyObject_GetBuffer(array, &view, PyBUF_RECORDS_RO)
    try:
        if view.ndim != ndim or view.shape[0] != n_rows:
            raise ValueError("the columns of X must be vectors of one length")
        if view.format[1] or not strchr(b"fd?bBhHiIlLqQ", view.format[0]):
            raise TypeError(f"the kernels cannot read unaligned or {array.dtype} data")
        for j in range(view.shape[1] if ndim == 2 else 1):
            columns[j].data = <const char*>view.buf + j * view.strides[ndim - 1]
            columns[j].stride = view.strides[0]
            columns[j].n_levels = 0
            columns[j].kind = view.format[0]
    finally:
        PyBuffer_Release(&view)
    return 0


cdef void gather_values(
    const Column* column, const int32_t* origin, const int32_t* rows, Py_ssize_t n, double* values
) noexcept nogil:
    """values[i] = column[origin[rows[i]]]. Either index may be NULL, and is then left out."""
    cdef const char* data = column.data
    cdef Py_ssize_t stride = column.stride
    cdef char kind = column.kind
    if rows == NULL:
        rows, origin = origin, NULL
    if kind == b"f":
        read(<const float*>data, stride, origin, rows, n, values)
    elif kind == b"d":
        read(<const double*>data, stride, origin, rows, n, values)
    elif kind == b"b":
        read(<const signed char*>data, stride, origin, rows, n, values)
    elif kind == b"B" or kind == b"?":
        read(<const unsigned char*>data, stride, origin, rows, n, values)
    elif kind == b"h":
        read(<const short*>data, stride, origin, rows, n, values)
    elif kind == b"H":
        read(<const unsigned short*>data, stride, origin, rows, n, values)
    elif kind == b"i":
        read(<const int*>data, stride, origin, rows, n, values)
    elif kind == b"I":
        read(<const unsigned int*>data, stride, origin, rows, n, values)
    elif kind == b"l":
        read(<const long*>data, stride, origin, rows, n, values)
    elif kind == b"L":
        read(<const unsigned long*>data, stride, origin, rows, n, values)
    elif kind == b"q":
        read(<const long long*>data, stride, origin, rows, n, values)
    else:
        read(<const unsigned long long*>data, stride, origin, rows, n, values)


cdef inline void read(
    const Number* typed, Py_ssize_t stride, const int32_t* origin, const int32_t* rows,
    Py_ssize_t n, double* values,
) noexcept nogil:
    cdef const char* data = <const char*>typed
    cdef Py_ssize_t i
    if origin != NULL:
        for i in range(n):
            prefetch(data + origin[rows[min(i + PREFETCH_ROWS, n - 1)]] * stride)
            values[i] = (<const Number*>(data + origin[rows[i]] * stride))[0]
    elif rows != NULL:
        for i in range(n):
            prefetch(data + rows[min(i + PREFETCH_ROWS, n - 1)] * stride)
            values[i] = (<const Number*>(data + rows[i] * stride))[0]
    elif stride == sizeof(Number):
        for i in range(n):
            values[i] = typed[i]
    else:
        for i in range(n):
            values[i] = (<const Number*>(data + i * stride))[0]
