from cartcore._contest cimport Contest
from cartcore._nodes cimport Node, Problem
from cartcore._workers cimport Worker


cdef int offer_subsets(
    Worker* worker, Contest* contest, const Problem* problem, const Node* node, Py_ssize_t feature
) except -1 nogil
cdef int record_subset(
    Worker* worker, const Problem* problem, Node* node, Py_ssize_t feature, Py_ssize_t position
) except -1 nogil
