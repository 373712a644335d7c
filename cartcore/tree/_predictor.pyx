"""Rows down a fitted tree."""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from cartcore._core.arena cimport address_of
from cartcore._core.node cimport is_missing
from cartcore.tree._descent cimport BATCH, Pace, Walks, descend, fetch, fetch_step, pace_of
from cartcore.tree._forks cimport (
    CATEGORICAL_BIT, SIGNED_PLACE, Fork, Forks, goes_second, is_above, leaf_number, place_nodes,
)
from cartcore.tree._reader cimport IN_PLACE, RowReader, Rows, Source, cell

import numpy as np

from cartcore._data.rows import count_features, count_rows

cdef enum:
    SHALLOW_BATCH = 128  # few enough rows for the next ones to be prefetched into the first cache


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
        cdef Py_ssize_t i, n, first = start
        with nogil:
            while first < stop:
                n = min(reader.capacity, stop - first)
                reader.load(first, n)
                for i in range(len(splits)):
                    write_turns(
                        forks.each[places[splits[i]]], left_is_second[splits[i]], reader.rows, n,
                        &goes_left[i, first - start],
                    )
                first += n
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
