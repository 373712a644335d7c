"""Rows down a fitted tree."""

from libc.math cimport INFINITY, NAN, nextafter
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from cartcore._arena cimport address_of, prefetch
from cartcore._columns cimport Column, Columns, is_listed, is_missing, read_values, value_at
from cartcore._partition cimport select

import numpy as np

cdef enum:
    BATCH = 128
    LANES = 8
    FIRST_STEPS = 12  # before the first look at who has arrived
    STEPS = 4  # between later looks
    CACHED_FORKS = 1 << 15

cdef uint64_t NAN_BITS = 0x7FF8000000000000ULL

ctypedef fused Real:
    float
    double

cdef struct Listing:
    int32_t start
    int32_t count

cdef union Test:
    double threshold
    uint64_t bits  # a mask of levels, if all are below 64; at a leaf, its number inside a NaN
    Listing listing  # of the levels otherwise

# A row goes to `child` if sign * x <= threshold, else to `child + 1`. NaN fails that test, so the
# sign and the order of the children are chosen to put the missing side second.
# A leaf's threshold is NaN, and its second child is itself.
cdef struct Fork:
    Test test
    int32_t child
    int32_t source  # 2 * (place among the features in use) + (sign < 0); see also list_levels()

cdef struct Source:
    const char* data
    double sign

cdef struct Batch:
    const Fork* forks
    const int32_t* levels
    const Source* sources
    Py_ssize_t stride
    Py_ssize_t depth
    bint is_large  # then a row takes one step a turn, while its next fork is on its way
    Py_ssize_t first  # row
    size_t ahead  # the next batch's rows are prefetched in passing, from here
    Py_ssize_t fetch_step


cdef class Predictor:
    """A tree's nodes, packed for prediction."""

    cdef Fork* forks
    cdef const int32_t* places  # of each node's fork
    cdef const int32_t* levels  # NULL if no split is categorical
    cdef const int32_t* used  # the features that the tree asks about
    cdef Py_ssize_t n_used
    cdef Py_ssize_t n_features
    cdef Py_ssize_t depth
    cdef bint is_large
    cdef tuple owners

    def __init__(self, tree):
        cdef const int32_t[::1] right = tree.children_right, feature = tree.feature
        cdef const double[::1] threshold = tree.threshold
        cdef const uint8_t[::1] missing_left = tree.missing_go_to_left
        cdef const uint8_t[::1] levels_left = tree.levels_go_left
        cdef const int64_t[::1] offsets = tree.level_offsets
        places = np.zeros(len(right), np.int32)
        cdef int32_t[::1] place = places
        cdef int32_t[::1] column = np.zeros(tree.n_features, np.int32)
        cdef Py_ssize_t node, j, n_placed = 2  # siblings share a cache line
        cdef bint left_is_second
        cdef Fork* fork

        for node in range(len(right)):
            if right[node] >= 0:
                column[feature[node]] = True
        used = np.flatnonzero(column).astype(np.int32)
        forks = np.empty((len(right) + 1) * sizeof(Fork), np.uint8)
        self.owners = forks, places, tree.levels, used
        self.forks, self.places = <Fork*>address_of(forks), <const int32_t*>address_of(places)
        self.used = <const int32_t*>address_of(used)
        self.n_used, self.n_features, self.depth = len(used), len(column), tree.max_depth
        self.is_large = len(right) > CACHED_FORKS
        for j in range(self.n_used):
            column[self.used[j]] = j

        for node in range(len(right)):
            fork = &self.forks[place[node]]
            if right[node] < 0:
                fork.test.bits, fork.child, fork.source = NAN_BITS | node, place[node] - 1, 0
                continue
            left_is_second = missing_left[node]
            fork.child, fork.source = n_placed, 2 * column[feature[node]]
            place[node + 1] = n_placed + left_is_second
            place[right[node]] = n_placed + 1 - left_is_second
            n_placed += 2
            if is_missing(threshold[node]):
                self.levels = <const int32_t*>address_of(tree.levels)
                list_levels(
                    fork, self.levels, offsets[node], offsets[node + 1],
                    levels_left[node] != left_is_second,
                )
            elif left_is_second:  # x > s exactly when -x <= -(the next double after s)
                fork.source += 1
                fork.test.threshold = NAN  # nothing is above infinity
                if threshold[node] < INFINITY:
                    fork.test.threshold = -nextafter(threshold[node], INFINITY)
            else:
                fork.test.threshold = threshold[node]

    def route(self, X, table, results, Py_ssize_t start, Py_ssize_t stop):
        """For each row from start to stop, copy its leaf's item of `table`, or else its number."""
        cdef Columns columns = Columns(X)
        if columns.count != self.n_features:
            raise ValueError(f"X has {columns.count} columns; the tree has {self.n_features}")
        if self.n_used == 0:
            results[start:stop] = 0 if table is None else table[0]
            return

        cdef char* out = <char*>address_of(results)
        cdef const char* items = NULL
        cdef Py_ssize_t size = results.nbytes // max(1, columns.n_rows)
        cdef int32_t[BATCH] leaves
        if table is not None:
            items = <const char*>address_of(table)
        cdef const Column* first = &columns.each[self.used[0]]
        cdef bint in_place = first.kind in b"fd"
        cdef Py_ssize_t j, n
        for j in range(self.n_used):
            in_place &= columns.each[self.used[j]].kind == first.kind
            in_place &= columns.each[self.used[j]].stride == first.stride
        cdef Py_ssize_t n_copied = 0 if in_place else min(BATCH, stop - start)
        cdef bytearray scratch = bytearray(
            self.n_used * (2 * sizeof(Source) + n_copied * sizeof(double))
        )
        cdef Source* sources = <Source*><char*>scratch
        cdef double* copies = <double*>(sources + 2 * self.n_used)
        cdef Batch batch = Batch(
            self.forks, self.levels, sources, first.stride if in_place else 8, self.depth,
            self.is_large, 0, 0, 0,
        )
        if in_place and 16 < first.stride <= 512:
            batch.fetch_step = first.stride * LANES // 2 // min(self.depth, FIRST_STEPS) + 1

        with nogil:
            for j in range(self.n_used):
                sources[2 * j] = Source(<char*>&copies[j * n_copied], 1)
                if in_place:
                    sources[2 * j].data = columns.each[self.used[j]].data
                sources[2 * j + 1] = Source(sources[2 * j].data, -1)
            while start < stop:
                n = min(BATCH, stop - start)
                for j in range(self.n_used if in_place and 0 < first.stride <= 8 else 0):
                    fetch(
                        <size_t>sources[2 * j].data + (start + BATCH) * first.stride,
                        BATCH * first.stride,
                    )
                for j in range(0 if in_place else self.n_used):
                    read_values(&columns.each[self.used[j]], NULL, start, n, &copies[j * n_copied])
                if in_place and first.kind == b"f":
                    descend(<float>0, batch, start, n, leaves)
                else:
                    descend(<double>0, batch, start if in_place else 0, n, leaves)
                look_up(items, size, leaves, n, out + start * size)
                start += n

    def turns(self, X, const Py_ssize_t[::1] splits, Py_ssize_t start, Py_ssize_t stop):
        """(splits, rows): whether each row from start to stop goes left, were it to get there."""
        cdef Columns columns = Columns(X)
        cdef Py_ssize_t i, j, row, n = stop - start
        turns = np.empty((len(splits), n), np.uint8)
        cdef uint8_t[:, ::1] goes_left = turns
        cdef double[:, ::1] copies = np.empty((self.n_used, n))
        cdef bytearray scratch = bytearray(2 * self.n_used * sizeof(Source))
        cdef Source* sources = <Source*><char*>scratch
        cdef int32_t fork, left
        cdef Batch batch
        batch.forks, batch.levels, batch.sources = self.forks, self.levels, sources
        with nogil:
            for j in range(self.n_used):
                read_values(&columns.each[self.used[j]], NULL, start, n, &copies[j, 0])
                sources[2 * j] = Source(<char*>&copies[j, 0], 1)
                sources[2 * j + 1] = Source(<char*>&copies[j, 0], -1)
            for i in range(len(splits)):
                fork, left = self.places[splits[i]], self.places[splits[i] + 1]
                for row in range(n):
                    goes_left[i, row] = step(<double>0, &batch, True, fork, 8 * row) == left
        return turns


cdef enum:  # flags in a categorical fork's ~source, below the place of its feature
    LISTED_GO_FIRST = 1
    HAS_LISTING = 2


cdef void list_levels(
    Fork* fork, const int32_t* levels, int64_t start, int64_t stop, bint listed_go_first
) noexcept:
    cdef bint has_listing = start < stop and levels[stop - 1] >= 64
    cdef int64_t i
    fork.source = ~(
        fork.source << 2 | HAS_LISTING * has_listing | LISTED_GO_FIRST * listed_go_first
    )
    fork.test.bits = 0
    if has_listing:
        fork.test.listing = Listing(start, stop - start)
    else:
        for i in range(start, stop):
            fork.test.bits |= (<uint64_t>1) << levels[i]


cdef inline int32_t step(
    Real _type, const Batch* batch, bint has_levels, int32_t at, Py_ssize_t offset
) noexcept nogil:
    cdef const Fork* fork = &batch.forks[at]
    cdef const Source* source
    cdef double x
    if not has_levels or fork.source >= 0:
        source = &batch.sources[fork.source]
        x = (<const Real*>(source.data + offset))[0]
        return fork.child + (not source.sign * x <= fork.test.threshold)
    cdef int32_t flags = ~fork.source
    cdef double level = (<const Real*>(batch.sources[flags >> 2].data + offset))[0]
    cdef bint listed
    if flags & HAS_LISTING:
        listed = is_listed(batch.levels + fork.test.listing.start, fork.test.listing.count, level)
    else:
        listed = 0 <= level < 64 and fork.test.bits >> <int>level & 1
    return fork.child + (listed ^ flags & LISTED_GO_FIRST | is_missing(level))


cdef inline void step_lanes(
    Real kind, Batch* batch, bint has_levels, Py_ssize_t n_steps, const int32_t* rows, int32_t* at
) noexcept nogil:
    """A few rows side by side, in registers, so that each one's waits overlap the others'."""
    cdef int32_t[LANES] forks
    cdef Py_ssize_t[LANES] offsets
    cdef Py_ssize_t lane, _step
    for lane in range(LANES):
        forks[lane], offsets[lane] = at[lane], (batch.first + rows[lane]) * batch.stride
    for _step in range(n_steps):
        for lane in range(LANES):
            forks[lane] = step(kind, batch, has_levels, forks[lane], offsets[lane])
        prefetch(<void*>batch.ahead)
        prefetch(<void*>(batch.ahead + batch.fetch_step))
        batch.ahead += 2 * batch.fetch_step
    for lane in range(LANES):
        at[lane] = forks[lane]
        prefetch(&batch.forks[forks[lane]])


cdef void descend(
    Real kind, Batch batch, Py_ssize_t first, Py_ssize_t n, int32_t* leaves
) noexcept nogil:
    """Move every row of a batch a few forks down, drop those that arrived, and repeat."""
    cdef int32_t[BATCH + LANES] rows, at
    cdef uint8_t[BATCH] goes_on
    cdef Py_ssize_t i, group, _turn, n_turns = 1, n_steps = min(batch.depth, FIRST_STEPS)
    batch.first = first
    batch.ahead = <size_t>batch.sources.data + (first + BATCH) * batch.stride
    for i in range(n + LANES):  # spare lanes walk along with the last row
        rows[i], at[i] = min(i, n - 1), 0
    while n:
        for _turn in range(n_turns):
            for group in range((n + LANES - 1) // LANES):
                i = group * LANES
                if batch.levels == NULL:
                    step_lanes(kind, &batch, False, n_steps, rows + i, at + i)
                else:
                    step_lanes(kind, &batch, True, n_steps, rows + i, at + i)
        if n_steps == batch.depth:
            for i in range(n):
                leaves[i] = <int32_t>batch.forks[at[i]].test.bits
            return
        for i in range(n):
            leaves[rows[i]] = <int32_t>batch.forks[at[i]].test.bits
            goes_on[i] = batch.forks[at[i]].child + 1 != at[i]
        select(at, goes_on, n, True, at)
        n = select(rows, goes_on, n, True, rows)
        batch.fetch_step = 0
        n_turns = STEPS if batch.is_large else 1
        n_steps = STEPS // n_turns


cdef inline void fetch(size_t address, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t offset
    for offset in range(0, size, 64):
        prefetch(<void*>(address + offset))


cdef inline void look_up(
    const char* table, Py_ssize_t size, const int32_t* leaves, Py_ssize_t n, char* out
) noexcept nogil:
    cdef Py_ssize_t i
    if table == NULL:
        for i in range(n):
            (<Py_ssize_t*>out)[i] = leaves[i]
    elif size == 8:  # a size that the compiler knows is a single move
        for i in range(n):
            memcpy(out + 8 * i, table + 8 * <Py_ssize_t>leaves[i], 8)
    elif size == 16:
        for i in range(n):
            memcpy(out + 16 * i, table + 16 * <Py_ssize_t>leaves[i], 16)
    elif size == 1:
        for i in range(n):
            out[i] = table[leaves[i]]
    else:
        for i in range(n):
            memcpy(out + size * i, table + size * leaves[i], size)


def evaluate_rows(equations, X, const Py_ssize_t[::1] nodes, double[::1] predictions):
    """Write into `predictions` the value of row i under the equation of nodes[i]."""
    cdef Columns columns = Columns(X)
    cdef const int32_t[::1] features = equations.features
    cdef const double[::1] fill = equations.fill, intercept = equations.intercept
    cdef const double[::1] low = equations.low, high = equations.high
    cdef const double[:, ::1] coef = equations.coef
    cdef Py_ssize_t row, term, node
    cdef double x, total
    if columns.n_rows != len(nodes):
        raise ValueError("X and nodes differ in length")
    with nogil:
        for row in range(len(nodes)):
            node = nodes[row]
            total = intercept[node]
            for term in range(len(features)):
                if coef[node, term] != 0:  # 0 * inf would be NaN
                    x = value_at(&columns.each[features[term]], row)
                    total += coef[node, term] * (fill[term] if is_missing(x) else x)
            predictions[row] = min(max(total, low[node]), high[node])
