"""Ceilings on the gain of every cut inside a stretch of sorted rows, from sums alone.

Stretches are halved for as long as their ceiling reaches the best gain found.
docs/search.md proves the bounds.
"""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, M_SQRT1_2, log2, sqrt

from cartcore._nodes cimport ENTROPY
from cartcore._sums cimport (
    CLASSES,
    ROWS,
    SQUARED,
    WEIGHT,
    assign,
    clear,
    combine,
    cost,
    has_classes,
    is_allowed,
    side_of,
)


cdef enum:
    MAX_LEVELS = 12

# A cut between two groups.
cdef struct Edge:
    const double* left
    const double* right
    double left_cost
    double right_cost
    double legal_gain  # -inf if the cut may not be taken
    double root_gain  # sqrt(gain)
    double leverage  # sqrt(1 / left weight + 1 / right weight)

# Level l holds the sums of 2**l neighbouring groups each.
cdef struct Pyramid:
    Sieve* sieve
    Py_ssize_t feature
    double* levels[MAX_LEVELS]
    Py_ssize_t[MAX_LEVELS] sizes
    double* spare  # two vectors of sums per level
    const unsigned char* uniform
    double* ceilings


cdef void open_sieve(Sieve* sieve, const Problem* problem, const Node* node) noexcept nogil:
    sieve[0] = Sieve(
        problem, node, cost(problem, node, node.sums), -DBL_MAX, max(1e-9 * node.loss, DBL_MIN)
    )


cdef Py_ssize_t room_for_groups(const Problem* problem, Py_ssize_t n) noexcept nogil:
    """How many doubles `sift` needs at `groups`, for at most n of them."""
    return (2 * n + 3 * MAX_LEVELS + 4) * problem.width


cdef void sift(
    Sieve* sieve, Py_ssize_t feature, double* groups, Py_ssize_t n, const double* missing,
    const unsigned char* uniform, double* ceilings,
) noexcept nogil:
    """Give each group a ceiling on the legal cuts inside it and at its edges, or -inf.

    `missing` is NULL or the sums of the rows without a value, which may join either side. It may
    follow the groups. A `uniform` group holds one value, so has no cut inside.
    """
    cdef const Problem* problem = sieve.problem
    cdef Py_ssize_t i, size, top = 0, width = problem.width
    cdef Pyramid pyramid
    pyramid.sieve, pyramid.feature = sieve, feature
    pyramid.uniform, pyramid.ceilings = uniform, ceilings
    for i in range(n):
        ceilings[i] = -INFINITY

    cdef double* lower = groups
    cdef double* upper = groups + (n + 1) * width
    pyramid.levels[0], pyramid.sizes[0] = groups, n
    while pyramid.sizes[top] > 1:
        size = pyramid.sizes[top]
        for i in range(size // 2):
            combine(problem, upper + i * width, lower + 2 * i * width, lower + (2 * i + 1) * width)
        if size & 1:
            assign(problem, upper + size // 2 * width, lower + (size - 1) * width)
        top += 1
        pyramid.levels[top], pyramid.sizes[top] = upper, (size + 1) // 2
        lower, upper = upper, upper + pyramid.sizes[top] * width

    cdef const double* present = lower
    cdef double* nothing = upper
    cdef Edge first, last
    cdef Edge start = Edge(nothing, sieve.node.sums, 0, sieve.cost, -INFINITY, 0, INFINITY)
    cdef Edge end = Edge(sieve.node.sums, nothing, sieve.cost, 0, -INFINITY, 0, INFINITY)
    clear(problem, nothing)
    pyramid.spare = upper + width
    if missing == NULL:
        descend(&pyramid, top, 0, &start, &end, INFINITY)
        return
    measure(&pyramid, &last, present, missing, True)
    descend(&pyramid, top, 0, &start, &last, INFINITY)
    measure(&pyramid, &first, missing, present, False)  # the same split as `last`, mirrored
    descend(&pyramid, top, 0, &first, &end, INFINITY)


cdef inline void measure(
    const Pyramid* pyramid, Edge* edge, const double* left, const double* right, bint is_candidate
) noexcept nogil:
    cdef Sieve* sieve = pyramid.sieve
    cdef const Problem* problem = sieve.problem
    cdef Side left_side = side_of(problem, sieve.node, left)
    cdef Side right_side = side_of(problem, sieve.node, right)
    cdef double gain = sieve.cost - left_side.cost - right_side.cost
    edge[0] = Edge(
        left, right, left_side.cost, right_side.cost, -INFINITY,
        sqrt(max(gain, 0.0) + 1e-3 * sieve.slack), sqrt(1 / left[WEIGHT] + 1 / right[WEIGHT]),
    )
    if is_candidate and min(left[ROWS], right[ROWS]) >= problem.min_leaf and is_allowed(
        problem, sieve.node, pyramid.feature, &left_side, &right_side
    ):
        edge.legal_gain = gain
        sieve.best = max(sieve.best, gain)


cdef void descend(
    const Pyramid* pyramid, Py_ssize_t level, Py_ssize_t index, const Edge* first, const Edge* last,
    double ceiling,
) noexcept nogil:
    """Sift the stretch between two edges. Its parent's ceiling holds for it too."""
    cdef const Sieve* sieve = pyramid.sieve
    cdef const Problem* problem = sieve.problem
    cdef Py_ssize_t width = problem.width
    while level and 2 * index + 1 == pyramid.sizes[level - 1]:  # an only child
        level, index = level - 1, 2 * index
    cdef const double* inside = pyramid.levels[level] + index * width
    if min(last.left[ROWS], first.right[ROWS]) < problem.min_leaf:
        return
    if level == 0 and (pyramid.uniform[index] or inside[ROWS] == 1):
        ceiling = min(ceiling, max(first.legal_gain, last.legal_gain))
    else:
        ceiling = min(ceiling, ceiling_between(sieve, first, inside, last))
    if not is_open(sieve, ceiling):
        return
    if level == 0:
        pyramid.ceilings[index] = max(pyramid.ceilings[index], ceiling)
        return

    cdef const double* halves = pyramid.levels[level - 1] + 2 * index * width
    cdef double* left = pyramid.spare + 2 * level * width
    cdef double* right = left + width
    cdef Edge middle
    combine(problem, left, first.left, halves)
    combine(problem, right, halves + width, last.right)
    measure(pyramid, &middle, left, right, True)
    if first.root_gain >= last.root_gain:  # the likelier half first: it may close the other
        descend(pyramid, level - 1, 2 * index, first, &middle, ceiling)
        descend(pyramid, level - 1, 2 * index + 1, &middle, last, ceiling)
    else:
        descend(pyramid, level - 1, 2 * index + 1, &middle, last, ceiling)
        descend(pyramid, level - 1, 2 * index, first, &middle, ceiling)


cdef inline double ceiling_between(
    const Sieve* sieve, const Edge* first, const double* inside, const Edge* last
) noexcept nogil:
    cdef const Problem* problem = sieve.problem
    cdef double squared = 0 if has_classes(problem) else inside[SQUARED]
    # At best, the rows inside add nothing to the loss of those before and those after.
    cdef double ceiling = sieve.cost - first.left_cost - last.right_cost + squared
    if first.left[ROWS] == 0 or last.right[ROWS] == 0:
        return ceiling
    if problem.family == ENTROPY:
        return min(ceiling, entropy_ceiling(sieve, first.left, inside, last.right))

    # Squared error and Gini: the running sum strays only so far from the line between the edges.
    cdef double loss = max(squared + cost(problem, sieve.node, inside), 0.0) + 1e-3 * sieve.slack
    cdef double stray = sqrt(inside[WEIGHT] * loss) / 2
    if has_classes(problem):
        stray = min(stray, loss * M_SQRT1_2)
    cdef double root = max(
        first.root_gain + stray * first.leverage, last.root_gain + stray * last.leverage
    )
    return min(ceiling, root * root)


cdef inline double xlogx(double x) noexcept nogil:
    return x * log2(x) if x > 0 else 0


cdef double entropy_ceiling(
    const Sieve* sieve, const double* before, const double* inside, const double* after
) noexcept nogil:
    """With the sides' x log x replaced by its tangent, each class is best wholly left or right."""
    cdef const Problem* problem = sieve.problem
    cdef double half = inside[WEIGHT] / 2, total = sieve.node.sums[WEIGHT]
    cdef double left = (before[WEIGHT] + half) / total, right = (after[WEIGHT] + half) / total
    cdef double slope = log2(left / right), b, m, a
    cdef double rise = problem.n_outputs * (slope * half / total - xlogx(left) - xlogx(right) + 1e-13)
    cdef Py_ssize_t k
    for k in range(CLASSES, problem.width):
        b, m, a = before[k] / total, inside[k] / total, after[k] / total
        if m > 0:
            rise += max(xlogx(b) + xlogx(a + m), xlogx(b + m) + xlogx(a) - slope * m)
        else:
            rise += xlogx(b) + xlogx(a)
    return sieve.cost + total * rise
