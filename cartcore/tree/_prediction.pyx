"""Rows of any X, read some at a time and sent down a tree or a forest, and what they get there."""

cimport cython
from libc.float cimport DBL_MAX
from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from cartcore._core.arena cimport address_of
from cartcore._core.compiler cimport prefetch
from cartcore._core.node cimport is_missing
from cartcore._data.columns cimport Column, Columns, read_values
from cartcore.tree._descent cimport (
    BATCH, BY_SOURCE, FETCHES_PER_STEP, LANES, SCATTERED, SIDE_BY_SIDE, Pace, Real, Rows, Source,
    Walks, choose_pace, descend, goes_second, is_above, scattered_value,
)
from cartcore.tree._forks cimport (
    CATEGORICAL_BIT, MISSING_LEFT, NO_CHILD, SIGNED_FEATURE, Fork, Forks, Lists, Test, add_leaf,
    add_pair, feature_of, source_of,
)

import numpy as np

from cartcore._data.rows import count_features, count_rows, is_sparse

cdef enum:
    MOST_COPIED = 1 << 19  # values at a time, unless that makes too few rows
    MOST_COPIED_FOR_ONE_USE = 1 << 15  # these stay in cache, and take few fresh pages
    LEAST_ROWS = 16
    STEPS_PER_ZERO = 16  # long walks repay more zeros, among which more rows go down together
    ZEROS_PER_WIPE = 4  # so many are written in bulk in the time that wiping one value takes
    RUN = 128  # rows of one column that are copied in one go
    SHALLOW_BATCH = 128  # few enough rows for the next ones to be prefetched into the first cache

cdef enum Method:
    IN_PLACE
    COPY_COLUMNS
    COPY_ROWS
    SCATTER

cdef enum:  # the columns that stored values are scattered into, before those of the features
    SPARE_COLUMN = 0  # takes the values of the features not in use, which saves a branch
    NAN_COLUMN = 1


cdef class Selection:
    """The features of X that are read."""

    cdef Py_ssize_t n_features
    cdef readonly object used  # int32, without repeats
    cdef list made  # the columns, once a sparse matrix has needed them

    def __init__(self, Py_ssize_t n_features, used):
        self.n_features, self.used, self.made = n_features, used, []

    cdef object columns(self):
        """Where the leaves' NaN is scattered, and then each feature."""
        if not self.made:
            columns = np.full(1 + self.n_features, SPARE_COLUMN, np.int32)
            columns[0], columns[1 + self.used] = NAN_COLUMN, 2 + np.arange(len(self.used))
            self.made.append(columns)
        return self.made[0]


@cython.final
cdef class RowReader:
    """Reads some features of the rows from start to stop, at most `most_rows` at a time.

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
    cdef object copied, table  # own `copies`, and the sources or the columns of `rows`
    # Of a sparse matrix, from the row `start` on:
    cdef const int64_t[::1] bounds
    cdef const int32_t[::1] indices

    def __init__(
        self, X, Selection selection, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t most_rows,
        bint are_reread=False, Py_ssize_t steps_per_row=0,
    ):
        cdef Py_ssize_t n_features = selection.n_features
        if count_features(X) != n_features:
            raise ValueError(f"X has {count_features(X)} columns; the tree has {n_features}")
        self.used = selection.used if len(selection.used) else np.zeros(1, np.int32)
        self.n_used, self.start, self.first, self.stop = len(self.used), start, start, stop
        self.capacity = max(1, min(most_rows, stop - start))
        cdef Py_ssize_t most = MOST_COPIED if are_reread else MOST_COPIED_FOR_ONE_USE
        if is_sparse(X):
            self.method = SCATTER
            most = min(<Py_ssize_t>MOST_COPIED, (stop - start) * steps_per_row // STEPS_PER_ZERO)
            self.allocate(np.zeros, 2 + self.n_used, max(most, 2 * MOST_COPIED_FOR_ONE_USE))
            self.open_sparse(X, selection)
            return
        self.columns = Columns(X)
        if are_reread:
            self.method, self.rows.layout = COPY_ROWS, SIDE_BY_SIDE
            self.allocate(np.empty, source_of(n_features), 2 * most)
            return
        self.method = IN_PLACE if self.can_read_in_place() else COPY_COLUMNS
        if self.method == COPY_COLUMNS:
            self.allocate(np.empty, self.n_used, most)
        self.list_sources(n_features)

    cdef int allocate(self, make, Py_ssize_t n_columns, Py_ssize_t most_values) except -1:
        self.capacity = min(self.capacity, max(most_values // n_columns, LEAST_ROWS))
        self.copied = make(n_columns * self.capacity)
        self.copies = <double*>address_of(self.copied)
        return 0

    cdef int list_sources(self, Py_ssize_t n_features) except -1:
        self.table = np.empty(source_of(n_features) * sizeof(Source), np.uint8)
        cdef Source* sources = <Source*>address_of(self.table)
        cdef const char* data = NULL
        cdef Py_ssize_t j
        self.rows = Rows(BY_SOURCE, 0, sizeof(double), False, sources, NULL, 0)
        if self.method == IN_PLACE:
            self.rows.stride = self.column(0).stride
            self.rows.is_float = self.column(0).kind == b"f"
        for j in range(self.n_used):
            if self.method == IN_PLACE:
                data = self.column(j).data
            else:
                data = <const char*>&self.copies[j * self.capacity]
            sources[source_of(self.used[j])] = Source(data, 1)
            sources[source_of(self.used[j]) + 1] = Source(data, -1)
        sources[0] = sources[1] = Source(data, NAN)
        return 0

    cdef int open_sparse(self, X, Selection selection) except -1:
        bounds = X.indptr[self.start : self.stop + 1].astype(np.int64)
        stored = slice(bounds[0], bounds[self.stop - self.start])
        self.bounds = bounds - bounds[0]
        self.indices = np.ascontiguousarray(X.indices[stored], np.int32)
        values = np.ascontiguousarray(X.data[stored], "f4" if X.dtype == "f4" else "f8")
        self.columns, self.table = Columns([values]), selection.columns()
        self.copied[NAN_COLUMN * self.capacity : (NAN_COLUMN + 1) * self.capacity] = NAN
        self.rows = Rows(
            SCATTERED, <size_t>self.copies, sizeof(double), False, NULL,
            <int32_t*>address_of(self.table), self.capacity,
        )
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
        cdef const int64_t* bounds = &self.bounds[self.first - self.start]
        cdef Py_ssize_t n_cells = self.n_used * self.capacity
        cdef const Column* stored = self.columns.each
        cdef double zero = 0
        if wipes and n_cells < ZEROS_PER_WIPE * (bounds[self.n] - bounds[0]):
            memset(self.copies + 2 * self.capacity, 0, n_cells * sizeof(double))
        elif wipes:
            scatter_values(self, bounds, &zero, 0)
        elif stored.kind == b"f":
            scatter_values(self, bounds, <const float*>stored.data, 1)
        else:
            scatter_values(self, bounds, <const double*>stored.data, 1)


cdef inline void scatter_values(
    RowReader reader, const int64_t* bounds, const Real* values, Py_ssize_t step
) noexcept nogil:
    cdef const int32_t* columns = reader.rows.columns + 1
    cdef const int32_t* indices = &reader.indices[0] if bounds[reader.n] else NULL
    cdef Py_ssize_t row, at, capacity = reader.capacity
    cdef double* cells
    for row in range(reader.n):
        cells = reader.copies + row
        for at in range(bounds[row], bounds[row + 1]):
            cells[columns[indices[at]] * capacity] = values[at * step]


cdef bint copy_rows(RowReader reader, Real* copies) noexcept nogil:
    """Copy the rows side by side, unless that rounds a value. Floats take half the cache."""
    cdef double[RUN] values
    cdef Py_ssize_t i, j, length, source, run = 0, width = source_of(reader.columns.count)
    cdef bint is_exact = True
    for i in range(reader.n):
        copies[i * width] = copies[i * width + 1] = NAN
    while run < reader.n:
        length = min(RUN, reader.n - run)
        for j in range(reader.n_used):
            read_values(reader.column(j), reader.first + run, length, values)
            source = source_of(reader.used[j])
            for i in range(length):
                copies[(run + i) * width + source] = <Real>values[i]
                copies[(run + i) * width + source + 1] = -<Real>values[i]
                is_exact &= (<Real>values[i] == values[i]) | is_missing(values[i])
        if not is_exact:
            return False
        run += length
    reader.rows.origin, reader.rows.stride = <size_t>copies, width * sizeof(Real)
    reader.rows.is_float = Real is float
    return True


cdef inline double cell(const Rows* rows, Py_ssize_t row, Py_ssize_t source) noexcept nogil:
    """One value with its sign, of rows that are not side by side."""
    if rows.layout == SCATTERED:
        return scattered_value(rows, source, rows.origin + row * rows.stride)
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


cdef class Routes:
    """The forks of some trees with the same features, and what sending rows down them takes."""

    cdef tuple trees
    cdef readonly Selection selection
    cdef readonly Py_ssize_t steps_per_row  # of a training row through all the trees, on average
    cdef Pace pace

    def __init__(self, tuple trees, Py_ssize_t n_features):
        if source_of(n_features) > SIGNED_FEATURE:
            raise ValueError(f"A tree may have at most {SIGNED_FEATURE // 2 - 1:,} columns.")
        cdef uint8_t[::1] is_used = np.zeros(1 + n_features, np.uint8)
        cdef Py_ssize_t place, depth = 0, n_forks = 0, n_categorical = 0, n = len(trees)
        cdef double depths = 0
        cdef Forks tree
        for tree in trees:
            for place in range(tree.node_count + 1):
                is_used[1 + feature_of(&tree.each[place])] = True
            depth, depths = max(depth, tree.depth), depths + tree.mean_depth
            n_forks, n_categorical = n_forks + tree.node_count, n_categorical + tree.n_categorical
        used = np.asarray(is_used)[1:].view(bool).nonzero()[0].astype(np.int32)
        self.trees, self.selection = trees, Selection(n_features, used)
        self.steps_per_row = n + <Py_ssize_t>depths
        self.pace = choose_pace(depth, depths / n, n_forks // n, n_categorical > 0)


cdef class Predictor(Routes):
    """One tree, whose leaves' codes are their numbers."""

    def route(self, X, table, results, Py_ssize_t start, Py_ssize_t stop):
        """For each row from start to stop, copy its leaf's item of `table`, or else its number."""
        cdef const Fork* root = (<Forks>self.trees[0]).each
        cdef Pace pace = self.pace
        cdef RowReader reader = RowReader(
            X, self.selection, start, stop, SHALLOW_BATCH if pace.arrive_together else BATCH, False,
            self.steps_per_row,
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
                    pace.ahead = fetch_next(reader)
                for i in range(reader.n):
                    walks.forks[i], walks.offsets[i] = root, rows.origin + i * rows.stride
                descend(rows, pace, &walks, reader.n)
                look_up(items, size, walks.leaves, reader.n, out + reader.first * size)

    def turns(self, X, const Py_ssize_t[::1] splits, Py_ssize_t start, Py_ssize_t stop):
        """(splits, rows): whether each row from start to stop goes left, were it to get there."""
        cdef Forks forks = self.trees[0]
        cdef RowReader reader = RowReader(X, self.selection, start, stop, BATCH)
        cdef const int32_t[::1] places = forks.places()
        cdef const uint8_t[::1] flags = forks.flags
        turns = np.empty((len(splits), stop - start), np.uint8)
        cdef uint8_t[:, ::1] goes_left = turns
        cdef Py_ssize_t i
        with nogil:
            while reader.load_next():
                for i in range(len(splits)):
                    write_turns(
                        forks.each[places[splits[i]]], flags[splits[i]] & MISSING_LEFT, reader.rows,
                        reader.n, &goes_left[i, reader.first - start],
                    )
        return turns


cdef inline void write_turns(
    Fork fork, bint left_is_second, Rows rows, Py_ssize_t n, uint8_t* goes_left
) noexcept nogil:
    cdef Py_ssize_t row, source = fork.source & SIGNED_FEATURE
    cdef Source own
    if rows.layout == SCATTERED:  # one column, like any other
        own = Source(<char*>rows.origin, 1 - 2 * (source & 1))
        rows.origin = rows.columns[source >> 1] * rows.column_length * sizeof(double)
    else:
        own = rows.sources[source]
    rows.layout, rows.sources = BY_SOURCE, &own  # a copy, which no store below can change
    if fork.source >> CATEGORICAL_BIT:
        for row in range(n):
            goes_left[row] = goes_second(&fork, cell(&rows, row, 0)) == left_is_second
    else:
        for row in range(n):
            goes_left[row] = is_above(&fork, cell(&rows, row, 0)) == left_is_second


cdef inline size_t fetch_next(RowReader reader) noexcept nogil:
    """Prefetch the next rows if they lie column by column. Returns their address."""
    cdef Py_ssize_t j, n_bytes = reader.n * reader.rows.stride
    cdef size_t following = reader.rows.origin + n_bytes
    if 0 < reader.rows.stride <= <Py_ssize_t>sizeof(double):
        for j in range(reader.n_used):
            fetch(reader.column(j).data + following, n_bytes)
    return <size_t>reader.column(0).data + following


cdef inline Py_ssize_t leaf_number(const Fork* leaf) noexcept nogil:
    return <Py_ssize_t>leaf.test.code


cdef inline void look_up(
    const char* table, Py_ssize_t size, const Fork** leaves, Py_ssize_t n, char* out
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
        X, Selection(count_features(X), equations.features), 0, len(nodes), SHALLOW_BATCH
    )
    with nogil:
        while reader.load_next():
            rows = reader.rows  # a copy, which need not be read again after each store
            for row in range(reader.n):
                node = nodes[reader.first + row]
                total = intercept[node]
                for term in range(len(fill)):
                    if coef[node, term] != 0:  # 0 * inf would be NaN
                        x = cell(&rows, row, source_of(reader.used[term]))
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
    const size_t* rights  # the address of each tree's Forks.right_children()
    double* totals  # (rows, values)
    const uint8_t* in_bag  # (trees, bag_size): a bit per row, set if the tree is to be passed over
    Py_ssize_t bag_size


cdef struct Member:  # one tree of a forest
    const Fork* forks
    Py_ssize_t n_forks
    Lists lists


cdef class ForestPredictor(Routes):
    """Trees whose leaves have `width` values each."""

    cdef Py_ssize_t n_trees, width
    cdef Member* members
    cdef object memory
    cdef double scale  # a power of two that keeps the totals finite

    def __init__(self, tuple trees, Py_ssize_t n_features, Py_ssize_t width):
        Routes.__init__(self, trees, n_features)
        self.n_trees, self.width, self.scale = len(trees), width, 1
        self.memory = np.empty(len(trees) * sizeof(Member), np.uint8)
        self.members = <Member*>address_of(self.memory)
        cdef Py_ssize_t at
        cdef Forks tree
        for at, tree in enumerate(trees):
            self.members[at] = Member(tree.each, tree.node_count + 1, tree.lists)
            if tree.largest > DBL_MAX / 2 / self.n_trees:
                self.scale = 0.5 ** (<object>self.n_trees).bit_length()

    def route(self, X, Py_ssize_t[:, ::1] leaves, Py_ssize_t start, Py_ssize_t stop):
        """For each row from start to stop, write the number of its leaf in each tree."""
        cdef size_t[::1] rights = np.empty(self.n_trees, np.uintp)
        cdef Py_ssize_t at
        for at, tree in enumerate(self.trees):
            rights[at] = <size_t>address_of(tree.right_children())
        self.visit(X, Outcome(&leaves[0, 0], &rights[0], NULL, NULL, 0), start, stop)

    def average(
        self, X, const uint8_t[:, ::1] in_bag, double[:, ::1] means, Py_ssize_t start,
        Py_ssize_t stop,
    ):
        """For each row from start to stop, write the mean value of its leaves; NaN if it has none.

        `in_bag` is None, or has a bit per tree and row, least first, for the trees to pass over.
        """
        cdef Outcome outcome = Outcome(NULL, NULL, &means[0, 0], NULL, 0)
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
        cdef Py_ssize_t n_reads = self.steps_per_row - self.n_trees
        cdef bint are_reread = n_reads > READS_TO_COPY * self.selection.n_features
        cdef RowReader reader = RowReader(
            X, self.selection, start, stop, FOREST_ROWS, are_reread, self.steps_per_row
        )
        cdef Py_ssize_t tree, row
        cdef WalkQueue queue
        queue.count = 0
        with nogil:
            while reader.load_next():
                for tree in range(self.n_trees):
                    fetch_tree(&self.members[tree], reader.n)
                    row = reader.first
                    while row < reader.first + reader.n:
                        row = enqueue(&queue, &outcome, reader, tree, self.members[tree].forks, row)
                        if queue.count > BATCH - LANES:
                            self.empty_queue(&queue, &outcome, &reader.rows)
                self.empty_queue(&queue, &outcome, &reader.rows)
        return 0

    cdef void empty_queue(
        self, WalkQueue* queue, const Outcome* outcome, const Rows* rows
    ) noexcept nogil:
        cdef Pace pace = self.pace
        cdef const Fork** leaves = queue.walks.leaves
        cdef double scale = self.scale
        cdef Py_ssize_t i, tree, pair, n = queue.count, width = self.width
        if n and rows.layout == SIDE_BY_SIDE:
            pace.ahead = queue.walks.offsets[0] + 2 * LANES * rows.stride
            pace.fetch_step = fetch_step(rows, pace.first_steps)
        descend(rows, pace, &queue.walks, n)
        queue.count = 0
        if outcome.leaves != NULL:
            for i in range(n):
                tree = queue.trees[i]
                pair = (leaves[i] - self.members[tree].forks) >> 1
                outcome.leaves[queue.rows[i] * self.n_trees + tree] = (  # a left leaf is one less
                    (<const int32_t*>outcome.rights[tree])[pair] - 1 + leaves[i].source
                )
        elif width == 1:
            for i in range(n):
                outcome.totals[queue.rows[i]] += scale * leaves[i].test.code
        else:
            i = 0
            while i < n:
                tree = queue.trees[i]
                i = add_tree(queue, i, n, &self.members[tree].lists, width, scale, outcome)


cdef inline Py_ssize_t add_tree(
    const WalkQueue* queue, Py_ssize_t i, Py_ssize_t n, const Lists* lists, Py_ssize_t width,
    double scale, const Outcome* outcome,
) noexcept nogil:
    """Add the leaves of one tree's walks, from i on, and return where they end.

    The commonest kind of code is added first, with no branch to miss. Other leaves add 0 there.
    """
    cdef int32_t[BATCH] others
    cdef Py_ssize_t k, at, n_others = 0, tree = queue.trees[i]
    cdef double* totals
    cdef double code
    cdef Test share
    cdef bint is_common
    while i < n and queue.trees[i] == tree:
        code, totals = queue.walks.leaves[i].test.code, outcome.totals + queue.rows[i] * width
        is_common = code < 1 if width == 2 else code <= width
        share.threshold = scale
        share.mask &= -<int64_t>is_common
        if width == 2:
            add_pair(code, share.threshold, totals)
        else:
            totals[(<Py_ssize_t>code - 1) & -<Py_ssize_t>is_common] += share.threshold
        others[n_others] = i
        i, n_others = i + 1, n_others + (not is_common)
    for k in range(n_others):
        at = <Py_ssize_t>queue.walks.leaves[others[k]].test.code - width
        prefetch(lists.values + at)
        if lists.positions != NULL:
            prefetch(lists.positions + at)
    for k in range(n_others):
        totals = outcome.totals + queue.rows[others[k]] * width
        add_leaf(queue.walks.leaves[others[k]].test.code, lists, width, scale, totals)
    return i


cdef inline void fetch_tree(const Member* tree, Py_ssize_t n_rows) noexcept nogil:
    """If the rows will touch most of a tree, it comes from memory sooner in one sweep."""
    if tree.n_forks < FORKS_PER_ROW * n_rows:
        fetch(tree.forks, tree.n_forks * sizeof(Fork))


cdef inline bint is_in_bag(const Outcome* outcome, Py_ssize_t tree, Py_ssize_t row) noexcept nogil:
    return (outcome.in_bag[tree * outcome.bag_size + (row >> 3)] >> (row & 7)) & 1


cdef inline Py_ssize_t enqueue(
    WalkQueue* queue, const Outcome* outcome, RowReader reader, Py_ssize_t tree, const Fork* root,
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


ctypedef fused Index:
    int32_t
    int64_t


def trace_forest(list trees, const Py_ssize_t[:, :] leaves, int64_t[:, :] ends, Index[::1] nodes):
    """Each row's path in each of these Forks, whose nodes are numbered tree after tree.

    Each is written from its `ends` on, which it moves along. With no `nodes`, they only move.
    """
    cdef const int32_t[::1] rights
    cdef Py_ssize_t tree, row, node, pair, at, skip, leaf, first = 0
    cdef bint writes = len(nodes) > 0
    for tree in range(len(trees)):
        rights = trees[tree].right_children()
        with nogil:
            for row in range(len(leaves)):
                node, pair, at, leaf = 0, 1, ends[row, tree], leaves[row, tree]
                while True:
                    if writes:
                        nodes[at] = first + node
                    at += 1
                    if node == leaf:
                        break
                    skip = (rights[pair] - node - 1) & -<Py_ssize_t>(leaf >= rights[pair])
                    node, pair = node + 1 + skip, pair + 1 + (skip >> 1)
                ends[row, tree] = at
        first += 2 * len(rights) - 1


def node_depths(const int32_t[::1] children_right, int32_t[::1] depths):
    """Fill in the depth of each node of a preorder tree."""
    cdef Py_ssize_t node
    depths[0] = 0
    for node in range(len(depths)):
        if children_right[node] != NO_CHILD:
            depths[node + 1] = depths[children_right[node]] = depths[node] + 1
