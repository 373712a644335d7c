"""One byte per value: its bin. A search relies only on each bin's range of values."""

from libc.math cimport INFINITY, fabs, nextafter
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._core.arena cimport Arena, address_of, take, take_zeros
from cartcore._core.compiler cimport prefetch
from cartcore._core.costs cimport BIN_SAMPLE_ROWS, BINNING_BLOCK, MIN_BINS, ROWS_PER_BIN
from cartcore._core.node cimport Range, is_missing, widen
from cartcore._core.pool cimport Part, ThreadPool, Worker, count_work, parallel_for, plan_parts
from cartcore._core.random cimport random_below
from cartcore._data.bin_mapper cimport (
    EVEN_GRID, INTEGER_GRID, MAX_BINS, SQUEEZED_GRID, BinMapper, bins_of_slots, even_slot,
    fit_bin_mapper, most_slots_for, squeezed_slot,
)
from cartcore._data.columns cimport Column, read_values
from cartcore._data.dataset cimport Dataset, DatasetView

import numpy as np

from cartcore._data.rows import Binning


cdef struct Mappers:
    char* first
    Py_ssize_t size  # of each, with its slots

cdef struct Drawing:
    const DatasetView* dataset
    Mappers mappers
    const int32_t* sample
    Py_ssize_t n_sample
    Py_ssize_t most_bins

cdef struct Mapping:
    const DatasetView* dataset
    Mappers mappers
    const Py_ssize_t* offsets
    uint8_t* bins
    Range* ranges  # of all the bins, for each part of the rows


cdef inline BinMapper* mapper_of(Mappers mappers, Py_ssize_t feature) noexcept nogil:
    return <BinMapper*>(mappers.first + feature * mappers.size)


cdef Mappers mappers_in(array) except *:
    return Mappers(<char*>address_of(array), array.strides[0])


def fit_mappers(Dataset dataset, ThreadPool pool, Py_ssize_t n_sample, Py_ssize_t n_all_rows):
    """Each feature's bin mapper as a row of an array, and how many features have few values.

    The dataset holds `n_all_rows` rows, or a sample of them.
    """
    cdef Py_ssize_t i, n_rows = dataset.view.n_rows, n_features = dataset.view.n_features
    n_sample = min(n_sample, n_rows, BIN_SAMPLE_ROWS)
    cdef int32_t[::1] sample = np.empty(n_sample, np.int32)
    for i in range(n_sample):
        sample[i] = i * n_rows // n_sample + random_below(0, i, n_rows // n_sample)
    mappers = np.empty((n_features, (sizeof(BinMapper) + most_slots_for(n_sample)) // 8), np.uint64)
    cdef Drawing task = Drawing(
        dataset=&dataset.view, mappers=mappers_in(mappers), sample=&sample[0], n_sample=n_sample,
        most_bins=min(MAX_BINS, max(MIN_BINS, n_all_rows // ROWS_PER_BIN)),
    )
    cdef Worker* worker = pool.queue.workers
    with nogil:
        parallel_for(
            worker, draw_some_mappers, &task, n_features,
            plan_parts(worker, n_features, 16 * n_sample * n_features),
        )
    return mappers, sum([mapper_of(task.mappers, i).has_few_values for i in range(n_features)])


cdef int draw_some_mappers(Worker* worker, void* context, Part features) except -1 nogil:
    cdef const Drawing* task = <Drawing*>context
    cdef Py_ssize_t j
    for j in range(features.start, features.stop):
        fit_bin_mapper(
            worker, mapper_of(task.mappers, j), &task.dataset.columns[j], task.sample,
            task.n_sample, task.most_bins,
        )
        count_work(worker, 1024)
    return 0


def bin_values(Dataset dataset, mappers, ThreadPool pool):
    """The Binning of the dataset's rows under these mappers."""
    cdef Py_ssize_t j, n_rows = dataset.view.n_rows, n_features = dataset.view.n_features
    cdef Worker* worker = pool.queue.workers
    cdef Py_ssize_t n_parts = plan_parts(worker, n_rows, 2 * n_rows * n_features)
    cdef Mappers each = mappers_in(mappers)
    offsets = np.cumsum([0] + [mapper_of(each, j).n_bins + 1 for j in range(n_features)])
    bins = np.empty((n_features, n_rows), np.uint8)
    ranges = np.empty((n_parts, offsets[n_features], 2))
    cdef Mapping task = Mapping(
        dataset=&dataset.view, mappers=each, offsets=<Py_ssize_t*>address_of(offsets),
        bins=<uint8_t*>address_of(bins), ranges=<Range*>address_of(ranges),
    )
    with nogil:
        parallel_for(worker, bin_rows, &task, n_rows, n_parts)
    return Binning(bins, offsets, ranges[0] if n_parts == 1 else Binning.merged_ranges(ranges))


cdef void presume_ranges(const BinMapper* mapper, Range* ranges) noexcept nogil:
    """The ranges that the mapper alone vouches for. They may be wider than the bins' values."""
    cdef const uint8_t* bins = bins_of_slots(mapper)
    cdef Py_ssize_t bin, slot
    for bin in range(mapper.n_bins + 1):
        ranges[bin] = Range(INFINITY, -INFINITY)
        if mapper.is_mixed[bin]:
            ranges[bin] = Range(mapper.starts[bin], INFINITY)
            if bin + 1 < mapper.n_bins:
                ranges[bin].high = nextafter(mapper.starts[bin + 1], -INFINITY)
    if mapper.grid != EVEN_GRID:
        return
    ranges[bins[0]].low, ranges[bins[mapper.n_slots - 2]].high = -INFINITY, INFINITY
    for slot in range(1, mapper.n_slots - 1):  # a hundredth of a slot is far more than rounding
        if bins[slot] != bins[slot - 1]:
            ranges[bins[slot - 1]].high = mapper.origin + (slot + 0.01) / mapper.scale
            ranges[bins[slot]].low = mapper.origin + (slot - 0.01) / mapper.scale


cdef int bin_rows(Worker* worker, void* context, Part rows) except -1 nogil:
    cdef const Mapping* task = <Mapping*>context
    cdef Py_ssize_t i, j, n, first = rows.start, n_features = task.dataset.n_features
    cdef Arena mark = worker.scratch
    cdef Range* ranges = task.ranges + rows.index * task.offsets[n_features]
    cdef uint8_t** is_used = <uint8_t**>take(&worker.scratch, n_features * sizeof(uint8_t*))
    cdef double[BINNING_BLOCK] values
    cdef const BinMapper* mapper
    cdef uint8_t* bins
    for j in range(n_features):
        mapper = mapper_of(task.mappers, j)
        presume_ranges(mapper, ranges + task.offsets[j])
        count_work(worker, mapper.n_slots)
        if mapper.grid == INTEGER_GRID:
            is_used[j] = <uint8_t*>take_zeros(&worker.scratch, mapper.n_slots)
    while first < rows.stop:
        n = min(BINNING_BLOCK, rows.stop - first)
        for j in range(n_features):
            mapper, bins = mapper_of(task.mappers, j), task.bins + j * task.dataset.n_rows + first
            read_values(&task.dataset.columns[j], first, n, values)
            prefetch_next_block(&task.dataset.columns[j], first + n, j, n_features)
            if mapper.grid == INTEGER_GRID:
                bin_integers(mapper, ranges + task.offsets[j], is_used[j], values, n, bins)
            elif mapper.grid == EVEN_GRID:
                bin_evenly(mapper, values, n, bins)
            elif mapper.grid == SQUEEZED_GRID:
                bin_by_starts(mapper, ranges + task.offsets[j], values, n, bins)
            else:
                memset(bins, 0, n)
            count_work(worker, n)
        first += n

    for j in range(n_features):
        mapper = mapper_of(task.mappers, j)
        if mapper.grid == INTEGER_GRID:
            for i in range(mapper.n_slots - 1):
                if is_used[j][i]:
                    widen(&ranges[task.offsets[j] + bins_of_slots(mapper)[i]], mapper.origin + i)
    worker.scratch = mark
    return 0


cdef inline void prefetch_next_block(
    const Column* column, Py_ssize_t first, Py_ssize_t feature, Py_ssize_t n_features
) noexcept nogil:
    """All of a column that lies by itself; or, where the features share rows, a share of those."""
    cdef Py_ssize_t offset, start = 0, stop = BINNING_BLOCK * column.stride
    if column.stride > 8:
        start = stop * feature // n_features
        stop = min(stop * (feature + 1) // n_features, start + 8 * BINNING_BLOCK)
    for offset in range(start, stop, 64):
        prefetch(<void*>(<size_t>column.data + first * column.stride + offset))


cdef inline void find_even_slots(
    const BinMapper* mapper, const double* values, Py_ssize_t n, int32_t* slots
) noexcept nogil:
    cdef double origin = mapper.origin, scale = mapper.scale, n_slots = mapper.n_slots
    cdef Py_ssize_t i
    for i in range(n):
        slots[i] = even_slot(origin, scale, n_slots, values[i])


cdef inline void bin_evenly(
    const BinMapper* mapper, const double* values, Py_ssize_t n, uint8_t* bins
) noexcept nogil:
    cdef int32_t[BINNING_BLOCK] slots
    cdef Py_ssize_t i
    find_even_slots(mapper, values, n, slots)
    for i in range(n):
        bins[i] = bins_of_slots(mapper)[slots[i]]


cdef inline void bin_integers(
    const BinMapper* mapper, Range* ranges, uint8_t* is_used, const double* values, Py_ssize_t n,
    uint8_t* bins,
) noexcept nogil:
    """If every value is its slot's integer, the slots in use are enough to know the ranges."""
    cdef int32_t[BINNING_BLOCK] slots
    cdef double distance, origin = mapper.origin
    cdef uint64_t bits, any_distance = 0
    cdef Py_ssize_t i, slot
    find_even_slots(mapper, values, n, slots)
    for i in range(n):
        distance = fabs(origin + slots[i] - values[i])
        distance = distance if distance > 0 else 0  # NaN is in its right slot
        memcpy(&bits, &distance, 8)
        any_distance |= bits  # compilers vectorise this, but not a sum of floats
    if any_distance:
        for i in range(n):
            bins[i] = bins_of_slots(mapper)[slots[i]]
            widen(&ranges[bins[i]], values[i])
        return
    for i in range(n):
        slot = slots[i]
        bins[i], is_used[slot] = bins_of_slots(mapper)[slot], True


cdef inline void bin_by_starts(
    const BinMapper* mapper, Range* ranges, const double* values, Py_ssize_t n, uint8_t* bins
) noexcept nogil:
    """A value inside the range of its hinted bin needs nothing more."""
    cdef int32_t[BINNING_BLOCK] slots
    cdef Py_ssize_t i, bin
    cdef double value
    for i in range(n):
        slots[i] = squeezed_slot(mapper.origin, mapper.scale, mapper.n_slots, values[i])
    for i in range(n):
        value, bin = values[i], bins_of_slots(mapper)[slots[i]]
        if not ranges[bin].low <= value <= ranges[bin].high:
            bin = find_bin(mapper, value, bin)
            widen(&ranges[bin], value)
        bins[i] = bin


cdef inline Py_ssize_t find_bin(
    const BinMapper* mapper, double value, Py_ssize_t hint
) noexcept nogil:
    """By bisection: among the hint and its two neighbours if the value lies there, or else all."""
    cdef Py_ssize_t half, bin = 0, n = mapper.n_bins, before = max(hint - 1, 0)
    if is_missing(value):
        return n
    if mapper.starts[before] <= value and (hint + 2 >= n or value < mapper.starts[hint + 2]):
        bin, n = before, min(3, n - before)
    while n > 1:
        half = n // 2
        bin += half * (mapper.starts[bin + half] <= value)
        n -= half
    return bin
