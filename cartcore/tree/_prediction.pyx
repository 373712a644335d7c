"""Rows of any X, read some at a time and sent down a tree or a forest, and what they get there."""

cimport cython
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._core.arena cimport address_of
from cartcore._core.compiler cimport prefetch
from cartcore._core.node cimport is_missing
from cartcore._data.columns cimport Column, Columns, read_values, value_at
from cartcore.tree._descent cimport (
    BATCH, CATEGORICAL_BIT, FETCHES_PER_STEP, LANES, NO_CHILD, SIGNED_PLACE, Fork, Forks, Pace,
    Real, Rows, Source, Walks, descend, goes_second, is_above, leaf_number, only_class, place_nodes,
)

import numpy as np

from cartcore._data.rows import count_features, count_rows, is_sparse

cdef enum:
    MOST_COPIED = 1 << 19  # values at a time, unless that makes too few rows
    MOST_COPIED_FOR_ONE_USE = 1 << 15  # these stay in cache, and take few fresh pages
    LEAST_ROWS = 16
    RUN = 128  # rows of one column that are copied in one go
    SHALLOW_BATCH = 128  # few enough rows for the next ones to be prefetched into the first cache

cdef enum Method:
    IN_PLACE
    COPY_COLUMNS
    COPY_ROWS
    SCATTER


@cython.final
cdef class RowReader:
    """Reads the features `used` of the rows from start to stop, at most `most_rows` at a time.

    Floats are read where they lie, and other types are copied. A sparse matrix has its stored
    values scattered among zeros and wiped again, so that a row costs only what it stores. Rows that
    `are_reread` many times repay a copy that is quicker to read.
    """

    cdef Rows rows
    cdef Py_ssize_t first, n  # `rows` stands for the n rows of X from `first` on
    cdef Py_ssize_t start, stop, capacity, n_used
    cdef Method method
    cdef const int32_t[::1] used
    cdef Columns columns  # of a sparse matrix, one: its stored values
    cdef double* copies
    cdef tuple owners
    # Of a sparse matrix, from the row `start` on:
    cdef const int64_t[::1] bounds
    cdef const int32_t[::1] indices
    cdef const int32_t[::1] places  # per feature: 1 + its place among those in use, or 0

    def __init__(
        self, X, Py_ssize_t n_features, used, Py_ssize_t start, Py_ssize_t stop,
        Py_ssize_t most_rows, bint are_reread=False,
    ):
        if count_features(X) != n_features:
            raise ValueError(f"X has {count_features(X)} columns; the tree has {n_features}")
        self.used = used if len(used) else np.zeros(1, np.int32)  # a leaf reads a value too
        self.n_used, self.start, self.first, self.stop = len(self.used), start, start, stop
        if is_sparse(X):
            self.method = SCATTER
            self.open_sparse(X, start, stop)
        else:
            self.columns = Columns(X)
            self.method = IN_PLACE if self.can_read_in_place() else COPY_COLUMNS
            if are_reread:
                self.method = COPY_ROWS

        self.capacity = max(1, min(most_rows, stop - start))
        copies = None
        if self.method != IN_PLACE:
            most = MOST_COPIED if are_reread else MOST_COPIED_FOR_ONE_USE
            self.capacity = min(self.capacity, max(most // self.n_used, LEAST_ROWS))
            n_columns = self.n_used * (2 if self.method == COPY_ROWS else 1)
            allocate = np.zeros if self.method == SCATTER else np.empty
            copies = allocate((1 + n_columns) * self.capacity)  # the first is scatter()'s spare
            self.copies = <double*>address_of(copies) + self.capacity
        cdef bytearray table = bytearray(2 * self.n_used * sizeof(Source))
        cdef Source* sources = <Source*><char*>table
        cdef const char* data
        cdef Py_ssize_t j
        self.owners = copies, table
        self.rows = Rows(sources, 0, sizeof(double), False, self.method == COPY_ROWS)
        for j in range(self.n_used):
            if self.method == IN_PLACE:
                data = self.column(j).data
            else:
                data = <const char*>&self.copies[j * self.capacity]
            sources[2 * j], sources[2 * j + 1] = Source(data, 1), Source(data, -1)
        if self.method == IN_PLACE:
            self.rows.stride = self.column(0).stride
            self.rows.is_float = self.column(0).kind == b"f"

    cdef int open_sparse(self, X, Py_ssize_t start, Py_ssize_t stop) except -1:
        bounds = X.indptr[start : stop + 1].astype(np.int64)
        stored = slice(bounds[0], bounds[stop - start])
        self.bounds = bounds - bounds[0]
        self.indices = np.ascontiguousarray(X.indices[stored], np.int32)
        self.columns = Columns([X.data[stored]])
        places = np.zeros(X.shape[1], np.int32)
        places[self.used] = np.arange(1, self.n_used + 1)
        self.places = places
        return 0

    cdef bint can_read_in_place(self) noexcept:
        cdef const Column* first = self.column(0)
        cdef Py_ssize_t j
        for j in range(self.n_used):
            if self.column(j).kind != first.kind or self.column(j).stride != first.stride:
                return False
        return first.kind in b"fd"

    cdef bint load_next(self) noexcept nogil:
        """Move on to the next rows, or return False if none is left."""
        cdef Py_ssize_t j
        if self.first + self.n == self.stop:
            return False
        if self.method == SCATTER:
            self.scatter(True)
        self.first += self.n
        self.n = min(self.capacity, self.stop - self.first)
        if self.method == IN_PLACE:
            self.rows.origin = self.first * self.rows.stride
        elif self.method == SCATTER:
            self.scatter(False)
        elif self.method == COPY_COLUMNS:
            for j in range(self.n_used):
                read_values(self.column(j), self.first, self.n, &self.copies[j * self.capacity])
        elif not copy_rows(self, <float*>self.copies):
            copy_rows(self, self.copies)
        return True

    cdef inline const Column* column(self, Py_ssize_t place) noexcept nogil:
        return &self.columns.each[self.used[place]]

    cdef void scatter(self, bint wipes) noexcept nogil:
        """Values of the features not in use go to a spare column, which saves a branch."""
        cdef const int64_t* bounds = &self.bounds[self.first - self.start]
        cdef const int32_t* places = &self.places[0]
        cdef const int32_t* indices = &self.indices[0] if bounds[self.n] else NULL
        cdef Py_ssize_t row, at, capacity = self.capacity
        cdef double* spare = self.copies - capacity
        cdef Column values = self.columns.each[0]
        if wipes and self.n_used * capacity < 4 * (bounds[self.n] - bounds[0]):
            memset(self.copies, 0, self.n_used * capacity * sizeof(double))
            return
        for row in range(self.n):
            for at in range(bounds[row], bounds[row + 1]):
                spare[places[indices[at]] * capacity + row] = 0 if wipes else value_at(&values, at)


cdef bint copy_rows(RowReader reader, Real* copies) noexcept nogil:
    """Copy the rows side by side, unless that rounds a value. Floats take half the cache."""
    cdef double[RUN] values
    cdef Py_ssize_t i, j, length, run = 0, width = 2 * reader.n_used
    cdef bint is_exact = True
    while run < reader.n:
        length = min(RUN, reader.n - run)
        for j in range(reader.n_used):
            read_values(reader.column(j), reader.first + run, length, values)
            for i in range(length):
                copies[(run + i) * width + 2 * j] = <Real>values[i]
                copies[(run + i) * width + 2 * j + 1] = -<Real>values[i]
                is_exact &= (<Real>values[i] == values[i]) | is_missing(values[i])
        if not is_exact:
            return False
        run += length
    reader.rows.origin, reader.rows.stride = <size_t>copies, width * sizeof(Real)
    reader.rows.is_float = Real is float
    return True


cdef inline double cell(const Rows* rows, Py_ssize_t row, Py_ssize_t source) noexcept nogil:
    """One value with its sign, of rows that are not side by side."""
    cdef const char* address = rows.sources[source].data + rows.origin + row * rows.stride
    cdef double x = (<const float*>address)[0] if rows.is_float else (<const double*>address)[0]
    return rows.sources[source].sign * x


cdef inline void fetch(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t offset
    for offset in range(0, n_bytes, 64):
        prefetch(<const char*>start + offset)


cdef inline Py_ssize_t fetch_step(const Rows* rows, Py_ssize_t n_steps) noexcept nogil:
    """The Pace.fetch_step that keeps up with the rows; 0 if they are too narrow or wide to gain."""
    if not 16 < rows.stride <= 512:
        return 0
    return rows.stride * LANES // (FETCHES_PER_STEP * max(1, n_steps)) + 1


cdef class Predictor:
    """One tree."""

    cdef readonly Forks forks

    def __init__(self, tree):
        self.forks = Forks([tree])

    def route(self, X, table, results, Py_ssize_t start, Py_ssize_t stop):
        """For each row from start to stop, copy its leaf's item of `table`, or else its number."""
        cdef Forks forks = self.forks
        cdef Pace pace = forks.pace
        cdef RowReader reader = RowReader(
            X, forks.n_features, forks.used, start, stop,
            SHALLOW_BATCH if pace.arrive_together else BATCH,
        )
        cdef const Rows* rows = &reader.rows
        cdef char* out = <char*>address_of(results)
        cdef const char* items = <char*>NULL if table is None else <char*>address_of(table)
        cdef Py_ssize_t i, size = results.nbytes // max(1, len(results))
        cdef Walks walks
        if reader.method == IN_PLACE:
            pace.fetch_step = fetch_step(rows, pace.first_steps)

        with nogil:
            while reader.load_next():
                if reader.method == IN_PLACE:
                    pace.ahead = fetch_next(rows, reader.n_used, reader.n)
                for i in range(reader.n):
                    walks.forks[i], walks.offsets[i] = 0, rows.origin + i * rows.stride
                descend(forks, rows, pace, &walks, reader.n)
                look_up(items, size, walks.leaves, reader.n, out + reader.first * size)

    def turns(self, tree, X, const Py_ssize_t[::1] splits, Py_ssize_t start, Py_ssize_t stop):
        """(splits, rows): whether each row from start to stop goes left, were it to get there."""
        cdef Forks forks = self.forks
        cdef RowReader reader = RowReader(X, forks.n_features, forks.used, start, stop, BATCH)
        cdef const int32_t[::1] places = place_nodes(tree)
        cdef const uint8_t[::1] left_is_second = tree.missing_go_to_left
        turns = np.empty((len(splits), stop - start), np.uint8)
        cdef uint8_t[:, ::1] goes_left = turns
        cdef Py_ssize_t i
        with nogil:
            while reader.load_next():
                for i in range(len(splits)):
                    write_turns(
                        forks.each[places[splits[i]]], left_is_second[splits[i]], reader.rows,
                        reader.n, &goes_left[i, reader.first - start],
                    )
        return turns


cdef inline void write_turns(
    Fork fork, bint left_is_second, Rows rows, Py_ssize_t n, uint8_t* goes_left
) noexcept nogil:
    cdef Py_ssize_t row
    cdef Source source = rows.sources[fork.source & SIGNED_PLACE]
    rows.sources = &source  # a copy, which the compiler knows that no store below can change
    if fork.source >> CATEGORICAL_BIT:
        for row in range(n):
            goes_left[row] = goes_second(&fork, cell(&rows, row, 0)) == left_is_second
    else:
        for row in range(n):
            goes_left[row] = is_above(&fork, cell(&rows, row, 0)) == left_is_second


cdef inline size_t fetch_next(const Rows* rows, Py_ssize_t n_used, Py_ssize_t n) noexcept nogil:
    """Prefetch the next n rows if they lie column by column. Returns their address."""
    cdef size_t following = rows.origin + n * rows.stride
    cdef Py_ssize_t j
    if 0 < rows.stride <= <Py_ssize_t>sizeof(double):
        for j in range(n_used):
            fetch(rows.sources[2 * j].data + following, n * rows.stride)
    return <size_t>rows.sources.data + following


cdef inline void look_up(
    const char* table, Py_ssize_t size, const uint64_t* leaves, Py_ssize_t n, char* out
) noexcept nogil:
    cdef Py_ssize_t i
    if table == NULL:
        for i in range(n):
            (<Py_ssize_t*>out)[i] = leaf_number(leaves[i])
    elif size == 8:  # a size that the compiler knows is a single move
        for i in range(n):
            memcpy(out + 8 * i, table + size * leaf_number(leaves[i]), 8)
    elif size == 16:
        for i in range(n):
            memcpy(out + 16 * i, table + size * leaf_number(leaves[i]), 16)
    elif size == 1:
        for i in range(n):
            out[i] = table[leaf_number(leaves[i])]
    else:
        for i in range(n):
            memcpy(out + size * i, table + size * leaf_number(leaves[i]), size)


def evaluate_rows(equations, X, const Py_ssize_t[::1] nodes, double[::1] predictions):
    """Write into `predictions` the value of row i under the equation of nodes[i]."""
    cdef const double[::1] fill = equations.fill, intercept = equations.intercept
    cdef const double[::1] low = equations.low, high = equations.high
    cdef const double[:, ::1] coef = equations.coef
    cdef Py_ssize_t row, term, node
    cdef double x, total
    cdef Rows rows
    if count_rows(X) != len(nodes):
        raise ValueError("X and nodes differ in length")
    cdef RowReader reader = RowReader(
        X, count_features(X), equations.features, 0, len(nodes), SHALLOW_BATCH
    )
    with nogil:
        while reader.load_next():
            rows = reader.rows  # a copy, which need not be read again after each store
            for row in range(reader.n):
                node = nodes[reader.first + row]
                total = intercept[node]
                for term in range(len(fill)):
                    if coef[node, term] != 0:  # 0 * inf would be NaN
                        x = cell(&rows, row, 2 * term)
                        total += coef[node, term] * (fill[term] if is_missing(x) else x)
                predictions[reader.first + row] = min(max(total, low[node]), high[node])


cdef enum:
    FOREST_ROWS = 1 << 14  # go through one tree before the next tree takes its place in the cache
    READS_TO_COPY = 8  # rows whose values are read more often than this, on average, are copied
    FORKS_PER_ROW = 8  # a tree of fewer forks than this for each row is prefetched whole

# Walks down the trees of a forest. They are queued tree by tree, so a row's values are always added
# in the order of the trees, whatever the blocks and the threads.
cdef struct WalkQueue:
    Walks walks
    Py_ssize_t[BATCH] rows
    Py_ssize_t[BATCH] trees
    Py_ssize_t count

# What to make of the leaves: their numbers if `leaves` is set, and else the totals of their values.
cdef struct Outcome:
    Py_ssize_t* leaves  # (rows, trees)
    double* totals  # (rows, values)
    const uint8_t* in_bag  # (trees, bag_size): a bit per row, set if the tree is to be passed over
    Py_ssize_t bag_size


cdef class ForestPredictor:
    """Trees with the same features and the same shape of value."""

    cdef readonly Forks forks
    cdef Py_ssize_t n_trees, width
    cdef const size_t[::1] values  # the address of each tree's
    cdef double scale  # a power of two that keeps the totals finite
    cdef tuple trees

    def __init__(self, trees):
        self.forks, self.trees, self.n_trees = Forks(trees), tuple(trees), len(trees)
        self.width = trees[0].value[0].size
        self.values = np.array([<size_t>address_of(tree.value) for tree in trees], np.uintp)
        largest = max([max(tree.value.max(), -tree.value.min()) for tree in trees])
        may_overflow = largest > np.finfo(float).max / 2 / len(trees)
        self.scale = 0.5 ** len(trees).bit_length() if may_overflow else 1

    def route(self, X, Py_ssize_t[:, ::1] leaves, Py_ssize_t start, Py_ssize_t stop):
        """For each row from start to stop, write the number of its leaf in each tree."""
        self.visit(X, Outcome(&leaves[0, 0], NULL, NULL, 0), start, stop)

    def average(
        self, X, const uint8_t[:, ::1] in_bag, double[:, ::1] means, Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """For each row from start to stop, write the mean value of its leaves; NaN if it has none.

        `in_bag` is None, or has a bit per tree and row, least first, for the trees to pass over.
        """
        cdef Outcome outcome = Outcome(NULL, &means[0, 0], NULL, 0)
        cdef Py_ssize_t row, tree, k, n_trees
        if in_bag is not None:
            outcome.in_bag, outcome.bag_size = &in_bag[0, 0], in_bag.shape[1]
        memset(&means[start, 0], 0, (stop - start) * self.width * sizeof(double))
        self.visit(X, outcome, start, stop)
        with nogil:
            for row in range(start, stop):
                n_trees = self.n_trees
                if outcome.in_bag != NULL:
                    for tree in range(self.n_trees):
                        n_trees -= is_in_bag(&outcome, tree, row)
                for k in range(self.width):
                    means[row, k] /= n_trees * self.scale

    cdef int visit(self, X, Outcome outcome, Py_ssize_t start, Py_ssize_t stop) except -1:
        cdef Forks forks = self.forks
        cdef bint are_reread = forks.steps_per_row - self.n_trees > READS_TO_COPY * len(forks.used)
        cdef RowReader reader = RowReader(
            X, forks.n_features, forks.used, start, stop, FOREST_ROWS, are_reread
        )
        cdef Py_ssize_t tree, row
        cdef WalkQueue queue
        queue.count = 0
        with nogil:
            while reader.load_next():
                for tree in range(self.n_trees):
                    self.fetch_tree(tree, reader.n)
                    row = reader.first
                    while row < reader.first + reader.n:
                        row = enqueue(&queue, &outcome, reader, tree, forks.roots[tree], row)
                        if queue.count > BATCH - LANES:
                            self.empty_queue(&queue, &outcome, &reader.rows)
                self.empty_queue(&queue, &outcome, &reader.rows)
        return 0

    cdef void fetch_tree(self, Py_ssize_t tree, Py_ssize_t n_rows) noexcept nogil:
        """If the rows will touch most of a tree, it comes from memory sooner in one sweep."""
        cdef Py_ssize_t root = self.forks.roots[tree], size = self.forks.roots[tree + 1] - root
        if size < FORKS_PER_ROW * n_rows:
            fetch(&self.forks.each[root], size * sizeof(Fork))
            if self.width == 1:
                fetch(<const void*>self.values[tree], size * sizeof(double))

    cdef void empty_queue(
        self, WalkQueue* queue, const Outcome* outcome, const Rows* rows
    ) noexcept nogil:
        cdef Pace pace = self.forks.pace
        cdef const uint64_t* leaves = queue.walks.leaves
        cdef const double** values = <const double**>&self.values[0]
        cdef const double* value
        cdef double* totals
        cdef double scale = self.scale
        cdef Py_ssize_t i, k, n = queue.count, width = self.width
        if n and rows.is_side_by_side:
            pace.ahead = queue.walks.offsets[0] + 2 * LANES * rows.stride
            pace.fetch_step = fetch_step(rows, pace.first_steps)
        descend(self.forks, rows, pace, &queue.walks, n)
        queue.count = 0
        if outcome.leaves != NULL:
            for i in range(n):
                k = queue.rows[i] * self.n_trees + queue.trees[i]
                outcome.leaves[k] = leaf_number(leaves[i])
        elif width == 1:
            for i in range(n):
                value = values[queue.trees[i]] + leaf_number(leaves[i])
                outcome.totals[queue.rows[i]] += scale * value[0]
        else:
            for i in range(n):
                totals = outcome.totals + queue.rows[i] * width
                if only_class(leaves[i]) >= 0:
                    totals[only_class(leaves[i])] += scale
                    continue
                value = values[queue.trees[i]] + leaf_number(leaves[i]) * width
                for k in range(width):
                    totals[k] += scale * value[k]


cdef inline bint is_in_bag(const Outcome* outcome, Py_ssize_t tree, Py_ssize_t row) noexcept nogil:
    return (outcome.in_bag[tree * outcome.bag_size + (row >> 3)] >> (row & 7)) & 1


cdef inline Py_ssize_t enqueue(
    WalkQueue* queue, const Outcome* outcome, RowReader reader, Py_ssize_t tree, Py_ssize_t root,
    Py_ssize_t row,
) noexcept nogil:
    """Queue the loaded rows from `row` on, as many as surely fit. Returns the next row."""
    cdef Py_ssize_t i, count = queue.count, first = reader.first, stride = reader.rows.stride
    cdef Py_ssize_t stop = min(first + reader.n, row + BATCH - count)
    cdef size_t origin = reader.rows.origin
    if outcome.in_bag == NULL:
        for i in range(stop - row):
            queue.rows[count + i] = row + i
        count += stop - row
    else:
        for i in range(row, stop):
            queue.rows[count] = i
            count += not is_in_bag(outcome, tree, i)
    for i in range(queue.count, count):
        queue.walks.forks[i], queue.trees[i] = root, tree
        queue.walks.offsets[i] = origin + (queue.rows[i] - first) * stride
    queue.count = count
    return stop


def trace_paths(
    const int32_t[::1] children_right, const Py_ssize_t[::1] leaves, const int64_t[::1] bounds,
    int32_t[::1] nodes,
):
    """Write the nodes from the root to leaves[i] into nodes[bounds[i]:bounds[i + 1]]."""
    cdef int64_t[::1] traced = np.full(
        len(children_right) if len(leaves) > len(children_right) // 8 else 0, -1
    )
    cdef Py_ssize_t row, slot
    cdef int32_t node, right
    with nogil:
        for row in range(len(leaves)):
            if len(traced):  # among many rows, most find their leaf's path already written
                if traced[leaves[row]] >= 0:
                    memcpy(
                        &nodes[bounds[row]], &nodes[traced[leaves[row]]],
                        4 * (bounds[row + 1] - bounds[row]),
                    )
                    continue
                traced[leaves[row]] = bounds[row]
            node = 0
            for slot in range(bounds[row], bounds[row + 1]):
                nodes[slot], right = node, children_right[node]
                node += 1 + (right - node - 1 & -<int32_t>(leaves[row] >= right))  # in preorder


def node_depths(const int32_t[::1] children_right, int32_t[::1] depths):
    """Fill in the depth of each node of a preorder tree."""
    cdef Py_ssize_t node
    depths[0] = 0
    for node in range(len(depths)):
        if children_right[node] != NO_CHILD:
            depths[node + 1] = depths[children_right[node]] = depths[node] + 1
