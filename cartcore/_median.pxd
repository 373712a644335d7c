from libc.stdint cimport int32_t, int64_t

from cartcore._nodes cimport Entry, Node, Problem
from cartcore._sums cimport Side
from cartcore._workers cimport Worker


# A set of rows with a finger on its median.
cdef struct Walk:
    Py_ssize_t median  # a place
    int64_t weight
    int64_t below  # the weight before the median
    double loss  # about the median, in fixed-point weight
    double carry

# A node's rows in the order of one output.
cdef struct Ranking:
    double* sorted  # y in the node's frame, ascending
    int32_t* place  # of the node's i-th row in that order
    int64_t* weights  # in that order and in fixed point; NULL if that would lose the light ones
    double unit  # the weight of 1 in `weights`
    Walk whole  # the state of a walk over all the rows


cdef double centre_on_medians(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef Ranking* rank_targets(
    Worker* worker, const Problem* problem, const Node* node
) except NULL nogil
cdef int ready_walks(
    Worker* worker, const Problem* problem, const Node* node, Ranking* rankings
) except -1 nogil
cdef int sweep_medians(
    Worker* worker, const Problem* problem, const Node* node, const Ranking* rankings,
    const Entry* entries, Py_ssize_t step, Py_ssize_t n, Side* sides,
) except -1 nogil
