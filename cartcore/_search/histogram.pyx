"""A node's sums per bin, for every feature: reading them, and deriving a sibling's."""

from libc.math cimport sqrt
from libc.stdint cimport int64_t


from cartcore._core.arena cimport Arena, borrow, take_ints
from cartcore._core.compiler cimport bit_length
from cartcore._core.costs cimport BINS_PER_WIDE_BIN, INTEGER_BLOCK_ROWS
from cartcore._core.node cimport Statistics
from cartcore._criteria.criterion cimport (
    LINEAR, ROWS, SQUARED, WEIGHT, assign, has_short_sums, outlier_leverage,
)
from cartcore._criteria.numbers cimport move_centre
from cartcore._data.bin_mapper cimport MAX_BINS
from cartcore._search.fit cimport draws_features


cdef Packing choose_packing(const Fit* fit, const Node* node) noexcept nogil:
    """The finest steps at which no block of the node's rows can overflow an Increment."""
    cdef const Statistics* stats = &node.stats
    if not is_packed(&fit.objective):
        return Packing(0, 0, 0)
    cdef double weight = min(node.rows.n, INTEGER_BLOCK_ROWS)
    if node.rows.store.counts != NULL:
        weight = stats.sums[WEIGHT]
    cdef int square_bits = 63 - bit_length(<int64_t>weight)
    cdef double reach = max(
        stats.high[0] * stats.scale - stats.centre[0], stats.centre[0] - stats.low[0] * stats.scale
    )
    cdef double squares = min(stats.sums[SQUARED], weight * reach * reach)
    if stats.is_pure:
        return Packing(0, 0, square_bits)
    return Packing(
        unit=2.0 ** 62 / sqrt(weight * squares), square_bits=square_bits,
        square_step=squares / ((<int64_t>1) << (square_bits - 1)),
    )


cdef int open_histogram(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Give the node a histogram, with its cells yet to be filled in."""
    worker.histograms.item_size = histogram_size(fit, node.rows.store)
    node.histogram = <Histogram*>borrow(&worker.histograms, &worker.kept)
    node.histogram[0] = Histogram(
        source_loss=node.stats.loss, source_weight=node.stats.sums[WEIGHT],
        square_step=choose_packing(fit, node).square_step,
    )
    return 0


cdef bint can_subtract(
    const Fit* fit, const Node* parent, const Node* small, const Node* large
) noexcept nogil:
    """Whether the parent's histogram less the small child's is precise for the large child."""
    cdef const Statistics* stats = &large.stats
    cdef const Histogram* histogram = parent.histogram
    if draws_features(fit):  # the children draw features that the parent never summed
        return False
    if not fit.objective.criterion.classifies:
        # Only the sums of numbers.pxd can be moved to another centre. Any that follow them, such as
        # a total that must stay exactly 0, are summed from the rows.
        if fit.objective.width != LINEAR + fit.objective.n_outputs:
            return False
        if not parent.stats.scale == small.stats.scale == stats.scale:
            return False
        if histogram.source_loss > 16 * stats.loss:
            return False
    if large.rows.store.weights == NULL:
        return True
    # A cell's weight is off by the rounding of the source's. That moves a gain by the error times
    # the spread of the weights, or times the leverage of the farthest target, whichever is less.
    cdef double spread = histogram.source_weight / (stats.lightest * stats.weight_scale)
    cdef double leverage = outlier_leverage(&fit.objective, stats) * (
        histogram.source_weight / stats.sums[WEIGHT]
    )
    return (
        parent.stats.weight_scale == small.stats.weight_scale == stats.weight_scale
        and spread <= 2.0 ** 40 and min(spread, leverage) <= 2.0 ** 11
    )


cdef void subtract_histogram(
    const Fit* fit, Node* parent, const Node* small, Node* large, const int32_t* features,
    Py_ssize_t n_features,
) noexcept nogil:
    """Turn the parent's histogram into the large child's."""
    cdef CellKind kind = cell_kind(&fit.objective, large.rows.store)
    cdef Py_ssize_t i, j, n_bins, width = fit.objective.width
    cdef char* cells
    cdef char* taken
    large.histogram, parent.histogram = parent.histogram, NULL
    for j in range(n_features):
        cells, taken = cells_of(fit, large, features[j]), cells_of(fit, small, features[j])
        n_bins = count_bins(fit, features[j])
        if kind == CLASS_COUNTS:
            for i in range(n_bins * (width - CLASSES)):
                (<int32_t*>cells)[i] -= (<int32_t*>taken)[i]
        elif kind == CLASS_WEIGHTS:
            for i in range(2 * n_bins * (width - CLASSES)):
                (<double*>cells)[i] -= (<double*>taken)[i]
        elif fit.objective.n_outputs == 1:  # spelled out, so that the compiler drops the inner loop
            subtract_sums(<double*>cells, <double*>taken, n_bins, 1, parent, small, large)
        else:
            subtract_sums(
                <double*>cells, <double*>taken, n_bins, fit.objective.n_outputs,
                parent, small, large,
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


cdef Py_ssize_t load_bins(
    const Fit* fit, const Node* node, Py_ssize_t feature, double* sums, int32_t* bins
) noexcept nogil:
    """List the feature's bins that hold rows, with their sums. Both need room for one more."""
    cdef const Objective* objective = &fit.objective
    cdef CellKind kind = cell_kind(objective, node.rows.store)
    cdef const char* cells = cells_of(fit, node, feature)
    cdef Py_ssize_t i, n = 0, width = objective.width, n_bins = count_bins(fit, feature)
    if kind == SUMS:
        for i in range(n_bins):
            bins[n] = i
            n += (<double*>cells)[i * width + ROWS] > 0
        for i in range(n):
            assign(objective, sums + i * width, <double*>cells + bins[i] * width)
        return n
    if kind == CLASS_WEIGHTS:
        return load_class_weights(objective, <RowsAndWeight*>cells, n_bins, sums, bins)
    if has_short_sums(objective) and objective.n_outputs == 1:
        return load_class_counts(objective, 2, 2, <int32_t*>cells, n_bins, sums, bins)
    return load_class_counts(
        objective, width - CLASSES, objective.class_starts[1] - CLASSES, <int32_t*>cells, n_bins,
        sums, bins,
    )


cdef Py_ssize_t load_wide_bins(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, double* sums,
    int32_t* bins,
) except -1 nogil:
    """As load_bins() for class counts, but with every few neighbouring bins taken as one.

    Two bins stay apart and keep their numbers: that of the missing values, and the first, which
    often holds most of the rows.
    """
    cdef const Objective* objective = &fit.objective
    cdef const int32_t* cells = <int32_t*>cells_of(fit, node, feature)
    cdef Py_ssize_t n = 1, bin = 1, missing = count_bins(fit, feature) - 1
    cdef Py_ssize_t n_classes = objective.width - CLASSES
    cdef Arena mark = worker.scratch
    cdef int32_t* wide = take_ints(&worker.scratch, (missing // BINS_PER_WIDE_BIN + 3) * n_classes)
    add_cells(wide, cells, 1, n_classes)
    while bin + BINS_PER_WIDE_BIN < missing:
        add_cells(wide + n * n_classes, cells + bin * n_classes, BINS_PER_WIDE_BIN, n_classes)
        n, bin = n + 1, bin + BINS_PER_WIDE_BIN
    add_cells(wide + n * n_classes, cells + bin * n_classes, missing - bin, n_classes)
    add_cells(wide + (n + 1) * n_classes, cells + missing * n_classes, 1, n_classes)
    cdef Py_ssize_t n_loaded = load_class_counts(
        objective, n_classes, objective.class_starts[1] - CLASSES, wide, n + 2, sums, bins
    )
    if bins[n_loaded - 1] == n + 1:
        bins[n_loaded - 1] = missing
    worker.scratch = mark
    return n_loaded


cdef inline void add_cells(
    int32_t* total, const int32_t* cells, Py_ssize_t n_cells, Py_ssize_t n_classes
) noexcept nogil:
    cdef Py_ssize_t i, k
    cdef int32_t count
    for k in range(n_classes):
        count = 0
        for i in range(n_cells):
            count += cells[i * n_classes + k]
        total[k] = count


cdef inline Py_ssize_t load_class_counts(
    const Objective* objective, Py_ssize_t n_classes, Py_ssize_t n_of_first_output,
    const int32_t* counts, Py_ssize_t n_bins, double* sums, int32_t* bins,
) noexcept nogil:
    cdef const double* factors = objective.class_factors
    cdef int32_t[MAX_BINS + 2] n_rows
    cdef int32_t total
    cdef double weight
    cdef Py_ssize_t i, k, n = 0
    for i in range(n_bins):
        total = 0
        for k in range(n_of_first_output):
            total += counts[i * n_classes + k]
        bins[n], n_rows[n] = i, total
        n += total > 0
    for i in range(n):
        sums[ROWS] = weight = n_rows[i]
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
