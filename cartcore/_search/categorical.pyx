"""Splits of a categorical feature's levels into two sets.

A subset is offered under a position, from which the winner's levels are worked out again. With n
levels, position i < n is level i against the rest; n * k + i is the first i + 1 levels of the
k-th ordering; and where every subset is tried, FIRST_MASK + m is the levels in the bit mask m.
"""

from libc.math cimport INFINITY, NAN, rint, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints
from cartcore._core.best_split cimport (
    BestSplit, gain_to_beat, is_beyond_reach, is_heavier, new_cut, offer, open_like, position_of,
    tie_order, tolerance_at, winner_of,
)
from cartcore._core.compiler cimport took
from cartcore._core.node cimport Entry, Range, TreeNode
from cartcore._core.pool cimport count_work
from cartcore._core.sort cimport sort_values
from cartcore._criteria.criterion cimport (
    MAX_AXES, MISSING_LEVEL, ROWS, THE_MEAN, WEIGHT, Levels, Objective, Run, Side, clear, cost_of,
    gain_of_sides, gain_of_sums, merge,
)
from cartcore._search.fit cimport is_charged
from cartcore._search.levels cimport lasting_share, sum_levels
from cartcore._search.sampling cimport random_level_key, random_threshold
from cartcore._splitter cimport run_of


cdef enum:  # orderings of a feature's levels
    BY_MEAN = 1  # or by the share of the rarer of two classes
    BY_PRINCIPAL_COMPONENT = 2
    BY_PREDICTION = 3  # of a criterion that is not additive
    BY_AXIS = 4  # BY_AXIS + k: along the axis that matters k-th most

cdef enum:
    POWER_ITERATIONS = 12
    MAX_EXHAUSTIVE_LEVELS = 12
    FIRST_MASK = MAX_EXHAUSTIVE_LEVELS * (BY_AXIS + MAX_AXES)

cdef struct Subsets:
    const Search* search
    const Fit* fit
    const Node* node
    Py_ssize_t feature
    Levels levels


cdef int open_subsets(
    Subsets* s, const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil:
    s.search, s.fit, s.node, s.feature = search, fit, node, feature
    return sum_levels(search.worker, fit, node, feature, &s.levels)


cdef int search_levels(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil:
    cdef Arena mark = search.worker.scratch
    cdef Subsets s
    open_subsets(&s, search, fit, node, feature)
    if is_charged(fit, feature):
        offer_best_subset_less_chance(s)
    else:
        offer_subsets(&s)
    search.worker.scratch = mark
    return 0


cdef int offer_best_subset_less_chance(Subsets s) except -1 nogil:
    """The feature's best subset competes with the part of its gain that new rows may see too."""
    cdef BestSplit* shared = s.search.best
    cdef Search search = s.search[0]
    cdef BestSplit own
    if s.levels.n == s.node.tree_node.n_samples:  # each row has a level to itself
        return 0
    open_like(&own, shared)
    s.search, search.best = &search, &own
    offer_subsets(&s)
    if own.n == 0 or is_beyond_reach(shared, s.feature, own.greatest):
        return 0
    cdef double share
    if search.lasting_shares != NULL:
        share = search.lasting_shares[s.feature]
    else:
        share = lasting_share(search.worker, s.fit, s.node, s.feature, &s.levels)
    cdef Cut cut = winner_of(&own)[0]
    if share > 0:
        cut.chance_gain, cut.gain = cut.gain * (1 - share), cut.gain * share
        offer(shared, cut)
    return 0


cdef int offer_subsets(const Subsets* s) except -1 nogil:
    cdef const Fit* fit = s.fit
    cdef bint can_try_all = s.levels.n <= MAX_EXHAUSTIVE_LEVELS
    cdef bint is_additive = fit.objective.is_additive
    cdef Py_ssize_t axis, n_axes = fit.objective.n_axes
    if s.levels.n < 2:
        pass
    elif fit.limits.random_cuts:
        offer_random_subset(s)
    elif fit.limits.one_vs_rest or s.levels.n <= 3:  # of three levels, that is every subset
        offer_each_level(s)
    elif is_best_subset_a_cut(s):
        if not offer_cuts(s, BY_MEAN) and can_try_all:
            offer_every_subset(s)
    elif can_try_all:
        offer_every_subset(s)
    elif not is_additive:
        offer_cuts(s, BY_MEAN)
        offer_cuts(s, BY_PREDICTION)
    else:
        offer_each_level(s)
        offer_cuts(s, BY_PRINCIPAL_COMPONENT)
        if n_axes > 1:
            for axis in range(min(n_axes, MAX_AXES)):
                offer_cuts(s, BY_AXIS + axis)
    return 0


cdef inline bint is_best_subset_a_cut(const Subsets* s) noexcept nogil:
    """Whether the best subset, legal or not, is a cut of the levels in the order of their means."""
    cdef const Objective* objective = s.search.objective
    if not objective.criterion.has_ordered_subsets or objective.n_outputs > 1:
        return False
    return objective.n_axes <= 2 or (
        s.node.stats.n_classes == 2 and s.node.constraints.min_rows == 1
        and s.node.constraints.min_weight == 0
    )


cdef inline const double* sums_of(const Subsets* s, Py_ssize_t level) noexcept nogil:
    return s.levels.sums + level * s.search.objective.width


cdef inline void offer_subset(const Subsets* s, double gain, Py_ssize_t position) noexcept nogil:
    cdef int64_t order = tie_order(s.search.best, s.feature, False, position)
    if gain >= gain_to_beat(s.search.best, order):
        offer(s.search.best, new_cut(s.feature, order, gain, NAN, False))


cdef int offer_every_subset(const Subsets* s) except -1 nogil:
    """The last level always goes right, so that no split is tried twice."""
    cdef const Search* search = s.search
    cdef Py_ssize_t level, mask, rest, width = search.objective.width, n_masks = 1 << s.levels.n
    cdef double* sums = take_doubles(&search.worker.scratch, n_masks * width)
    cdef Side* sides = NULL
    cdef double gain
    took("every subset of levels")
    clear(search.objective, sums)
    for level in range(s.levels.n):
        for mask in range(1 << level):
            merge(
                search, sums + ((1 << level) + mask) * width, sums + mask * width, sums_of(s, level)
            )
    if not search.objective.is_additive:
        sides = <Side*>take(&search.worker.scratch, n_masks * sizeof(Side))
        search.objective.criterion.describe_subsets(search, &s.levels, sides)
    for mask in range(1, n_masks // 2):
        rest = n_masks - 1 - mask
        if sides == NULL:
            gain = gain_of_sums(search, s.feature, sums + mask * width, sums + rest * width)
        elif has_enough_rows(s, sums[mask * width + ROWS]):
            gain = gain_of_sides(search, s.feature, &sides[mask], &sides[rest])
        else:
            continue
        offer_subset(s, gain, FIRST_MASK + mask)
    return count_work(search.worker, 8 * n_masks * width)


cdef inline bint has_enough_rows(const Subsets* s, double n_left) noexcept nogil:
    return min(n_left, s.node.stats.sums[ROWS] - n_left) >= s.node.constraints.min_rows


cdef double* sum_later_levels(const Subsets* s, const Entry* order) except NULL nogil:
    """For each level in this order, or else in their own, the sums of those after it.

    Room for two more vectors of sums follows, for the caller. The first is cleared.
    """
    cdef const Objective* objective = s.search.objective
    cdef Py_ssize_t i, n = s.levels.n, width = objective.width
    cdef double* after = take_doubles(&s.search.worker.scratch, (n + 2) * width)
    clear(objective, after + (n - 1) * width)
    clear(objective, after + n * width)
    for i in range(n - 1, 0, -1):
        merge(
            s.search, after + (i - 1) * width, after + i * width,
            sums_of(s, i if order == NULL else order[i].row),
        )
        count_work(s.search.worker, width)
    return after


cdef int offer_each_level(const Subsets* s) except -1 nogil:
    cdef const Objective* objective = s.search.objective
    cdef Py_ssize_t i, k, n = s.levels.n, width = objective.width
    cdef double* after = sum_later_levels(s, NULL)
    cdef double* before = after + n * width
    cdef double* rest = before + width
    cdef Entry* order = <Entry*>take(&s.search.worker.scratch, n * sizeof(Entry))
    cdef double gain
    for i in range(1 if n == 2 else n):
        if objective.is_additive:
            merge(s.search, rest, before, after + i * width)
            gain = gain_of_sums(s.search, s.feature, sums_of(s, i), rest)
            merge(s.search, before, before, sums_of(s, i))
        else:
            for k in range(n):
                order[k].row = (i + k) % n
            score_by_rows(s, order, 0, 1, &gain)
        offer_subset(s, gain, i)
        count_work(s.search.worker, width)
    return 0


cdef bint offer_cuts(const Subsets* s, Py_ssize_t ordering) except -1 nogil:
    """Return False if an illegal cut gains more than any other, and enough to win."""
    cdef const Search* search = s.search
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t i, n = s.levels.n
    cdef double* gains = take_doubles(&search.worker.scratch, n)
    cdef double best_illegal = score_cuts(
        s, order_levels(search, &s.levels, ordering), 0, n - 1, gains
    )
    cdef double best_legal = -INFINITY
    for i in range(n - 1):
        offer_subset(s, gains[i], n * ordering + i)
        best_legal = max(best_legal, gains[i])
    search.worker.scratch = mark
    return (
        best_illegal <= best_legal + tolerance_at(search.best, 0)
        or best_illegal < gain_to_beat(search.best, tie_order(search.best, s.feature, False, 0))
    )


cdef double score_cuts(
    const Subsets* s, const Entry* order, Py_ssize_t first, Py_ssize_t stop, double* gains
) except? -1 nogil:
    """Write the gain of each of these cuts of the order. Return the best of the illegal ones."""
    cdef const Search* search = s.search
    cdef Py_ssize_t i, width = search.objective.width
    cdef double best_illegal = -INFINITY
    if not search.objective.is_additive:
        score_by_rows(s, order, first, stop, gains)
        return best_illegal
    cdef double* after = sum_later_levels(s, order)
    cdef double* before = after + s.levels.n * width
    for i in range(stop):
        merge(search, before, before, sums_of(s, order[i].row))
        if i < first:
            continue
        gains[i] = gain_of_sums(search, s.feature, before, after + i * width)
        if gains[i] == -INFINITY:
            best_illegal = max(
                best_illegal,
                search.cost - cost_of(search, before) - cost_of(search, after + i * width),
            )
    return best_illegal


cdef int score_by_rows(
    const Subsets* s, const Entry* order, Py_ssize_t first, Py_ssize_t stop, double* gains
) except -1 nogil:
    """The same without sums: list the rows in the levels' order, as if the feature were numeric."""
    cdef const Search* search = s.search
    cdef const Levels* levels = &s.levels
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t i, k, n_rows = s.node.rows.n, n = 0
    cdef Entry* entries = <Entry*>take(&search.worker.scratch, n_rows * sizeof(Entry))
    cdef double* row_gains = take_doubles(&search.worker.scratch, n_rows)
    cdef int32_t* last_rows = take_ints(&search.worker.scratch, levels.n)
    cdef double n_left = 0
    for i in range(levels.n):
        for k in range(levels.starts[order[i].row], levels.starts[order[i].row + 1]):
            entries[n], n = Entry(levels.entries[k].row, i), n + 1
        last_rows[i] = n - 1
    cdef Run run = run_of(search, entries, n_rows, s.feature)
    run.first, run.stop = last_rows[first], last_rows[stop - 1] + 1
    search.objective.criterion.score_cuts(search, &run, row_gains)
    for i in range(stop):
        n_left += sums_of(s, order[i].row)[ROWS]
        if i >= first:
            gains[i] = row_gains[last_rows[i]] if has_enough_rows(s, n_left) else -INFINITY
    search.worker.scratch = mark
    return 0


cdef const Entry* order_at_random(const Subsets* s, Py_ssize_t* n_left) except NULL nogil:
    """Each level gets a random number, and the feature is cut as if those were its values."""
    cdef Py_ssize_t i, n = s.levels.n
    cdef double* keys = take_doubles(&s.search.worker.scratch, n)
    cdef Entry* order = <Entry*>take(&s.search.worker.scratch, n * sizeof(Entry))
    for i in range(n):
        keys[i] = random_level_key(s.node, s.feature, i)
    sort_values(s.search.worker, keys, NULL, n, order)
    cdef Range seen = Range(keys[order[0].row], keys[order[n - 1].row])
    cdef double threshold = random_threshold(s.node, s.feature, seen, seen)
    n_left[0] = 1
    while not s.fit.limits.one_vs_rest and n_left[0] < n - 1:
        if keys[order[n_left[0]].row] > threshold:
            break
        n_left[0] += 1
    return order


cdef int offer_random_subset(const Subsets* s) except -1 nogil:
    cdef Py_ssize_t n_left, n = s.levels.n
    cdef double* gains = take_doubles(&s.search.worker.scratch, n)
    cdef const Entry* order = order_at_random(s, &n_left)
    score_cuts(s, order, n_left - 1, n_left, gains)
    offer_subset(s, gains[n_left - 1], n + n_left - 1)
    return 0


cdef int mark_left_levels(const Subsets* s, Py_ssize_t position, uint8_t* is_left) except -1 nogil:
    cdef Py_ssize_t i, n_left, n = s.levels.n
    cdef const Entry* order
    if position < n:
        for i in range(n):
            is_left[i] = i == position
    elif n <= MAX_EXHAUSTIVE_LEVELS and position >= FIRST_MASK:
        for i in range(n):
            is_left[i] = ((position - FIRST_MASK) >> i) & 1
    else:
        if s.fit.limits.random_cuts:
            order = order_at_random(s, &n_left)
        else:
            order = order_levels(s.search, &s.levels, position // n)
        for i in range(n):
            is_left[order[i].row] = i <= position % n
    return 0


cdef int record_subset(
    const Search* search, const Fit* fit, const Node* node, const Cut* cut
) except -1 nogil:
    """Write the winning subset into the tree, as the levels of its lighter side."""
    cdef Subsets s
    open_subsets(&s, search, fit, node, cut.feature)
    cdef TreeNode* split = node.tree_node
    cdef int32_t* codes = s.levels.codes
    cdef Py_ssize_t level, n = s.levels.n, n_listed = 0
    cdef uint8_t* is_left = <uint8_t*>take(&search.worker.scratch, n)
    mark_left_levels(&s, position_of(cut), is_left)

    cdef double[2] weights = [0, 0]
    for level in range(n):
        weights[is_left[level]] += sums_of(&s, level)[WEIGHT]
    split.levels_left = not is_heavier(weights[True], weights[False])
    split.threshold, split.saw_missing = NAN, codes[n - 1] == MISSING_LEVEL
    split.missing_left = is_left[n - 1] if split.saw_missing else not split.levels_left
    for level in range(n - split.saw_missing):
        codes[n_listed] = codes[level]
        n_listed += is_left[level] == split.levels_left
    cdef int32_t* listed = take_ints(&search.worker.kept, 1 + n_listed)
    listed[0] = n_listed
    memcpy(listed + 1, codes, n_listed * sizeof(int32_t))
    split.levels = listed
    return 0


cdef const Entry* order_levels(
    const Search* search, const Levels* levels, Py_ssize_t ordering
) except NULL nogil:
    """The levels by their deviation along one direction, rounded so that equal means tie."""
    cdef const Objective* objective = search.objective
    cdef const double* totals = search.stats.sums
    cdef Py_ssize_t level, axis, n = levels.n
    cdef double* keys = take_doubles(&search.worker.scratch, n)
    cdef double spread = objective.criterion.scatter(objective, totals)
    if ordering == BY_PREDICTION:
        objective.criterion.predict_levels(search, levels, keys)
        sort_values(search.worker, keys, NULL, n, <Entry*>keys)
        return <Entry*>keys
    if ordering == BY_PRINCIPAL_COMPONENT:
        project_on_principal_component(search, levels, keys)
    else:
        axis = THE_MEAN if ordering == BY_MEAN else ordering - BY_AXIS
        axis = objective.criterion.axis_at(search, axis)
        for level in range(n):
            keys[level] = deviation(search, levels, level, axis)
    cdef double steps = 2.0 ** 42 * sqrt(totals[WEIGHT] / spread) if spread > 0 else 0
    for level in range(n):
        keys[level] = rint(keys[level] * steps)
    sort_values(search.worker, keys, NULL, n, <Entry*>keys)
    return <Entry*>keys


cdef inline double deviation(
    const Search* search, const Levels* levels, Py_ssize_t level, Py_ssize_t axis
) noexcept nogil:
    """A level's mean, or its share of one class, less the node's."""
    cdef const Objective* objective = search.objective
    return (
        objective.criterion.mean_along(levels.sums + level * objective.width, axis)
        - objective.criterion.mean_along(search.stats.sums, axis)
    )


cdef int project_on_principal_component(
    const Search* search, const Levels* levels, double* keys
) except -1 nogil:
    """Along the direction in which the levels' means differ most, found by power iteration."""
    cdef Py_ssize_t level, axis, _iteration, n_axes = search.objective.n_axes
    cdef double* direction = take_doubles(&search.worker.scratch, n_axes)
    cdef double* deviations = take_doubles(&search.worker.scratch, levels.n * n_axes)
    cdef double length, pull
    took("levels along their principal component")
    for axis in range(n_axes):
        direction[axis] = sqrt(axis + 1.0)  # unequal, so that symmetric data cannot cancel it
    for level in range(levels.n):
        for axis in range(n_axes):
            deviations[level * n_axes + axis] = deviation(search, levels, level, axis)
        count_work(search.worker, n_axes)
    for _iteration in range(POWER_ITERATIONS):
        count_work(search.worker, levels.n * n_axes)
        length = 0
        for axis in range(n_axes):
            length += direction[axis] * direction[axis]
        for level in range(levels.n):
            keys[level] = 0
            for axis in range(n_axes):
                keys[level] += deviations[level * n_axes + axis] * direction[axis]
            keys[level] = keys[level] / sqrt(length) if length > 0 else 0
        for axis in range(n_axes):
            direction[axis] = 0
        for level in range(levels.n):
            pull = levels.sums[level * search.objective.width + WEIGHT] * keys[level]
            for axis in range(n_axes):
                direction[axis] += pull * deviations[level * n_axes + axis]
    return 0
