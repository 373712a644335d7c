"""Rows down a fitted tree, or down all the trees of a forest."""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._arena cimport address_of, prefetch
from cartcore._columns cimport is_missing
from cartcore.tree._descent cimport BATCH, FETCHES_PER_STEP, LANES, Pace, Walks, descend
from cartcore.tree._forks cimport (
    SIGNED_PLACE, Fork, Forks, goes_second, leaf_number, only_class, place_nodes,
)
from cartcore.tree._reader cimport IN_PLACE, RowReader, Rows, cell

import numpy as np

from cartcore._data.rows import count_features, count_rows

cdef enum:
    SHALLOW = 12  # in a tree no deeper than this, all rows take the same number of steps
    CACHED_FORKS = 1 << 15
    SHALLOW_BATCH = 128  # few enough rows for the next ones to be prefetched into the first cache
    FOREST_ROWS = 1 << 14  # go through one tree before the next tree takes its place in the cache


cdef Pace pace_of(Forks forks) noexcept:
    cdef Pace pace = Pace(
        first_steps=forks.depth, later_steps=3 + <int>min(forks.mean_depth / 12, 13),
        arrive_together=forks.depth <= SHALLOW, is_large=forks.mean_size > CACHED_FORKS,
        ahead=0, fetch_step=0,
    )
    if not pace.arrive_together:
        pace.first_steps = 1 + <int>min(0.85 * forks.mean_depth, SHALLOW if pace.is_large else 20)
    return pace


cdef class Predictor:
    """One tree."""

    cdef Forks forks

    def __init__(self, tree):
        self.forks = Forks([tree])

    def route(self, X, table, results, Py_ssize_t start, Py_ssize_t stop):
        """For each row from start to stop, copy its leaf's item of `table`, or else its number."""
        cdef Forks forks = self.forks
        cdef Pace pace = pace_of(forks)
        cdef RowReader reader = RowReader(
            X, forks.n_features, forks.used, start, stop,
            SHALLOW_BATCH if pace.arrive_together else BATCH,
        )
        cdef const Rows* rows = &reader.rows
        cdef char* out = <char*>address_of(results)
        cdef const char* items = NULL
        if table is not None:
            items = <const char*>address_of(table)
        cdef Py_ssize_t i, n, size = results.nbytes // max(1, len(results))
        cdef Walks walks
        if reader.method == IN_PLACE:
            pace.fetch_step = fetch_step(rows, pace.first_steps)

        with nogil:
            while start < stop:
                n = min(reader.capacity, stop - start)
                reader.load(start, n)
                if reader.method == IN_PLACE:
                    pace.ahead = fetch_next(rows, reader.n_used, n)
                for i in range(n):
                    walks.forks[i], walks.offsets[i] = 0, rows.origin + i * rows.stride
                descend(forks.each, forks.has_levels, rows, pace, &walks, n)
                look_up(items, size, walks.leaves, n, out + start * size)
                start += n

    def turns(self, tree, X, const Py_ssize_t[::1] splits, Py_ssize_t start, Py_ssize_t stop):
        """(splits, rows): whether each row from start to stop goes left, were it to get there."""
        cdef Forks forks = self.forks
        cdef RowReader reader = RowReader(X, forks.n_features, forks.used, start, stop, BATCH)
        cdef const int32_t[::1] places = place_nodes(tree)
        cdef const uint8_t[::1] left_is_second = tree.missing_go_to_left
        turns = np.empty((len(splits), stop - start), np.uint8)
        cdef uint8_t[:, ::1] goes_left = turns
        cdef Py_ssize_t i, row, n, source, first = start
        cdef const Fork* fork
        cdef double x
        with nogil:
            while first < stop:
                n = min(reader.capacity, stop - first)
                reader.load(first, n)
                for i in range(len(splits)):
                    fork = &forks.each[places[splits[i]]]
                    source = fork.source & SIGNED_PLACE
                    for row in range(n):
                        x = cell(&reader.rows, row, source)
                        goes_left[i, first - start + row] = (
                            goes_second(fork, x) == left_is_second[splits[i]]
                        )
                first += n
        return turns


cdef inline void fetch(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t offset
    for offset in range(0, n_bytes, 64):
        prefetch(<const char*>start + offset)


cdef inline Py_ssize_t fetch_step(const Rows* rows, Py_ssize_t n_steps) noexcept nogil:
    """The Pace.fetch_step that keeps up with the rows; 0 if they are too narrow or wide to gain."""
    if not 16 < rows.stride <= 512:
        return 0
    return rows.stride * LANES // (FETCHES_PER_STEP * max(1, n_steps)) + 1


cdef inline size_t fetch_next(const Rows* rows, Py_ssize_t n_used, Py_ssize_t n) noexcept nogil:
    """Prefetch the next n rows if they lie column by column. Returns their address."""
    cdef size_t following = rows.origin + n * rows.stride
    cdef Py_ssize_t j
    if 0 < rows.stride <= 8:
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


# Walks down the trees of a forest. They are queued tree by tree, so a row's values are always added
# in the order of the trees, whatever the blocks and the threads.
cdef struct Queue:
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
        cdef bint are_reread = self.n_trees * forks.mean_depth > 8 * len(forks.used)
        cdef RowReader reader = RowReader(
            X, forks.n_features, forks.used, start, stop, FOREST_ROWS, are_reread
        )
        cdef Pace pace = pace_of(forks)
        cdef Py_ssize_t tree, row, n, n_queued
        cdef Queue queue
        queue.count = 0
        with nogil:
            while start < stop:
                n = min(reader.capacity, stop - start)
                reader.load(start, n)
                for tree in range(self.n_trees):
                    self.fetch_tree(tree, n)
                    row = 0
                    while row < n:
                        n_queued = min(n - row, BATCH - queue.count)
                        enqueue(
                            &queue, &outcome, &reader.rows, tree, forks.roots[tree], start, row,
                            n_queued,
                        )
                        row += n_queued
                        if queue.count > BATCH - LANES:
                            self.empty_queue(&queue, &outcome, &reader.rows, pace)
                self.empty_queue(&queue, &outcome, &reader.rows, pace)
                start += n
        return 0

    cdef void fetch_tree(self, Py_ssize_t tree, Py_ssize_t n_rows) noexcept nogil:
        """If the rows will touch most of a tree, it comes from memory sooner in one sweep."""
        cdef Py_ssize_t root = self.forks.roots[tree], size = self.forks.roots[tree + 1] - root
        if size < 8 * n_rows:
            fetch(&self.forks.each[root], size * sizeof(Fork))
            if self.width == 1:
                fetch(<const void*>self.values[tree], size * sizeof(double))

    cdef void empty_queue(
        self, Queue* queue, const Outcome* outcome, const Rows* rows, Pace pace
    ) noexcept nogil:
        cdef const uint64_t* leaves = queue.walks.leaves
        cdef const double** values = <const double**>&self.values[0]
        cdef const double* value
        cdef double* totals
        cdef double scale = self.scale
        cdef Py_ssize_t i, k, n = queue.count, width = self.width
        if n and rows.is_side_by_side:
            pace.ahead = queue.walks.offsets[0] + 2 * LANES * rows.stride
            pace.fetch_step = fetch_step(rows, pace.first_steps)
        descend(self.forks.each, self.forks.has_levels, rows, pace, &queue.walks, n)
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


cdef inline void enqueue(
    Queue* queue, const Outcome* outcome, const Rows* rows, Py_ssize_t tree, Py_ssize_t root,
    Py_ssize_t start, Py_ssize_t first, Py_ssize_t n,
) noexcept nogil:
    """Queue n of the loaded rows, from `first` on. `start` is where the loaded rows start in X."""
    cdef Py_ssize_t i, count = queue.count, stride = rows.stride
    cdef size_t origin = rows.origin
    if outcome.in_bag == NULL:
        for i in range(n):
            queue.rows[count + i] = start + first + i
        count += n
    else:
        for i in range(start + first, start + first + n):
            queue.rows[count] = i
            count += not is_in_bag(outcome, tree, i)
    for i in range(queue.count, count):
        queue.walks.forks[i], queue.trees[i] = root, tree
        queue.walks.offsets[i] = origin + (queue.rows[i] - start) * stride
    queue.count = count


def evaluate_rows(equations, X, const Py_ssize_t[::1] nodes, double[::1] predictions):
    """Write into `predictions` the value of row i under the equation of nodes[i]."""
    cdef const double[::1] fill = equations.fill, intercept = equations.intercept
    cdef const double[::1] low = equations.low, high = equations.high
    cdef const double[:, ::1] coef = equations.coef
    cdef Py_ssize_t row, term, node, n, first = 0
    cdef double x, total
    if count_rows(X) != len(nodes):
        raise ValueError("X and nodes differ in length")
    cdef RowReader reader = RowReader(
        X, count_features(X), equations.features, 0, len(nodes), SHALLOW_BATCH
    )
    with nogil:
        while first < len(nodes):
            n = min(reader.capacity, len(nodes) - first)
            reader.load(first, n)
            for row in range(n):
                node = nodes[first + row]
                total = intercept[node]
                for term in range(len(fill)):
                    if coef[node, term] != 0:  # 0 * inf would be NaN
                        x = cell(&reader.rows, row, 2 * term)
                        total += coef[node, term] * (fill[term] if is_missing(x) else x)
                predictions[first + row] = min(max(total, low[node]), high[node])
            first += n
