"""The criterion of model trees: the squared error that a least-squares equation leaves.

A node is first summed as under squared error. Its search then works on a design of its own: the
terms made orthogonal, and the residuals of the node's equation. They span what the raw columns do,
so every cut has the same loss, but they are well conditioned. The design's sums are moments.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, ilogb, ldexp, sqrt
from libc.stdint cimport int32_t

from cartcore._core.arena cimport Arena, take, take_doubles
from cartcore._core.node cimport Entry, Rows, RowStore, Statistics
from cartcore._core.pool cimport Worker
from cartcore._core.sort cimport sort_values
from cartcore._core.tuning cimport MIN_BOUNDED_LINEAR_ROWS
from cartcore._criteria.criterion cimport (
    NO_CELLS, SHORT_WIDTH, Criterion, Edge, Objective, Search, clear, define, outer_bound,
    weight_of_row,
)
from cartcore._criteria.least_squares cimport Factors, factorize, penalize, read_term, solve
from cartcore._criteria.moments cimport (
    MAX_VARIABLES, MEANS, add_moments, in_pairs, merge_moments, moments_width, residual_error,
)
from cartcore._criteria.numbers cimport (
    add_numbers, criterion_for_numbers, lay_out_numbers, squared_difference, write_centres,
)
from cartcore._criteria.scans cimport index_rows


cdef enum:  # a node's value is these, and then the coefficients
    MEAN_Y
    LOW
    HIGH
    INTERCEPT
    COEFFICIENTS

cdef enum:
    N_TYPICAL = 9  # rows that show what a term's values are usually like

cdef struct Design:
    double* rows  # each row's variables, padded to pairs, and then its weight
    double[MAX_VARIABLES] noise  # the rounding error of each variable


cdef inline Py_ssize_t count_variables(const Objective* objective) noexcept nogil:
    return objective.regressors.n + 1


cdef void lay_out(Objective* objective) noexcept nogil:
    lay_out_numbers(objective)
    objective.width = moments_width(count_variables(objective))
    objective.n_values = COEFFICIENTS + objective.regressors.n


cdef void add_rows(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    cdef const Design* design = <Design*>stats.workspace
    if design == NULL:
        add_numbers(objective, stats, store, rows, step, n, sums)
    else:
        add_moments(count_variables(objective), design.rows, store, rows, step, n, sums)


cdef void merge_sums(
    const Objective* objective, const Statistics* stats, double* sums, const double* a,
    const double* b,
) noexcept nogil:
    cdef Py_ssize_t k
    if stats.workspace == NULL:  # the node has no design yet
        for k in range(SHORT_WIDTH):
            sums[k] = a[k] + b[k]
    else:
        merge_moments(count_variables(objective), sums, a, b)


cdef double cost(
    const Objective* objective, const Statistics* stats, const double* sums
) noexcept nogil:
    return residual_error(count_variables(objective), (<Design*>stats.workspace).noise, sums)


cdef double upper_bound(
    const Search* search, const Edge* first, const double* _inside, const Edge* last, double _enough
) noexcept nogil:
    return outer_bound(search, first, last, 0)


cdef double mean_residual(const double* sums, Py_ssize_t _axis) noexcept nogil:
    return sums[MEANS]


cdef double scatter_of_residuals(const Objective* objective, const double* sums) noexcept nogil:
    return sums[MEANS + in_pairs(count_variables(objective))]


cdef int describe(
    Worker* worker, const Objective* objective, Statistics* stats, const Rows* rows, double* value
) except -1 nogil:
    """Fit the node's equation. Its loss is that of plain least squares, whatever the ridge."""
    cdef Arena mark = worker.scratch
    cdef Factors f
    factorize(worker, &objective.regressors, stats, rows, &f)
    cdef Py_ssize_t k, target = f.n_columns - 1
    cdef double[MAX_VARIABLES] solution
    cdef double ridge = objective.regressors.ridge
    stats.loss, stats.is_pure = f.squares[target], f.squares[target] == 0
    if ridge and not stats.is_pure:  # ridge * loss * (slope * std(x) / std(y))^2
        for k in range(1, target):
            if f.spread[k] > (8 * DBL_EPSILON * f.size[k]) ** 2:
                penalize(&f, k, min(ridge * (stats.loss / f.spread[target]) * f.spread[k], 1e200))
    solve(&f, target, solution)
    cdef double intercept = solution[0] + f.origin[target]
    for k in range(1, target):
        intercept -= solution[k] * f.origin[k]
        value[COEFFICIENTS + k - 1] = solution[k] * (f.scale[k] / stats.scale)
    write_centres(objective, stats, value + MEAN_Y)
    value[LOW], value[HIGH], value[INTERCEPT] = stats.low[0], stats.high[0], intercept / stats.scale
    worker.scratch = mark
    return 0


cdef int write_pulls(
    Worker* worker, const Objective* objective, const Statistics* stats, const Rows* rows,
    double* pulls,
) except -1 nogil:
    """The residuals of the node's equation."""
    cdef Arena mark = worker.scratch
    cdef Factors f
    factorize(worker, &objective.regressors, stats, rows, &f)
    cdef const double* weighted = f.columns + (f.n_columns - 1) * rows.n
    cdef Py_ssize_t i
    for i in range(rows.n):
        pulls[rows.numbers[i]] = weighted[i] / f.columns[i]
    worker.scratch = mark
    return 0


cdef int prepare_scan(Search* search, const Rows* rows) except -1 nogil:
    """Give the node its design, in scratch memory, and make its sums the design's moments."""
    cdef const Objective* objective = search.objective
    cdef Worker* worker = search.worker
    cdef Py_ssize_t i, k, j, n = rows.n, q = count_variables(objective), stride = in_pairs(q) + 1
    cdef Design* design = <Design*>take(&worker.scratch, sizeof(Design))
    design.rows = take_doubles(&worker.scratch, n * stride)
    cdef Arena mark = worker.scratch
    cdef Factors f
    factorize(worker, &objective.regressors, search.stats, rows, &f)
    cdef double[MAX_VARIABLES] unit
    cdef double* row
    cdef double unweighted
    for k in range(q):  # variable k is column q - k. The residuals come first, and are not scaled
        j = q - k
        unit[k] = 1 if k == 0 else sqrt(f.squares[0] / f.squares[j]) if f.squares[j] else 0
        design.noise[k] = 16 * DBL_EPSILON * f.size[j] * unit[k] / sqrt(f.squares[0])
    for i in range(n):
        row, unweighted = design.rows + i * stride, 1 / f.columns[i]
        row[stride - 2] = 0
        for k in range(q):
            row[k] = f.columns[(q - k) * n + i] * unweighted * unit[k]
        row[stride - 1] = weight_of_row(search.stats, rows.store, rows.numbers[i])
    for j in range(1, q):
        restore_if_swamped(search, rows, j - 1, &f, design, q - j)
    worker.scratch = mark

    index_rows(rows)
    search.stats.workspace = design
    clear(objective, search.stats.sums)
    add_rows(objective, search.stats, rows.store, rows.numbers, 1, n, search.stats.sums)
    search.cost, search.slack = cost(objective, search.stats, search.stats.sums), 1e-7 * search.cost
    search.min_bounded_rows = MIN_BOUNDED_LINEAR_ROWS
    return 0


cdef int restore_if_swamped(
    const Search* search, const Rows* rows, Py_ssize_t term, const Factors* f, Design* design,
    Py_ssize_t variable,
) except -1 nogil:
    """Centring a term on a far outlier rounds its other values away. Use such a term as it is.

    A few sampled rows show the term's `usual` spread. The term is swamped if that is under 1e-4 of
    its standard deviation. Where outliers are so many that the sample spans them, it is swamped if
    the two closest sampled values differ by under 1e-10 of it. The tests compare the squares.
    """
    cdef const Objective* objective = search.objective
    cdef double[N_TYPICAL] typical
    cdef int32_t[N_TYPICAL] numbers
    cdef Entry[N_TYPICAL] order
    cdef Rows few = Rows(rows.store, &numbers[0], N_TYPICAL)
    cdef Py_ssize_t i, stride = in_pairs(count_variables(objective)) + 1
    for i in range(N_TYPICAL):
        numbers[i] = rows.numbers[i * rows.n // N_TYPICAL]
    read_term(&objective.regressors, term, &few, typical)
    sort_values(search.worker, typical, NULL, N_TYPICAL, order)
    cdef double middle = typical[order[N_TYPICAL // 2].row] * f.scale[term + 1]
    cdef double usual = typical[order[N_TYPICAL - 3].row] - typical[order[2].row]
    usual *= f.scale[term + 1]
    cdef double gap
    if usual * usual * f.squares[0] >= 1e-8 * f.spread[term + 1]:
        usual = INFINITY
        for i in range(1, N_TYPICAL):
            gap = (typical[order[i].row] - typical[order[i - 1].row]) * f.scale[term + 1]
            if 0 < gap < usual:
                usual, middle = gap, typical[order[i].row] * f.scale[term + 1]
        if usual * usual * f.squares[0] >= 1e-20 * f.spread[term + 1]:
            return 0

    cdef double* values = take_doubles(&search.worker.scratch, rows.n)
    cdef double value, size = max(usual, fabs(middle))
    cdef double unit = ldexp(1, min(-ilogb(size), 1000) if size else 300)
    read_term(&objective.regressors, term, rows, values)
    for i in range(rows.n):  # clipped, so that the squares stay in range
        value = (values[i] * f.scale[term + 1] - middle) * unit
        design.rows[i * stride + variable] = min(max(value, -1e100), 1e100)
    design.noise[variable] = 16 * DBL_EPSILON * fabs(middle) * unit
    return 0


cdef Criterion table = criterion_for_numbers()
table.unit_power, table.cost, table.describe, table.row_loss = 2, cost, describe, squared_difference
table.lay_out, table.add_rows, table.merge, table.cells = lay_out, add_rows, merge_sums, NO_CELLS
table.prepare_scan, table.upper_bound, table.write_pulls = prepare_scan, upper_bound, write_pulls
table.mean_along, table.scatter = mean_residual, scatter_of_residuals
LEAST_SQUARES = define((), table, None)  # ModelTreeRegressor chooses it, and no name does
