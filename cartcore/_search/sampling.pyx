"""A node's random choices, seeded by its path: the features that it tries, and one cut of each."""

from libc.stdint cimport int64_t, uint8_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_zeros
from cartcore._core.best_split cimport gain_to_beat, new_cut, offer, tie_order
from cartcore._core.compiler cimport took
from cartcore._core.node cimport (
    MISSING_RANK, Entry, Rows, add_feature, bins_of, count_words, drop_feature, is_missing,
    list_features, presorted_entries,
)
from cartcore._core.pool cimport count_work
from cartcore._core.sort cimport find_range
from cartcore._criteria.criterion cimport (
    NO_CELLS, ROWS, Run, clear, gain_of_sums, merge, subtract_from_node, sum_rows,
)
from cartcore._data.dataset cimport feature_at, has_exact_bins, ranks_of, read_node_feature
from cartcore._search.bounds cimport search_both_ways
from cartcore._search.fit cimport is_charged
from cartcore._search.levels cimport lasting_share
from cartcore._splitter cimport run_of


cdef int draw_features(Search* search, const Fit* fit, Node* node) except -1 nogil:
    """Give the search the first max_features of a shuffle that use up a draw, ascending."""
    cdef Worker* worker = search.worker
    cdef FeatureSet drawn = node.varying
    cdef Py_ssize_t feature, n_words = count_words(fit.dataset.n_features)
    cdef Dealer dealer
    if drawn.n > fit.limits.max_features:
        drawn = FeatureSet(<uint64_t*>take_zeros(&worker.scratch, n_words * sizeof(uint64_t)), 0)
        open_dealer(&dealer, worker, fit, node, &node.varying)
        while dealer.n_left and drawn.n < fit.limits.max_features:
            feature = deal(&dealer)
            if not varies(fit.dataset, node, feature):
                drop_feature(&node.varying, feature)
            elif outlasts_chance(search, fit, node, feature):
                add_feature(&drawn, feature)
        restore_deck(&dealer)
        count_work(worker, dealer.n_dealt)
    search.features, search.n_features = list_features(&worker.scratch, &drawn), drawn.n
    return 0


cdef bint outlasts_chance(
    Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil:
    """A feature that the charge for chance leaves with nothing uses up no draw of this node."""
    if not is_charged(fit, feature):
        return True
    if search.lasting_shares == NULL:
        search.lasting_shares = take_doubles(&search.worker.scratch, fit.dataset.n_features)
    search.lasting_shares[feature] = lasting_share(search.worker, fit, node, feature, NULL)
    if search.lasting_shares[feature] == 0:
        took("draw passed over")
    return search.lasting_shares[feature] > 0


cdef bint varies(const DatasetView* dataset, const Node* node, Py_ssize_t feature) noexcept nogil:
    """For most features, two or three rows tell."""
    cdef const Rows* rows = &node.rows
    cdef const Entry* entries = presorted_entries(node, feature)
    cdef Py_ssize_t i
    cdef double value, first
    if entries != NULL:
        return entries[0].rank != entries[rows.n - 1].rank
    if has_exact_bins(dataset, feature):
        return has_two_keys(<uint8_t*>bins_of(rows.store, feature), rows)
    if dataset.ranks != NULL:
        return has_two_keys(<int32_t*>ranks_of(dataset, rows.store, feature), rows)
    first = feature_at(dataset, rows.store, feature, rows.numbers[0])
    for i in range(1, rows.n):
        value = feature_at(dataset, rows.store, feature, rows.numbers[i])
        if value != first and not (is_missing(value) and is_missing(first)):
            return True
    return False


ctypedef fused Key:
    uint8_t
    int32_t


cdef inline bint has_two_keys(const Key* keys, const Rows* rows) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows.n - 1, 0, -1):
        if keys[rows.numbers[i]] != keys[rows.numbers[0]]:
            return True
    return False


cdef int search_random_cut(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil:
    """The rows need no finer order than below, above and missing. Return whether they vary."""
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t n = node.rows.n, width = fit.objective.width
    cdef double* values = take_doubles(&search.worker.scratch, n + (N_SIDES + 2) * width)
    cdef double* sums = values + n
    read_node_feature(fit.dataset, node, feature, values)
    cdef Range seen = find_range(values, n)
    cdef double threshold = random_threshold(node, feature, seen, finite_range(values, n, seen))
    cdef Rows[N_SIDES] sides
    list_sides(&search.worker.scratch, &node.rows, values, threshold, sides)
    cdef Py_ssize_t large = ABOVE if sides[ABOVE].n > sides[BELOW].n else BELOW
    cdef bint is_cut = 0 < sides[BELOW].n < n
    if is_cut and fit.objective.cells == NO_CELLS:
        scan_random_cut(search, sides, n, feature, &threshold)
    elif is_cut:
        sum_side(search, sides, not large, sums)
        clear(search.objective, sums + MISSING * width)
        if sides[MISSING].n:
            sum_side(search, sides, MISSING, sums)
        merge(search, sums + large * width, sums + (not large) * width, sums + MISSING * width)
        if not subtract_from_node(search, sums + large * width):
            sum_side(search, sides, large, sums)
        offer_random_cut(search, feature, threshold, sums)
    search.worker.scratch = mark
    return is_cut


cdef inline int list_sides(
    Arena* arena, const Rows* rows, const double* values, double threshold, Rows* sides
) except -1 nogil:
    """Each row is written to both sides, and only one advances."""
    cdef const int32_t* numbers = rows.numbers
    cdef Py_ssize_t i, n = rows.n, n_below = 0, n_above = 0, n_missing = 0
    cdef int32_t* below = take_ints(arena, 2 * n + 1)
    cdef int32_t* above = below + n
    for i in range(n):
        below[n_below] = above[n_above] = numbers[i]
        n_below, n_above = n_below + (values[i] <= threshold), n_above + (values[i] > threshold)
    if n_below + n_above < n:
        for i in range(n):
            above[n_above + n_missing] = numbers[i]
            n_missing += is_missing(values[i])
    sides[BELOW], sides[ABOVE] = Rows(rows.store, below, n_below), Rows(rows.store, above, n_above)
    sides[MISSING] = Rows(rows.store, above + n_above, n_missing)
    return 0


cdef inline void sum_side(
    const Search* search, const Rows* sides, Py_ssize_t side, double* sums
) noexcept nogil:
    cdef Py_ssize_t width = search.objective.width
    sum_rows(
        search.objective, search.stats, search.store, sides[side].numbers, 1, sides[side].n,
        sums + side * width, sums + N_SIDES * width,
    )


cdef void offer_random_cut(
    const Search* search, Py_ssize_t feature, double threshold, double* sums
) noexcept nogil:
    """From the sums of each of the N_SIDES, which are followed by room for one more."""
    cdef Py_ssize_t missing_left, width = search.objective.width
    cdef const double* missing = sums + MISSING * width
    cdef const double* sides[2]
    cdef double gain
    cdef int64_t order
    took("random cut by sums")
    for missing_left in range(1 + (missing[ROWS] > 0)):
        sides[BELOW], sides[ABOVE] = sums + BELOW * width, sums + ABOVE * width
        if missing[ROWS]:
            merge(search, sums + N_SIDES * width, sides[not missing_left], missing)
            sides[not missing_left] = sums + N_SIDES * width
        gain = gain_of_sums(search, feature, sides[BELOW], sides[ABOVE])
        order = tie_order(search.best, feature, missing_left, 0)
        if gain >= gain_to_beat(search.best, order):
            offer(search.best, new_cut(feature, order, gain, threshold, missing[ROWS] > 0))


cdef int scan_random_cut(
    const Search* search, const Rows* sides, Py_ssize_t n, Py_ssize_t feature,
    const double* threshold,
) except -1 nogil:
    """For a criterion without plain sums, the sides make a run that has one cut."""
    cdef Entry* entries = <Entry*>take(&search.worker.scratch, n * sizeof(Entry))
    cdef Run run = run_of(search, entries, n, feature)
    cdef Py_ssize_t i, side
    for side in range(N_SIDES):
        for i in range(sides[side].n):
            entries[i] = Entry(sides[side].numbers[i], MISSING_RANK if side == MISSING else side)
        entries += sides[side].n
    run.first, run.stop = sides[BELOW].n - 1, sides[BELOW].n
    # With a value_step of 0 both neighbours read as the threshold, so their midpoint does too.
    run.values, run.value_step = threshold, 0
    return search_both_ways(search, &run)
