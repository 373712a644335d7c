from libc.math cimport INFINITY, isfinite
from libc.stdint cimport int32_t, uint32_t, uint64_t

from cartcore._core.arena cimport take_ints
from cartcore._core.best_split cimport UNSHUFFLED, midpoint
from cartcore._core.node cimport FeatureSet, Node, Range, bit_of, widen
from cartcore._core.pool cimport Worker
from cartcore._core.random cimport random_below, random_bits, random_fraction
from cartcore._criteria.criterion cimport Search
from cartcore._data.dataset cimport DatasetView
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

# A node's shuffle of the features, which is carried out only as far as it is read.
cdef struct Dealer:
    uint64_t seed
    const uint64_t* among  # the bits of the features to deal. Others are passed over
    Py_ssize_t n_left  # of those
    Py_ssize_t n_features
    Py_ssize_t n_dealt  # of all
    int32_t* deck
    int32_t* picks  # the places in the deck that have been changed


cdef int draw_features(Search* search, const Fit* fit, Node* node) except -1 nogil
cdef bint varies(const DatasetView* dataset, const Node* node, Py_ssize_t feature) noexcept nogil
cdef bint outlasts_chance(
    Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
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


cdef inline int open_dealer(
    Dealer* dealer, Worker* worker, const Fit* fit, const Node* node, const FeatureSet* among
) except -1 nogil:
    cdef Py_ssize_t i, n = fit.dataset.n_features
    if worker.deck == NULL:
        worker.deck = take_ints(&worker.kept, 2 * n)
        for i in range(n):
            worker.deck[i] = i
    dealer[0] = Dealer(
        seed=random_bits(node.seed, FEATURES), among=among.bits, n_left=among.n, n_features=n,
        n_dealt=0, deck=worker.deck, picks=worker.deck + n,
    )
    return 0


cdef inline Py_ssize_t deal(Dealer* dealer) noexcept nogil:
    """The next feature. One must be left."""
    cdef size_t feature, pick, at = dealer.n_dealt
    while True:
        pick = at + random_below(dealer.seed, at, dealer.n_features - at)
        feature, dealer.deck[pick], dealer.picks[at] = dealer.deck[pick], dealer.deck[at], pick
        at += 1
        if dealer.among[feature // 64] & bit_of(feature):
            dealer.n_dealt, dealer.n_left = at, dealer.n_left - 1
            return feature


cdef inline void restore_deck(const Dealer* dealer) noexcept nogil:
    """Put back only what was moved, so that a draw costs its own length."""
    cdef Py_ssize_t i
    for i in range(dealer.n_dealt):
        dealer.deck[dealer.picks[i]] = dealer.picks[i]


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
