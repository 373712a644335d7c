from libc.stdint cimport int32_t

from cartcore._contest cimport Contest
from cartcore._draws cimport sorts_each_node
from cartcore._nodes cimport SQUARES, Node, Problem
from cartcore._sums cimport has_classes
from cartcore._workers cimport Worker


cdef int ready_lists(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef int search_lists(
    Worker* worker, Contest* contest, const Problem* problem, Node* node,
    const int32_t* features, Py_ssize_t n_features,
) except -1 nogil
cdef double threshold_in_list(
    const Problem* problem, const Node* node, Py_ssize_t feature, Py_ssize_t position
) noexcept nogil
cdef Py_ssize_t partition_listed_rows(
    Worker* worker, const Problem* problem, Node* node
) except -1 nogil
cdef int partition_lists(
    Worker* worker, const Problem* problem, const Node* node, bint keep_left, bint keep_right
) except -1 nogil


cdef inline bint sorts_on_demand(const Problem* problem, const Node* node) noexcept nogil:
    """Whether the node has so few rows that an early feature tends to part them as well as any."""
    if problem.max_features < problem.n_features and not sorts_each_node(problem):
        return False  # the draw needs to know which lists are constant
    if problem.monotonic != NULL or node.depth == 0:
        return False
    if node.n == 2:
        return True
    if node.n > 2 + min(4, node.n_features // 5) or problem.n_outputs > 1 or problem.random_cuts:
        return False
    if problem.targets.weights != NULL:
        return False
    return problem.family == SQUARES or has_classes(problem) and node.n_classes == 2


cdef inline bint inherits_lists(const Problem* problem, const Node* node) noexcept nogil:
    return not (sorts_each_node(problem) or sorts_on_demand(problem, node))
