from libc.stdint cimport int32_t

from cartcore._nodes cimport Node, Problem
from cartcore._workers cimport Worker


cdef int fill_table(
    Worker* worker, const Problem* problem, Node* node, const int32_t* features,
    Py_ssize_t n_features,
) except -1 nogil
