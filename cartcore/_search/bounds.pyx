"""Branch and bound: rule out whole groups of sorted rows from their sums, and scan those left.

A span of groups is halved for as long as the criterion's upper bound on its cuts reaches the best
gain known. The groups are a histogram's bins, or stretches of a run. docs/search.md has the proofs.
"""

from libc.math cimport INFINITY, sqrt

from cartcore._core.arena cimport Arena, take_doubles, take_zeros
from cartcore._core.best_split cimport gain_to_beat, midpoint, new_cut, offer, tie_order
from cartcore._core.compiler cimport took
from cartcore._core.node cimport RowStore
from cartcore._core.pool cimport count_work
from cartcore._core.tuning cimport ROWS_PER_BOUND
from cartcore._criteria.criterion cimport (
    ROWS, SCORED, WEIGHT, assign, gain_of_sides, gain_of_sums, least_useful_gain, loss_rounding,
    merge, side_of, sum_entries,
)
from cartcore._splitter cimport offer_cut, place_missing, scan_run


cdef enum:
    MAX_GROUPS = 256

# Some entries of a run, in groups. Group g spans starts[g]:starts[g + 1].
cdef struct Grouping:
    const Run* run
    Bounding bounding
    Py_ssize_t[MAX_GROUPS + 1] starts
    uint8_t[MAX_GROUPS] is_uniform

# The sums of the node's rows that lie before some groups, and after them.
cdef struct Outside:
    const double* before
    const double* after


cdef void sum_groups(Bounding* bounding, double* groups, Py_ssize_t n) noexcept nogil:
    """Build the tree over n groups' sums, in the room after them."""
    cdef const Search* search = bounding.search
    cdef const Objective* objective = search.objective
    cdef Py_ssize_t i, height = 0, width = objective.width
    cdef double* upper = groups + (n + 1) * width
    bounding.layers[0], bounding.sizes[0] = groups, n
    while n > 1:
        for i in range(n // 2):
            merge(search, upper + i * width, groups + 2 * i * width, groups + (2 * i + 1) * width)
        if n % 2:
            assign(objective, upper + (n // 2) * width, groups + (n - 1) * width)
        height, n = height + 1, (n + 1) // 2
        bounding.layers[height], bounding.sizes[height] = upper, n
        groups, upper = upper, upper + n * width
    bounding.height, bounding.spare = height, upper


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


cdef int branch_and_bound(Bounding* bounding, Outside outside, bint ends_in_a_cut) except -1 nogil:
    """Visit each group whose bound, on the cuts inside it and at its edges, reaches the best."""
    cdef const Search* search = bounding.search
    cdef const double* inside = bounding.layers[bounding.height]
    cdef double* from_first = bounding.spare + 2 * bounding.height * search.objective.width
    cdef double* up_to_last = from_first + search.objective.width
    cdef Edge first, last
    merge(search, from_first, inside, outside.after)
    merge(search, up_to_last, outside.before, inside)
    measure_edge(bounding, &first, outside.before, from_first, False)
    measure_edge(bounding, &last, up_to_last, outside.after, ends_in_a_cut)
    return descend(bounding, bounding.height, 0, &first, &last, INFINITY)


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

    assert first.left_sums[ROWS] + inside[ROWS] == last.left_sums[ROWS], "an edge has lost rows"
    cdef const double* halves = bounding.layers[height - 1] + 2 * index * width
    cdef double* left = bounding.spare + 2 * (height - 1) * width
    cdef double* right = left + width
    cdef Edge middle
    merge(search, left, first.left_sums, halves)
    merge(search, right, halves + width, last.right_sums)
    measure_edge(bounding, &middle, left, right, True)
    if first.sqrt_gain >= last.sqrt_gain:  # the likelier half first: it may rule out the other
        descend(bounding, height - 1, 2 * index, first, &middle, bound)
        return descend(bounding, height - 1, 2 * index + 1, &middle, last, bound)
    descend(bounding, height - 1, 2 * index + 1, &middle, last, bound)
    return descend(bounding, height - 1, 2 * index, first, &middle, bound)


cdef int note_bound(
    void* bounds, Py_ssize_t group, double bound, const Edge* _first, const Edge* _last
) except -1 nogil:
    (<double*>bounds)[group] = max((<double*>bounds)[group], bound)
    return 0


cdef inline Py_ssize_t place_missing_group(
    const Search* search, const Groups* groups, Outside* ways
) except -1 nogil:
    """As place_missing(), for rows that are known by their sums: first right, then left."""
    cdef double* nothing = <double*>take_zeros(
        &search.worker.scratch, search.objective.width * sizeof(double)
    )
    ways[0] = Outside(nothing, nothing)
    if groups.missing == NULL:
        return 1
    ways[0].after, ways[1] = groups.missing, Outside(groups.missing, nothing)
    return 2


cdef int bound_groups(Bounding* bounding, const Groups* groups, double* bounds) except -1 nogil:
    """Give each group its bound, or -inf if ruled out, whichever side the missing rows join."""
    cdef Arena mark = bounding.search.worker.scratch
    cdef Outside[2] ways
    cdef Py_ssize_t i, way
    for i in range(groups.n):
        bounds[i] = -INFINITY
    bounding.is_uniform, bounding.visit, bounding.context = groups.is_uniform, note_bound, bounds
    sum_groups(bounding, groups.sums, groups.n)
    for way in range(place_missing_group(bounding.search, groups, ways)):
        branch_and_bound(bounding, ways[way], way == 0)
    bounding.search.worker.scratch = mark
    return 0


cdef int scan_candidates(
    const Search* search, const Groups* groups, const Candidate* candidates, Py_ssize_t n,
    const Entry* entries, const double* values,
) except -1 nogil:
    """Offer the cuts inside and between one feature's candidates.

    `entries` are the sorted rows of those with several values; `values` has each rank's value.
    """
    cdef const Objective* objective = search.objective
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t i, missing_left, width = objective.width
    cdef Outside[2] ways
    # The sums on the two sides of each edge. Edge 0 precedes the first group.
    cdef double* left = take_doubles(&search.worker.scratch, 2 * (groups.n + 1) * width)
    cdef double* right = left + (groups.n + 1) * width
    for missing_left in range(place_missing_group(search, groups, ways)):
        assign(objective, left, ways[missing_left].before)
        assign(objective, right + groups.n * width, ways[missing_left].after)
        for i in range(candidates[n - 1].index + 1):
            merge(search, left + (i + 1) * width, left + i * width, groups.sums + i * width)
        for i in range(groups.n - 1, candidates.index - 1, -1):
            merge(search, right + i * width, right + (i + 1) * width, groups.sums + i * width)
        scan_one_way(search, groups, candidates, n, entries, values, left, right, missing_left)
    search.worker.scratch = mark
    return 0


cdef inline int scan_one_way(
    const Search* search, const Groups* groups, const Candidate* candidates, Py_ssize_t n,
    const Entry* entries, const double* values, const double* left, const double* right,
    bint missing_left,
) except -1 nogil:
    cdef Py_ssize_t i, edge, width = search.objective.width, n_missing = <Py_ssize_t>left[ROWS]
    cdef const Candidate* candidate
    cdef double gain, highest, threshold
    cdef Run run
    run.entries, run.cells, run.values, run.value_step = entries, NULL, values, 1
    run.feature, run.has_missing = candidates.feature, groups.missing != NULL
    for i in range(n):
        candidate, edge = &candidates[i], candidates[i].index * width
        run.n = count_entries(search.store, run.entries, candidate.n_to_sort)
        assert run.entries + run.n - entries <= search.store.n, "a candidate's rows are lacking"
        run.order = tie_order(
            search.best, run.feature, missing_left, <Py_ssize_t>left[edge + ROWS] - n_missing + 1
        )
        if run.n > 1 and candidate.bound + search.slack >= gain_to_beat(search.best, run.order):
            run.first, run.stop = 0, run.n - 1
            run.before, run.after = left + edge, right + edge + width
            search_run(search, &run)
        highest = values[run.entries[run.n - 1].rank] if run.n else candidate.value
        run.entries += run.n

        if i + 1 < n and candidate[1].index == candidate.index + 1:
            threshold = midpoint(
                highest,
                values[run.entries.rank] if candidate[1].n_to_sort else candidate[1].value,
            )
        elif candidate.index == groups.n - 1:
            threshold = INFINITY  # present against missing
        else:
            continue
        edge += width
        gain = gain_of_sums(search, run.feature, left + edge, right + edge)
        run.order = tie_order(
            search.best, run.feature, missing_left, <Py_ssize_t>left[edge + ROWS] - n_missing
        )
        if gain >= gain_to_beat(search.best, run.order):
            offer(search.best, new_cut(run.feature, run.order, gain, threshold, run.has_missing))
    return 0


cdef inline Py_ssize_t count_entries(
    const RowStore* store, const Entry* entries, Py_ssize_t n_rows
) noexcept nogil:
    """How many of the entries it takes for their counts to add up to `n_rows`."""
    cdef Py_ssize_t n = 0
    if store.counts == NULL:
        return n_rows
    while n_rows:
        n_rows -= store.counts[entries[n].row]
        n += 1
    return n


cdef int search_both_ways(const Search* search, const Run* run) except -1 nogil:
    """Offer the cuts of a whole node's run, with its missing values on either side."""
    cdef Arena mark = search.worker.scratch
    cdef Run[2] ways
    cdef Py_ssize_t way
    ways[0] = run[0]
    for way in range(place_missing(search, ways)):
        search_run(search, &ways[way])
    search.worker.scratch = mark
    return 0


cdef inline int search_run(const Search* search, Run* run) except -1 nogil:
    """Where cuts are dear to score, scan only what the bounds leave of a long run."""
    if (
        run.stop - run.first >= search.min_bounded_rows and search.row_scan == SCORED
        and run.cells == NULL
    ):
        return bound_and_scan(search, run)
    return scan_run(search, run)


cdef int bound_and_scan(const Search* search, const Run* run) except -1 nogil:
    cdef const Objective* objective = search.objective
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t width = objective.width, stop = min(run.stop + 1, run.n)
    cdef double* before = <double*>take_zeros(&search.worker.scratch, 4 * width * sizeof(double))
    cdef double* after = before + width
    cdef double best = max(search.best.greatest, search.best.floor)
    took("bounds on a long run")
    sum_entries(search, run.entries, run.first, before, after + width)
    sum_entries(search, run.entries + stop, run.n - stop, after, after + width)
    if run.before != NULL:
        merge(search, before, before, run.before)
        merge(search, after, after, run.after)
    bound_entries(search, run, run.first, stop, before, after, &best)
    search.worker.scratch = mark
    return 0


cdef int bound_entries(
    const Search* search, const Run* run, Py_ssize_t start, Py_ssize_t stop, const double* before,
    const double* after, double* best,
) except -1 nogil:
    """Each call makes the groups many times shorter, so the recursion is shallow."""
    cdef const Objective* objective = search.objective
    cdef Arena mark = search.worker.scratch
    cdef Grouping grouping
    cdef Bounding* bounding = &grouping.bounding
    grouping.run = run
    bounding.search, bounding.feature, bounding.best = search, run.feature, best[0]
    bounding.is_uniform, bounding.visit, bounding.context = grouping.is_uniform, visit, &grouping
    cdef Py_ssize_t g, n_rows, n = form_groups(&grouping, start, stop), width = objective.width
    cdef double* groups = take_doubles(&search.worker.scratch, room_for_groups(objective, n))
    cdef double* spare = take_doubles(&search.worker.scratch, 2 * width)
    for g in range(n):
        n_rows = grouping.starts[g + 1] - grouping.starts[g]
        sum_entries(search, run.entries + grouping.starts[g], n_rows, groups + g * width, spare)
        count_work(search.worker, (n_rows + 32) * width)

    sum_groups(bounding, groups, n)
    branch_and_bound(bounding, Outside(before, after), False)
    best[0] = bounding.best
    search.worker.scratch = mark
    return 0


cdef Py_ssize_t form_groups(Grouping* grouping, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Groups of about equal length that never part equal values. Many equal ones stand alone."""
    cdef const Entry* entries = grouping.run.entries
    cdef Py_ssize_t end, n = 0, length = max(ROWS_PER_BOUND, 2 * (stop - start) // MAX_GROUPS + 2)
    while start < stop:
        end = min(start + length, stop)
        if entries[start].rank == entries[end - 1].rank:
            while end < stop and entries[end].rank == entries[start].rank:
                end += 1
        else:
            while end < stop and entries[end].rank == entries[end - 1].rank:
                end -= 1
        grouping.starts[n] = start
        grouping.is_uniform[n] = entries[start].rank == entries[end - 1].rank
        start, n = end, n + 1
    grouping.starts[n] = stop
    return n


cdef int visit(
    void* context, Py_ssize_t group, double _bound, const Edge* first, const Edge* last
) except -1 nogil:
    cdef Grouping* grouping = <Grouping*>context
    cdef Bounding* bounding = &grouping.bounding
    cdef const Search* search = bounding.search
    cdef Run run = grouping.run[0]
    cdef Py_ssize_t start = grouping.starts[group], stop = grouping.starts[group + 1]
    if first.legal_gain >= least_useful_gain(search, &run, bounding.best):
        offer_cut(search, &run, start - 1, first.legal_gain)
    if last.legal_gain >= least_useful_gain(search, &run, bounding.best):
        offer_cut(search, &run, stop - 1, last.legal_gain)
    if grouping.is_uniform[group]:
        return 0
    if stop - start > 2 * ROWS_PER_BOUND:
        return bound_entries(
            search, grouping.run, start, stop, first.left_sums, last.right_sums, &bounding.best
        )
    run.entries, run.n, run.order = run.entries + start, stop - start, run.order + start
    run.first, run.stop, run.before, run.after = 0, run.n - 1, first.left_sums, last.right_sums
    scan_run(search, &run)
    bounding.best = max(bounding.best, search.best.greatest)
    return 0
