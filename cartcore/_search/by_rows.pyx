"""The search of a node by its rows. Each feature is counted, presorted, or sorted here and now."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._core.arena cimport Arena, take, take_doubles
from cartcore._core.best_split cimport (
    UNSHUFFLED, BestSplit, Cut, is_beyond_reach, merge_best_splits, midpoint, new_cut, offer,
    open_like, tie_order, tolerance_at, winner_of,
)
from cartcore._core.compiler cimport took
from cartcore._core.node cimport (
    MISSING_RANK, Entry, FeatureSet, Increment, Range, Rows, bins_of, count_present, count_words,
    drop_feature, has_feature, is_missing, presorted_entries,
)
from cartcore._core.pool cimport Part, Worker, count_work, parallel_for, plan_parts
from cartcore._core.tuning cimport CELLS_PER_COUNTED_ROW, FEATURES_PER_TILE, MIN_FEATURES_TO_BOUND
from cartcore._criteria.criterion cimport CLASS_BINS, NO_CELLS, SCORED, Run
from cartcore._criteria.tiles cimport ClassIncrement, Tile, add_to_tile
from cartcore._data.dataset cimport MAX_BINS, FeatureBins, feature_at, ranges_of
from cartcore._search.bounds cimport search_both_ways
from cartcore._search.categorical cimport search_levels
from cartcore._search.fit cimport is_categorical, is_countable
from cartcore._search.presorted cimport sorted_entries
from cartcore._search.sampling cimport finite_range, random_threshold, search_random_cut
from cartcore._splitter cimport bound_presorted, prepare_bounds, prepare_scan, run_of


cdef enum:
    MAX_PLATEAU_VALUES = 32  # with no more, a chain of cuts that gain nothing stays short

# What each thread finds in its share of the features.
cdef struct Findings:
    BestSplit best
    FeatureSet varying

cdef struct Sharing:
    const Search* search
    const Fit* fit
    const Node* node
    const int32_t* features
    Findings* findings


cdef int search_rows(Search* search, const Fit* fit, Node* node) except -1 nogil:
    """Try every split of the search's features. The node drops those that prove constant."""
    cdef Worker* worker = search.worker
    cdef const int32_t* features = search.features
    cdef Py_ssize_t n_features = search.n_features
    if node.rows.n == 2 and search_pair(search, fit, node, features, n_features):
        return 0
    if not fit.limits.random_cuts or fit.objective.cells == NO_CELLS:  # else sums will do
        prepare_scan(search, &node.rows)
    if is_worth_bounding(node, n_features):
        prepare_bounds(search, &node.rows)
    cdef Py_ssize_t n_parts = plan_parts(worker, n_features, node.rows.n * n_features)
    if n_parts == 1:
        return search_features(search, fit, node, features, n_features, &node.varying)

    took("features shared among threads")
    cdef Findings* findings = <Findings*>take(&worker.scratch, n_parts * sizeof(Findings))
    cdef Py_ssize_t part, j, size = count_words(fit.dataset.n_features) * sizeof(uint64_t)
    for part in range(n_parts):
        open_like(&findings[part].best, search.best)
        findings[part].varying = FeatureSet(
            <uint64_t*>memcpy(take(&worker.scratch, size), node.varying.bits, size), node.varying.n
        )
    cdef Sharing task = Sharing(search, fit, node, features, findings)
    parallel_for(worker, search_share, &task, n_features, n_parts)
    for part in range(n_parts):
        merge_best_splits(search.best, &findings[part].best)
        for j in range(n_features * part // n_parts, n_features * (part + 1) // n_parts):
            if not has_feature(&findings[part].varying, features[j]):
                drop_feature(&node.varying, features[j])
    return 0


cdef inline bint is_worth_bounding(const Node* node, Py_ssize_t n_features) noexcept nogil:
    if node.presorted.entries == NULL:
        return False
    return min(n_features, node.presorted.n_features) >= MIN_FEATURES_TO_BOUND


cdef inline bint search_pair(
    const Search* search, const Fit* fit, const Node* node, const int32_t* features,
    Py_ssize_t n_features,
) noexcept nogil:
    """Parting two rows gains all their loss, so the first feature that can do it wins.

    This is for fits that subtrees.pyx cannot serve. Return False if it takes the general search.
    """
    if not (fit.objective.criterion.is_quadratic and has_no_constraints(node)):
        return False
    cdef Py_ssize_t j, feature = -1
    cdef int64_t order, first_order = INT64_MAX
    cdef double a, b
    cdef double[2] values = [0, 0]
    for j in range(n_features):
        order = tie_order(search.best, features[j], False, 1)
        if order > first_order:
            if search.best.shuffle == UNSHUFFLED:
                break
            continue
        a = feature_at(fit.dataset, node.rows.store, features[j], node.rows.numbers[0])
        b = feature_at(fit.dataset, node.rows.store, features[j], node.rows.numbers[1])
        if a != b:
            feature, first_order, values[0], values[1] = features[j], order, a, b
    if feature < 0:
        return True
    if is_missing(values[0]) or is_missing(values[1]) or is_categorical(fit, feature):
        return False
    cdef Range seen = Range(min(values[0], values[1]), max(values[0], values[1]))
    cdef double threshold = midpoint(seen.low, seen.high)
    if fit.limits.random_cuts:
        threshold = random_threshold(node, feature, seen, finite_range(values, 2, seen))
    took("pair of rows")
    offer(search.best, new_cut(feature, first_order, node.stats.loss, threshold, False))
    return True


cdef inline bint has_no_constraints(const Node* node) noexcept nogil:
    return (
        node.constraints.min_rows == 1 and node.constraints.min_weight == 0
        and node.constraints.monotonic == NULL
    )


cdef int search_share(Worker* worker, void* context, Part part) except -1 nogil:
    cdef const Sharing* task = <Sharing*>context
    cdef Findings* findings = &task.findings[part.index]
    cdef Search search = task.search[0]
    search.worker, search.best = worker, &findings.best
    return search_features(
        &search, task.fit, task.node, task.features + part.start, part.stop - part.start,
        &findings.varying,
    )


cdef inline int search_features(
    const Search* search, const Fit* fit, const Node* node, const int32_t* features,
    Py_ssize_t n_features, FeatureSet* varying,
) except -1 nogil:
    """The most promising first, to rule out the others; then the rest in the order of ties."""
    cdef Arena start = search.worker.scratch
    cdef double most = node.stats.loss  # no cut gains more
    cdef double* bounds = NULL
    cdef Py_ssize_t j, feature, likeliest = -1, n_scanned = 0
    cdef bint varies
    cdef Tile tile
    tile.n_features = 0
    if is_worth_bounding(node, n_features):
        bounds = take_doubles(&search.worker.scratch, n_features)
        likeliest = bound_presorted(
            search, node, fit.dataset.columns, features, n_features, most, bounds
        )
    if likeliest >= 0:
        search_feature(search, fit, node, features[likeliest])
    cdef Arena mark = search.worker.scratch
    for j in range(n_features):
        feature = features[j]
        if is_beyond_reach(search.best, feature, most):
            if search.best.shuffle == UNSHUFFLED:
                break  # later features can only tie too
            continue
        if likeliest >= 0 and (j == likeliest or is_beyond_reach(search.best, feature, bounds[j])):
            continue
        if is_counted(search, fit, node, feature):
            while n_scanned < tile.n_features and (
                tile.bins[n_scanned] != bins_of(node.rows.store, feature)
            ):
                n_scanned += 1  # that feature was passed over
            if n_scanned == tile.n_features:
                search.worker.scratch, n_scanned = mark, 0
                count_tile(search, fit, node, features + j, n_features - j, &tile)
            varies = scan_counts(search, fit, node, feature, tile.cells[n_scanned])
            n_scanned += 1
        else:
            varies = search_feature(search, fit, node, feature)
        if not varies:
            drop_feature(varying, feature)
        count_work(search.worker, node.rows.n + 16)
    search.worker.scratch = start
    return 0


cdef int search_feature(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil:
    """Without counting. Return False if the feature proves constant."""
    cdef const Entry* entries = presorted_entries(node, feature)
    cdef Py_ssize_t n = node.rows.n
    if entries != NULL and entries[0].rank == entries[n - 1].rank:
        return False
    if is_categorical(fit, feature):
        search_levels(search, fit, node, feature)
        return True
    if fit.limits.random_cuts:
        return search_random_cut(search, fit, node, feature)
    cdef Arena mark = search.worker.scratch
    if entries == NULL:
        entries = sorted_entries(search.worker, fit, node, feature)
    cdef bint varies = entries[0].rank != entries[n - 1].rank
    cdef Run run = run_of(search, entries, n, feature)
    if varies:
        search_both_ways(search, &run)
    search.worker.scratch = mark
    return varies


cdef int move_off_plateau(const Search* search, const Fit* fit, const Node* node) except -1 nogil:
    """If no cut gains anything, start the winning feature's search from its middle value.

    The lowest threshold would take off one row at each depth, in a chain as deep as the rows.
    """
    cdef const Cut* winner = winner_of(search.best)
    if winner == NULL or search.best.greatest > tolerance_at(search.best, 0):
        return 0
    cdef Py_ssize_t i, feature = winner.feature, n_values = 1
    if fit.limits.random_cuts or is_categorical(fit, feature):
        return 0
    cdef const Entry* entries = sorted_entries(search.worker, fit, node, feature)
    for i in range(1, count_present(entries, node.rows.n)):
        n_values += entries[i].rank != entries[i - 1].rank
    if n_values <= MAX_PLATEAU_VALUES:
        return 0
    cdef Run run = run_of(search, entries, node.rows.n, feature)
    i = 1
    while i < n_values // 2:
        i += entries[run.first].rank != entries[run.first + 1].rank
        run.first += 1
    cdef Cut lowest = winner[0]
    took("plateau")
    open_like(search.best, search.best)
    search_both_ways(search, &run)
    if search.best.n == 0:  # no later cut is legal
        search.best.cuts[0], search.best.n = lowest, 1
    return 0


cdef inline Py_ssize_t cell_width(const Search* search) noexcept nogil:
    """In 64-bit integers: a weight per class, or an Increment."""
    return search.fixed.n_classes if search.bin_scan == CLASS_BINS else 2


cdef inline bint holds_rows(const Search* search, const int64_t* cell) noexcept nogil:
    cdef int64_t weights = cell[0]
    cdef Py_ssize_t k
    if search.bin_scan == CLASS_BINS:
        for k in range(1, search.fixed.n_classes):
            weights |= cell[k]
    return weights != 0


cdef inline bint is_counted(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) noexcept nogil:
    """Whether the feature has so few values that summing by value beats putting rows in order."""
    if search.bin_scan == SCORED or not is_countable(fit, feature):
        return False
    cdef const FeatureBins* bins = &fit.dataset.feature_bins[feature]
    return (
        presorted_entries(node, feature) == NULL
        and (bins.stop - bins.first) * cell_width(search) <= CELLS_PER_COUNTED_ROW * node.rows.n
    )


cdef int count_tile(
    const Search* search, const Fit* fit, const Node* node, const int32_t* features,
    Py_ssize_t n_features, Tile* tile,
) except -1 nogil:
    """Count the first few of these features that are counted, in scratch memory."""
    cdef Py_ssize_t j, k = 0, width = cell_width(search)
    cdef const FeatureBins* bins
    cdef int64_t* cells
    for j in range(n_features):
        if j and not is_counted(search, fit, node, features[j]):
            continue
        bins = &fit.dataset.feature_bins[features[j]]
        cells = <int64_t*>take(&search.worker.scratch, (bins.missing + 1) * width * sizeof(int64_t))
        memset(
            cells + bins.first * width, 0, (bins.missing + 1 - bins.first) * width * sizeof(int64_t)
        )
        tile.bins[k], tile.cells[k], k = bins_of(node.rows.store, features[j]), cells, k + 1
        if k == FEATURES_PER_TILE:
            break
    tile.n_features = k
    cdef Increment* increments = search.store.increments
    cdef const Rows* rows = &node.rows
    if search.bin_scan == CLASS_BINS:
        add_to_tile(tile, width, rows.numbers, rows.n, <ClassIncrement*>increments, True, False)
    else:
        add_to_tile(tile, 0, rows.numbers, rows.n, increments, True, False)
    return 0


cdef int scan_counts(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, const void* cells
) except -1 nogil:
    """Return whether the feature varies."""
    cdef const FeatureBins* bins = &fit.dataset.feature_bins[feature]
    cdef Entry[MAX_BINS + 2] entries
    cdef Py_ssize_t bin, n = 0, width = cell_width(search)
    for bin in range(bins.first, bins.stop):
        entries[n] = Entry(bin, bin)
        n += holds_rows(search, <int64_t*>cells + bin * width)
    entries[n] = Entry(bins.missing, MISSING_RANK)
    n += holds_rows(search, <int64_t*>cells + bins.missing * width)
    if n == 1:
        return False
    cdef Run run = run_of(search, entries, n, feature)
    run.cells, run.values = cells, &ranges_of(fit.dataset, feature).low
    run.value_step = sizeof(Range) // sizeof(double)
    took("counting")
    search_both_ways(search, &run)
    return True
