from libc.stdint cimport int32_t, int64_t

from cartcore._nodes cimport Entry, Node, Problem
from cartcore._sums cimport Side
from cartcore._workers cimport Worker


# A node's rows in the order of one output.
cdef struct Ranking:
    double* sorted  # y in the node's frame, ascending
    int32_t* place  # of the node's i-th row in that order


cdef double centre_on_medians(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef Ranking* rank_targets(Worker* worker, const Problem* problem, const Node* node) except NULL nogil
cdef int sweep_medians(
    Worker* worker, const Problem* problem, const Node* node, const Ranking* rankings,
    const Entry* entries, Py_ssize_t step, Py_ssize_t n, Side* sides,
) except -1 nogil
