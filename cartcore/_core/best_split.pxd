# The tie rule. The tolerance is 1e-12 times the node's loss, and a cut is tied for best when its
# gain is within the tolerance of the greatest. Of those the first feature wins, then
# missing-goes-right, then the lowest threshold. One tree takes its features from the lowest up.
# In a forest each node shuffles them, so that no column is favoured for its place in the table.
#
# The greatest gain is known only at the end, so a BestSplit keeps every cut that could still win.
# Cuts may therefore be offered in any order.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, isinf, isnan
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint32_t


cdef enum:
    # A rounding is the tolerance divided by ROUNDINGS_PER_TOLERANCE.
    # Gains less than one rounding apart count as equal.
    # The cuts that are kept differ by more, which bounds their number.
    ROUNDINGS_PER_TOLERANCE = 250
    MAX_KEPT_CUTS = ROUNDINGS_PER_TOLERANCE + 6
    UNSHUFFLED = 0
    PLACE_MASK = (1 << 30) - 1  # a feature's place in the order of ties has 30 bits

cdef struct Cut:
    int64_t order  # from tie_order(): the least wins a tie
    double gain
    double chance_gain  # what many levels gain from noise alone: already subtracted from `gain`
    int32_t feature
    double threshold  # NaN if it has yet to be read from row_below and row_above
    int32_t row_below
    int32_t row_above
    bint saw_missing

cdef struct BestSplit:
    double loss  # the tolerance is a share of this
    uint32_t shuffle  # chooses the order of the features; UNSHUFFLED takes the lowest first
    double greatest  # of the gains offered
    int64_t order_of_greatest  # of the cut that has that gain
    double floor  # a cut that gains less cannot win: the screen knows of a clearly better one
    Py_ssize_t n
    Cut[MAX_KEPT_CUTS] cuts


cdef inline double tie_tolerance() noexcept nogil:
    return 1e-12


cdef inline bint is_heavier(double weight, double other) noexcept nogil:
    return weight - other > tie_tolerance() * (weight + other)


cdef inline double midpoint(double low, double high) noexcept nogil:
    """A threshold s with low <= s < high, even for adjacent doubles and infinities."""
    cdef double middle = (low + high) / 2
    if isinf(middle):
        middle = low / 2 + high / 2
    return middle if low <= middle < high else low


cdef inline double threshold_between(double low, double high) noexcept nogil:
    """If `high` is missing, the cut sets present against missing."""
    return INFINITY if isnan(high) else midpoint(low, high)


cdef inline int64_t place_of_feature(const BestSplit* best, uint32_t feature) noexcept nogil:
    """Each step of the shuffle can be undone, so no two features share a place."""
    if best.shuffle == UNSHUFFLED:
        return feature
    cdef uint32_t place = ((feature + best.shuffle) * 0x2C1B3C6DU) & PLACE_MASK
    place = ((place ^ (place >> 15)) * 0x297A2D39U) & PLACE_MASK
    return ((place ^ (place >> 14)) * 0x1B873593U) & PLACE_MASK


cdef inline int64_t tie_order(
    const BestSplit* best, Py_ssize_t feature, bint missing_left, Py_ssize_t position
) noexcept nogil:
    """`position` is the number of entries with a value on the left, so it rises with the threshold.

    The two functions below read the parts back.
    """
    return ((2 * place_of_feature(best, feature) + missing_left) << 32) + position


cdef inline bint sends_missing_left(const Cut* cut) noexcept nogil:
    return (cut.order >> 32) & 1


cdef inline Py_ssize_t position_of(const Cut* cut) noexcept nogil:
    return cut.order & 0xFFFFFFFFLL


cdef inline Cut new_cut(
    Py_ssize_t feature, int64_t order, double gain, double threshold, bint saw_missing
) noexcept nogil:
    return Cut(
        order=order, gain=max(gain, 0.0), chance_gain=0, feature=feature, threshold=threshold,
        row_below=0, row_above=0, saw_missing=saw_missing,
    )


cdef inline void open_best_split(BestSplit* best, double loss, uint32_t shuffle) noexcept nogil:
    best.loss, best.shuffle, best.greatest, best.floor = loss, shuffle, -DBL_MAX, -DBL_MAX
    best.order_of_greatest, best.n = INT64_MAX, 0


cdef inline void open_like(BestSplit* best, const BestSplit* other) noexcept nogil:
    """Start afresh, under the other's tolerance and order of features."""
    open_best_split(best, other.loss, other.shuffle)


cdef inline double tolerance_at(const BestSplit* best, double gain) noexcept nogil:
    """The difference within which two gains tie: a share of the greater of `loss` and `gain`.

    A gain can exceed `loss` only under absolute error, whose `loss` leaves out far outliers.
    """
    return tie_tolerance() * max(best.loss, gain)


cdef inline double rounding_at(const BestSplit* best, double gain) noexcept nogil:
    return tolerance_at(best, gain) * (1.0 / ROUNDINGS_PER_TOLERANCE)


cdef inline double gain_to_beat(const BestSplit* best, int64_t order) noexcept nogil:
    """A cut of this order or later need not be offered if it gains less.

    One that comes after the greatest must exceed it by a rounding. An earlier one need only tie.
    """
    cdef double share = 1.0 / ROUNDINGS_PER_TOLERANCE if best.order_of_greatest < order else -1.0
    return max(best.floor, best.greatest + share * tolerance_at(best, best.greatest))


cdef inline bint is_beyond_reach(
    const BestSplit* best, Py_ssize_t feature, double bound
) noexcept nogil:
    """Whether the feature cannot win, given that none of its cuts gains more than `bound`."""
    cdef double to_beat = gain_to_beat(best, tie_order(best, feature, False, 0))
    return bound + rounding_at(best, bound) / 2 < to_beat


cdef inline void offer(BestSplit* best, Cut cut) noexcept nogil:
    cdef double tolerance = tolerance_at(best, max(best.greatest, cut.gain))
    cdef double rounding = tolerance * (1.0 / ROUNDINGS_PER_TOLERANCE)
    cdef Py_ssize_t i, n_kept = 0
    cdef Cut* cuts = best.cuts
    if cut.gain - tolerance <= best.greatest:  # no clear lead, so weigh it against the others
        if cut.gain < best.greatest - tolerance:
            return
        for i in range(best.n):
            if cuts[i].order <= cut.order and cuts[i].gain >= cut.gain - rounding:
                return
        for i in range(best.n):
            if cuts[i].gain < cut.gain - tolerance:
                continue
            if cuts[i].order < cut.order or cuts[i].gain > cut.gain + rounding:
                cuts[n_kept] = cuts[i]
                n_kept += 1
    n_kept = min(n_kept, MAX_KEPT_CUTS - 1)
    cuts[n_kept], best.n = cut, n_kept + 1
    if cut.gain > best.greatest:
        best.greatest, best.order_of_greatest = cut.gain, cut.order


cdef inline void merge_best_splits(BestSplit* whole, const BestSplit* part) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(part.n):
        offer(whole, part.cuts[i])


cdef inline const Cut* winner_of(const BestSplit* best) noexcept nogil:
    """NULL if no cut was offered."""
    cdef const Cut* winner = NULL
    cdef Py_ssize_t i
    for i in range(best.n):
        if winner == NULL or best.cuts[i].order < winner.order:
            winner = &best.cuts[i]
    return winner
