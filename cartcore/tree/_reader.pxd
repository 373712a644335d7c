from libc.stdint cimport int32_t, int64_t

from cartcore._columns cimport Columns


cdef struct Source:
    const char* data
    double sign

# Some rows of the features in use. Row i of them lies at the byte `origin + i * stride`.
cdef struct Rows:
    const Source* sources  # two per feature, of sign 1 and -1; `origin` counts from their data
    size_t origin  # an address of its own if the rows are side by side
    Py_ssize_t stride
    bint is_float  # or else double
    bint is_side_by_side  # a row's values follow one another, so `sources` is not needed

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
    cdef Columns columns
    cdef size_t row_zero  # the origin of X's first row, if it is read in place
    cdef double* copies
    cdef tuple owners

    # Of a sparse matrix: the rows from `start` on, and those of them that are now in `copies`.
    cdef Py_ssize_t start, first_loaded, n_loaded
    cdef const int64_t[::1] bounds
    cdef const int32_t[::1] indices
    cdef const double[::1] values
    cdef const int32_t[::1] slots  # per feature: 1 + its place among those in use, or 0

    cdef int open_sparse(self, X, Py_ssize_t start, Py_ssize_t stop) except -1
    cdef bint can_read_in_place(self) noexcept
    cdef void load(self, Py_ssize_t first, Py_ssize_t n) noexcept nogil
    cdef void scatter(self, bint wipes) noexcept nogil


cdef inline double cell(const Rows* rows, Py_ssize_t row, Py_ssize_t place) noexcept nogil:
    cdef size_t size = sizeof(float) if rows.is_float else sizeof(double)
    cdef size_t address = rows.origin + row * rows.stride
    address += place * size if rows.is_side_by_side else <size_t>rows.sources[2 * place].data
    if rows.is_float:
        return (<const float*>address)[0]
    return (<const double*>address)[0]
