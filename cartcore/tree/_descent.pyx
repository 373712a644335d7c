"""Rows down trees. The nodes are packed as forks, whose layout is in _descent.pxd, and many rows go
down side by side, so that their waits for memory overlap.
"""

from libc.math cimport INFINITY, NAN, nextafter
from libc.stdint cimport int64_t, uint8_t

from cartcore._core.arena cimport address_of
from cartcore._core.compiler cimport prefetch

import numpy as np

cdef uint64_t NAN_BITS = 0x7FF8000000000000ULL


cdef class Forks:
    """The trees must have the same features."""

    def __init__(self, trees):
        self.n_features = trees[0].n_features
        cdef int32_t[::1] place_of_feature = np.zeros(self.n_features, np.int32)
        cdef const int32_t[::1] feature, n_rows
        cdef Py_ssize_t node, at, n_steps
        cdef double mean_depth = 0
        for tree in trees:
            feature, n_rows, n_steps = tree.feature, tree.n_node_samples, 0
            for node in range(len(feature)):
                if feature[node] >= 0:
                    place_of_feature[feature[node]] = True
                    n_steps += n_rows[node]
            mean_depth += <double>n_steps / n_rows[0] / len(trees)
        self.steps_per_row = <Py_ssize_t>(len(trees) * (1 + mean_depth))
        self.used = np.flatnonzero(place_of_feature).astype(np.int32)
        np.asarray(place_of_feature)[self.used] = np.arange(len(self.used))

        # A spare fork after each root keeps siblings in one cache line.
        self.roots = np.cumsum([0] + [tree.node_count + 1 for tree in trees], dtype=np.intp)
        memory = np.empty((self.roots[len(trees)] + 2) * sizeof(Fork), np.uint8)
        cdef Fork* forks = <Fork*>((<size_t>address_of(memory) + 31) & ~(<size_t>31))
        self.each, self.owners = forks, [memory]
        for at, tree in enumerate(trees):
            self.pack(tree, place_of_feature, forks + self.roots[at])
        depth = max([tree.max_depth for tree in trees])
        self.pace = choose_pace(depth, mean_depth, self.roots[len(trees)] // len(trees))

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
            if right[node] == NO_CHILD:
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
        if right[node] != NO_CHILD:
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


cdef enum:
    SHALLOW = 12  # in a tree no deeper than this, all rows take the same number of steps
    CACHED_FORKS = 1 << 15  # a tree of more forks does not stay in the cache
    FIRST_PERCENT = 85  # of the mean depth: the steps before the first check
    MOST_FIRST_STEPS = 20
    LEAST_LATER_STEPS = 3
    MOST_LATER_STEPS = 16
    DEPTH_PER_LATER_STEP = 12  # later checks lie a step further apart for so much mean depth


cdef Pace choose_pace(Py_ssize_t depth, double mean_depth, Py_ssize_t n_forks) noexcept:
    """A row that has reached its leaf steps on the spot, until a check takes it out of the batch.

    A check costs as much as a step, so none is made until many of the rows have arrived.
    """
    cdef Pace pace = Pace(depth, 0, depth <= SHALLOW, n_forks > CACHED_FORKS, 0, 0)
    cdef Py_ssize_t most_first_steps = SHALLOW if pace.is_large else MOST_FIRST_STEPS
    if not pace.arrive_together:
        pace.first_steps = 1 + min(<int>(mean_depth * FIRST_PERCENT / 100), most_first_steps)
        pace.later_steps = min(
            LEAST_LATER_STEPS + <int>(mean_depth / DEPTH_PER_LATER_STEP), <int>MOST_LATER_STEPS
        )
    return pace


# These types hold nothing. They make the compiler write a function for each case.
cdef struct Yes:
    char _
cdef struct No:
    char _

ctypedef fused SideBySide:
    Yes
    No
ctypedef fused HasLevels:
    Yes
    No


cdef void descend(
    Forks forks, const Rows* rows, Pace pace, Walks* walks, Py_ssize_t n
) noexcept nogil:
    """Move each of n walks a few forks down, drop those that arrived, and repeat."""
    if forks.has_levels:
        choose_layout(<Yes*>NULL, forks.each, rows, pace, walks, n)
    else:
        choose_layout(<No*>NULL, forks.each, rows, pace, walks, n)


cdef void choose_layout(
    HasLevels* splits, const Fork* forks, const Rows* rows, Pace pace, Walks* walks, Py_ssize_t n
) noexcept nogil:
    if rows.is_side_by_side and rows.is_float:
        descend_as(<float*>NULL, <Yes*>NULL, splits, forks, rows.sources, pace, walks, n)
    elif rows.is_side_by_side:
        descend_as(<double*>NULL, <Yes*>NULL, splits, forks, rows.sources, pace, walks, n)
    elif rows.is_float:
        descend_as(<float*>NULL, <No*>NULL, splits, forks, rows.sources, pace, walks, n)
    else:
        descend_as(<double*>NULL, <No*>NULL, splits, forks, rows.sources, pace, walks, n)


cdef void descend_as(
    Real* real, SideBySide* layout, HasLevels* splits, const Fork* forks, const Source* sources,
    Pace pace, Walks* walks, Py_ssize_t n,
) noexcept nogil:
    cdef int32_t[BATCH] going
    cdef size_t* offsets = walks.offsets
    cdef Py_ssize_t* at = walks.forks
    cdef Py_ssize_t i, group, fork, walk, kept, _turn, n_turns = 1, n_steps = pace.first_steps
    for i in range(n):
        going[i] = i
    while n:
        for i in range(n, n + LANES):  # spare lanes walk along with the last row
            at[i], offsets[i] = at[n - 1], offsets[n - 1]
        for _turn in range(n_turns):
            for group in range((n + LANES - 1) // LANES):
                i = group * LANES
                step_lanes(
                    real, layout, splits, forks, sources, &pace, n_steps, offsets + i, at + i
                )
        if pace.arrive_together:
            for i in range(n):
                walks.leaves[i] = forks[at[i]].test.leaf
            return
        kept = 0
        for i in range(n):
            fork, walk = at[i], going[i]
            walks.leaves[walk] = forks[fork].test.leaf
            at[kept], going[kept], offsets[kept] = fork, walk, offsets[i]
            kept += forks[fork].jump >= 0
        n = kept
        pace.fetch_step = 0
        n_turns = pace.later_steps if pace.is_large else 1
        n_steps = pace.later_steps // n_turns


cdef inline void step_lanes(
    Real* real, SideBySide* layout, HasLevels* splits, const Fork* forks, const Source* sources,
    Pace* pace, Py_ssize_t n_steps, const size_t* offsets, Py_ssize_t* at,
) noexcept nogil:
    cdef const Fork* held[LANES]
    cdef Py_ssize_t lane, _step
    for lane in range(LANES):
        held[lane] = &forks[at[lane]]
    for _step in range(n_steps):
        # In quarters, which are short enough for the compiler to unroll.
        for lane in range(4):
            held[lane] = step(real, layout, splits, sources, held[lane], offsets[lane])
        for lane in range(4, 8):
            held[lane] = step(real, layout, splits, sources, held[lane], offsets[lane])
        for lane in range(8, 12):
            held[lane] = step(real, layout, splits, sources, held[lane], offsets[lane])
        for lane in range(12, LANES):
            held[lane] = step(real, layout, splits, sources, held[lane], offsets[lane])
        if pace.fetch_step:
            for lane in range(FETCHES_PER_STEP):
                prefetch(<void*>(pace.ahead + lane * pace.fetch_step))
            pace.ahead += FETCHES_PER_STEP * pace.fetch_step
    for lane in range(LANES):
        at[lane] = held[lane] - forks
        prefetch(held[lane])


cdef inline const Fork* step(
    Real* real, SideBySide* layout, HasLevels* splits, const Source* sources, const Fork* fork,
    size_t offset,
) noexcept nogil:
    cdef size_t source = fork.source
    cdef double x
    if HasLevels is Yes:
        source &= SIGNED_PLACE
    if SideBySide is Yes:
        x = (<const Real*>offset)[source]
    else:
        x = sources[source].sign * (<const Real*>(sources[source].data + offset))[0]
    return fork + (fork.jump + (goes_second(fork, x) if HasLevels is Yes else is_above(fork, x)))
