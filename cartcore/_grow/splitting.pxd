from cartcore._core.best_split cimport tie_tolerance
from cartcore._core.node cimport Node
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport WEIGHT
from cartcore._search.fit cimport Fit


cdef bint choose_split(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef Py_ssize_t split_node(
    Worker* worker, const Fit* fit, Node* node, Node** children
) except -1 nogil
cdef void retire(Worker* worker, const Fit* fit, Node* node) noexcept nogil
cdef int summarize(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef double in_root_units(const Fit* fit, const Node* node, double loss) noexcept nogil
cdef double as_impurity_decrease(const Fit* fit, const Node* node, double loss) noexcept nogil


cdef inline bint is_splittable(const Fit* fit, Node* node) noexcept nogil:
    """Also puts the least weight of a child into the node's own scale."""
    if node.stats.is_pure or node.depth >= fit.limits.max_depth:
        return False
    if node.tree_node.n_samples < fit.limits.min_samples_split:
        return False
    if fit.limits.min_weight_fraction:
        node.constraints.min_weight = max(
            fit.limits.min_weight_fraction * (1 - tie_tolerance()) * fit.root.weight
            * (node.stats.weight_scale / fit.root.weight_scale),
            node.constraints.min_rows if fit.objective.has_whole_weights else 0,
        )
    return node.stats.sums[WEIGHT] >= 2 * node.constraints.min_weight
