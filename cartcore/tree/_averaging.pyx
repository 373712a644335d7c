"""Rows down all the trees of a forest, and the means of the leaves that they reach."""

from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memset

from cartcore._core.arena cimport address_of
from cartcore.tree._descent cimport BATCH, LANES, Pace, Walks, descend, fetch, fetch_step, pace_of
from cartcore.tree._forks cimport Fork, Forks, leaf_number, only_class
from cartcore.tree._reader cimport RowReader, Rows

import numpy as np

cdef enum:
    FOREST_ROWS = 1 << 14  # go through one tree before the next tree takes its place in the cache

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
