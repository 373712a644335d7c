"""A monotone map from one feature's values to bins of about equal counts, drawn from a sample.

The bins decide only how much work a search can skip, never which split wins.
"""

from libc.math cimport INFINITY, fabs, floor, isfinite, nextafter
from libc.string cimport memset

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints
from cartcore._core.costs cimport FREQUENT_VALUE
from cartcore._core.node cimport Entry, count_present
from cartcore._core.sort cimport sort_values
from cartcore._data.columns cimport gather_values


# The sample's distinct values, ascending, and how often each occurs.
cdef struct Distinct:
    double* values
    int32_t* counts
    Py_ssize_t n
    Py_ssize_t n_rows


cdef int32_t most_slots_for(Py_ssize_t n_sample) noexcept nogil:
    """The most slots that a mapper may use. A slot is one step of a fine grid over the values."""
    return 1024 if n_sample < 256 else 4096


cdef int fit_bin_mapper(
    Worker* worker, BinMapper* mapper, const Column* column, const int32_t* sample,
    Py_ssize_t n_sample, Py_ssize_t most_bins,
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
    if not (try_integer_grid(mapper, &distinct) or try_even_grid(mapper, &distinct, most_bins)):
        lay_squeezed_grid(mapper, &distinct)
    if mapper.grid == INTEGER_GRID and mapper.has_few_values and mapper.n_slots <= MAX_BINS + 1:
        start_a_bin_at_each_slot(mapper)
    else:
        choose_starts(mapper, &distinct, MAX_BINS if mapper.has_few_values else most_bins)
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
    distinct.n, distinct.n_rows = 0, count_present(entries, n)
    for i in range(distinct.n_rows):
        if i + 1 == distinct.n_rows or entries[i].rank != entries[i + 1].rank:
            distinct.values[distinct.n] = values[entries[i].row]
            distinct.counts[distinct.n] = i + 1 - start
            distinct.n, start = distinct.n + 1, i + 1
    return 0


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


cdef bint try_even_grid(
    BinMapper* mapper, const Distinct* distinct, Py_ssize_t most_bins
) noexcept nogil:
    """Even slots suit many distinct values, if no slot would fill several bins."""
    if mapper.has_few_values or distinct.n < 2:
        return False
    cdef Py_ssize_t i, in_slot = 0, tail = distinct.n_rows // 512
    mapper.grid, mapper.origin = EVEN_GRID, quantile(distinct, tail)
    cdef double span = quantile(distinct, distinct.n_rows - 1 - tail) - mapper.origin
    if not 1e-300 + 1e-9 * fabs(mapper.origin) < span < 1e300:
        return False
    mapper.scale = (mapper.n_slots - 2) / span
    for i in range(1, distinct.n):
        in_slot *= slot_of(mapper, distinct.values[i]) == slot_of(mapper, distinct.values[i - 1])
        in_slot += distinct.counts[i]
        if is_frequent(distinct, i) or in_slot > 8 + 4 * distinct.n_rows // most_bins:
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


cdef void choose_starts(
    BinMapper* mapper, const Distinct* distinct, Py_ssize_t most_bins
) noexcept nogil:
    """Bins of about equal counts, which start at a slot's edge where they can.

    A frequent value gets a bin to itself, so the next bin starts just above it.
    """
    cdef Py_ssize_t i, spare_bins, in_bin = 0, n_frequent = 0, rows_left = distinct.n_rows
    cdef double value, edge, wanted
    cdef bint is_edge_between
    for i in range(distinct.n):
        if is_frequent(distinct, i):
            n_frequent, rows_left = n_frequent + 1, rows_left - distinct.counts[i]
    mapper.n_bins, mapper.starts[0] = 1, -INFINITY
    for i in range(distinct.n):
        value, spare_bins = distinct.values[i], most_bins - mapper.n_bins - 2 * n_frequent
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
            wanted = <double>(rows_left + in_bin) / (spare_bins + 1)
            if in_bin + distinct.counts[i] / 2.0 >= wanted:
                edge = slot_start(mapper, slot_of(mapper, value))
                is_edge_between = distinct.values[i - 1] < edge <= value
                if is_edge_between or in_bin >= 2 * wanted:
                    add_start(mapper, edge if is_edge_between else value)
                    in_bin = 0
        in_bin += distinct.counts[i]
        rows_left -= distinct.counts[i]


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
