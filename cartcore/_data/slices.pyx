"""A second byte per value: its slice of its bin. Like the bins, slices only decide the speed."""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t

from cartcore._core.arena cimport Arena, address_of, take, take_zeros
from cartcore._core.compiler cimport bit_length
from cartcore._core.node cimport MAX_SLICE_BITS, Range, RowStore, bins_of, cell_of, slices_of, widen
from cartcore._core.pool cimport Part, ThreadPool, count_work, parallel_for, plan_parts
from cartcore._core.tuning cimport CELLS_PER_ROOT_OF_ROWS, READ_BLOCK
from cartcore._data.columns cimport Column, gather_values, read_values
from cartcore._data.dataset cimport MAX_BINS, Dataset, ranges_of

import numpy as np


# How a value finds its slice within one bin.
cdef struct Ruler:
    double origin
    double scale
    int tail  # -1 or 1 if the bin has no lower or upper end; else 0

cdef struct Slicing:
    const DatasetView* dataset
    const Rows* rows


cpdef int slice_bits_for(Py_ssize_t n_rows) noexcept nogil:
    """Noise gains about the same in any node, but a cell's bound grows with its rows. So the cells
    must number a few times the square root of the rows.
    The factor of 2 rounds to the nearest power of two, where bit_length() would round down.
    """
    cdef uint64_t n_cells = <uint64_t>(CELLS_PER_ROOT_OF_ROWS * sqrt(2.0 * n_rows))
    return min(bit_length(n_cells // (MAX_BINS + 1)) - 1, MAX_SLICE_BITS)


def slice_values(Dataset dataset, ThreadPool pool, int slice_bits):
    """The dataset's Binning, with the slices of all its rows."""
    cdef const DatasetView* view = &dataset.view
    slices = np.empty((view.n_features, view.n_rows), np.uint8)
    ranges = np.empty((view.n_bins << slice_bits, 2))
    numbers = np.arange(view.n_rows, dtype=np.int32)
    cdef RowStore store
    store.n, store.origin, store.bins = view.n_rows, view.origin, view.bins
    store.slice_bits = slice_bits
    store.slices, store.slice_ranges = <uint8_t*>address_of(slices), <Range*>address_of(ranges)
    cdef Rows rows = Rows(&store, <int32_t*>address_of(numbers), view.n_rows)
    with nogil:
        write_slices(pool.queue.workers, view, &rows)
    return dataset.binning._replace(slices=slices, slice_ranges=ranges)


cdef int write_slices(Worker* worker, const DatasetView* dataset, const Rows* rows) except -1 nogil:
    """Fill in the store's slices for these rows, and the slices' ranges."""
    cdef Slicing task = Slicing(dataset, rows)
    cdef Py_ssize_t n = dataset.n_features
    return parallel_for(worker, slice_features, &task, n, plan_parts(worker, n, 2 * n * rows.n))


cdef int slice_features(Worker* worker, void* context, Part features) except -1 nogil:
    cdef const DatasetView* dataset = (<Slicing*>context).dataset
    cdef const Rows* rows = (<Slicing*>context).rows
    cdef Arena mark = worker.scratch
    cdef Ruler* rulers = <Ruler*>take(&worker.scratch, dataset.n_bins * sizeof(Ruler))
    cdef uint8_t* is_continuous = <uint8_t*>take_zeros(&worker.scratch, dataset.n_features)
    cdef double[READ_BLOCK] values
    cdef Py_ssize_t j, bin, offset, start = 0
    cdef Rows block
    for j in range(features.start, features.stop):
        offset = dataset.feature_bins[j].offset
        for bin in range(dataset.feature_bins[j].missing + 1):
            rulers[offset + bin] = ruler_of(dataset, j, bin, 1 << rows.store.slice_bits)
        set_ranges(dataset, rows.store, j, Range(INFINITY, -INFINITY))
    while start < rows.n:
        block = Rows(rows.store, rows.numbers + start, min(READ_BLOCK, rows.n - start))
        for j in range(features.start, features.stop):
            read_block(&dataset.columns[j], block, values)
            slice_block(block, j, rulers + dataset.feature_bins[j].offset, values)
            if not is_continuous[j] and not widen_ranges(dataset, block, j, values):
                is_continuous[j] = True
                set_ranges(dataset, rows.store, j, Range(-INFINITY, INFINITY))
            count_work(worker, block.n)
        start += block.n
    worker.scratch = mark
    return 0


cdef inline void read_block(const Column* column, Rows rows, double* values) noexcept nogil:
    if rows.store.origin == NULL and rows.numbers[rows.n - 1] - rows.numbers[0] < rows.n:
        read_values(column, rows.numbers[0], rows.n, values)
    else:
        gather_values(column, rows.store.origin, rows.numbers, rows.n, values)


cdef void slice_block(
    Rows rows, Py_ssize_t feature, const Ruler* rulers, const double* values
) noexcept nogil:
    cdef int n_spare_bits = MAX_SLICE_BITS - rows.store.slice_bits
    cdef double n_slices = 1 << rows.store.slice_bits
    cdef const uint8_t* bins = bins_of(rows.store, feature)
    cdef uint8_t* slices = <uint8_t*>slices_of(rows.store, feature)
    cdef Py_ssize_t i, row
    for i in range(rows.n):
        row = rows.numbers[i]
        slices[row] = slice_of(rulers[bins[row]], values[i], n_slices) << n_spare_bits


cdef inline Range* slice_ranges_of(
    const DatasetView* dataset, const RowStore* store, Py_ssize_t feature
) noexcept nogil:
    return <Range*>store.slice_ranges + (dataset.feature_bins[feature].offset << store.slice_bits)


cdef void set_ranges(
    const DatasetView* dataset, const RowStore* store, Py_ssize_t feature, Range every
) noexcept nogil:
    cdef Range* ranges = slice_ranges_of(dataset, store, feature)
    cdef Py_ssize_t cell
    for cell in range((dataset.feature_bins[feature].missing + 1) << store.slice_bits):
        ranges[cell] = every


cdef bint widen_ranges(
    const DatasetView* dataset, Rows rows, Py_ssize_t feature, const double* values
) noexcept nogil:
    """Return whether any of the rows lies in a slice of one value, in a bin of several.

    The ranges serve only to show such slices. If a whole block meets none, they are too rare.
    """
    cdef const Range* bin_ranges = ranges_of(dataset, feature)
    cdef Range* ranges = slice_ranges_of(dataset, rows.store, feature)
    cdef const uint8_t* bins = bins_of(rows.store, feature)
    cdef const uint8_t* slices = slices_of(rows.store, feature)
    cdef int n_spare_bits = MAX_SLICE_BITS - rows.store.slice_bits
    cdef Py_ssize_t i, bin, cell
    cdef bint has_met_one = False
    for i in range(rows.n):
        bin = bins[rows.numbers[i]]
        cell = cell_of(bin, slices[rows.numbers[i]], n_spare_bits)
        widen(&ranges[cell], values[i])
        has_met_one |= (ranges[cell].low == ranges[cell].high) & (
            bin_ranges[bin].low < bin_ranges[bin].high
        )
    return has_met_one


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


cdef inline int32_t slice_of(Ruler ruler, double value, double n_slices) noexcept nogil:
    """Slices are of one width, but in a tail they widen outwards: 1 / (1 + distance) is even."""
    cdef double place = (value - ruler.origin) * ruler.scale
    if ruler.tail:
        place = n_slices / (1 + fabs(place))
        place = place if ruler.tail < 0 else n_slices - place
    place = place if place > 0 else 0  # NaN fails this too
    return <int32_t>(place if place < n_slices - 1 else n_slices - 1)
