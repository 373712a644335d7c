from libc.stdint cimport int32_t, uint8_t

from cartcore._nodes cimport Node, OpenGroup, Piece, Problem, Range
from cartcore._workers cimport Worker


cdef enum:
    SLOTS = 258  # a feature's buckets, with room for NaN's and one more

# One feature's rows in a node, as groups in ascending order. None is empty.
cdef struct Groups:
    Py_ssize_t n  # without NaN's
    double* sums
    double* missing  # NULL if no row is
    int32_t* buckets
    uint8_t* uniform
    Range* ranges  # NULL while each group is a whole bucket


cdef Groups* new_groups(Worker* worker, const Problem* problem, Py_ssize_t slots) except NULL nogil
cdef Groups* load_groups(
    const Problem* problem, const Node* node, Py_ssize_t feature, Groups** refined, Groups* room
) noexcept nogil
cdef bint has_missing(
    Worker* worker, const Problem* problem, const Node* node, Py_ssize_t feature
) except -1 nogil
cdef Py_ssize_t refine_groups(
    Worker* worker, const Problem* problem, const Node* node, const OpenGroup* groups,
    Py_ssize_t n, Groups** refined,
) except -1 nogil
cdef Py_ssize_t cut_into_pieces(
    const OpenGroup* groups, Py_ssize_t n, Py_ssize_t most_rows, Piece* pieces
) noexcept nogil
cdef int gather_rows(
    Worker* worker, const Problem* problem, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 nogil


cdef inline Range range_of(
    const Problem* problem, Py_ssize_t feature, const Groups* groups, Py_ssize_t index
) noexcept nogil:
    if groups.ranges != NULL:
        return groups.ranges[index]
    cdef Py_ssize_t bucket = problem.buckets.start[feature] + groups.buckets[index]
    return Range(problem.buckets.low[bucket], problem.buckets.high[bucket])
