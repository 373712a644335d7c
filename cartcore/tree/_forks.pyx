"""The nodes of one tree or of many, packed for prediction. _forks.pxd has the layout."""

from libc.math cimport INFINITY, NAN, nextafter
from libc.stdint cimport int64_t, uint8_t

from cartcore._core.arena cimport address_of
from cartcore._core.node cimport is_missing

import numpy as np

cdef uint64_t NAN_BITS = 0x7FF8000000000000ULL


cdef class Forks:
    """The trees must have the same features."""

    def __init__(self, trees):
        self.n_features = trees[0].n_features
        self.depth = max([tree.max_depth for tree in trees])
        cdef int32_t[::1] place_of_feature = np.zeros(self.n_features, np.int32)
        cdef const int32_t[::1] feature, n_rows
        cdef Py_ssize_t node, at, n_steps
        for tree in trees:
            feature, n_rows, n_steps = tree.feature, tree.n_node_samples, 0
            for node in range(len(feature)):
                if feature[node] >= 0:
                    place_of_feature[feature[node]] = True
                    n_steps += n_rows[node]
            self.mean_depth += <double>n_steps / n_rows[0] / len(trees)
        self.used = np.flatnonzero(place_of_feature).astype(np.int32)
        np.asarray(place_of_feature)[self.used] = np.arange(len(self.used))

        # A spare fork after each root keeps siblings in one cache line.
        self.roots = np.cumsum([0] + [tree.node_count + 1 for tree in trees], dtype=np.intp)
        self.mean_size = self.roots[len(trees)] // len(trees)
        memory = np.empty((self.roots[len(trees)] + 2) * sizeof(Fork), np.uint8)
        cdef Fork* forks = <Fork*>((<size_t>address_of(memory) + 31) & ~(<size_t>31))
        self.each, self.owners = forks, [memory]
        for at, tree in enumerate(trees):
            self.pack(tree, place_of_feature, forks + self.roots[at])

    cdef int pack(self, tree, const int32_t[::1] place_of_feature, Fork* forks) except -1:
        cdef const int32_t[::1] right = tree.children_right, feature = tree.feature
        cdef const int32_t[::1] place = place_nodes(tree), levels = tree.levels
        cdef const double[::1] threshold = tree.threshold
        cdef const double[:, ::1] value = tree.value.reshape(len(right), -1)
        cdef const uint8_t[::1] missing_left = tree.missing_go_to_left
        cdef const uint8_t[::1] levels_left = tree.levels_go_left
        cdef const int64_t[::1] offsets = tree.level_offsets
        cdef int32_t* listing = NULL
        if len(levels) and tree.levels.max() + 1 >= LAST_BIT:  # a count for each list, at most
            self.owners.append(np.empty(len(levels) + min(len(levels), len(right)), np.int32))
            listing = <int32_t*>address_of(self.owners[len(self.owners) - 1])
        cdef Py_ssize_t node
        cdef bint left_is_second
        cdef Fork* fork

        for node in range(len(right)):
            fork = &forks[place[node]]
            if right[node] < 0:
                fork.jump, fork.source = -1, 0
                fork.test.leaf = describe_leaf(node, &value[node, 0], value.shape[1])
                continue
            left_is_second = missing_left[node]
            fork.jump = place[node + 1] - left_is_second - place[node]
            fork.source = 2 * place_of_feature[feature[node]]
            if is_missing(threshold[node]):
                self.has_levels = True
                listing = list_levels(
                    fork, levels, offsets[node], offsets[node + 1],
                    levels_left[node] != left_is_second, listing,
                )
            elif left_is_second:  # x > s exactly when -x <= -(the next double after s)
                fork.source += 1
                fork.test.threshold = NAN  # nothing is above infinity
                if threshold[node] < INFINITY:
                    fork.test.threshold = -nextafter(threshold[node], INFINITY)
            else:
                fork.test.threshold = threshold[node]
        return 0


cdef object place_nodes(tree):
    """Where each node's fork lies, counted from the root's."""
    cdef const int32_t[::1] right = tree.children_right
    cdef const uint8_t[::1] missing_left = tree.missing_go_to_left
    places = np.zeros(len(right), np.int32)
    cdef int32_t[::1] place = places
    cdef Py_ssize_t node, n_placed = 2
    for node in range(len(right)):
        if right[node] >= 0:
            place[node + 1] = n_placed + missing_left[node]
            place[right[node]] = n_placed + 1 - missing_left[node]
            n_placed += 2
    return places


cdef uint64_t describe_leaf(uint64_t number, const double* values, Py_ssize_t n) noexcept:
    """Most leaves of a fully grown classifier hold one class, so that a forest need add only 1."""
    cdef Py_ssize_t k, n_nonzero = 0, last = 0
    for k in range(n):
        n_nonzero += values[k] != 0
        last = k if values[k] != 0 else last
    if 1 < n < 0xFFFF and n_nonzero == 1 and values[last] == 1:
        return NAN_BITS | (<uint64_t>(last + 1) << 32) | number
    return NAN_BITS | number


cdef int32_t* list_levels(
    Fork* fork, const int32_t[::1] levels, int64_t start, int64_t stop, bint listed_go_first,
    int32_t* listing,
) noexcept:
    """Make the fork ask for levels[start:stop]. Returns the end of what it wrote at `listing`."""
    cdef int64_t i
    fork.source |= 1 << CATEGORICAL_BIT
    if start < stop and levels[stop - 1] + 1 >= LAST_BIT:
        fork.source |= HAS_LISTING | listed_go_first
        fork.test.listing, listing[0] = listing, stop - start
        for i in range(start, stop):
            listing[1 + i - start] = levels[i]
        return listing + 1 + stop - start
    fork.test.mask = 0
    for i in range(start, stop):
        fork.test.mask |= (<uint64_t>2) << levels[i]
    if listed_go_first:
        fork.test.mask = ~fork.test.mask
    return listing
