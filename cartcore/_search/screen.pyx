"""The screen: rule out a large node's bins by their sums, then sort and scan only those left."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport log2
from libc.stdint cimport int32_t, uint8_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.best_split cimport BestSplit, merge_best_splits, open_like
from cartcore._core.compiler cimport took
from cartcore._core.node cimport Entry, Increment, Range, Rows, Statistics, drop_feature
from cartcore._core.pool cimport Part, Worker, count_work, parallel_for, plan_parts
from cartcore._core.sort cimport sort_values
from cartcore._core.tuning cimport (
    BIN_OVERHEAD_CELLS, BLOCK_ROWS, CACHED_SORT_BITS, MAX_BATCH_ROWS, MAX_REFINEMENTS,
    TIME_OF_A_CANDIDATE_ROW, TIME_OF_A_CELL, TIME_OF_A_SCREENED_FEATURE, TIME_TO_BUILD_HISTOGRAM,
    TIME_TO_COUNT, TIME_TO_SCAN, TIME_TO_SORT,
)
from cartcore._criteria.criterion cimport ROWS, Objective, assign
from cartcore._data.dataset cimport MAX_BINS, new_row_store, ranges_of
from cartcore._search.bounds cimport (
    Bounding, Groups, bound_groups, bound_to_reach, room_for_groups, scan_candidates,
)
from cartcore._search.categorical cimport search_levels
from cartcore._search.fit cimport (
    SLICE_HIGH, SLICE_LOW, SLICE_SUMS, Candidate, Piece, count_rows_to_sort, draws_features,
    is_categorical,
)
from cartcore._search.histogram cimport load_bins, open_histogram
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
    cdef double scanning = TIME_TO_SCAN * fit.objective.time_to_scan
    counted *= fit.objective.is_countable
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
    if node.is_by_rows or not fit.limits.screens:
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


cdef int screen(const Search* search, const Fit* fit, Node* node) except -1 nogil:
    """Offer every cut that could win and return 1; or return 0 if a search by rows is quicker."""
    cdef Worker* worker = search.worker
    cdef const int32_t* features = search.features
    cdef Py_ssize_t n_features = search.n_features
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
        took("screen given up")
        return 0
    search.best.floor = bound_to_reach(&task.bounding)
    while n_pieces:
        i = scan_batch(&task, pieces, n_pieces)
        pieces, n_pieces = pieces + i, n_pieces - i
    return 1


cdef inline Py_ssize_t batch_rows(const Node* node) noexcept nogil:
    """How many candidate rows may be in memory at once."""
    return min(node.rows.n // 4 + BLOCK_ROWS, MAX_BATCH_ROWS)


cdef int find_candidates(Screening* task) except -1 nogil:
    """Bound the numeric features, and keep the groups that reach the best edge of them all."""
    cdef const Fit* fit = task.fit
    cdef Worker* worker = task.search.worker
    cdef Bounding* bounding = &task.bounding
    cdef Candidate* found = <Candidate*>take(&worker.scratch, task.most_groups * sizeof(Candidate))
    cdef double* bounds = take_doubles(&worker.scratch, task.most_groups)
    cdef Py_ssize_t i, feature, n = 0, width = fit.objective.width
    cdef Groups* room = new_groups(worker, &fit.objective, MAX_BINS + 1)
    cdef Groups* groups
    for feature in range(fit.dataset.n_features):
        if not task.is_wanted[feature]:
            continue
        bounding.feature = feature
        groups = load_groups(fit, task.node, feature, task.sliced, room)
        if groups.n == 0 or (groups.n == 1 and groups.is_uniform[0] and groups.missing == NULL):
            (<uint8_t*>task.is_wanted)[feature] = False
            drop_feature(&task.node.varying, feature)
            continue
        bound_groups(bounding, groups, bounds)
        for i in range(groups.n):
            if bounds[i] >= bound_to_reach(bounding):
                found[n] = Candidate(
                    bound=bounds[i], values=range_of(fit, feature, groups, i), feature=feature,
                    index=i, bin=groups.bins[i],
                    n_to_sort=0 if groups.is_uniform[i] else <int32_t>groups.sums[i * width + ROWS],
                )
                n += 1
        count_work(worker, 8 * groups.n * width)
    task.candidates, task.n_candidates = found, 0
    for i in range(n):
        found[task.n_candidates] = found[i]
        task.n_candidates += found[i].bound >= bound_to_reach(bounding)
    return 0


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
        took("candidates sorted")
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


cdef inline Range range_of(
    const Fit* fit, Py_ssize_t feature, const Groups* groups, Py_ssize_t index
) noexcept nogil:
    if groups.ranges != NULL:
        return groups.ranges[index]
    return ranges_of(fit.dataset, feature)[groups.bins[index]]


cdef Groups* new_groups(Worker* worker, const Objective* objective, Py_ssize_t n) except NULL nogil:
    """Scratch memory for n groups and the missing values, with room for the tree of their sums."""
    cdef Groups* groups = <Groups*>take(&worker.scratch, sizeof(Groups))
    groups.n, groups.missing, groups.ranges = 0, NULL, NULL
    groups.sums = take_doubles(&worker.scratch, room_for_groups(objective, n + 2))
    groups.bins = take_ints(&worker.scratch, n + 2)
    groups.is_uniform = <uint8_t*>take(&worker.scratch, n + 2)
    return groups


cdef Groups* load_groups(
    const Fit* fit, const Node* node, Py_ssize_t feature, Groups** sliced, Groups* room
) noexcept nogil:
    """The feature's sliced groups if it has any, or else its bins, loaded into `room`."""
    if sliced[feature] != NULL:
        return sliced[feature]
    cdef const Range* ranges = ranges_of(fit.dataset, feature)
    cdef const int32_t* bins = room.bins
    cdef uint8_t* is_uniform = room.is_uniform
    room.n, room.missing = load_bins(fit, node, feature, room.sums, room.bins), NULL
    if bins[room.n - 1] == fit.dataset.feature_bins[feature].missing:
        room.n -= 1
        room.missing = room.sums + room.n * fit.objective.width
    cdef Py_ssize_t i, n = room.n
    for i in range(n):
        is_uniform[i] = ranges[bins[i]].low == ranges[bins[i]].high
    return room


cdef Py_ssize_t slice_candidates(
    Worker* worker, const Fit* fit, const Node* node, const Candidate* candidates, Py_ssize_t n,
    Groups** sliced,
) except -1 nogil:
    """Replace the candidates by finer groups, if the source finds that worth it. Count those."""
    cdef Piece* pieces = <Piece*>take(&worker.scratch, n * sizeof(Piece))
    cdef Py_ssize_t p, feature
    cdef double* slices
    cdef Py_ssize_t n_pieces = cut_into_pieces(candidates, n, PY_SSIZE_T_MAX, pieces)
    cdef Py_ssize_t n_slices = fit.source.sum_slices(worker, fit, node, pieces, n_pieces, &slices)
    if n_slices == 0:
        return 0
    cdef Groups* room = new_groups(worker, &fit.objective, MAX_BINS + 1)
    for p in range(n_pieces):
        feature = pieces[p].candidates.feature
        sliced[feature] = put_in_slices(
            worker, fit, load_groups(fit, node, feature, sliced, room), &pieces[p], slices, n_slices
        )
        slices += pieces[p].n_candidates * n_slices * (SLICE_SUMS + fit.objective.width)
    return n * n_slices


cdef Groups* put_in_slices(
    Worker* worker, const Fit* fit, const Groups* coarse, const Piece* piece, const double* slices,
    Py_ssize_t n_slices,
) except NULL nogil:
    """The coarse groups, with its slices in place of each that the piece would have to sort."""
    cdef const Objective* objective = &fit.objective
    cdef const Candidate* candidates = piece.candidates
    cdef Py_ssize_t i, s, c = 0, most = coarse.n + piece.n_candidates * n_slices
    cdef const double* one
    cdef Groups* fine = new_groups(worker, objective, most)
    fine.ranges = <Range*>take(&worker.scratch, most * sizeof(Range))
    for i in range(coarse.n):
        while c + 1 < piece.n_candidates and candidates[c].index < i:
            c += 1
        if candidates[c].index != i or candidates[c].n_to_sort == 0:
            append(
                objective, fine, coarse.bins[i], range_of(fit, candidates.feature, coarse, i),
                coarse.sums + i * objective.width,
            )
            continue
        for s in range(n_slices):
            one = slices + (c * n_slices + s) * (SLICE_SUMS + objective.width)
            if one[SLICE_SUMS + ROWS]:
                append(
                    objective, fine, coarse.bins[i], Range(one[SLICE_LOW], one[SLICE_HIGH]),
                    one + SLICE_SUMS,
                )
    if coarse.missing != NULL:
        fine.missing = fine.sums + fine.n * objective.width
        assign(objective, fine.missing, coarse.missing)
    return fine


cdef inline void append(
    const Objective* objective, Groups* groups, int32_t bin, Range values, const double* sums
) noexcept nogil:
    groups.bins[groups.n], groups.ranges[groups.n] = bin, values
    groups.is_uniform[groups.n] = values.low == values.high
    assign(objective, groups.sums + groups.n * objective.width, sums)
    groups.n += 1


cdef Py_ssize_t cut_into_pieces(
    const Candidate* candidates, Py_ssize_t n, Py_ssize_t most_rows, Piece* pieces
) noexcept nogil:
    """One piece per feature, unless that is too large. Then pieces overlap, to cover every edge."""
    cdef Py_ssize_t i, n_pieces = 0, n_rows = 0
    for i in range(n):
        if i == 0 or candidates[i].feature != candidates[i - 1].feature:
            pieces[n_pieces] = Piece(&candidates[i], 0, NULL, NULL)
            n_pieces, n_rows = n_pieces + 1, 0
        elif pieces[n_pieces - 1].n_candidates > 1 and n_rows + candidates[i].n_to_sort > most_rows:
            pieces[n_pieces] = Piece(&candidates[i - 1], 1, NULL, NULL)
            n_pieces, n_rows = n_pieces + 1, candidates[i - 1].n_to_sort
        pieces[n_pieces - 1].n_candidates += 1
        n_rows += candidates[i].n_to_sort
    return n_pieces
