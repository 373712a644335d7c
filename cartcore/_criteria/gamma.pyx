"""Half the Gamma deviance, for positive amounts:   y / mean - 1 - log(y / mean).

After the totals of deviance.pxd, the sums end in one more: a bound on the rows' deviance from the
node's centre, which is what cost() leaves out.
"""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, fabs, log
from libc.stdint cimport int32_t

from cartcore._core.node cimport Rows, RowStore, Statistics
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport (
    Criterion, Edge, Objective, Run, Search, define, weight_of_row,
)
from cartcore._criteria.deviance cimport (
    Totals, add_totals, atanh_tail, criterion_for_a_deviance, describe_by_deviance, deviance_bound,
    deviance_cost, lay_out_totals, score_by_deviance,
)


cdef inline double deviance(double y, double r, double centre) noexcept nogil:
    cdef double u = min(r / centre, DBL_MAX)
    if fabs(u) > 0.125:
        return u - log(min(max(y / centre, DBL_MIN), DBL_MAX))
    cdef double v = u / (2 + u)  # the logarithm's leading term cancels against u
    return u * v - 2 * atanh_tail(v)


cdef inline double cheap_bound(const Totals* side, double centre) noexcept nogil:
    """A bound, with no logarithm, on the side's weight times the deviance of its mean m from
    the centre c. That deviance is at most (m - c)^2 / (2 c min(m, c)).
    """
    return (side.sum_r / centre) * (side.sum_r / (2 * min(side.sum_y, centre * side.weight)))


cdef void lay_out(Objective* objective) noexcept nogil:
    lay_out_totals(objective)
    objective.width += 1


cdef void add_rows(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, row, output
    cdef Totals alone
    cdef double y, centre
    add_totals(objective, stats, store, rows, step, n, sums)
    for i in range(n):
        row = rows[i * step]
        for output in range(objective.n_outputs):
            y, centre = store.y[row * objective.n_outputs + output], stats.centre[output]
            alone = Totals(1, y * stats.scale - centre, y * stats.scale)
            # No deviance exceeds y / centre + 709: its logarithm is at least log(DBL_MIN) > -709.
            sums[objective.width - 1] += weight_of_row(stats, store, row) * min(
                cheap_bound(&alone, centre), alone.sum_y / centre + 709
            )


cdef double cost(
    const Objective* objective, const Statistics* stats, const double* sums
) noexcept nogil:
    return deviance_cost(deviance, objective, stats, sums)


cdef double upper_bound(
    const Search* search, const Edge* first, const double* inside, const Edge* last, double enough
) noexcept nogil:
    cdef double left_out = inside[search.objective.width - 1]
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
        return NAN
    return deviance(y, y - prediction, prediction) if prediction > 0 else INFINITY


def check_targets(y):
    if y.min() <= 0:
        raise ValueError(
            f"criterion='gamma' needs every y to be positive, but y holds {y.min()}. "
            "Leave those rows out, or use criterion='poisson', which takes zeros."
        )


cdef Criterion table = criterion_for_a_deviance()
table.unit_power, table.cost, table.describe, table.row_loss = 0, cost, describe, row_loss
table.lay_out, table.add_rows = lay_out, add_rows
table.upper_bound, table.score_cuts = upper_bound, score_cuts
define(("gamma",), table, check_targets)
