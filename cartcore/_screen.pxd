from libc.stdint cimport int32_t

from cartcore._contest cimport Contest
from cartcore._nodes cimport Node, Problem
from cartcore._workers cimport Worker


cdef bint is_worth_screening(const Problem* problem, const Node* node) noexcept nogil
cdef int screen(
    Worker* worker, Contest* contest, const Problem* problem, Node* node, const int32_t* features,
    Py_ssize_t n_features,
) except -1 nogil
