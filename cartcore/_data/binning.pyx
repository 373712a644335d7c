"""One byte per value: its bin, from a monotone map that is drawn from a sample.

A search relies only on each bin's range of values. So the bins decide how much work it can skip,
and never which split wins.
"""

from libc.math cimport INFINITY, fabs, fabsf, floor, isfinite, nextafter, sqrt
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._core.arena cimport Arena, address_of, take, take_doubles, take_ints, take_zeros
from cartcore._core.compiler cimport prefetch
from cartcore._core.node cimport Entry, Range, count_present, is_missing, widen
from cartcore._core.pool cimport Part, ThreadPool, Worker, count_work, parallel_for, plan_parts
from cartcore._core.random cimport random_below
from cartcore._core.sort cimport sort_values
from cartcore._core.tuning cimport BIN_SAMPLE_ROWS, BINNING_BLOCK, FINER_ENDS, FREQUENT_VALUE
from cartcore._data.columns cimport Column, gather_values, read_values
from cartcore._data.dataset cimport MAX_BINS, Dataset, DatasetView, has_bins

import numpy as np

from cartcore._data.rows import Binning


# A value finds its slot on a grid by arithmetic, and the slot names its bin.
cdef enum Grid:
    NO_GRID  # a categorical feature with more levels than there are bins
    INTEGER_GRID  # a slot per integer
    EVEN_GRID  # slots of one width, which the sample shows to be fine enough
    SQUEEZED_GRID  # slots widen towards the tails, and only hint at the bin: `starts` decides

# The bin of each slot follows this struct in memory.
cdef struct BinMapper:
    Grid grid
    int32_t n_bins  # for values
    int32_t n_slots  # on an integer or even grid, the last is for missing values
    bint has_few_values
    double origin
    double scale
    double[MAX_BINS + 1] starts  # bin b holds starts[b] <= x < starts[b + 1]
    uint8_t[MAX_BINS + 1] is_mixed  # the sample shows two values in the bin

cdef struct Mappers:
    char* first
    Py_ssize_t size  # of each, with its slots

cdef struct Drawing:
    const DatasetView* dataset
    Mappers mappers
    const int32_t* sample
    Py_ssize_t n_sample

cdef struct Mapping:
    const DatasetView* dataset
    Mappers mappers
    const Py_ssize_t* offsets
    uint8_t* bins
    Range* ranges  # of all the bins, for each part of the rows

# The sample's distinct values, ascending, and how often each occurs.
cdef struct Distinct:
    double* values
    int32_t* counts
    double* masses  # the counts, weighted by how finely their part of the order must be binned
    Py_ssize_t n
    Py_ssize_t n_rows


cdef inline uint8_t* bins_of_slots(const BinMapper* mapper) noexcept nogil:
    return <uint8_t*>(mapper + 1)


cdef inline int32_t even_slot(
    double origin, double scale, double n_slots, double value
) noexcept nogil:
    """Monotone, as each step is. NaN slips through the first two limits, and stops at the third."""
    cdef double place = (value - origin) * scale
    place = 0 if place < 0 else place
    place = n_slots - 2 if place > n_slots - 2 else place
    return <int32_t>(place if place < n_slots - 1 else n_slots - 1)


cdef inline int32_t squeezed_slot(
    double origin, double scale, int32_t n_slots, double value
) noexcept nogil:
    """t / (1 + |t|) squeezes any tail into (-1, 1). Rounding and NaN only make for a poor hint."""
    cdef float t = <float>((value - origin) * scale)
    cdef float squeezed = t / (<float>1 + fabsf(t))
    cdef float shifted = (squeezed + <float>1) * <float>(n_slots // 2) + <float>8388608
    cdef int32_t bits  # adding 2**23 leaves the rounded integer in the low bits
    memcpy(&bits, &shifted, 4)
    return bits & (n_slots - 1)


cdef inline BinMapper* mapper_of(Mappers mappers, Py_ssize_t feature) noexcept nogil:
    return <BinMapper*>(mappers.first + feature * mappers.size)


cdef Mappers mappers_in(array) except *:
    return Mappers(<char*>address_of(array), array.strides[0])


def fit_mappers(Dataset dataset, ThreadPool pool, Py_ssize_t n_sample):
    """Each feature's bin mapper as a row of an array, and how many features have few values."""
    cdef Py_ssize_t i, n_rows = dataset.view.n_rows, n_features = dataset.view.n_features
    n_sample = min(n_sample, n_rows, BIN_SAMPLE_ROWS)
    cdef int32_t[::1] sample = np.empty(n_sample, np.int32)
    for i in range(n_sample):
        sample[i] = i * n_rows // n_sample + random_below(0, i, n_rows // n_sample)
    mappers = np.empty((n_features, (sizeof(BinMapper) + most_slots_for(n_sample)) // 8), np.uint64)
    cdef Drawing task = Drawing(
        dataset=&dataset.view, mappers=mappers_in(mappers), sample=&sample[0], n_sample=n_sample,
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
            worker, mapper_of(task.mappers, j), &task.dataset.columns[j], task.sample, task.n_sample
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


cdef int32_t most_slots_for(Py_ssize_t n_sample) noexcept nogil:
    """The most slots that a mapper may use. A slot is one step of a fine grid over the values."""
    return 1024 if n_sample < 256 else 4096


cdef int fit_bin_mapper(
    Worker* worker, BinMapper* mapper, const Column* column, const int32_t* sample,
    Py_ssize_t n_sample,
) except -1 nogil:
    cdef Py_ssize_t level
    memset(mapper, 0, sizeof(BinMapper))
    if not has_bins(column):
        mapper.grid, mapper.n_bins = NO_GRID, 1
        return 0
    if column.n_levels:
        mapper.grid, mapper.scale, mapper.has_few_values = INTEGER_GRID, 1, True
        mapper.n_bins, mapper.n_slots = column.n_levels, column.n_levels + 1
        for level in range(mapper.n_slots):
            bins_of_slots(mapper)[level] = level
        return 0

    cdef Arena mark = worker.scratch
    cdef Distinct distinct
    find_distinct(worker, column, sample, n_sample, &distinct)
    mapper.n_slots = most_slots_for(n_sample)
    # Take the feature to have few values only if at least 1/8 of the sample's values are repeats:
    # a sample with fewer repeats has probably missed many values.
    mapper.has_few_values = distinct.n <= MAX_BINS and 8 * distinct.n <= 7 * distinct.n_rows
    if not (try_integer_grid(mapper, &distinct) or try_even_grid(mapper, &distinct)):
        lay_squeezed_grid(mapper, &distinct)
    if mapper.grid == INTEGER_GRID and mapper.has_few_values and mapper.n_slots <= MAX_BINS + 1:
        start_a_bin_at_each_slot(mapper)
    else:
        choose_starts(mapper, &distinct)
    assign_slots(mapper, &distinct)
    worker.scratch = mark
    return 0


cdef int find_distinct(
    Worker* worker, const Column* column, const int32_t* sample, Py_ssize_t n, Distinct* distinct
) except -1 nogil:
    cdef double* values = take_doubles(&worker.scratch, n)
    cdef Entry* entries = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef Py_ssize_t i, start = 0
    gather_values(column, NULL, sample, n, values)
    sort_values(worker, values, NULL, n, entries)
    distinct.values = take_doubles(&worker.scratch, n)
    distinct.counts = take_ints(&worker.scratch, n)
    distinct.masses = take_doubles(&worker.scratch, n)
    distinct.n, distinct.n_rows = 0, count_present(entries, n)
    for i in range(distinct.n_rows):
        if i + 1 == distinct.n_rows or entries[i].rank != entries[i + 1].rank:
            distinct.values[distinct.n] = values[entries[i].row]
            distinct.counts[distinct.n] = i + 1 - start
            distinct.masses[distinct.n] = (i + 1 - start) * fineness(
                (i + 1 + start) / (2.0 * distinct.n_rows)
            )
            distinct.n, start = distinct.n + 1, i + 1
    return 0


cdef inline double fineness(double quantile) noexcept nogil:
    """A bin's bound grows as 1 / sqrt(the rows on its shorter side), so the ends get finer bins."""
    cdef double depth = FINER_ENDS * min(quantile, 1 - quantile)
    return 1 if depth >= 1 else 1 / sqrt(depth)


cdef inline bint is_frequent(const Distinct* distinct, Py_ssize_t i) noexcept nogil:
    return distinct.counts[i] > 1 and distinct.counts[i] * FREQUENT_VALUE > distinct.n_rows


cdef double quantile(const Distinct* distinct, Py_ssize_t rows_below) noexcept nogil:
    cdef Py_ssize_t i = 0
    while rows_below >= distinct.counts[i]:
        rows_below -= distinct.counts[i]
        i += 1
    return distinct.values[i]


cdef inline int32_t slot_of(const BinMapper* mapper, double value) noexcept nogil:
    if mapper.grid == SQUEEZED_GRID:
        return squeezed_slot(mapper.origin, mapper.scale, mapper.n_slots, value)
    return even_slot(mapper.origin, mapper.scale, mapper.n_slots, value)


cdef double slot_start(const BinMapper* mapper, int32_t slot) noexcept nogil:
    cdef double squeezed = (slot - 0.5) / (mapper.n_slots // 2) - 1
    cdef double place = squeezed / (1 - fabs(squeezed)) if mapper.grid == SQUEEZED_GRID else slot
    return mapper.origin + place / mapper.scale


cdef bint try_integer_grid(BinMapper* mapper, const Distinct* distinct) noexcept nogil:
    """Use one slot per integer, if the sampled values are whole and span few enough. Else False.

    If the sample's least or greatest value is rare, leave slots beyond it for unseen ones.
    """
    cdef Py_ssize_t i, last = distinct.n - 1
    for i in range(distinct.n):
        if distinct.values[i] != floor(distinct.values[i]) or fabs(distinct.values[i]) > 1e15:
            return False
    cdef double span = distinct.values[last] - distinct.values[0] if distinct.n else INFINITY
    if span + 4 > mapper.n_slots:
        return False
    cdef double most_slots = MAX_BINS + 1 if span + 2 <= MAX_BINS + 1 else mapper.n_slots
    cdef double margin = floor(min(span + 4, most_slots - span - 2) / 2)
    cdef double below = 0 if distinct.counts[0] > 8 and span else margin
    cdef double above = 0 if distinct.counts[last] > 8 and span else margin
    mapper.grid, mapper.origin, mapper.scale = INTEGER_GRID, distinct.values[0] - below, 1
    mapper.n_slots = <int32_t>(below + span + above + 2)
    return True


cdef bint try_even_grid(BinMapper* mapper, const Distinct* distinct) noexcept nogil:
    """Even slots suit many distinct values, if no slot would fill several bins."""
    if mapper.has_few_values or distinct.n < 2:
        return False
    cdef Py_ssize_t i, in_slot = 0, tail = distinct.n_rows // 2048
    mapper.grid, mapper.origin = EVEN_GRID, quantile(distinct, tail)
    cdef double span = quantile(distinct, distinct.n_rows - 1 - tail) - mapper.origin
    if not 1e-300 + 1e-9 * fabs(mapper.origin) < span < 1e300:
        return False
    mapper.scale = (mapper.n_slots - 2) / span
    for i in range(1, distinct.n):
        in_slot *= slot_of(mapper, distinct.values[i]) == slot_of(mapper, distinct.values[i - 1])
        in_slot += distinct.counts[i]
        if is_frequent(distinct, i) or in_slot > 8 + 4 * distinct.n_rows // MAX_BINS:
            return False
    return not is_frequent(distinct, 0)


cdef void lay_squeezed_grid(BinMapper* mapper, const Distinct* distinct) noexcept nogil:
    """Slots that are narrowest at the sample's median, and widen towards both tails."""
    cdef double spread = 0, middle = quantile(distinct, distinct.n_rows // 2) if distinct.n else 0
    cdef Py_ssize_t tail = distinct.n_rows // 8
    while distinct.n:  # where one value fills the middle, look further out
        spread = quantile(distinct, distinct.n_rows - 1 - tail) / 2 - quantile(distinct, tail) / 2
        if spread > 0 or tail == 0:
            break
        tail //= 4
    mapper.grid, mapper.origin = SQUEEZED_GRID, middle if isfinite(middle) else 0
    mapper.scale = 1 / spread if 1e-300 < spread < 1e300 else 1


cdef void start_a_bin_at_each_slot(BinMapper* mapper) noexcept nogil:
    cdef Py_ssize_t slot
    mapper.n_bins, mapper.starts[0] = 1, -INFINITY
    for slot in range(1, mapper.n_slots - 1):
        add_start(mapper, mapper.origin + slot)


cdef void choose_starts(BinMapper* mapper, const Distinct* distinct) noexcept nogil:
    """Bins of about equal mass, which start at a slot's edge where they can.

    A frequent value gets a bin to itself, so the next bin starts just above it.
    """
    cdef Py_ssize_t i, spare_bins, n_frequent = 0
    cdef double value, edge, wanted, in_bin = 0, mass_left = 0
    cdef bint is_edge_between
    for i in range(distinct.n):
        n_frequent += is_frequent(distinct, i)
        mass_left += 0 if is_frequent(distinct, i) else distinct.masses[i]
    mapper.n_bins, mapper.starts[0] = 1, -INFINITY
    for i in range(distinct.n):
        value, spare_bins = distinct.values[i], MAX_BINS - mapper.n_bins - 2 * n_frequent
        if is_frequent(distinct, i):
            add_start(mapper, value)
            add_start(
                mapper, value + 1 if mapper.grid == INTEGER_GRID else nextafter(value, INFINITY)
            )
            n_frequent, in_bin = n_frequent - 1, 0
            continue
        if in_bin and distinct.n - i <= spare_bins:
            add_start(mapper, value)
        elif in_bin and spare_bins > 0:
            wanted = (mass_left + in_bin) / (spare_bins + 1)
            if in_bin + distinct.masses[i] / 2 >= wanted:
                edge = slot_start(mapper, slot_of(mapper, value))
                is_edge_between = distinct.values[i - 1] < edge <= value
                if is_edge_between or in_bin >= 2 * wanted:
                    add_start(mapper, edge if is_edge_between else value)
                    in_bin = 0
        in_bin += distinct.masses[i]
        mass_left -= distinct.masses[i]


cdef inline void add_start(BinMapper* mapper, double value) noexcept nogil:
    if mapper.n_bins < MAX_BINS and value > mapper.starts[mapper.n_bins - 1]:
        mapper.starts[mapper.n_bins] = value
        mapper.n_bins += 1


cdef void assign_slots(BinMapper* mapper, const Distinct* distinct) noexcept nogil:
    """Give each slot its bin. On a squeezed grid, a sampled value's slot names that value's bin."""
    cdef uint8_t* bins = bins_of_slots(mapper)
    cdef Py_ssize_t i, bin, slot, done = 0
    for bin in range(1, mapper.n_bins + 1):
        slot = mapper.n_slots
        if bin < mapper.n_bins:
            slot = slot_of(mapper, mapper.starts[bin])
            if mapper.grid != INTEGER_GRID:  # the start is a slot's edge, give or take rounding
                slot += 2 * mapper.starts[bin] > (
                    slot_start(mapper, slot) + slot_start(mapper, slot + 1)
                )
        slot = min(max(slot, done), mapper.n_slots)
        memset(bins + done, bin - 1, slot - done)
        done = slot
    if mapper.grid != SQUEEZED_GRID:
        bins[mapper.n_slots - 1] = mapper.n_bins
        return
    bin = 0
    for i in range(distinct.n):
        if i and (bin + 1 == mapper.n_bins or distinct.values[i] < mapper.starts[bin + 1]):
            mapper.is_mixed[bin] = True
        while bin + 1 < mapper.n_bins and mapper.starts[bin + 1] <= distinct.values[i]:
            bin += 1
        bins[slot_of(mapper, distinct.values[i])] = bin
