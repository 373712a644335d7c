"""A tree's nodes in preorder, to forks and back. _forks.pxd has the layout."""

cimport cython
from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from cartcore._core.arena cimport address_of
from cartcore._core.compiler cimport trailing_zeros
from cartcore._core.node cimport is_missing

import numpy as np

cdef object BYTE = np.dtype("u1"), INT = np.dtype("i4")

# A node that a walk in preorder has yet to reach.
cdef struct Waiting:
    uint32_t place
    uint32_t depth


@cython.final
cdef class Forks:
    """The arguments are trusted. `Outline` in packing.py describes them."""

    def __init__(
        self, const int32_t[::1] feature, const double[::1] number, flags,
        const int32_t[::1] n_listed, const int32_t[::1] levels, values, positions,
        const int32_t[::1] counts,
    ):
        cdef Py_ssize_t i, n = len(feature), n_listing = 0
        self.flags, self.values, self.positions, self.rights = flags, values, positions, []
        self.node_count, self.n_categorical, self.n_levels = n, len(n_listed), len(levels)
        if len(values):
            self.lists.values, self.largest = <double*>address_of(values), abs(values).max()
        if len(positions):
            self.lists.positions = <int32_t*>address_of(positions)
        cdef const int32_t* listed = &levels[0] if len(levels) else NULL
        for i in range(len(n_listed)):
            n_listing += 1 + n_listed[i] if needs_listing(listed, n_listed[i]) else 0
            listed += n_listed[i]
        self.memory = np.empty((n + 3) * sizeof(Fork) + n_listing * sizeof(int32_t), BYTE)
        cdef Fork* forks = <Fork*>((<size_t>address_of(self.memory) + 31) & ~(<size_t>31))
        self.each = forks
        cdef const uint8_t[::1] flag = flags
        cdef int32_t[::1] places = np.empty(n, INT)
        stack = np.empty(n + 3, INT)
        cdef Waiting* waiting = <Waiting*>address_of(stack)
        with nogil:
            write_forks(self, forks, feature, number, flag, counts, places, waiting)
            if len(n_listed):
                write_levels(forks, number, flag, n_listed, listed - len(levels), places)

    def preorder(self):
        """Each node's right child, feature and number; then `n_listed` and `levels`."""
        cdef Py_ssize_t node, place, is_leaf, n = self.node_count, n_lists = 0, n_levels = 0
        arrays = (
            np.empty(n, INT), np.empty(n, INT), np.empty(n), np.empty(self.n_categorical, INT),
            np.empty(self.n_levels + 1, INT),
        )
        cdef int32_t[::1] right, feature, n_listed, levels, places = self.places()
        cdef double[::1] number
        cdef int32_t[::1] node_at = np.empty(n + 1, INT)
        cdef const uint8_t[::1] flag = self.flags
        cdef Test plain, flipped
        cdef const Fork* fork
        right, feature, number, n_listed, levels = arrays
        with nogil:
            for node in range(n):
                node_at[places[node]] = node
            for node in range(n):  # as in write_forks(), a branch on leaves would often be missed
                fork = &self.each[places[node]]
                is_leaf, place = fork.jump < 0, places[node] + fork.jump + 1
                right[node] = node_at[place - (flag[node] & MISSING_LEFT)] | -is_leaf
                feature[node] = feature_of(fork) - is_leaf
                plain, flipped.threshold = fork.test, next_double(-fork.test.threshold, -1)
                plain.mask ^= (plain.mask ^ flipped.mask) & -<int64_t>(flag[node] & MISSING_LEFT)
                number[node] = plain.threshold
                if fork.source >> CATEGORICAL_BIT:
                    number[node], n_listed[n_lists] = NAN, read_levels(fork, &levels[n_levels])
                    n_lists, n_levels = n_lists + 1, n_levels + n_listed[n_lists]
        return (*arrays[:4], arrays[4][:n_levels])

    def right_children(self):
        """For each pair of forks, the right one's number; 1 for the root's pair. They are kept."""
        if not self.rights:  # a list, so that no thread frees what another has made
            right = self.preorder()[0]
            self.rights.append(np.append(np.int32(1), right.compress(right != NO_CHILD)))
        return self.rights[0]

    def places(self):
        """Where each node's fork lies."""
        result = np.empty(self.node_count, INT)
        cdef int32_t[::1] places = result, waiting = np.zeros(self.depth + 2, INT)
        cdef const uint8_t[::1] flag = self.flags
        cdef Py_ssize_t node, first, top = 0
        for node in range(self.node_count):
            places[node] = waiting[top]
            first = places[node] + self.each[places[node]].jump
            waiting[top] = first + 1 - (flag[node] & MISSING_LEFT)
            waiting[top + 1] = first + (flag[node] & MISSING_LEFT)
            top += 2 * (self.each[places[node]].jump >= 0) - 1
        return result

    def leaf_values(self, const double[::1] codes, Py_ssize_t width):
        """(codes, width): the values that they stand for."""
        if width == 1:
            return np.array(codes)[:, None]
        result = np.zeros((len(codes), width))
        cdef double[:, ::1] values = result
        cdef Py_ssize_t leaf
        with nogil:
            for leaf in range(len(codes)):
                add_leaf(codes[leaf], &self.lists, width, 1, &values[leaf, 0])
        return result


cdef void write_forks(
    Forks tree, Fork* forks, const int32_t[::1] feature, const double[::1] number,
    const uint8_t[::1] flags, const int32_t[::1] counts, int32_t[::1] places, Waiting* waiting,
) noexcept nogil:
    """Splits and leaves come in no order that a processor foresees, so nothing here branches."""
    cdef int64_t node, is_split, flip, place, depth, is_right = 0, first = 2, n_leaves = 0
    cdef int64_t deepest = 0, steps = 0, n_rows = 0, count, top = 0
    cdef Test plain, flipped, leaf
    cdef double largest = tree.largest
    waiting[0], forks[1] = Waiting(0, 0), Fork(Test(code=0), -1, 0)
    for node in range(len(feature)):
        place, depth = waiting[top].place, waiting[top].depth
        is_split, flip = feature[node] >= 0, flags[node] & MISSING_LEFT
        # x > s exactly when -x <= -(the next double after s). After infinity comes a NaN.
        plain.threshold, flipped.threshold = number[node], -next_double(number[node] + 0.0, 1)
        forks[place].test.mask = plain.mask ^ ((plain.mask ^ flipped.mask) & -flip)
        forks[place].jump = (first - place) | (is_split - 1)
        forks[place].source = is_right + ((source_of(feature[node]) + flip - is_right) & -is_split)
        waiting[top] = Waiting(first + 1 - flip, depth + 1)
        waiting[top + 1] = Waiting(first + flip, depth + 1)
        places[node], top, first = place, top + 2 * is_split - 1, first + 2 * is_split
        is_right, count = 1 - is_split, counts[n_leaves] & (is_split - 1)
        leaf.mask, n_leaves = plain.mask & (is_split - 1), n_leaves + 1 - is_split
        deepest, steps, n_rows = max(deepest, depth), steps + depth * count, n_rows + count
        largest = max(largest, fabs(leaf.code))
    tree.depth, tree.mean_depth, tree.largest = deepest, <double>steps / n_rows, largest


cdef inline double next_double(double x, int64_t direction) noexcept nogil:
    cdef Test test = Test(threshold=x)
    test.mask += direction * (1 | (<int64_t>test.mask >> 63))
    return test.threshold


cdef inline bint needs_listing(const int32_t* levels, Py_ssize_t n) noexcept nogil:
    return n > 0 and levels[n - 1] + 1 >= LAST_BIT


cdef void write_levels(
    Fork* forks, const double[::1] number, const uint8_t[::1] flags, const int32_t[::1] n_listed,
    const int32_t* levels, const int32_t[::1] places,
) noexcept nogil:
    """Make the categorical splits ask for their levels. The listings follow the last fork."""
    cdef int32_t* listing = <int32_t*>(forks + len(places) + 1)
    cdef Py_ssize_t node, i, n, n_lists = 0
    cdef bint listed_go_first
    cdef Fork* fork
    for node in range(len(places)):
        if not is_missing(number[node]):
            continue
        fork, n, n_lists = &forks[places[node]], n_listed[n_lists], n_lists + 1
        listed_go_first = (flags[node] & LEVELS_LEFT != 0) != (flags[node] & MISSING_LEFT != 0)
        fork.source = source_of(feature_of(fork)) | 1 << CATEGORICAL_BIT
        if needs_listing(levels, n):
            fork.source |= HAS_LISTING | listed_go_first
            fork.test.listing, listing[0] = listing, n
            memcpy(listing + 1, levels, n * sizeof(int32_t))
            listing += 1 + n
        else:
            fork.test.mask = -<int64_t>listed_go_first
            for i in range(n):
                fork.test.mask ^= (<uint64_t>2) << levels[i]
        levels += n


cdef Py_ssize_t read_levels(const Fork* fork, int32_t* levels) noexcept nogil:
    """Write the levels that a fork lists, and return their number."""
    if fork.source & HAS_LISTING:
        memcpy(levels, fork.test.listing + 1, fork.test.listing[0] * sizeof(int32_t))
        return fork.test.listing[0]
    cdef uint64_t listed = (fork.test.mask ^ -(fork.test.mask & 1)) >> 1
    cdef Py_ssize_t n = 0
    while listed:
        levels[n], n, listed = trailing_zeros(listed), n + 1, listed & (listed - 1)
    return n
