"""The loops of shrinkage. Nodes are in preorder, so a parent comes before its children."""

from libc.stdint cimport int32_t


cdef inline bint is_child(const int32_t[::1] right, int32_t parent, int32_t node) noexcept nogil:
    return right[parent] >= 0 and (node == parent + 1 or node == right[parent])


def find_parents(const int32_t[::1] right, const int32_t[::1] nodes, int32_t[::1] parents):
    """For ascending nodes that include their ancestors, the position of each one's parent.

    `right` is each node's right child. The root's parent is itself.
    """
    cdef Py_ssize_t at, above
    with nogil:
        parents[0] = 0
        for at in range(1, nodes.shape[0]):
            # The parent is the node before, or an ancestor of it. No node is climbed past twice.
            above = at - 1
            while not is_child(right, nodes[above], nodes[at]):
                above = parents[above]
            parents[at] = above


def sum_steps(
    const int32_t[::1] parents, const double[::1] factors, const double[:, ::1] values,
    double[:, ::1] sums,
):
    """Total the steps from the root's values to each node's, each times its parent's factor."""
    cdef Py_ssize_t node, parent, column
    with nogil:
        sums[0, :] = 0
        for node in range(1, parents.shape[0]):
            parent = parents[node]
            for column in range(values.shape[1]):
                sums[node, column] = sums[parent, column]
                if values[node, column] != values[parent, column]:  # both may be infinite
                    sums[node, column] += factors[parent] * (
                        values[node, column] - values[parent, column]
                    )
