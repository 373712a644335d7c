"""Ceilings on the gain of every cut inside a stretch of sorted rows, from sums alone.

Stretches are halved for as long as their ceiling reaches the best gain found.
docs/search.md proves the bounds.
"""

from libc.float cimport DBL_MAX, DBL_MIN
from libc.math cimport INFINITY, M_SQRT1_2, log2, sqrt

from cartcore._nodes cimport ENTROPY, MODEL, POISSON, SQUARES
from cartcore._sums cimport (
    CLASSES,
    ROWS,
    SQUARED,
    WEIGHT,
    assign,
    combine,
    cost,
    has_classes,
    is_allowed,
    side_of,
)


cdef Sieve open_sieve(
    const Problem* problem, const Node* node, const Contest* contest
) noexcept nogil:
    cdef double best = contest.top * contest.step if contest.n else -DBL_MAX
    cdef double slack = (1e-7 if problem.family == MODEL else 1e-9) * node.loss
    return Sieve(problem, node, 0, cost(problem, node, node.sums), best, max(slack, DBL_MIN), 0)


cdef const double* stack_groups(Pyramid* pyramid, double* groups, Py_ssize_t n) noexcept nogil:
    """Build the pyramid over n groups' sums, in the room after them, and return their total."""
    cdef const Problem* problem = pyramid.sieve.problem
    cdef Py_ssize_t i, top = 0, width = problem.width
    cdef double* upper = groups + (n + 1) * width
    pyramid.levels[0], pyramid.sizes[0] = groups, n
    while n > 1:
        for i in range(n // 2):
            combine(
                problem, upper + i * width, groups + 2 * i * width, groups + (2 * i + 1) * width
            )
        if n & 1:
            assign(problem, upper + n // 2 * width, groups + (n - 1) * width)
        top, n = top + 1, (n + 1) // 2
        pyramid.levels[top], pyramid.sizes[top] = upper, n
        groups, upper = upper, upper + n * width
    pyramid.top, pyramid.spare = top, upper
    return groups


cdef void measure_edge(
    Sieve* sieve, Edge* edge, const double* left, const double* right, bint is_candidate
) noexcept nogil:
    """Either side may be empty. A legal candidate raises the sieve's best gain."""
    cdef const Problem* problem = sieve.problem
    sieve.n_edges += 1
    edge.left_sums, edge.right_sums, edge.legal_gain = left, right, -INFINITY
    if left[ROWS] == 0 or right[ROWS] == 0:
        edge.left.cost = sieve.cost * (left[ROWS] > 0)
        edge.right.cost = sieve.cost * (right[ROWS] > 0)
        edge.root_gain = 0
        return
    edge.left, edge.right = side_of(problem, sieve.node, left), side_of(problem, sieve.node, right)
    cdef double gain = sieve.cost - edge.left.cost - edge.right.cost
    edge.root_gain = sqrt(max(gain, 0.0) + 1e-3 * sieve.slack)
    edge.leverage = sqrt(1 / left[WEIGHT] + 1 / right[WEIGHT])
    if is_candidate and min(left[ROWS], right[ROWS]) >= problem.min_leaf:
        if is_allowed(problem, sieve.node, sieve.feature, &edge.left, &edge.right):
            edge.legal_gain = gain
            sieve.best = max(sieve.best, gain)


cdef int sift(const Pyramid* pyramid, const Edge* first, const Edge* last) except -1 nogil:
    """Visit each group whose ceiling, on the cuts inside it and at its edges, reaches the best."""
    return descend(pyramid, pyramid.top, 0, first, last, INFINITY)


cdef int descend(
    const Pyramid* pyramid, Py_ssize_t level, Py_ssize_t index, const Edge* first, const Edge* last,
    double ceiling,
) except -1 nogil:
    """Sift the stretch between two edges. Its parent's ceiling holds for it too."""
    cdef Sieve* sieve = pyramid.sieve
    cdef const Problem* problem = sieve.problem
    cdef Py_ssize_t width = problem.width
    while level and 2 * index + 1 == pyramid.sizes[level - 1]:  # an only child
        level, index = level - 1, 2 * index
    cdef const double* inside = pyramid.levels[level] + index * width
    if min(last.left_sums[ROWS], first.right_sums[ROWS]) < problem.min_leaf:
        return 0
    if level == 0 and (pyramid.uniform[index] or inside[ROWS] == 1):
        ceiling = min(ceiling, max(first.legal_gain, last.legal_gain))
    elif level != 1 or not (pyramid.uniform[2 * index] and pyramid.uniform[2 * index + 1]):
        ceiling = min(ceiling, ceiling_between(sieve, first, inside, last))
    if not is_open(sieve, ceiling):
        return 0
    if level == 0:
        return pyramid.visit(pyramid.context, index, ceiling, first, last)

    cdef const double* halves = pyramid.levels[level - 1] + 2 * index * width
    cdef double* left = pyramid.spare + 2 * (level - 1) * width
    cdef double* right = left + width
    cdef Edge middle
    combine(problem, left, first.left_sums, halves)
    combine(problem, right, halves + width, last.right_sums)
    measure_edge(sieve, &middle, left, right, True)
    if first.root_gain >= last.root_gain:  # the likelier half first: it may close the other
        descend(pyramid, level - 1, 2 * index, first, &middle, ceiling)
        return descend(pyramid, level - 1, 2 * index + 1, &middle, last, ceiling)
    descend(pyramid, level - 1, 2 * index + 1, &middle, last, ceiling)
    return descend(pyramid, level - 1, 2 * index, first, &middle, ceiling)


cdef inline double term_left_out(const Sieve* sieve, const double* sums) noexcept nogil:
    """At least the part of these rows' loss that cost() leaves out."""
    cdef double centre = INFINITY
    cdef Py_ssize_t output
    if sieve.problem.family == POISSON:  # y log(y / c) - (y - c) <= (y - c)^2 / c
        for output in range(sieve.problem.n_outputs):
            centre = min(centre, sieve.node.centre[output] or INFINITY)
        return sums[SQUARED] / centre
    return sums[SQUARED] if sieve.problem.family == SQUARES else 0


cdef inline double ceiling_between(
    const Sieve* sieve, const Edge* first, const double* inside, const Edge* last
) noexcept nogil:
    cdef const Problem* problem = sieve.problem
    cdef double squared = term_left_out(sieve, inside)
    # At best, the rows inside add nothing to the loss of those before and those after.
    cdef double ceiling = sieve.cost - first.left.cost - last.right.cost + squared
    if first.left_sums[ROWS] == 0 or last.right_sums[ROWS] == 0 or not is_open(sieve, ceiling):
        return ceiling
    if problem.family == ENTROPY:
        return min(ceiling, entropy_ceiling(sieve, first.left_sums, inside, last.right_sums))
    if problem.family == MODEL or problem.family == POISSON:
        return ceiling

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
    cdef double tangent = slope * half / total - xlogx(left) - xlogx(right)
    cdef double rise = problem.n_outputs * (tangent + 1e-13)  # with room for rounding
    cdef Py_ssize_t k
    for k in range(CLASSES, problem.width):
        b, m, a = before[k] / total, inside[k] / total, after[k] / total
        if m > 0:
            rise += max(xlogx(b) + xlogx(a + m), xlogx(b + m) + xlogx(a) - slope * m)
        else:
            rise += xlogx(b) + xlogx(a)
    return sieve.cost + total * rise
