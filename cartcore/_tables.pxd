from libc.stdint cimport int32_t

from cartcore._nodes cimport Buckets, Node, Problem, Table
from cartcore._sums cimport CLASSES, has_classes
from cartcore._workers cimport Worker


cdef size_t table_size(const Problem* problem) noexcept nogil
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


cdef inline int32_t* counts_of(
    const Problem* problem, const Table* table, Py_ssize_t bucket
) noexcept nogil:
    return <int32_t*>(table + 1) + bucket * (problem.width - CLASSES)


cdef inline double* sums_of(
    const Problem* problem, const Table* table, Py_ssize_t bucket
) noexcept nogil:
    return <double*>(table + 1) + bucket * problem.width


cdef inline Py_ssize_t count_buckets(const Buckets* buckets, Py_ssize_t feature) noexcept nogil:
    return buckets.start[feature + 1] - buckets.start[feature]
