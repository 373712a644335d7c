"""Rows down a fitted tree."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

from cartcore._arena cimport address_of, prefetch
from cartcore._columns cimport Column, Columns, is_listed, is_missing, read_values, value_at
from cartcore._partition cimport select

import numpy as np

cdef enum:
    BATCH = 128  # rows that step down together, so that their loads overlap

ctypedef fused Real:
    float
    double

cdef struct Listing:
    int32_t start
    int32_t count

cdef union Test:
    double threshold
    uint64_t mask  # of the listed levels, if all are below 64
    Listing listing  # otherwise

cdef struct Fork:
    Test test
    int32_t[3] next  # at most or not listed, above or listed, missing: a fork, or ~leaf
    int32_t column  # among the columns in use; ~(2 * column + has a listing) if categorical


cdef class Router:
    """A tree's splits, packed for prediction."""

    cdef Fork* forks
    cdef Py_ssize_t n_forks
    cdef Py_ssize_t n_features
    cdef const int32_t* levels
    cdef const int32_t* used  # the features that the tree asks about
    cdef Py_ssize_t n_used
    cdef tuple owners

    def __init__(self, tree):
        cdef const int32_t[::1] right = tree.children_right
        cdef const int32_t[::1] feature = tree.feature
        cdef const double[::1] threshold = tree.threshold
        cdef const uint8_t[::1] missing_left = tree.missing_go_to_left
        cdef const uint8_t[::1] levels_left = tree.levels_go_left
        cdef const int64_t[::1] offsets = tree.level_offsets
        cdef int32_t[::1] place = np.empty(len(right), np.int32)
        cdef int32_t[::1] column = np.zeros(tree.n_features, np.int32)
        cdef Py_ssize_t node, j
        cdef Fork* fork

        for node in range(len(right)):
            place[node] = ~node if right[node] < 0 else self.n_forks
            if right[node] >= 0:
                self.n_forks += 1
                column[feature[node]] = True
        used = np.flatnonzero(column).astype(np.int32)
        self.owners = np.empty(self.n_forks * sizeof(Fork), np.uint8), tree.levels, used
        self.forks = <Fork*>address_of(self.owners[0])
        self.levels = <const int32_t*>address_of(tree.levels)
        self.used = <const int32_t*>address_of(used)
        self.n_used, self.n_features = len(used), len(column)
        for j in range(self.n_used):
            column[self.used[j]] = j

        for node in range(len(right)):
            if right[node] < 0:
                continue
            fork = &self.forks[place[node]]
            fork.next[0], fork.next[1] = place[node + 1], place[right[node]]
            fork.next[2] = fork.next[not missing_left[node]]
            fork.column = column[feature[node]]
            fork.test.threshold = threshold[node]
            if is_missing(threshold[node]):
                if levels_left[node]:
                    fork.next[0], fork.next[1] = fork.next[1], fork.next[0]
                list_levels(fork, self.levels, offsets[node], offsets[node + 1])

    def route(self, X, leaves, Py_ssize_t start, Py_ssize_t stop):
        """Write the leaf of each row from start to stop into `leaves`, an intp vector."""
        cdef Columns columns = Columns(X)
        if columns.count != self.n_features:
            raise ValueError(f"X has {columns.count} columns; the tree has {self.n_features}")
        if self.n_forks == 0:
            leaves[start:stop] = 0
            return

        cdef Py_ssize_t* out = <Py_ssize_t*>address_of(leaves)
        cdef const Column* first = &columns.each[self.used[0]]
        cdef bint in_place = first.kind in b"fd"
        cdef Py_ssize_t j, n
        for j in range(self.n_used):
            in_place &= columns.each[self.used[j]].kind == first.kind
            in_place &= columns.each[self.used[j]].stride == first.stride
        cdef Py_ssize_t copied = 0 if in_place else min(BATCH, stop - start)
        cdef bytearray scratch = bytearray(self.n_used * (1 + copied) * 8)
        cdef const char** bases = <const char**><char*>scratch
        cdef double* copies = <double*>(<char*>scratch + 8 * self.n_used)

        with nogil:
            while start < stop:
                n = min(BATCH, stop - start)
                for j in range(self.n_used):
                    if in_place:
                        bases[j] = columns.each[self.used[j]].data + start * first.stride
                    else:
                        bases[j] = <const char*>&copies[j * copied]
                        read_values(&columns.each[self.used[j]], NULL, start, n, <double*>bases[j])
                if not in_place:
                    descend(<double>0, self.forks, self.levels, bases, 8, n, out + start)
                elif first.kind == b"f":
                    descend(<float>0, self.forks, self.levels, bases, first.stride, n, out + start)
                else:
                    descend(<double>0, self.forks, self.levels, bases, first.stride, n, out + start)
                start += n


cdef void list_levels(Fork* fork, const int32_t* levels, int64_t start, int64_t stop) noexcept:
    cdef bint has_listing = start < stop and levels[stop - 1] >= 64
    cdef int64_t i
    fork.column = ~(2 * fork.column + has_listing)
    fork.test.mask = 0
    if has_listing:
        fork.test.listing = Listing(start, stop - start)
    else:
        for i in range(start, stop):
            fork.test.mask |= (<uint64_t>1) << levels[i]


cdef void descend(
    Real _type, const Fork* forks, const int32_t* levels, const char** bases, Py_ssize_t stride,
    Py_ssize_t n, Py_ssize_t* leaves,
) noexcept nogil:
    """Move every row of a batch one fork down, drop those that arrived, and repeat."""
    cdef int32_t[BATCH + 1] travelling, at  # rows, and the fork that each has reached
    cdef uint8_t[BATCH] goes_on
    cdef Py_ssize_t i, row, side, n_travelling = n
    cdef int32_t target, arrivals
    cdef const Fork* fork
    cdef double x
    for i in range(n):
        travelling[i], at[i] = i, 0
    while n_travelling:
        arrivals = 0
        for i in range(n_travelling):
            row, fork = travelling[i], &forks[at[i]]
            if fork.column >= 0:
                x = (<const Real*>(bases[fork.column] + row * stride))[0]
                side = x > fork.test.threshold
            else:
                x = (<const Real*>(bases[~fork.column >> 1] + row * stride))[0]
                if ~fork.column & 1:
                    side = is_listed(levels + fork.test.listing.start, fork.test.listing.count, x)
                else:
                    side = 0 <= x < 64 and fork.test.mask >> <int>x & 1
            target = fork.next[side + 2 * is_missing(x)]
            at[i] = target
            prefetch(&forks[max(target, 0)])
            arrivals |= target
        if arrivals < 0:
            for i in range(n_travelling):
                leaves[travelling[i]], goes_on[i] = ~at[i], at[i] >= 0
            select(at, goes_on, n_travelling, True, at)
            n_travelling = select(travelling, goes_on, n_travelling, True, travelling)


def node_depths(const int32_t[::1] children_right, int32_t[::1] depths):
    """Fill in the depth of each node of a preorder tree."""
    cdef Py_ssize_t node
    depths[0] = 0
    for node in range(len(depths)):
        if children_right[node] >= 0:
            depths[node + 1] = depths[children_right[node]] = depths[node] + 1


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
