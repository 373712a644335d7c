from libc.stdint cimport int32_t

from cartcore._contest cimport Contest, Cut
from cartcore._nodes cimport Node, Problem, Targets
from cartcore._workers cimport Worker


cdef const Targets* gather_targets(
    Worker* worker, const Problem* problem, const Targets* source, const int32_t* rows, Py_ssize_t n
) except NULL nogil
cdef int ready_lists(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef int search_lists(
    Worker* worker, Contest* contest, const Problem* problem, const Node* node,
    const int32_t* features, Py_ssize_t n_features,
) except -1 nogil
cdef double threshold_in_list(
    const Problem* problem, const Node* node, Py_ssize_t feature, Py_ssize_t position
) noexcept nogil
cdef Py_ssize_t partition_listed_rows(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef int partition_lists(Worker* worker, const Problem* problem, const Node* node) except -1 nogil
