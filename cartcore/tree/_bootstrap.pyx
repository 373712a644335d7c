"""Rows drawn with replacement, in constant time each.

A draw picks a slot at random. With weights it then tosses that slot's coin, which chooses between
the slot's own row and one other: Walker's alias method. The random numbers are SplitMix64's, so a
seed gives the same rows under any version of NumPy.
"""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, uint32_t, uint64_t

from cartcore._core.random cimport random_bits

import numpy as np

from cartcore._core.pool import stop_if_unwanted

cdef enum:
    DRAWS_PER_CHECK = 1 << 22  # for Ctrl-C

cdef struct Slot:
    int32_t[2] rows  # its own, and the other
    uint32_t own_share  # out of 2**32


cdef class Bootstrap:
    """Draws each of `n_rows` rows in proportion to its weight. None weighs them all alike."""

    cdef Py_ssize_t n_rows, n_slots
    cdef Slot* slots  # NULL without weights
    cdef bytearray memory

    def __init__(self, Py_ssize_t n_rows, weights):
        self.n_rows = self.n_slots = n_rows
        if weights is None:
            return
        present = np.flatnonzero(weights).astype(np.int32)
        shares = weights[present] / weights.max()
        self.n_slots = len(present)
        self.memory = bytearray(self.n_slots * sizeof(Slot))
        self.slots = <Slot*><char*>self.memory
        fill_slots(self.slots, present, shares / shares.mean())

    def draw(self, uint64_t seed, Py_ssize_t n_draws, bint as_counts):
        """The rows in the order that they are drawn, or else how often each row is drawn."""
        drawn = np.zeros(self.n_rows if as_counts else n_draws, np.int32)
        cdef int32_t[::1] out = drawn
        cdef Py_ssize_t i
        with nogil:
            for i in range(n_draws):
                if as_counts:
                    out[draw_row(self.slots, self.n_slots, seed, i)] += 1
                else:
                    out[i] = draw_row(self.slots, self.n_slots, seed, i)
                if (i + 1) % DRAWS_PER_CHECK == 0:
                    with gil:
                        PyErr_CheckSignals()
                        stop_if_unwanted()
        return drawn


cdef int fill_slots(Slot* slots, const int32_t[::1] rows, double[::1] shares) except -1:
    """The shares average 1. Each row that is short of 1 is topped up from one that has more."""
    is_short = np.asarray(shares) < 1
    cdef Py_ssize_t[::1] order = np.argsort(~is_short, kind="stable")
    cdef Py_ssize_t i, taker, n = len(rows), giver = np.count_nonzero(is_short)
    for i in range(n):
        slots[i].rows[0] = slots[i].rows[1] = rows[i]
        slots[i].own_share = 0
    for i in range(n):  # a giver that has fallen short takes its turn in this order too
        if i == giver or giver == n:
            break
        taker = order[i]
        slots[taker].rows[1] = rows[order[giver]]
        slots[taker].own_share = <uint32_t>(max(shares[taker], 0) * 2.0**32)
        shares[order[giver]] -= 1 - shares[taker]
        giver += shares[order[giver]] < 1
    return 0


cdef inline int32_t draw_row(
    const Slot* slots, Py_ssize_t n_slots, uint64_t seed, uint64_t number
) noexcept nogil:
    cdef uint64_t bits = random_bits(0, (seed << 32) + number)  # each seed has 2**32 numbers
    # bits * n_slots / 2**32, without overflow. Its high half is the slot, its low half the coin.
    cdef uint64_t scaled = (bits >> 32) * n_slots + ((<uint32_t>bits * <uint64_t>n_slots) >> 32)
    cdef Py_ssize_t slot = <Py_ssize_t>(scaled >> 32)
    if slots == NULL:
        return slot
    return slots[slot].rows[<uint32_t>scaled >= slots[slot].own_share]
