"""The RowSource of rows that are in memory. Threads share a large node in blocks of rows."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memchr, memcpy, memmove

from cartcore._core.arena cimport Arena, take, take_ints, take_zeros
from cartcore._core.compiler cimport prefetch
from cartcore._core.costs cimport FEATURES_PER_TILE, PREFETCH_ROWS, READ_BLOCK
from cartcore._core.node cimport Node, Range, goes_left
from cartcore._core.partition cimport select
from cartcore._core.pool cimport Part, count_work, parallel_for, plan_parts
from cartcore._data.bin_mapper cimport MAX_BINS, has_bins
from cartcore._data.columns cimport gather_values
from cartcore._data.dataset cimport feature_at, ranges_of
from cartcore._data.row_store cimport copy_targets
from cartcore._search.histogram_building cimport build_histogram
from cartcore._search.levels cimport sum_levels_of_rows
from cartcore._search.tally cimport tally


cdef enum:
    LOOK_INSIDE = 2  # neither left nor right: the threshold falls inside the bin

# Which rows lie in candidate bins.
cdef struct Filtering:
    const Rows* rows
    Py_ssize_t row_stride
    Py_ssize_t n_tiles
    const int32_t* features  # a whole number of tiles; the spare ones want no bin
    const uint8_t* wants  # (features, MAX_BINS + 1)
    int32_t* kept  # each part writes from its own start
    Py_ssize_t* n_kept

cdef struct Gathering:
    const Fit* fit
    Rows candidates
    Piece* pieces

cdef struct Partitioning:
    const Fit* fit
    const Node* node
    uint8_t[MAX_BINS + 2] goes_right  # per bin
    int32_t* left  # each part writes from its own start
    int32_t* right
    Py_ssize_t* n_left  # per part; then, how many lie in the parts before it


cdef RowSource local_row_source() noexcept:
    return RowSource(
        context=NULL, tally=tally, build_histogram=build_histogram, sum_levels=sum_levels_of_rows,
        sum_slices=never_slice, gather=gather, partition=partition_by_bins,
    )


cdef Py_ssize_t never_slice(
    Worker* _worker, const Fit* _fit, const Node* _node, const Piece* _pieces, Py_ssize_t _n_pieces,
    double** _slices,
) except -1 nogil:
    return 0


cdef inline void prefetch_bin(
    const uint8_t* bins, Py_ssize_t stride, const int32_t* rows, Py_ssize_t i, Py_ssize_t n
) noexcept nogil:
    prefetch(bins + rows[min(i + PREFETCH_ROWS, n - 1)] * stride)


cdef int keep_candidate_rows(
    Worker* worker, const Fit* fit, Rows* rows, const Piece* pieces, Py_ssize_t n_pieces
) except -1 nogil:
    """Narrow the rows down to those that any of the pieces has to sort, in scratch memory."""
    cdef Py_ssize_t p, i, n = 0, most = n_pieces + FEATURES_PER_TILE
    cdef int32_t* features = <int32_t*>take_zeros(&worker.scratch, most * sizeof(int32_t))
    cdef uint8_t* wants = <uint8_t*>take_zeros(&worker.scratch, most * (MAX_BINS + 1))
    cdef bint sorts
    for p in range(n_pieces):
        features[n], sorts = pieces[p].candidates.feature, False
        for i in range(pieces[p].n_candidates):
            if pieces[p].candidates[i].n_to_sort:
                wants[n * (MAX_BINS + 1) + pieces[p].candidates[i].bin] = sorts = True
        n += sorts
    for i in range(n, most):
        features[i] = features[0]
    cdef Py_ssize_t n_parts = plan_parts(worker, rows.n, rows.n * (2 + n))
    cdef Filtering task = Filtering(
        rows=rows, row_stride=fit.dataset.n_features, features=features, wants=wants,
        n_tiles=(n + FEATURES_PER_TILE - 1) // FEATURES_PER_TILE,
        kept=take_ints(&worker.scratch, rows.n),
        n_kept=<Py_ssize_t*>take(&worker.scratch, n_parts * sizeof(Py_ssize_t)),
    )
    parallel_for(worker, filter_rows, &task, rows.n, n_parts)
    n = task.n_kept[0]
    for p in range(1, n_parts):
        memmove(task.kept + n, task.kept + rows.n * p // n_parts, task.n_kept[p] * sizeof(int32_t))
        n += task.n_kept[p]
    rows.numbers, rows.n = task.kept, n
    return 0


cdef int filter_rows(Worker* worker, void* context, Part part) except -1 nogil:
    cdef const Filtering* task = <Filtering*>context
    cdef const uint8_t* bins = task.rows.store.bins
    cdef const uint8_t* wants
    cdef const uint8_t* row
    cdef const int32_t* rows
    cdef uint8_t[READ_BLOCK] is_kept
    cdef Py_ssize_t[FEATURES_PER_TILE] features
    cdef Py_ssize_t i, k, t, n, start = part.start, n_kept = 0, stride = task.row_stride
    cdef uint8_t is_wanted
    while start < part.stop:
        rows, n = task.rows.numbers + start, min(READ_BLOCK, part.stop - start)
        for i in range(n):
            is_kept[i] = False
        for t in range(task.n_tiles):
            wants = task.wants + t * FEATURES_PER_TILE * (MAX_BINS + 1)
            for k in range(FEATURES_PER_TILE):
                features[k] = task.features[t * FEATURES_PER_TILE + k]
            for i in range(n):
                prefetch_bin(bins + features[0], stride, rows, i, part.stop - start)
                row, is_wanted = bins + rows[i] * stride, is_kept[i]
                for k in range(FEATURES_PER_TILE):
                    is_wanted |= wants[k * (MAX_BINS + 1) + row[features[k]]]
                is_kept[i] = is_wanted
        n_kept += select(rows, is_kept, n, True, task.kept + part.start + n_kept)
        count_work(worker, n * (1 + task.n_tiles))
        start += n
    task.n_kept[part.index] = n_kept
    return 0


cdef int gather(
    Worker* worker, const Fit* fit, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 nogil:
    """Few rows are candidates, so first keep those that any piece wants."""
    cdef Arena mark = worker.scratch
    cdef Gathering task = Gathering(fit, node.rows, pieces)
    keep_candidate_rows(worker, fit, &task.candidates, pieces, n_pieces)
    parallel_for(
        worker, gather_pieces, &task, n_pieces, plan_parts(worker, n_pieces, 16 * task.candidates.n)
    )
    worker.scratch = mark
    return 0


cdef int gather_pieces(Worker* worker, void* context, Part pieces) except -1 nogil:
    cdef const Gathering* task = <Gathering*>context
    cdef Arena mark = worker.scratch
    cdef const Piece* piece
    cdef Py_ssize_t p
    cdef Rows rows
    for p in range(pieces.start, pieces.stop):
        piece = &task.pieces[p]
        if piece.store.n == 0:
            continue
        rows = task.candidates
        if rows.n != piece.store.n or rows.store.counts != NULL:
            keep_candidate_rows(worker, task.fit, &rows, piece, 1)
        copy_targets(piece.store, &rows, task.fit.objective.n_outputs)
        gather_values(
            &task.fit.dataset.columns[piece.candidates.feature], rows.store.origin, rows.numbers,
            rows.n, piece.values,
        )
        worker.scratch = mark
    return 0


cdef Py_ssize_t partition_by_bins(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Put the rows that go left first, keeping their order, and count them."""
    cdef Py_ssize_t bin, part, feature = node.tree_node.feature, n = node.rows.n, n_left = 0
    cdef Py_ssize_t missing = fit.dataset.feature_bins[feature].missing
    cdef const Range* ranges = ranges_of(fit.dataset, feature)
    cdef Partitioning task
    for bin in range(missing):
        task.goes_right[bin] = not goes_left(node.tree_node, ranges[bin].low)
        if task.goes_right[bin] == goes_left(node.tree_node, ranges[bin].high):
            task.goes_right[bin] = LOOK_INSIDE
    task.goes_right[missing] = not node.tree_node.missing_left
    if not has_bins(&fit.dataset.columns[feature]):
        task.goes_right[0] = LOOK_INSIDE

    cdef Arena mark = worker.scratch
    cdef Py_ssize_t n_parts = plan_parts(worker, n, 4 * n)
    task.fit, task.node, task.right = fit, node, take_ints(&worker.scratch, n)
    task.left = node.rows.numbers if n_parts == 1 else take_ints(&worker.scratch, n)
    task.n_left = <Py_ssize_t*>take(&worker.scratch, (n_parts + 1) * sizeof(Py_ssize_t))
    parallel_for(worker, part_rows, &task, n, n_parts)
    for part in range(n_parts):
        task.n_left[part], n_left = n_left, n_left + task.n_left[part]
    task.n_left[n_parts] = node.n_left = n_left
    parallel_for(worker, place_rows, &task, n, n_parts)
    worker.scratch = mark
    return n_left


cdef int part_rows(Worker* worker, void* context, Part part) except -1 nogil:
    cdef const Partitioning* task = <Partitioning*>context
    cdef const Node* node = task.node
    cdef Py_ssize_t feature = node.tree_node.feature, stride = task.fit.dataset.n_features
    cdef Py_ssize_t i, n, start = part.start, n_left = 0, n_right = 0
    cdef const uint8_t* bins = node.rows.store.bins + feature
    cdef const int32_t* rows
    cdef uint8_t[READ_BLOCK] sides
    cdef uint8_t* unknown
    while start < part.stop:
        rows, n = node.rows.numbers + start, min(READ_BLOCK, part.stop - start)
        for i in range(n):
            prefetch_bin(bins, stride, rows, i, part.stop - start)
            sides[i] = task.goes_right[bins[rows[i] * stride]]
        unknown = <uint8_t*>memchr(sides, LOOK_INSIDE, n)
        while unknown != NULL:
            i = unknown - sides
            unknown[0] = not goes_left(
                node.tree_node, feature_at(task.fit.dataset, node.rows.store, feature, rows[i])
            )
            unknown = <uint8_t*>memchr(unknown, LOOK_INSIDE, n - i)
        n_right += select(rows, sides, n, True, task.right + part.start + n_right)
        n_left += select(rows, sides, n, False, task.left + part.start + n_left)
        count_work(worker, 2 * n)
        start += n
    task.n_left[part.index] = n_left
    return 0


cdef int place_rows(Worker* _worker, void* context, Part part) except -1 nogil:
    cdef const Partitioning* task = <Partitioning*>context
    cdef int32_t* rows = task.node.rows.numbers
    cdef Py_ssize_t left_before = task.n_left[part.index]
    cdef Py_ssize_t n_left = task.n_left[part.index + 1] - left_before
    if task.left != rows:
        memcpy(rows + left_before, task.left + part.start, n_left * sizeof(int32_t))
    memcpy(
        rows + task.node.n_left + (part.start - left_before), task.right + part.start,
        (part.stop - part.start - n_left) * sizeof(int32_t),
    )
    return 0
