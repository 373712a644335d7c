"""The RowSource of rows that are in memory. Threads share a large node in blocks of rows."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memchr, memcpy

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.compiler cimport prefetch
from cartcore._core.node cimport (
    MAX_SLICE_BITS, Range, RowStore, Statistics, bins_of, cell_of, goes_left, slices_of, widen,
)
from cartcore._core.partition cimport select
from cartcore._core.pool cimport Part, count_work, parallel_for, plan_parts
from cartcore._core.tuning cimport BLOCK_ROWS, READ_BLOCK, SCREENED_ROWS_APART
from cartcore._criteria.criterion cimport PLAIN_SUM_ROWS, Objective, add_block, clear, sum_rows
from cartcore._data.columns cimport gather_values
from cartcore._data.dataset cimport (
    MAX_BINS, DatasetView, copy_targets, feature_at, has_bins, ranges_of, renumber_rows,
)
from cartcore._data.slices cimport write_slices
from cartcore._search.fit cimport Candidate, count_rows_to_sort
from cartcore._search.histogram cimport build_histogram, count_cells, ideal_slice_bits
from cartcore._search.levels cimport sum_levels_of_rows


cdef enum:
    LOOK_INSIDE = 2  # neither left nor right: the threshold falls inside the bin

# Which of one feature's cells are candidates, and the rows that have been found in them.
cdef struct Sieve:
    Py_ssize_t feature
    uint8_t[MAX_BINS + 1] has_wanted_cell  # per bin
    uint8_t* is_wanted  # per cell
    Rows* kept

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

cdef struct Tallying:
    const Objective* objective
    const Rows* rows
    Statistics* blocks


cdef RowSource local_row_source() noexcept:
    return RowSource(
        context=NULL, tally=tally, build_histogram=build_histogram, sum_levels=sum_levels_of_rows,
        slice_bins=slice_bins, gather=gather, partition=partition_by_bins,
    )


cdef inline void look_up_bins(
    const uint8_t* table, const uint8_t* bins, const int32_t* rows, Py_ssize_t n, uint8_t* flags
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        flags[i] = table[bins[rows[i]]]


cdef int slice_bins(
    Worker* worker, const Fit* fit, Node* node, Py_ssize_t _n_to_sort
) except -1 nogil:
    """Only the node's own rows are sliced, so it takes a store of its own."""
    cdef const DatasetView* dataset = fit.dataset
    cdef RowStore* store = <RowStore*>take(&worker.scratch, sizeof(RowStore))
    cdef int slice_bits = ideal_slice_bits(fit, node.rows.n)
    if node.rows.n * SCREENED_ROWS_APART <= node.rows.store.n:
        renumber_rows(worker, dataset, &node.rows, fit.objective.n_outputs, True)
    store[0], node.rows.store = node.rows.store[0], store
    store.slices = <uint8_t*>take(&worker.scratch, dataset.n_features * store.n)
    store.slice_ranges = <Range*>take(
        &worker.scratch, (dataset.n_bins << slice_bits) * sizeof(Range)
    )
    store.slice_bits = slice_bits
    return write_slices(worker, dataset, &node.rows)


cdef int keep_candidate_rows(
    Worker* worker, const Fit* fit, const Node* node, const Piece* pieces, Py_ssize_t n_pieces,
    Rows* kept,
) except -1 nogil:
    """List, in scratch memory, those of the node's rows that each piece has to sort."""
    cdef Sieve* sieves = <Sieve*>take_zeros(&worker.scratch, n_pieces * sizeof(Sieve))
    cdef Sieve* sieve
    cdef const Candidate* candidate
    cdef Py_ssize_t i, p, n, n_sieves = 0, start = 0, spare = min(BLOCK_ROWS, node.rows.n)
    for p in range(n_pieces):
        n = min(count_rows_to_sort(&pieces[p]), node.rows.n)
        kept[p] = Rows(node.rows.store, take_ints(&worker.scratch, n + spare), 0)
        sieve, n_sieves = &sieves[n_sieves], n_sieves + (n > 0)
        sieve.feature, sieve.kept = pieces[p].candidates.feature, &kept[p]
        n = count_cells(fit, node, sieve.feature)
        sieve.is_wanted = <uint8_t*>take_zeros(&worker.scratch, n)
        for i in range(pieces[p].n_candidates):
            candidate = &pieces[p].candidates[i]
            if candidate.n_to_sort:
                sieve.is_wanted[candidate.cell] = True
                sieve.has_wanted_cell[candidate.cell >> node.slice_bits] = True
    cdef int32_t* starts = take_ints(&worker.scratch, spare // 8 + 1)
    cdef Rows block
    while start < node.rows.n:  # a block of rows stays in cache for all the pieces
        n = min(BLOCK_ROWS, node.rows.n - start)
        block, start = Rows(node.rows.store, node.rows.numbers + start, n), start + n
        for p in range(n_sieves):
            sieves[p].kept.n += sift(&sieves[p], block, node.slice_bits, starts)
        count_work(worker, n * n_sieves)
    return 0


cdef inline Py_ssize_t sift(
    const Sieve* sieve, Rows rows, int slice_bits, int32_t* starts
) noexcept nogil:
    """Few rows are wanted. So narrow them down eight at a time, then by bins, then by slices."""
    cdef const uint8_t* bins = bins_of(rows.store, sieve.feature)
    cdef const uint8_t* slices = slices_of(rows.store, sieve.feature) if slice_bits else NULL
    cdef const uint8_t* has_wanted_cell = sieve.has_wanted_cell
    cdef int32_t* kept = sieve.kept.numbers + sieve.kept.n
    cdef Py_ssize_t i, k, row, n_starts = 0, n = 0, n_kept = 0
    cdef uint8_t is_any_wanted
    for i in range(0, rows.n - 7, 8):
        is_any_wanted = False
        for k in range(8):
            is_any_wanted |= has_wanted_cell[bins[rows.numbers[i + k]]]
        starts[n_starts], n_starts = i, n_starts + is_any_wanted
    for i in range(n_starts):
        for k in range(8):
            kept[n] = row = rows.numbers[starts[i] + k]
            n += has_wanted_cell[bins[row]]
        if slice_bits:
            prefetch(slices + row)
    for i in range(rows.n - rows.n % 8, rows.n):
        kept[n] = row = rows.numbers[i]
        n += has_wanted_cell[bins[row]]
    if slice_bits == 0:
        return n
    for i in range(n):
        kept[n_kept] = row = kept[i]
        n_kept += sieve.is_wanted[cell_of(bins[row], slices[row], MAX_SLICE_BITS - slice_bits)]
    return n_kept


cdef int gather(
    Worker* worker, const Fit* fit, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 nogil:
    cdef Gathering task = Gathering(fit, node, pieces)
    cdef Py_ssize_t n_parts = plan_parts(worker, n_pieces, 2 * n_pieces * node.rows.n)
    return parallel_for(worker, gather_pieces, &task, n_pieces, n_parts)


cdef int gather_pieces(Worker* worker, void* context, Part part) except -1 nogil:
    cdef const Gathering* task = <Gathering*>context
    cdef Arena mark = worker.scratch
    cdef const Piece* pieces = task.pieces + part.start
    cdef Py_ssize_t p, n_pieces = part.stop - part.start
    cdef Rows* kept = <Rows*>take(&worker.scratch, n_pieces * sizeof(Rows))
    keep_candidate_rows(worker, task.fit, task.node, pieces, n_pieces, kept)
    for p in range(n_pieces):
        assert kept[p].n <= pieces[p].store.n, "a candidate holds more rows than its histogram says"
        copy_targets(pieces[p].store, &kept[p], task.fit.objective.n_outputs)
        gather_values(
            &task.fit.dataset.columns[pieces[p].candidates.feature], kept[p].store.origin,
            kept[p].numbers, kept[p].n, pieces[p].values,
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


cdef int tally(Worker* worker, const Fit* fit, Node* node, bint is_first) except -1 nogil:
    """Fixed blocks are added up in order, so the sums have the same bits on any threads."""
    cdef const Objective* objective = &fit.objective
    cdef Statistics* stats = &node.stats
    cdef const RowStore* store = node.rows.store
    cdef Py_ssize_t i, output, n_outputs = objective.n_outputs, width = objective.width
    if is_first:  # one of its own targets is near enough to the node's mean
        for output in range(n_outputs):
            stats.centre[output] = 0
            if store.y != NULL:
                stats.centre[output] = store.y[node.rows.numbers[0] * n_outputs + output]
                stats.centre[output] *= stats.scale
    if node.rows.n <= PLAIN_SUM_ROWS:  # so few rows need no spare sums
        tally_rows(objective, stats, store, node.rows.numbers, node.rows.n, NULL)
        return 0

    cdef Arena mark = worker.scratch
    cdef Py_ssize_t n_blocks = (node.rows.n + BLOCK_ROWS - 1) // BLOCK_ROWS
    cdef Statistics* blocks = <Statistics*>take(&worker.scratch, n_blocks * sizeof(Statistics))
    cdef double* carry = <double*>take_zeros(&worker.scratch, width * sizeof(double))
    for i in range(n_blocks):
        blocks[i] = stats[0]
        if i:
            blocks[i].sums = take_doubles(&worker.scratch, width + 2 * n_outputs)
            blocks[i].low = blocks[i].sums + width
            blocks[i].high = blocks[i].low + n_outputs
    cdef Tallying task = Tallying(objective, &node.rows, blocks)
    parallel_for(
        worker, tally_blocks, &task, n_blocks, plan_parts(worker, n_blocks, 4 * node.rows.n)
    )
    stats[0] = blocks[0]
    for i in range(1, n_blocks):
        add_block(objective, stats, stats.sums, carry, blocks[i].sums)
        stats.lightest = min(stats.lightest, blocks[i].lightest)
        stats.heaviest = max(stats.heaviest, blocks[i].heaviest)
        if store.y != NULL:
            for output in range(n_outputs):
                stats.low[output] = min(stats.low[output], blocks[i].low[output])
                stats.high[output] = max(stats.high[output], blocks[i].high[output])
    worker.scratch = mark
    return 0


cdef int tally_blocks(Worker* worker, void* context, Part blocks) except -1 nogil:
    cdef const Tallying* task = <Tallying*>context
    cdef Arena mark = worker.scratch
    cdef double* spare = take_doubles(&worker.scratch, 2 * task.objective.width)
    cdef Py_ssize_t i, n
    for i in range(blocks.start, blocks.stop):
        n = min(BLOCK_ROWS, task.rows.n - i * BLOCK_ROWS)
        tally_rows(
            task.objective, &task.blocks[i], task.rows.store,
            task.rows.numbers + i * BLOCK_ROWS, n, spare,
        )
        count_work(worker, n * task.objective.n_outputs)
    worker.scratch = mark
    return 0


cdef inline void tally_rows(
    const Objective* objective, Statistics* stats, const RowStore* store, const int32_t* rows,
    Py_ssize_t n, double* spare,
) noexcept nogil:
    cdef Py_ssize_t i, output, n_outputs = objective.n_outputs
    cdef const double* y
    cdef Range seen
    if objective.has_exact_sums:
        clear(objective, stats.sums)
        objective.criterion.add_rows(objective, stats, store, rows, 1, n, stats.sums)
    else:
        sum_rows(objective, stats, store, rows, 1, n, stats.sums, spare)
    if store.weights != NULL:
        seen = range_at(store.weights, rows, n)
        stats.lightest, stats.heaviest = seen.low, seen.high
    if store.y == NULL:
        return
    if n_outputs == 1:
        seen = range_at(store.y, rows, n)
        stats.low[0], stats.high[0] = seen.low, seen.high
        return
    for output in range(n_outputs):
        stats.low[output], stats.high[output] = INFINITY, -INFINITY
    for i in range(n):
        y = store.y + rows[i] * n_outputs
        for output in range(n_outputs):
            stats.low[output] = min(stats.low[output], y[output])
            stats.high[output] = max(stats.high[output], y[output])


cdef inline Range range_at(const double* values, const int32_t* rows, Py_ssize_t n) noexcept nogil:
    cdef Range seen = Range(INFINITY, -INFINITY)
    cdef Py_ssize_t i
    for i in range(n):
        widen(&seen, values[rows[i]])
    return seen
