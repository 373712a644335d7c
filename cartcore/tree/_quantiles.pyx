"""Quantiles of the training targets in a row's leaves, with no sort.

Each target's share is added up at its rank, and at its block of ranks. There are about as many
blocks as ranks in one, so finding a quantile takes the square root of the targets' number.
"""

from libc.stdint cimport int32_t, int64_t

import numpy as np


def find_ranks(
    const int64_t[:, ::1] nodes, const int64_t[::1] bounds, const int32_t[::1] members,
    const double[::1] weights, const double[::1] levels, int32_t[:, ::1] ranks,
):
    """Write the rank of each row's quantile at each level. `nodes` has its leaf in each tree.

    A node's ranks are members[bounds[node]:bounds[node + 1]]. They share 1 by their weights.
    """
    cdef Py_ssize_t row, tree, at, start, stop, shift = len(weights).bit_length() // 2
    cdef double[::1] by_block = np.zeros((len(weights) >> shift) + 1)
    cdef double[::1] by_rank = np.zeros(len(by_block) << shift)
    cdef double total, weight, wanted
    with nogil:
        for row in range(nodes.shape[0]):
            total = 0
            for tree in range(nodes.shape[1]):
                start, stop, weight = bounds[nodes[row, tree]], bounds[nodes[row, tree] + 1], 0
                total += start < stop
                for at in range(start, stop):
                    weight += weights[members[at]]
                for at in range(start, stop):
                    by_rank[members[at]] += weights[members[at]] / weight
                    by_block[members[at] >> shift] += weights[members[at]] / weight
            for at in range(levels.shape[0]):
                wanted = levels[at] * total * (1 - 1e-12)  # rounding must not miss an exact share
                start = first_to_reach(&by_block[0], by_block.shape[0], &wanted) << shift
                ranks[row, at] = start + first_to_reach(&by_rank[start], 1 << shift, &wanted)
            by_block[:] = 0
            for tree in range(nodes.shape[1]):
                for at in range(bounds[nodes[row, tree]], bounds[nodes[row, tree] + 1]):
                    by_rank[members[at]] = 0


cdef Py_ssize_t first_to_reach(const double* shares, Py_ssize_t n, double* wanted) noexcept nogil:
    """The first positive share that brings the total to `wanted`, or else the last positive one.

    The shares before it are taken from `wanted`.
    """
    cdef Py_ssize_t at, last = 0
    for at in range(n):
        if shares[at] > 0:
            if shares[at] >= wanted[0]:
                return at
            wanted[0], last = wanted[0] - shares[at], at
    wanted[0] += shares[last]
    return last
