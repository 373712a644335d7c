"""Both ends of the RowSource of rows that are elsewhere. rows.py carries the questions.

RemoteSource puts growth's questions to a Python object, and a Responder answers them for one
partition, with the kernels of a local fit. A node goes by its first row, and is described by its
outline: its centring and its targets' spread.
"""

from cpython.object cimport PyObject
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from cartcore._core.arena cimport (
    Arena, address_of, array_over, take, take_doubles, take_ints, take_zeros,
)
from cartcore._core.node cimport (
    Histogram, Node, Rows, RowStore, Statistics, TreeNode, bins_of, is_missing,
)
from cartcore._core.pool cimport ThreadPool, Worker
from cartcore._criteria.cells cimport cell_size
from cartcore._criteria.criterion cimport (
    CLASS_COUNTS, PLAIN_SUM_ROWS, ROWS, SQUARED, Levels, Objective, add_block,
)
from cartcore._data.columns cimport gather_values
from cartcore._data.dataset cimport MAX_BINS
from cartcore._search.fit cimport (
    SLICE_HIGH, SLICE_LOW, SLICE_SUMS, Candidate, Fit, FitHolder, Piece, RowSource, RowSourceHolder,
    count_rows_to_sort, new_node,
)
from cartcore._search.histogram cimport drop_histogram, histogram_size, open_histogram
from cartcore._search.levels cimport open_levels
from cartcore._search.local_rows cimport keep_candidate_rows, local_row_source

import numpy as np

from cartcore._data.weighting import Weighting


# A piece's rows in this partition.
cdef struct Found:
    Rows rows
    double* values
    int32_t* candidates  # the one that each row lies in


cdef class RemoteSource(RowSourceHolder):
    cdef object rows

    def __init__(self, rows):
        self.rows, self.n_rows = rows, rows.n_rows
        self.source = RowSource(
            context=<PyObject*>rows, tally=tally, build_histogram=build_histogram,
            sum_levels=sum_levels, sum_slices=sum_slices, gather=gather, partition=partition,
        )


cdef tuple outline_of(const Node* node):
    cdef const Statistics* stats = &node.stats
    return (
        stats.scale, stats.weight_scale, stats.centre[0], stats.low[0], stats.high[0],
        stats.sums[SQUARED], stats.loss, stats.is_pure,
    )


cdef int adopt_outline(Node* node, tuple outline) except -1:
    cdef Statistics* stats = &node.stats
    (
        stats.scale, stats.weight_scale, stats.centre[0], stats.low[0], stats.high[0],
        stats.sums[SQUARED], stats.loss, stats.is_pure,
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
    adopt_outline(node, outline)
    sums, stats.low[0], stats.high[0], stats.lightest, stats.heaviest = found
    array_over(stats.sums, fit.objective.width, float)[:] = sums
    return 0


cdef int build_histogram(
    Worker* _worker, const Fit* fit, const Node* node, const int32_t* _features,
    Py_ssize_t _n_features,
) except -1 with gil:
    cells = (<object>fit.source.context).sum_bins(node.first_row, outline_of(node))
    cdef size_t size = fit.dataset.n_bins * cell_size(&fit.objective)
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


cdef Py_ssize_t sum_slices(
    Worker* worker, const Fit* fit, const Node* node, const Piece* pieces, Py_ssize_t n_pieces,
    double** slices,
) except -1 with gil:
    cdef Py_ssize_t p, n_candidates = 0, n_rows = 0
    for p in range(n_pieces):
        n_candidates += pieces[p].n_candidates
        n_rows += count_rows_to_sort(&pieces[p])
    rows = <object>fit.source.context
    cdef Py_ssize_t n_slices = rows.slices_worth_summing(n_candidates, n_rows)
    if n_slices:
        sums = rows.sum_slices(
            node.first_row, outline_of(node), describe_pieces(pieces, n_pieces), n_slices
        )
        slices[0] = take_doubles(&worker.scratch, sums.size)
        array_over(slices[0], sums.size, float)[:] = sums.ravel()
    return n_slices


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
    (<object>fit.source.context).fetch(node.first_row, describe_pieces(pieces, n_pieces), blanks)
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
            drop_histogram(self.worker, self.node)
            open_histogram(self.worker, fit, self.node)
            fit.source.build_histogram(self.worker, fit, self.node, &features[0], len(features))
        cells = array_over(
            self.node.histogram + 1, histogram_size(fit) - sizeof(Histogram), "u1"
        )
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

    def find_candidate_rows(self, rows, list described):
        """For each piece, its feature, and its rows here with their values."""
        self.turn_to(rows, None)
        cdef Piece* pieces = self.open_pieces(described)
        cdef Found found
        cdef Py_ssize_t p
        answers = []
        for p in range(len(described)):
            with nogil:
                find_rows(self.worker, &self.fit, &self.node.rows, &pieces[p], &found)
            answers.append((
                pieces[p].candidates.feature,
                array_over(found.rows.numbers, found.rows.n, "i4").copy(),
                array_over(found.values, found.rows.n, float).copy(),
            ))
        return answers

    def sum_slices(self, rows, tuple outline, list described, Py_ssize_t n_slices):
        """(candidates, n_slices, slice): the pieces' candidates, each in slices of one width."""
        self.turn_to(rows, outline)
        cdef Piece* pieces = self.open_pieces(described)
        cdef Py_ssize_t p, n_pieces = len(described), size = SLICE_SUMS + self.fit.objective.width
        slices = np.zeros((sum(map(len, described)) // sizeof(Candidate), n_slices, size))
        slices[:, :, SLICE_LOW], slices[:, :, SLICE_HIGH] = INFINITY, -INFINITY
        cdef double* first = <double*>address_of(slices)
        with nogil:
            for p in range(n_pieces):
                add_to_slices(self.worker, &self.fit, self.node, &pieces[p], n_slices, first)
                first += pieces[p].n_candidates * n_slices * size
        return slices

    cdef Piece* open_pieces(self, list described) except NULL:
        cdef Py_ssize_t p, n_pieces = len(described)
        cdef Piece* pieces = <Piece*>take(&self.worker.scratch, n_pieces * sizeof(Piece))
        for p in range(n_pieces):
            pieces[p].candidates = <Candidate*>address_of(described[p])
            pieces[p].n_candidates = len(described[p]) // sizeof(Candidate)
        return pieces


cdef int find_rows(
    Worker* worker, const Fit* fit, const Rows* rows, const Piece* piece, Found* found
) except -1 nogil:
    """A candidate may be a slice of its bin, so the values decide."""
    cdef Py_ssize_t i, c, half, span, row, n = 0, feature = piece.candidates.feature
    cdef const Candidate* candidates = piece.candidates
    cdef int32_t[MAX_BINS + 1] first, count  # of each bin's candidates
    cdef double value
    memset(count, 0, sizeof(count))
    for c in range(piece.n_candidates - 1, -1, -1):
        first[candidates[c].bin] = c
        count[candidates[c].bin] += 1
    found.rows = rows[0]
    keep_candidate_rows(worker, &found.rows, piece)
    found.values = take_doubles(&worker.scratch, found.rows.n)
    found.candidates = take_ints(&worker.scratch, found.rows.n)
    gather_values(
        &fit.dataset.columns[feature], NULL, found.rows.numbers, found.rows.n, found.values
    )
    cdef const uint8_t* bins = bins_of(rows.store, feature)
    for i in range(found.rows.n):
        row, value = found.rows.numbers[i], found.values[i]
        c, span = first[bins[row]], count[bins[row]]
        while span > 1:
            half = span // 2
            c += half * (candidates[c + half].values.low <= value)
            span -= half
        found.rows.numbers[n], found.values[n], found.candidates[n] = row, value, c
        n += (
            (candidates[c].values.low <= value) & (value <= candidates[c].values.high)
            & (candidates[c].n_to_sort > 0)
        )
    found.rows.n = n
    return 0


cdef int add_to_slices(
    Worker* worker, const Fit* fit, const Node* node, const Piece* piece, Py_ssize_t n_slices,
    double* slices,
) except -1 nogil:
    """A candidate with an infinite range falls in one slice. A later round can divide that."""
    cdef const Objective* objective = &fit.objective
    cdef Arena mark = worker.scratch
    cdef Found found
    find_rows(worker, fit, &node.rows, piece, &found)
    cdef Py_ssize_t i, s, width = objective.width, n_all = piece.n_candidates * n_slices
    # For each slice, a block of sums and then the carry of its compensated total.
    cdef double* blocks = <double*>take_zeros(&worker.scratch, 2 * n_all * width * sizeof(double))
    cdef double* block
    cdef double* one
    cdef const Candidate* candidate
    cdef double value, place
    for i in range(found.rows.n):
        candidate, value = &piece.candidates[found.candidates[i]], found.values[i]
        place = (value - candidate.values.low) / (candidate.values.high - candidate.values.low)
        if is_missing(place):
            place = 0 if candidate.values.low == -INFINITY else 1
        s = found.candidates[i] * n_slices + <Py_ssize_t>min(place * n_slices, n_slices - 1)
        one, block = slices + s * (SLICE_SUMS + width), blocks + 2 * s * width
        one[SLICE_LOW], one[SLICE_HIGH] = min(one[SLICE_LOW], value), max(one[SLICE_HIGH], value)
        objective.criterion.add_rows(
            objective, &node.stats, node.rows.store, found.rows.numbers + i, 1, 1, block
        )
        if block[ROWS] == PLAIN_SUM_ROWS:
            add_block(objective, &node.stats, one + SLICE_SUMS, block + width, block)
    for s in range(n_all):
        one, block = slices + s * (SLICE_SUMS + width), blocks + 2 * s * width
        add_block(objective, &node.stats, one + SLICE_SUMS, block + width, block)
    worker.scratch = mark
    return 0
