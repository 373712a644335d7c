from libc.math cimport INFINITY, isfinite
from libc.stdint cimport uint32_t, uint64_t

from cartcore._core.best_split cimport UNSHUFFLED, midpoint
from cartcore._core.node cimport FeatureSet, Node, Range, widen
from cartcore._core.random cimport random_bits, random_fraction
from cartcore._criteria.criterion cimport Search
from cartcore._search.fit cimport Fit


cdef enum:  # a node's seed gives a stream of random numbers for each of these
    LEFT_CHILD
    RIGHT_CHILD
    FEATURES
    CUTS
    LEVELS
    TIES

cdef enum:  # the rows about a random cut
    BELOW
    ABOVE
    MISSING
    N_SIDES


cdef int draw_features(
    Search* search, const Fit* fit, const Node* node, FeatureSet* varying, bint all_vary
) except -1 nogil
cdef int search_random_cut(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil
cdef void offer_random_cut(
    const Search* search, Py_ssize_t feature, double threshold, double* sums
) noexcept nogil


cdef inline void seed_node(const Fit* fit, Node* node, uint64_t seed) noexcept nogil:
    node.seed, node.shuffle = seed, UNSHUFFLED
    if fit.limits.shuffles_ties:
        node.shuffle = <uint32_t>random_bits(seed, TIES) | 0x80000000U  # never UNSHUFFLED


cdef inline double random_threshold(
    const Node* node, Py_ssize_t feature, Range seen, Range finite
) noexcept nogil:
    """Evenly from the range of the feature's finite values in the node. `seen` spans them all.

    An infinite end adds a quarter to that range, in which the cut parts it from the rest.
    """
    cdef double share = random_fraction(random_bits(node.seed, CUTS), feature)
    if seen.low >= seen.high:
        return INFINITY  # present against missing is the only cut
    if not finite.low < finite.high:
        return midpoint(seen.low, seen.high)  # this parts an infinity from the rest
    cdef double below = 0.25 * (seen.low < finite.low), above = 0.25 * (seen.high > finite.high)
    share = share * (below + 1 + above) - below
    if not 0 <= share < 1:
        return seen.low if share < 0 else finite.high
    cdef double drawn = (1 - share) * finite.low + share * finite.high
    return drawn if finite.low <= drawn < finite.high else midpoint(finite.low, finite.high)


cdef inline Range finite_range(const double* values, Py_ssize_t n, Range seen) noexcept nogil:
    """Of values whose range is `seen`."""
    cdef Py_ssize_t i
    if isfinite(seen.low) and isfinite(seen.high):
        return seen
    seen = Range(INFINITY, -INFINITY)
    for i in range(n):
        if isfinite(values[i]):
            widen(&seen, values[i])
    return seen


cdef inline double random_level_key(
    const Node* node, Py_ssize_t feature, Py_ssize_t place
) noexcept nogil:
    return random_fraction(random_bits(random_bits(node.seed, LEVELS), feature), place)
