# The sums of a model tree: X'X, X'y and y'y, as one triangle of products of q variables.
#
#     [rows, weight, the q means, the lower triangle of the centred products]
#
# Variable 0 is the target. Every set of rows is centred on its own means, so a tight cluster far
# from the rest keeps its precision. Loops go in pairs, which become vector instructions.

from libc.float cimport DBL_EPSILON
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from cartcore._core.compiler cimport prefetch
from cartcore._core.node cimport RowStore
from cartcore._criteria.criterion cimport ROWS, WEIGHT
from cartcore._criteria.scans cimport index_of


cdef enum:
    MEANS = 2  # after rows and weight, as in every vector of sums
    MAX_VARIABLES = 52  # the target and the terms, padded to pairs
    MAX_TRIANGLE = (MAX_VARIABLES + 1) * (MAX_VARIABLES + 1) // 2
    BATCH = 64  # rows centred together


cdef inline Py_ssize_t in_pairs(Py_ssize_t count) noexcept nogil:
    return count + count % 2


cdef inline Py_ssize_t triangle(Py_ssize_t q) noexcept nogil:
    """The size of q rows of a lower triangle, each padded to whole pairs."""
    return (q + 1) * (q + 1) // 2


cdef inline Py_ssize_t moments_width(Py_ssize_t q) noexcept nogil:
    return MEANS + in_pairs(q) + triangle(q)


cdef inline void add_outer(
    double* products, const double* start, double factor, const double* vector, Py_ssize_t q
) noexcept nogil:
    """products = start + factor * vector vector'."""
    cdef Py_ssize_t i, j
    cdef double scaled
    for i in range(q):
        scaled = factor * vector[i]
        for j in range(0, i + 1, 2):
            products[0], products[1] = (
                start[0] + scaled * vector[j], start[1] + scaled * vector[j + 1]
            )
            products += 2
            start += 2


cdef inline void merge_moments(
    Py_ssize_t q, double* merged, const double* a, const double* b
) noexcept nogil:
    """Chan's update. `merged` may be `a`."""
    cdef Py_ssize_t k, first = MEANS + in_pairs(q)
    cdef double[MAX_VARIABLES] gap
    if a[WEIGHT] < b[WEIGHT]:  # move the heavier mean a little, not the lighter one a lot
        a, b = b, a
    if b[ROWS] == 0:
        if merged != a:
            memcpy(merged, a, moments_width(q) * sizeof(double))
        return
    cdef double weight = a[WEIGHT] + b[WEIGHT], share = b[WEIGHT] / weight
    cdef double factor = a[WEIGHT] * share
    for k in range(in_pairs(q)):
        gap[k] = b[MEANS + k] - a[MEANS + k]
        merged[MEANS + k] = a[MEANS + k] + share * gap[k]
    merged[ROWS], merged[WEIGHT] = a[ROWS] + b[ROWS], weight
    for k in range(first, first + triangle(q), 2):
        merged[k], merged[k + 1] = a[k] + b[k], a[k + 1] + b[k + 1]
    add_outer(merged + first, merged + first, factor, gap, q)


cdef inline void add_moments(
    Py_ssize_t q, const double* design, const RowStore* store, const int32_t* rows,
    Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    """Add rows[0], rows[step], ... of a design, whose rows have been indexed."""
    cdef double[MEANS + MAX_VARIABLES + MAX_TRIANGLE] batch
    cdef const double* batch_rows[BATCH]
    cdef Py_ssize_t i, count
    while n:
        count = min(n, BATCH)
        for i in range(count):
            batch_rows[i] = design + index_of(store, rows[i * step]) * (in_pairs(q) + 1)
            prefetch(batch_rows[i])
            prefetch(batch_rows[i] + in_pairs(q))
        if sums[ROWS] == 0:
            measure(q, batch_rows, count, sums)
        else:
            measure(q, batch_rows, count, batch)
            merge_moments(q, sums, sums, batch)
        rows += count * step
        n -= count


cdef inline void measure(
    Py_ssize_t q, const double** rows, Py_ssize_t n, double* sums
) noexcept nogil:
    """The moments of a few rows, each its variables and then its weight."""
    cdef Py_ssize_t i, j, k, r, padded = in_pairs(q)
    cdef double[MAX_VARIABLES] mean
    cdef double[4][MAX_VARIABLES] centred
    cdef double[4] w, f
    cdef double weight = 0
    cdef double* products
    memset(sums, 0, moments_width(q) * sizeof(double))
    for r in range(n):
        w[0] = rows[r][padded]
        weight += w[0]
        for k in range(0, padded, 2):
            sums[MEANS + k], sums[MEANS + k + 1] = (
                sums[MEANS + k] + w[0] * rows[r][k], sums[MEANS + k + 1] + w[0] * rows[r][k + 1]
            )
    sums[ROWS], sums[WEIGHT] = n, weight
    for k in range(padded):
        mean[k] = sums[MEANS + k] = sums[MEANS + k] / weight
    if n == 1:
        return
    for r in range(0, n, 4):  # four rows per pass over the triangle
        for i in range(4):
            j = min(r + i, n - 1)
            w[i] = rows[j][padded] if r + i < n else 0
            for k in range(0, padded, 2):
                centred[i][k], centred[i][k + 1] = (
                    rows[j][k] - mean[k], rows[j][k + 1] - mean[k + 1]
                )
        products = sums + MEANS + padded
        for i in range(q):
            for k in range(4):
                f[k] = w[k] * centred[k][i]
            for j in range(0, i + 1, 2):
                products[0], products[1] = (
                    products[0] + four_terms(f, centred, j),
                    products[1] + four_terms(f, centred, j + 1),
                )
                products += 2


cdef inline double four_terms(
    const double* f, double[4][MAX_VARIABLES] x, Py_ssize_t j
) noexcept nogil:
    return (f[0] * x[0][j] + f[1] * x[1][j]) + (f[2] * x[2][j] + f[3] * x[3][j])


cdef inline double residual_error(
    Py_ssize_t q, const double* noise, const double* sums
) noexcept nogil:
    """The least squared error of the target on the terms: what eliminating them leaves of y'y.

    A term that is constant, or follows from the others, leaves only rounding error and is skipped.
    """
    cdef const double* products = sums + MEANS + in_pairs(q)
    cdef const double* current = products
    cdef double[MAX_TRIANGLE] remaining
    cdef double pivot, rounding, least, spare_rows = sums[ROWS] - 1
    cdef Py_ssize_t k, diagonal
    for k in range(q - 1, 0, -1):
        diagonal = triangle(k) + k
        pivot = current[diagonal]
        rounding = noise[k] + 16 * DBL_EPSILON * abs(sums[MEANS + k])
        least = 1e-12 * products[diagonal] + rounding * rounding * sums[WEIGHT]
        if spare_rows > 0 and pivot > least:
            add_outer(remaining, current, -1 / pivot, current + triangle(k), k)
            current = remaining
            spare_rows -= 1
    return max(current[0], 0.0) if spare_rows > 0 else 0
