from libc.stdint cimport uint64_t

from cartcore._core.compiler cimport prefetch
from cartcore.tree._forks cimport Fork, Forks
from cartcore.tree._reader cimport Rows

cdef enum:
    BATCH = 512
    LANES = 16
    FETCHES_PER_STEP = 4

# Up to BATCH walks, each of one row down one tree.
cdef struct Walks:
    Py_ssize_t[BATCH + LANES] forks  # where each starts; descend() overwrites them
    size_t[BATCH + LANES] offsets  # of each one's row; overwritten too
    uint64_t[BATCH] leaves  # where each ends, as Test.leaf

cdef struct Pace:
    Py_ssize_t first_steps  # before the first look at who has arrived
    Py_ssize_t later_steps  # between later looks
    bint arrive_together  # after the first steps
    bint is_large  # then a row takes one step a turn, while its next fork is on its way
    size_t ahead  # rows still to come are prefetched in passing, from this address on
    Py_ssize_t fetch_step  # in bytes; 0 prefetches none


cdef Pace pace_of(Forks forks) noexcept
cdef void descend(
    const Fork* forks, bint has_levels, const Rows* rows, Pace pace, Walks* walks, Py_ssize_t n
) noexcept nogil


cdef inline void fetch(const void* start, Py_ssize_t n_bytes) noexcept nogil:
    cdef Py_ssize_t offset
    for offset in range(0, n_bytes, 64):
        prefetch(<const char*>start + offset)


cdef inline Py_ssize_t fetch_step(const Rows* rows, Py_ssize_t n_steps) noexcept nogil:
    """The Pace.fetch_step that keeps up with the rows; 0 if they are too narrow or wide to gain."""
    if not 16 < rows.stride <= 512:
        return 0
    return rows.stride * LANES // (FETCHES_PER_STEP * max(1, n_steps)) + 1
