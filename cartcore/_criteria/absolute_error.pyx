"""Absolute error about the weighted median. No sums give it, so its scans follow the median."""

from libc.math cimport INFINITY, fabs, ilogb, ldexp
from libc.stdint cimport int64_t

from cartcore._core.arena cimport Arena, take
from cartcore._core.best_split cimport tie_tolerance
from cartcore._core.node cimport Rows, Statistics
from cartcore._core.pool cimport Worker
from cartcore._core.summation cimport add_compensated
from cartcore._criteria.criterion cimport (
    WEIGHT, Criterion, Objective, Run, Search, Side, add_sums, define,
)
from cartcore._criteria.increments cimport index_rows
from cartcore._criteria.medians cimport (
    Ranking, describe_subsets, predict_levels, rank_targets, sweep_medians,
)
from cartcore._criteria.numbers cimport add_numbers, lay_out_numbers, mean_of, write_centres
from cartcore._criteria.sweeps cimport score_sides, sweep_over

# For the tie tolerance, no row counts as farther from the median than this many times the distance
# of the nearest tenth. Most cuts gain the same wherever such a row lies.
cdef double FARTHEST = 65536


cdef int describe(
    Worker* worker, const Objective* objective, Statistics* stats, const Rows* rows, double* value
) except -1 nogil:
    """Move the node's centre to its medians. Between two rows, the median is their middle."""
    cdef Arena mark = worker.scratch
    cdef double half = stats.sums[WEIGHT] / 2, below, carry, lower, loss_carry = 0
    cdef const Ranking* ranking
    cdef Py_ssize_t output, i
    stats.loss = 0
    if not stats.is_pure:
        for output in range(objective.n_outputs):
            stats.centre[output] = 0
        ranking = rank_targets(worker, stats, rows, objective.n_outputs)
        for output in range(objective.n_outputs):
            below, carry, lower, i = 0, 0, INFINITY, -1
            while below <= half * (1 + tie_tolerance()) and i + 1 < rows.n:
                i += 1
                add_compensated(&below, &carry, ranking.weights[i])
                if below >= half * (1 - tie_tolerance()):
                    lower = min(lower, ranking.sorted[i])
            stats.centre[output] = (lower + ranking.sorted[i]) / 2
            for i in range(rows.n):
                add_compensated(
                    &stats.loss, &loss_carry,
                    ranking.weights[i] * fabs(ranking.sorted[i] - stats.centre[output]),
                )
            ranking += 1
    write_centres(objective, stats, value)
    worker.scratch = mark
    return 0


cdef int write_pulls(
    Worker* _worker, const Objective* objective, const Statistics* stats, const Rows* rows,
    double* pulls,
) except -1 nogil:
    """Only a row's side of the median counts, so an outlier pulls no harder than any other."""
    cdef Py_ssize_t i, output, at
    cdef double r
    for i in range(rows.n):
        for output in range(objective.n_outputs):
            at = rows.numbers[i] * objective.n_outputs + output
            r = rows.store.y[at] * stats.scale - stats.centre[output]
            pulls[at] = (r > 0) - (r < 0)
    return 0


cdef int prepare_scan(Search* search, const Rows* rows) except -1 nogil:
    cdef Statistics* stats = search.stats
    cdef Ranking* rankings = rank_targets(search.worker, stats, rows, search.objective.n_outputs)
    cdef Ranking* ranking
    cdef Py_ssize_t output, i
    cdef bint suits_steps = search.objective.has_whole_weights or (
        stats.sums[WEIGHT] <= 2.0 ** 26 * stats.lightest * stats.weight_scale
    )
    search.cost = search.best.loss = 0
    for output in range(search.objective.n_outputs):
        ranking = &rankings[output]
        search.best.loss += loss_without_outliers(ranking)
        if suits_steps:
            ranking.step = ldexp(1, ilogb(stats.sums[WEIGHT]) - 60)
            ranking.steps = <int64_t*>take(&search.worker.scratch, rows.n * sizeof(int64_t))
            for i in range(rows.n):
                ranking.steps[i] = <int64_t>(ranking.weights[i] / ranking.step)
    index_rows(rows)
    stats.workspace = rankings
    search.predict_levels, search.describe_subsets = predict_levels, describe_subsets
    return 0


cdef double loss_without_outliers(const Ranking* ranking) noexcept nogil:
    cdef const double* y = ranking.sorted
    cdef Py_ssize_t i, n_negative = 0, n_positive = 0
    cdef double near = INFINITY, loss = 0
    for i in range(ranking.n):
        n_negative += y[i] < 0
        n_positive += y[i] > 0
    if n_negative:
        near = -y[n_negative - 1 - n_negative // 10]
    if n_positive:
        near = min(near, y[ranking.n - n_positive + n_positive // 10])
    for i in range(ranking.n):
        loss += ranking.weights[i] * min(fabs(y[i]), FARTHEST * near)
    return loss


cdef int score_cuts(const Search* search, const Run* run, double* gains) except -1 nogil:
    cdef Arena mark = search.worker.scratch
    cdef Side* left = <Side*>take(&search.worker.scratch, 2 * run.n * sizeof(Side))
    cdef Side* right = left + run.n
    sweep_medians(search, sweep_over(run, left, 1))
    sweep_medians(search, sweep_over(run, right, -1))
    score_sides(search, run, left, right, gains)
    search.worker.scratch = mark
    return 0


cdef double row_loss(double y, double prediction) noexcept nogil:
    return fabs(y - prediction)


ABSOLUTE_ERROR = define("absolute_error", Criterion(
    classifies=False, unit_power=1, is_additive=False, has_histograms=False, needs_only_sums=False,
    is_quadratic=False, has_ordered_subsets=False, has_plateaus=True,
    lay_out=lay_out_numbers, add_rows=add_numbers, merge=add_sums, cost=NULL,
    upper_bound=NULL, mean_along=mean_of, describe=describe,
    scatter=NULL, write_pulls=write_pulls,
    prepare_scan=prepare_scan, score_cuts=score_cuts, row_loss=row_loss,
), None)
