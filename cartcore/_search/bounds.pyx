"""Branch and bound: rule out whole groups of sorted rows from their sums alone.

A span of groups is halved for as long as the criterion's upper bound on its cuts reaches the best
gain known. docs/search.md proves the bounds.
"""

from libc.math cimport INFINITY, sqrt

from cartcore._criteria.criterion cimport (
    ROWS, WEIGHT, assign, gain_of_sides, loss_rounding, merge, side_of,
)


cdef const double* sum_groups(Bounding* bounding, double* groups, Py_ssize_t n) noexcept nogil:
    """Build the tree over n groups' sums, in the room after them, and return their total."""
    cdef const Objective* objective = bounding.search.objective
    cdef Py_ssize_t i, height = 0, width = objective.width
    cdef double* upper = groups + (n + 1) * width
    bounding.layers[0], bounding.sizes[0] = groups, n
    while n > 1:
        for i in range(n // 2):
            merge(
                objective, upper + i * width, groups + 2 * i * width, groups + (2 * i + 1) * width
            )
        if n % 2:
            assign(objective, upper + (n // 2) * width, groups + (n - 1) * width)
        height, n = height + 1, (n + 1) // 2
        bounding.layers[height], bounding.sizes[height] = upper, n
        groups, upper = upper, upper + n * width
    bounding.height, bounding.spare = height, upper
    return groups


cdef void measure_edge(
    Bounding* bounding, Edge* edge, const double* left, const double* right, bint is_a_cut
) noexcept nogil:
    """Fill in `edge` from the sums on its two sides, either of which may be empty.

    If it is a legal cut that gains more than `bounding.best`, raise that to its gain.
    """
    cdef const Search* search = bounding.search
    edge.left_sums, edge.right_sums, edge.legal_gain = left, right, -INFINITY
    if left[ROWS] == 0 or right[ROWS] == 0:
        edge.left.cost = search.cost if left[ROWS] else 0
        edge.right.cost = search.cost if right[ROWS] else 0
        edge.sqrt_gain = 0
        return
    edge.left, edge.right = side_of(search, left), side_of(search, right)
    cdef double gain = search.cost - edge.left.cost - edge.right.cost
    edge.sqrt_gain = sqrt(max(gain, 0.0) + loss_rounding(search))
    edge.sqrt_scale = sqrt(1 / left[WEIGHT] + 1 / right[WEIGHT])
    if is_a_cut and min(left[ROWS], right[ROWS]) >= search.constraints.min_rows:
        edge.legal_gain = gain_of_sides(search, bounding.feature, &edge.left, &edge.right)
        bounding.best = max(bounding.best, edge.legal_gain)


cdef int branch_and_bound(Bounding* bounding, const Edge* first, const Edge* last) except -1 nogil:
    """Visit each group whose bound, on the cuts inside it and at its edges, reaches the best."""
    return descend(bounding, bounding.height, 0, first, last, INFINITY)


cdef int descend(
    Bounding* bounding, Py_ssize_t height, Py_ssize_t index, const Edge* first, const Edge* last,
    double bound,
) except -1 nogil:
    """Bound the groups between two edges, then rule them out, halve them, or visit the only one.

    `bound` comes from the larger span that holds these groups, so it is valid for them too.
    """
    cdef const Search* search = bounding.search
    cdef const Objective* objective = search.objective
    cdef const uint8_t* is_uniform = bounding.is_uniform
    cdef Py_ssize_t width = objective.width
    while height and 2 * index + 1 == bounding.sizes[height - 1]:  # an only child
        height, index = height - 1, 2 * index
    cdef const double* inside = bounding.layers[height] + index * width
    if min(last.left_sums[ROWS], first.right_sums[ROWS]) < search.constraints.min_rows:
        return 0
    cdef bint has_one_inner_cut = (
        height == 1 and is_uniform[2 * index] and is_uniform[2 * index + 1]
    )
    if height == 0 and (is_uniform[index] or inside[ROWS] == 1):
        bound = min(bound, max(first.legal_gain, last.legal_gain))
    elif not has_one_inner_cut:  # one cut is quicker to score than to bound
        bound = min(
            bound,
            objective.criterion.upper_bound(
                search, first, inside, last, bound_to_reach(bounding)
            ),
        )
    if bound < bound_to_reach(bounding):
        return 0
    if height == 0:
        return bounding.visit(bounding.context, index, bound, first, last)

    cdef const double* halves = bounding.layers[height - 1] + 2 * index * width
    cdef double* left = bounding.spare + 2 * (height - 1) * width
    cdef double* right = left + width
    cdef Edge middle
    merge(objective, left, first.left_sums, halves)
    merge(objective, right, halves + width, last.right_sums)
    measure_edge(bounding, &middle, left, right, True)
    if first.sqrt_gain >= last.sqrt_gain:  # the likelier half first: it may rule out the other
        descend(bounding, height - 1, 2 * index, first, &middle, bound)
        return descend(bounding, height - 1, 2 * index + 1, &middle, last, bound)
    descend(bounding, height - 1, 2 * index + 1, &middle, last, bound)
    return descend(bounding, height - 1, 2 * index, first, &middle, bound)
