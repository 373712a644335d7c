"""The RowSource of rows that are in memory. Threads share a large node in blocks of rows."""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memchr, memcpy, memmove, memset

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.node cimport (
    MAX_SLICE_BITS, Range, RowStore, Statistics, bins_of, cell_of, goes_left, slices_of, widen,
)
from cartcore._core.partition cimport select
from cartcore._core.pool cimport Part, count_work, parallel_for, plan_parts
from cartcore._core.tuning cimport BINNING_BLOCK, BLOCK_ROWS, READ_BLOCK, SCREENED_ROWS_APART
from cartcore._criteria.criterion cimport PLAIN_SUM_ROWS, Objective, add_block, clear, sum_rows
from cartcore._data.columns cimport gather_values
from cartcore._data.dataset cimport (
    MAX_BINS, copy_targets, feature_at, has_bins, ranges_of, renumber_rows,
)
from cartcore._search.histogram cimport build_histogram, count_cells, ideal_slice_bits
from cartcore._search.levels cimport sum_levels_of_rows


cdef enum:
    LOOK_INSIDE = 2  # neither left nor right: the threshold falls inside the bin

# Which rows lie in candidate cells.
cdef struct Filtering:
    const Node* node
    Py_ssize_t feature
    uint8_t[MAX_BINS + 1] has_wanted_cell  # per bin
    const uint8_t* is_wanted  # per cell
    int32_t* kept  # each part writes from its own start
    Py_ssize_t* n_kept

# How a value finds its slice within one bin.
cdef struct Ruler:
    double origin
    double scale
    int tail  # -1 or 1 if the bin has no lower or upper end; else 0

cdef struct Slicing:
    const DatasetView* dataset
    const Rows* rows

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


cdef int write_slices(Worker* worker, const DatasetView* dataset, const Rows* rows) except -1 nogil:
    """Fill in the store's slices for these rows, and the slices' ranges."""
    cdef Slicing task = Slicing(dataset, rows)
    cdef Py_ssize_t n = dataset.n_features
    return parallel_for(worker, slice_features, &task, n, plan_parts(worker, n, 2 * n * rows.n))


cdef int slice_features(Worker* worker, void* context, Part features) except -1 nogil:
    cdef const DatasetView* dataset = (<Slicing*>context).dataset
    cdef Rows rows = (<Slicing*>context).rows[0]
    cdef const RowStore* store = rows.store
    cdef Arena mark = worker.scratch
    cdef int bits = store.slice_bits
    cdef Range* ranges = <Range*>store.slice_ranges
    cdef uint8_t* is_mixed = <uint8_t*>take_zeros(&worker.scratch, dataset.n_bins << bits)
    cdef Ruler* rulers = <Ruler*>take(&worker.scratch, dataset.n_bins * sizeof(Ruler))
    cdef double[BINNING_BLOCK] values
    cdef double n_slices = 1 << bits
    cdef Py_ssize_t i, j, n, row, bin, cell, slice, offset, start = 0
    cdef const uint8_t* bins
    cdef uint8_t* slices
    for j in range(features.start, features.stop):
        offset = dataset.feature_bins[j].offset
        for bin in range(dataset.feature_bins[j].missing + 1):
            rulers[offset + bin] = ruler_of(dataset, j, bin, n_slices)
            for cell in range((offset + bin) << bits, (offset + bin + 1) << bits):
                ranges[cell] = Range(INFINITY, -INFINITY)
    while start < rows.n:
        n = min(BINNING_BLOCK, rows.n - start)
        for j in range(features.start, features.stop):
            offset, bins = dataset.feature_bins[j].offset, bins_of(store, j)
            slices = <uint8_t*>slices_of(store, j)
            gather_values(&dataset.columns[j], store.origin, rows.numbers + start, n, values)
            for i in range(n):
                row = rows.numbers[start + i]
                bin = offset + bins[row]
                slice = slice_of(&rulers[bin], values[i], n_slices)
                slices[row], cell = slice << (MAX_SLICE_BITS - bits), (bin << bits) + slice
                if not is_mixed[cell]:  # two values are enough to know, and spare the larger table
                    widen(&ranges[cell], values[i])
                    is_mixed[cell] = ranges[cell].low < ranges[cell].high
            count_work(worker, n)
        start += n
    worker.scratch = mark
    return 0


cdef Ruler ruler_of(
    const DatasetView* dataset, Py_ssize_t feature, Py_ssize_t bin, double n_slices
) noexcept nogil:
    """A bin without an end is measured in widths of its neighbour."""
    cdef const Range* own = ranges_of(dataset, feature) + bin
    cdef Ruler tail = Ruler(0, 0, 0)
    if own.low == -INFINITY and bin + 1 < dataset.feature_bins[feature].missing:
        tail = Ruler(own.high, 1 / (own[1].high - own.high), -1)
    elif own.high == INFINITY and bin > 0:
        tail = Ruler(own.low, 1 / (own.low - own[-1].low), 1)
    if 0 < tail.scale < INFINITY:
        return tail
    return Ruler(own.low, n_slices / (own.high - own.low), 0)


cdef inline Py_ssize_t slice_of(const Ruler* ruler, double value, double n_slices) noexcept nogil:
    """Slices are of one width, but in a tail they widen outwards: 1 / (1 + distance) is even."""
    cdef double place = (value - ruler.origin) * ruler.scale
    if ruler.tail:
        place = n_slices / (1 + fabs(place))
        place = place if ruler.tail < 0 else n_slices - place
    place = place if place > 0 else 0  # NaN fails this too
    return <Py_ssize_t>(place if place < n_slices - 1 else n_slices - 1)


cdef int keep_candidate_rows(
    Worker* worker, const Fit* fit, const Node* node, const Piece* piece, Rows* rows
) except -1 nogil:
    """List, in scratch memory, those of the node's rows that the piece has to sort."""
    cdef Py_ssize_t i, n, n_parts = plan_parts(worker, node.rows.n, node.rows.n)
    cdef Filtering task
    task.node, task.feature = node, piece.candidates.feature
    cdef uint8_t* is_wanted = <uint8_t*>take_zeros(
        &worker.scratch, count_cells(fit, node, task.feature)
    )
    memset(task.has_wanted_cell, False, sizeof(task.has_wanted_cell))
    for i in range(piece.n_candidates):
        if piece.candidates[i].n_to_sort:
            is_wanted[piece.candidates[i].cell] = True
            task.has_wanted_cell[piece.candidates[i].cell >> node.slice_bits] = True
    task.is_wanted, task.kept = is_wanted, take_ints(&worker.scratch, node.rows.n)
    task.n_kept = <Py_ssize_t*>take(&worker.scratch, n_parts * sizeof(Py_ssize_t))
    parallel_for(worker, filter_rows, &task, node.rows.n, n_parts)
    n = task.n_kept[0]
    for i in range(1, n_parts):
        memmove(
            task.kept + n, task.kept + node.rows.n * i // n_parts, task.n_kept[i] * sizeof(int32_t)
        )
        n += task.n_kept[i]
    rows[0] = Rows(node.rows.store, task.kept, n)
    return 0


cdef int filter_rows(Worker* worker, void* context, Part part) except -1 nogil:
    """By their bins first. Few rows are wanted, so eight at a time can usually be passed over."""
    cdef const Filtering* task = <Filtering*>context
    cdef const RowStore* store = task.node.rows.store
    cdef const int32_t* rows = task.node.rows.numbers
    cdef const uint8_t* bins = bins_of(store, task.feature)
    cdef const uint8_t* has_wanted_cell = task.has_wanted_cell
    cdef int32_t* kept = task.kept + part.start
    cdef Py_ssize_t i, k, row, start, n = 0, n_kept = 0
    cdef uint8_t is_any_wanted
    for start in range(part.start, part.stop, 8):
        is_any_wanted = start + 8 > part.stop
        if not is_any_wanted:
            for k in range(8):
                is_any_wanted |= has_wanted_cell[bins[rows[start + k]]]
        if is_any_wanted:
            for i in range(start, min(start + 8, part.stop)):
                kept[n] = row = rows[i]
                n += has_wanted_cell[bins[row]]
    cdef int n_dropped_bits = MAX_SLICE_BITS - task.node.slice_bits
    if task.node.slice_bits:
        for i in range(n):
            kept[n_kept] = row = kept[i]
            n_kept += task.is_wanted[
                cell_of(bins[row], slices_of(store, task.feature)[row], n_dropped_bits)
            ]
        n = n_kept
    task.n_kept[part.index] = n
    return count_work(worker, part.stop - part.start)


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
        piece = &task.pieces[p]
        if piece.store.n == 0:
            continue
        keep_candidate_rows(worker, task.fit, task.node, piece, &rows)
        assert rows.n <= piece.store.n, "a candidate holds more rows than its histogram says"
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
