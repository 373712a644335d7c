"""The search of a sparse node, in time that follows its stored values.

A feature's rows form four groups: negative, zero, positive and missing. The zeros' sums are the
node's less the others', so they need no visit. Under a quadratic loss, a bound rules most features
out before even that. Where sums cannot serve, the feature is searched by all the node's rows.
"""

from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints
from cartcore._core.best_split cimport gain_to_beat, is_beyond_reach, tie_order
from cartcore._core.compiler cimport prefetch, took
from cartcore._core.node cimport (
    Entry, Range, StoredValues, drop_feature, is_missing, list_features, widen,
)
from cartcore._core.pool cimport Worker, count_work
from cartcore._criteria.criterion cimport (
    NO_CELLS, ROWS, WEIGHT, Objective, Squares, assign, merge, subtract_from_node, sum_entries,
)
from cartcore._data.dataset cimport SparseColumns, stored_values_of
from cartcore._search.bounds cimport Groups, scan_candidates
from cartcore._search.by_rows cimport search_feature
from cartcore._search.fit cimport Candidate, draws_features, is_categorical
from cartcore._search.sampling cimport (
    ABOVE, BELOW, MISSING, N_SIDES, Dealer, deal, offer_random_cut, open_dealer, outlasts_chance,
    random_threshold, restore_deck,
)
from cartcore._search.stored_values cimport mark_rows, marked_values
from cartcore._splitter cimport prepare_scan


cdef enum:
    ZERO = N_SIDES  # a feature's zeros, beside its other rows about a threshold

cdef int search_stored_values(Search* search, const Fit* fit, Node* node) except -1 nogil:
    cdef Squares* squares = NULL
    cdef StoredValues stored = StoredValues(node.stored.entries, 0)
    cdef const Entry* end = node.stored.entries + node.stored.n
    prepare_scan(search, &node.rows)
    if fit.objective.criterion.write_squares != NULL:
        squares = <Squares*>take(&search.worker.scratch, node.rows.store.n * sizeof(Squares))
        fit.objective.criterion.write_squares(search, &node.rows, squares)
    if draws_features(fit):
        return search_drawn_features(search, fit, node, squares)
    while stored.entries < end:
        stored.n = end - stored.entries
        stored.entries += search_if_promising(search, fit, node, squares, stored)
    return count_work(search.worker, node.stored.n)


cdef int search_drawn_features(
    Search* search, const Fit* fit, Node* node, const Squares* squares
) except -1 nogil:
    """Those that draw_features() would give the same rows in a dense table."""
    cdef Worker* worker = search.worker
    cdef Py_ssize_t n_wanted = min(node.varying.n, fit.limits.max_features)
    cdef int32_t* features = take_ints(&worker.scratch, n_wanted)
    cdef StoredValues* lists = <StoredValues*>take(&worker.scratch, n_wanted * sizeof(StoredValues))
    cdef Entry* room = <Entry*>take(&worker.scratch, (node.rows.n + 1) * sizeof(Entry))
    cdef Py_ssize_t j, stop, n = 0
    cdef StoredValues own
    cdef Dealer dealer
    open_dealer(&dealer, worker, fit, node, &node.varying)
    mark_rows(worker, &node.rows, True)
    while dealer.n_left and n < n_wanted:  # many are looked up at once, so that the waits overlap
        stop = min(n_wanted, n + dealer.n_left)
        if node.varying.n <= fit.limits.max_features and dealer.n_dealt == 0:
            features, dealer.n_left = list_features(&worker.scratch, &node.varying), 0
        else:
            for j in range(n, stop):
                features[j] = deal(&dealer)
        for j in range(n, stop):
            lists[j] = stored_values_of(&fit.dataset.sparse, node, features[j])
            prefetch(lists[j].entries)
        for j in range(n, stop):
            own = marked_values(worker, lists[j], room)
            if own.n == 0 or is_constant(node, own):
                drop_feature(&node.varying, features[j])
            elif outlasts_chance(search, fit, node, features[j]):
                search_if_promising(search, fit, node, squares, own)
                features[n], n = features[j], n + 1
    mark_rows(worker, &node.rows, False)
    restore_deck(&dealer)
    search.features, search.n_features = features, n
    return count_work(worker, node.rows.n + dealer.n_dealt)


cdef inline Py_ssize_t search_if_promising(
    const Search* search, const Fit* fit, const Node* node, const Squares* squares,
    StoredValues stored,
) except -1 nogil:
    """Search the feature that these stored values begin with, and count its values."""
    cdef const SparseColumns* sparse = &fit.dataset.sparse
    cdef Py_ssize_t n = 0, feature = sparse.features[stored.entries.rank]
    cdef int32_t next_rank = sparse.starts[feature + 1]
    cdef double weight = node.stats.sums[WEIGHT]
    cdef Squares total = Squares(0, INFINITY if squares == NULL else 0)
    while n < stored.n and stored.entries[n].rank < next_rank:
        if squares != NULL:
            total.weight += squares[stored.entries[n].row].weight
            total.squares += squares[stored.entries[n].row].squares
        n += 1
    cdef double to_beat = gain_to_beat(search.best, tie_order(search.best, feature, False, 0))
    # The bound of docs/search.md, used only where W - w is at least W / 2, and so is precise.
    if 2 * total.weight <= weight and total.squares * weight < to_beat * (weight - total.weight):
        took("sparse feature ruled out")
        return n
    stored.n = n
    if not is_constant(node, stored) and not is_beyond_reach(search.best, feature, node.stats.loss):
        if is_categorical(fit, feature) or not search_groups(search, fit, node, feature, stored):
            took("sparse feature spread out")
            search_feature(search, fit, node, feature)
        count_work(search.worker, n + 64)
    return n


cdef inline bint is_constant(const Node* node, StoredValues stored) noexcept nogil:
    return stored.n == node.rows.n and stored.entries[0].rank == stored.entries[stored.n - 1].rank


cdef bint search_groups(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, StoredValues stored
) except -1 nogil:
    """Return False, having done nothing, if the sums of the zeros cannot be had precisely."""
    cdef const Objective* objective = &fit.objective
    if objective.cells == NO_CELLS:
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
    cdef double* sums = take_doubles(&search.worker.scratch, (ZERO + 3) * width)
    cdef double* spare = sums + (ZERO + 1) * width
    sum_entries(search, entries, n_below, sums + BELOW * width, spare)
    sum_entries(search, entries + n_below, n_present - n_below, sums + ABOVE * width, spare)
    sum_entries(search, entries + n_present, stored.n - n_present, sums + MISSING * width, spare)
    cdef double* zeros = sums + ZERO * width
    cdef double* zeros_side = sums + (BELOW if 0 <= threshold else ABOVE) * width
    merge(search, zeros, sums + BELOW * width, sums + ABOVE * width)
    merge(search, zeros, zeros, sums + MISSING * width)
    cdef bint is_precise = subtract_from_node(search, zeros)
    if is_precise and fit.limits.random_cuts:
        merge(search, zeros_side, zeros_side, zeros)
        offer_random_cut(search, feature, threshold, sums)
    elif is_precise:
        scan_groups(search, feature, entries, values, sums)
    search.worker.scratch = mark
    return is_precise


cdef inline int scan_groups(
    const Search* search, Py_ssize_t feature, const Entry* entries, const double* values,
    double* sums,
) except -1 nogil:
    """Every group that holds rows is a candidate."""
    cdef Py_ssize_t place, group, width = search.objective.width
    cdef Candidate[3] candidates
    cdef Groups groups
    took("sparse groups")
    groups.n, groups.sums = 0, take_doubles(&search.worker.scratch, 3 * width)
    groups.missing = sums + MISSING * width if sums[MISSING * width + ROWS] else NULL
    for place in range(3):
        group = BELOW if place == 0 else ZERO if place == 1 else ABOVE
        if sums[group * width + ROWS] == 0:
            continue
        candidates[groups.n] = Candidate(
            bound=INFINITY, value=0, feature=feature, index=groups.n, cell=0,
            n_to_sort=0 if group == ZERO else <int32_t>sums[group * width + ROWS],
        )
        assign(search.objective, groups.sums + groups.n * width, sums + group * width)
        groups.n += 1
    return scan_candidates(search, &groups, candidates, groups.n, entries, values)
