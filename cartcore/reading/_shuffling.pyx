"""How a forest's mean changes if a row takes one feature from another row, for every feature.

Only a feature on the row's path can change its leaf, and only from the first split at which the two
values part. There a detour starts. All the walks take one step a turn, with no branch on the way,
so that the processor overlaps them.
"""

cimport cython
from libc.stdint cimport int32_t

from cartcore._core.arena cimport address_of
from cartcore.tree._descent cimport goes_second
from cartcore.tree._forks cimport Fork, Forks, Lists, add_leaf, feature_of

import numpy as np

cdef struct Walk:
    const Fork* fork
    int32_t row
    int32_t place  # of a detour: the column that it reads in the other row


cdef inline const Fork* child(const Fork* fork, double x) noexcept nogil:
    return fork + fork.jump + goes_second(fork, x * (1 - 2.0 * (fork.source & 1)))


cdef inline void add(
    const Fork* leaf, const Lists* lists, Py_ssize_t width, double share, double* totals
) noexcept nogil:
    if width == 1:
        totals[0] += share * leaf.test.code
    else:
        add_leaf(leaf.test.code, lists, width, share, totals)


@cython.final
cdef class Detours:
    """Feature j is values[row, places[j]]: a pair of the row's own value and the other row's."""

    cdef const int32_t[::1] places
    cdef const double[:, :, ::1] values
    cdef int32_t[:, ::1] last_tree  # per row and place: the last in which a detour started
    cdef Walk* paths
    cdef Walk* detours
    cdef int32_t* going  # the numbers of the walks that are under way
    cdef tuple memory

    def __init__(self, places, values):
        self.places, self.values = places, values
        self.last_tree = np.full(values.shape[:2], -1, np.int32)
        n_walks = values.size // 2 + len(values) + 1
        self.memory = np.empty(n_walks * sizeof(Walk), np.uint8), np.empty(n_walks, np.int32)
        self.paths = <Walk*>address_of(self.memory[0])
        self.detours = self.paths + len(values)
        self.going = <int32_t*>address_of(self.memory[1])

    def add_trees(
        self, list trees, const double[:, ::1] shares, double[:, ::1] means,
        double[:, :, ::1] changes,
    ):
        """Add shares[tree, row] of each leaf to `means`, and of each change to `changes`."""
        cdef Py_ssize_t at, i, n_detours, width = means.shape[1]
        cdef Forks tree
        cdef Walk walk
        cdef double* change
        for at, tree in enumerate(trees):
            with nogil:
                n_detours = self.walk_paths(tree.each, &shares[at, 0], at)
                self.walk_detours(n_detours)
                for i in range(means.shape[0]):
                    if shares[at, i]:
                        add(self.paths[i].fork, &tree.lists, width, shares[at, i], &means[i, 0])
                for walk in self.detours[:n_detours]:
                    i, change = walk.row, &changes[walk.row, walk.place, 0]
                    add(walk.fork, &tree.lists, width, shares[at, i], change)
                    add(self.paths[i].fork, &tree.lists, width, -shares[at, i], change)

    cdef Py_ssize_t walk_paths(
        self, const Fork* root, const double* shares, int32_t tree
    ) noexcept nogil:
        """Take each row that has a share to its leaf. Return the number of detours."""
        cdef Py_ssize_t n_going, n_kept = 0, n_detours = 0
        cdef int32_t row, place, starts
        cdef const Fork* fork
        cdef const Fork* other
        for row in range(self.values.shape[0]):
            self.paths[row].fork, self.going[n_kept] = root, row
            n_kept += (shares[row] > 0) & (root.jump >= 0)
        while n_kept:
            n_going, n_kept = n_kept, 0
            for row in self.going[:n_going]:
                fork = self.paths[row].fork
                place = self.places[feature_of(fork)]
                other = child(fork, self.values[row, place, 1])
                fork = child(fork, self.values[row, place, 0])
                starts = (other != fork) & (self.last_tree[row, place] != tree)
                self.last_tree[row, place] += starts * (tree - self.last_tree[row, place])
                self.detours[n_detours] = Walk(other, row, place)
                n_detours += starts
                self.paths[row].fork, self.going[n_kept] = fork, row
                n_kept += fork.jump >= 0
        return n_detours

    cdef void walk_detours(self, Py_ssize_t n_detours) noexcept nogil:
        cdef Py_ssize_t n_going, n_kept = 0
        cdef int32_t at, place
        cdef Walk* walk
        for at in range(n_detours):
            self.going[n_kept] = at
            n_kept += self.detours[at].fork.jump >= 0
        while n_kept:
            n_going, n_kept = n_kept, 0
            for at in self.going[:n_going]:
                walk = &self.detours[at]
                place = self.places[feature_of(walk.fork)]
                walk.fork = child(walk.fork, self.values[walk.row, place, place == walk.place])
                self.going[n_kept] = at
                n_kept += walk.fork.jump >= 0
