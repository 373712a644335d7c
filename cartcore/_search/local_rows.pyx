"""The RowSource of rows that are in memory. Threads share a large node in blocks of rows."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memchr, memcpy, memmove, memset

from cartcore._core.arena cimport Arena, take, take_ints
from cartcore._core.costs cimport READ_BLOCK
from cartcore._core.node cimport Node, Range, bins_of, goes_left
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
    const int32_t* rows
    const uint8_t* bins
    uint8_t[MAX_BINS + 1] is_wanted  # per bin
    int32_t* kept  # each part writes from its own start
    Py_ssize_t* n_kept

cdef struct Gathering:
    const Fit* fit
    const Node* node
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


cdef inline void look_up_bins(
    const uint8_t* table, const uint8_t* bins, const int32_t* rows, Py_ssize_t n, uint8_t* flags
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        flags[i] = table[bins[rows[i]]]


cdef int keep_candidate_rows(Worker* worker, Rows* rows, const Piece* piece) except -1 nogil:
    """Narrow the rows down to those that the piece has to sort, in scratch memory."""
    cdef Py_ssize_t i, n, n_parts = plan_parts(worker, rows.n, 2 * rows.n)
    cdef Filtering task
    memset(task.is_wanted, False, sizeof(task.is_wanted))
    for i in range(piece.n_candidates):
        task.is_wanted[piece.candidates[i].bin] |= piece.candidates[i].n_to_sort > 0
    task.rows, task.bins = rows.numbers, bins_of(rows.store, piece.candidates.feature)
    task.kept = take_ints(&worker.scratch, rows.n)
    task.n_kept = <Py_ssize_t*>take(&worker.scratch, n_parts * sizeof(Py_ssize_t))
    parallel_for(worker, filter_rows, &task, rows.n, n_parts)
    n = task.n_kept[0]
    for i in range(1, n_parts):
        memmove(task.kept + n, task.kept + rows.n * i // n_parts, task.n_kept[i] * sizeof(int32_t))
        n += task.n_kept[i]
    rows.numbers, rows.n = task.kept, n
    return 0


cdef int filter_rows(Worker* worker, void* context, Part part) except -1 nogil:
    cdef const Filtering* task = <Filtering*>context
    cdef uint8_t[READ_BLOCK] is_kept
    cdef Py_ssize_t n, start = part.start, n_kept = 0
    while start < part.stop:
        n = min(READ_BLOCK, part.stop - start)
        look_up_bins(task.is_wanted, task.bins, task.rows + start, n, is_kept)
        n_kept += select(task.rows + start, is_kept, n, True, task.kept + part.start + n_kept)
        count_work(worker, n)
        start += n
    task.n_kept[part.index] = n_kept
    return 0


cdef int gather(
    Worker* worker, const Fit* fit, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 nogil:
    cdef Gathering task = Gathering(fit, node, pieces)
    cdef Py_ssize_t n_parts = plan_parts(worker, n_pieces, 2 * n_pieces * node.rows.n)
    return parallel_for(worker, gather_pieces, &task, n_pieces, n_parts)


cdef int gather_pieces(Worker* worker, void* context, Part pieces) except -1 nogil:
    cdef const Gathering* task = <Gathering*>context
    cdef Arena mark = worker.scratch
    cdef const Piece* piece
    cdef Py_ssize_t p
    cdef Rows rows
    for p in range(pieces.start, pieces.stop):
        piece, rows = &task.pieces[p], task.node.rows
        if piece.store.n == 0:
            continue
        keep_candidate_rows(worker, &rows, piece)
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
    cdef Py_ssize_t feature = node.tree_node.feature
    cdef Py_ssize_t i, n, start = part.start, n_left = 0, n_right = 0
    cdef const uint8_t* bins = bins_of(node.rows.store, feature)
    cdef const int32_t* rows
    cdef uint8_t[READ_BLOCK] sides
    cdef uint8_t* unknown
    while start < part.stop:
        rows, n = node.rows.numbers + start, min(READ_BLOCK, part.stop - start)
        look_up_bins(task.goes_right, bins, rows, n, sides)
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
