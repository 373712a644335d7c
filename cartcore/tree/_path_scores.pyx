"""The loops that score every candidate subtree of a fold at once.

Candidates are numbered from the largest tree to the root. A node is a leaf of those from
ranges[node, 0] up to ranges[node, 1]. `nodes`, `spans` and `losses` are as in _pruning.pyx.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t

import numpy as np

# A standard error needs sums over independent units, which are rows or groups. A unit has a weight
# W, a weighted loss L, and an excess E of L over that under the best candidate.
cdef enum:
    WEIGHT_LOSS
    LOSS_SQUARED
    WEIGHT_EXCESS
    EXCESS_SQUARED
    N_MOMENTS


cdef enum:
    BLOCK = 64  # candidates


cdef class RangeSums:
    """Some sums for each candidate, built by adding to ranges of candidates.

    It only adds: a running total would lose small losses beside large ones. A long range is the
    end of one block, some whole blocks and the start of another, so it touches little memory.
    """

    cdef Py_ssize_t size, width, n_blocks
    cdef double[:, ::1] single  # per candidate: what it alone gets
    cdef double[:, ::1] to_end, from_start  # what it gets with the later, or earlier, of its block
    cdef double[:, ::1] blocks  # a segment tree: cell c covers cells 2c and 2c + 1

    def __init__(self, Py_ssize_t size, Py_ssize_t width=N_MOMENTS):
        self.size, self.width, self.n_blocks = size, width, size // BLOCK + 1
        self.single = np.zeros((size, width))
        self.to_end, self.from_start = np.zeros((2, size, width))
        self.blocks = np.zeros((2 * self.n_blocks, width))

    def add(self, const Py_ssize_t[::1] nodes, const int32_t[:, ::1] ranges, double[:, ::1] sums):
        """Add sums[i] to the range of nodes[i]."""
        cdef Py_ssize_t i
        with nogil:
            for i in range(nodes.shape[0]):
                self.add_to_range(ranges[nodes[i], 0], ranges[nodes[i], 1], &sums[i, 0])

    def finish(self):
        """(size, width): the totals. Nothing may be added after this."""
        cdef Py_ssize_t cell, at
        with nogil:
            for cell in range(2, 2 * self.n_blocks):
                self.add_to(&self.blocks[cell, 0], &self.blocks[cell // 2, 0])
            for at in range(self.size - 1, 0, -1):
                if at % BLOCK:
                    self.add_to(&self.from_start[at - 1, 0], &self.from_start[at, 0])
            for at in range(self.size):
                if at % BLOCK:
                    self.add_to(&self.to_end[at, 0], &self.to_end[at - 1, 0])
                self.add_to(&self.single[at, 0], &self.to_end[at, 0])
                self.add_to(&self.single[at, 0], &self.from_start[at, 0])
                self.add_to(&self.single[at, 0], &self.blocks[self.n_blocks + at // BLOCK, 0])
        return np.asarray(self.single)

    cdef inline void add_to_range(
        self, Py_ssize_t start, Py_ssize_t stop, const double* sums
    ) noexcept nogil:
        cdef Py_ssize_t at, last = stop - 1
        if start > last:
            return
        if start // BLOCK == last // BLOCK:
            for at in range(start, stop):
                self.add_to(&self.single[at, 0], sums)
        else:
            self.add_to(&self.to_end[start, 0], sums)
            self.add_to_blocks(start // BLOCK + 1, last // BLOCK, sums)
            self.add_to(&self.from_start[last, 0], sums)

    cdef inline void add_to_blocks(
        self, Py_ssize_t start, Py_ssize_t stop, const double* sums
    ) noexcept nogil:
        """An odd end takes its cell. An even one adds to the unused cell 0, to spare a branch."""
        start += self.n_blocks
        stop += self.n_blocks
        while start < stop:
            self.add_to(&self.blocks[start * (start & 1), 0], sums)
            self.add_to(&self.blocks[(stop - 1) * (stop & 1), 0], sums)
            start, stop = (start + 1) >> 1, stop >> 1

    cdef inline void add_to(self, double* totals, const double* sums) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.width):
            totals[i] += sums[i]


cdef inline void add_unit(double* moments, double weight, double loss, double best) noexcept nogil:
    moments[WEIGHT_LOSS] += weight * loss
    moments[LOSS_SQUARED] += loss * loss
    moments[WEIGHT_EXCESS] += weight * (loss - best)
    moments[EXCESS_SQUARED] += (loss - best) * (loss - best)


def add_row_moments(
    const Py_ssize_t[::1] nodes, const int32_t[:, ::1] spans, const int32_t[:, ::1] ranges,
    const double[::1] weights, const double[::1] losses, const double[::1] best_losses,
    RangeSums sums,
):
    """Add the moments where each row is a unit."""
    cdef Py_ssize_t i, node, row, at = 0
    cdef double[N_MOMENTS] moments
    cdef double weight
    with nogil:
        for i in range(nodes.shape[0]):
            node = nodes[i]
            moments[:] = [0, 0, 0, 0]
            for row in range(spans[node, 0], spans[node, 1]):
                weight = weights[row]
                add_unit(moments, weight, weight * losses[at], weight * best_losses[row])
                at += 1
            sums.add_to_range(ranges[node, 0], ranges[node, 1], moments)


cdef class GroupMoments:
    """Adds the moments where each group is a unit.

    A group's rows lie in many leaves, so its loss is followed from the root towards the largest
    tree: nodes must come in descending order of the ends of their ranges.
    """

    cdef RangeSums sums
    cdef const Py_ssize_t[::1] groups  # per row, numbered from 0
    cdef const double[::1] weights  # per row
    cdef double[::1] row_loss  # weighted, in the last node that the row was seen in
    # Per group:
    cdef double[::1] weight, best_loss
    cdef double[::1] loss, rounding  # their sum is the total of its rows' `row_loss`
    cdef Py_ssize_t[::1] added_from  # it is in the sums of this candidate and all later ones

    def __init__(self, groups, weights, best_losses, RangeSums sums):
        self.sums, self.groups, self.weights = sums, groups, weights
        self.row_loss = np.zeros(len(groups))
        self.weight = np.bincount(groups, weights)
        self.best_loss = np.bincount(groups, weights * best_losses)
        self.loss, self.rounding = np.zeros((2, len(self.weight)))
        self.added_from = np.full(len(self.weight), sums.size, np.intp)

    def visit(
        self, const Py_ssize_t[::1] nodes, const int32_t[:, ::1] spans,
        const int32_t[:, ::1] ranges, const double[::1] losses,
    ):
        cdef Py_ssize_t i, node, row, group, at = 0
        with nogil:
            for i in range(nodes.shape[0]):
                node = nodes[i]
                for row in range(spans[node, 0], spans[node, 1]):
                    group = self.groups[row]
                    self.add_down_to(group, ranges[node, 1])
                    self.change_loss(group, -self.row_loss[row])
                    self.row_loss[row] = self.weights[row] * losses[at]
                    self.change_loss(group, self.row_loss[row])
                    at += 1

    def finish(self):
        cdef Py_ssize_t group
        with nogil:
            for group in range(self.weight.shape[0]):
                self.add_down_to(group, 0)

    cdef inline void add_down_to(self, Py_ssize_t group, Py_ssize_t candidate) noexcept nogil:
        """The group's present loss holds from this candidate on, where it is not yet added."""
        cdef double[N_MOMENTS] moments = [0, 0, 0, 0]
        cdef double loss = self.loss[group] + self.rounding[group]
        add_unit(moments, self.weight[group], loss, self.best_loss[group])
        self.sums.add_to_range(candidate, self.added_from[group], moments)
        self.added_from[group] = candidate

    cdef inline void change_loss(self, Py_ssize_t group, double change) noexcept nogil:
        """Neumaier's summation, so that small losses survive the removal of a huge one."""
        cdef double before = self.loss[group], after = before + change
        if fabs(before) >= fabs(change):
            self.rounding[group] += (before - after) + change
        else:
            self.rounding[group] += (change - after) + before
        self.loss[group] = after
