"""The cells of a histogram: adding rows to them, subtracting them, and reading them as sums.

Packed cells sum a block of rows in Increments, which take half the bytes and cannot drift. An
Increment's `weight` then holds two numbers: the sum of squares, rounded up, in its low
`square_bits` bits, and the count in the higher ones.
"""

from libc.math cimport copysign, sqrt
from libc.stdint cimport int64_t
from libc.string cimport memset

from cartcore._core.arena cimport Arena, take_doubles
from cartcore._core.compiler cimport bit_length, took
from cartcore._core.node cimport Histogram, RowStore, Statistics, count_of
from cartcore._core.pool cimport count_work
from cartcore._core.tuning cimport STAGED_ROWS
from cartcore._criteria.criterion cimport (
    CLASSES, LINEAR, NUMBER_SUMS, OWN_SUMS, ROWS, SHORT_WIDTH, SQUARED, WEIGHT, assign,
    has_cancelled, outlier_leverage, weight_of_row,
)
from cartcore._criteria.numbers cimport add_numbers_of, move_centre
from cartcore._criteria.tiles cimport (
    Addend, ClassCount, ClassWeight, LongSums, ShortSums, add_to_tile,
)


# Some of a node's rows, and the cells that they are added to.
cdef struct Stage:
    const Objective* objective
    const Node* node
    const int32_t* rows
    Py_ssize_t n
    const Tile* tiles
    Py_ssize_t n_tiles


cdef void open_cells(const Objective* objective, const Node* node) noexcept nogil:
    """Fill in the histogram's header. Its steps are the finest at which no block can overflow."""
    cdef const Statistics* stats = &node.stats
    cdef Histogram* histogram = node.histogram
    histogram[0] = Histogram(
        source_loss=stats.loss, source_weight=stats.sums[WEIGHT], unit=0, square_step=0,
        square_bits=0,
    )
    if objective.cells != PACKED_SUMS:
        return
    cdef double weight = min(node.rows.n, rows_per_block(objective, node, 0))
    if node.rows.store.counts != NULL:
        weight = stats.sums[WEIGHT]
    cdef double reach = max(
        stats.high[0] * stats.scale - stats.centre[0], stats.centre[0] - stats.low[0] * stats.scale
    )
    cdef double squares = min(stats.sums[SQUARED], weight * reach * reach)
    histogram.square_bits = 63 - bit_length(<int64_t>weight)
    if not stats.is_pure:
        histogram.unit = 2.0 ** 62 / sqrt(weight * squares)
        histogram.square_step = squares / ((<int64_t>1) << (histogram.square_bits - 1))


cdef int add_to_cells(
    Worker* worker, const Objective* objective, const Node* node, const int32_t* rows,
    Py_ssize_t n, const Tile* tiles, Py_ssize_t n_tiles,
) except -1 nogil:
    """A few hundred rows at a time are made ready once, and then added to every tile."""
    cdef Arena mark = worker.scratch
    cdef Stage stage = Stage(objective, node, rows, 0, tiles, n_tiles)
    cdef Py_ssize_t n_staged = STAGED_ROWS
    cdef double* sums = NULL
    if objective.cells == OWN_SUMS or objective.cells == NUMBER_SUMS:
        n_staged = max(16, min(STAGED_ROWS, 8 * STAGED_ROWS // objective.width))
        sums = take_doubles(&worker.scratch, n_staged * objective.width)
    while n:
        stage.n = min(n_staged, n)
        if objective.cells == PACKED_SUMS:
            add_packed(&stage)
        elif sums != NULL:
            add_sums(&stage, sums)
        else:
            add_classes(&stage)
        count_work(worker, stage.n * n_tiles * objective.n_outputs)
        stage.rows, n = stage.rows + stage.n, n - stage.n
    worker.scratch = mark
    return 0


cdef inline void add_staged(
    const Stage* stage, Py_ssize_t width, const Addend* addends
) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(stage.n_tiles):
        if stage.node.slice_bits:  # spelled out, so that whole bins pay nothing for slices
            add_to_tile(&stage.tiles[t], width, stage.rows, stage.n, addends, False, True)
        else:
            add_to_tile(&stage.tiles[t], width, stage.rows, stage.n, addends, False, False)


cdef void add_classes(const Stage* stage) noexcept nogil:
    cdef const Objective* objective = stage.objective
    cdef const RowStore* store = stage.node.rows.store
    cdef ClassCount[STAGED_ROWS] counts
    cdef ClassWeight[STAGED_ROWS] weights
    cdef Py_ssize_t i, row, output, first, n_outputs = objective.n_outputs
    for output in range(n_outputs):
        first = objective.class_starts[output] - CLASSES
        if objective.cells == CLASS_WEIGHTS:
            took("cells of class weights")
            for i in range(stage.n):
                row = stage.rows[i]
                weights[i].label = first + store.labels[row * n_outputs + output]
                weights[i].sums = RowsAndWeight(1, weight_of_row(&stage.node.stats, store, row))
            add_staged(stage, objective.n_axes, <ClassWeight*>weights)
            continue
        took("cells of class counts")
        for i in range(stage.n):
            row = stage.rows[i]
            counts[i] = ClassCount(
                first + store.labels[row * n_outputs + output], count_of(store, row)
            )
        if objective.has_short_sums:  # spelled out, so that a cell's address takes no product
            add_staged(stage, 2, <ClassCount*>counts)
        else:
            add_staged(stage, objective.n_axes, <ClassCount*>counts)


cdef void add_packed(const Stage* stage) noexcept nogil:
    cdef const RowStore* store = stage.node.rows.store
    cdef Histogram packing = stage.node.histogram[0]
    cdef Increment[STAGED_ROWS] increments
    cdef double r, scale = stage.node.stats.scale, centre = stage.node.stats.centre[0]
    cdef double steps_per_square = 1 / packing.square_step if packing.square_step else 0
    cdef int64_t count, one_row = ((<int64_t>1) << packing.square_bits) + 1
    cdef Py_ssize_t i
    took("packed cells")
    for i in range(stage.n):
        r, count = store.y[stage.rows[i]] * scale - centre, count_of(store, stage.rows[i])
        increments[i].weight = count * (one_row + <int64_t>(r * r * steps_per_square))
        increments[i].value = <int64_t>(count * r * packing.unit + copysign(0.5, r))
    add_staged(stage, 0, <Increment*>increments)


cdef void add_sums(const Stage* stage, double* sums) noexcept nogil:
    cdef const Objective* objective = stage.objective
    cdef const Statistics* stats = &stage.node.stats
    cdef const RowStore* store = stage.node.rows.store
    cdef LongSums[STAGED_ROWS] pointers
    cdef Py_ssize_t i, width = objective.width
    memset(sums, 0, stage.n * width * sizeof(double))
    if objective.cells == NUMBER_SUMS and objective.has_short_sums:
        took("cells of one number")
        for i in range(stage.n):
            add_numbers_of(1, stats, store, stage.rows + i, 1, 1, sums + i * SHORT_WIDTH)
        add_staged(stage, 0, <ShortSums*>sums)
        return
    took("cells of any sums")
    for i in range(stage.n):
        pointers[i].sums = sums + i * width
        objective.criterion.add_rows(
            objective, stats, store, stage.rows + i, 1, 1, sums + i * width
        )
    add_staged(stage, width, <LongSums*>pointers)


cdef void add_block_cells(
    const Objective* objective, const Node* node, char* cells, const char* block, Py_ssize_t n_bins
) noexcept nogil:
    cdef Py_ssize_t i
    if objective.cells == PACKED_SUMS:
        unpack(<double*>cells, <Increment*>block, n_bins, node.histogram[0])
    elif objective.cells == CLASS_COUNTS:
        for i in range(n_bins * objective.n_axes):
            (<int32_t*>cells)[i] += (<int32_t*>block)[i]
    else:
        for i in range(<Py_ssize_t>(n_bins * cell_size(objective) // sizeof(double))):
            (<double*>cells)[i] += (<double*>block)[i]


cdef inline void unpack(
    double* sums, const Increment* increments, Py_ssize_t n_bins, Histogram packing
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


cdef bint can_subtract_cells(
    const Objective* objective, const Node* parent, const Node* small, const Node* large
) noexcept nogil:
    """Whether the parent's histogram less the small child's is precise for the large child."""
    cdef const Statistics* stats = &large.stats
    cdef const Histogram* histogram = parent.histogram
    if objective.cells == OWN_SUMS:  # they cannot be moved to another centre
        return False
    if not objective.criterion.classifies:
        if not parent.stats.scale == small.stats.scale == stats.scale:
            return False
        if has_cancelled(stats.loss, histogram.source_loss):
            return False
    if large.rows.store.weights == NULL:
        return True
    # A cell's weight is off by the rounding of the source's. That moves a gain by the error times
    # the spread of the weights, or times the leverage of the farthest target, whichever is less.
    cdef double spread = histogram.source_weight / (stats.lightest * stats.weight_scale)
    cdef double leverage = outlier_leverage(objective, stats) * (
        histogram.source_weight / stats.sums[WEIGHT]
    )
    return (
        parent.stats.weight_scale == small.stats.weight_scale == stats.weight_scale
        and spread <= 2.0 ** 40 and min(spread, leverage) <= 2.0 ** 11
    )


cdef void subtract_cells(
    const Objective* objective, char* cells, const char* taken, Py_ssize_t n_bins,
    const Node* parent, const Node* small, const Node* large,
) noexcept nogil:
    """Turn the parent's cells into the large child's, by taking the small child's away."""
    cdef Py_ssize_t i
    if objective.cells == CLASS_COUNTS:
        for i in range(n_bins * objective.n_axes):
            (<int32_t*>cells)[i] -= (<int32_t*>taken)[i]
    elif objective.cells == CLASS_WEIGHTS:
        for i in range(2 * n_bins * objective.n_axes):
            (<double*>cells)[i] -= (<double*>taken)[i]
    elif objective.n_outputs == 1:  # spelled out, so that the compiler drops the inner loop
        subtract_sums(<double*>cells, <double*>taken, n_bins, 1, parent, small, large)
    else:
        subtract_sums(
            <double*>cells, <double*>taken, n_bins, objective.n_axes, parent, small, large
        )


cdef inline void subtract_sums(
    double* sums, const double* taken, Py_ssize_t n_bins, Py_ssize_t n_outputs, const Node* parent,
    const Node* small, const Node* large,
) noexcept nogil:
    """Each node has its own centre. The squares must stay rounded up."""
    cdef double to_parent, linear, rounding = small.histogram.square_step
    cdef Py_ssize_t _bin, output
    for _bin in range(n_bins):
        sums[ROWS] -= taken[ROWS]
        sums[WEIGHT] -= taken[WEIGHT]
        sums[SQUARED] -= taken[SQUARED] - rounding * taken[ROWS]
        for output in range(n_outputs):
            to_parent = parent.stats.centre[output] - small.stats.centre[output]
            linear = taken[LINEAR + output] - to_parent * taken[WEIGHT]
            sums[SQUARED] += to_parent * (taken[LINEAR + output] + linear)
            sums[LINEAR + output] -= linear
            move_centre(sums, output, large.stats.centre[output] - parent.stats.centre[output])
        sums += LINEAR + n_outputs
        taken += LINEAR + n_outputs


cdef Py_ssize_t load_cells(
    const Objective* objective, const char* cells, Py_ssize_t n_bins, double* sums, int32_t* bins
) noexcept nogil:
    """List the bins that hold rows, with their sums. Both lists need room for one more."""
    cdef Py_ssize_t i, n = 0, width = objective.width
    if objective.cells == CLASS_WEIGHTS:
        return load_class_weights(objective, <RowsAndWeight*>cells, n_bins, sums, bins)
    if objective.cells == CLASS_COUNTS and objective.has_short_sums and objective.n_outputs == 1:
        return load_class_counts(objective, 2, 2, <int32_t*>cells, n_bins, sums, bins)
    if objective.cells == CLASS_COUNTS:
        return load_class_counts(
            objective, objective.n_axes, objective.class_starts[1] - CLASSES, <int32_t*>cells,
            n_bins, sums, bins,
        )
    for i in range(n_bins):
        bins[n] = i
        n += (<double*>cells)[i * width + ROWS] > 0
    for i in range(n):
        assign(objective, sums + i * width, <double*>cells + bins[i] * width)
    return n


cdef inline Py_ssize_t load_class_counts(
    const Objective* objective, Py_ssize_t n_classes, Py_ssize_t n_of_first_output,
    const int32_t* counts, Py_ssize_t n_bins, double* sums, int32_t* bins,
) noexcept nogil:
    cdef const double* factors = objective.class_factors
    cdef int32_t total
    cdef double weight
    cdef Py_ssize_t i, k, n = 0
    for i in range(n_bins):
        total = 0
        for k in range(n_of_first_output):
            total += counts[i * n_classes + k]
        bins[n], sums[n * (CLASSES + n_classes) + ROWS] = i, total
        n += total > 0
    for i in range(n):
        weight = sums[ROWS]
        for k in range(n_classes):
            sums[CLASSES + k] = counts[bins[i] * n_classes + k]
        if factors != NULL:
            weight = 0
            for k in range(n_classes):
                sums[CLASSES + k] *= factors[k]
                weight += sums[CLASSES + k]
        sums[WEIGHT] = weight
        sums += CLASSES + n_classes
    return n


cdef inline Py_ssize_t load_class_weights(
    const Objective* objective, const RowsAndWeight* cells, Py_ssize_t n_bins, double* sums,
    int32_t* bins,
) noexcept nogil:
    cdef Py_ssize_t i, k, n = 0, n_classes = objective.width - CLASSES
    cdef Py_ssize_t n_of_first_output = objective.class_starts[1] - CLASSES
    cdef double rows, weight
    for i in range(n_bins):
        rows = weight = 0
        for k in range(n_classes):  # a subtraction leaves rounding error where it leaves no row
            sums[CLASSES + k] = cells[k].weight * min(cells[k].rows, 1.0)
        for k in range(n_of_first_output):
            rows, weight = rows + cells[k].rows, weight + sums[CLASSES + k]
        sums[ROWS], sums[WEIGHT], bins[n] = rows, weight, i
        n += rows > 0
        sums += objective.width * (rows > 0)
        cells += n_classes
    return n
