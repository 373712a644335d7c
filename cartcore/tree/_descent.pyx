"""Rows down trees. Many rows go down side by side, so that their waits for memory overlap."""

from cartcore._core.compiler cimport prefetch
from cartcore.tree._forks cimport SIGNED_FEATURE

cdef enum:
    SHALLOW = 12  # in a tree no deeper than this, all rows take the same number of steps
    CACHED_FORKS = 1 << 15  # a tree of more forks does not stay in the cache
    FIRST_PERCENT = 85  # of the mean depth: the steps before the first check
    MOST_FIRST_STEPS = 20
    LEAST_LATER_STEPS = 3
    MOST_LATER_STEPS = 16
    DEPTH_PER_LATER_STEP = 12  # later checks lie a step further apart for so much mean depth


cdef Pace choose_pace(
    Py_ssize_t depth, double mean_depth, Py_ssize_t n_forks, bint has_levels
) noexcept:
    """A row that has reached its leaf steps on the spot, until a check takes it out of the batch.

    A check costs as much as a step, so none is made until many of the rows have arrived.
    """
    cdef Pace pace = Pace(depth, 0, has_levels, depth <= SHALLOW, n_forks > CACHED_FORKS, 0, 0)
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
cdef struct BySource:
    char _
cdef struct SideBySide:
    char _
cdef struct Scattered:
    char _

ctypedef fused AnyLayout:
    BySource
    SideBySide
    Scattered
ctypedef fused HasLevels:
    Yes
    No


cdef void descend(const Rows* rows, Pace pace, Walks* walks, Py_ssize_t n) noexcept nogil:
    """Move each of n walks a few forks down, drop those that arrived, and repeat."""
    if pace.has_levels:
        choose_layout(<Yes*>NULL, rows[0], pace, walks, n)
    else:
        choose_layout(<No*>NULL, rows[0], pace, walks, n)


cdef void choose_layout(
    HasLevels* splits, Rows rows, Pace pace, Walks* walks, Py_ssize_t n
) noexcept nogil:
    if rows.layout == SCATTERED:
        descend_as(<double*>NULL, <Scattered*>NULL, splits, rows, pace, walks, n)
    elif rows.layout == SIDE_BY_SIDE and rows.is_float:
        descend_as(<float*>NULL, <SideBySide*>NULL, splits, rows, pace, walks, n)
    elif rows.layout == SIDE_BY_SIDE:
        descend_as(<double*>NULL, <SideBySide*>NULL, splits, rows, pace, walks, n)
    elif rows.is_float:
        descend_as(<float*>NULL, <BySource*>NULL, splits, rows, pace, walks, n)
    else:
        descend_as(<double*>NULL, <BySource*>NULL, splits, rows, pace, walks, n)


cdef void descend_as(
    Real* real, AnyLayout* layout, HasLevels* splits, Rows rows, Pace pace, Walks* walks,
    Py_ssize_t n,
) noexcept nogil:
    cdef int32_t[BATCH] going
    cdef size_t* offsets = walks.offsets
    cdef const Fork** at = walks.forks
    cdef const Fork* fork
    cdef Py_ssize_t i, group, walk, kept, _turn, n_turns = 1, n_steps = pace.first_steps
    for i in range(n):
        going[i] = i
    while n:
        for i in range(n, n + LANES):  # spare lanes walk along with the last row
            at[i], offsets[i] = at[n - 1], offsets[n - 1]
        for _turn in range(n_turns):
            for group in range((n + LANES - 1) // LANES):
                i = group * LANES
                step_lanes(real, layout, splits, &rows, &pace, n_steps, offsets + i, at + i)
        if pace.arrive_together:
            for i in range(n):
                walks.leaves[i] = at[i]
            return
        kept = 0
        for i in range(n):
            fork, walk = at[i], going[i]
            walks.leaves[walk] = fork
            at[kept], going[kept], offsets[kept] = fork, walk, offsets[i]
            kept += fork.jump >= 0
        n = kept
        pace.fetch_step = 0
        n_turns = pace.later_steps if pace.is_large else 1
        n_steps = pace.later_steps // n_turns


cdef inline void step_lanes(
    Real* real, AnyLayout* layout, HasLevels* splits, const Rows* rows, Pace* pace,
    Py_ssize_t n_steps, const size_t* offsets, const Fork** at,
) noexcept nogil:
    cdef const Fork* held[LANES]
    cdef Py_ssize_t lane, _step
    for lane in range(LANES):
        held[lane] = at[lane]
    for _step in range(n_steps):
        # In quarters, which are short enough for the compiler to unroll.
        for lane in range(4):
            held[lane] = step(real, layout, splits, rows, held[lane], offsets[lane])
        for lane in range(4, 8):
            held[lane] = step(real, layout, splits, rows, held[lane], offsets[lane])
        for lane in range(8, 12):
            held[lane] = step(real, layout, splits, rows, held[lane], offsets[lane])
        for lane in range(12, LANES):
            held[lane] = step(real, layout, splits, rows, held[lane], offsets[lane])
        if pace.fetch_step:
            for lane in range(FETCHES_PER_STEP):
                prefetch(<void*>(pace.ahead + lane * pace.fetch_step))
            pace.ahead += FETCHES_PER_STEP * pace.fetch_step
    for lane in range(LANES):
        at[lane] = held[lane]
        prefetch(held[lane])


cdef inline const Fork* step(
    Real* real, AnyLayout* layout, HasLevels* splits, const Rows* rows, const Fork* fork,
    size_t offset,
) noexcept nogil:
    cdef size_t source = fork.source
    cdef double x
    if HasLevels is Yes:
        source &= SIGNED_FEATURE
    if AnyLayout is SideBySide:
        x = (<const Real*>offset)[source]
    elif AnyLayout is Scattered:
        x = scattered_value(rows, source, offset)
    else:
        x = rows.sources[source].sign * (<const Real*>(rows.sources[source].data + offset))[0]
    return fork + (fork.jump + (goes_second(fork, x) if HasLevels is Yes else is_above(fork, x)))
