# A node's own least-squares fit, by modified Gram-Schmidt.

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, ilogb, ldexp, sqrt
from libc.string cimport memset

from cartcore._core.arena cimport take_doubles, take_zeros
from cartcore._core.node cimport Rows, Statistics, is_missing
from cartcore._core.pool cimport Worker, count_work
from cartcore._core.summation cimport add_compensated
from cartcore._criteria.criterion cimport PLAIN_SUM_ROWS, Regressors, weight_of_row
from cartcore._criteria.moments cimport MAX_VARIABLES
from cartcore._data.columns cimport gather_values


# Column 0 is the constant, then come the terms, and last the target; each row times sqrt(weight).
# The columns as given = the orthogonal `columns` @ the unit upper triangle `upper`.
cdef struct Factors:
    Py_ssize_t n_columns
    double* columns
    double* upper
    double[MAX_VARIABLES] squares  # of each orthogonal column; 0 if it is only rounding error
    double[MAX_VARIABLES] spread  # the squares of each column as given, about its mean
    double[MAX_VARIABLES] size  # the norm that its rounding error is proportional to
    double[MAX_VARIABLES] scale  # column = value * scale - origin
    double[MAX_VARIABLES] origin


cdef inline double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double total = 0, carry = 0
    cdef double[8] lanes
    cdef Py_ssize_t k, i = 0, stop
    while i + 8 <= n:
        stop = min(i + PLAIN_SUM_ROWS, n - 7)
        for k in range(8):
            lanes[k] = 0
        while i < stop:
            for k in range(8):
                lanes[k] += a[i + k] * b[i + k]
            i += 8
        for k in range(1, 8):
            lanes[0] += lanes[k]
        add_compensated(&total, &carry, lanes[0])
    for k in range(i, n):
        total += a[k] * b[k]
    return total


cdef inline void read_term(
    const Regressors* terms, Py_ssize_t term, const Rows* rows, double* values
) noexcept nogil:
    cdef double fill = terms.fill[term]
    cdef Py_ssize_t i
    gather_values(&terms.columns[term], rows.store.origin, rows.numbers, rows.n, values)
    for i in range(rows.n):
        values[i] = fill if is_missing(values[i]) else values[i]


cdef inline int read_columns(
    Worker* worker, const Regressors* terms, const Statistics* stats, const Rows* rows, Factors* f
) except -1 nogil:
    """Each column is measured from its heaviest row, in a power of two that suits it."""
    cdef Py_ssize_t i, j, n = rows.n, target = f.n_columns - 1, heaviest = 0
    cdef double* column
    cdef double largest, scale, origin
    for i in range(n):
        f.columns[i] = sqrt(weight_of_row(stats, rows.store, rows.numbers[i]))
        f.columns[target * n + i] = rows.store.y[rows.numbers[i]]
        heaviest = i if f.columns[i] > f.columns[heaviest] else heaviest
    cdef double length = sqrt(dot(f.columns, f.columns, n))
    f.size[0] = 0
    for j in range(1, f.n_columns):
        column, scale = f.columns + j * n, stats.scale
        if j < target:
            read_term(terms, j - 1, rows, column)
            largest = 1e-300
            for i in range(n):
                largest = max(largest, fabs(column[i]))
            scale = ldexp(1, -ilogb(largest))
        f.scale[j], f.origin[j] = scale, column[heaviest] * scale
        origin = f.origin[j]
        for i in range(n):
            column[i] = (column[i] * scale - origin) * f.columns[i]
        f.size[j] = sqrt(dot(column, column, n)) + fabs(origin) * length
        count_work(worker, n)
    return 0


cdef inline int factorize(
    Worker* worker, const Regressors* terms, const Statistics* stats, const Rows* rows, Factors* f
) except -1 nogil:
    """In scratch memory.

    What is left of a column is the column less a combination of those before it, as they were
    given. Its rounding error is therefore their sizes times the coefficients of that combination.
    """
    cdef Py_ssize_t i, j, k, n = rows.n, m = terms.n + 2
    cdef double[MAX_VARIABLES] given_size, coefficients
    cdef double* pivot
    cdef double* column
    cdef double along
    f.n_columns = m
    f.columns = take_doubles(&worker.scratch, m * n)
    f.upper = <double*>take_zeros(&worker.scratch, m * m * sizeof(double))
    read_columns(worker, terms, stats, rows, f)
    for k in range(m):
        pivot, given_size[k] = f.columns + k * n, f.size[k]
        f.squares[k] = f.spread[k] = dot(pivot, pivot, n)
        solve(f, k, coefficients)
        for j in range(1, k):
            f.size[k] += fabs(coefficients[j]) * given_size[j]
            f.spread[k] += f.upper[j * m + k] * f.upper[j * m + k] * f.squares[j]
        if sqrt(f.squares[k]) <= 8 * DBL_EPSILON * f.size[k]:
            f.squares[k] = 0
            continue
        for j in range(k + 1, m):
            column = f.columns + j * n
            f.upper[k * m + j] = along = dot(pivot, column, n) / f.squares[k]
            for i in range(n):
                column[i] -= along * pivot[i]
            count_work(worker, n)
    return 0


cdef inline void solve(const Factors* f, Py_ssize_t column, double* coefficients) noexcept nogil:
    """The least-squares fit of a column on those before it, as they were given."""
    cdef Py_ssize_t j, k, m = f.n_columns
    for k in range(column - 1, -1, -1):
        coefficients[k] = f.upper[k * m + column]
        for j in range(k + 1, column):
            coefficients[k] -= f.upper[k * m + j] * coefficients[j]


cdef inline void penalize(Factors* f, Py_ssize_t column, double weight) noexcept nogil:
    """Add the row "this column's coefficient is 0" to the factors, by Gentleman's rotations."""
    cdef double[MAX_VARIABLES] row
    cdef double grown, old_share, new_share, rest
    cdef Py_ssize_t j, k, m = f.n_columns
    memset(row, 0, sizeof(row))
    row[column] = 1
    for k in range(column, m - 1):
        grown = f.squares[k] + weight * row[k] * row[k]
        if not f.squares[k] < grown < 1e300:
            continue
        old_share, new_share = f.squares[k] / grown, weight * row[k] / grown
        weight *= old_share
        f.squares[k] = grown
        for j in range(k + 1, m):
            rest = row[j]
            row[j] -= row[k] * f.upper[k * m + j]
            f.upper[k * m + j] = old_share * f.upper[k * m + j] + new_share * rest
