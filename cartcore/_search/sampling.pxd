from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint64_t

from cartcore._core.arena cimport Arena, take_ints
from cartcore._core.best_split cimport midpoint
from cartcore._core.compiler cimport trailing_zeros
from cartcore._core.node cimport FeatureSet, Node
from cartcore._core.pool cimport Worker
from cartcore._core.random cimport random_bits, random_fraction
from cartcore._search.fit cimport Fit


cdef enum:  # a node's seed gives a stream of random numbers for each of these
    LEFT_CHILD
    RIGHT_CHILD
    FEATURES
    CUTS
    LEVELS


cdef int draw_features(
    Worker* worker, const Fit* fit, const Node* node, FeatureSet* varying, bint all_vary,
    FeatureSet* drawn,
) except -1 nogil


cdef inline int32_t* list_features(Arena* arena, const FeatureSet* features) except NULL nogil:
    """Ascending."""
    cdef int32_t* listed = take_ints(arena, features.n)
    cdef Py_ssize_t i, word = 0
    cdef uint64_t bits = features.bits[0]
    for i in range(features.n):
        while bits == 0:
            word += 1
            bits = features.bits[word]
        listed[i] = 64 * word + trailing_zeros(bits)
        bits &= bits - 1  # clears the lowest one
    return listed


cdef inline double random_threshold(
    const Node* node, Py_ssize_t feature, double low, double high
) noexcept nogil:
    """Evenly from the range of the feature's values in the node."""
    cdef double share = random_fraction(random_bits(node.seed, CUTS), feature)
    cdef double drawn = (1 - share) * low + share * high
    if low >= high:
        return INFINITY  # present against missing is the only cut
    return drawn if low <= drawn < high else midpoint(low, high)


cdef inline double random_level_key(
    const Node* node, Py_ssize_t feature, Py_ssize_t place
) noexcept nogil:
    return random_fraction(random_bits(random_bits(node.seed, LEVELS), feature), place)
