"""The far side of the seam (_remote.pyx): one partition's answers about its share of a node."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy, memset

from cartcore._arena cimport Arena, address_of, take, take_doubles
from cartcore._buckets cimport code_values, number_buckets, partition_coded_rows
from cartcore._columns cimport read_values
from cartcore._filling cimport fill_table
from cartcore._groups cimport gather_rows
from cartcore._growth cimport drop_table, new_node, node_size
from cartcore._levels cimport Levels, sum_levels
from cartcore._maps cimport Map
from cartcore._nodes cimport Buckets, Node, OpenGroup, Piece, Problem, Record, Table
from cartcore._remote cimport CELL_SUMS, GREATEST, LEAST, adopt_outline, view
from cartcore._setting cimport Setting
from cartcore._summary cimport BLOCK, tally
from cartcore._sums cimport ROWS, add_row, fold
from cartcore._tables cimport is_counted, table_size
from cartcore._workers cimport Crew, Worker

import numpy as np


cdef class Part(Setting):
    """`coding` is what `code` returned. A node is an int32 array of rows, ascending, not empty."""

    cdef Worker* worker
    cdef Arena start
    cdef Node* node
    cdef Record record
    cdef object coding

    def __init__(self, data, Crew crew, coding=None):
        # Entropy has the same sums as Gini.
        self.describe_data(data, "gini" if data.n_classes else "squared_error", crew)
        self.worker, self.coding = &crew.workers[0], coding
        self.start = self.worker.scratch
        self.worker.nodes.item_size = node_size(&self.problem)
        self.node = new_node(self.worker, &self.problem, &self.record)
        self.node.targets = &self.problem.targets
        if coding is None:
            return
        codes, start, low, high = coding
        self.buckets = Buckets(
            <uint8_t*>address_of(codes), self.problem.n_features, <Py_ssize_t*>address_of(start),
            <double*>address_of(low), <double*>address_of(high), NULL,
        )
        self.problem.buckets, self.node.codes = &self.buckets, self.buckets.codes
        self.worker.tables.item_size = table_size(&self.problem)

    cdef int turn_to(self, rows, tuple outline) except -1:
        self.worker.scratch = self.start
        self.node.rows, self.node.n = <int32_t*>address_of(rows), len(rows)
        return 0 if outline is None else adopt_outline(self.node, outline)

    def code(self, list packed_maps):
        """Every value's code; and where each feature's buckets start, with their ranges here."""
        cdef Problem* p = &self.problem
        cdef Map* maps = <Map*>self.keep(p.n_features * sizeof(Map))
        cdef Py_ssize_t j
        for j in range(p.n_features):
            memcpy(&maps[j], address_of(packed_maps[j]), sizeof(Map))
            maps[j].buckets = <uint8_t*>address_of(packed_maps[j]) + sizeof(Map)
        codes = np.empty((p.targets.n, p.n_features), np.uint8)
        self.buckets.codes = <uint8_t*>address_of(codes)
        with nogil:
            number_buckets(self.worker, p, maps, &self.buckets)
            code_values(self.worker, p, maps, &self.buckets)
        cdef Py_ssize_t size = self.buckets.start[p.n_features] * sizeof(double)
        return (
            codes,
            view(self.buckets.start, (p.n_features + 1) * sizeof(Py_ssize_t), np.intp).copy(),
            view(self.buckets.low, size, float).copy(),
            view(self.buckets.high, size, float).copy(),
        )

    def tally(self, rows, tuple outline):
        """The rows' sums, their least and greatest y, and their greatest weight."""
        cdef double heaviest
        self.turn_to(rows, outline)
        with nogil:
            heaviest = tally(self.worker, &self.problem, self.node)
        sums = view(self.node.sums, self.problem.width * sizeof(double), float).copy()
        return sums, self.node.low[0], self.node.high[0], heaviest

    def sum_buckets(self, rows, tuple outline):
        """The cells of the rows' table."""
        cdef Problem* p = &self.problem
        self.turn_to(rows, outline)
        with nogil:
            drop_table(self.worker, self.node)
            fill_table(self.worker, p, self.node, p.all_features, p.n_features)
        dtype = np.int32 if is_counted(p) else float
        return view(self.node.table + 1, table_size(p) - sizeof(Table), dtype).copy()

    def sum_levels(self, rows, tuple outline, Py_ssize_t feature):
        """The codes and the sums of the levels that occur, for a feature without buckets."""
        cdef Levels levels
        cdef Py_ssize_t width = self.problem.width
        self.turn_to(rows, outline)
        with nogil:
            sum_levels(self.worker, &self.problem, self.node, feature, True, &levels)
        return (
            view(levels.codes, levels.n * sizeof(int32_t), np.int32).copy(),
            view(levels.sums, levels.n * width * sizeof(double), float).reshape(-1, width).copy(),
        )

    def partition(self, rows, tuple split):
        """The rows that go left, and those that go right."""
        cdef Record* record = &self.record
        record.feature, record.threshold, record.missing_left, levels, record.levels_left = split
        record.levels = NULL if levels is None else <int32_t*>address_of(levels)
        rows = rows.copy()
        self.turn_to(rows, None)
        cdef Py_ssize_t n_left
        with nogil:
            n_left = partition_coded_rows(self.worker, &self.problem, self.node)
        if 2 * n_left < len(rows):  # only the larger side may keep the whole array alive
            return rows[:n_left].copy(), rows[n_left:]
        return rows[:n_left], rows[n_left:].copy()

    def find_open_rows(self, rows, list described):
        """For each piece, its feature, and its rows here with their values."""
        self.turn_to(rows, None)
        cdef Piece* pieces = self.gather(described)
        cdef Py_ssize_t p, n
        found = []
        for p in range(len(described)):
            with nogil:
                keep_rows_in_groups(self.worker, &self.problem, &pieces[p])
            n = pieces[p].n_rows
            found.append((
                pieces[p].groups.feature,
                view(pieces[p].rows, n * sizeof(int32_t), np.int32).copy(),
                view(pieces[p].values, n * sizeof(double), float).copy(),
            ))
        return found

    def sum_cells(self, rows, tuple outline, list described, Py_ssize_t n_cells):
        """(groups, n_cells, cell): the pieces' groups, each in cells of one width."""
        self.turn_to(rows, outline)
        cdef Piece* pieces = self.gather(described)
        cdef Py_ssize_t p, n_pieces = len(described), size = CELL_SUMS + self.problem.width
        cells = np.zeros((sum(map(len, described)) // sizeof(OpenGroup), n_cells, size))
        cells[:, :, LEAST], cells[:, :, GREATEST] = INFINITY, -INFINITY
        cdef double* cell = <double*>address_of(cells)
        with nogil:
            for p in range(n_pieces):
                add_to_cells(self.worker, &self.problem, self.node, &pieces[p], n_cells, cell)
                cell += pieces[p].n_groups * n_cells * size
        return cells

    cdef Piece* gather(self, list described) except NULL:
        cdef Py_ssize_t p, n_pieces = len(described)
        cdef Piece* pieces = <Piece*>take(&self.worker.scratch, n_pieces * sizeof(Piece))
        for p in range(n_pieces):
            pieces[p].groups = <OpenGroup*>address_of(described[p])
            pieces[p].n_groups = len(described[p]) // sizeof(OpenGroup)
            pieces[p].n_rows = self.node.n
        with nogil:
            gather_rows(self.worker, &self.problem, self.node, pieces, n_pieces)
        return pieces


cdef const int32_t* keep_rows_in_groups(
    Worker* worker, const Problem* problem, Piece* piece
) except NULL nogil:
    """Read the gathered rows' values, and keep those in a group to sort. Return their groups."""
    cdef Py_ssize_t i, g, half, span, row, n = 0, feature = piece.groups.feature
    cdef const uint8_t* codes = problem.buckets.codes + feature
    cdef const OpenGroup* groups = piece.groups
    cdef int32_t* group_of = <int32_t*>take(&worker.scratch, piece.n_rows * sizeof(int32_t))
    cdef int32_t[256] first, count  # of each bucket's groups
    cdef double value
    memset(count, 0, sizeof(count))
    for g in range(piece.n_groups - 1, -1, -1):
        first[groups[g].bucket] = g
        count[groups[g].bucket] += 1
    piece.values = take_doubles(&worker.scratch, piece.n_rows)
    read_values(&problem.columns[feature], piece.rows, 0, piece.n_rows, piece.values)
    for i in range(piece.n_rows):
        row, value = piece.rows[i], piece.values[i]
        g = codes[row * problem.buckets.row_stride]
        g, span = first[g], count[g]
        while span > 1:
            half = span >> 1
            g += half * (groups[g + half].values.low <= value)
            span -= half
        piece.rows[n], piece.values[n], group_of[n] = row, value, g
        n += (
            (groups[g].values.low <= value) & (value <= groups[g].values.high)
            & (groups[g].n_to_sort > 0)
        )
    piece.n_rows = n
    return group_of


cdef int add_to_cells(
    Worker* worker, const Problem* problem, const Node* node, Piece* piece, Py_ssize_t n_cells,
    double* cells,
) except -1 nogil:
    """A group of endless range falls in one cell, whose range a later round can part."""
    cdef Arena mark = worker.scratch
    cdef const int32_t* group_of = keep_rows_in_groups(worker, problem, piece)
    cdef Py_ssize_t i, c, width = problem.width, n_all = piece.n_groups * n_cells
    cdef double* blocks = take_doubles(&worker.scratch, 2 * n_all * width)  # each, then its carry
    cdef double* block
    cdef double* cell
    cdef const OpenGroup* group
    cdef double value, place
    memset(blocks, 0, 2 * n_all * width * sizeof(double))
    for i in range(piece.n_rows):
        group, value = &piece.groups[group_of[i]], piece.values[i]
        place = (value - group.values.low) / (group.values.high - group.values.low) * n_cells
        if place != place:
            place = 0 if group.values.low == -INFINITY else n_cells
        c = group_of[i] * n_cells + <Py_ssize_t>min(place, n_cells - 1)
        cell, block = cells + c * (CELL_SUMS + width), blocks + 2 * c * width
        cell[LEAST], cell[GREATEST] = min(cell[LEAST], value), max(cell[GREATEST], value)
        add_row(problem, node, node.targets, piece.rows[i], block)
        if block[ROWS] == BLOCK:
            fold(problem, cell + CELL_SUMS, block + width, block)
    for c in range(n_all):
        block = blocks + 2 * c * width
        fold(problem, cells + c * (CELL_SUMS + width) + CELL_SUMS, block + width, block)
    worker.scratch = mark
    return 0
