"""What a criterion may choose its scan from.

The quick scans write a node's rows once as integer Increments, for all its features. The others
sweep floats. A side's sums as the total less the other's would lose a light side beside a heavy
one, so a sweep sums each side from its own end.
"""

from libc.math cimport INFINITY, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.node cimport Increment, Statistics, count_of
from cartcore._core.pool cimport count_work
from cartcore._core.tuning cimport MIN_BOUNDED_ROWS, TABULATED_WEIGHTS
from cartcore._criteria.criterion cimport (
    CLASSES, LINEAR, MEAN, PLAIN_SUM_ROWS, WEIGHT, FixedPoint, Objective, add_block, assign,
    gain_of_sides, outlier_leverage, side_of, weight_of,
)


cdef double INTEGER_RANGE = 2.0 ** 62

cdef enum:
    ENTRY_INTS = 2  # from one entry's row to the next's
    LANES = 4  # sums of squares that grow side by side


cdef bint suits_fixed_point(const Search* search, const Rows* rows) noexcept nogil:
    """Whether the rows' weights may be rounded to 62 bits of the node's.

    Rounding moves a gain by at most 2^-62 of the loss, times a factor. That is the lesser of the
    weights' `spread`, and the number of rows times outlier_leverage(). docs/search.md, under
    "Arithmetic", explains how large a factor is allowed.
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
    fixed.has_unit_weights = (
        fixed.total.weight == weight and search.objective.has_whole_weights
        and rows.store.counts == NULL
    )
    search.row_scan = search.bin_scan = MEAN
    return 0


cdef int prepare_nothing(Search* search, const Rows* _rows) except -1 nogil:
    """The scan calls score_cuts, on only those stretches of a long run that the bounds leave."""
    search.min_bounded_rows = MIN_BOUNDED_ROWS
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


cdef int score_by_sums(const Search* search, const Run* run, double* gains) except -1 nogil:
    """For any additive criterion."""
    return score_by_sweeps(search, run, gains, advance_by_sums)


cdef void advance_by_sums(const Search* search, Sweep sweep, double* sums) noexcept nogil:
    cdef const Objective* objective = search.objective
    cdef const Entry* entry
    cdef Py_ssize_t i, n_added = 0
    for i in range(sweep.n):
        entry = sweep.entries + i * sweep.step
        if i < sweep.first or entry.rank == entry[sweep.step].rank:
            sweep.sides[i * sweep.step] = Side(INFINITY, 0, 0)
            continue
        objective.criterion.add_rows(
            objective, search.stats, search.store, &sweep.entries[n_added * sweep.step].row,
            ENTRY_INTS * sweep.step, i + 1 - n_added, sums,
        )
        sweep.sides[i * sweep.step], n_added = side_of(search, sums), i + 1


cdef int score_by_sweeps(
    const Search* search, const Run* run, double* gains, Advance advance
) except -1 nogil:
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t n_cuts = run.n - 1
    cdef Side* left = <Side*>take(&search.worker.scratch, 2 * n_cuts * sizeof(Side))
    cdef Side* right = left + n_cuts
    sweep_in_blocks(search, sweep_over(run, left, 1), run.before, advance)
    sweep_in_blocks(search, sweep_over(run, right, -1), run.after, advance)
    score_sides(search, run, left, right, gains)
    search.worker.scratch = mark
    return 0


cdef inline int sweep_in_blocks(
    const Search* search, Sweep sweep, const double* outside, Advance advance
) except -1 nogil:
    """Each block starts from a compensated total of those before it, so rounding cannot pile up."""
    cdef const Objective* objective = search.objective
    cdef Py_ssize_t width = objective.width, n_left = sweep.n
    cdef double* running = take_doubles(&search.worker.scratch, 4 * width)
    cdef double* past = running + width
    memset(past, 0, (3 if n_left > PLAIN_SUM_ROWS else 1) * width * sizeof(double))
    if outside != NULL:
        assign(objective, past, outside)
    while True:
        sweep.n = min(PLAIN_SUM_ROWS, n_left)
        assign(objective, running, past)
        advance(search, sweep, running)
        count_work(search.worker, 4 * sweep.n * width)
        n_left -= sweep.n
        if n_left == 0:
            return 0
        objective.criterion.add_rows(
            objective, search.stats, search.store, &sweep.entries.row, ENTRY_INTS * sweep.step,
            sweep.n, past + 2 * width,
        )
        add_block(objective, search.stats, past, past + width, past + 2 * width)
        sweep.entries += sweep.n * sweep.step
        sweep.sides += sweep.n * sweep.step
        sweep.first -= sweep.n


cdef void score_sides(
    const Search* search, const Run* run, const Side* left, const Side* right, double* gains
) noexcept nogil:
    cdef Py_ssize_t cut
    for cut in range(run.first, run.stop):
        gains[cut] = gain_of_sides(search, run.feature, &left[cut], &right[cut])


cdef int prepare_vectors(Search* search, const Rows* rows) except -1 nogil:
    """For squared distances of several outputs: each row's weight, then its weighted deviations."""
    cdef const Objective* objective = search.objective
    cdef const Statistics* stats = search.stats
    cdef const RowStore* store = rows.store
    cdef Py_ssize_t i, k, row, n_outputs = objective.n_outputs
    cdef Py_ssize_t n_axes = objective.n_axes
    cdef double* means = take_doubles(&search.worker.scratch, n_axes)
    cdef double* vectors = take_doubles(&search.worker.scratch, rows.n * (1 + n_axes))
    cdef const int32_t* labels
    cdef double weight
    for k in range(n_axes):
        means[k] = stats.sums[objective.first_axis + k] / stats.sums[WEIGHT]
    search.stats.workspace = vectors
    index_rows(rows)
    for i in range(rows.n):
        row = rows.numbers[i]
        vectors[0] = weight = weight_of(objective, stats, store, row)
        vectors += 1
        if store.labels == NULL:
            for k in range(n_axes):
                vectors[k] = weight * (
                    store.y[row * n_outputs + k] * stats.scale - stats.centre[k] - means[k]
                )
        else:
            labels = store.labels + row * n_outputs
            for k in range(n_axes):
                vectors[k] = -weight * means[k]
            for k in range(n_outputs):
                vectors[objective.class_starts[k] - CLASSES + labels[k]] += weight
        vectors += n_axes
        count_work(search.worker, n_axes)
    return 0


cdef int score_vectors(const Search* search, const Run* run, double* gains) except -1 nogil:
    """Deviations add up to 0, so the lighter side alone gives a cut's gain. If S sums its own,

        gain = |S|^2 (1 / W_left + 1 / W_right).
    """
    cdef Py_ssize_t middle = score_light_side(search, run, run.before, 1, run.stop, gains)
    if middle < run.stop:
        score_light_side(search, run, run.after, -1, run.n - 1 - max(middle, run.first), gains)
    return count_work(search.worker, run.n * search.objective.width)


cdef Py_ssize_t score_light_side(
    const Search* search, const Run* run, const double* outside, Py_ssize_t step,
    Py_ssize_t n_cuts, double* gains,
) except -1 nogil:
    """Score cuts from one end. From the left, stop at half the weight. Return how many were."""
    cdef Arena mark = search.worker.scratch
    cdef const double* totals = search.stats.sums
    cdef Py_ssize_t i, k, first = search.objective.first_axis
    cdef Py_ssize_t n_axes = search.objective.n_axes, n_scored = 0
    cdef double* sums = <double*>take_zeros(&search.worker.scratch, n_axes * sizeof(double))
    cdef double rest, squares, weight = 0
    cdef const Entry* entry = run.entries if step > 0 else run.entries + run.n - 1
    cdef const double* vector
    if outside != NULL:
        weight = outside[WEIGHT]
        for k in range(n_axes):
            sums[k] = outside[first + k] - weight * (totals[first + k] / totals[WEIGHT])
    for i in range(n_cuts):
        vector = <double*>search.stats.workspace
        vector += index_of(search.store, entry.row) * (1 + n_axes)
        weight += vector[0]
        rest = totals[WEIGHT] - weight
        if step > 0 and weight > rest:
            break
        squares = add_and_square(sums, vector + 1, n_axes)
        gains[i if step > 0 else run.n - 2 - i] = (
            squares / weight * (totals[WEIGHT] / rest)
            if min(weight, rest) >= search.constraints.min_weight else -INFINITY
        )
        entry += step
        n_scored += 1
    search.worker.scratch = mark
    return n_scored


cdef inline double add_and_square(double* sums, const double* terms, Py_ssize_t n) noexcept nogil:
    """Add the terms to the sums, and return the sum of the squares of those."""
    cdef double[LANES] squares = [0, 0, 0, 0]
    cdef double[LANES] added
    cdef Py_ssize_t k, lane
    for k in range(0, n - LANES + 1, 4):
        for lane in range(LANES):
            added[lane] = sums[k + lane] + terms[k + lane]
        for lane in range(LANES):
            sums[k + lane] = added[lane]
            squares[lane] += added[lane] * added[lane]
    cdef double total = (squares[0] + squares[2]) + (squares[1] + squares[3])
    for k in range(n - n % LANES, n):
        sums[k] += terms[k]
        total += sums[k] * sums[k]
    return total
