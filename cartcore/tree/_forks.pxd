# A tree as prediction reads it, and as a forest keeps it: a fork of 16 bytes for each node.
#
# The root is fork 0, and fork 1 is spare. The children of the k-th split in preorder are forks
# 2k + 2 and 2k + 3, which share a cache line. A row goes to the first if sign * x <= threshold, and
# else to the second. NaN fails that test, so the sign and the order of the children put the missing
# side second. A leaf reads NaN in every row, and its second child is itself. So no step branches.

from libc.math cimport copysign, fabs
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t

cpdef enum:  # what a Tree holds at a leaf, as in scikit-learn
    NO_CHILD = -1
    UNDEFINED = -2  # its feature and its threshold

cpdef enum:  # a split's flags
    MISSING_LEFT = 1
    LEVELS_LEFT = 2
    SAW_MISSING = 4
    GAINS_NOTHING = 8

cdef enum:
    # The marks of `Fork.source`. Below them is 2 * (feature + 1) + (sign < 0) at a split. At a leaf
    # it is 0 for a left child or the root, and 1 for a right child.
    CATEGORICAL_BIT = 30
    HAS_LISTING = 1 << 29  # then a sign below 0 means that the listed levels go first
    SIGNED_FEATURE = HAS_LISTING - 1
    # In a mask, bit 0 is for an unseen level, bit k + 1 for level k, and this for the rest.
    LAST_BIT = 63

cdef union Test:
    double threshold
    uint64_t mask  # of the levels that go second
    const int32_t* listing  # where a mask is too short: a count, then that many ascending levels
    double code  # of a leaf: see add_leaf(). In a lone tree, it is the leaf's number

cdef struct Fork:
    Test test
    int32_t jump  # from this fork to its first child; -1 at a leaf
    uint32_t source

# The values of the leaves whose codes cannot hold them, end to end.
cdef struct Lists:
    const double* values
    const int32_t* positions  # of each in its leaf, whose last has ~position. NULL if all are there


cdef class Forks:
    cdef const Fork* each
    cdef Lists lists
    cdef object memory
    cdef list rights
    cdef readonly object flags, values, positions  # uint8 for each node in preorder; the Lists
    cdef readonly Py_ssize_t node_count, depth
    cdef Py_ssize_t n_categorical, n_levels  # splits, and the levels that they list
    cdef double mean_depth  # of a training row
    cdef double largest  # no leaf's value is further from 0


cdef inline Py_ssize_t source_of(Py_ssize_t feature) noexcept nogil:
    return 2 * (feature + 1)


cdef inline Py_ssize_t feature_of(const Fork* fork) noexcept nogil:
    """-1 at a leaf."""
    return <Py_ssize_t>((fork.source & SIGNED_FEATURE) >> 1) - 1


cdef inline void add_pair(double code, double scale, double* totals) noexcept nogil:
    """With the sign as 0 or 1, the two subtractions give each share exactly, and with no branch."""
    cdef double is_second = 0.5 - copysign(0.5, code)
    totals[0] += scale * fabs(is_second - fabs(code))
    totals[1] += scale * fabs(1 - is_second - fabs(code))


cdef inline void add_leaf(
    double code, const Lists* lists, Py_ssize_t width, double scale, double* totals
) noexcept nogil:
    """Add a leaf's `width` values, times `scale`. A single value is its own code, and for more:

    - A code below 1 is the lesser of two values that add up to 1. It is negated if it comes second.
    - The codes 1 to `width` say which value is 1, among zeros.
    - Later codes count from the start of the lists.
    """
    cdef Py_ssize_t k, at = <Py_ssize_t>code - 1 - width
    if code < 1:
        add_pair(code, scale, totals)
    elif at < 0:
        totals[at + width] += scale
    elif lists.positions == NULL:
        for k in range(width):
            totals[k] += scale * lists.values[at + k]
    else:
        while lists.positions[at] >= 0:
            totals[lists.positions[at]] += scale * lists.values[at]
            at += 1
        totals[~lists.positions[at]] += scale * lists.values[at]
