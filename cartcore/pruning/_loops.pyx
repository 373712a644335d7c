"""The loops of pruning: choosing subtrees, and scoring nodes and whole paths on held-out rows.

Nodes are in preorder, so `right` (each node's right child) is a tree's whole shape: a left child is
node + 1, counting down visits children first, and counting up visits parents first.

Held-out rows are sorted by leaf, so a node's rows are a span: from spans[node, 0] up to
spans[node, 1]. `losses` lists the spans of the given `nodes` one after another, with each row's
loss summed over the outputs.

The candidates on a path are numbered from the largest tree to the root. A node is a leaf of those
from ranges[node, 0] up to ranges[node, 1].
"""

from libc.math cimport INFINITY, fmax, fmin
from libc.stdint cimport int32_t

from cartcore._core.arena cimport address_of
from cartcore._criteria.criterion cimport Definition
from cartcore.tree._forks cimport NO_CHILD

import numpy as np

cdef enum:
    NO_LINK = -1  # an empty heap
    UNSEEN = -1  # the code of a label that training never saw
    ROWS_PER_SUM = 1024  # summed apart from the total, which keeps rounding below the tie tolerance
    BLOCK = 64  # of candidates, in RangeSums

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
    while one != NO_LINK and other != NO_LINK:
        if links[one].strength < links[other].strength:
            one, other = other, one
        slot[0] = one
        link = &links[one]
        one = link.second
        link.second = link.first  # swapping sides at each step keeps merges at log n, amortised
        slot = &link.first
    slot[0] = other if one == NO_LINK else one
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
    memory = np.empty((n_splits + 1) * sizeof(Link), np.uint8)
    cdef Link* links = <Link*>address_of(memory)
    cdef Link* link
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] == NO_CHILD:
                continue
            split -= 1
            heads[split] = node
            link = &links[split]
            link[0] = Link(gain[node], gain[node], 1, NO_LINK, NO_LINK)
            heap = merge_heaps(
                links,
                NO_LINK if right[node + 1] == NO_CHILD else split + 1,
                NO_LINK if right[right[node]] == NO_CHILD else split + (right[node] - node) // 2,
            )
            # A stronger link below cannot outlast this one, so it joins it.
            while heap != NO_LINK and links[heap].strength >= link.strength:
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
            if right[node] != NO_CHILD:
                values[node + 1] = min(values[node + 1], values[node])
                values[right[node]] = min(values[right[node]], values[node])


def average_children(const int32_t[::1] right, double[:, :] value):
    """Give each split the plain average of its two children's values, from the leaves up."""
    cdef Py_ssize_t node, output
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] != NO_CHILD:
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
            if right[node] != NO_CHILD:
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
            if right[node] != NO_CHILD and n_rows[node]:
                kept[node] = kept[node + 1] or kept[right[node]] or not (
                    loss[node] < (loss[node + 1] + loss[right[node]]) * (1 - tolerance)
                )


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


def add_shrunk_leaves(
    const int32_t[::1] right, const double[::1] weight, const double[:, ::1] value,
    Py_ssize_t max_depth, const double[::1] strengths, double least_ratio,
    const Py_ssize_t[::1] rows, const Py_ssize_t[::1] leaves, double[:, :, ::1] totals,
):
    """Add to totals[row, column, i] the value of leaves[row] under strengths[i], for these rows.

    A split has no effect under a strength of which it weighs less than `least_ratio`.
    The rows come in the order of their leaves, so each starts from the path of the one before.
    """
    cdef Py_ssize_t n_columns = value.shape[1], n_strengths = strengths.shape[0]
    cdef Py_ssize_t size = n_columns * n_strengths
    cdef double[:, ::1] shrunk = np.empty((max_depth + 1, size))  # of the nodes on the path
    cdef Py_ssize_t[::1] path = np.empty(max_depth + 1, np.intp)
    cdef Py_ssize_t[::1] ends = np.empty(max_depth + 1, np.intp)  # of their subtrees
    cdef double[::1] factors = np.empty(n_strengths)
    cdef Py_ssize_t at, leaf, node, child, column, i, depth = 0
    cdef double step
    cdef double* sums
    path[0], ends[0] = 0, right.shape[0]
    for i in range(size):
        shrunk[0, i] = value[0, i // n_strengths]
    with nogil:
        for at in range(rows.shape[0]):
            leaf = leaves[rows[at]]
            while leaf >= ends[depth]:
                depth -= 1
            node = path[depth]
            while node != leaf:
                child = right[node] if leaf >= right[node] else node + 1
                path[depth + 1] = child
                ends[depth + 1] = ends[depth] if leaf >= right[node] else right[node]
                for i in range(n_strengths):
                    factors[i] = weight[node] / (weight[node] + strengths[i])
                    factors[i] *= weight[node] >= least_ratio * strengths[i]
                for column in range(n_columns):
                    step = value[child, column] - value[node, column]
                    sums = &shrunk[depth, column * n_strengths]
                    for i in range(n_strengths):
                        sums[size + i] = sums[i] + factors[i] * step
                node, depth = child, depth + 1
            sums = &totals[rows[at], 0, 0]
            for i in range(size):
                sums[i] += shrunk[depth, i]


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
                    hit = 0 if label == UNSEEN else value[node, output, label]
                    losses[at + row - start] += (norm - hit ** 2) + (1 - hit) ** 2
            at += spans[node, 1] - start


cdef inline double cost_of(
    const double[:, ::1] costs, Py_ssize_t label, Py_ssize_t predicted
) noexcept nogil:
    if costs is None or label == UNSEEN:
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
                stop = min(start + ROWS_PER_SUM, spans[nodes[i], 1])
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
                if right[node] == NO_CHILD:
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
            if right[node] != NO_CHILD:
                spans[node, 1] = spans[right[node], 1]


# A standard error needs sums over independent units, which are rows or groups. A unit has a weight
# W, a weighted loss L, and an excess E of L over that under the best candidate.
cdef enum:
    WEIGHT_LOSS
    LOSS_SQUARED
    WEIGHT_EXCESS
    EXCESS_SQUARED
    N_MOMENTS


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
        """Knuth's two-sum keeps the rounding, so small losses survive the removal of a huge one."""
        cdef double before = self.loss[group], after = before + change
        cdef double added = after - before
        self.rounding[group] += (before - (after - added)) + (change - added)
        self.loss[group] = after
