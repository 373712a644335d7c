"""What the criteria for classes share. Their sums are [rows, weight, the weight of each class]."""

from libc.math cimport rint

from cartcore._core.best_split cimport is_heavier
from cartcore._core.node cimport count_of
from cartcore._criteria.criterion cimport CLASSES, ROWS, WEIGHT, has_short_sums, weight_of


cdef void lay_out_classes(Objective* objective) noexcept nogil:
    cdef const Py_ssize_t* starts = objective.class_starts
    cdef Py_ssize_t output
    objective.width = starts[objective.n_outputs]
    objective.n_values, objective.has_totals = 0, False
    for output in range(objective.n_outputs):
        objective.n_values = max(objective.n_values, starts[output + 1] - starts[output])


cdef void add_labels(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, row, output, n_outputs = objective.n_outputs, n_rows = 0
    cdef double weight, total = 0
    if n_outputs == 1 and has_short_sums(objective):
        add_two_classes(objective, stats, store, rows, step, n, sums)
        return
    for i in range(n):
        row = rows[i * step]
        weight = weight_of(objective, stats, store, row)
        n_rows, total = n_rows + count_of(store, row), total + weight
        if n_outputs == 1:
            sums[CLASSES + store.labels[row]] += weight
            continue
        for output in range(n_outputs):
            sums[objective.class_starts[output] + store.labels[row * n_outputs + output]] += weight
    sums[ROWS] += n_rows
    sums[WEIGHT] += total


cdef inline void add_two_classes(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    """In registers, since each addition to a sum in memory would wait for the last."""
    cdef Py_ssize_t i, row, n_rows = 0, n_second = 0
    cdef double weight, as_second, first = 0, second = 0
    if store.weights == NULL:
        for i in range(n):
            row = rows[i * step]
            n_rows += count_of(store, row)
            n_second += count_of(store, row) * store.labels[row]
        first, second = n_rows - n_second, n_second
        if objective.class_factors != NULL:
            first, second = first * objective.class_factors[0], second * objective.class_factors[1]
    else:
        n_rows = n
        for i in range(n):
            weight = weight_of(objective, stats, store, rows[i * step])
            as_second = weight * store.labels[rows[i * step]]
            first, second = first + (weight - as_second), second + as_second
    sums[ROWS] += n_rows
    sums[WEIGHT] += first + second
    sums[CLASSES] += first
    sums[CLASSES + 1] += second


cdef double class_share(const double* sums, Py_ssize_t axis) noexcept nogil:
    return sums[CLASSES + axis] / sums[WEIGHT]


cdef double scatter_of_classes(const Objective* objective, const double* sums) noexcept nogil:
    """Of the one-hot labels."""
    cdef double scatter = 0
    cdef Py_ssize_t k
    for k in range(CLASSES, objective.width):
        scatter += sums[k] * (1 - sums[k] / sums[WEIGHT])
    return max(scatter, 0.0)


cdef int describe_classes(
    Worker* _worker, const Objective* objective, Statistics* stats, const Rows* _rows, double* value
) except -1 nogil:
    cdef Py_ssize_t output, k, n_classes, n_present = 0
    cdef const double* weights
    cdef double total
    if objective.class_factors != NULL:
        round_to_counts(objective, stats.sums)
    for output in range(objective.n_outputs):
        weights, total = stats.sums + objective.class_starts[output], stats.sums[WEIGHT]
        n_classes = objective.class_starts[output + 1] - objective.class_starts[output]
        if not objective.has_whole_weights:
            total = 0
            for k in range(n_classes):
                total += weights[k]
        for k in range(n_classes):
            n_present += weights[k] > 0
        for k in range(n_classes):
            value[k] = weights[k] / total
        for k in range(n_classes, objective.n_values):
            value[k] = 0
        if not objective.has_whole_weights:
            equalize_tied_classes(value, n_classes)
        value += objective.n_values
    stats.n_classes, stats.is_pure = n_present, n_present == objective.n_outputs
    stats.loss = 0 if stats.is_pure else objective.criterion.cost(objective, stats, stats.sums)
    return 0


cdef inline void round_to_counts(const Objective* objective, double* sums) noexcept nogil:
    """Round each class to a whole multiple of its factor, so that an empty one is exactly 0."""
    cdef const double* factors = objective.class_factors
    cdef Py_ssize_t k
    sums[WEIGHT] = 0
    for k in range(objective.width - CLASSES):
        if sums[CLASSES + k] != 0:
            sums[CLASSES + k] = rint(sums[CLASSES + k] / factors[k]) * factors[k] + 0.0
            sums[WEIGHT] += sums[CLASSES + k]


cdef inline void equalize_tied_classes(double* shares, Py_ssize_t n) noexcept nogil:
    """Classes that only rounding sets behind the heaviest get its share, so the first wins."""
    cdef double greatest = 0
    cdef Py_ssize_t k
    for k in range(n):
        greatest = max(greatest, shares[k])
    for k in range(n):
        shares[k] = shares[k] if is_heavier(greatest, shares[k]) else greatest
