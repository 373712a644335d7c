"""A monotone map from one feature's values to buckets of about equal counts, drawn from a sample.

The map decides only how much the screen can rule out, never which split wins.
"""

from libc.math cimport INFINITY, fabs, floor, isfinite, nextafter
from libc.string cimport memset

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._columns cimport read_values
from cartcore._nodes cimport Entry, count_present, is_bucketed
from cartcore._sorting cimport sort_values


cdef enum:
    FREQUENT = 48  # a value that fills one in this many rows gets a bucket to itself

# The sample's distinct values, ascending.
cdef struct Tally:
    double* values
    int32_t* counts
    Py_ssize_t n
    Py_ssize_t n_rows


cdef int32_t most_cells(Py_ssize_t n_sample) noexcept nogil:
    return 1024 if n_sample < 256 else 4096


cdef int draw_map(
    Worker* worker, Map* map, const Column* column, const int32_t* sample, Py_ssize_t n_sample,
    Py_ssize_t most_buckets,
) except -1 nogil:
    """`map.buckets` must have room for most_cells(n_sample)."""
    cdef Py_ssize_t i
    memset(map.mixed, False, sizeof(map.mixed))
    if not is_bucketed(column):
        map.kind, map.n = UNMAPPED, 1
        return 0
    if column.kind == b"B" or column.kind == b"?":
        map.kind, map.n = OWN_CODE, column.n_levels or (2 if column.kind == b"?" else 256)
        return 0
    if column.n_levels:
        map.kind, map.n, map.n_cells = INTEGERS, column.n_levels, column.n_levels + 1
        map.origin, map.scale = 0, 1
        for i in range(map.n_cells):
            map.buckets[i] = i
        return 0

    cdef Arena mark = worker.scratch
    cdef Tally tally
    tally_sample(worker, column, sample, n_sample, &tally)
    map.n_cells = most_cells(n_sample)
    if not (try_integers(map, &tally) or try_even(map, &tally, most_buckets)):
        squeeze(map, &tally)
    choose_starts(map, &tally, MAX_BUCKETS if has_few_values(&tally) else most_buckets)
    name_buckets(map, &tally)
    worker.scratch = mark
    return 0


cdef int tally_sample(
    Worker* worker, const Column* column, const int32_t* sample, Py_ssize_t n, Tally* tally
) except -1 nogil:
    cdef double* values = take_doubles(&worker.scratch, n)
    cdef Entry* entries = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    tally[0] = Tally(take_doubles(&worker.scratch, n), <int32_t*>take(&worker.scratch, 4 * n), 0, 0)
    cdef Py_ssize_t i, start = 0
    read_values(column, sample, 0, n, values)
    sort_values(worker, values, n, entries)
    tally.n_rows = count_present(entries, n)
    for i in range(tally.n_rows):
        if i + 1 == tally.n_rows or entries[i].rank != entries[i + 1].rank:
            tally.values[tally.n], tally.counts[tally.n] = values[entries[i].row], i + 1 - start
            tally.n, start = tally.n + 1, i + 1
    return 0


cdef inline bint has_few_values(const Tally* tally) noexcept nogil:
    """Whether each might get a bucket. A sample with hardly a repeat has missed most of them."""
    return tally.n <= MAX_BUCKETS and 8 * tally.n <= 7 * tally.n_rows


cdef inline bint is_frequent(const Tally* tally, Py_ssize_t i) noexcept nogil:
    return tally.counts[i] > 1 and tally.counts[i] * FREQUENT > tally.n_rows


cdef double quantile(const Tally* tally, Py_ssize_t rows_below) noexcept nogil:
    cdef Py_ssize_t i = 0
    while rows_below >= tally.counts[i]:
        rows_below -= tally.counts[i]
        i += 1
    return tally.values[i]


cdef inline int32_t cell_of(const Map* map, double value) noexcept nogil:
    if map.kind == SQUEEZED:
        return squeezed_cell(map.origin, map.scale, map.n_cells, value)
    return even_cell(map.origin, map.scale, map.n_cells, value)


cdef double cell_start(const Map* map, int32_t cell) noexcept nogil:
    cdef double squeezed = (cell - 0.5) / (map.n_cells // 2) - 1
    cdef double place = squeezed / (1 - fabs(squeezed)) if map.kind == SQUEEZED else cell
    return map.origin + place / map.scale


cdef bint try_integers(Map* map, const Tally* tally) noexcept nogil:
    """The cells reach a little beyond the sample's range, for the values that it missed."""
    cdef Py_ssize_t i
    for i in range(tally.n):
        if tally.values[i] != floor(tally.values[i]) or fabs(tally.values[i]) > 1e15:
            return False
    cdef double span = tally.values[tally.n - 1] - tally.values[0] if tally.n else INFINITY
    if span + 4 > map.n_cells:
        return False
    map.kind, map.n_cells, map.scale = INTEGERS, <int32_t>min(2 * span + 8, map.n_cells), 1
    map.origin = tally.values[0] - floor((map.n_cells - 2 - span) / 2)
    return True


cdef bint try_even(Map* map, const Tally* tally, Py_ssize_t most_buckets) noexcept nogil:
    """Even cells suit many distinct values, if no cell would fill several buckets."""
    if has_few_values(tally) or tally.n < 2:
        return False
    cdef Py_ssize_t i, filled = 0, tail = tally.n_rows // 512
    map.kind, map.origin = EVEN, quantile(tally, tail)
    cdef double span = quantile(tally, tally.n_rows - 1 - tail) - map.origin
    if not 1e-300 + 1e-9 * fabs(map.origin) < span < 1e300:
        return False
    map.scale = (map.n_cells - 2) / span
    for i in range(1, tally.n):
        filled *= cell_of(map, tally.values[i]) == cell_of(map, tally.values[i - 1])
        filled += tally.counts[i]
        if is_frequent(tally, i) or filled > 8 + 4 * tally.n_rows // most_buckets:
            return False
    return not is_frequent(tally, 0)


cdef void squeeze(Map* map, const Tally* tally) noexcept nogil:
    cdef double spread = 0, middle = quantile(tally, tally.n_rows // 2) if tally.n else 0
    cdef Py_ssize_t tail = tally.n_rows // 8
    while tally.n:  # where one value fills the middle, look further out
        spread = quantile(tally, tally.n_rows - 1 - tail) / 2 - quantile(tally, tail) / 2
        if spread > 0 or tail == 0:
            break
        tail //= 4
    map.kind, map.origin = SQUEEZED, middle if isfinite(middle) else 0
    map.scale = 1 / spread if 1e-300 < spread < 1e300 else 1


cdef void choose_starts(Map* map, const Tally* tally, Py_ssize_t most_buckets) noexcept nogil:
    """Buckets start where cells do if they can. The gaps beside a frequent value are buckets."""
    cdef Py_ssize_t i, spare, filled = 0, n_frequent = 0, rest = tally.n_rows
    cdef double value, previous, edge, wanted
    for i in range(tally.n):
        n_frequent += is_frequent(tally, i)
        rest -= tally.counts[i] * is_frequent(tally, i)
    map.n, map.starts[0] = 1, -INFINITY
    for i in range(tally.n):
        value, spare = tally.values[i], most_buckets - map.n - 2 * n_frequent
        if is_frequent(tally, i):
            add_start(map, value)
            add_start(map, value + 1 if map.kind == INTEGERS else nextafter(value, INFINITY))
            n_frequent, filled = n_frequent - 1, 0
            continue
        if filled and tally.n - i <= spare:
            add_start(map, value)
        elif filled and spare > 0:
            wanted = <double>(rest + filled) / (spare + 1)
            if filled + tally.counts[i] / 2.0 >= wanted:
                previous, edge = tally.values[i - 1], cell_start(map, cell_of(map, value))
                if previous < edge <= value or filled >= 2 * wanted:
                    add_start(map, edge if previous < edge <= value else value)
                    filled = 0
        filled += tally.counts[i]
        rest -= tally.counts[i]


cdef inline void add_start(Map* map, double value) noexcept nogil:
    if map.n < MAX_BUCKETS and value > map.starts[map.n - 1]:
        map.starts[map.n] = value
        map.n += 1


cdef void name_buckets(Map* map, const Tally* tally) noexcept nogil:
    """Give each cell its bucket. A sampled value's own cell names the value's bucket."""
    cdef Py_ssize_t i, bucket, cell, done = 0
    for bucket in range(1, map.n + 1):
        cell = map.n_cells
        if bucket < map.n:
            cell = cell_of(map, map.starts[bucket])
            if map.kind != INTEGERS:  # the start is a cell's edge, give or take rounding
                cell += map.starts[bucket] > (cell_start(map, cell) + cell_start(map, cell + 1)) / 2
        cell = min(max(cell, done), map.n_cells)
        memset(map.buckets + done, bucket - 1, cell - done)
        done = cell
    if map.kind != SQUEEZED:
        map.buckets[map.n_cells - 1] = map.n
        return
    bucket = 0
    for i in range(tally.n):
        if i and (bucket + 1 == map.n or tally.values[i] < map.starts[bucket + 1]):
            map.mixed[bucket] = True
        while bucket + 1 < map.n and map.starts[bucket + 1] <= tally.values[i]:
            bucket += 1
        map.buckets[cell_of(map, tally.values[i])] = bucket
