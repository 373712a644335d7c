"""One byte per value: its bucket. The search relies only on the buckets' ranges of values."""

from libc.math cimport INFINITY, fabs, nextafter
from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memchr, memcpy, memset

from cartcore._arena cimport Arena, prefetch, take, take_doubles
from cartcore._columns cimport Column, is_missing, read_values
from cartcore._maps cimport (
    EVEN,
    INTEGERS,
    MAX_BUCKETS,
    OWN_CODE,
    SQUEEZED,
    UNMAPPED,
    draw_map,
    even_cell,
    most_cells,
    squeezed_cell,
)
from cartcore._nodes cimport (
    Range,
    below,
    feature_at,
    fetch_ahead,
    goes_left,
    is_bucketed,
    missing_bucket,
    mix,
    widen,
)
from cartcore._partition cimport select
from cartcore._workers cimport share_out, spend


cdef enum:
    BLOCK = 128  # rows whose features are all coded while they are in cache
    LOOK_INSIDE = 2  # neither left nor right: the threshold falls inside the bucket
    PARTITION_BLOCK = 1024

cdef struct Task:
    const Problem* problem
    Map* maps
    Buckets* buckets
    const int32_t* sample
    Py_ssize_t n_sample
    Py_ssize_t most_buckets


cdef Map* draw_maps(Worker* worker, const Problem* problem, const Node* root) except NULL nogil:
    """One map per feature, in scratch memory."""
    cdef Py_ssize_t i, n_features = problem.n_features
    cdef Py_ssize_t n_sample = min(MAX_SAMPLE, root.n // 16 + 1), gap = root.n // n_sample
    if problem.remote != NULL:  # the columns hold a sample already
        n_sample = problem.targets.n
    cdef int32_t* sample = <int32_t*>take(&worker.scratch, n_sample * sizeof(int32_t))
    cdef Map* maps = <Map*>take(&worker.scratch, n_features * sizeof(Map))
    for i in range(n_sample):
        sample[i] = i if root.rows == NULL else (
            root.rows[i * root.n // n_sample + below(mix(0, i), gap)]
        )
    for i in range(n_features):
        maps[i].buckets = <uint8_t*>take(&worker.scratch, most_cells(n_sample))
    cdef Task task = Task(
        problem, maps, NULL, sample, n_sample, min(MAX_BUCKETS, max(64, root.n // 128))
    )
    share_out(worker, draw_some_maps, &task, n_features, 16 * n_sample * n_features, 1)
    return maps


cdef int draw_some_maps(
    Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop
) except -1 nogil:
    cdef const Task* task = <Task*>context
    cdef Py_ssize_t j
    for j in range(first, stop):
        draw_map(
            worker, &task.maps[j], &task.problem.columns[j], task.sample, task.n_sample,
            task.most_buckets,
        )
    return 0


cdef int number_buckets(
    Worker* worker, const Problem* problem, const Map* maps, Buckets* buckets
) except -1 nogil:
    """Lay the features' buckets end to end, with the ranges that the maps alone vouch for."""
    cdef Py_ssize_t j, n_features = problem.n_features
    buckets.start = <Py_ssize_t*>take(&worker.kept, (n_features + 1) * sizeof(Py_ssize_t))
    buckets.start[0] = 0
    for j in range(n_features):
        buckets.start[j + 1] = buckets.start[j] + maps[j].n + 1
    buckets.low = take_doubles(&worker.kept, buckets.start[n_features])
    buckets.high = take_doubles(&worker.kept, buckets.start[n_features])
    buckets.lossless = <uint8_t*>take(&worker.kept, n_features)
    for j in range(n_features):
        presume_ranges(&maps[j], buckets.low + buckets.start[j], buckets.high + buckets.start[j])
    return 0


cdef void presume_ranges(const Map* map, double* low, double* high) noexcept nogil:
    """A range may be wider than its bucket's values. Coding the rows widens it where it is not."""
    cdef Py_ssize_t b, cell
    for b in range(map.n + 1):
        low[b], high[b] = INFINITY, -INFINITY
        if map.kind == OWN_CODE:
            low[b] = high[b] = b
        elif map.kind == SQUEEZED and map.mixed[b]:
            low[b] = map.starts[b]
            high[b] = nextafter(map.starts[b + 1], -INFINITY) if b + 1 < map.n else INFINITY
    if map.kind != EVEN:
        return
    low[map.buckets[0]], high[map.buckets[map.n_cells - 2]] = -INFINITY, INFINITY
    for cell in range(1, map.n_cells - 1):  # a hundredth of a cell is far more than rounding
        if map.buckets[cell] != map.buckets[cell - 1]:
            high[map.buckets[cell - 1]] = map.origin + (cell + 0.01) / map.scale
            low[map.buckets[cell]] = map.origin + (cell - 0.01) / map.scale


cdef int code_values(
    Worker* worker, const Problem* problem, const Map* maps, Buckets* buckets
) except -1 nogil:
    """Write the codes to `buckets.codes`; if that is NULL, find them a place."""
    cdef Py_ssize_t j, n_features = problem.n_features, n_rows = problem.targets.n
    cdef const Column* columns = problem.columns
    cdef Task task = Task(problem, <Map*>maps, buckets, NULL, 0, 0)
    cdef bint in_place = buckets.codes == NULL  # a matrix of bytes is its own code
    for j in range(n_features):
        in_place &= maps[j].kind == OWN_CODE and is_beside_first(columns, j, 1)
    if in_place:
        buckets.codes, buckets.row_stride = <const uint8_t*>columns[0].data, columns[0].stride
        return 0
    if buckets.codes == NULL:
        buckets.codes = <uint8_t*>take(&worker.kept, n_rows * n_features)
    buckets.row_stride = n_features
    return share_out(worker, code_rows, &task, n_rows, 2 * n_rows * n_features, 4)


cdef inline bint is_beside_first(
    const Column* columns, Py_ssize_t j, Py_ssize_t size
) noexcept nogil:
    return columns[j].data == columns[0].data + j * size and columns[j].stride == columns[0].stride


cdef void find_lossless(const Problem* problem, Buckets* buckets) noexcept nogil:
    cdef Py_ssize_t j, bucket
    for j in range(problem.n_features):
        buckets.lossless[j] = is_bucketed(&problem.columns[j])
        for bucket in range(buckets.start[j], buckets.start[j + 1]):
            buckets.lossless[j] &= not buckets.low[bucket] < buckets.high[bucket]


cdef int code_rows(
    Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop
) except -1 nogil:
    cdef const Task* task = <Task*>context
    cdef Buckets* buckets = task.buckets
    cdef Py_ssize_t n_features = task.problem.n_features, n_buckets = buckets.start[n_features]
    cdef Arena mark = worker.scratch
    cdef Range* ranges = <Range*>take(&worker.scratch, n_buckets * sizeof(Range))
    cdef uint8_t** used = <uint8_t**>take(&worker.scratch, n_features * sizeof(uint8_t*))
    cdef double[BLOCK] values
    cdef const Column* column
    cdef const Map* map
    cdef uint8_t* codes
    cdef Py_ssize_t i, j, n
    with gil:  # as a lock
        for i in range(n_buckets):
            ranges[i] = Range(buckets.low[i], buckets.high[i])
    for j in range(n_features):
        if task.maps[j].kind == INTEGERS:
            used[j] = <uint8_t*>memset(
                take(&worker.scratch, task.maps[j].n_cells), False, task.maps[j].n_cells
            )
    while first < stop:
        n = min(BLOCK, stop - first)
        for j in range(n_features):
            column, map = &task.problem.columns[j], &task.maps[j]
            codes = <uint8_t*>buckets.codes + first * n_features + j
            if map.kind == UNMAPPED or map.kind == OWN_CODE:
                for i in range(n):
                    codes[i * n_features] = (
                        column.data[(first + i) * column.stride] * (map.kind == OWN_CODE)
                    )
                continue
            read_values(column, NULL, first, n, values)
            prefetch_share(column, first + n, min(BLOCK, stop - first - n), j, n_features)
            if map.kind == SQUEEZED:
                code_by_starts(map, ranges + buckets.start[j], values, n, codes, n_features)
            else:
                code_by_cells(map, ranges + buckets.start[j], used[j], values, n, codes, n_features)
        spend(worker, n * n_features)
        first += n

    for j in range(n_features):
        map = &task.maps[j]
        for i in range(map.n_cells - 1 if map.kind == INTEGERS else 0):
            if used[j][i]:
                widen(&ranges[buckets.start[j] + map.buckets[i]], map.origin + i)
    with gil:
        for i in range(n_buckets):
            buckets.low[i] = min(buckets.low[i], ranges[i].low)
            buckets.high[i] = max(buckets.high[i], ranges[i].high)
    worker.scratch = mark
    return 0


cdef inline void prefetch_share(
    const Column* column, Py_ssize_t first, Py_ssize_t n, Py_ssize_t j, Py_ssize_t n_features
) noexcept nogil:
    """Fetch the next block ahead: all of a column of its own, or its share of a matrix's rows."""
    cdef Py_ssize_t offset, size = n * column.stride
    cdef Py_ssize_t start = 0, stop = size
    if column.stride > 8:
        start, stop = size * j // n_features, min(
            size * (j + 1) // n_features, size * j // n_features + 1024
        )
    for offset in range(start, stop, 64):
        prefetch(column.data + first * column.stride + offset)


cdef inline void code_by_cells(
    const Map* map, Range* ranges, uint8_t* used, const double* values, Py_ssize_t n,
    uint8_t* codes, Py_ssize_t stride,
) noexcept nogil:
    """While integers are just that, the cells in use tell the ranges."""
    cdef int32_t[BLOCK] cells
    cdef const uint8_t* buckets = map.buckets
    cdef double origin = map.origin, scale = map.scale, n_cells = map.n_cells, miss
    cdef Py_ssize_t i, cell
    cdef uint8_t known = True
    cdef uint64_t bits, misses = 0
    for i in range(n):
        cells[i] = even_cell(origin, scale, n_cells, values[i])
    if map.kind == INTEGERS:
        for i in range(n):
            miss = fabs(origin + cells[i] - values[i])
            miss = miss if miss > 0 else 0  # NaN is in its right cell
            memcpy(&bits, &miss, 8)
            misses |= bits
    for i in range(n if map.kind == EVEN or misses else 0):
        codes[i * stride] = buckets[cells[i]]
    if misses:
        for i in range(n):
            widen(&ranges[buckets[cells[i]]], values[i])
    elif map.kind == INTEGERS:
        for i in range(n):
            cell = cells[i]
            known &= used[cell]
            codes[i * stride] = buckets[cell]
        for i in range(0 if known else n):
            used[cells[i]] = True


cdef inline void code_by_starts(
    const Map* map, Range* ranges, const double* values, Py_ssize_t n, uint8_t* codes,
    Py_ssize_t stride,
) noexcept nogil:
    """A value inside the range of its hinted bucket needs nothing more."""
    cdef int32_t[BLOCK] cells
    cdef const uint8_t* hints = map.buckets
    cdef Py_ssize_t i, bucket
    cdef double value
    for i in range(n):
        cells[i] = squeezed_cell(map.origin, map.scale, map.n_cells, values[i])
    for i in range(n):
        value, bucket = values[i], hints[cells[i]]
        if not ranges[bucket].low <= value <= ranges[bucket].high:
            bucket = find_bucket(map, value, bucket)
            widen(&ranges[bucket], value)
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


cdef Py_ssize_t partition_coded_rows(
    Worker* worker, const Problem* problem, Node* node
) except -1 nogil:
    """Put the rows that go left first, keeping their order, and count them."""
    cdef const Buckets* buckets = problem.buckets
    cdef Py_ssize_t feature = node.record.feature, missing = missing_bucket(buckets, feature)
    cdef const Column* column = &problem.columns[feature]
    cdef const double* low = buckets.low + buckets.start[feature]
    cdef const double* high = buckets.high + buckets.start[feature]
    cdef uint8_t[257] goes_right
    cdef Py_ssize_t i, count, n = node.n, start = 0, n_left = 0, n_right = 0
    cdef Py_ssize_t stride = buckets.row_stride
    for i in range(missing):
        goes_right[i] = not goes_left(node.record, low[i])
        if goes_right[i] == goes_left(node.record, high[i]) or not is_bucketed(column):
            goes_right[i] = LOOK_INSIDE
    goes_right[missing] = not node.record.missing_left

    cdef Arena mark = worker.scratch
    cdef int32_t* spare = <int32_t*>take(&worker.scratch, (n + 1) * sizeof(int32_t))
    cdef const int32_t* rows
    cdef const uint8_t* codes = node.codes + feature
    cdef uint8_t[PARTITION_BLOCK] sides
    cdef uint8_t* unknown
    while start < n:
        rows, count = node.rows + start, min(PARTITION_BLOCK, n - start)
        for i in range(count):
            fetch_ahead(codes, stride, rows, i, n - start)
            sides[i] = goes_right[codes[rows[i] * stride]]
        unknown = <uint8_t*>memchr(sides, LOOK_INSIDE, count)
        while unknown != NULL:
            i = unknown - sides
            unknown[0] = not goes_left(
                node.record, feature_at(problem, node.targets, feature, rows[i])
            )
            unknown = <uint8_t*>memchr(unknown, LOOK_INSIDE, count - i)
        n_right += select(rows, sides, count, True, spare + n_right)
        n_left += select(rows, sides, count, False, node.rows + n_left)
        start += count
    memcpy(node.rows + n_left, spare, n_right * sizeof(int32_t))
    worker.scratch = mark
    spend(worker, n)
    return n_left
