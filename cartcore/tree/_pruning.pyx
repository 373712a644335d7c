"""The per-node loops of pruning.

Nodes are in preorder, so `right` (each node's right child, -1 at a leaf) is a tree's whole shape:
a left child is node + 1, counting down visits children first, and counting up visits parents first.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, fmax, fmin
from libc.stdint cimport int32_t

cdef enum:
    NONE = -1
    BLOCK = 1024  # rows summed apart from the total, which keeps rounding below the tie tolerance


# A link is a split together with the splits under it that collapse when it does.
cdef struct Link:
    double strength  # gain per split: the alpha at which the link collapses
    double gain
    int32_t splits
    int32_t first, second  # its children in a skew heap, strongest on top


cdef inline int32_t merge_heaps(Link* links, int32_t one, int32_t other) noexcept nogil:
    cdef int32_t top
    cdef int32_t* slot = &top
    cdef Link* link
    while one != NONE and other != NONE:
        if links[one].strength < links[other].strength:
            one, other = other, one
        slot[0] = one
        link = &links[one]
        one = link.second
        link.second = link.first  # swapping sides at each step keeps merges at log n, amortised
        slot = &link.first
    slot[0] = other if one == NONE else one
    return top


def find_links(
    const int32_t[::1] right, const double[::1] gain, const double[::1] loss, double tolerance,
    int32_t[::1] heads, double[::1] strength, double[::1] slack,
):
    """List each link's top node, its strength, and how far rounding may have moved that.

    The outputs need room for every split. Returns the number of links.
    """
    # A subtree with s splits, the first of them numbered n in preorder, owns links[n:n + s].
    cdef int32_t n_splits = right.shape[0] // 2, split = n_splits, count = 0, node, heap, below
    cdef Link* links = <Link*>PyMem_Malloc((n_splits + 1) * sizeof(Link))
    cdef Link* link
    if links == NULL:
        raise MemoryError
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] == NONE:
                continue
            split -= 1
            heads[split] = node
            link = &links[split]
            link[0] = Link(gain[node], gain[node], 1, NONE, NONE)
            heap = merge_heaps(
                links,
                NONE if right[node + 1] == NONE else split + 1,
                NONE if right[right[node]] == NONE else split + (right[node] - node) // 2,
            )
            # A stronger link below cannot outlast this one, so it joins it.
            while heap != NONE and links[heap].strength >= link.strength:
                below = heap
                heap = merge_heaps(links, links[below].first, links[below].second)
                link.gain += links[below].gain
                link.splits += links[below].splits
                link.strength = link.gain / link.splits
                links[below].splits = 0
            link.first = heap  # all weaker, so each split tops the heap of its own subtree

        for split in range(n_splits):
            link = &links[split]
            if link.splits:
                heads[count] = heads[split]
                strength[count] = link.strength
                slack[count] = tolerance * fmax(loss[heads[split]], link.gain) / link.splits
                count += 1
    PyMem_Free(links)
    return count


def number_steps(const double[::1] strength, const double[::1] slack, int32_t[::1] steps):
    """Give ascending links one step while their ranges share a point. Step 0 is alpha = 0."""
    cdef Py_ssize_t link
    cdef int32_t step = 0
    cdef double ceiling = 0
    with nogil:
        for link in range(strength.shape[0]):
            if strength[link] - slack[link] > ceiling:
                step += 1
                ceiling = INFINITY
            ceiling = fmin(ceiling, strength[link] + slack[link])
            steps[link] = step


def cap_by_ancestors(const int32_t[::1] right, int32_t[::1] values):
    """Lower each node's value to the least on its path from the root."""
    cdef Py_ssize_t node
    with nogil:
        for node in range(right.shape[0]):
            if right[node] != NONE:
                values[node + 1] = min(values[node + 1], values[node])
                values[right[node]] = min(values[right[node]], values[node])


cdef inline Py_ssize_t majority(const double* fractions, Py_ssize_t n_classes) noexcept nogil:
    cdef Py_ssize_t label, best = 0
    for label in range(1, n_classes):
        if fractions[label] > fractions[best]:
            best = label
    return best


def training_errors(
    const int32_t[::1] right, const double[:, :, ::1] value, const double[::1] weight,
    double[::1] gain, double[::1] loss,
):
    """Add the weight that each node misclassifies to `loss`, and what its split saves to `gain`."""
    cdef Py_ssize_t node, output, label, best, side, child, n_classes = value.shape[2]
    cdef const double* fractions
    with nogil:
        for node in range(right.shape[0]):
            for output in range(value.shape[1]):
                best = majority(&value[node, output, 0], n_classes)
                for label in range(n_classes):
                    if label != best:
                        loss[node] += weight[node] * value[node, output, label]
                if right[node] == NONE:
                    continue
                # Taken child by child, the gain is exactly 0 where no prediction changes.
                for side in range(2):
                    child = right[node] if side else node + 1
                    fractions = &value[child, output, 0]
                    label = majority(fractions, n_classes)
                    gain[node] += weight[child] * (fractions[label] - fractions[best])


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


ctypedef fused target:
    double  # a number
    int32_t  # a class code, or -1 for a label that training never saw


def sum_row_losses(
    const int32_t[:, ::1] spans, const double[:, :, ::1] value, double scale,
    const target[:, ::1] y, const double[::1] weight, bint count_misses, double[:, ::1] sums,
):
    """Add each node's sum of weight * loss to sums[node, 0], and of weight * loss² to [node, 1].

    Rows are in the order of `group_rows`. A row's loss is summed over the outputs: squared error
    for numbers, which are first multiplied by `scale`; for classes 1 per miss if `count_misses`,
    or else the Brier score.
    """
    cdef Py_ssize_t node, start, size, row, output, label, best
    cdef Py_ssize_t n_classes = value.shape[2], unchecked_rows = 0
    cdef double losses[BLOCK]
    cdef double total, squares, norm, hit
    cdef const double* predicted
    for node in range(spans.shape[0]):
        start = spans[node, 0]
        while start < spans[node, 1]:
            size = min(<Py_ssize_t>BLOCK, spans[node, 1] - start)
            for row in range(size):
                losses[row] = 0
            for output in range(value.shape[1]):
                predicted = &value[node, output, 0]
                if target is double:
                    for row in range(size):
                        losses[row] += (scale * y[start + row, output] - scale * predicted[0]) ** 2
                elif count_misses:
                    best = majority(predicted, n_classes)
                    for row in range(size):
                        losses[row] += y[start + row, output] != best
                else:
                    norm = 0
                    for label in range(n_classes):
                        norm += predicted[label] ** 2
                    for row in range(size):
                        label = y[start + row, output]
                        hit = 0 if label == NONE else predicted[label]
                        losses[row] += (norm - hit ** 2) + (1 - hit) ** 2
            total = squares = 0
            for row in range(size):
                total += weight[start + row] * losses[row]
                squares += weight[start + row] * losses[row] ** 2
            sums[node, 0] += total
            sums[node, 1] += squares
            start += size
            unchecked_rows += size
            if unchecked_rows > BLOCK * BLOCK:  # a deep chain takes rows * depth steps
                PyErr_CheckSignals()
                unchecked_rows = 0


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
    const int32_t[::1] right, const double[:] loss, const int32_t[:, ::1] spans, double tolerance,
    int32_t[::1] kept,
):
    """Mark the splits that rows reach, but for those over two leaves that do better merged."""
    cdef Py_ssize_t node
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] != NONE and spans[node, 0] < spans[node, 1]:
                kept[node] = kept[node + 1] or kept[right[node]] or not (
                    loss[node] < (loss[node + 1] + loss[right[node]]) * (1 - tolerance)
                )


def sum_over_leaves(
    const int32_t[::1] right, const int32_t[::1] steps, const double[:, ::1] sums,
    double[:, ::1] table,
):
    """Total the two `sums` over the leaves of each step's subtree, into the second half of `table`.

    A node is a leaf from its own step until its parent's. `table` is a zeroed segment tree over
    the steps: it only adds, where a running total would lose small losses next to large ones.
    """
    cdef Py_ssize_t node, cell, n_steps = table.shape[0] // 2
    with nogil:
        add_to_range(table, n_steps + steps[0], 2 * n_steps, &sums[0, 0])
        for node in range(right.shape[0]):
            if right[node] != NONE:
                cell = n_steps + steps[node]
                add_to_range(table, n_steps + steps[node + 1], cell, &sums[node + 1, 0])
                add_to_range(table, n_steps + steps[right[node]], cell, &sums[right[node], 0])
        for cell in range(2, 2 * n_steps):
            add_pair(&table[cell, 0], &table[cell // 2, 0])


cdef inline void add_to_range(
    double[:, ::1] table, Py_ssize_t start, Py_ssize_t stop, const double* pair
) noexcept nogil:
    if pair[0] == 0:  # most nodes of a large tree get no held-out row
        return
    while start < stop:
        if start & 1:
            add_pair(&table[start, 0], pair)
        if stop & 1:
            add_pair(&table[stop - 1, 0], pair)
        start, stop = (start + 1) >> 1, stop >> 1


cdef inline void add_pair(double* total, const double* pair) noexcept nogil:
    total[0] += pair[0]
    total[1] += pair[1]
