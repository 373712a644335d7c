"""The screen: rule out a large node's bins by their sums, then sort and scan only those left."""

from libc.math cimport INFINITY, log2
from libc.stdint cimport uint8_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.best_split cimport BestSplit, merge_best_splits, open_like
from cartcore._core.costs cimport (
    BIN_OVERHEAD_CELLS, CACHED_SORT_BITS, MAX_BATCH_ROWS, MAX_REFINEMENTS, MIN_BATCH_ROWS,
    MIN_BINS_TO_WIDEN, TIME_OF_A_CANDIDATE_ROW, TIME_OF_A_CELL, TIME_OF_A_SCREENED_FEATURE,
    TIME_TO_BUILD_HISTOGRAM, TIME_TO_COUNT, TIME_TO_SCAN, TIME_TO_SORT,
)
from cartcore._core.node cimport Entry, Increment, Rows, Statistics, drop_feature
from cartcore._core.pool cimport Part, Worker, count_work, parallel_for, plan_parts
from cartcore._core.sort cimport sort_values
from cartcore._criteria.criterion cimport ROWS, Edge, has_short_sums
from cartcore._data.bin_mapper cimport MAX_BINS
from cartcore._data.row_store cimport new_row_store
from cartcore._search.bounds cimport (
    Bounding, bound_to_reach, branch_and_bound, measure_edge, sum_groups,
)
from cartcore._search.candidates cimport (
    Groups, count_rows_to_sort, cut_into_pieces, load_groups, load_wide_groups, new_groups,
    range_of, scan_candidates, slice_candidates,
)
from cartcore._search.categorical cimport search_levels
from cartcore._search.fit cimport Candidate, Piece, draws_features, is_categorical, may_be_screened
from cartcore._search.histogram cimport CLASS_COUNTS, cell_kind, count_bins, open_histogram
from cartcore._splitter cimport prepare_scan


cdef struct Screening:
    const Search* search
    const Fit* fit
    Node* node
    const uint8_t* is_wanted  # per feature
    Bounding bounding
    Groups** sliced  # per feature, or NULL
    Py_ssize_t most_groups  # of all the features together
    Candidate* candidates
    Py_ssize_t n_candidates
    Piece* pieces  # those that are being scanned
    BestSplit* results  # of each part of them


cdef inline bint must_screen(const Fit* fit, const Node* node) noexcept nogil:
    return node.rows.n > fit.limits.max_sorted_rows


cdef double time_by_rows(const Fit* fit, const Node* node) noexcept nogil:
    """Of one feature at one depth. Rows that are presorted are sorted once for all depths."""
    cdef double n_depths = min(fit.limits.max_depth - node.depth, 4)
    cdef double counted = <double>fit.dataset.n_few_valued / fit.dataset.n_features
    cdef double scanning = TIME_TO_SCAN * (1 if has_short_sums(&fit.objective) else 1.5)
    if not fit.objective.criterion.is_quadratic and not fit.objective.criterion.classifies:
        scanning, counted = 4 * TIME_TO_SCAN, 0
    elif fit.objective.n_outputs > 1:
        scanning, counted = TIME_TO_SCAN * (2 + fit.objective.width / 8.0), 0
    return node.rows.n * (
        counted * TIME_TO_COUNT
        + (1 - counted) * (scanning + TIME_TO_SORT / (1 if draws_features(fit) else n_depths))
    )


cdef double time_of_histogram(const Fit* fit, const Node* node) noexcept nogil:
    """Of one feature: building its cells, and bounding them."""
    cdef double n_bins = <double>fit.dataset.n_bins / fit.dataset.n_features
    cdef double building = TIME_TO_BUILD_HISTOGRAM * (1 if draws_features(fit) else 0.5)
    return (
        node.rows.n * building * fit.objective.n_outputs + TIME_OF_A_SCREENED_FEATURE
        + n_bins * (fit.objective.width + BIN_OVERHEAD_CELLS) * TIME_OF_A_CELL
    )


cdef bint is_worth_screening(const Fit* fit, const Node* node) noexcept nogil:
    if not (may_be_screened(node) and fit.limits.screens):
        return False
    return must_screen(fit, node) or time_of_histogram(fit, node) < time_by_rows(fit, node)


cdef bint is_worth_gathering(
    const Screening* task, Py_ssize_t n_features, Py_ssize_t n_pieces, Py_ssize_t n_to_sort
) noexcept nogil:
    """Whether sorting these candidates, and screening on, is quicker than a search by rows."""
    cdef const Fit* fit = task.fit
    cdef const Node* node = task.node
    cdef double cost = TIME_OF_A_CANDIDATE_ROW * (n_to_sort * (node.rows.n / node.stats.sums[ROWS]))
    cost += n_pieces * TIME_TO_COUNT * node.rows.n
    cost += n_pieces * TIME_OF_A_SCREENED_FEATURE * fit.objective.width
    if fit.limits.max_depth - node.depth > 1:
        cost += n_features * time_of_histogram(fit, node) / 2
    cdef double out_of_cache = max(1.0, (log2(node.rows.n) / CACHED_SORT_BITS) ** 2)
    return n_to_sort == 0 or cost < n_features * time_by_rows(fit, node) * out_of_cache


cdef int screen(
    const Search* search, const Fit* fit, Node* node, const int32_t* features, Py_ssize_t n_features
) except -1 nogil:
    """Offer every cut that could win and return 1; or return 0 if a search by rows is quicker."""
    cdef Worker* worker = search.worker
    if node.histogram == NULL:
        open_histogram(worker, fit, node)
        fit.source.build_histogram(worker, fit, node, features, n_features)
    cdef uint8_t* is_wanted = <uint8_t*>take_zeros(&worker.scratch, fit.dataset.n_features)
    cdef Py_ssize_t i, n_pieces, n_groups, n_to_sort = 0
    for i in range(n_features):
        if is_categorical(fit, features[i]):
            search_levels(search, fit, node, features[i])
        else:
            is_wanted[features[i]] = True

    cdef Screening task
    task.search, task.fit, task.node, task.is_wanted = search, fit, node, is_wanted
    task.bounding.search, task.bounding.best = search, search.best.greatest
    task.most_groups = fit.dataset.n_bins
    task.sliced = <Groups**>take_zeros(&worker.scratch, fit.dataset.n_features * sizeof(Groups*))
    find_candidates(&task)
    for _ in range(MAX_REFINEMENTS):
        n_groups = slice_candidates(
            worker, fit, node, task.candidates, task.n_candidates, task.sliced
        )
        if n_groups == 0:
            break
        task.most_groups += n_groups
        find_candidates(&task)

    cdef Piece* pieces = <Piece*>take(&worker.scratch, task.n_candidates * sizeof(Piece))
    n_pieces = cut_into_pieces(task.candidates, task.n_candidates, batch_rows(node), pieces)
    for i in range(n_pieces):
        n_to_sort += count_rows_to_sort(&pieces[i])
    if not (must_screen(fit, node) or is_worth_gathering(&task, n_features, n_pieces, n_to_sort)):
        return 0
    search.best.floor = bound_to_reach(&task.bounding)
    while n_pieces:
        i = scan_batch(&task, pieces, n_pieces)
        pieces, n_pieces = pieces + i, n_pieces - i
    return 1


cdef inline Py_ssize_t batch_rows(const Node* node) noexcept nogil:
    """How many candidate rows may be in memory at once."""
    return min(max(node.rows.n // 4, MIN_BATCH_ROWS), MAX_BATCH_ROWS)


cdef int note_bound(
    void* bounds, Py_ssize_t group, double bound, const Edge* _first, const Edge* _last
) except -1 nogil:
    (<double*>bounds)[group] = max((<double*>bounds)[group], bound)
    return 0


cdef int bound_groups(
    Bounding* bounding, Groups* groups, const double* nothing, double* bounds
) except -1 nogil:
    """Give each group its bound, or -inf if ruled out, whichever side the missing rows join."""
    cdef const double* everything = bounding.search.stats.sums
    cdef Edge first, last
    cdef Py_ssize_t i
    for i in range(groups.n):
        bounds[i] = -INFINITY
    bounding.is_uniform, bounding.visit, bounding.context = groups.is_uniform, note_bound, bounds
    cdef const double* present = sum_groups(bounding, groups.sums, groups.n)
    measure_edge(bounding, &first, nothing, everything, False)
    measure_edge(
        bounding, &last, present, nothing if groups.missing == NULL else groups.missing, True
    )
    branch_and_bound(bounding, &first, &last)
    if groups.missing != NULL:
        measure_edge(bounding, &first, groups.missing, present, False)  # `last` above, mirrored
        measure_edge(bounding, &last, everything, nothing, False)
        branch_and_bound(bounding, &first, &last)
    return 0


cdef bint is_ruled_out_by_wide_bins(
    Screening* task, Groups* room, const double* nothing, double* bounds
) except -1 nogil:
    """With many classes, loading every bin costs far more than bounding the few that matter."""
    cdef const Fit* fit = task.fit
    cdef Py_ssize_t i, feature = task.bounding.feature
    if has_short_sums(&fit.objective) or count_bins(fit, feature) < MIN_BINS_TO_WIDEN:
        return False
    if cell_kind(&fit.objective, task.node.rows.store) != CLASS_COUNTS:
        return False
    load_wide_groups(task.search.worker, fit, task.node, feature, room)
    if room.n < 2:  # the feature may be constant, which its own bins will show
        return False
    bound_groups(&task.bounding, room, nothing, bounds)
    for i in range(room.n):
        if bounds[i] >= bound_to_reach(&task.bounding):
            return False
    return True


cdef int find_candidates(Screening* task) except -1 nogil:
    """Bound the numeric features, those that led lately first: a high gain rules out the most.

    The order changes only the time taken, not which groups end up as candidates.
    """
    cdef const Fit* fit = task.fit
    cdef Worker* worker = task.search.worker
    cdef Bounding* bounding = &task.bounding
    cdef Candidate* found = <Candidate*>take(&worker.scratch, task.most_groups * sizeof(Candidate))
    cdef double* bounds = take_doubles(&worker.scratch, task.most_groups)
    cdef Py_ssize_t i, j, feature, n = 0, width = fit.objective.width
    cdef double* nothing = <double*>take_zeros(&worker.scratch, width * sizeof(double))
    cdef Groups* room = new_groups(worker, &fit.objective, MAX_BINS + 1)
    cdef Groups* groups
    cdef int32_t* order = screening_order(worker, fit)
    cdef double best_before
    for j in range(fit.dataset.n_features):
        feature, best_before = order[j], bounding.best
        if not task.is_wanted[feature]:
            continue
        bounding.feature = feature
        if task.sliced[feature] == NULL and is_ruled_out_by_wide_bins(task, room, nothing, bounds):
            continue
        groups = load_groups(fit, task.node, feature, task.sliced, room)
        if groups.n == 0 or (groups.n == 1 and groups.is_uniform[0] and groups.missing == NULL):
            (<uint8_t*>task.is_wanted)[feature] = False
            drop_feature(&task.node.varying, feature)
            continue
        bound_groups(bounding, groups, nothing, bounds)
        for i in range(groups.n):
            if bounds[i] >= bound_to_reach(bounding):
                found[n] = Candidate(
                    bound=bounds[i], values=range_of(fit, feature, groups, i), feature=feature,
                    index=i, bin=groups.bins[i],
                    n_to_sort=0 if groups.is_uniform[i] else <int32_t>groups.sums[i * width + ROWS],
                )
                n += 1
        if bounding.best > best_before:
            for i in range(j, 0, -1):
                order[i] = order[i - 1]
            order[0] = feature
        count_work(worker, 8 * groups.n * width)
    task.candidates, task.n_candidates = found, 0
    for i in range(n):
        found[task.n_candidates] = found[i]
        task.n_candidates += found[i].bound >= bound_to_reach(bounding)
    return 0


cdef int32_t* screening_order(Worker* worker, const Fit* fit) except NULL nogil:
    cdef Py_ssize_t j
    if worker.screening_order == NULL:
        worker.screening_order = take_ints(&worker.kept, fit.dataset.n_features)
        for j in range(fit.dataset.n_features):
            worker.screening_order[j] = j
    return worker.screening_order


cdef Py_ssize_t scan_batch(Screening* task, Piece* pieces, Py_ssize_t n_pieces) except -1 nogil:
    """Gather and scan as many of the pieces as fit in memory together, and count them."""
    cdef Worker* worker = task.search.worker
    cdef const Node* node = task.node
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t n_rows, part, n = 0, n_in_batch = 0
    while n < n_pieces and n_in_batch < batch_rows(node):
        n_rows = min(count_rows_to_sort(&pieces[n]), node.rows.n)
        pieces[n].store = new_row_store(
            &worker.scratch, node.rows.store, n_rows, task.fit.objective.n_outputs
        )
        pieces[n].values = take_doubles(&worker.scratch, n_rows)
        n, n_in_batch = n + 1, n_in_batch + n_rows
    if n_in_batch:
        task.fit.source.gather(worker, task.fit, node, pieces, n)
    cdef Py_ssize_t n_parts = plan_parts(worker, n, 32 * n_in_batch)
    task.pieces = pieces
    task.results = <BestSplit*>take(&worker.scratch, n_parts * sizeof(BestSplit))
    parallel_for(worker, scan_pieces, task, n, n_parts)
    for part in range(n_parts):
        merge_best_splits(task.search.best, &task.results[part])
    worker.scratch = mark
    return n


cdef int scan_pieces(Worker* worker, void* context, Part pieces) except -1 nogil:
    cdef const Screening* task = <Screening*>context
    cdef Search search = task.search[0]
    cdef Statistics stats = task.node.stats  # a copy, since the criterion may attach a workspace
    search.worker, search.best, search.stats = worker, &task.results[pieces.index], &stats
    open_like(search.best, task.search.best)
    search.best.floor = task.search.best.floor
    cdef Py_ssize_t p
    for p in range(pieces.start, pieces.stop):
        scan_piece(search, task, &task.pieces[p])
    return 0


cdef int scan_piece(Search search, const Screening* task, const Piece* piece) except -1 nogil:
    cdef Worker* worker = search.worker
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t i, n = piece.store.n
    cdef Rows rows = Rows(piece.store, take_ints(&worker.scratch, n), n)
    cdef Entry* entries = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef double* values = take_doubles(&worker.scratch, n)
    cdef int32_t rank = -1, last = -1
    if n:
        sort_values(worker, piece.values, NULL, n, entries)
        for i in range(n):  # number the distinct values, to look them up by rank
            rank, last = rank + (entries[i].rank != last), entries[i].rank
            rows.numbers[i], entries[i].rank, values[rank] = i, rank, piece.values[entries[i].row]
        piece.store.increments = <Increment*>take(&worker.scratch, n * sizeof(Increment))
        prepare_scan(&search, &rows)
    cdef Groups* room = new_groups(worker, search.objective, MAX_BINS + 1)
    scan_candidates(
        &search, load_groups(task.fit, task.node, piece.candidates.feature, task.sliced, room),
        piece.candidates, piece.n_candidates, entries, values,
    )
    worker.scratch = mark
    return 0
