"""A node's sums per bucket, for every feature: reading them, and deriving a sibling's.

Unweighted classes are counted in integers. Anything else is a vector of sums, in the node's frame.
"""

from libc.stdint cimport uint8_t

from cartcore._arena cimport take
from cartcore._nodes cimport POISSON, is_bucketed
from cartcore._sums cimport LINEAR, ROWS, SQUARED, WEIGHT, assign, shift


cdef inline Py_ssize_t count_rows(
    const Problem* problem, const Table* table, Py_ssize_t bucket
) noexcept nogil:
    if not is_counted(problem):
        return <Py_ssize_t>sums_of(problem, table, bucket)[ROWS]
    cdef const int32_t* counts = counts_of(problem, table, bucket)
    cdef int32_t total = 0
    cdef Py_ssize_t k
    for k in range(problem.class_start[1] - CLASSES):
        total += counts[k]
    return total


cdef size_t table_size(const Problem* problem) noexcept nogil:
    cdef Py_ssize_t n_buckets = problem.buckets.start[problem.n_features]
    if is_counted(problem):
        return sizeof(Table) + n_buckets * (problem.width - CLASSES) * sizeof(int32_t)
    return sizeof(Table) + n_buckets * problem.width * sizeof(double)


cdef int drop_constants_by_table(
    Worker* worker, const Problem* problem, Node* node
) except -1 nogil:
    """Drop the node's features whose first row's bucket is one value and holds all."""
    cdef const Buckets* buckets = problem.buckets
    cdef int32_t* varying = <int32_t*>take(&worker.scratch, node.n_features * sizeof(int32_t))
    cdef const uint8_t* codes = node.codes + node.rows[0] * buckets.row_stride
    cdef Py_ssize_t j, feature, bucket, n_varying = 0
    for j in range(node.n_features):
        feature = varying[n_varying] = node.features[j]
        bucket = buckets.start[feature] + codes[feature]
        n_varying += (
            buckets.low[bucket] < buckets.high[bucket]
            or not is_bucketed(&problem.columns[feature])
            or count_rows(problem, node.table, bucket) < node.n
        )
    node.features, node.n_features = varying, n_varying
    return 0


cdef bint can_subtract(
    const Problem* problem, const Node* parent, const Node* small, const Node* large
) noexcept nogil:
    """Whether the parent's table less the small child's would be precise for the large child."""
    if problem.targets.weights != NULL or problem.max_features < problem.n_features:
        return False
    if problem.family == POISSON:  # a difference would not be exactly 0 where every y is
        return False
    return is_counted(problem) or (
        small.n > 1 and parent.scale == small.scale == large.scale
        and parent.table.magnitude <= 16 * large.loss
    )


cdef void subtract_table(
    const Problem* problem, Node* parent, const Node* small, Node* large
) noexcept nogil:
    """Turn the parent's table into the large child's."""
    cdef int32_t* counts = <int32_t*>(parent.table + 1)
    cdef double* sums = <double*>(parent.table + 1)
    cdef const double* taken = <double*>(small.table + 1)
    cdef Py_ssize_t i, _bucket, output, width = problem.width
    cdef double to_parent, to_large, linear, rounding = small.table.quantum
    large.table, parent.table = parent.table, NULL
    if is_counted(problem):
        for i in range(problem.buckets.start[problem.n_features] * (width - CLASSES)):
            counts[i] -= (<const int32_t*>taken)[i]
        return
    for output in range(problem.n_outputs):
        sums, taken = <double*>(large.table + 1), <double*>(small.table + 1)
        to_parent = parent.centre[output] - small.centre[output]
        to_large = large.centre[output] - parent.centre[output]
        for _bucket in range(problem.buckets.start[problem.n_features]):
            if output == 0:  # the squares must stay rounded up
                sums[ROWS] = sums[WEIGHT] = sums[ROWS] - taken[ROWS]
                sums[SQUARED] -= taken[SQUARED] - rounding * taken[ROWS]
            linear = taken[LINEAR + output] - to_parent * taken[WEIGHT]
            sums[SQUARED] += to_parent * (taken[LINEAR + output] + linear)
            sums[LINEAR + output] -= linear
            shift(sums, output, to_large)
            sums += width
            taken += width


cdef Py_ssize_t load_buckets(
    const Problem* problem, const Table* table, Py_ssize_t feature, double* sums, int32_t* buckets
) noexcept nogil:
    """List the feature's buckets that hold rows, with their sums. Both need room for one more."""
    cdef Py_ssize_t i, k, bucket, n = 0, width = problem.width
    cdef Py_ssize_t first = problem.buckets.start[feature]
    cdef Py_ssize_t n_buckets = count_buckets(problem.buckets, feature), n_classes = width - CLASSES
    cdef const int32_t* counts = counts_of(problem, table, first)
    cdef const double* cells = sums_of(problem, table, first)
    cdef int32_t[257] n_rows
    cdef bint counted = is_counted(problem), two_classes = width == 4 and problem.n_outputs == 1
    if not counted:
        for bucket in range(n_buckets):
            n_rows[bucket] = <int32_t>cells[bucket * width + ROWS]
    elif two_classes:
        for bucket in range(n_buckets):
            n_rows[bucket] = counts[2 * bucket] + counts[2 * bucket + 1]
    else:
        for bucket in range(n_buckets):
            n_rows[bucket] = count_rows(problem, table, first + bucket)
    for bucket in range(n_buckets):
        k = n_rows[bucket] > 0
        buckets[n] = bucket
        n += k
    for i in range(n):
        bucket = buckets[i]
        if not counted:
            assign(problem, sums, cells + bucket * width)
        elif two_classes:
            sums[ROWS] = sums[WEIGHT] = n_rows[bucket]
            sums[CLASSES], sums[CLASSES + 1] = counts[2 * bucket], counts[2 * bucket + 1]
        else:
            sums[ROWS] = sums[WEIGHT] = n_rows[bucket]
            for k in range(n_classes):
                sums[CLASSES + k] = counts[bucket * n_classes + k]
        sums += width
    return n
