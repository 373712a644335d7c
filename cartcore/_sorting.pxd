from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t, uint32_t

from cartcore._nodes cimport MISSING_RANK, Entry, Range, widen
from cartcore._workers cimport Worker


cdef extern from *:
    int leading_zeros "__builtin_clzll"(unsigned long long bits) noexcept nogil
    int trailing_zeros "__builtin_ctzll"(unsigned long long bits) noexcept nogil


cdef int sort_values(
    Worker* worker, const double* values, Py_ssize_t n, Entry* entries
) except -1 nogil
cdef int sort_codes(
    Worker* worker, const uint8_t* codes, Py_ssize_t stride, Py_ssize_t missing,
    const int32_t* rows, Py_ssize_t n, Entry* entries,
) except -1 nogil


cdef enum:
    FEW = 20  # up to this many values, counting the smaller ones is quicker than radix passes


cdef inline void find_range(
    const double* values, Py_ssize_t n, double* low, double* high
) noexcept nogil:
    """Passing over NaN."""
    cdef Range[4] seen
    cdef Py_ssize_t i, k
    for k in range(4):
        seen[k] = Range(INFINITY, -INFINITY)
    for i in range(0, n - 3, 4):
        for k in range(4):
            widen(&seen[k], values[i + k])
    for i in range(n & ~3, n):
        widen(&seen[0], values[i])
    low[0] = min(seen[0].low, seen[1].low, seen[2].low, seen[3].low)
    high[0] = max(seen[0].high, seen[1].high, seen[2].high, seen[3].high)


cdef inline void sort_few_values(
    const double* values, const int32_t* rows, Py_ssize_t n, Entry* entries
) noexcept nogil:
    """List `rows`, or the indices themselves, by these values."""
    cdef uint32_t taken = 0, free
    cdef Py_ssize_t i, j, smaller, n_present = 0
    for i in range(n):
        n_present += values[i] == values[i]
    for i in range(n):
        smaller = n_present * (values[i] != values[i])
        for j in range(n):
            smaller += values[j] < values[i]
        free = trailing_zeros(~taken >> smaller) + smaller  # equal values line up in their order
        taken |= 1 << free
        entries[free] = Entry(
            i if rows == NULL else rows[i], MISSING_RANK if smaller == n_present else smaller
        )
