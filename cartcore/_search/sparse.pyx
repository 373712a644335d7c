"""The search of a sparse node, in time that follows its stored values.

A feature's rows form four groups: negative, zero, positive and missing. The zeros' sums are the
node's less the others', so they need no visit. Under a quadratic loss, a bound rules most features
out before even that. Where sums cannot serve, the feature is searched by all the node's rows.
"""

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_zeros
from cartcore._core.best_split cimport gain_to_beat, is_beyond_reach, new_cut, offer, tie_order
from cartcore._core.node cimport (
    Entry, FeatureSet, Range, RowStore, Statistics, StoredValues, add_feature, count_words,
    is_missing, list_features, widen,
)
from cartcore._core.partition cimport partition
from cartcore._core.pool cimport count_work
from cartcore._criteria.criterion cimport (
    CLASSES, LINEAR, ROWS, WEIGHT, Objective, clear, gain_of_sums, merge, sum_entries, weight_of,
)
from cartcore._data.dataset cimport SparseColumns
from cartcore._data.stored_values cimport stored_values_of
from cartcore._search.by_rows cimport search_feature
from cartcore._search.candidates cimport Groups, scan_candidates
from cartcore._search.fit cimport Candidate, draws_features, is_categorical
from cartcore._search.sampling cimport draw_features, random_threshold
from cartcore._splitter cimport prepare_scan


cdef enum:  # a feature's rows, about a threshold that is 0 unless it is random
    BELOW
    ZERO
    ABOVE
    MISSING
    N_GROUPS

# Under a quadratic loss, a cut with only some of these rows on one side gains at most
#   their squares * W / (W - their weight).
cdef struct Squares:
    double weight
    double squares  # weight times the squared distance from the node's mean


cdef int search_stored_values(Search* search, const Fit* fit, const Node* node) except -1 nogil:
    cdef const SparseColumns* sparse = &fit.dataset.sparse
    prepare_scan(search, &node.rows)
    cdef const Squares* squares = square_rows(search, fit, node)
    cdef StoredValues stored = StoredValues(node.stored.entries, 0)
    cdef const Entry* end = node.stored.entries + node.stored.n
    cdef const int32_t* features
    cdef FeatureSet drawn
    cdef Py_ssize_t j
    if draws_features(fit):
        draw_stored_features(search, fit, node, &drawn)
        features = list_features(&search.worker.scratch, &drawn)
        for j in range(drawn.n):
            search_if_promising(
                search, fit, node, squares, stored_values_of(sparse, node, features[j])
            )
        return 0
    while stored.entries < end:
        stored.n = end - stored.entries
        stored.entries += search_if_promising(search, fit, node, squares, stored)
    return count_work(search.worker, node.stored.n)


cdef inline Py_ssize_t search_if_promising(
    const Search* search, const Fit* fit, const Node* node, const Squares* squares,
    StoredValues stored,
) except -1 nogil:
    """Search the feature that these stored values begin with, and count its values."""
    cdef const SparseColumns* sparse = &fit.dataset.sparse
    cdef Py_ssize_t n = 0, feature = sparse.features[stored.entries.rank]
    cdef int32_t next_rank = sparse.starts[feature + 1]
    cdef double weight = node.stats.sums[WEIGHT]
    cdef Squares total = Squares(0, 0)
    while n < stored.n and stored.entries[n].rank < next_rank:
        total.weight += squares[stored.entries[n].row].weight
        total.squares += squares[stored.entries[n].row].squares
        n += 1
    cdef double to_beat = gain_to_beat(search.best, tie_order(search.best, feature, False, 0))
    # The bound of docs/search.md, used only where W - w is at least W / 2, and so is precise.
    if 2 * total.weight <= weight and total.squares * weight < to_beat * (weight - total.weight):
        return n
    stored.n = n
    if not is_constant(node, stored) and not is_beyond_reach(search.best, feature, node.stats.loss):
        if is_categorical(fit, feature) or not search_groups(search, fit, node, feature, stored):
            search_feature(search, fit, node, feature)
        count_work(search.worker, n + 64)
    return n


cdef inline bint is_constant(const Node* node, StoredValues stored) noexcept nogil:
    return stored.n == node.rows.n and stored.entries[0].rank == stored.entries[stored.n - 1].rank


cdef int draw_stored_features(
    Search* search, const Fit* fit, const Node* node, FeatureSet* drawn
) except -1 nogil:
    cdef Worker* worker = search.worker
    cdef const SparseColumns* sparse = &fit.dataset.sparse
    cdef FeatureSet varying = FeatureSet(
        <uint64_t*>take_zeros(
            &worker.scratch, count_words(fit.dataset.n_features) * sizeof(uint64_t)
        ),
        0,
    )
    cdef const Entry* entries = node.stored.entries
    cdef Py_ssize_t feature, start, stop = 0
    while stop < node.stored.n:
        start, feature = stop, sparse.features[entries[stop].rank]
        while stop < node.stored.n and entries[stop].rank < sparse.starts[feature + 1]:
            stop += 1
        if not is_constant(node, StoredValues(<Entry*>entries + start, stop - start)):
            add_feature(&varying, feature)
    count_work(worker, node.stored.n)
    return draw_features(search, fit, node, &varying, True, drawn)


cdef const Squares* square_rows(
    const Search* search, const Fit* fit, const Node* node
) except NULL nogil:
    """By row number. The squares are infinite under a loss that is not quadratic."""
    cdef const Objective* objective = &fit.objective
    cdef const Statistics* stats = &node.stats
    cdef const RowStore* store = node.rows.store
    cdef Squares* each = <Squares*>take(&search.worker.scratch, store.n * sizeof(Squares))
    cdef Py_ssize_t i, k, row, output, n_outputs = objective.n_outputs
    cdef double distance, own, inverse = 1 / stats.sums[WEIGHT], of_all_classes = 0
    if store.labels != NULL:
        for k in range(CLASSES, objective.width):
            of_all_classes += (stats.sums[k] * inverse) ** 2
    for i in range(node.rows.n):
        row = node.rows.numbers[i]
        distance = of_all_classes if objective.criterion.is_quadratic else INFINITY
        for output in range(n_outputs):
            if store.labels != NULL:  # |one-hot - p|^2, rounded up
                k = objective.class_starts[output] + store.labels[row * n_outputs + output]
                distance += 1 - 2 * stats.sums[k] * inverse + 4 * DBL_EPSILON
            else:
                own = store.y[row * n_outputs + output] * stats.scale - stats.centre[output]
                distance += (own - stats.sums[LINEAR + output] * inverse) ** 2
        each[row].weight = weight_of(objective, stats, store, row)
        each[row].squares = each[row].weight * distance
    return each


cdef bint search_groups(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, StoredValues stored
) except -1 nogil:
    """Return False, having done nothing, if the sums of the zeros cannot be had precisely."""
    cdef const Objective* objective = &fit.objective
    if not objective.criterion.has_histograms:
        return False
    cdef const double* values = fit.dataset.sparse.values
    cdef const Entry* entries = stored.entries
    cdef Py_ssize_t i, n_below = 0, n_present = stored.n, width = objective.width
    cdef bint has_zeros = stored.n < node.rows.n
    cdef double threshold = 0
    cdef Range seen, finite
    while n_present and is_missing(values[entries[n_present - 1].rank]):
        n_present -= 1
    if fit.limits.random_cuts:
        seen = finite = Range(0, 0) if has_zeros else Range(INFINITY, -INFINITY)
        for i in range(n_present):
            widen(&seen, values[entries[i].rank])
            if isfinite(values[entries[i].rank]):
                widen(&finite, values[entries[i].rank])
        threshold = random_threshold(node, feature, seen, finite)
    while n_below < n_present and values[entries[n_below].rank] <= threshold:
        n_below += 1

    cdef Arena mark = search.worker.scratch
    cdef double* sums = take_doubles(&search.worker.scratch, (N_GROUPS + 2) * width)
    cdef double* spare = sums + N_GROUPS * width
    sum_entries(search, entries, n_below, sums + BELOW * width, spare)
    sum_entries(search, entries + n_below, n_present - n_below, sums + ABOVE * width, spare)
    sum_entries(search, entries + n_present, stored.n - n_present, sums + MISSING * width, spare)
    cdef bint is_precise = sum_zeros(objective, node.stats.sums, sums)
    if is_precise and fit.limits.random_cuts:
        offer_random_cut(search, feature, threshold, sums)
    elif is_precise:
        scan_groups(search, feature, entries, values, sums)
    search.worker.scratch = mark
    return is_precise


cdef inline bint sum_zeros(
    const Objective* objective, const double* everything, double* sums
) noexcept nogil:
    """Return whether the subtraction leaves enough of each sum that must be precise."""
    cdef Py_ssize_t k, width = objective.width
    cdef double* zeros = sums + ZERO * width
    for k in range(width):
        zeros[k] = everything[k] - (
            sums[BELOW * width + k] + sums[ABOVE * width + k] + sums[MISSING * width + k]
        )
    if zeros[ROWS] == 0:
        clear(objective, zeros)
        return True
    if objective.criterion.classifies:
        if objective.has_whole_weights:
            return True
        for k in range(CLASSES, width):
            zeros[k] = max(zeros[k], 0.0)
    if objective.has_totals:
        for k in range(LINEAR + objective.n_outputs, LINEAR + 2 * objective.n_outputs):
            if 16 * zeros[k] < everything[k]:
                return False
    return 16 * zeros[WEIGHT] >= everything[WEIGHT]


cdef inline int scan_groups(
    const Search* search, Py_ssize_t feature, const Entry* entries, const double* values,
    double* sums,
) except -1 nogil:
    """Every group that holds rows is a candidate."""
    cdef Py_ssize_t k, group, width = search.objective.width
    cdef Candidate[MISSING] candidates
    cdef Groups groups
    groups.n, groups.sums = 0, sums
    groups.missing = sums + MISSING * width if sums[MISSING * width + ROWS] else NULL
    for group in range(MISSING):
        if sums[group * width + ROWS] == 0:
            continue
        candidates[groups.n] = Candidate(
            bound=INFINITY, values=Range(0, 0), feature=feature, index=groups.n, bin=0,
            n_to_sort=0 if group == ZERO else <int32_t>sums[group * width + ROWS],
        )
        for k in range(width):
            sums[groups.n * width + k] = sums[group * width + k]
        groups.n += 1
    return scan_candidates(search, &groups, candidates, groups.n, entries, values)


cdef inline void offer_random_cut(
    const Search* search, Py_ssize_t feature, double threshold, double* sums
) noexcept nogil:
    cdef const Objective* objective = search.objective
    cdef Py_ssize_t width = objective.width
    cdef double* left = sums + BELOW * width
    cdef double* right = sums + ABOVE * width
    cdef double* with_missing = sums + N_GROUPS * width
    cdef double* zeros_side = left if 0 <= threshold else right
    cdef bint missing_left, has_missing = sums[MISSING * width + ROWS] > 0
    cdef double gain
    cdef int64_t order
    merge(objective, zeros_side, zeros_side, sums + ZERO * width)
    for missing_left in range(1 + has_missing):
        merge(objective, with_missing, left if missing_left else right, sums + MISSING * width)
        gain = gain_of_sums(
            search, feature, with_missing if missing_left else left,
            right if missing_left else with_missing,
        )
        if gain > -INFINITY:
            order = tie_order(search.best, feature, missing_left, 0)
            offer(search.best, new_cut(feature, order, gain, threshold, has_missing))


cdef Py_ssize_t partition_stored_values(Worker* worker, const Node* node) except -1 nogil:
    """By the rows' marked sides. Return how many values go left."""
    cdef Arena mark = worker.scratch
    cdef uint64_t* spare = <uint64_t*>take(&worker.scratch, node.stored.n * sizeof(Entry))
    cdef Py_ssize_t n_left = partition(
        <uint64_t*>node.stored.entries, node.stored.n, node.rows.store.goes_right, spare
    )
    worker.scratch = mark
    return n_left
