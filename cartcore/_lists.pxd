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
cdef int partition_lists(
    Worker* worker, const Problem* problem, const Node* node, bint keep_left, bint keep_right
) except -1 nogil


cdef inline bint is_plain_pair(const Problem* problem, const Node* node) noexcept nogil:
    """Two rows can be parted in only one way, so the first feature that parts them wins."""
    return node.n == 2 and problem.max_features >= problem.n_features and problem.monotonic == NULL
