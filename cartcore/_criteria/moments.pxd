from libc.stdint cimport int32_t

from cartcore._core.node cimport Increment


cdef enum:
    MEANS = 2  # after rows and weight, as in every vector of sums
    MAX_VARIABLES = 52  # the target and the terms, padded to pairs


cdef void merge_moments(
    Py_ssize_t q, double* merged, const double* a, const double* b
) noexcept nogil
cdef void add_moments(
    Py_ssize_t q, const double* design, const Increment* increments, const int32_t* rows,
    Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil
cdef double residual_error(Py_ssize_t q, const double* noise, const double* sums) noexcept nogil


cdef inline Py_ssize_t in_pairs(Py_ssize_t count) noexcept nogil:
    return count + count % 2


cdef inline Py_ssize_t triangle(Py_ssize_t q) noexcept nogil:
    """The size of q rows of a lower triangle, each padded to whole pairs."""
    return (q + 1) * (q + 1) // 2


cdef inline Py_ssize_t moments_width(Py_ssize_t q) noexcept nogil:
    return MEANS + in_pairs(q) + triangle(q)
