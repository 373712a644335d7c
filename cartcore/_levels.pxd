from libc.stdint cimport int32_t

from cartcore._nodes cimport Node, Problem
from cartcore._workers cimport Worker


cdef enum:
    MISSING_LEVEL = -1

# The levels of one categorical feature that occur in a node, ascending; missing comes last.
cdef struct Levels:
    Py_ssize_t n
    double* sums
    int32_t* codes


cdef int sum_levels(
    Worker* worker, const Problem* problem, const Node* node, Py_ssize_t feature, bint with_codes,
    Levels* levels,
) except -1 nogil
