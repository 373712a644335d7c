"""A node's rows as integer Increments, written once for the scans of all its features."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t

from cartcore._core.arena cimport take, take_doubles, take_ints
from cartcore._core.costs cimport TABULATED_WEIGHTS
from cartcore._core.node cimport Increment, RowStore, Statistics, count_of
from cartcore._criteria.criterion cimport (
    CLASSES, LINEAR, MEAN, PLAIN_SUM_ROWS, WEIGHT, WHOLE_MEAN, FixedPoint, Objective,
    outlier_leverage, weight_of,
)

cdef double INTEGER_RANGE = 2.0 ** 62
cdef double[TABULATED_WEIGHTS] SMALL_INVERSES


cdef double inverse(double weight) noexcept nogil:
    return 1 / weight


for whole in range(1, TABULATED_WEIGHTS):
    SMALL_INVERSES[whole] = inverse(whole)


cdef bint suits_fixed_point(const Search* search, const Rows* rows) noexcept nogil:
    """Whether the rows' weights may be rounded to 62 bits of the node's.

    A weight moves by at most 2^-62 of the node's weight. A gain then moves by at most 2^-62 of the
    loss, times the lesser of `spread` and of the number of rows times outlier_leverage().

    That takes every row's rounding to push the same way. A factor of 2^18 keeps even this under a
    tenth of the tolerance. Among many rows the pushes mostly cancel, so n rows may have a factor of
    2^8 n, up to 2^24. Beyond a spread of 2^50, the lightest row would keep under 12 bits.
    """
    cdef const Statistics* stats = search.stats
    if search.objective.has_whole_weights:
        return True
    cdef double spread = stats.sums[WEIGHT] / (stats.lightest * stats.weight_scale)
    cdef double most = min(2.0 ** 24, max(2.0 ** 18, 2.0 ** 8 * rows.n))
    if spread <= most:
        return True
    return spread <= 2.0 ** 50 and rows.n * outlier_leverage(search.objective, stats) <= most


cdef bint tabulate(
    Search* search, const Rows* rows, WeightFunction function, const double* small
) except -1 nogil:
    """Give the search the function at each whole weight up to the node's, if that is worth it."""
    cdef double total = search.stats.sums[WEIGHT]
    if not search.objective.has_whole_weights:
        return False
    if total < TABULATED_WEIGHTS:
        search.fixed.table = small
        return True
    if total > 4 * rows.n:
        return False
    cdef double* table = take_doubles(&search.worker.scratch, <Py_ssize_t>total + 1)
    cdef int32_t weight
    search.fixed.table, table[0] = table, 0
    for weight in range(<int32_t>total):
        table[weight + 1] = function(weight + 1)
    return True


cdef bint tabulate_inverses(Search* search, const Rows* rows) except -1 nogil:
    return tabulate(search, rows, inverse, SMALL_INVERSES)


cdef inline void choose_weight_unit(Search* search) noexcept nogil:
    search.fixed.weight_unit = 1
    if not search.objective.has_whole_weights:
        search.fixed.weight_unit = INTEGER_RANGE / search.stats.sums[WEIGHT]


cdef int prepare_mean(Search* search, const Rows* rows) except -1 nogil:
    """For one number, or for two classes, whose Gini loss is twice the squared error of 0 and 1."""
    cdef FixedPoint* fixed = &search.fixed
    cdef bint classifies = search.objective.criterion.classifies
    cdef double weight = search.stats.sums[WEIGHT]
    choose_weight_unit(search)
    # The deviations of one sign add up to sqrt(weight * loss) / 2 at most.
    fixed.value_unit = INTEGER_RANGE / sqrt(weight * max(search.stats.loss, 1e-250))
    if classifies:
        write_two_classes(search, rows)
    else:
        write_deviations(search, rows)
    fixed.gain_factor = (1 + classifies) * fixed.weight_unit / (fixed.value_unit * fixed.value_unit)
    cdef bint is_whole_node = fixed.total.weight == weight and not search.scans_one_cut
    fixed.has_unit_weights = (
        is_whole_node and search.objective.has_whole_weights and rows.store.counts == NULL
    )
    # With unit weights most scans need no inverses, so a long table of them would not pay.
    cdef bint has_table = (
        is_whole_node and not (fixed.has_unit_weights and weight >= TABULATED_WEIGHTS)
        and tabulate_inverses(search, rows)
    )
    search.row_scan = search.bin_scan = WHOLE_MEAN if has_table else MEAN
    if (has_table or fixed.has_unit_weights) and weight > PLAIN_SUM_ROWS and not classifies:
        share_out_rounding(fixed, rows)
    return 0


cdef inline void write_deviations(Search* search, const Rows* rows) noexcept nogil:
    cdef const Statistics* stats = search.stats
    cdef RowStore store = rows.store[0]
    cdef const int32_t* numbers = rows.numbers
    cdef double scale = stats.scale, centre = stats.centre[0], deviation, weight
    cdef double mean = stats.sums[LINEAR] / stats.sums[WEIGHT]
    cdef double weight_unit = search.fixed.weight_unit, unit = search.fixed.value_unit
    cdef Increment added, total = Increment(0, 0)
    cdef Py_ssize_t i, row
    for i in range(rows.n):
        row = numbers[i]
        deviation = (store.y[row] * scale - centre - mean) * unit
        if store.weights == NULL:
            added = Increment(count_of(&store, row), <int64_t>(count_of(&store, row) * deviation))
        else:
            weight = store.weights[row] * stats.weight_scale
            added = Increment(<int64_t>(weight * weight_unit), <int64_t>(weight * deviation))
        store.increments[row] = added
        total = Increment(total.weight + added.weight, total.value + added.value)
    search.fixed.mean, search.fixed.target_index, search.fixed.total = mean, LINEAR, total


cdef void share_out_rounding(FixedPoint* fixed, const Rows* rows) noexcept nogil:
    """Make the deviations add up to 0, so that those on the right are minus those on the left.

    Otherwise a few rows at the right end would carry the rounding of all the others.
    """
    cdef Increment* increments = rows.store.increments
    cdef double excess_per_weight = <double>fixed.total.value / fixed.total.weight
    cdef int64_t weight = 0, shared = 0, due
    cdef Py_ssize_t i
    for i in range(rows.n):
        weight += increments[rows.numbers[i]].weight
        due = <int64_t>(excess_per_weight * weight)
        increments[rows.numbers[i]].value -= due - shared
        shared = due
    fixed.total.value -= shared


cdef inline void write_two_classes(Search* search, const Rows* rows) noexcept nogil:
    cdef const Objective* objective = search.objective
    cdef const double* sums = search.stats.sums
    cdef FixedPoint* fixed = &search.fixed
    cdef RowStore store = rows.store[0]
    cdef Py_ssize_t i, row, is_second, first = CLASSES, second = objective.width - 1
    while sums[first] == 0:
        first += 1
    while sums[second] == 0:
        second -= 1
    fixed.target_index, fixed.first_class_index = second, first
    fixed.mean = sums[second] / sums[WEIGHT]
    fixed.deviations[0], fixed.deviations[1] = -fixed.mean, sums[first] / sums[WEIGHT]

    cdef Increment[2] per_count
    cdef int64_t count
    cdef Increment added, total = Increment(0, 0)
    cdef double weight
    if objective.has_whole_weights:  # in steps of 1 / weight the deviations are whole, and exact
        fixed.value_unit = sums[WEIGHT]
        per_count[0] = Increment(1, -<int64_t>sums[second])
        per_count[1] = Increment(1, <int64_t>sums[first])
    elif store.weights == NULL:
        per_count[0] = weighted_increment(fixed, objective.class_factors[first - CLASSES], False)
        per_count[1] = weighted_increment(fixed, objective.class_factors[second - CLASSES], True)
    for i in range(rows.n):
        row = rows.numbers[i]
        is_second = store.labels[row] == second - CLASSES
        if store.weights != NULL:
            weight = store.weights[row] * search.stats.weight_scale
            added = weighted_increment(fixed, weight, is_second)
        else:
            added, count = per_count[is_second], count_of(&store, row)
            added = Increment(count * added.weight, count * added.value)
        store.increments[row] = added
        total = Increment(total.weight + added.weight, total.value + added.value)
    fixed.total = total


cdef inline Increment weighted_increment(
    const FixedPoint* fixed, double weight, Py_ssize_t is_second
) noexcept nogil:
    return Increment(
        <int64_t>(weight * fixed.weight_unit),
        <int64_t>(weight * fixed.deviations[is_second] * fixed.value_unit),
    )


cdef int prepare_classes(Search* search, const Rows* rows) except -1 nogil:
    """Number only the classes that are present, so that a small node's scans start quickly."""
    cdef const Objective* objective = search.objective
    cdef const double* sums = search.stats.sums
    cdef FixedPoint* fixed = &search.fixed
    cdef const RowStore* store = rows.store
    cdef Py_ssize_t i, row, k, n_present = 0, n_classes = objective.width - CLASSES
    cdef int32_t* indices = take_ints(&search.worker.scratch, 2 * n_classes + 1)
    cdef int32_t* numbers = indices + n_classes + 1
    cdef int64_t* totals = <int64_t*>take(&search.worker.scratch, n_classes * sizeof(int64_t))
    cdef int64_t weight
    for k in range(n_classes):
        numbers[k], indices[n_present] = n_present, CLASSES + k
        n_present += sums[CLASSES + k] > 0
    choose_weight_unit(search)
    fixed.n_classes, fixed.class_indices, fixed.class_totals = n_present, indices, totals
    if objective.has_whole_weights:
        fixed.total = Increment(<int64_t>sums[WEIGHT], 0)
        for k in range(n_present):
            totals[k] = <int64_t>sums[indices[k]]
        for i in range(rows.n):
            row = rows.numbers[i]
            store.increments[row] = Increment(count_of(store, row), numbers[store.labels[row]])
        return 0
    fixed.total = Increment(0, 0)
    for k in range(n_present):
        totals[k] = 0
    for i in range(rows.n):
        row = rows.numbers[i]
        weight = <int64_t>(weight_of(objective, search.stats, store, row) * fixed.weight_unit)
        store.increments[row] = Increment(weight, numbers[store.labels[row]])
        totals[store.increments[row].value] += weight
        fixed.total.weight += weight
    return 0


cdef void index_rows(const Rows* rows) noexcept nogil:
    """For criteria that keep arrays of their own: a row's increment tells its index in those."""
    cdef Py_ssize_t i
    for i in range(rows.n):
        rows.store.increments[rows.numbers[i]].value = i
