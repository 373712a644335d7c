from libc.float cimport DBL_MIN

from cartcore._core.best_split cimport BestSplit, Cut, tie_tolerance, tolerance_at
from cartcore._core.node cimport Node, Rows
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport WEIGHT, Criterion, Objective, Search
from cartcore._search.fit cimport Fit
from cartcore._search.tiers cimport WORD_RANKS


cdef bint choose_split(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef Py_ssize_t split_node(
    Worker* worker, const Fit* fit, Node* node, Node** children
) except -1 nogil
cdef void retire(Worker* worker, const Fit* fit, Node* node) noexcept nogil
cdef int record_split(
    const Search* search, const Fit* fit, Node* node, const Cut* cut
) except -1 nogil
cdef void count_classes(const Objective* objective, const Node* leaf) noexcept nogil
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


cdef inline bint is_small(const Fit* fit, const Node* node) noexcept nogil:
    """Whether the node is one for subtrees.pyx.

    Only a twig is, where bounds would spare logarithms, or where many classes can be counted.
    """
    cdef const Criterion* criterion = &fit.objective.criterion
    cdef bint has_many_classes = criterion.classifies and node.stats.n_classes > 2
    if not criterion.is_quadratic or (has_many_classes and fit.counts_features):
        return node.rows.n <= min(fit.limits.max_small_rows, WORD_RANKS)
    return node.rows.n <= fit.limits.max_small_rows


cdef inline bint gains_enough(
    const Fit* fit, const Node* node, const BestSplit* best, double gain
) noexcept nogil:
    if fit.limits.min_impurity_decrease == 0:
        return True
    gain += tolerance_at(best, gain)
    return as_impurity_decrease(fit, node, gain) >= fit.limits.min_impurity_decrease


cdef inline double share_of_root_loss(
    const Fit* fit, const BestSplit* best, double gain, double gain_in_root_units
) noexcept nogil:
    """A gain within the tolerance becomes 0, and a real one never does."""
    if gain > tolerance_at(best, 0) and fit.root.loss > 0:
        return max(gain_in_root_units / fit.root.loss, DBL_MIN)
    return 0


cdef inline Py_ssize_t count_samples(const Rows* rows) noexcept nogil:
    cdef Py_ssize_t i, n = 0
    for i in range(rows.n):
        n += rows.store.repeats[rows.numbers[i]]
    return n
