"""Half the Poisson deviance, for counts and rates:   y log(y / mean) - (y - mean)."""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, log

from cartcore._core.node cimport Rows, Statistics
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport SQUARED, Criterion, Edge, Objective, Run, Search, define
from cartcore._criteria.deviance cimport (
    Totals, atanh_tail, criterion_for_a_deviance, describe_by_deviance, deviance_bound,
    deviance_cost, score_by_deviance,
)


cdef inline double deviance(double y, double r, double centre) noexcept nogil:
    if fabs(r) > centre / 8:  # the ratio overflows for a row that weighs next to nothing
        return y * log(min(max(y / centre, DBL_MIN), DBL_MAX)) - r
    cdef double v = r / (y + centre)  # the logarithm's leading term cancels against r
    return r * v + 2 * y * atanh_tail(v)


cdef inline double cheap_bound(const Totals* side, double centre) noexcept nogil:
    """deviance(m from c) <= (m - c)^2 / (c + min(m, c))."""
    return side.sum_r * (side.sum_r / (2 * centre * side.weight + min(side.sum_r, 0.0)))


cdef double cost(
    const Objective* objective, const Statistics* stats, const double* sums
) noexcept nogil:
    return deviance_cost(deviance, objective, stats, sums)


cdef double upper_bound(
    const Search* search, const Edge* first, const double* inside, const Edge* last, double enough
) noexcept nogil:
    """A row's deviance from the centre c is at most r^2 / c."""
    cdef double least_centre = INFINITY
    cdef Py_ssize_t output
    for output in range(search.objective.n_outputs):
        if search.stats.centre[output] > 0:
            least_centre = min(least_centre, search.stats.centre[output])
    cdef double left_out = inside[SQUARED] / least_centre
    return deviance_bound(deviance, search, first, inside, last, left_out, enough)


cdef int describe(
    Worker* _worker, const Objective* objective, Statistics* stats, const Rows* rows, double* value
) except -1 nogil:
    describe_by_deviance(deviance, objective, stats, rows, value)
    return 0


cdef int score_cuts(const Search* search, const Run* run, double* gains) except -1 nogil:
    return score_by_deviance(deviance, cheap_bound, search, run, gains)


cdef double row_loss(double y, double prediction) noexcept nogil:
    if y <= 0:
        return prediction if y == 0 else NAN
    return deviance(y, y - prediction, prediction) if prediction > 0 else INFINITY


def check_targets(y):
    if y.min() < 0:
        raise ValueError(
            "Some value(s) of y are negative, which is not allowed for Poisson regression. "
            "Use criterion='squared_error'."
        )
    if not y.any(axis=0).all():
        raise ValueError(
            "Sum of y is not positive, which is necessary for Poisson regression. "
            "Use criterion='squared_error'."
        )


cdef Criterion table = criterion_for_a_deviance()
table.unit_power, table.cost, table.describe, table.row_loss = 1, cost, describe, row_loss
table.upper_bound, table.score_cuts = upper_bound, score_cuts
define(("poisson",), table, check_targets)
