# The tie rule. A cut is tied for best when its gain is within 1e-12 of the node's loss of the
# greatest; of those the lowest feature wins, then missing-goes-right, then the lowest threshold.
#
# The greatest gain is known only at the end, so a contest keeps every cut that could still win.
# Gains are compared on a grid as fine as their rounding error, which bounds the number kept and
# makes the outcome the same in whatever order the cuts are offered.

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, NAN, isinf
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from cartcore._arena cimport Arena, take


cdef enum:
    CAPACITY = 2256  # grid steps in the tolerance: below 1e-12 * 2**51 + 2

cdef struct Cut:
    int64_t order  # feature, missing side and position, packed so that the least wins a tie
    int64_t score  # the gain, in grid steps
    double gain
    double threshold  # NaN until someone who has the values fills it in

cdef struct Contest:
    double bar  # a cut that gains less cannot win, and need not be offered
    double step
    double steps_per_gain
    int64_t tolerance  # in steps
    int64_t lead  # bar = top + lead steps: 1 while cuts arrive in tie order, else -tolerance
    int64_t top
    Py_ssize_t n
    Cut* cuts
    double* profile  # if set, just note the best gain at each position


cdef inline double tolerance() noexcept nogil:
    return 1e-12


cdef inline bint is_heavier(double weight, double other) noexcept nogil:
    return weight - other > tolerance() * (weight + other)


cdef inline double midpoint(double low, double high) noexcept nogil:
    """A threshold s with low <= s < high, even for adjacent doubles and infinities."""
    cdef double middle = (low + high) / 2
    if isinf(middle):
        middle = low / 2 + high / 2
    return middle if low <= middle < high else low


cdef inline int64_t order_of(
    Py_ssize_t feature, bint missing_left, Py_ssize_t position
) noexcept nogil:
    return (2 * <int64_t>feature + missing_left << 32) + position


cdef inline Py_ssize_t feature_of(const Cut* cut) noexcept nogil:
    return cut.order >> 33


cdef inline bint sends_missing_left(const Cut* cut) noexcept nogil:
    return cut.order >> 32 & 1


cdef inline Py_ssize_t position_of(const Cut* cut) noexcept nogil:
    return cut.order & 0xFFFFFFFFLL


cdef inline int open_contest(
    Contest* contest, Arena* arena, double loss, bint in_tie_order
) except -1 nogil:
    cdef uint64_t bits
    cdef double power_of_two
    memcpy(&bits, &loss, 8)
    bits &= 0x7FF0000000000000ULL
    memcpy(&power_of_two, &bits, 8)
    contest.step = max(power_of_two / 1125899906842624.0, DBL_MIN)  # 2**50
    contest.steps_per_gain = 1 / contest.step
    contest.tolerance = <int64_t>(tolerance() * loss * contest.steps_per_gain)
    contest.lead = 1 if in_tie_order else -contest.tolerance
    contest.bar = -DBL_MAX
    contest.top = -CAPACITY
    contest.n = 0
    contest.cuts = <Cut*>take(arena, CAPACITY * sizeof(Cut))
    contest.profile = NULL
    return 0


cdef inline void offer(Contest* contest, double gain, int64_t order) noexcept nogil:
    gain = max(gain, 0.0)
    enter(contest, Cut(order, <int64_t>(gain * contest.steps_per_gain), gain, NAN))


cdef inline void enter(Contest* contest, Cut cut) noexcept nogil:
    cdef Py_ssize_t i, kept = 0
    cdef Cut* cuts = contest.cuts
    if contest.profile != NULL:
        contest.profile[position_of(&cut)] = max(contest.profile[position_of(&cut)], cut.gain)
        return
    if cut.score - contest.tolerance <= contest.top:  # no clear lead: weigh it against the others
        if cut.score < contest.top - contest.tolerance:
            return
        for i in range(contest.n):
            if cuts[i].order <= cut.order and cuts[i].score >= cut.score:
                return
        for i in range(contest.n):
            cuts[kept] = cuts[i]
            kept += cuts[i].score >= cut.score - contest.tolerance and (
                cuts[i].order < cut.order or cuts[i].score > cut.score
            )
    cuts[kept] = cut
    contest.n = kept + 1
    contest.top = max(contest.top, cut.score)
    if contest.top + contest.lead > 0:
        contest.bar = max(contest.bar, (contest.top + contest.lead) * contest.step)


cdef inline void expect(Contest* contest, double gain) noexcept nogil:
    """Raise the bar for a legal cut of this gain that has yet to be offered."""
    if gain > (contest.tolerance + 2) * contest.step:
        contest.bar = max(contest.bar, gain - (contest.tolerance + 2) * contest.step)


cdef inline bint has_reached(const Contest* contest, double gain) noexcept nogil:
    """Whether some cut has this gain, but for rounding."""
    return contest.n and (contest.top + 8) * contest.step >= gain


cdef inline const Cut* winner_of(const Contest* contest) noexcept nogil:
    cdef const Cut* winner = NULL
    cdef Py_ssize_t i
    for i in range(contest.n):
        if winner == NULL or contest.cuts[i].order < winner.order:
            winner = &contest.cuts[i]
    return winner


cdef inline void merge_contests(Contest* whole, const Contest* part) noexcept with gil:
    """Safe from any thread: the GIL is the lock."""
    cdef Py_ssize_t i
    for i in range(part.n):
        enter(whole, part.cuts[i])
