"""The inner loop of prediction: many rows go down side by side, so that their waits overlap."""

from libc.stdint cimport int32_t

from cartcore.tree._forks cimport SIGNED_PLACE, goes_second, is_above
from cartcore.tree._reader cimport Source

cdef enum:
    SHALLOW = 12  # in a tree no deeper than this, all rows take the same number of steps
    CACHED_FORKS = 1 << 15

# These types hold nothing. They make the compiler write a loop for each case.
cdef struct SideBySide:
    char _
cdef struct BySource:
    char _
cdef struct NumbersOnly:
    char _
cdef struct WithLevels:
    char _

ctypedef fused Real:
    float
    double
ctypedef fused Layout:
    SideBySide
    BySource
ctypedef fused Splits:
    NumbersOnly
    WithLevels


cdef Pace pace_of(Forks forks) noexcept:
    """A look costs about a step, so the first comes a little before most rows have arrived."""
    cdef Pace pace = Pace(
        first_steps=forks.depth, later_steps=3 + <int>min(forks.mean_depth / 12, 13),
        arrive_together=forks.depth <= SHALLOW, is_large=forks.mean_size > CACHED_FORKS,
        ahead=0, fetch_step=0,
    )
    if not pace.arrive_together:
        pace.first_steps = 1 + <int>min(0.85 * forks.mean_depth, SHALLOW if pace.is_large else 20)
    return pace


cdef void descend(
    const Fork* forks, bint has_levels, const Rows* rows, Pace pace, Walks* walks, Py_ssize_t n
) noexcept nogil:
    """Move each of n walks a few forks down, drop those that arrived, and repeat."""
    if has_levels:
        choose_layout(<WithLevels*>NULL, forks, rows, pace, walks, n)
    else:
        choose_layout(<NumbersOnly*>NULL, forks, rows, pace, walks, n)


cdef void choose_layout(
    Splits* splits, const Fork* forks, const Rows* rows, Pace pace, Walks* walks, Py_ssize_t n
) noexcept nogil:
    if rows.is_side_by_side and rows.is_float:
        descend_as(<float*>NULL, <SideBySide*>NULL, splits, forks, rows.sources, pace, walks, n)
    elif rows.is_side_by_side:
        descend_as(<double*>NULL, <SideBySide*>NULL, splits, forks, rows.sources, pace, walks, n)
    elif rows.is_float:
        descend_as(<float*>NULL, <BySource*>NULL, splits, forks, rows.sources, pace, walks, n)
    else:
        descend_as(<double*>NULL, <BySource*>NULL, splits, forks, rows.sources, pace, walks, n)


cdef void descend_as(
    Real* real, Layout* layout, Splits* splits, const Fork* forks, const Source* sources, Pace pace,
    Walks* walks, Py_ssize_t n,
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
    Real* real, Layout* layout, Splits* splits, const Fork* forks, const Source* sources,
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
    Real* real, Layout* layout, Splits* splits, const Source* sources, const Fork* fork,
    size_t offset,
) noexcept nogil:
    cdef size_t source = fork.source
    cdef double x
    if Splits is WithLevels:
        source &= SIGNED_PLACE
    if Layout is SideBySide:
        x = (<const Real*>offset)[source]
    else:
        x = sources[source].sign * (<const Real*>(sources[source].data + offset))[0]
    if Splits is WithLevels:
        return fork + (fork.jump + goes_second(fork, x))
    else:
        return fork + (fork.jump + is_above(fork, x))
