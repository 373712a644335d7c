# A node as prediction reads it: 16 bytes, with no branch on the way to its child.
#
# A row goes to the first child if sign * x <= threshold, and else to the second, which lies next to
# it. NaN fails that test, so the sign and the order of the children put the missing side second.
# A leaf's threshold is NaN, and its second child is itself.

from libc.stdint cimport int32_t, uint32_t, uint64_t

from cartcore._core.node cimport is_listed, is_missing

cpdef enum:  # what a Tree holds at a leaf, as in scikit-learn
    NO_CHILD = -1
    UNDEFINED = -2  # its feature and its threshold

cdef enum:
    # The flags of `Fork.source`. Below them is 2 * (place among the features in use) + (sign < 0).
    CATEGORICAL_BIT = 30
    HAS_LISTING = 1 << 29  # then a sign below 0 means that the listed levels go first
    SIGNED_PLACE = HAS_LISTING - 1
    # In a mask, bit 0 is for an unseen level, bit k + 1 for level k, and this for the rest.
    LAST_BIT = 63

cdef union Test:
    double threshold
    uint64_t mask  # of the levels that go second
    const int32_t* listing  # where a mask is too short: a count, then that many ascending levels
    uint64_t leaf  # inside a NaN: see leaf_number() and only_class()

cdef struct Fork:
    Test test
    int32_t jump  # from this fork to its first child; -1 at a leaf
    uint32_t source

ctypedef fused Real:
    float
    double

cdef struct Source:
    const char* data
    double sign

# Some rows of the features in use. Each feature is there twice, as x and as -x, which a fork's
# source numbers. Row i has the offset `origin + i * stride`, in bytes.
cdef struct Rows:
    const Source* sources  # the offsets count from their data
    size_t origin
    Py_ssize_t stride
    bint is_float  # or else double
    bint is_side_by_side  # then an offset is the address of all the row's values, signs applied

cdef enum:
    BATCH = 512  # walks that are started together
    LANES = 16  # walks that step side by side
    FETCHES_PER_STEP = 4

# Up to BATCH walks, each of one row down one tree.
cdef struct Walks:
    Py_ssize_t[BATCH + LANES] forks  # where each starts; descend() overwrites them
    size_t[BATCH + LANES] offsets  # of each one's row; overwritten too
    uint64_t[BATCH] leaves  # where each ends, as Test.leaf

cdef struct Pace:
    Py_ssize_t first_steps  # before the first check of which rows have arrived
    Py_ssize_t later_steps  # between later checks
    bint arrive_together  # after the first steps
    bint is_large  # then a row takes one step a turn, while its next fork is on its way
    size_t ahead  # rows still to come are prefetched in passing, from this address on
    Py_ssize_t fetch_step  # in bytes; 0 prefetches none


cdef class Forks:
    cdef const Fork* each
    cdef const Py_ssize_t[::1] roots
    cdef object used  # int32: the features that any split asks about, ascending
    cdef Py_ssize_t n_features
    cdef readonly Py_ssize_t steps_per_row  # of a training row through all the trees, on average
    cdef Pace pace
    cdef bint has_levels
    cdef list owners

    cdef int pack(self, tree, const int32_t[::1] place_of_feature, Fork* forks) except -1


cdef object place_nodes(tree)
cdef void descend(
    Forks forks, const Rows* rows, Pace pace, Walks* walks, Py_ssize_t n
) noexcept nogil


cdef inline int32_t leaf_number(uint64_t leaf) noexcept nogil:
    return <int32_t>leaf


cdef inline int32_t only_class(uint64_t leaf) noexcept nogil:
    """Where the leaf's values are a single 1 among zeros, its position; otherwise -1."""
    return <int32_t>((leaf >> 32) & 0xFFFF) - 1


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
