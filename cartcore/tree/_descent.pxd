# Rows on their way down forks, whose layout is in _forks.pxd.

from libc.stdint cimport int32_t, uint32_t, uint64_t

from cartcore._core.node cimport is_listed, is_missing
from cartcore.tree._forks cimport (
    CATEGORICAL_BIT, HAS_LISTING, LAST_BIT, NO_CHILD, UNDEFINED, Fork, Test,
)

ctypedef fused Real:
    float
    double

cdef struct Source:
    const char* data
    double sign

cdef enum Layout:
    BY_SOURCE  # an offset counts from the data of a source
    SIDE_BY_SIDE  # an offset is the address of all the row's values, signs applied
    SCATTERED  # an offset is the address of the row's value in the first of some columns

# Some rows of the features in use. Each feature is there twice, as x and as -x, which a fork's
# source numbers. Sources 0 and 1 are NaN. Row i has the offset `origin + i * stride`, in bytes.
cdef struct Rows:
    Layout layout
    size_t origin
    Py_ssize_t stride
    bint is_float  # or else double
    const Source* sources
    const int32_t* columns  # if SCATTERED: that of each pair of sources
    Py_ssize_t column_length

cdef enum:
    BATCH = 512  # walks that are started together
    LANES = 16  # walks that step side by side
    FETCHES_PER_STEP = 4

# Up to BATCH walks, each of one row down one tree.
cdef struct Walks:
    const Fork* forks[BATCH + LANES]  # where each starts; descend() overwrites them
    size_t[BATCH + LANES] offsets  # of each one's row; overwritten too
    const Fork* leaves[BATCH]  # where each ends

cdef struct Pace:
    Py_ssize_t first_steps  # before the first check of which rows have arrived
    Py_ssize_t later_steps  # between later checks
    bint has_levels  # some split is categorical
    bint arrive_together  # after the first steps
    bint is_large  # then a row takes one step a turn, while its next fork is on its way
    size_t ahead  # rows still to come are prefetched in passing, from this address on
    Py_ssize_t fetch_step  # in bytes; 0 prefetches none


cdef Pace choose_pace(
    Py_ssize_t depth, double mean_depth, Py_ssize_t n_forks, bint has_levels
) noexcept
cdef void descend(const Rows* rows, Pace pace, Walks* walks, Py_ssize_t n) noexcept nogil


cdef inline double scattered_value(const Rows* rows, size_t source, size_t offset) noexcept nogil:
    cdef Test x
    x.threshold = (<const double*>offset)[rows.columns[source >> 1] * rows.column_length]
    x.mask ^= <uint64_t>source << 63
    return x.threshold


cdef inline Py_ssize_t is_above(const Fork* fork, double x) noexcept nogil:
    """Whether a row goes second at a numeric fork. `x` has the fork's sign already."""
    return not x <= fork.test.threshold


cdef inline Py_ssize_t goes_second(const Fork* fork, double x) noexcept nogil:
    """At any fork. Both answers are worked out, since no branch between them could be foreseen."""
    if fork.source & HAS_LISTING:
        return goes_second_by_listing(fork, x)
    cdef Test shifted  # adding 2**52 leaves a whole number in the low bits
    shifted.threshold = x + (2.0**52 + 1)
    cdef uint64_t bit = min(<uint32_t>shifted.mask, <uint32_t>LAST_BIT)
    cdef Py_ssize_t by_level = (fork.test.mask >> bit) | is_missing(x)
    cdef Py_ssize_t by_number = is_above(fork, x), is_categorical = fork.source >> CATEGORICAL_BIT
    return by_number ^ ((by_number ^ by_level) & is_categorical)


cdef inline bint goes_second_by_listing(const Fork* fork, double x) noexcept nogil:
    cdef bint listed_go_first = fork.source & 1
    cdef const int32_t* listing = fork.test.listing
    cdef bint listed = is_listed(listing + 1, listing[0], -x if listed_go_first else x)
    return (listed ^ listed_go_first) | is_missing(x)
