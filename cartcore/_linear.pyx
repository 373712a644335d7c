"""A node's own least-squares fit, by modified Gram-Schmidt.

The same pass gives the search its variables: terms made orthogonal, and the fit's residuals. They
span what the raw columns do, so every cut has the same loss, but they are well conditioned.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, ilogb, ldexp, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memset

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._columns cimport is_missing, read_values
from cartcore._moments cimport MAX_VARIABLES, add_moments, in_pairs
from cartcore._nodes cimport origin_of, value_of
from cartcore._sums cimport add_exactly, clear, weight_of
from cartcore._workers cimport spend


cdef enum:
    BLOCK = 256

# Column 0 is the constant, then come the terms, and last the target; each row times sqrt(weight).
# The columns as given = the orthogonal `columns` @ the unit upper triangle `upper`.
cdef struct Factors:
    Py_ssize_t n_columns
    double* columns
    double* upper
    double[MAX_VARIABLES] squares  # of each orthogonal column; 0 if it is only rounding error
    double[MAX_VARIABLES] size  # the length of the numbers that were rounded to make it
    double[MAX_VARIABLES] scale  # column = value * scale - origin
    double[MAX_VARIABLES] origin


cdef double dot(const double* a, const double* b, Py_ssize_t n) noexcept nogil:
    cdef double total = 0, carry = 0
    cdef double[8] lanes
    cdef Py_ssize_t k, i = 0, stop
    while i + 8 <= n:
        stop = min(i + BLOCK, n - 7)
        for k in range(8):
            lanes[k] = 0
        while i < stop:
            for k in range(8):
                lanes[k] += a[i + k] * b[i + k]
            i += 8
        for k in range(1, 8):
            lanes[0] += lanes[k]
        add_exactly(&total, &carry, lanes[0])
    for k in range(i, n):
        total += a[k] * b[k]
    return total


cdef int read_columns(
    Worker* worker, const Problem* problem, const Node* node, Factors* f
) except -1 nogil:
    cdef Py_ssize_t i, j, n = node.n, target = f.n_columns - 1
    cdef int32_t* rows = <int32_t*>take(&worker.scratch, n * sizeof(int32_t))
    cdef double* column
    cdef double largest, fill, scale, origin
    cdef Py_ssize_t heaviest = 0
    for i in range(n):
        rows[i] = origin_of(node.targets, node.rows[i])
        f.columns[i] = sqrt(weight_of(node, node.targets, node.rows[i]))
        f.columns[target * n + i] = node.targets.y[node.rows[i]]
        heaviest = i if f.columns[i] > f.columns[heaviest] else heaviest
    cdef double length = sqrt(dot(f.columns, f.columns, n))
    f.size[0] = 0
    for j in range(1, f.n_columns):
        column, scale = f.columns + j * n, node.scale
        if j < target:
            read_values(&problem.columns[problem.terms[j - 1]], rows, 0, n, column)
            largest, fill = 1e-300, problem.fill[j - 1]
            for i in range(n):
                column[i] = fill if is_missing(column[i]) else column[i]
                largest = max(largest, fabs(column[i]))
            scale = ldexp(1, -ilogb(largest))
        f.scale[j], f.origin[j] = scale, column[heaviest] * scale
        origin = f.origin[j]
        for i in range(n):
            column[i] = (column[i] * scale - origin) * f.columns[i]
        f.size[j] = sqrt(dot(column, column, n)) + fabs(origin) * length
        spend(worker, n)
    return 0


cdef int factorize(
    Worker* worker, const Problem* problem, const Node* node, Factors* f
) except -1 nogil:
    cdef Py_ssize_t i, j, k, n = node.n, m = problem.n_terms + 2
    cdef double* pivot
    cdef double* column
    cdef double along
    f.n_columns = m
    f.columns = take_doubles(&worker.scratch, m * n)
    f.upper = take_doubles(&worker.scratch, m * m)
    memset(f.upper, 0, m * m * sizeof(double))
    read_columns(worker, problem, node, f)
    for k in range(m):
        pivot = f.columns + k * n
        f.squares[k] = dot(pivot, pivot, n)
        if sqrt(f.squares[k]) <= 8 * DBL_EPSILON * f.size[k]:
            f.squares[k] = 0
            continue
        for j in range(k + 1, m):
            column = f.columns + j * n
            f.upper[k * m + j] = along = dot(pivot, column, n) / f.squares[k]
            f.size[j] += fabs(along) * f.size[k]
            for i in range(n):
                column[i] -= along * pivot[i]
            spend(worker, n)
    return 0


cdef void penalize(Factors* f, Py_ssize_t term, double weight) noexcept nogil:
    """Add the row "this coefficient is 0" to the factors, by Gentleman's rotations."""
    cdef double[MAX_VARIABLES] row
    cdef double grown, keep, mix, rest
    cdef Py_ssize_t j, k, m = f.n_columns
    memset(row, 0, sizeof(row))
    row[term] = 1
    for k in range(term, m - 1):
        grown = f.squares[k] + weight * row[k] * row[k]
        if not f.squares[k] < grown < 1e300:
            continue
        keep, mix = f.squares[k] / grown, weight * row[k] / grown
        weight *= keep
        f.squares[k] = grown
        for j in range(k + 1, m):
            rest = row[j]
            row[j] -= row[k] * f.upper[k * m + j]
            f.upper[k * m + j] = keep * f.upper[k * m + j] + mix * rest


cdef int fit_equation(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Record the node's equation. Its loss is that of plain least squares, whatever the ridge."""
    cdef Arena mark = worker.scratch
    cdef Factors f
    factorize(worker, problem, node, &f)
    cdef Py_ssize_t j, k, m = f.n_columns, target = m - 1
    cdef double* value = value_of(node.record)
    cdef double* solution = take_doubles(&worker.scratch, m)
    cdef double penalty, intercept
    node.loss = f.squares[target]
    node.pure = node.loss == 0
    for k in range(1, 1 if node.pure else target):
        penalty = problem.penalties[k - 1] * (f.scale[k] / node.scale)
        penalize(&f, k, min(node.loss * penalty * penalty, 1e200))
    for k in range(target - 1, -1, -1):
        solution[k] = f.upper[k * m + target]
        for j in range(k + 1, target):
            solution[k] -= f.upper[k * m + j] * solution[j]
    intercept = solution[0] + f.origin[target]
    for k in range(1, target):
        intercept -= solution[k] * f.origin[k]
        value[COEFFICIENTS + k - 1] = solution[k] * (f.scale[k] / node.scale)
    value[LOW], value[HIGH], value[INTERCEPT] = node.low[0], node.high[0], intercept / node.scale
    worker.scratch = mark
    return 0


cdef int prepare_design(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Give the node its design, in scratch memory, and make its sums the design's moments."""
    cdef Py_ssize_t i, k, j, n = node.n, q = problem.n_terms + 1, stride = in_pairs(q) + 1
    node.design = take_doubles(&worker.scratch, n * stride)
    node.noise = take_doubles(&worker.scratch, q)
    cdef Arena mark = worker.scratch
    cdef Factors f
    factorize(worker, problem, node, &f)
    cdef double[MAX_VARIABLES] unit
    cdef double* row
    cdef double unweighted
    for k in range(q):  # variable k is column q - k: the residuals first, in the node's frame
        j = q - k
        unit[k] = 1 if k == 0 else sqrt(f.squares[0] / f.squares[j]) if f.squares[j] else 0
        node.noise[k] = 16 * DBL_EPSILON * f.size[j] * unit[k] / sqrt(f.squares[0])
    for i in range(n):
        row, unweighted = node.design + i * stride, 1 / f.columns[i]
        row[stride - 2] = 0
        for k in range(q):
            row[k] = f.columns[(q - k) * n + i] * unweighted * unit[k]
        row[stride - 1] = weight_of(node, node.targets, node.rows[i])
        node.targets.coded[node.rows[i]] = i
    worker.scratch = mark
    clear(problem, node.sums)
    add_moments(q, node, node.rows, 1, n, node.sums)
    return 0
