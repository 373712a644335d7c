"""Depths and paths in a preorder tree."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

import numpy as np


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


def node_depths(const int32_t[::1] children_right, int32_t[::1] depths):
    """Fill in the depth of each node of a preorder tree."""
    cdef Py_ssize_t node
    depths[0] = 0
    for node in range(len(depths)):
        if children_right[node] >= 0:
            depths[node + 1] = depths[children_right[node]] = depths[node] + 1
