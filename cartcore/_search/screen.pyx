"""The screen: rule out a large node's bins by their sums, then sort and scan only those left.

Where the signal is weak, whole bins rule little out. The node then cuts them into slices.
"""

from libc.math cimport log2
from libc.stdint cimport int32_t, uint8_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints
from cartcore._core.best_split cimport BestSplit, merge_best_splits, open_like
from cartcore._core.compiler cimport took
from cartcore._core.node cimport Entry, Increment, Range, Rows, Statistics, drop_feature
from cartcore._core.pool cimport Part, Worker, count_work, parallel_for, plan_parts
from cartcore._core.sort cimport sort_values
from cartcore._core.tuning cimport (
    BIN_OVERHEAD_CELLS, BLOCK_ROWS, CACHED_SORT_BITS, MAX_BATCH_ROWS, TIME_OF_A_CANDIDATE_ROW,
    TIME_OF_A_CELL, TIME_OF_A_SCREENED_FEATURE, TIME_TO_BUILD_HISTOGRAM, TIME_TO_COUNT,
    TIME_TO_SCAN, TIME_TO_SLICE, TIME_TO_SORT,
)
from cartcore._criteria.criterion cimport ROWS
from cartcore._data.dataset cimport new_row_store, ranges_of
from cartcore._search.bounds cimport (
    Bounding, Groups, bound_groups, bound_to_reach, room_for_groups, scan_candidates,
)
from cartcore._search.categorical cimport search_levels
from cartcore._search.fit cimport (
    Candidate, Piece, count_rows_to_sort, draws_features, is_categorical,
)
from cartcore._search.histogram cimport (
    count_cells, drop_histogram, ideal_slice_bits, load_bins, open_histogram,
)
from cartcore._splitter cimport prepare_scan


cdef struct Screening:
    const Search* search
    const Fit* fit
    Node* node
    Bounding bounding
    Piece* pieces  # of candidates, yet to be scanned
    Py_ssize_t n_pieces
    Py_ssize_t n_to_sort  # rows, in them all
    BestSplit* results  # of each thread's share of a batch


cdef inline bint must_screen(const Fit* fit, const Node* node) noexcept nogil:
    return node.rows.n > fit.limits.max_sorted_rows


cdef inline double count_depths_left(const Fit* fit, const Node* node) noexcept nogil:
    """Over which work that a subtree shares is taken to be spread."""
    return min(fit.limits.max_depth - node.depth, 4)


cdef double time_by_rows(const Fit* fit, const Node* node) noexcept nogil:
    """Of one feature at one depth. Rows that are presorted are sorted once for all depths."""
    cdef double n_depths = count_depths_left(fit, node)
    cdef double counted = <double>fit.dataset.n_few_valued / fit.dataset.n_features
    cdef double scanning = TIME_TO_SCAN * fit.objective.time_to_scan
    counted *= fit.objective.is_countable
    return node.rows.n * (
        counted * TIME_TO_COUNT
        + (1 - counted) * (scanning + TIME_TO_SORT / (1 if draws_features(fit) else n_depths))
    )


cdef double time_of_histogram(const Fit* fit, const Node* node, int slice_bits) noexcept nogil:
    """Of one feature: building its cells, and bounding them."""
    cdef double n_cells = <double>(fit.dataset.n_bins << slice_bits) / fit.dataset.n_features
    cdef double building = TIME_TO_BUILD_HISTOGRAM * (1 if draws_features(fit) else 0.5)
    return (
        node.rows.n * building * fit.objective.n_outputs * (2 if slice_bits else 1)
        + n_cells * (fit.objective.width + BIN_OVERHEAD_CELLS) * TIME_OF_A_CELL
        + TIME_OF_A_SCREENED_FEATURE
    )


cdef bint is_worth_screening(const Fit* fit, const Node* node) noexcept nogil:
    if node.is_by_rows or not fit.limits.screens:
        return False
    return must_screen(fit, node) or time_of_histogram(fit, node, 0) < time_by_rows(fit, node)


cdef double time_to_gather(const Screening* task) noexcept nogil:
    """Of finding, sorting and scanning the candidates' rows."""
    cdef double n_rows = task.node.rows.n
    return (
        TIME_OF_A_CANDIDATE_ROW * task.n_to_sort * (n_rows / task.node.stats.sums[ROWS])
        + task.n_pieces * TIME_TO_COUNT * n_rows
        + task.n_pieces * TIME_OF_A_SCREENED_FEATURE * task.fit.objective.width
    )


cdef bint is_worth_gathering(const Screening* task) noexcept nogil:
    """Whether sorting these candidates, and screening on, is quicker than a search by rows."""
    cdef const Fit* fit = task.fit
    cdef const Node* node = task.node
    cdef Py_ssize_t n_features = task.search.n_features
    cdef double cost = time_to_gather(task)
    if fit.limits.max_depth - node.depth > 1:
        cost += n_features * time_of_histogram(fit, node, node.slice_bits) / 2
    cdef double out_of_cache = max(1.0, (log2(node.rows.n) / CACHED_SORT_BITS) ** 2)
    return task.n_to_sort == 0 or cost < n_features * time_by_rows(fit, node) * out_of_cache


cdef bint try_slices(Screening* task) except -1 nogil:
    """If whole bins leave too many rows to sort, give the node a finer histogram to fill in."""
    cdef const Fit* fit = task.fit
    cdef Node* node = task.node
    cdef int slice_bits = ideal_slice_bits(fit, node.rows.n)
    cdef double cost = task.search.n_features * (
        time_of_histogram(fit, node, slice_bits) + TIME_TO_COUNT * node.rows.n
    )
    if node.rows.store.slice_bits == 0:  # the whole subtree will share the slices
        cost += node.varying.n * node.rows.n * TIME_TO_SLICE / count_depths_left(fit, node)
    if node.slice_bits or slice_bits == 0 or cost > time_to_gather(task):
        return False
    if node.rows.store.slice_bits == 0:
        fit.source.slice_bins(task.search.worker, fit, node, task.n_to_sort)
    if node.rows.store.slice_bits == 0:
        return False
    took("bins sliced")
    drop_histogram(task.search.worker, node)
    node.slice_bits = min(slice_bits, node.rows.store.slice_bits)
    return True


cdef Outcome screen(const Search* search, const Fit* fit, Node* node) except FAILED nogil:
    cdef Worker* worker = search.worker
    cdef Screening task
    cdef Py_ssize_t i
    if node.histogram == NULL:
        open_histogram(worker, fit, node)
        fit.source.build_histogram(worker, fit, node, search.features, search.n_features)
    for i in range(search.n_features):
        if is_categorical(fit, search.features[i]):
            search_levels(search, fit, node, search.features[i])
    task.search, task.fit, task.node = search, fit, node
    find_candidates(&task)
    if try_slices(&task):
        return SLICED
    if not (must_screen(fit, node) or is_worth_gathering(&task)):
        took("screen given up")
        return GIVEN_UP
    search.best.floor = bound_to_reach(&task.bounding)
    while task.n_pieces:
        i = scan_batch(&task)
        task.pieces, task.n_pieces = task.pieces + i, task.n_pieces - i
    return SEARCHED


cdef int load_groups(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, Groups* groups
) except -1 nogil:
    """The feature's cells that hold rows, in scratch memory, with room for their tree of sums."""
    cdef Py_ssize_t most = count_cells(fit, node, feature) + 2
    groups.sums = take_doubles(&worker.scratch, room_for_groups(&fit.objective, most))
    groups.cells, groups.missing = take_ints(&worker.scratch, most), NULL
    groups.n = load_bins(fit, node, feature, groups.sums, groups.cells)
    if groups.cells[groups.n - 1] >> node.slice_bits == fit.dataset.feature_bins[feature].missing:
        groups.n -= 1
        groups.missing = groups.sums + groups.n * fit.objective.width
    return 0


cdef inline Range range_of(
    const Fit* fit, const Node* node, Py_ssize_t feature, Py_ssize_t cell
) noexcept nogil:
    """The cell's one value, or else a range that shows it to have several."""
    cdef Range seen = ranges_of(fit.dataset, feature)[cell >> node.slice_bits]
    if node.slice_bits == 0 or seen.low == seen.high:
        return seen
    cdef int n_dropped_bits = node.rows.store.slice_bits - node.slice_bits
    cdef Py_ssize_t i, first = fit.dataset.feature_bins[feature].offset << node.slice_bits
    cdef const Range* slices = node.rows.store.slice_ranges + ((first + cell) << n_dropped_bits)
    seen = slices[0]
    for i in range(1, 1 << n_dropped_bits):
        if seen.low < seen.high:
            break
        seen = Range(min(seen.low, slices[i].low), max(seen.high, slices[i].high))
    return seen


cdef int find_candidates(Screening* task) except -1 nogil:
    """Bound the numeric features, and keep the cells that reach the best edge of them all."""
    cdef const Fit* fit = task.fit
    cdef const Search* search = task.search
    cdef Worker* worker = search.worker
    cdef Py_ssize_t i, j, n = 0, n_kept = 0
    cdef Candidate* found = <Candidate*>take(
        &worker.scratch, (fit.dataset.n_bins << task.node.slice_bits) * sizeof(Candidate)
    )
    task.bounding.search, task.bounding.best = search, search.best.greatest
    for j in range(search.n_features):
        if not is_categorical(fit, search.features[j]):
            n += bound_feature(task, search.features[j], found + n)
    task.n_to_sort = 0
    for i in range(n):
        if found[i].bound >= bound_to_reach(&task.bounding):
            found[n_kept], n_kept = found[i], n_kept + 1
            task.n_to_sort += found[i].n_to_sort
    task.pieces = <Piece*>take(&worker.scratch, n_kept * sizeof(Piece))
    task.n_pieces = cut_into_pieces(found, n_kept, batch_rows(task.node), task.pieces)
    return 0


cdef Py_ssize_t bound_feature(
    Screening* task, Py_ssize_t feature, Candidate* found
) except -1 nogil:
    """List the cells that reach the best edge so far, and count them."""
    cdef Worker* worker = task.search.worker
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t i, n = 0, width = task.fit.objective.width
    cdef Groups groups
    cdef Range values
    load_groups(worker, task.fit, task.node, feature, &groups)
    cdef double* bounds = take_doubles(&worker.scratch, groups.n)
    groups.is_uniform = <uint8_t*>take(&worker.scratch, groups.n)
    cdef const Range* bins = ranges_of(task.fit.dataset, feature)
    cdef const int32_t* cells = groups.cells
    cdef uint8_t* is_uniform = groups.is_uniform
    cdef bint is_sliced = task.node.slice_bits
    for i in range(groups.n):
        values = range_of(task.fit, task.node, feature, cells[i]) if is_sliced else bins[cells[i]]
        is_uniform[i] = values.low == values.high
    if groups.n == 0 or (groups.n == 1 and groups.is_uniform[0] and groups.missing == NULL):
        drop_feature(&task.node.varying, feature)
        groups.n = 0
    else:
        task.bounding.feature = feature
        bound_groups(&task.bounding, &groups, bounds)
    cdef double to_reach = bound_to_reach(&task.bounding)
    for i in range(groups.n):
        if bounds[i] >= to_reach:
            found[n] = Candidate(
                bound=bounds[i], value=range_of(task.fit, task.node, feature, groups.cells[i]).low,
                feature=feature, index=i, cell=groups.cells[i],
                n_to_sort=0 if groups.is_uniform[i] else <int32_t>groups.sums[i * width + ROWS],
            )
            n += 1
    worker.scratch = mark
    count_work(worker, 8 * groups.n * width)
    return n


cdef inline Py_ssize_t batch_rows(const Node* node) noexcept nogil:
    """How many candidate rows may be in memory at once."""
    return min(node.rows.n // 4 + BLOCK_ROWS, MAX_BATCH_ROWS)


cdef Py_ssize_t scan_batch(Screening* task) except -1 nogil:
    """Gather and scan as many of the pieces as fit in memory together, and count them."""
    cdef Worker* worker = task.search.worker
    cdef const Node* node = task.node
    cdef Arena mark = worker.scratch
    cdef Piece* pieces = task.pieces
    cdef Py_ssize_t n_rows, part, n = 0, n_in_batch = 0
    while n < task.n_pieces and n_in_batch < batch_rows(node):
        n_rows = min(count_rows_to_sort(&pieces[n]), node.rows.n)
        pieces[n].store = new_row_store(
            &worker.scratch, node.rows.store, n_rows, task.fit.objective.n_outputs
        )
        pieces[n].values = take_doubles(&worker.scratch, n_rows)
        n, n_in_batch = n + 1, n_in_batch + n_rows
    if n_in_batch:
        task.fit.source.gather(worker, task.fit, node, pieces, n)
    cdef Py_ssize_t n_parts = plan_parts(worker, n, 32 * n_in_batch)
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
    cdef Groups groups
    load_groups(worker, task.fit, task.node, piece.candidates.feature, &groups)
    scan_candidates(&search, &groups, piece.candidates, piece.n_candidates, entries, values)
    worker.scratch = mark
    return 0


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
