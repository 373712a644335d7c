"""Gini impurity: the squared error of one-hot labels.

    loss = W (1 - sum of p^2) = 2 (the sum over pairs of classes of their weights' product) / W

The second form subtracts nothing, so it stays precise in a nearly pure node.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport M_SQRT1_2, sqrt
from libc.stdint cimport int64_t

from cartcore._core.node cimport Rows, Statistics
from cartcore._core.tuning cimport MIN_BOUNDED_ROWS, TABULATED_WEIGHTS
from cartcore._criteria.classes cimport criterion_for_classes
from cartcore._criteria.criterion cimport (
    CLASS_BINS, CLASS_PAIRS, CLASSES, WEIGHT, Criterion, Edge, Objective, Run, Search, Side,
    Squares, cost_of, define, has_both_sides, loss_rounding, outer_bound, quadratic_bound,
    weight_of,
)
from cartcore._criteria.scans cimport (
    Sweep, prepare_classes, prepare_mean, prepare_nothing, prepare_vectors, score_by_sums,
    score_by_sweeps, score_vectors, suits_fixed_point, tabulate,
)


cdef enum:
    MAX_VECTOR_CLASSES = 8  # per output; more would make the rows' vectors too large


cdef double[TABULATED_WEIGHTS] SMALL_INVERSES


cdef double inverse(double weight) noexcept nogil:
    return 1 / weight


for whole in range(1, TABULATED_WEIGHTS):
    SMALL_INVERSES[whole] = inverse(whole)


cdef inline double gini_loss(const double* weights, Py_ssize_t n) noexcept nogil:
    """The even and the odd classes are paired apart, so that the additions overlap."""
    cdef double[2] pairs = [0, 0], total = [0, 0]
    cdef Py_ssize_t k, lane
    if n == 2:
        return 2 * weights[0] * (weights[1] / (weights[0] + weights[1]))
    for k in range(0, n - 1, 2):
        for lane in range(2):
            pairs[lane] += weights[k + lane] * total[lane]
            total[lane] += weights[k + lane]
    if n % 2:
        pairs[0] += weights[n - 1] * total[0]
        total[0] += weights[n - 1]
    return 2 * (pairs[0] + pairs[1] + total[0] * total[1]) / (total[0] + total[1])


cdef double cost(
    const Objective* objective, const Statistics* _stats, const double* sums
) noexcept nogil:
    cdef const Py_ssize_t* starts = objective.class_starts
    cdef double total = 0
    cdef Py_ssize_t output
    for output in range(objective.n_outputs):
        total += gini_loss(sums + starts[output], starts[output + 1] - starts[output])
    return total


cdef double upper_bound(
    const Search* search, const Edge* first, const double* inside, const Edge* last, double enough
) noexcept nogil:
    """Squared error's bound; or with a stray of loss / sqrt(2), which is less for a rare class."""
    cdef double bound = outer_bound(search, first, last, 0)
    if bound < enough or not has_both_sides(first, last):
        return bound
    cdef double loss = cost_of(search, inside) + loss_rounding(search)
    cdef double stray = min(sqrt(inside[WEIGHT] * loss) / 2, loss * M_SQRT1_2)
    return min(bound, quadratic_bound(first, last, stray))


cdef inline bint uses_vectors(const Objective* objective) noexcept nogil:
    return (
        objective.n_outputs > 1 and objective.has_whole_weights
        and objective.width <= MAX_VECTOR_CLASSES * objective.n_outputs
    )


cdef int prepare_scan(Search* search, const Rows* rows) except -1 nogil:
    if uses_vectors(search.objective):
        return prepare_vectors(search, rows)
    if search.objective.n_outputs > 1:
        return prepare_nothing(search, rows)
    search.min_bounded_rows = MIN_BOUNDED_ROWS * search.objective.width // 3  # a sweep is cheap
    if not suits_fixed_point(search, rows):
        return 0
    if search.stats.n_classes == 2:
        return prepare_mean(search, rows)
    prepare_classes(search, rows)
    search.bin_scan, search.fixed.gain_of_classes = CLASS_BINS, gain_of_classes
    if tabulate(search, rows, inverse, SMALL_INVERSES):
        search.row_scan = CLASS_PAIRS
    return 0


cdef double gain_of_classes(
    const Search* search, const int64_t* left, int64_t _left_weight
) noexcept nogil:
    cdef double[2] pairs = [0, 0], total = [0, 0], weight  # on the left, and on the right
    cdef Py_ssize_t k, side
    for k in range(search.fixed.n_classes):
        weight[0], weight[1] = left[k], search.fixed.class_totals[k] - left[k]
        for side in range(2):
            pairs[side] += weight[side] * total[side]
            total[side] += weight[side]
    return search.cost - 2 * (pairs[0] * total[1] + pairs[1] * total[0]) / (
        total[0] * total[1] * search.fixed.weight_unit
    )


cdef int score_cuts(const Search* search, const Run* run, double* gains) except -1 nogil:
    if uses_vectors(search.objective):
        return score_vectors(search, run, gains)
    if search.objective.n_outputs > 1 or search.constraints.monotonic != NULL:
        return score_by_sums(search, run, gains)
    return score_by_sweeps(search, run, gains, advance_pairs)


cdef void advance_pairs(const Search* search, Sweep sweep, double* sums) noexcept nogil:
    """A new row pairs with the weight of the other classes.

    For the node's heaviest class, the side's weight less its own would cancel. So the weight of
    all the others is summed apart.
    """
    cdef const double* totals = search.stats.sums
    cdef double added, weight = sums[WEIGHT], pairs = 0, minority = 0
    cdef double[2] others  # for a row of any other class, and of the heaviest
    cdef Py_ssize_t i, k, row, heaviest = CLASSES
    for k in range(CLASSES, search.objective.width):
        heaviest = k if totals[k] > totals[heaviest] else heaviest
    if weight:
        pairs = cost_of(search, sums) * weight / 2
        for k in range(CLASSES, search.objective.width):
            minority += sums[k] * (k != heaviest)
    for i in range(sweep.n):
        row = sweep.entries[i * sweep.step].row
        k = CLASSES + search.store.labels[row]
        added = weight_of(search.objective, search.stats, search.store, row)
        others[False], others[True] = weight - sums[k], minority
        pairs += added * others[k == heaviest]
        others[False], others[True] = added, 0
        minority += others[k == heaviest]
        sums[k] += added
        weight += added
        sweep.sides[i * sweep.step] = Side(2 * pairs / weight, weight, 0)


cdef void write_squares(const Search* search, const Rows* rows, Squares* by_row) noexcept nogil:
    """|one-hot - p|^2 = |p|^2 + 1 - 2 p of the row's class, rounded up."""
    cdef const Objective* objective = search.objective
    cdef const double* sums = search.stats.sums
    cdef Py_ssize_t i, k, row, output, n_outputs = objective.n_outputs
    cdef double distance, weight, of_all_classes = 0, per_weight = 1 / sums[WEIGHT]
    for k in range(CLASSES, objective.width):
        of_all_classes += (sums[k] * per_weight) ** 2
    for i in range(rows.n):
        row, distance = rows.numbers[i], of_all_classes
        for output in range(n_outputs):
            k = objective.class_starts[output] + rows.store.labels[row * n_outputs + output]
            distance += 1 - 2 * sums[k] * per_weight + 4 * DBL_EPSILON
        weight = weight_of(objective, search.stats, rows.store, row)
        by_row[row] = Squares(weight, weight * distance)


cdef Criterion table = criterion_for_classes()
table.cost, table.upper_bound, table.write_squares = cost, upper_bound, write_squares
table.prepare_scan, table.score_cuts = prepare_scan, score_cuts
table.is_quadratic = table.has_ordered_subsets = table.has_bin_scan = True
define(("gini",), table, None)
