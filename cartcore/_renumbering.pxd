from libc.stdint cimport int32_t

from cartcore._nodes cimport Node, Problem, Targets
from cartcore._workers cimport Worker


cdef const Targets* gather_targets(
    Worker* worker, const Problem* problem, const Targets* source, const int32_t* rows, Py_ssize_t n
) except NULL nogil
cdef const int32_t* find_origins(Worker* worker, const Node* node) except? NULL nogil
cdef int renumber_rows(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef int close_up_codes(Worker* worker, const Problem* problem, Node* node) except -1 nogil


cdef inline bint has_scattered_codes(const Problem* problem, const Node* node) noexcept nogil:
    """Whether each pass over the node wastes most of the cache lines that it waits for."""
    return (
        node.n * 3 <= node.targets.n and node.depth + 2 <= problem.max_depth
        and node.targets.n * (problem.n_features + 8) > 1 << 21
        and problem.buckets.row_stride == problem.n_features <= 128
    )
