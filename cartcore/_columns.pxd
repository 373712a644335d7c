from libc.stdint cimport int32_t


cdef struct Column:
    const char* data
    Py_ssize_t stride  # in bytes
    Py_ssize_t n_levels  # 0 unless categorical
    char kind  # the type's letter in Python's struct module


cdef class Columns:
    cdef Column* each
    cdef Py_ssize_t count
    cdef Py_ssize_t n_rows
    cdef object source


cdef void read_values(
    const Column* column, const int32_t* rows, Py_ssize_t first, Py_ssize_t n, double* values
) noexcept nogil


cdef inline double value_at(const Column* column, Py_ssize_t row) noexcept nogil:
    cdef double value
    if column.kind == b"f":
        return (<const float*>(column.data + row * column.stride))[0]
    if column.kind == b"d":
        return (<const double*>(column.data + row * column.stride))[0]
    read_values(column, NULL, row, 1, &value)
    return value


cdef inline bint is_missing(double value) noexcept nogil:
    return value != value


cdef inline bint is_listed(const int32_t* levels, Py_ssize_t n, double level) noexcept nogil:
    """Whether n >= 1 ascending levels include this one."""
    cdef Py_ssize_t half
    while n > 1:
        half = n >> 1
        levels += half if levels[half] <= level else 0
        n -= half
    return levels[0] == level
