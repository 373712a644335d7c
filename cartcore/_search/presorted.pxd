from cartcore._core.costs cimport FEATURES_PER_TINY_ROW, MAX_TINY_ROWS
from cartcore._core.node cimport Entry, Node
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit


cdef int prepare_rows(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef const Entry* sorted_entries(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature
) except NULL nogil
cdef Py_ssize_t partition_rows(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef int partition_presorted(
    Worker* worker, const Node* node, bint keeps_left, bint keeps_right
) except -1 nogil


cdef inline bint is_tiny(const Fit* fit, const Node* node) noexcept nogil:
    """Whether an early feature is likely to part the node's few rows as well as any could."""
    if node.rows.n > MAX_TINY_ROWS:
        return False
    if node.rows.n == 2:
        return True
    return (
        node.rows.n <= 2 + min(node.varying.n, fit.limits.max_features) // FEATURES_PER_TINY_ROW
        and fit.objective.criterion.is_quadratic and fit.objective.n_outputs == 1
        and (node.stats.n_classes == 2 or not fit.objective.criterion.classifies)
    )
