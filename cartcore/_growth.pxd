from cartcore._nodes cimport Node, Problem, Record
from cartcore._workers cimport Worker


cdef size_t node_size(const Problem* problem) noexcept nogil
cdef Node* new_node(Worker* worker, const Problem* problem, Record* record) except NULL nogil
cdef bint is_splittable(const Problem* problem, Node* node) noexcept nogil
cdef bint choose_split(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef Py_ssize_t divide(Worker* worker, const Problem* problem, Node* node, Node** children) except -1 nogil
cdef int grow_depth_first(Worker* worker, const Problem* problem, Node* top) except -1 nogil
cdef int grow_best_first(
    Worker* worker, const Problem* problem, Node* root, Py_ssize_t max_leaves
) except -1 nogil
