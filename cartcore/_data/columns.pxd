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


cdef void gather_values(
    const Column* column, const int32_t* origin, const int32_t* rows, Py_ssize_t n, double* values
) noexcept nogil


cdef inline void read_values(
    const Column* column, Py_ssize_t first, Py_ssize_t n, double* values
) noexcept nogil:
    """Read the values of n rows that follow one another."""
    cdef Column moved = column[0]
    moved.data += first * column.stride
    gather_values(&moved, NULL, NULL, n, values)


cdef inline double value_at(const Column* column, Py_ssize_t row) noexcept nogil:
    cdef double value
    if column.kind == b"f":
        return (<const float*>(column.data + row * column.stride))[0]
    if column.kind == b"d":
        return (<const double*>(column.data + row * column.stride))[0]
    read_values(column, row, 1, &value)
    return value
