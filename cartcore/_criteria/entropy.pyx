"""Entropy, in bits:   loss = the sum over classes of w log2(W / w)."""

from libc.math cimport M_LOG2E, log1p, log2
from libc.stdint cimport int64_t

from cartcore._core.node cimport Rows, Statistics
from cartcore._core.tuning cimport MIN_BOUNDED_ROWS, TABULATED_WEIGHTS
from cartcore._criteria.classes cimport criterion_for_classes
from cartcore._criteria.criterion cimport (
    CLASS_BINS, CLASS_LOGS, CLASSES, WEIGHT, Criterion, Edge, FixedPoint, Objective, Search, define,
    has_both_sides, outer_bound,
)
from cartcore._criteria.scans cimport prepare_classes, suits_fixed_point, tabulate


cdef double[TABULATED_WEIGHTS] SMALL_XLOGX


cdef inline double xlogx(double x) noexcept nogil:
    return x * log2(x) if x > 0 else 0


for whole in range(TABULATED_WEIGHTS):
    SMALL_XLOGX[whole] = xlogx(whole)


# A loss that is being summed. A large majority's logarithm is taken from the others' total, since
# its own share rounds to 1 in a nearly pure node.
cdef struct Entropy:
    double weight
    double loss
    double majority
    double others


cdef inline void add_class(Entropy* entropy, double weight) noexcept nogil:
    if weight > 0.9 * entropy.weight:
        entropy.majority = weight
    elif weight > 0:
        entropy.others += weight
        entropy.loss -= weight * log2(weight / entropy.weight)


cdef inline double loss_of(const Entropy* entropy) noexcept nogil:
    if entropy.majority and entropy.others:
        return entropy.loss + entropy.majority * M_LOG2E * log1p(entropy.others / entropy.majority)
    return entropy.loss


cdef double cost(
    const Objective* objective, const Statistics* _stats, const double* sums
) noexcept nogil:
    cdef double total = 0
    cdef Entropy entropy
    cdef Py_ssize_t output, k
    for output in range(objective.n_outputs):
        entropy = Entropy(sums[WEIGHT], 0, 0, 0)
        for k in range(objective.class_starts[output], objective.class_starts[output + 1]):
            add_class(&entropy, sums[k])
        total += loss_of(&entropy)
    return total


cdef double upper_bound(
    const Search* search, const Edge* first, const double* inside, const Edge* last, double enough
) noexcept nogil:
    """With the sides' x log x replaced by its tangent, each class is best wholly left or right."""
    cdef double bound = outer_bound(search, first, last, 0)
    if bound < enough or not has_both_sides(first, last):
        return bound
    cdef const double* before = first.left_sums
    cdef const double* after = last.right_sums
    cdef double half = inside[WEIGHT] / 2, total = search.stats.sums[WEIGHT]
    cdef double left = (before[WEIGHT] + half) / total, right = (after[WEIGHT] + half) / total
    cdef double slope = log2(left / right), b, m, a
    cdef double tangent = slope * half / total - xlogx(left) - xlogx(right)
    cdef double rise = search.objective.n_outputs * (tangent + 1e-13)  # with room for rounding
    cdef Py_ssize_t k
    for k in range(CLASSES, search.objective.width):
        b, m, a = before[k] / total, inside[k] / total, after[k] / total
        if m > 0:
            rise += max(xlogx(b) + xlogx(a + m), xlogx(b + m) + xlogx(a) - slope * m)
        else:
            rise += xlogx(b) + xlogx(a)
    return min(bound, search.cost + total * rise)


cdef int prepare_scan(Search* search, const Rows* rows) except -1 nogil:
    cdef FixedPoint* fixed = &search.fixed
    cdef double weight = search.stats.sums[WEIGHT]
    search.min_bounded_rows = MIN_BOUNDED_ROWS
    if search.objective.n_outputs > 1 or search.constraints.monotonic != NULL:
        return 0
    if not suits_fixed_point(search, rows):
        return 0
    prepare_classes(search, rows)
    search.bin_scan, fixed.gain_of_classes = CLASS_BINS, gain_by_logarithms
    # In a nearly pure node, w log w is so much larger than the loss that its rounding would show.
    if 64 * search.cost > weight and tabulate(search, rows, xlogx, SMALL_XLOGX):
        search.row_scan, fixed.gain_of_classes = CLASS_LOGS, gain_by_table
        fixed.gain_factor = fixed.table[fixed.total.weight] / 2.0 ** 62
        fixed.value_unit = 1 / fixed.gain_factor
    return 0


cdef double gain_by_table(
    const Search* search, const int64_t* left, int64_t left_weight
) noexcept nogil:
    cdef const FixedPoint* fixed = &search.fixed
    cdef double loss = fixed.table[left_weight] + fixed.table[fixed.total.weight - left_weight]
    cdef Py_ssize_t k
    for k in range(fixed.n_classes):
        loss -= fixed.table[left[k]] + fixed.table[fixed.class_totals[k] - left[k]]
    return search.cost - loss


cdef double gain_by_logarithms(
    const Search* search, const int64_t* left, int64_t left_weight
) noexcept nogil:
    cdef const FixedPoint* fixed = &search.fixed
    cdef Entropy on_left = Entropy(left_weight, 0, 0, 0)
    cdef Entropy on_right = Entropy(fixed.total.weight - left_weight, 0, 0, 0)
    cdef Py_ssize_t k
    for k in range(fixed.n_classes):
        add_class(&on_left, left[k])
        add_class(&on_right, fixed.class_totals[k] - left[k])
    return search.cost - (loss_of(&on_left) + loss_of(&on_right)) / fixed.weight_unit


cdef Criterion table = criterion_for_classes()
table.cost, table.upper_bound, table.prepare_scan = cost, upper_bound, prepare_scan
table.has_ordered_subsets = table.has_bin_scan = True
define(("entropy", "log_loss"), table, None)
