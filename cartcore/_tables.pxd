from libc.stdint cimport int32_t

from cartcore._nodes cimport Node, Problem, Table
from cartcore._sums cimport has_classes
from cartcore._workers cimport Worker


cdef size_t table_size(const Problem* problem) noexcept nogil
cdef int fill_table(
    Worker* worker, const Problem* problem, Node* node, const int32_t* features,
    Py_ssize_t n_features,
) except -1 nogil
cdef int drop_constants_by_table(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef bint can_subtract(
    const Problem* problem, const Node* parent, const Node* small, const Node* large
) noexcept nogil
cdef void subtract_table(
    const Problem* problem, Node* parent, const Node* small, Node* large
) noexcept nogil
cdef Py_ssize_t load_buckets(
    const Problem* problem, const Table* table, Py_ssize_t feature, double* sums, int32_t* buckets
) noexcept nogil


cdef inline bint is_counted(const Problem* problem) noexcept nogil:
    return has_classes(problem) and problem.targets.weights == NULL
