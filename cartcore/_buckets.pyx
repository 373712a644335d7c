"""One byte per value: its bucket under a monotone map that is drawn from a sample.

The map decides only how much the screen can rule out. What the search relies on, the least and the
greatest value in each bucket, is measured on every row.
"""

from libc.math cimport INFINITY, fabsf, floor, isfinite, nextafter
from libc.stdint cimport uint8_t, uint32_t
from libc.string cimport memcpy, memset

from cartcore._arena cimport Arena, prefetch, take, take_doubles
from cartcore._columns cimport Column, is_missing, read_values, value_at
from cartcore._nodes cimport Entry, below, count_present, goes_left, is_bucketed, missing_bucket, mix
from cartcore._sorting cimport sort_values
from cartcore._workers cimport share_out, spend


cdef enum:
    MAX_BUCKETS = 255
    MAX_SAMPLE = 8192
    FREQUENT = 48  # a value that fills one in this many rows gets a bucket to itself
    BLOCK = 256
    LOOK_INSIDE = 2  # neither left nor right: the threshold falls inside the bucket
    PREFETCH_ROWS = 32

cdef struct Range:
    double low
    double high

cdef struct Task:
    const Problem* problem
    Maps* maps
    Buckets* buckets
    const int32_t* sample
    Py_ssize_t n_sample


cdef int draw_maps(Worker* worker, const Problem* problem, const Node* root, Maps* maps, Buckets* buckets) except -1 nogil:
    """Make the maps, in scratch memory, and number their buckets."""
    cdef Py_ssize_t i, feature, n_features = problem.n_features
    cdef Py_ssize_t n_sample = min(MAX_SAMPLE, root.n // 16 + 1), gap = root.n // n_sample
    cdef int32_t* sample = <int32_t*>take(&worker.scratch, n_sample * sizeof(int32_t))
    for i in range(n_sample):
        sample[i] = root.rows[i * root.n // n_sample + below(mix(0, i), gap)]
    maps.n_cells = 64
    while maps.n_cells < min(4 * n_sample, 4096):
        maps.n_cells *= 2
    maps.each = <Map*>take(&worker.scratch, n_features * sizeof(Map))
    for feature in range(n_features):
        maps.each[feature].starts = take_doubles(&worker.scratch, 256)
        maps.each[feature].mixed = <uint8_t*>take(&worker.scratch, 256)
        memset(maps.each[feature].mixed, False, 256)
        maps.each[feature].hints = <uint8_t*>take(&worker.scratch, maps.n_cells)
    cdef Task task = Task(problem, maps, buckets, sample, n_sample)
    share_out(worker, draw_some_maps, &task, n_features, 16 * n_sample * n_features, 1)

    buckets.start = <Py_ssize_t*>take(&worker.kept, (n_features + 1) * sizeof(Py_ssize_t))
    buckets.start[0] = 0
    for feature in range(n_features):
        buckets.start[feature + 1] = buckets.start[feature] + maps.each[feature].n + 1
    return 0


cdef int draw_some_maps(Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop) except -1 nogil:
    cdef const Task* task = <Task*>context
    cdef Arena mark = worker.scratch
    cdef double* values = take_doubles(&worker.scratch, 2 * task.n_sample + 256)
    cdef double* ordered = values + task.n_sample
    cdef Entry* entries = <Entry*>take(&worker.scratch, task.n_sample * sizeof(Entry))
    cdef const Column* column
    cdef Map* map
    cdef Py_ssize_t i, n, feature
    for feature in range(first, stop):
        column, map = &task.problem.columns[feature], &task.maps.each[feature]
        if not is_bucketed(column):
            map.n = 1
        elif is_own_code(column):
            map.n = column.n_levels or (2 if column.kind == b"?" else 256)
        else:
            if column.n_levels:
                n = map.n = column.n_levels
                for i in range(n):
                    map.starts[i] = ordered[i] = i
                map.starts[0] = -INFINITY
                choose_cells(map, ordered, n)
            else:
                read_values(column, task.sample, 0, task.n_sample, values)
                sort_values(worker, values, task.n_sample, entries)
                n = count_present(entries, task.n_sample)
                for i in range(n):
                    ordered[i] = values[entries[i].row]
                choose_cells(map, ordered, n)
                choose_starts(map, task.maps.n_cells, ordered, n)
            write_hints(map, task.maps.n_cells, ordered, n)
    worker.scratch = mark
    return 0


cdef inline bint is_own_code(const Column* column) noexcept nogil:
    return column.kind == b"B" or column.kind == b"?"


cdef void choose_cells(Map* map, const double* ordered, Py_ssize_t n) noexcept nogil:
    cdef double spread = 0
    cdef Py_ssize_t tail = n // 8
    map.middle = ordered[n // 2] if n and isfinite(ordered[n // 2]) else 0
    while n:  # where one value fills the middle, look further out
        spread = ordered[n - 1 - tail] / 2 - ordered[tail] / 2
        if spread > 0 or tail == 0:
            break
        tail //= 4
    map.narrowness = 1 / spread if 1e-300 < spread < 1e300 else 1


cdef inline uint32_t cell_of(double middle, double narrowness, int n_cells, double value) noexcept nogil:
    """t / (1 + |t|) squeezes any tail into (-1, 1). Rounding and NaN only make for a poor hint."""
    cdef float t = <float>((value - middle) * narrowness)
    cdef float shifted = (t / (<float>1 + fabsf(t)) + <float>1) * <float>(n_cells // 2) + <float>8388608
    cdef uint32_t bits  # adding 2**23 leaves the rounded integer in the low bits
    memcpy(&bits, &shifted, 4)
    return bits & n_cells - 1


cdef double cell_start(const Map* map, int n_cells, uint32_t cell) noexcept nogil:
    cdef double squeezed = (cell - 0.5) / (n_cells // 2) - 1
    return map.middle + squeezed / (1 - abs(squeezed)) / map.narrowness


cdef void choose_starts(Map* map, int n_cells, const double* ordered, Py_ssize_t n) noexcept nogil:
    """Buckets of about equal counts, which start where cells do if they can."""
    cdef Py_ssize_t start, stop, count, spare, filled = 0, n_distinct = 0, n_frequent = 0, rest = n
    cdef bint frequent, after_frequent = False
    cdef double value, previous, edge, wanted
    cdef uint32_t cell
    start = 0
    while start < n:
        stop = end_of_run(ordered, start, n)
        n_distinct += 1
        if is_frequent(stop - start, n):
            n_frequent += 1
            rest -= stop - start
        start = stop

    map.n, map.starts[0], start, previous = 1, -INFINITY, 0, -INFINITY
    while start < n:
        stop = end_of_run(ordered, start, n)
        value, count, frequent = ordered[start], stop - start, is_frequent(stop - start, n)
        spare = MAX_BUCKETS - map.n - 2 * n_frequent
        if after_frequent and not (value == previous + 1 and value == floor(value)):
            add_start(map, nextafter(previous, INFINITY))  # for values that the sample missed
        elif after_frequent or start and not frequent and n_distinct <= spare:
            add_start(map, value)
        elif start and not frequent and spare > 0:
            wanted = <double>(rest + filled) / (spare + 1)
            cell = cell_of(map.middle, map.narrowness, n_cells, value)
            edge = cell_start(map, n_cells, cell)
            if filled + count / 2.0 >= wanted and (previous < edge <= value or filled >= 2 * wanted):
                add_start(map, edge if previous < edge <= value else value)
                filled = 0
        if frequent:
            add_start(map, value)
            n_frequent -= 1
            filled = 0
        else:
            filled += count
            rest -= count
        n_distinct -= 1
        previous, after_frequent, start = value, frequent, stop
    if after_frequent:
        add_start(map, nextafter(previous, INFINITY))


cdef inline bint is_frequent(Py_ssize_t count, Py_ssize_t n) noexcept nogil:
    return count > 1 and count * FREQUENT > n


cdef inline Py_ssize_t end_of_run(const double* ordered, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t stop = start + 1
    while stop < n and ordered[stop] == ordered[start]:
        stop += 1
    return stop


cdef inline void add_start(Map* map, double value) noexcept nogil:
    if map.n < MAX_BUCKETS and value > map.starts[map.n - 1]:
        map.starts[map.n] = value
        map.n += 1


cdef void write_hints(Map* map, int n_cells, const double* ordered, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, cell, done = 0, bucket = 0, hinted = 0
    for i in range(n):
        while bucket + 1 < map.n and map.starts[bucket + 1] <= ordered[i]:
            bucket += 1
        if bucket == hinted:
            map.mixed[bucket] |= i > 0 and ordered[i] != ordered[i - 1]
        else:
            cell = max(done, cell_of(map.middle, map.narrowness, n_cells, ordered[i]))
            if map.starts[bucket] < ordered[i]:
                cell = min(cell, cell_of(map.middle, map.narrowness, n_cells, ordered[i - 1]) + 1 if i else 0)
                cell = max(cell, done)
            memset(map.hints + done, hinted, cell - done)
            done, hinted = cell, bucket
    memset(map.hints + done, hinted, n_cells - done)


cdef int code_values(Worker* worker, const Problem* problem, const Maps* maps, Buckets* buckets) except -1 nogil:
    cdef Py_ssize_t feature, bucket, n_features = problem.n_features, n_rows = problem.targets.n
    cdef Py_ssize_t n_buckets = buckets.start[n_features]
    cdef const Column* columns = problem.columns
    cdef Task task = Task(problem, <Maps*>maps, buckets, NULL, 0)
    cdef bint in_place = True  # a matrix of bytes is its own code
    buckets.low = take_doubles(&worker.kept, n_buckets)
    buckets.high = take_doubles(&worker.kept, n_buckets)
    buckets.lossless = <uint8_t*>take(&worker.kept, n_features)
    for feature in range(n_features):
        in_place &= is_own_code(&columns[feature]) and is_bucketed(&columns[feature])
        in_place &= columns[feature].data == columns[0].data + feature
        in_place &= columns[feature].stride == columns[0].stride
        for bucket in range(buckets.start[feature], buckets.start[feature + 1]):
            buckets.low[bucket], buckets.high[bucket] = INFINITY, -INFINITY
            if is_own_code(&columns[feature]):
                buckets.low[bucket] = buckets.high[bucket] = bucket - buckets.start[feature]
    if in_place:
        buckets.codes, buckets.row_stride = <const uint8_t*>columns[0].data, columns[0].stride
    else:
        buckets.codes, buckets.row_stride = <uint8_t*>take(&worker.kept, n_rows * n_features), n_features
        share_out(worker, code_rows, &task, n_rows, 2 * n_rows * n_features, 1)
    for feature in range(n_features):
        buckets.lossless[feature] = is_bucketed(&columns[feature])
        for bucket in range(buckets.start[feature], buckets.start[feature + 1]):
            buckets.lossless[feature] &= not buckets.low[bucket] < buckets.high[bucket]
    return 0


cdef int code_rows(Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop) except -1 nogil:
    cdef const Task* task = <Task*>context
    cdef Buckets* buckets = task.buckets
    cdef Py_ssize_t n_features = task.problem.n_features, n_buckets = buckets.start[n_features]
    cdef Arena mark = worker.scratch
    cdef Range* seen = <Range*>take(&worker.scratch, n_buckets * sizeof(Range))
    cdef double[BLOCK] values
    cdef const Column* column
    cdef uint8_t* codes
    cdef Py_ssize_t i, n, feature
    cdef const Map* map
    for feature in range(n_features):
        map = &task.maps.each[feature]
        for i in range(map.n + 1):
            seen[buckets.start[feature] + i] = Range(INFINITY, -INFINITY)
            if i < map.n and map.mixed[i]:  # its exact range is of no use
                seen[buckets.start[feature] + i] = Range(
                    map.starts[i], nextafter(map.starts[i + 1], -INFINITY) if i + 1 < map.n else INFINITY
                )
    while first < stop:
        n = min(BLOCK, stop - first)
        for feature in range(n_features):
            column = &task.problem.columns[feature]
            codes = <uint8_t*>buckets.codes + first * n_features + feature
            if not is_bucketed(column):
                for i in range(n):
                    codes[i * n_features] = 0
            elif is_own_code(column):
                for i in range(n):
                    codes[i * n_features] = column.data[(first + i) * column.stride]
            else:
                read_values(column, NULL, first, n, values)
                code_block(
                    task.maps.each[feature], task.maps.n_cells, seen + buckets.start[feature],
                    values, n, codes, n_features,
                )
        spend(worker, n * n_features)
        first += n
    with gil:  # as a lock
        for i in range(n_buckets):
            buckets.low[i] = min(buckets.low[i], seen[i].low)
            buckets.high[i] = max(buckets.high[i], seen[i].high)
    worker.scratch = mark
    return 0


cdef inline void code_block(
    Map map, int n_cells, Range* seen, const double* values, Py_ssize_t n, uint8_t* codes,
    Py_ssize_t stride,
) noexcept nogil:
    """A value inside the range already seen in its hinted bucket needs nothing more."""
    cdef uint32_t[BLOCK] cells
    cdef Py_ssize_t i, bucket
    cdef double value
    for i in range(n):
        cells[i] = cell_of(map.middle, map.narrowness, n_cells, values[i])
    for i in range(n):
        value, bucket = values[i], map.hints[cells[i]]
        if not seen[bucket].low <= value <= seen[bucket].high:
            bucket = find_bucket(&map, value, bucket)
            if not is_missing(value):
                seen[bucket] = Range(min(seen[bucket].low, value), max(seen[bucket].high, value))
        codes[i * stride] = bucket


cdef inline Py_ssize_t find_bucket(const Map* map, double value, Py_ssize_t hint) noexcept nogil:
    cdef Py_ssize_t half, bucket = 0, n = map.n
    if is_missing(value):
        return n
    if map.starts[max(hint - 1, 0)] <= value and (hint + 2 >= n or value < map.starts[hint + 2]):
        bucket = max(hint - 1, 0)
        n = min(3, n - bucket)
    while n > 1:
        half = n >> 1
        bucket += half * (map.starts[bucket + half] <= value)
        n -= half
    return bucket


cdef Py_ssize_t partition_coded_rows(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Put the rows that go left first, keeping their order, and count them."""
    cdef const Buckets* buckets = problem.buckets
    cdef Py_ssize_t feature = node.record.feature, missing = missing_bucket(buckets, feature)
    cdef const Column* column = &problem.columns[feature]
    cdef const double* low = buckets.low + buckets.start[feature]
    cdef const double* high = buckets.high + buckets.start[feature]
    cdef uint8_t[257] goes_right
    cdef Py_ssize_t i, right, n = node.n, n_right = 0, stride = buckets.row_stride
    for i in range(missing):
        goes_right[i] = not goes_left(node.record, low[i])
        if goes_right[i] == goes_left(node.record, high[i]) or not is_bucketed(column):
            goes_right[i] = LOOK_INSIDE
    goes_right[missing] = not node.record.missing_left

    cdef Arena mark = worker.scratch
    cdef int32_t* spare = <int32_t*>take(&worker.scratch, n * sizeof(int32_t))
    cdef int32_t* rows = node.rows
    cdef const uint8_t* codes = buckets.codes + feature
    cdef int32_t row
    for i in range(n):
        if i + PREFETCH_ROWS < n:
            prefetch(codes + rows[i + PREFETCH_ROWS] * stride)
        row = rows[i]
        right = goes_right[codes[row * stride]]
        if right == LOOK_INSIDE:
            right = not goes_left(node.record, value_at(column, row))
        rows[i - n_right] = spare[n_right] = row
        n_right += right
    memcpy(rows + n - n_right, spare, n_right * sizeof(int32_t))
    worker.scratch = mark
    spend(worker, n)
    return n - n_right
