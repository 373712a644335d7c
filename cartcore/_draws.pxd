from libc.stdint cimport int32_t

from cartcore._nodes cimport Node, Problem
from cartcore._workers cimport Worker


cdef const int32_t* draw_features(
    Worker* worker, const Problem* problem, const Node* node, Py_ssize_t* n_drawn
) except NULL nogil
cdef bint varies(const Problem* problem, const Node* node, Py_ssize_t feature) noexcept nogil
cdef void draw_in_list(const Problem* problem, const Node* node, Py_ssize_t feature) noexcept nogil
cdef void draw_by_side(const Node* node, Py_ssize_t feature, const double* values) noexcept nogil


cdef inline bint sorts_each_node(const Problem* problem) noexcept nogil:
    """Whether sorting the drawn features at each node costs less than keeping every list."""
    return (3 if problem.random_cuts else 6) * problem.max_features <= problem.n_features
