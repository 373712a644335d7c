from libc.stdint cimport int32_t

from cartcore._nodes cimport Node, Problem
from cartcore._workers cimport Worker


cdef const int32_t* draw_features(
    Worker* worker, const Problem* problem, const Node* node, Py_ssize_t* n_drawn
) except NULL nogil
cdef Py_ssize_t draw_cut(
    const Problem* problem, const Node* node, Py_ssize_t feature, double* threshold
) noexcept nogil
