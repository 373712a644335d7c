from libc.stdint cimport int32_t

from cartcore._nodes cimport Node, Piece, Problem
from cartcore._workers cimport Worker


cdef enum:  # a cell is the least and the greatest of its values, then their sums
    LEAST = 0
    GREATEST = 1
    CELL_SUMS = 2


cdef object view(const void* start, Py_ssize_t size, dtype)
cdef int adopt_outline(Node* node, tuple outline) except -1

cdef double ask_tally(const Problem* problem, Node* node) except -1 with gil
cdef int ask_table(const Problem* problem, Node* node, size_t size) except -1 with gil
cdef Py_ssize_t ask_levels(
    const Problem* problem, const Node* node, Py_ssize_t feature, int32_t* codes, double* sums
) except -1 with gil
cdef double* ask_cells(
    Worker* worker, const Problem* problem, const Node* node, const Piece* pieces,
    Py_ssize_t n_pieces, Py_ssize_t* n_cells,
) except? NULL with gil
cdef int ask_rows(
    Worker* worker, const Problem* problem, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 with gil
cdef Py_ssize_t ask_partition(const Problem* problem, const Node* node) except -1 with gil
