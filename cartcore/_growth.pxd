from cartcore._arena cimport give_back
from cartcore._contest cimport tolerance
from cartcore._nodes cimport Node, Problem, Record
from cartcore._sums cimport WEIGHT
from cartcore._workers cimport Worker


cdef size_t node_size(const Problem* problem) noexcept nogil
cdef Node* new_node(Worker* worker, const Problem* problem, Record* record) except NULL nogil
cdef bint choose_split(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef Py_ssize_t divide(
    Worker* worker, const Problem* problem, Node* node, Node** children
) except -1 nogil
cdef int grow_depth_first(Worker* worker, const Problem* problem, Node* top) except -1 nogil
cdef int grow_best_first(
    Worker* worker, const Problem* problem, Node* root, Py_ssize_t max_leaves
) except -1 nogil


cdef inline void drop_table(Worker* worker, Node* node) noexcept nogil:
    if node.table != NULL:
        give_back(&worker.tables, node.table)
        node.table = NULL


cdef inline bint is_splittable(const Problem* problem, Node* node) noexcept nogil:
    if node.pure or node.depth >= problem.max_depth or node.n < problem.min_split:
        return False
    if problem.min_weight_fraction:
        node.min_weight = problem.min_weight_fraction * (1 - tolerance()) * problem.root_weight * (
            node.weight_scale / problem.root_weight_scale
        )
    return node.sums[WEIGHT] >= 2 * node.min_weight
