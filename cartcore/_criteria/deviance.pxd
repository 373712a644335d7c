# What deviances share: the losses of a mean that must be positive.
#
# A criterion gives the deviance of y from a centre c, taking y and r = y - c apart since either may
# be the precise one. Each side's mean m minimises it, and
#   the side's loss = its deviance from c - W deviance(m from c),
# of which the first term is a plain sum over rows. The sums of w y follow those of numbers.pxd.

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t

from cartcore._core.arena cimport Arena, take
from cartcore._core.node cimport Entry, Rows, RowStore, Statistics
from cartcore._core.summation cimport add_compensated
from cartcore._core.tuning cimport MIN_BOUNDED_ROWS
from cartcore._criteria.criterion cimport (
    LINEAR, PLAIN_SUM_ROWS, SQUARED, WEIGHT, Criterion, Edge, Objective, Run, Search, Side,
    gain_of_sides, has_both_sides, least_useful_gain, outer_bound, weight_of_row,
)
from cartcore._criteria.numbers cimport (
    add_numbers, criterion_for_numbers, lay_out_numbers, scatter_of_numbers, write_centres,
)
from cartcore._criteria.scans cimport score_by_sums


# One output's sums for one side of a cut.
cdef struct Totals:
    double weight
    double sum_r  # of w r
    double sum_y  # of w y

ctypedef double (*Deviance)(double y, double r, double centre) noexcept nogil
# At least W deviance(m from c), without a logarithm.
ctypedef double (*CheapBound)(const Totals* side, double centre) noexcept nogil


cdef inline double atanh_tail(double v) noexcept nogil:
    """atanh(v) - v for |v| < 0.07. With v = u / (2 + u), log(1 + u) = 2 atanh(v)."""
    cdef double v2 = v * v
    return v * v2 * (
        1 / 3.0 + v2 * (1 / 5.0 + v2 * (1 / 7.0 + v2 * (1 / 9.0 + v2 * (1 / 11.0 + v2 / 13))))
    )


cdef inline void lay_out_totals(Objective* objective) noexcept nogil:
    lay_out_numbers(objective)
    objective.width, objective.has_totals = objective.width + objective.n_outputs, True


cdef inline void add_totals(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, row, output, n_outputs = objective.n_outputs
    cdef double total
    add_numbers(objective, stats, store, rows, step, n, sums)
    for output in range(n_outputs):
        total = 0
        for i in range(n):
            row = rows[i * step]
            total += weight_of_row(stats, store, row) * (
                store.y[row * n_outputs + output] * stats.scale
            )
        sums[LINEAR + n_outputs + output] += total


cdef inline double side_cost(Deviance deviance, Totals side, double centre) noexcept nogil:
    return -side.weight * deviance(side.sum_y / side.weight, side.sum_r / side.weight, centre)


cdef inline Totals totals_of(
    const Objective* objective, const double* sums, Py_ssize_t output
) noexcept nogil:
    return Totals(sums[WEIGHT], sums[LINEAR + output], sums[LINEAR + objective.n_outputs + output])


cdef inline double deviance_cost(
    Deviance deviance, const Objective* objective, const Statistics* stats, const double* sums
) noexcept nogil:
    cdef double cost = 0
    cdef Py_ssize_t output
    for output in range(objective.n_outputs):
        if stats.centre[output] > 0:
            cost += side_cost(deviance, totals_of(objective, sums, output), stats.centre[output])
    return cost


cdef inline double deviance_bound(
    Deviance deviance, const Search* search, const Edge* first, const double* inside,
    const Edge* last, double left_out, double enough,
) noexcept nogil:
    """The gain is convex in the left side's sums, so it is greatest at a corner of the tube that
    they stay in. docs/search.md has the proof. `left_out` is as in outer_bound().
    """
    cdef const Objective* objective = search.objective
    cdef double bound = outer_bound(search, first, last, left_out)
    if bound < enough or not has_both_sides(first, last):
        return bound
    cdef double scatter = scatter_of_numbers(objective, inside) + 1e-9 * inside[SQUARED]
    cdef double centre, stray, at_first = search.cost, at_last = search.cost
    cdef Py_ssize_t output
    for output in range(objective.n_outputs):
        centre = search.stats.centre[output]
        stray = min(sqrt(inside[WEIGHT] * scatter) / 2, totals_of(objective, inside, output).sum_y)
        if centre > 0:
            at_first -= least_cost_near(deviance, objective, first, output, centre, stray)
            at_last -= least_cost_near(deviance, objective, last, output, centre, stray)
    return min(bound, max(at_first, at_last))


cdef inline double least_cost_near(
    Deviance deviance, const Objective* objective, const Edge* edge, Py_ssize_t output,
    double centre, double stray,
) noexcept nogil:
    """Of the edge's two sides, if `stray` of the total of y may move from either to the other."""
    cdef Totals left = totals_of(objective, edge.left_sums, output)
    cdef Totals right = totals_of(objective, edge.right_sums, output)
    if not 2 * stray < min(left.sum_y, right.sum_y):  # a mean could come too near to 0
        return -INFINITY
    return min(
        side_cost(deviance, shifted(left, stray), centre)
        + side_cost(deviance, shifted(right, -stray), centre),
        side_cost(deviance, shifted(left, -stray), centre)
        + side_cost(deviance, shifted(right, stray), centre),
    )


cdef inline Totals shifted(Totals side, double amount) noexcept nogil:
    return Totals(side.weight, side.sum_r + amount, side.sum_y + amount)


cdef inline void describe_by_deviance(
    Deviance deviance, const Objective* objective, Statistics* stats, const Rows* rows,
    double* value,
) noexcept nogil:
    cdef double y, centre, total = 0, carry = 0
    cdef Py_ssize_t i, row, output
    write_centres(objective, stats, value)
    stats.loss = 0
    if stats.is_pure:
        return
    for output in range(objective.n_outputs):
        centre = stats.centre[output]
        if centre <= 0:
            continue
        for i in range(rows.n):
            row = rows.numbers[i]
            y = rows.store.y[row * objective.n_outputs + output] * stats.scale
            add_compensated(
                &total, &carry,
                weight_of_row(stats, rows.store, row) * deviance(y, y - centre, centre),
            )
    stats.loss = max(total + deviance_cost(deviance, objective, stats, stats.sums), 0.0)


cdef inline int prepare_deviance(Search* search, const Rows* _rows) except -1 nogil:
    if search.objective.n_outputs > 1:
        search.min_bounded_rows = MIN_BOUNDED_ROWS
    return 0


cdef inline int score_by_deviance(
    Deviance deviance, CheapBound bound, const Search* search, const Run* run, double* gains
) except -1 nogil:
    """Take logarithms only at the cuts that the cheap bound leaves a chance."""
    if search.objective.n_outputs > 1:
        return score_by_sums(search, run, gains)
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t cut, n_cuts = run.n - 1
    cdef Totals* left = <Totals*>take(&search.worker.scratch, 2 * n_cuts * sizeof(Totals))
    cdef Totals* right = left + n_cuts
    sum_from_end(search, run.entries, 1, run.stop, run.before, left)
    sum_from_end(
        search, run.entries + n_cuts, -1, n_cuts - run.first, run.after, right + n_cuts - 1
    )

    cdef double centre = search.stats.centre[0], useful = least_useful_gain(search, run, -INFINITY)
    cdef double both_sides
    cdef Side left_side, right_side
    for cut in range(run.first, run.stop):
        gains[cut] = -INFINITY
        both_sides = bound(&left[cut], centre) + bound(&right[cut], centre)
        if search.cost + 1.000001 * both_sides < useful:
            continue
        if run.entries[cut].rank != run.entries[cut + 1].rank:
            left_side = deviance_side(deviance, left[cut], centre)
            right_side = deviance_side(deviance, right[cut], centre)
            gains[cut] = gain_of_sides(search, run.feature, &left_side, &right_side)
            useful = max(useful, least_useful_gain(search, run, gains[cut]))
    search.worker.scratch = mark
    return 0


cdef inline Side deviance_side(Deviance deviance, Totals side, double centre) noexcept nogil:
    return Side(
        side_cost(deviance, side, centre), side.weight if side.sum_y > 0 else -1,
        side.sum_r / side.weight,
    )


cdef inline void sum_from_end(
    const Search* search, const Entry* entries, Py_ssize_t step, Py_ssize_t n,
    const double* outside, Totals* sides,
) noexcept nogil:
    """sides[i * step] gets the totals of the entries up to entries[i * step]."""
    cdef Statistics stats = search.stats[0]
    cdef RowStore store = search.store[0]
    cdef Totals block, carry = Totals(0, 0, 0), past = Totals(0, 0, 0)
    cdef double w, y, centre = stats.centre[0]
    cdef Py_ssize_t i, start = 0
    if outside != NULL:
        past = totals_of(search.objective, outside, 0)
    while start < n:
        block = Totals(0, 0, 0)
        for i in range(start, min(start + PLAIN_SUM_ROWS, n)):
            w = weight_of_row(&stats, &store, entries[i * step].row)
            y = store.y[entries[i * step].row] * stats.scale
            block = Totals(block.weight + w, block.sum_r + w * (y - centre), block.sum_y + w * y)
            sides[i * step] = Totals(
                past.weight + block.weight, past.sum_r + block.sum_r, past.sum_y + block.sum_y
            )
        add_compensated(&past.weight, &carry.weight, block.weight)
        add_compensated(&past.sum_r, &carry.sum_r, block.sum_r)
        add_compensated(&past.sum_y, &carry.sum_y, block.sum_y)
        start += PLAIN_SUM_ROWS


cdef inline Criterion criterion_for_a_deviance() noexcept:
    """For a loss that a set's mean minimises. The best subset of levels is then an ordered cut."""
    cdef Criterion table = criterion_for_numbers()
    table.lay_out, table.add_rows, table.prepare_scan = lay_out_totals, add_totals, prepare_deviance
    table.has_ordered_subsets = True
    return table
