"""What nodes lose on rows, and the loops of reduced-error pruning.

`right` is a tree's shape, as in _links.pyx. Held-out rows are sorted by leaf, so a node's rows are
a span: from spans[node, 0] up to spans[node, 1]. The functions that fill `losses` list the spans of
the given nodes one after another, and sum each row's loss over the outputs.
"""

from libc.math cimport fmax
from libc.stdint cimport int32_t

from cartcore._criteria.criterion cimport Definition


cdef enum:
    NONE = -1  # the child of a leaf, and the code of a label that training never saw
    BLOCK = 1024  # rows summed apart from the total, which keeps rounding below the tie tolerance


def number_losses(
    const Py_ssize_t[::1] nodes, const int32_t[:, ::1] spans, const double[:, ::1] y,
    const double[:, :, ::1] value, double scale, Definition loss, double[::1] losses,
):
    """The loss of each node's value. Targets and values are first multiplied by `scale`."""
    cdef Py_ssize_t i, node, row, output, at = 0
    cdef double total
    with nogil:
        for i in range(nodes.shape[0]):
            node = nodes[i]
            for row in range(spans[node, 0], spans[node, 1]):
                total = 0
                for output in range(y.shape[1]):
                    total += loss.criterion.row_loss(
                        scale * y[row, output], scale * value[node, output, 0]
                    )
                losses[at] = total
                at += 1


def brier_losses(
    const Py_ssize_t[::1] nodes, const int32_t[:, ::1] spans, const int32_t[:, ::1] y,
    const double[:, :, ::1] value, double[::1] losses,
):
    """The squared distance from each node's shares to the row's one-hot class. Adds to `losses`."""
    cdef Py_ssize_t i, node, row, output, label, start, at = 0
    cdef double norm, hit
    with nogil:
        for i in range(nodes.shape[0]):
            node = nodes[i]
            start = spans[node, 0]
            for output in range(y.shape[1]):
                norm = 0
                for label in range(value.shape[2]):
                    norm += value[node, output, label] ** 2
                for row in range(start, spans[node, 1]):
                    label = y[row, output]
                    hit = 0 if label == NONE else value[node, output, label]
                    losses[at + row - start] += (norm - hit ** 2) + (1 - hit) ** 2
            at += spans[node, 1] - start


cdef inline double cost_of(
    const double[:, ::1] costs, Py_ssize_t label, Py_ssize_t predicted
) noexcept nogil:
    if costs is None or label == NONE:
        return label != predicted
    return costs[label, predicted]


def mistake_losses(
    const Py_ssize_t[::1] nodes, const int32_t[:, ::1] spans, const int32_t[:, ::1] y,
    const Py_ssize_t[:, ::1] predicted, const double[:, ::1] costs, double scale,
    double[::1] losses,
):
    """The cost of each node's class, times `scale`. Without `costs`, a mistake costs 1."""
    cdef Py_ssize_t i, node, row, output, at = 0
    cdef double total
    with nogil:
        for i in range(nodes.shape[0]):
            node = nodes[i]
            for row in range(spans[node, 0], spans[node, 1]):
                total = 0
                for output in range(y.shape[1]):
                    total += cost_of(costs, y[row, output], predicted[node, output])
                losses[at] = scale * total
                at += 1


def sum_by_node(
    const Py_ssize_t[::1] nodes, const int32_t[:, ::1] spans, const double[::1] weights,
    const double[::1] losses, double[:] sums,
):
    """Add the weighted total of the losses of nodes[i] to sums[i]."""
    cdef Py_ssize_t i, row, start, stop, at = 0
    cdef double total
    with nogil:
        for i in range(nodes.shape[0]):
            start = spans[nodes[i], 0]
            while start < spans[nodes[i], 1]:
                stop = min(start + BLOCK, spans[nodes[i], 1])
                total = 0
                for row in range(start, stop):
                    total += weights[row] * losses[at]
                    at += 1
                sums[i] += total
                start = stop


def training_errors(
    const int32_t[::1] right, const double[:, :, ::1] value, const double[::1] weight,
    const Py_ssize_t[:, ::1] predicted, const double[:, ::1] costs,
    double[::1] gain, double[::1] loss,
):
    """Add the cost of each node's mistakes to `loss`, and what its split saves to `gain`."""
    cdef Py_ssize_t node, output, label, own, side, child
    cdef double saved
    with nogil:
        for node in range(right.shape[0]):
            for output in range(value.shape[1]):
                own = predicted[node, output]
                for label in range(value.shape[2]):
                    loss[node] += (
                        weight[node] * value[node, output, label] * cost_of(costs, label, own)
                    )
                if right[node] == NONE:
                    continue
                # Taken child by child, the gain is exactly 0 where no prediction changes.
                for side in range(2):
                    child = right[node] if side else node + 1
                    saved = 0
                    for label in range(value.shape[2]):
                        saved += value[child, output, label] * (
                            cost_of(costs, label, own)
                            - cost_of(costs, label, predicted[child, output])
                        )
                    gain[node] += weight[child] * fmax(saved, 0)


def group_rows(
    const int32_t[::1] right, const Py_ssize_t[::1] leaves,
    int32_t[::1] order, int32_t[:, ::1] spans,
):
    """Sort rows by leaf, so that order[spans[node, 0]:spans[node, 1]] are those that reach a node.

    `spans` must hold zeros.
    """
    cdef Py_ssize_t row, node
    cdef int32_t start = 0
    with nogil:
        for row in range(leaves.shape[0]):
            spans[leaves[row], 0] += 1
        for node in range(right.shape[0]):
            spans[node, 0], spans[node, 1], start = start, start, start + spans[node, 0]
        for row in range(leaves.shape[0]):
            order[spans[leaves[row], 1]] = row
            spans[leaves[row], 1] += 1
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] != NONE:
                spans[node, 1] = spans[right[node], 1]


def average_children(const int32_t[::1] right, double[:, :] value):
    """Give each split the plain average of its two children's values, from the leaves up."""
    cdef Py_ssize_t node, output
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] != NONE:
                for output in range(value.shape[1]):
                    value[node, output] = (
                        value[node + 1, output] / 2 + value[right[node], output] / 2
                    )


def keep_better_subtrees(
    const int32_t[::1] right, double[:] loss, double tolerance, int32_t[::1] kept
):
    """Mark the splits whose best subtree beats a leaf. `loss` becomes that subtree's."""
    cdef Py_ssize_t node
    cdef double below
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] != NONE:
                below = loss[node + 1] + loss[right[node]]
                if below < loss[node] * (1 - tolerance):
                    loss[node], kept[node] = below, True


def keep_unmerged_leaves(
    const int32_t[::1] right, const double[:] loss, const int32_t[::1] n_rows, double tolerance,
    int32_t[::1] kept,
):
    """Mark the splits that rows reach, but for those over two leaves that do better merged."""
    cdef Py_ssize_t node
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] != NONE and n_rows[node]:
                kept[node] = kept[node + 1] or kept[right[node]] or not (
                    loss[node] < (loss[node + 1] + loss[right[node]]) * (1 - tolerance)
                )
