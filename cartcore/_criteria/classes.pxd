# What the criteria for classes share. Their sums are [rows, weight, the weight of each class].

from libc.math cimport rint
from libc.stdint cimport int32_t

from cartcore._core.best_split cimport is_heavier
from cartcore._core.node cimport Rows, RowStore, Statistics, count_of
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport (
    CLASS_COUNTS, CLASSES, MAX_AXES, ROWS, THE_MEAN, WEIGHT, Criterion, Objective, Search, no_bound,
    rescale_weights, weight_of,
)
from cartcore._criteria.scans cimport prepare_nothing, score_by_sums


cdef inline void lay_out_classes(Objective* objective) noexcept nogil:
    cdef const Py_ssize_t* starts = objective.class_starts
    cdef Py_ssize_t output
    objective.width = starts[objective.n_outputs]
    objective.first_axis, objective.n_axes = CLASSES, objective.width - CLASSES
    objective.n_values, objective.has_totals = 0, False
    for output in range(objective.n_outputs):
        objective.n_values = max(objective.n_values, starts[output + 1] - starts[output])


cdef inline void add_labels(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, row, output, n_outputs = objective.n_outputs, n_rows = 0
    cdef double weight, total = 0
    if n_outputs == 1 and objective.has_short_sums:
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


cdef inline double class_share(const double* sums, Py_ssize_t axis) noexcept nogil:
    return sums[CLASSES + axis] / sums[WEIGHT]


cdef inline double scatter_of_classes(
    const Objective* objective, const double* sums
) noexcept nogil:
    """Of the one-hot labels."""
    cdef double scatter = 0
    cdef Py_ssize_t k
    for k in range(CLASSES, objective.width):
        scatter += sums[k] * (1 - sums[k] / sums[WEIGHT])
    return max(scatter, 0.0)


cdef inline int describe_classes(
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


cdef inline Py_ssize_t class_by_weight(const Search* search, Py_ssize_t place) noexcept nogil:
    """The lower class on a tie. THE_MEAN takes the rarer of two, whose share is more precise."""
    cdef const double* weights = search.stats.sums + CLASSES
    cdef Py_ssize_t[MAX_AXES] ranked
    cdef Py_ssize_t i, j, k
    cdef bint is_taken
    place = 1 if place == THE_MEAN else place
    for i in range(place + 1):
        ranked[i] = -1
        for k in range(search.objective.n_axes):
            is_taken = False
            for j in range(i):
                is_taken |= ranked[j] == k
            if not is_taken and (ranked[i] < 0 or is_heavier(weights[k], weights[ranked[i]])):
                ranked[i] = k
    return ranked[place]


cdef inline bint check_weight_scale(const Objective* _objective, Statistics* stats) noexcept nogil:
    return not rescale_weights(stats)


cdef inline bint subtract_classes(
    const Objective* objective, Statistics* stats, const Statistics* parent,
    const Statistics* sibling,
) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(objective.width):
        stats.sums[k] = parent.sums[k] - sibling.sums[k]
    stats.centre[0] = 0
    return True


cdef inline Criterion criterion_for_classes() noexcept:
    """To be given `cost`, which must be the whole loss. The rest has defaults."""
    return Criterion(
        classifies=True, unit_power=0, cells=CLASS_COUNTS, needs_only_sums=True, is_quadratic=False,
        has_ordered_subsets=False, has_bin_scan=False, has_plateaus=False, lay_out=lay_out_classes,
        add_rows=add_labels, merge=NULL, recentre=check_weight_scale, describe=describe_classes,
        cost=NULL, row_loss=NULL, prepare_scan=prepare_nothing, score_cuts=score_by_sums,
        upper_bound=no_bound, write_squares=NULL, mean_along=class_share,
        scatter=scatter_of_classes, axis_at=class_by_weight, write_pulls=NULL, predict_levels=NULL,
        describe_subsets=NULL, subtract=subtract_classes,
    )
