"""Squared error:   loss = the sum of w r^2 - (the sum of w r)^2 / W."""

from libc.math cimport sqrt

from cartcore._core.costs cimport MIN_BOUNDED_ROWS, MIN_BOUNDED_VECTOR_ROWS
from cartcore._core.node cimport Rows, Statistics
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport (
    LINEAR, SQUARED, WEIGHT, Criterion, Edge, Objective, Run, Search, add_sums, define,
    has_both_sides, loss_rounding, outer_bound, quadratic_bound,
)
from cartcore._criteria.increments cimport prepare_mean, suits_fixed_point
from cartcore._criteria.numbers cimport (
    add_numbers, lay_out_numbers, mean_of, scatter_of_numbers, squared_difference, write_centres,
)
from cartcore._criteria.sweeps cimport prepare_vectors, score_by_sums, score_vectors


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


cdef int prepare_scan(Search* search, const Rows* rows) except -1 nogil:
    if search.objective.n_outputs > 1:
        search.min_bounded_rows = MIN_BOUNDED_VECTOR_ROWS
        return prepare_vectors(search, rows)
    if suits_fixed_point(search, rows):
        return prepare_mean(search, rows)
    search.min_bounded_rows = MIN_BOUNDED_ROWS
    return 0


cdef int score_cuts(const Search* search, const Run* run, double* gains) except -1 nogil:
    if search.objective.n_outputs > 1:
        return score_vectors(search, run, gains)
    return score_by_sums(search, run, gains)


SQUARED_ERROR = define("squared_error", Criterion(
    classifies=False, unit_power=2, is_additive=True, has_histograms=True, needs_only_sums=True,
    is_quadratic=True, has_ordered_subsets=True, has_plateaus=False,
    lay_out=lay_out_numbers, add_rows=add_numbers, merge=add_sums, cost=cost,
    upper_bound=upper_bound, mean_along=mean_of, describe=describe,
    scatter=scatter_of_numbers, write_pulls=NULL,
    prepare_scan=prepare_scan, score_cuts=score_cuts, row_loss=squared_difference,
), None)
