"""A node's sums per bin, for every feature: from its rows, or from its parent's less its sibling's.

Fixed blocks of rows are summed apart, by any threads, and then added up in order. So the sums have
the same bits on any number of threads.
"""

from libc.string cimport memset

from cartcore._core.arena cimport Arena, borrow, take, take_zeros
from cartcore._core.compiler cimport took
from cartcore._core.node cimport Rows, bins_of, list_features, slices_of
from cartcore._core.pool cimport Part, parallel_for, plan_parts
from cartcore._core.tuning cimport (
    CACHED_CELL_BYTES, FEATURES_PER_PASS, FEATURES_PER_TILE, MAX_BLOCK_CELL_BYTES,
)
from cartcore._criteria.cells cimport (
    add_block_cells, add_to_cells, block_cell_size, can_subtract_cells, open_cells, rows_per_block,
    subtract_cells,
)
from cartcore._criteria.criterion cimport Objective
from cartcore._criteria.tiles cimport Tile
from cartcore._search.fit cimport draws_features


cdef struct Building:
    const Fit* fit
    const Node* node
    const int32_t* features
    Py_ssize_t n_features
    Py_ssize_t pass_size  # the features that one pass over a block adds to
    Py_ssize_t n_passes
    Py_ssize_t block_rows
    Py_ssize_t first_block  # the blocks that are being summed
    Py_ssize_t n_blocks
    char* block_cells  # NULL if the one block is summed in the histogram itself
    size_t* offsets  # where each feature's cells begin in a block's, and the end


cdef int open_histogram(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Give the node a histogram, with its cells yet to be filled in."""
    worker.histograms[node.slice_bits].item_size = histogram_size(fit, node.slice_bits)
    node.histogram = <Histogram*>borrow(&worker.histograms[node.slice_bits], &worker.kept)
    open_cells(&fit.objective, node)
    return 0


cdef int hand_down_histogram(
    Worker* worker, const Fit* fit, Node* parent, Node* small, Node* large
) except -1 nogil:
    """Where that is precise, build only the smaller child's, and leave the larger the rest."""
    if draws_features(fit):  # the children draw features that the parent never summed
        return 0
    if parent.slice_bits > large.slice_bits + 1:  # the cells have become too many
        return 0
    if not can_subtract_cells(&fit.objective, parent, small, large):
        return 0
    cdef int own_bits = small.slice_bits
    small.slice_bits = large.slice_bits = parent.slice_bits
    cdef Arena mark = worker.scratch
    cdef const int32_t* features = list_features(&worker.scratch, &parent.varying)
    cdef Py_ssize_t j
    took("histogram by subtraction")
    open_histogram(worker, fit, small)
    fit.source.build_histogram(worker, fit, small, features, parent.varying.n)
    large.histogram, parent.histogram = parent.histogram, NULL
    for j in range(parent.varying.n):
        subtract_cells(
            &fit.objective, cells_of(fit, large, features[j]), cells_of(fit, small, features[j]),
            count_cells(fit, large, features[j]), parent, small, large,
        )
    if small.slice_bits > own_bits + 1:
        drop_histogram(worker, small)
        small.slice_bits = own_bits
    worker.scratch = mark
    return 0


cdef int build_histogram(
    Worker* worker, const Fit* fit, const Node* node, const int32_t* features, Py_ssize_t n_features
) except -1 nogil:
    cdef Arena mark = worker.scratch
    cdef Building task
    task.fit, task.node, task.features, task.n_features = fit, node, features, n_features
    cdef Py_ssize_t j, n = node.rows.n, n_parts = plan_parts(worker, n, n * n_features)
    cdef size_t size = block_cell_size(&fit.objective)
    task.block_rows = rows_per_block(&fit.objective, node, divide_up(n, n_parts))
    task.offsets = <size_t*>take_zeros(&worker.scratch, (n_features + 1) * sizeof(size_t))
    for j in range(n_features):
        task.offsets[j + 1] = task.offsets[j] + count_cells(fit, node, features[j]) * size

    cdef size_t block_size = task.offsets[n_features]
    cdef Py_ssize_t n_blocks = divide_up(n, task.block_rows), at_once = 1
    if n_parts > 1:
        at_once = max(1, min(n_blocks, <Py_ssize_t>(MAX_BLOCK_CELL_BYTES // (block_size + 1))))
    task.pass_size = FEATURES_PER_TILE * divide_up(
        n_features + 1, FEATURES_PER_TILE * divide_up(n_parts, at_once)
    )
    cdef Py_ssize_t n_cached = CACHED_CELL_BYTES * n_features // (block_size + 1)
    n_cached = FEATURES_PER_TILE * max(1, n_cached // FEATURES_PER_TILE)
    task.pass_size = min(task.pass_size, n_cached, FEATURES_PER_PASS)
    task.n_passes, task.first_block = divide_up(n_features, task.pass_size), 0
    task.block_cells = NULL
    if n_blocks > 1 or size != cell_size(&fit.objective):
        task.block_cells = <char*>take(&worker.scratch, at_once * block_size)
    while task.first_block < n_blocks:
        task.n_blocks = min(at_once, n_blocks - task.first_block)
        n = task.n_blocks * task.n_passes
        parallel_for(worker, sum_blocks, &task, n, 1 if n_parts == 1 else max(n, 1))
        if task.block_cells != NULL:
            parallel_for(
                worker, add_up_blocks, &task, n_features,
                plan_parts(worker, n_features, task.n_blocks * block_size // 8),
            )
        task.first_block += task.n_blocks
    worker.scratch = mark
    return 0


cdef inline Py_ssize_t divide_up(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline char* block_cells_of(
    const Building* task, Py_ssize_t block, Py_ssize_t j
) noexcept nogil:
    if task.block_cells == NULL:
        return cells_of(task.fit, task.node, task.features[j])
    return task.block_cells + block * task.offsets[task.n_features] + task.offsets[j]


cdef int sum_blocks(Worker* worker, void* context, Part passes) except -1 nogil:
    cdef const Building* task = <Building*>context
    cdef const Rows* rows = &task.node.rows
    cdef Tile[FEATURES_PER_PASS] tiles
    cdef Py_ssize_t item, block, first, j, k, n, start
    cdef Tile* tile
    for item in range(passes.start, passes.stop):
        block, first = item // task.n_passes, (item % task.n_passes) * task.pass_size
        n = min(task.pass_size, task.n_features - first)
        for j in range(first, first + n):
            tile, k = &tiles[(j - first) // FEATURES_PER_TILE], (j - first) % FEATURES_PER_TILE
            tile.n_features, tile.bins[k] = k + 1, bins_of(rows.store, task.features[j])
            tile.cells[k], tile.slice_bits = block_cells_of(task, block, j), task.node.slice_bits
            if tile.slice_bits:
                tile.slices[k] = slices_of(rows.store, task.features[j])
            memset(tile.cells[k], 0, task.offsets[j + 1] - task.offsets[j])
        start = (task.first_block + block) * task.block_rows
        add_to_cells(
            worker, &task.fit.objective, task.node, rows.numbers + start,
            min(task.block_rows, rows.n - start), tiles, divide_up(n, FEATURES_PER_TILE),
        )
    return 0


cdef int add_up_blocks(Worker* _worker, void* context, Part features) except -1 nogil:
    cdef const Building* task = <Building*>context
    cdef const Objective* objective = &task.fit.objective
    cdef Py_ssize_t j, block, n_bins
    cdef char* cells
    for j in range(features.start, features.stop):
        cells = cells_of(task.fit, task.node, task.features[j])
        n_bins = count_cells(task.fit, task.node, task.features[j])
        if task.first_block == 0:
            memset(cells, 0, n_bins * cell_size(objective))
        for block in range(task.n_blocks):
            add_block_cells(objective, task.node, cells, block_cells_of(task, block, j), n_bins)
    return 0
