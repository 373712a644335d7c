# The inner loop of prediction: many rows go down side by side, so that their waits overlap.

from libc.stdint cimport int32_t, uint32_t, uint64_t

from cartcore._arena cimport prefetch
from cartcore._columns cimport is_listed, is_missing
from cartcore.tree._forks cimport CATEGORICAL, HAS_LISTING, LAST_BIT, SIGNED_PLACE, Fork
from cartcore.tree._reader cimport Rows

cdef extern from *:
    """
    static const double CARTCORE_SIGNS[2] = {1, -1};
    """
    const double* SIGNS "CARTCORE_SIGNS"

cdef enum:
    BATCH = 512
    LANES = 16

ctypedef fused Real:
    float
    double

# Up to BATCH walks, each of one row down one tree.
cdef struct Walks:
    Py_ssize_t[BATCH + LANES] forks  # where each starts; descend() overwrites them
    size_t[BATCH] offsets  # of each one's row
    uint64_t[BATCH] leaves  # where each ends, as Test.leaf

cdef struct Pace:
    Py_ssize_t first_steps  # before the first look at who has arrived
    Py_ssize_t later_steps  # between later looks
    bint arrive_together  # after the first steps
    bint is_large  # then a row takes one step a turn, while its next fork is on its way
    size_t ahead  # the next batch's rows are prefetched in passing, from this address on
    Py_ssize_t fetch_step


cdef inline bint goes_second(const Fork* fork, double x, bint has_levels) noexcept nogil:
    """`x` has the fork's sign already."""
    cdef bint is_above = not x <= fork.test.threshold
    if not has_levels:
        return is_above
    if fork.source & HAS_LISTING:
        return goes_second_by_listing(fork, x)
    # Both answers are worked out, since no branch between them could be foreseen.
    cdef double bit = x + 1 if x + 1 < LAST_BIT else LAST_BIT
    bit = bit if bit > 0 else 0
    cdef bint is_masked = ((fork.test.mask >> <int>bit) & 1) | is_missing(x)
    return is_above ^ ((is_above ^ is_masked) & (fork.source // CATEGORICAL))


cdef inline bint goes_second_by_listing(const Fork* fork, double x) noexcept nogil:
    cdef bint listed_go_first = fork.source & 1
    cdef const int32_t* listing = fork.test.listing
    cdef bint listed = is_listed(listing + 1, listing[0], SIGNS[listed_go_first] * x)
    return (listed ^ listed_go_first) | is_missing(x)


cdef inline Py_ssize_t step(
    Real _type, bint is_side_by_side, bint has_levels, const Fork* forks, const Rows* rows,
    Py_ssize_t at, size_t offset,
) noexcept nogil:
    cdef const Fork* fork = &forks[at]
    cdef uint32_t source = fork.source & SIGNED_PLACE if has_levels else fork.source
    cdef double x
    if is_side_by_side:
        x = SIGNS[source & 1] * (<const Real*>offset)[source >> 1]
    else:
        x = rows.sources[source].sign * (<const Real*>(rows.sources[source].data + offset))[0]
    return at + fork.jump + goes_second(fork, x, has_levels)


cdef inline void step_lanes(
    Real kind, bint is_side_by_side, bint has_levels, const Fork* forks, const Rows* rows,
    Pace* pace, Py_ssize_t n_steps, const size_t* offsets, Py_ssize_t* at,
) noexcept nogil:
    cdef Py_ssize_t[LANES] held
    cdef Py_ssize_t lane, _step
    for lane in range(LANES):
        held[lane] = at[lane]
    for _step in range(n_steps):
        for lane in range(LANES):
            held[lane] = step(
                kind, is_side_by_side, has_levels, forks, rows, held[lane], offsets[lane]
            )
        if pace.fetch_step:
            for lane in range(4):
                prefetch(<void*>(pace.ahead + lane * pace.fetch_step))
            pace.ahead += 4 * pace.fetch_step
    for lane in range(LANES):
        at[lane] = held[lane]
        prefetch(&forks[held[lane]])


cdef inline void descend_as(
    Real kind, bint is_side_by_side, bint has_levels, const Fork* forks, Rows rows, Pace pace,
    Walks* walks, Py_ssize_t n,
) noexcept nogil:
    cdef int32_t[BATCH] going
    cdef size_t[BATCH + LANES] offsets
    cdef Py_ssize_t* at = walks.forks
    cdef Py_ssize_t i, group, fork, walk, kept, _turn, n_turns = 1, n_steps = pace.first_steps
    for i in range(n):
        going[i], offsets[i] = i, walks.offsets[i]
    while n:
        for i in range(n, n + LANES):  # spare lanes walk along with the last row
            at[i], offsets[i] = at[n - 1], offsets[n - 1]
        for _turn in range(n_turns):
            for group in range((n + LANES - 1) // LANES):
                i = group * LANES
                step_lanes(
                    kind, is_side_by_side, has_levels, forks, &rows, &pace, n_steps, offsets + i,
                    at + i,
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


cdef inline void descend_typed(
    Real kind, bint has_levels, const Fork* forks, const Rows* rows, Pace pace, Walks* walks,
    Py_ssize_t n,
) noexcept nogil:
    """Constant arguments make the compiler write a loop for each case."""
    if rows.is_side_by_side and has_levels:
        descend_as(kind, True, True, forks, rows[0], pace, walks, n)
    elif rows.is_side_by_side:
        descend_as(kind, True, False, forks, rows[0], pace, walks, n)
    elif has_levels:
        descend_as(kind, False, True, forks, rows[0], pace, walks, n)
    else:
        descend_as(kind, False, False, forks, rows[0], pace, walks, n)


cdef inline void descend(
    bint has_levels, const Fork* forks, const Rows* rows, Pace pace, Walks* walks, Py_ssize_t n
) noexcept nogil:
    """Move each of n walks a few forks down, drop those that arrived, and repeat."""
    if rows.is_float:
        descend_typed(<float>0, has_levels, forks, rows, pace, walks, n)
    else:
        descend_typed(<double>0, has_levels, forks, rows, pace, walks, n)
