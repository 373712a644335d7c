"""Building a histogram from rows in memory: the one pass over all its values that the screen needs.

Fixed blocks of rows are summed apart, by any threads, and then added up in order. So the sums have
the same bits on any number of threads.
"""

from libc.math cimport copysign
from libc.stdint cimport int64_t
from libc.string cimport memset

from cartcore._core.arena cimport Arena, take, take_doubles
from cartcore._core.costs cimport (
    FEATURES_PER_PASS, FEATURES_PER_TILE, FLOAT_BLOCK_ROWS, INTEGER_BLOCK_ROWS,
    MAX_BLOCK_CELL_BYTES, STAGED_ROWS,
)
from cartcore._core.node cimport Increment, RowStore, Statistics, bins_of, count_of
from cartcore._core.pool cimport Part, count_work, parallel_for, plan_parts
from cartcore._criteria.criterion cimport (
    CLASSES, LINEAR, ROWS, SQUARED, WEIGHT, Objective, has_short_sums, weight_of,
)
from cartcore._search.histogram cimport (
    CLASS_COUNTS, CLASS_WEIGHTS, CellKind, Packing, cell_kind, cell_size, cells_of, choose_packing,
    count_bins, is_packed,
)
from cartcore._search.tiles cimport (
    Addend, ClassCount, ClassWeight, LongSums, RowsAndWeight, ShortSums, Tile, add_to_tile,
)


cdef struct Building:
    const Fit* fit
    const Node* node
    const int32_t* features
    Py_ssize_t n_features
    CellKind kind
    Packing packing
    Py_ssize_t pass_size  # the features that one pass over a block adds to
    Py_ssize_t n_passes
    Py_ssize_t block_rows
    Py_ssize_t first_block  # the blocks that are being summed
    Py_ssize_t n_blocks
    char* block_cells  # NULL if the one block is summed in the histogram itself
    const size_t* offsets  # where each feature's cells begin in a block's, and the end

# Some rows, and the features of one pass over them.
cdef struct Pass:
    const Building* building
    Py_ssize_t block
    Py_ssize_t first_feature
    Py_ssize_t n_features
    const int32_t* rows
    Py_ssize_t n_rows


cdef int build_histogram(
    Worker* worker, const Fit* fit, const Node* node, const int32_t* features, Py_ssize_t n_features
) except -1 nogil:
    cdef Arena mark = worker.scratch
    cdef Building task
    task.fit, task.node, task.features, task.n_features = fit, node, features, n_features
    task.kind, task.packing = cell_kind(&fit.objective, node.rows.store), choose_packing(fit, node)
    cdef Py_ssize_t n = node.rows.n, n_parts = plan_parts(worker, n, n * n_features)
    cdef bint packed = is_packed(&fit.objective)
    task.block_rows = INTEGER_BLOCK_ROWS if packed else FLOAT_BLOCK_ROWS
    if task.kind == CLASS_COUNTS:  # these are exact, so any blocks will do
        task.block_rows = max(divide_up(n, n_parts), INTEGER_BLOCK_ROWS)
    task.offsets = lay_out_block(worker, &task, packed)

    cdef size_t block_size = task.offsets[n_features]
    cdef Py_ssize_t n_blocks = divide_up(n, task.block_rows), at_once = 1
    if n_parts > 1:
        at_once = max(1, min(n_blocks, <Py_ssize_t>(MAX_BLOCK_CELL_BYTES // (block_size + 1))))
    task.pass_size = FEATURES_PER_TILE * divide_up(
        n_features + 1, FEATURES_PER_TILE * divide_up(n_parts, at_once)
    )
    task.pass_size = min(task.pass_size, FEATURES_PER_PASS)
    task.n_passes, task.first_block = divide_up(n_features, task.pass_size), 0
    task.block_cells = NULL
    if packed or n_blocks > 1:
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


cdef const size_t* lay_out_block(
    Worker* worker, const Building* task, bint packed
) except NULL nogil:
    cdef size_t* offsets = <size_t*>take(&worker.scratch, (task.n_features + 1) * sizeof(size_t))
    cdef size_t size = (
        sizeof(Increment) if packed else cell_size(&task.fit.objective, task.node.rows.store)
    )
    cdef Py_ssize_t j
    offsets[0] = 0
    for j in range(task.n_features):
        offsets[j + 1] = offsets[j] + count_bins(task.fit, task.features[j]) * size
    return offsets


cdef inline char* block_cells_of(
    const Building* task, Py_ssize_t block, Py_ssize_t j
) noexcept nogil:
    if task.block_cells == NULL:
        return cells_of(task.fit, task.node, task.features[j])
    return task.block_cells + block * task.offsets[task.n_features] + task.offsets[j]


cdef int sum_blocks(Worker* worker, void* context, Part passes) except -1 nogil:
    cdef const Building* task = <Building*>context
    cdef Py_ssize_t item, j, start, stop, width = task.fit.objective.width
    cdef Py_ssize_t n_staged = STAGED_ROWS
    cdef Arena mark = worker.scratch
    cdef double* long_sums = NULL
    cdef Pass rows
    if task.kind != CLASS_COUNTS and task.kind != CLASS_WEIGHTS:
        n_staged = max(16, min(STAGED_ROWS, 8 * STAGED_ROWS // width))
        long_sums = take_doubles(&worker.scratch, n_staged * width)
    for item in range(passes.start, passes.stop):
        rows.building, rows.block = task, item // task.n_passes
        rows.first_feature = (item % task.n_passes) * task.pass_size
        rows.n_features = min(task.pass_size, task.n_features - rows.first_feature)
        for j in range(rows.first_feature, rows.first_feature + rows.n_features):
            memset(block_cells_of(task, rows.block, j), 0, task.offsets[j + 1] - task.offsets[j])
        start = (task.first_block + rows.block) * task.block_rows
        stop = min(start + task.block_rows, task.node.rows.n)
        while start < stop:
            rows.rows, rows.n_rows = task.node.rows.numbers + start, min(n_staged, stop - start)
            if long_sums == NULL:
                add_labels(&rows)
            elif is_packed(&task.fit.objective):
                add_packed(&rows)
            else:
                add_sums(&rows, long_sums)
            count_work(worker, rows.n_rows * rows.n_features * task.fit.objective.n_outputs)
            start += rows.n_rows
    worker.scratch = mark
    return 0


cdef inline void add_staged(
    const Pass* rows, Py_ssize_t width, const Addend* addends
) noexcept nogil:
    cdef const Building* task = rows.building
    cdef const RowStore* store = task.node.rows.store
    cdef const int32_t* features = task.features + rows.first_feature
    cdef Py_ssize_t t, i, k, n_tiles = divide_up(rows.n_features, FEATURES_PER_TILE)
    cdef Tile tile
    for t in range(n_tiles):
        tile.n_features = min(FEATURES_PER_TILE, rows.n_features - t * FEATURES_PER_TILE)
        for k in range(tile.n_features):
            i = t * FEATURES_PER_TILE + k
            tile.bins[k] = bins_of(store, features[i])
            tile.cells[k] = block_cells_of(task, rows.block, rows.first_feature + i)
        add_to_tile(&tile, width, rows.rows, rows.n_rows, addends, False)


cdef void add_labels(const Pass* rows) noexcept nogil:
    cdef const Objective* objective = &rows.building.fit.objective
    cdef const Node* node = rows.building.node
    cdef const RowStore* store = node.rows.store
    cdef ClassCount[STAGED_ROWS] counts
    cdef ClassWeight[STAGED_ROWS] weights
    cdef Py_ssize_t i, row, output, first, n_outputs = objective.n_outputs
    for output in range(n_outputs):
        first = objective.class_starts[output] - CLASSES
        if store.weights != NULL:
            for i in range(rows.n_rows):
                row = rows.rows[i]
                weights[i].label = first + store.labels[row * n_outputs + output]
                weights[i].sums = RowsAndWeight(1, weight_of(objective, &node.stats, store, row))
            add_staged(rows, objective.width - CLASSES, <ClassWeight*>weights)
            continue
        for i in range(rows.n_rows):
            row = rows.rows[i]
            counts[i] = ClassCount(
                first + store.labels[row * n_outputs + output], count_of(store, row)
            )
        if has_short_sums(objective):  # spelled out, so that a cell's address takes no product
            add_staged(rows, 2, <ClassCount*>counts)
        else:
            add_staged(rows, objective.width - CLASSES, <ClassCount*>counts)


cdef void add_packed(const Pass* rows) noexcept nogil:
    cdef const Node* node = rows.building.node
    cdef const RowStore* store = node.rows.store
    cdef Packing packing = rows.building.packing
    cdef Increment[STAGED_ROWS] increments
    cdef double r, scale = node.stats.scale, centre = node.stats.centre[0]
    cdef double steps_per_square = 1 / packing.square_step if packing.square_step else 0
    cdef int64_t count, one_row = ((<int64_t>1) << packing.square_bits) + 1
    cdef Py_ssize_t i
    for i in range(rows.n_rows):
        r, count = store.y[rows.rows[i]] * scale - centre, count_of(store, rows.rows[i])
        increments[i].weight = count * (one_row + <int64_t>(r * r * steps_per_square))
        increments[i].value = <int64_t>(count * r * packing.unit + copysign(0.5, r))
    add_staged(rows, 0, <Increment*>increments)


cdef void add_sums(const Pass* rows, double* sums) noexcept nogil:
    cdef const Objective* objective = &rows.building.fit.objective
    cdef const Statistics* stats = &rows.building.node.stats
    cdef const RowStore* store = rows.building.node.rows.store
    cdef LongSums[STAGED_ROWS] pointers
    cdef Py_ssize_t i, width = objective.width
    cdef double r, weight
    if has_short_sums(objective) and objective.criterion.is_quadratic:
        for i in range(rows.n_rows):
            weight = weight_of(objective, stats, store, rows.rows[i])
            r = store.y[rows.rows[i]] * stats.scale - stats.centre[0]
            sums[4 * i + ROWS], sums[4 * i + WEIGHT] = 1, weight
            sums[4 * i + SQUARED], sums[4 * i + LINEAR] = weight * r * r, weight * r
        add_staged(rows, 0, <ShortSums*>sums)
        return
    memset(sums, 0, rows.n_rows * width * sizeof(double))
    for i in range(rows.n_rows):
        pointers[i].sums = sums + i * width
        objective.criterion.add_rows(objective, stats, store, rows.rows + i, 1, 1, sums + i * width)
    add_staged(rows, width, <LongSums*>pointers)


cdef int add_up_blocks(Worker* _worker, void* context, Part features) except -1 nogil:
    cdef const Building* task = <Building*>context
    cdef Py_ssize_t i, j, block, n_bins, size
    cdef char* cells
    cdef const char* added
    for j in range(features.start, features.stop):
        cells = cells_of(task.fit, task.node, task.features[j])
        n_bins = count_bins(task.fit, task.features[j])
        size = n_bins * cell_size(&task.fit.objective, task.node.rows.store)
        if task.first_block == 0:
            memset(cells, 0, size)
        for block in range(task.n_blocks):
            added = block_cells_of(task, block, j)
            if is_packed(&task.fit.objective):
                unpack(<double*>cells, <Increment*>added, n_bins, task.packing)
            elif task.kind == CLASS_COUNTS:
                for i in range(size // sizeof(int32_t)):
                    (<int32_t*>cells)[i] += (<int32_t*>added)[i]
            else:
                for i in range(size // sizeof(double)):
                    (<double*>cells)[i] += (<double*>added)[i]
    return 0


cdef inline void unpack(
    double* sums, const Increment* increments, Py_ssize_t n_bins, Packing packing
) noexcept nogil:
    cdef double count, step = 1 / packing.unit if packing.unit else 0
    cdef int64_t square_mask = ((<int64_t>1) << packing.square_bits) - 1
    cdef Py_ssize_t i
    for i in range(n_bins):
        count = increments[i].weight >> packing.square_bits
        sums[ROWS] += count
        sums[WEIGHT] += count
        sums[SQUARED] += (increments[i].weight & square_mask) * packing.square_step
        sums[LINEAR] += increments[i].value * step
        sums += 4
