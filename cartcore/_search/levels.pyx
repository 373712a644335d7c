"""The sums per level of a categorical feature, from a node's histogram or from its rows,
and the charge for chance that they give.
"""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.compiler cimport count_ones, took, trailing_zeros
from cartcore._core.node cimport Entry, RowStore, bins_of, bit_of, is_missing, presorted_entries
from cartcore._core.pool cimport count_work
from cartcore._core.tuning cimport FEW_LEVELS
from cartcore._criteria.criterion cimport (
    MISSING_LEVEL, WEIGHT, Objective, open_objective, sum_rows, weight_of,
)
from cartcore._criteria.numbers cimport criterion_for_numbers
from cartcore._data.dataset cimport has_bins, has_exact_bins, node_feature_at
from cartcore._search.histogram cimport load_bins
from cartcore._search.presorted cimport sorted_entries


cdef enum:
    STANDARD_ERRORS = 2  # by which the levels must differ more than noise would make them


cdef int open_levels(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil:
    """Take scratch memory for as many levels as the node can have, and two spare sums."""
    cdef Py_ssize_t most = min(node.rows.n, fit.dataset.columns[feature].n_levels + 1)
    levels.sums = take_doubles(&worker.scratch, (most + 2) * fit.objective.width)
    levels.codes = take_ints(&worker.scratch, 2 * (most + 1))
    levels.n, levels.starts, levels.entries = 0, levels.codes + most + 1, NULL
    return 0


cdef int sum_levels(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil:
    cdef Py_ssize_t i
    open_levels(worker, fit, node, feature, levels)
    if node.is_by_rows:
        return sum_levels_of_rows(worker, fit, node, feature, False, levels)
    if node.histogram == NULL or not has_bins(&fit.dataset.columns[feature]):
        return fit.source.sum_levels(worker, fit, node, feature, False, levels)
    levels.n = load_bins(fit, node, feature, levels.sums, levels.codes)
    for i in range(levels.n):  # a level is one value, so it lies in its bin's first slice
        levels.codes[i] >>= node.slice_bits
    if levels.codes[levels.n - 1] == fit.dataset.feature_bins[feature].missing:
        levels.codes[levels.n - 1] = MISSING_LEVEL
    return 0


cdef int sum_levels_of_rows(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, bint squares_weights,
    Levels* levels,
) except -1 nogil:
    """If `levels` lists the rows by level already, only their sums are taken afresh."""
    cdef const Objective* objective = &fit.objective
    cdef Objective without_factors
    cdef RowStore store = node.rows.store[0]
    cdef Py_ssize_t i, start, step = sizeof(Entry) // sizeof(int32_t)
    if levels.entries == NULL and not list_few_levels(worker, fit, node, feature, levels):
        list_by_level(worker, fit, node, feature, levels)
    if squares_weights:
        store.weights, store.counts = square_weights(worker, fit, node), NULL
        without_factors, objective = fit.objective, &without_factors
        without_factors.class_factors = NULL
    for i in range(levels.n):
        start = levels.starts[i]
        sum_rows(
            objective, &node.stats, &store, &levels.entries[start].row, step,
            levels.starts[i + 1] - start, levels.sums + i * objective.width,
            levels.sums + levels.n * objective.width,
        )
        count_work(worker, levels.starts[i + 1] - start + objective.width)
    return 0


cdef inline bint list_few_levels(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil:
    """A pass over the rows for each level. Return False if a sort would be quicker."""
    if not has_exact_bins(fit.dataset, feature) or presorted_entries(node, feature) != NULL:
        return False
    cdef int32_t code, missing = fit.dataset.feature_bins[feature].missing
    if missing >= 64:
        return False
    cdef const uint8_t* bins = bins_of(node.rows.store, feature)
    cdef const int32_t* numbers = node.rows.numbers
    cdef Py_ssize_t i, n_rows = node.rows.n, n = 0
    cdef uint64_t present = 0
    for i in range(n_rows):
        present |= bit_of(bins[numbers[i]])
    if count_ones(present) > FEW_LEVELS:
        return False
    took("few levels listed")
    cdef Entry* entries = <Entry*>take(&worker.scratch, (n_rows + 1) * sizeof(Entry))
    levels.n, levels.entries = 0, entries
    while present:
        code, present = trailing_zeros(present), present & (present - 1)
        levels.codes[levels.n] = MISSING_LEVEL if code == missing else code
        levels.starts[levels.n], levels.n = n, levels.n + 1
        for i in range(n_rows):
            entries[n] = Entry(numbers[i], code)
            n += bins[numbers[i]] == code
    levels.starts[levels.n] = n
    return True


cdef int list_by_level(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil:
    cdef const Entry* entries = sorted_entries(worker, fit, node, feature)
    cdef Py_ssize_t i, n = 1
    cdef int32_t* starts = levels.starts
    cdef double value
    starts[0] = 0
    for i in range(1, node.rows.n):
        starts[n] = i
        n += entries[i].rank != entries[i - 1].rank
    starts[n], levels.n, levels.entries = node.rows.n, n, entries
    for i in range(n):
        value = node_feature_at(fit.dataset, node, feature, entries[starts[i]].row)
        levels.codes[i] = MISSING_LEVEL if is_missing(value) else <int32_t>value
    return 0


cdef double* square_weights(Worker* worker, const Fit* fit, const Node* node) except NULL nogil:
    """By row number, and yet to be scaled. The repeats of a merged row weigh alike."""
    cdef const RowStore* store = node.rows.store
    cdef double* squares = take_doubles(&worker.scratch, store.n)
    cdef double weight, unscale = 1 / node.stats.weight_scale
    cdef Py_ssize_t i, row
    for i in range(node.rows.n):
        row = node.rows.numbers[i]
        weight = weight_of(&fit.objective, &node.stats, store, row)
        squares[row] = weight * weight * unscale
        if store.repeats != NULL:
            squares[row] /= store.repeats[row]
    return squares


cdef double lasting_share(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, const Levels* known
) except -1 nogil:
    """The share of the differences between the levels that new rows would show too.

    `known` is the levels' sums if they are at hand, or else NULL.
    """
    cdef Arena mark = worker.scratch
    cdef Fit judging
    cdef Node pulled
    cdef RowStore store
    cdef Levels levels, squared
    if fit.objective.criterion.write_pulls != NULL:
        judging, pulled = fit[0], node[0]
        take_pulls_as_targets(worker, &judging.objective, &pulled, &store)
        fit, node, known = &judging, &pulled, NULL
    if known == NULL:
        sum_levels(worker, fit, node, feature, &levels)
        known = &levels
    squared = known[0]
    if node.rows.store.counts != NULL or not fit.objective.has_whole_weights:
        squared.sums = take_doubles(&worker.scratch, (known.n + 2) * fit.objective.width)
        fit.source.sum_levels(worker, fit, node, feature, True, &squared)
    cdef double share = share_beyond_chance(worker, &fit.objective, known, squared.sums)
    worker.scratch = mark
    return share


cdef int take_pulls_as_targets(
    Worker* worker, Objective* objective, Node* node, RowStore* store
) except -1 nogil:
    """Turn copies of the objective and the node into those of plain numbers."""
    cdef Py_ssize_t n_outputs = objective.n_outputs
    cdef double* pulls = take_doubles(&worker.scratch, node.rows.store.n * n_outputs)
    objective.criterion.write_pulls(worker, objective, &node.stats, &node.rows, pulls)
    store[0] = node.rows.store[0]
    store.y, node.rows.store, node.stats.scale, node.stats.workspace = pulls, store, 1, NULL
    node.stats.centre = <double*>take_zeros(&worker.scratch, n_outputs * sizeof(double))
    objective.criterion = criterion_for_numbers()
    open_objective(objective, store)
    return 0


cdef double share_beyond_chance(
    Worker* worker, const Objective* objective, const Levels* levels, const double* squared_sums
) except -1 nogil:
    """Let r be a row's distance from the node's mean, and let a level have weight W.

    The level explains |sum of w r|^2 / W. Of that, each row paired with itself gives
    (sum of w^2 |r|^2) / W, which is all that noise gives on average. The pairs of different rows
    give the rest, and make up 1 - (sum of w^2) / W^2 of all the pairs.
    """
    cdef Py_ssize_t level, k, width = objective.width
    cdef double* everything = <double*>take_zeros(&worker.scratch, width * sizeof(double))
    cdef double explained = 0, real = 0, variance = 0
    cdef double weight, between, alone, paired
    cdef const double* sums
    cdef const double* squared
    for level in range(levels.n):
        for k in range(width):
            everything[k] += levels.sums[level * width + k]
    for level in range(levels.n):
        sums, squared = levels.sums + level * width, squared_sums + level * width
        weight = sums[WEIGHT]
        between = weight * squared_distance(objective, sums, everything)
        alone = objective.criterion.scatter(objective, squared)
        alone += squared[WEIGHT] * squared_distance(objective, squared, everything)
        alone, paired = alone / weight, 1 - squared[WEIGHT] / weight / weight
        explained += between
        if paired > 1e-6:  # else the level is one row, or as good as one
            real += (between - alone) / paired
            variance += 2 / paired
    if not explained > 1e-9 * objective.criterion.scatter(objective, everything):
        return 0  # the means differ by rounding at most
    # Under noise alone, `real` has a standard deviation of sqrt(variance) times one level's noise.
    real -= STANDARD_ERRORS * sqrt(variance) * max(explained - real, 0.0) / levels.n
    return min(real / explained, 1.0) if real > 1e-6 * explained else 0


cdef inline double squared_distance(
    const Objective* objective, const double* sums, const double* other
) noexcept nogil:
    """Between the means of two sets."""
    cdef double gap, total = 0
    cdef Py_ssize_t axis
    for axis in range(objective.n_axes):
        gap = objective.criterion.mean_along(sums, axis)
        gap -= objective.criterion.mean_along(other, axis)
        total += gap * gap
    return total
