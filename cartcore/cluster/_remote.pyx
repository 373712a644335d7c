"""Both ends of the RowSource of rows that are elsewhere. rows.py carries the questions.

RemoteSource puts growth's questions to a Python object, and a Responder answers them for one
partition, with the kernels of a local fit. A node goes by its first row, and is described by its
outline: its centring and its targets' spread.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t

from cartcore._core.arena cimport Arena, address_of, array_over, take, take_doubles
from cartcore._core.node cimport Histogram, Node, Range, Rows, RowStore, Statistics, TreeNode
from cartcore._core.pool cimport ThreadPool, Worker
from cartcore._criteria.criterion cimport CLASS_COUNTS, SQUARED, Levels
from cartcore._data.columns cimport gather_values
from cartcore._search.fit cimport (
    Candidate, Fit, FitHolder, Piece, RowSource, RowSourceHolder, new_node,
)
from cartcore._search.histogram cimport (
    drop_histogram, histogram_size, ideal_slice_bits, open_histogram,
)
from cartcore._search.levels cimport open_levels
from cartcore._search.local_rows cimport keep_candidate_rows, local_row_source

import numpy as np

from cartcore._data.weighting import Weighting


cdef class RemoteSource(RowSourceHolder):
    cdef object rows

    def __init__(self, rows):
        self.rows, self.n_rows = rows, rows.n_rows
        self.source = RowSource(
            context=<PyObject*>rows, tally=tally, build_histogram=build_histogram,
            sum_levels=sum_levels, slice_bins=slice_bins, gather=gather, partition=partition,
        )


cdef tuple outline_of(const Node* node):
    cdef const Statistics* stats = &node.stats
    return (
        stats.scale, stats.weight_scale, stats.centre[0], stats.low[0], stats.high[0],
        stats.sums[SQUARED], stats.loss, stats.is_pure, node.slice_bits,
    )


cdef int adopt_outline(Node* node, tuple outline) except -1:
    cdef Statistics* stats = &node.stats
    (
        stats.scale, stats.weight_scale, stats.centre[0], stats.low[0], stats.high[0],
        stats.sums[SQUARED], stats.loss, stats.is_pure, node.slice_bits,
    ) = outline
    return 0


cdef list describe_pieces(const Piece* pieces, Py_ssize_t n_pieces):
    return [
        (<char*>pieces[p].candidates)[:pieces[p].n_candidates * sizeof(Candidate)]
        for p in range(n_pieces)
    ]


cdef int tally(Worker* _worker, const Fit* fit, Node* node, bint is_first) except -1 with gil:
    """A new child's tally came with its parent's partition, and so with its parent's outline."""
    cdef Statistics* stats = &node.stats
    if is_first:
        stats.centre[0] = 0
    cdef tuple outline, found
    outline, found = (<object>fit.source.context).tally(node.first_row, outline_of(node))
    adopt_outline(node, (*outline[:len(outline) - 1], node.slice_bits))
    sums, stats.low[0], stats.high[0], stats.lightest, stats.heaviest = found
    array_over(stats.sums, fit.objective.width, float)[:] = sums
    return 0


cdef int build_histogram(
    Worker* _worker, const Fit* fit, const Node* node, const int32_t* _features,
    Py_ssize_t _n_features,
) except -1 with gil:
    cells = (<object>fit.source.context).sum_bins(node.first_row, outline_of(node))
    cdef size_t size = histogram_size(fit, node.slice_bits) - sizeof(Histogram)
    array_over(node.histogram + 1, size // cells.itemsize, cells.dtype)[:] = cells
    return 0


cdef int sum_levels(
    Worker* _worker, const Fit* fit, const Node* node, Py_ssize_t feature, bint squares_weights,
    Levels* levels,
) except -1 with gil:
    codes, sums = (<object>fit.source.context).sum_levels(
        node.first_row, outline_of(node), feature, squares_weights
    )
    levels.n = min(len(codes), node.rows.n)
    array_over(levels.codes, levels.n, "i4")[:] = codes
    array_over(levels.sums, levels.n * fit.objective.width, float)[:] = sums.ravel()
    return 0


cdef int slice_bins(
    Worker* _worker, const Fit* fit, Node* node, Py_ssize_t n_to_sort
) except -1 with gil:
    """All the nodes share one store, so every row is sliced, as finely as the root would need."""
    cdef RowStore* store = <RowStore*>node.rows.store
    rows = <object>fit.source.context
    cdef int slice_bits = ideal_slice_bits(fit, rows.n_rows)
    ranges = rows.slice_bins(slice_bits, n_to_sort)
    if ranges is not None:
        store.slice_ranges, store.slice_bits = <Range*>address_of(ranges), slice_bits
    return 0


cdef int gather(
    Worker* _worker, const Fit* fit, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 with gil:
    cdef const RowStore* store
    cdef Py_ssize_t p
    cdef list arrays, blanks = []
    for p in range(n_pieces):
        store = pieces[p].store
        arrays = [array_over(pieces[p].values, store.n, float)]
        if store.labels != NULL:
            arrays.append(array_over(store.labels, store.n, "i4"))
        else:
            arrays.append(array_over(store.y, store.n, float))
        if store.weights != NULL:
            arrays.append(array_over(store.weights, store.n, float))
        blanks.append(arrays)
    (<object>fit.source.context).fetch(
        node.first_row, outline_of(node), describe_pieces(pieces, n_pieces), blanks
    )
    return 0


cdef Py_ssize_t partition(Worker* _worker, const Fit* fit, Node* node) except -1 with gil:
    cdef const TreeNode* split = node.tree_node
    cdef object levels = None
    if split.levels != NULL:
        levels = array_over(split.levels, 1 + split.levels[0], "i4").copy()
    cdef tuple described = (
        split.feature, split.threshold, split.missing_left, levels, split.levels_left
    )
    return (<object>fit.source.context).partition(node.first_row, outline_of(node), described)


cdef class Responder(FitHolder):
    """A node is given as an int32 array of its rows here: ascending, and not empty."""

    cdef Worker* worker
    cdef Arena start
    cdef Node* node
    cdef TreeNode split

    def __init__(self, data, criterion, ThreadPool pool):
        self.describe_fit(data.dataset, data, Weighting(weights=data.weights), criterion, pool)
        self.fit.source, self.worker = local_row_source(), pool.queue.workers
        self.start, self.node = self.worker.scratch, new_node(self.worker, &self.fit, &self.split)

    cdef int turn_to(self, rows, tuple outline) except -1:
        self.worker.scratch = self.start
        drop_histogram(self.worker, self.node)
        self.node.rows = Rows(&self.store, <int32_t*>address_of(rows), len(rows))
        self.node.stats.lightest = self.node.stats.heaviest = 1
        return 0 if outline is None else adopt_outline(self.node, outline)

    def tally(self, rows, tuple outline):
        """The rows' sums, their least and greatest y, and their least and greatest weight."""
        self.turn_to(rows, outline)
        with nogil:
            self.fit.source.tally(self.worker, &self.fit, self.node, False)
        sums = array_over(self.node.stats.sums, self.fit.objective.width, float).copy()
        return (
            sums, self.node.stats.low[0], self.node.stats.high[0], self.node.stats.lightest,
            self.node.stats.heaviest,
        )

    def sum_bins(self, rows, tuple outline):
        """The cells of the rows' histogram."""
        cdef Fit* fit = &self.fit
        cdef const int32_t[::1] features = np.arange(fit.dataset.n_features, dtype=np.int32)
        self.turn_to(rows, outline)
        with nogil:
            open_histogram(self.worker, fit, self.node)
            fit.source.build_histogram(self.worker, fit, self.node, &features[0], len(features))
        size = histogram_size(fit, self.node.slice_bits) - sizeof(Histogram)
        cells = array_over(self.node.histogram + 1, size, "u1")
        has_counts = fit.objective.cells == CLASS_COUNTS
        return cells.view("i4" if has_counts else float).copy()

    def sum_levels(self, rows, tuple outline, Py_ssize_t feature, bint squares_weights):
        """The codes and the sums of the levels that occur."""
        cdef Levels levels
        cdef Py_ssize_t width = self.fit.objective.width
        self.turn_to(rows, outline)
        with nogil:
            open_levels(self.worker, &self.fit, self.node, feature, &levels)
            self.fit.source.sum_levels(
                self.worker, &self.fit, self.node, feature, squares_weights, &levels
            )
        return (
            array_over(levels.codes, levels.n, "i4").copy(),
            array_over(levels.sums, levels.n * width, float).reshape(-1, width).copy(),
        )

    def partition(self, rows, tuple described):
        """The rows that go left, and those that go right."""
        cdef TreeNode* split = &self.split
        split.feature, split.threshold, split.missing_left, levels, split.levels_left = described
        split.levels = <int32_t*>address_of(levels)
        rows = rows.copy()
        self.turn_to(rows, None)
        cdef Py_ssize_t n_left
        with nogil:
            n_left = self.fit.source.partition(self.worker, &self.fit, self.node)
        if 2 * n_left < len(rows):  # only the larger side may keep the whole array alive
            return rows[:n_left].copy(), rows[n_left:]
        return rows[:n_left], rows[n_left:].copy()

    def find_candidate_rows(self, rows, tuple outline, list described):
        """For each piece, its feature, and its rows here with their values."""
        self.turn_to(rows, outline)
        cdef Arena* scratch = &self.worker.scratch
        cdef Py_ssize_t p, n = len(described)
        cdef Piece* pieces = <Piece*>take(scratch, n * sizeof(Piece))
        cdef Rows* kept = <Rows*>take(scratch, n * sizeof(Rows))
        for p in range(n):
            pieces[p].candidates = <Candidate*>address_of(described[p])
            pieces[p].n_candidates = len(described[p]) // sizeof(Candidate)
        with nogil:
            keep_candidate_rows(self.worker, &self.fit, self.node, pieces, n, kept)
            for p in range(n):
                pieces[p].values = take_doubles(scratch, kept[p].n)
                gather_values(
                    &self.fit.dataset.columns[pieces[p].candidates.feature], self.store.origin,
                    kept[p].numbers, kept[p].n, pieces[p].values,
                )
        return [
            (
                pieces[p].candidates.feature, array_over(kept[p].numbers, kept[p].n, "i4").copy(),
                array_over(pieces[p].values, kept[p].n, float).copy(),
            )
            for p in range(n)
        ]
