from libc.stdint cimport int32_t

from cartcore._nodes cimport Node, Problem
from cartcore._workers cimport Worker


cdef const int32_t* draw_features(
    Worker* worker, const Problem* problem, const Node* node, Py_ssize_t* n_drawn
) except NULL nogil
cdef bint varies(const Problem* problem, const Node* node, Py_ssize_t feature) noexcept nogil
cdef Py_ssize_t draw_cut(
    const Problem* problem, const Node* node, Py_ssize_t feature, double* threshold
) noexcept nogil


cdef inline bint sorts_each_node(const Problem* problem) noexcept nogil:
    """Whether sorting the drawn features at each node costs less than keeping every list."""
    return 6 * problem.max_features <= problem.n_features
