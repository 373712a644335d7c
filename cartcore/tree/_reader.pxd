from libc.stdint cimport int32_t, int64_t

from cartcore._data.columns cimport Columns


cdef struct Source:
    const char* data
    double sign

# Some rows of the features in use. Each feature is there twice, as x and as -x, which a fork's
# source numbers. Row i has the offset `origin + i * stride`, in bytes.
cdef struct Rows:
    const Source* sources  # the offsets count from their data
    size_t origin
    Py_ssize_t stride
    bint is_float  # or else double
    bint is_side_by_side  # then an offset is the address of all the row's values, signs applied

cdef enum Method:
    IN_PLACE
    COPY_COLUMNS
    COPY_ROWS
    SCATTER


cdef class RowReader:
    cdef Rows rows
    cdef Py_ssize_t capacity  # the most rows that one call of load() takes
    cdef Method method
    cdef Py_ssize_t n_used
    cdef const int32_t[::1] used
    cdef Columns columns  # of a sparse matrix, one: its stored values
    cdef double* copies
    cdef tuple owners

    # Of a sparse matrix: the rows from `start` on, and those of them that are now in `copies`.
    cdef Py_ssize_t start, first_loaded, n_loaded
    cdef const int64_t[::1] bounds
    cdef const int32_t[::1] indices
    cdef const int32_t[::1] places  # per feature: 1 + its place among those in use, or 0

    cdef int open_sparse(self, X, Py_ssize_t start, Py_ssize_t stop) except -1
    cdef bint can_read_in_place(self) noexcept
    cdef void load(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil
    cdef void scatter(self, bint wipes) noexcept nogil


cdef inline double cell(const Rows* rows, Py_ssize_t row, Py_ssize_t source) noexcept nogil:
    """One value with its sign, of rows that are not side by side."""
    cdef const char* address = rows.sources[source].data + rows.origin + row * rows.stride
    cdef double x = (<const float*>address)[0] if rows.is_float else (<const double*>address)[0]
    return rows.sources[source].sign * x
