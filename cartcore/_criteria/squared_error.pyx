"""Squared error:   loss = the sum of w r^2 - (the sum of w r)^2 / W."""

from libc.math cimport sqrt

from cartcore._core.node cimport Rows, Statistics
from cartcore._core.pool cimport Worker
from cartcore._core.tuning cimport MIN_ROWS_TO_SUBTRACT
from cartcore._criteria.criterion cimport (
    LINEAR, NUMBER_SUMS, ROWS, SHORT_WIDTH, SQUARED, WEIGHT, Criterion, Edge, Objective, Run,
    Search, Squares, assign, define, has_both_sides, loss_rounding, outer_bound, quadratic_bound,
    weight_of_row,
)
from cartcore._criteria.numbers cimport (
    centre_on_mean, criterion_for_numbers, move_centre, squared_difference, write_centres,
)
from cartcore._criteria.scans cimport (
    prepare_mean, prepare_nothing, prepare_vectors, score_by_sums, score_vectors, suits_fixed_point,
)


cdef double cost(
    const Objective* objective, const Statistics* _stats, const double* sums
) noexcept nogil:
    """The loss without the sum of w r^2."""
    cdef double total = 0, inverse = 1 / sums[WEIGHT]
    cdef Py_ssize_t output
    for output in range(objective.n_outputs):
        total -= sums[LINEAR + output] * (sums[LINEAR + output] * inverse)
    return total


cdef double upper_bound(
    const Search* search, const Edge* first, const double* inside, const Edge* last, double enough
) noexcept nogil:
    """By Cauchy-Schwarz, the left sum strays sqrt(weight * loss) / 2 at most inside the rows."""
    cdef double bound = outer_bound(search, first, last, inside[SQUARED])
    if bound < enough or not has_both_sides(first, last):
        return bound
    cdef double loss = max(inside[SQUARED] + cost(search.objective, search.stats, inside), 0.0)
    cdef double stray = sqrt(inside[WEIGHT] * (loss + loss_rounding(search))) / 2
    return min(bound, quadratic_bound(first, last, stray))


cdef int describe(
    Worker* _worker, const Objective* objective, Statistics* stats, const Rows* _rows, double* value
) except -1 nogil:
    stats.loss = 0
    if not stats.is_pure:
        stats.loss = max(stats.sums[SQUARED] + cost(objective, stats, stats.sums), 0.0)
    write_centres(objective, stats, value)
    return 0


cdef bint subtract(
    const Objective* objective, Statistics* stats, const Statistics* parent,
    const Statistics* sibling,
) noexcept nogil:
    """The child keeps its parent's range of y. A short one is as quickly summed from its rows."""
    cdef double[SHORT_WIDTH] taken
    cdef Py_ssize_t k
    if parent.sums[ROWS] < MIN_ROWS_TO_SUBTRACT:
        return False
    if not objective.has_short_sums or sibling.scale != stats.scale:
        return False
    assign(objective, taken, sibling.sums)
    move_centre(taken, 0, parent.centre[0] - sibling.centre[0])
    for k in range(SHORT_WIDTH):
        stats.sums[k] = parent.sums[k] - taken[k]
    stats.centre[0], stats.source_loss = parent.centre[0], parent.source_loss
    stats.low[0], stats.high[0] = parent.low[0], parent.high[0]
    centre_on_mean(objective, stats)
    return 8 * stats.sums[SQUARED] >= stats.source_loss  # else too much has cancelled


cdef int prepare_scan(Search* search, const Rows* rows) except -1 nogil:
    if search.objective.n_outputs > 1:
        return prepare_vectors(search, rows)
    if suits_fixed_point(search, rows):
        return prepare_mean(search, rows)
    return prepare_nothing(search, rows)


cdef int score_cuts(const Search* search, const Run* run, double* gains) except -1 nogil:
    if search.objective.n_outputs > 1:
        return score_vectors(search, run, gains)
    return score_by_sums(search, run, gains)


cdef void write_squares(const Search* search, const Rows* rows, Squares* by_row) noexcept nogil:
    cdef const Statistics* stats = search.stats
    cdef Py_ssize_t i, row, output, n_outputs = search.objective.n_outputs
    cdef double r, distance, weight, inverse = 1 / stats.sums[WEIGHT]
    for i in range(rows.n):
        row, distance = rows.numbers[i], 0
        for output in range(n_outputs):
            r = rows.store.y[row * n_outputs + output] * stats.scale - stats.centre[output]
            distance += (r - stats.sums[LINEAR + output] * inverse) ** 2
        weight = weight_of_row(stats, rows.store, row)
        by_row[row] = Squares(weight, weight * distance)


cdef Criterion table = criterion_for_numbers()
table.unit_power, table.cost, table.describe, table.row_loss = 2, cost, describe, squared_difference
table.cells, table.upper_bound, table.write_squares = NUMBER_SUMS, upper_bound, write_squares
table.prepare_scan, table.score_cuts, table.subtract = prepare_scan, score_cuts, subtract
table.needs_only_sums = table.is_quadratic = table.has_ordered_subsets = table.has_bin_scan = True
define(("squared_error",), table, None)
