from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from cartcore._core.node cimport Entry, Range, widen
from cartcore._core.pool cimport Worker


cdef enum:
    MAX_KEY = (1 << 24) - 1  # stands for a missing value


cdef int sort_values(
    Worker* worker, const double* values, const int32_t* rows, Py_ssize_t n, Entry* entries
) except -1 nogil
cdef int sort_keys(
    Worker* worker, const int32_t* keys, const int32_t* rows, Py_ssize_t n, Entry* entries
) except -1 nogil


cdef inline Range find_range(const double* values, Py_ssize_t n) noexcept nogil:
    """Passing over NaN. Four ranges are widened in turn, so that none waits for the last step."""
    cdef Range[4] seen
    cdef Py_ssize_t i, k
    for k in range(4):
        seen[k] = Range(INFINITY, -INFINITY)
    for i in range(0, n - 3, 4):
        for k in range(4):
            widen(&seen[k], values[i + k])
    for i in range(n - n % 4, n):
        widen(&seen[0], values[i])
    return Range(
        min(seen[0].low, seen[1].low, seen[2].low, seen[3].low),
        max(seen[0].high, seen[1].high, seen[2].high, seen[3].high),
    )
