"""Splits of a categorical feature's levels into two sets, scored from the sums per level.

A candidate is named by a position, from which the winner's set is worked out again:
a bit mask when every subset is tried; otherwise `n_levels * way + index`, where way 0 is
one level against the rest and each later way is a cut of one ordering of the levels.
"""

from libc.math cimport NAN, rint, sqrt
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._contest cimport is_heavier, offer, order_of
from cartcore._levels cimport MISSING_LEVEL, Levels, sum_levels
from cartcore._moments cimport MEANS
from cartcore._nodes cimport MODEL, Entry
from cartcore._sorting cimport sort_values
from cartcore._sums cimport (
    CLASSES,
    LINEAR,
    SQUARED,
    WEIGHT,
    clear,
    combine,
    cost,
    gain_of_cut,
    has_classes,
)
from cartcore._workers cimport spend


cdef enum:
    MAX_EXHAUSTIVE = 12  # levels
    MAX_AXES = 4  # classes or outputs that each give an ordering, beside the principal component
    POWER_ITERATIONS = 12

cdef enum Plan:
    SINGLES  # each level against the rest: with three levels, that is every subset
    ORDERED  # by the mean, or one class's share: the best subset is a cut of that order
    EXHAUSTIVE
    HEURISTIC

cdef struct Subsets:
    Worker* worker
    const Problem* problem
    const Node* node
    Py_ssize_t feature
    Levels levels
    Plan plan
    Py_ssize_t first_axis  # where the class weights, or the outputs' sums, lie in the sums
    Py_ssize_t n_axes
    double cost


cdef int open_subsets(
    Subsets* s, Worker* worker, const Problem* problem, const Node* node, Py_ssize_t feature,
    bint with_codes,
) except -1 nogil:
    s.worker, s.problem, s.node, s.feature = worker, problem, node, feature
    sum_levels(worker, problem, node, feature, with_codes, &s.levels)
    s.cost = cost(problem, node, node.sums)
    s.first_axis = CLASSES if has_classes(problem) else LINEAR
    s.n_axes = problem.width - CLASSES if has_classes(problem) else problem.n_outputs
    cdef Py_ssize_t k, n_present = 0
    if problem.one_vs_rest or s.levels.n <= 3:
        s.plan = SINGLES
    elif problem.family == MODEL:
        s.plan = EXHAUSTIVE if s.levels.n <= MAX_EXHAUSTIVE else HEURISTIC
    elif problem.n_outputs == 1 and s.n_axes <= 2:
        s.plan = ORDERED
    else:
        s.plan = EXHAUSTIVE if s.levels.n <= MAX_EXHAUSTIVE else HEURISTIC
        if problem.n_outputs == 1 and problem.min_leaf == 1 and node.min_weight == 0:
            for k in range(s.n_axes):
                n_present += node.sums[CLASSES + k] > 0
            if n_present == 2:
                s.plan = ORDERED
    return 0


cdef int offer_subsets(
    Worker* worker, Contest* contest, const Problem* problem, const Node* node, Py_ssize_t feature
) except -1 nogil:
    cdef Arena mark = worker.scratch
    cdef Subsets s
    cdef Py_ssize_t way
    open_subsets(&s, worker, problem, node, feature, False)
    if s.levels.n < 2:
        pass
    elif s.plan == EXHAUSTIVE:
        offer_every_subset(&s, contest)
    elif s.plan == HEURISTIC:
        for way in range(2 if s.n_axes == 1 else 2 + min(s.n_axes, MAX_AXES)):
            offer_along(&s, contest, way)
    else:
        offer_along(&s, contest, s.plan == ORDERED)
    worker.scratch = mark
    return 0


cdef inline const double* sums_of(const Subsets* s, Py_ssize_t level) noexcept nogil:
    return s.levels.sums + level * s.problem.width


cdef inline void offer_sides(
    const Subsets* s, Contest* contest, const double* left, const double* right, Py_ssize_t position
) noexcept nogil:
    cdef double gain = gain_of_cut(s.problem, s.node, s.cost, s.feature, left, right)
    if gain >= contest.bar:
        offer(contest, gain, order_of(s.feature, False, position))


cdef int offer_every_subset(const Subsets* s, Contest* contest) except -1 nogil:
    """The last level always goes right, so that no split is tried twice."""
    cdef Py_ssize_t level, mask, width = s.problem.width, everything = (1 << s.levels.n) - 1
    cdef double* sums = take_doubles(&s.worker.scratch, (everything + 1) * width)
    clear(s.problem, sums)
    for level in range(s.levels.n):
        for mask in range(1 << level):
            combine(
                s.problem, sums + (mask | 1 << level) * width, sums + mask * width,
                sums_of(s, level),
            )
    for mask in range(1, 1 << s.levels.n - 1):
        offer_sides(s, contest, sums + mask * width, sums + (everything ^ mask) * width, mask)
    return spend(s.worker, everything * width)


cdef int offer_along(const Subsets* s, Contest* contest, Py_ssize_t way) except -1 nogil:
    cdef const Problem* problem = s.problem
    cdef Arena mark = s.worker.scratch
    cdef Py_ssize_t i, n = s.levels.n, width = problem.width
    cdef double* after = take_doubles(&s.worker.scratch, (n + 2) * width)  # each level in turn
    cdef double* before = after + n * width
    cdef double* rest = before + width
    cdef const Entry* order = order_levels(s, way) if way else NULL
    clear(problem, after + (n - 1) * width)
    for i in range(n - 1, 0, -1):
        combine(
            problem, after + (i - 1) * width, after + i * width,
            sums_of(s, order[i].row if way else i),
        )
    clear(problem, before)
    for i in range(n - 1 if way or n == 2 else n):
        if way:
            combine(problem, before, before, sums_of(s, order[i].row))
            offer_sides(s, contest, before, after + i * width, n * way + i)
        else:
            combine(problem, rest, before, after + i * width)
            offer_sides(s, contest, sums_of(s, i), rest, i)
            combine(problem, before, before, sums_of(s, i))
    s.worker.scratch = mark
    return spend(s.worker, n * width)


cdef inline double deviation(const Subsets* s, Py_ssize_t level, Py_ssize_t axis) noexcept nogil:
    """A level's mean, or share of one class, less the node's."""
    cdef const double* sums = sums_of(s, level)
    if s.problem.family == MODEL:
        return sums[MEANS]  # of the node's residuals
    axis += s.first_axis
    return sums[axis] / sums[WEIGHT] - s.node.sums[axis] / s.node.sums[WEIGHT]


cdef const Entry* order_levels(const Subsets* s, Py_ssize_t way) except NULL nogil:
    """The levels by their deviation along one direction, rounded so that equal means tie."""
    cdef Py_ssize_t level, axis, n = s.levels.n
    cdef const double* totals = s.node.sums
    cdef double* keys = take_doubles(&s.worker.scratch, n)
    cdef double spread = totals[WEIGHT] if has_classes(s.problem) else totals[SQUARED]
    if s.problem.family == MODEL:
        spread = s.node.loss
    if way == 1 and s.plan == HEURISTIC:
        project_on_principal_component(s, keys)
    else:
        axis = 0 if s.plan == ORDERED else way - 2
        if has_classes(s.problem):  # of two classes the rarer, whose share is the more precise
            axis = heaviest_class(s, 1 if s.plan == ORDERED else axis)
            spread = totals[CLASSES + axis]
        for level in range(n):
            keys[level] = deviation(s, level, axis)
    cdef double steps = (1LL << 42) * sqrt(totals[WEIGHT] / spread) if spread > 0 else 0
    for level in range(n):
        keys[level] = rint(keys[level] * steps)
    sort_values(s.worker, keys, n, <Entry*>keys)
    return <Entry*>keys


cdef Py_ssize_t heaviest_class(const Subsets* s, Py_ssize_t place) noexcept nogil:
    """The class that comes in this place by weight, from 0; the lower class on a tie."""
    cdef const double* weights = s.node.sums + CLASSES
    cdef Py_ssize_t[MAX_AXES] ranked
    cdef Py_ssize_t i, j, k
    for i in range(place + 1):
        ranked[i] = -1
        for k in range(s.n_axes):
            for j in range(i):
                if ranked[j] == k:
                    break
            else:
                if ranked[i] < 0 or is_heavier(weights[k], weights[ranked[i]]):
                    ranked[i] = k
    return ranked[place]


cdef int project_on_principal_component(const Subsets* s, double* keys) except -1 nogil:
    """Along the direction in which the levels' means differ most, found by power iteration."""
    cdef double* direction = take_doubles(&s.worker.scratch, s.n_axes)
    cdef Py_ssize_t level, axis, _iteration
    cdef double length
    for axis in range(s.n_axes):
        direction[axis] = sqrt(axis + 1.0)  # any start that favours no two axes alike
    for _iteration in range(POWER_ITERATIONS):
        length = 0
        for axis in range(s.n_axes):
            length += direction[axis] * direction[axis]
        for level in range(s.levels.n):
            keys[level] = 0
            for axis in range(s.n_axes if length > 0 else 0):
                keys[level] += deviation(s, level, axis) * direction[axis]
            keys[level] /= sqrt(length) if length > 0 else 1
        memset(direction, 0, s.n_axes * sizeof(double))
        for level in range(s.levels.n):
            for axis in range(s.n_axes):
                direction[axis] += (
                    sums_of(s, level)[WEIGHT] * keys[level] * deviation(s, level, axis)
                )
    return 0


cdef int record_subset(
    Worker* worker, const Problem* problem, Node* node, Py_ssize_t feature, Py_ssize_t position
) except -1 nogil:
    """Write the winning subset into the node's record, as the levels of its lighter side."""
    cdef Arena mark = worker.scratch
    cdef Subsets s
    open_subsets(&s, worker, problem, node, feature, True)
    cdef Py_ssize_t level, n = s.levels.n, n_listed = 0
    cdef uint8_t* left = <uint8_t*>take(&worker.scratch, n)
    cdef const Entry* order = NULL
    if s.plan != EXHAUSTIVE and position >= n:
        order = order_levels(&s, position // n)
    for level in range(n):
        if order != NULL:
            left[order[level].row] = level <= position % n
        else:
            left[level] = position >> level & 1 if s.plan == EXHAUSTIVE else level == position

    cdef double[2] weight = [0, 0]
    for level in range(n):
        weight[left[level]] += sums_of(&s, level)[WEIGHT]
    cdef bint levels_left = not is_heavier(weight[True], weight[False])
    node.record.levels_left = levels_left
    node.record.missing_left = not levels_left
    node.record.threshold = NAN
    if s.levels.codes[n - 1] == MISSING_LEVEL:
        n -= 1
        node.record.missing_left = left[n]
    for level in range(n):
        s.levels.codes[n_listed] = s.levels.codes[level]
        n_listed += left[level] == levels_left
    cdef int32_t* listed = <int32_t*>take(&worker.kept, (1 + n_listed) * sizeof(int32_t))
    listed[0] = n_listed
    for level in range(n_listed):
        listed[1 + level] = s.levels.codes[level]
    node.record.levels = listed
    node.saw_missing = True  # its side is settled either way
    worker.scratch = mark
    return 0
