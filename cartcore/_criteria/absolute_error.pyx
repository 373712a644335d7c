"""Absolute error about the weighted median. No sums give it, so its scans follow the median.

The targets are centred on the node's own median. A set with the median m has the cost
sum of w (|y - m| - |y|).   Clipping y to between 0 and m leaves that cost unchanged, so it is
worked out from clipped values, which no outlier can swamp.

Taking a row away moves the median by a row or so, so a walk along a linked list follows it in
constant time. Weights of very different sizes can move it far; then a binary tree takes log n.
"""

from libc.math cimport INFINITY, fabs, ilogb, ldexp, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.best_split cimport is_heavier, tie_tolerance
from cartcore._core.node cimport Entry, Rows, Statistics
from cartcore._core.pool cimport Worker, count_work
from cartcore._core.sort cimport sort_values
from cartcore._core.summation cimport add_compensated
from cartcore._criteria.criterion cimport (
    NO_CELLS, WEIGHT, Criterion, Levels, Objective, Run, Search, Side, define, weight_of_row,
)
from cartcore._criteria.numbers cimport criterion_for_numbers, write_centres
from cartcore._criteria.scans cimport Sweep, index_of, index_rows, score_sides, sweep_over


# For the tie tolerance, no row counts as farther from the median than this many times the distance
# of the nearest tenth. Most cuts gain the same wherever such a row lies.
cdef double FARTHEST = 65536

# A node's rows in the order of one output. A row's place is its index in that order.
cdef struct Ranking:
    Py_ssize_t n
    double* sorted  # the centred targets, ascending
    double* weights  # by place
    int32_t* places  # of the node's i-th row
    int64_t* steps  # the weights in fixed point; NULL if that would lose the light ones
    double step  # the weight of one step

cdef enum:
    MOST_MOVES_PER_ROW = 8  # after which a walk gives way to the tree

cdef struct Link:
    int32_t previous
    int32_t next

# A shrinking set of rows, and where its median lies. Weights are in fixed point.
cdef struct Walk:
    Py_ssize_t median  # a place
    int64_t weight
    int64_t below  # the weight before the median
    double cost
    double carry

cdef struct Mass:
    double weight
    double moment  # the sum of weight * y


cdef int describe(
    Worker* worker, const Objective* objective, Statistics* stats, const Rows* rows, double* value
) except -1 nogil:
    """Move the node's centre to its medians. Between two rows, the median is their middle."""
    cdef Arena mark = worker.scratch
    cdef double half = stats.sums[WEIGHT] / 2, below, carry, lower, loss_carry = 0
    cdef const Ranking* ranking
    cdef Py_ssize_t output, i
    stats.loss = 0
    if not stats.is_pure:
        for output in range(objective.n_outputs):
            stats.centre[output] = 0
        ranking = rank_targets(worker, stats, rows, objective.n_outputs)
        for output in range(objective.n_outputs):
            below, carry, lower, i = 0, 0, INFINITY, -1
            while below <= half * (1 + tie_tolerance()) and i + 1 < rows.n:
                i += 1
                add_compensated(&below, &carry, ranking.weights[i])
                if below >= half * (1 - tie_tolerance()):
                    lower = min(lower, ranking.sorted[i])
            stats.centre[output] = (lower + ranking.sorted[i]) / 2
            for i in range(rows.n):
                add_compensated(
                    &stats.loss, &loss_carry,
                    ranking.weights[i] * fabs(ranking.sorted[i] - stats.centre[output]),
                )
            ranking += 1
    write_centres(objective, stats, value)
    worker.scratch = mark
    return 0


cdef int write_pulls(
    Worker* _worker, const Objective* objective, const Statistics* stats, const Rows* rows,
    double* pulls,
) except -1 nogil:
    """Only a row's side of the median counts, so an outlier pulls no harder than any other."""
    cdef Py_ssize_t i, output, at
    cdef double r
    for i in range(rows.n):
        for output in range(objective.n_outputs):
            at = rows.numbers[i] * objective.n_outputs + output
            r = rows.store.y[at] * stats.scale - stats.centre[output]
            pulls[at] = (r > 0) - (r < 0)
    return 0


cdef int prepare_scan(Search* search, const Rows* rows) except -1 nogil:
    cdef Statistics* stats = search.stats
    cdef Ranking* rankings = rank_targets(search.worker, stats, rows, search.objective.n_outputs)
    cdef Ranking* ranking
    cdef Py_ssize_t output, i
    cdef bint suits_steps = search.objective.has_whole_weights or (
        stats.sums[WEIGHT] <= 2.0 ** 26 * stats.lightest * stats.weight_scale
    )
    search.cost = search.best.loss = 0
    for output in range(search.objective.n_outputs):
        ranking = &rankings[output]
        search.best.loss += loss_without_outliers(ranking)
        if suits_steps:
            ranking.step = ldexp(1, ilogb(stats.sums[WEIGHT]) - 60)
            ranking.steps = <int64_t*>take(&search.worker.scratch, rows.n * sizeof(int64_t))
            for i in range(rows.n):
                ranking.steps[i] = <int64_t>(ranking.weights[i] / ranking.step)
    index_rows(rows)
    stats.workspace = rankings
    return 0


cdef double loss_without_outliers(const Ranking* ranking) noexcept nogil:
    cdef const double* y = ranking.sorted
    cdef Py_ssize_t i, n_negative = 0, n_positive = 0
    cdef double near = INFINITY, loss = 0
    for i in range(ranking.n):
        n_negative += y[i] < 0
        n_positive += y[i] > 0
    if n_negative:
        near = -y[n_negative - 1 - n_negative // 10]
    if n_positive:
        near = min(near, y[ranking.n - n_positive + n_positive // 10])
    for i in range(ranking.n):
        loss += ranking.weights[i] * min(fabs(y[i]), FARTHEST * near)
    return loss


cdef int score_cuts(const Search* search, const Run* run, double* gains) except -1 nogil:
    cdef Arena mark = search.worker.scratch
    cdef Side* left = <Side*>take(&search.worker.scratch, 2 * run.n * sizeof(Side))
    cdef Side* right = left + run.n
    sweep_medians(search, sweep_over(run, left, 1))
    sweep_medians(search, sweep_over(run, right, -1))
    score_sides(search, run, left, right, gains)
    search.worker.scratch = mark
    return 0


cdef double row_loss(double y, double prediction) noexcept nogil:
    return fabs(y - prediction)


cdef Ranking* rank_targets(
    Worker* worker, const Statistics* stats, const Rows* rows, Py_ssize_t n_outputs
) except NULL nogil:
    """One ranking per output, in scratch memory, without steps."""
    cdef Ranking* rankings = <Ranking*>take(&worker.scratch, n_outputs * sizeof(Ranking))
    cdef double* values = take_doubles(&worker.scratch, rows.n)
    cdef Entry* order = <Entry*>take(&worker.scratch, rows.n * sizeof(Entry))
    cdef Ranking* ranking
    cdef Py_ssize_t output, i
    for output in range(n_outputs):
        ranking = &rankings[output]
        ranking.n, ranking.places, ranking.steps = rows.n, take_ints(&worker.scratch, rows.n), NULL
        ranking.sorted = take_doubles(&worker.scratch, 2 * rows.n)
        ranking.weights = ranking.sorted + rows.n
        for i in range(rows.n):
            values[i] = rows.store.y[rows.numbers[i] * n_outputs + output]
        sort_values(worker, values, NULL, rows.n, order)
        for i in range(rows.n):
            ranking.sorted[i] = values[order[i].row] * stats.scale - stats.centre[output]
            ranking.weights[i] = weight_of_row(stats, rows.store, rows.numbers[order[i].row])
            ranking.places[order[i].row] = i
    return rankings


cdef inline Py_ssize_t place_of(
    const Search* search, const Ranking* ranking, Py_ssize_t row
) noexcept nogil:
    return ranking.places[index_of(search.store, row)]


cdef int sweep_medians(const Search* search, Sweep sweep) except -1 nogil:
    """The sweep's entries are all the node's rows."""
    cdef const Ranking* rankings = <Ranking*>search.stats.workspace
    cdef Py_ssize_t output
    cdef bint has_walked = rankings.steps != NULL
    clear_costs(sweep)
    for output in range(search.objective.n_outputs):
        has_walked = has_walked and shrink_by_walking(search, &rankings[output], sweep)
    if not has_walked:
        clear_costs(sweep)
        for output in range(search.objective.n_outputs):
            grow_in_tree(search, &rankings[output], sweep)
    return 0


cdef inline void clear_costs(Sweep sweep) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(sweep.n):
        sweep.sides[i * sweep.step].cost = 0


cdef inline double cost_of_row(double y, double median) noexcept nogil:
    y = min(max(y, min(median, 0.0)), max(median, 0.0))
    return fabs(y - median) - fabs(y)


cdef inline void move_median(Walk* walk, const Ranking* ranking, Py_ssize_t to) noexcept nogil:
    """Between two neighbours the cost rises by the weight below them less the weight above."""
    cdef double distance = ranking.sorted[to] - ranking.sorted[walk.median]
    add_compensated(&walk.cost, &walk.carry, distance * (2 * walk.below - walk.weight))
    walk.median = to


cdef inline Walk walk_of_all(const Ranking* ranking) noexcept nogil:
    """All the node's rows."""
    cdef Walk walk = Walk(0, 0, 0, 0, 0)
    cdef Py_ssize_t i
    for i in range(ranking.n):
        walk.weight += ranking.steps[i]
    while 2 * (walk.below + ranking.steps[walk.median]) < walk.weight:
        walk.below += ranking.steps[walk.median]
        walk.median += 1
    if ranking.sorted[walk.median] != 0:
        for i in range(ranking.n):
            add_compensated(
                &walk.cost, &walk.carry,
                ranking.steps[i] * cost_of_row(ranking.sorted[i], ranking.sorted[walk.median]),
            )
    return walk


cdef bint shrink_by_walking(
    const Search* search, const Ranking* shared, Sweep sweep
) except -1 nogil:
    """Take the node's rows away from the far end. Give up if the median moves too much."""
    cdef Arena mark = search.worker.scratch
    cdef Ranking ranking = shared[0]
    cdef Link* links = <Link*>take(&search.worker.scratch, (ranking.n + 2) * sizeof(Link)) + 1
    cdef Walk walk = walk_of_all(&ranking)
    cdef Py_ssize_t i, place, moves_left = MOST_MOVES_PER_ROW * ranking.n
    cdef int64_t weight, excess_below
    cdef Link link
    cdef Side* side
    for i in range(ranking.n):
        links[i] = Link(i - 1, i + 1)
    for i in range(ranking.n - 1, sweep.first, -1):
        place = place_of(search, &ranking, sweep.entries[i * sweep.step].row)
        link, weight = links[place], ranking.steps[place]
        add_compensated(
            &walk.cost, &walk.carry,
            -weight * cost_of_row(ranking.sorted[place], ranking.sorted[walk.median]),
        )
        walk.weight -= weight
        walk.below -= weight * (place < walk.median)
        links[link.previous].next, links[link.next].previous = link.next, link.previous
        if place == walk.median:  # move to the heavier side; between equals, towards 0
            excess_below = 2 * walk.below - walk.weight
            if excess_below < 0 or (excess_below == 0 and ranking.sorted[place] < 0):
                move_median(&walk, &ranking, link.next)
            else:
                move_median(&walk, &ranking, link.previous)
                walk.below -= ranking.steps[walk.median]
        while 2 * (walk.below + ranking.steps[walk.median]) < walk.weight:
            walk.below += ranking.steps[walk.median]
            move_median(&walk, &ranking, links[walk.median].next)
            moves_left -= 1
        while 2 * walk.below > walk.weight:
            move_median(&walk, &ranking, links[walk.median].previous)
            walk.below -= ranking.steps[walk.median]
            moves_left -= 1
        if moves_left < 0:
            break
        if i <= sweep.n:
            side = &sweep.sides[(i - 1) * sweep.step]
            side.cost += walk.cost * ranking.step
            side.weight = walk.weight * ranking.step
            if search.constraints.monotonic != NULL:
                side.value = middle_of(&walk, &ranking, links[walk.median])
    search.worker.scratch = mark
    count_work(search.worker, 8 * ranking.n)
    return moves_left >= 0


cdef inline double middle_of(const Walk* walk, const Ranking* ranking, Link link) noexcept nogil:
    """Where half the weight ends between two rows, the median is their middle."""
    cdef Py_ssize_t other = walk.median
    cdef int64_t through = walk.below + ranking.steps[other]
    if not is_heavier(walk.weight - walk.below, walk.below):
        other = link.previous
    elif not is_heavier(through, walk.weight - through):
        other = link.next
    return (ranking.sorted[walk.median] + ranking.sorted[other]) / 2


cdef int grow_in_tree(const Search* search, const Ranking* ranking, Sweep sweep) except -1 nogil:
    """Add the rows one by one to a binary tree of masses over the places."""
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t i, place, lower, upper, size = 2, n_negative = 0
    while size < ranking.n:
        size *= 2
    while n_negative < ranking.n and ranking.sorted[n_negative] < 0:
        n_negative += 1
    cdef Mass* tree = <Mass*>take_zeros(&search.worker.scratch, 2 * size * sizeof(Mass))
    cdef const double* y = ranking.sorted
    cdef double total, below, below_upper
    cdef Side* side
    for i in range(sweep.n):
        place, side = place_of(search, ranking, sweep.entries[i * sweep.step].row), (
            &sweep.sides[i * sweep.step]
        )
        side.weight = total = insert(
            tree, size + place, Mass(ranking.weights[place], ranking.weights[place] * y[place])
        )
        if sweep.entries[i * sweep.step].rank == sweep.entries[(i + 1) * sweep.step].rank:
            continue
        place = lower = quantile(tree, size, total / 2 * (1 - tie_tolerance()), &below)
        if y[lower] < 0 or search.constraints.monotonic != NULL:
            upper = quantile(tree, size, total / 2 * (1 + tie_tolerance()), &below_upper)
            side.value = (y[lower] + y[upper]) / 2
            if fabs(y[upper]) < fabs(y[lower]):
                place, below = upper, below_upper
        side.cost += y[place] * (2 * below - total) - 2 * fabs(
            moment_between(tree, size + min(place, n_negative), size + max(place, n_negative))
        )
        count_work(search.worker, 32)
    search.worker.scratch = mark
    return 0


cdef inline Mass add_masses(Mass a, Mass b) noexcept nogil:
    return Mass(a.weight + b.weight, a.moment + b.moment)


cdef inline double insert(Mass* tree, size_t at, Mass mass) noexcept nogil:
    """Set a leaf and return the total weight. Parents are summed afresh, so no error piles up."""
    while at > 1:
        tree[at] = mass
        mass = add_masses(mass, tree[at ^ 1])
        at //= 2
    tree[1] = mass
    return mass.weight


cdef inline Py_ssize_t quantile(
    const Mass* tree, size_t size, double weight, double* below
) noexcept nogil:
    """The first place at which the running weight passes `weight`, and the weight before it."""
    cdef double passed = 0
    cdef size_t at = 1, goes_right
    while at < size:
        at *= 2
        goes_right = (passed + tree[at].weight <= weight) & (tree[at + 1].weight > 0)
        passed += tree[at * goes_right].weight  # tree[0] is empty, which spares a branch
        at += goes_right
    below[0] = passed
    return at - size


cdef inline double moment_between(const Mass* tree, size_t start, size_t stop) noexcept nogil:
    cdef double moment = 0
    while start < stop:
        moment += tree[start * (start % 2)].moment + tree[(stop - 1) * (stop % 2)].moment
        start, stop = (start + 1) // 2, stop // 2
    return moment


cdef int32_t* level_of_each_place(
    const Search* search, const Levels* levels, const Ranking* ranking
) except NULL nogil:
    cdef int32_t* level_of = take_ints(&search.worker.scratch, ranking.n)
    cdef Py_ssize_t level, i
    for level in range(levels.n):
        for i in range(levels.starts[level], levels.starts[level + 1]):
            level_of[place_of(search, ranking, levels.entries[i].row)] = level
    return level_of


cdef int find_level_medians(
    const Search* search, const Levels* levels, const Ranking* ranking, const int32_t* level_of,
    double* medians,
) except -1 nogil:
    cdef double* wanted = <double*>take_zeros(&search.worker.scratch, levels.n * sizeof(double))
    cdef Py_ssize_t place
    for place in range(ranking.n):
        wanted[level_of[place]] += ranking.weights[place] / 2 * (1 - tie_tolerance())
    for place in range(ranking.n):
        if wanted[level_of[place]] > 0:
            wanted[level_of[place]] -= ranking.weights[place]
            medians[level_of[place]] = ranking.sorted[place]
    return 0


cdef int predict_levels(const Search* search, const Levels* levels, double* each) except -1 nogil:
    """Each level's lower median of the first output."""
    cdef const Ranking* ranking = <Ranking*>search.stats.workspace
    return find_level_medians(
        search, levels, ranking, level_of_each_place(search, levels, ranking), each
    )


cdef int describe_subsets(const Search* search, const Levels* levels, Side* each) except -1 nogil:
    """each[mask] describes the levels whose bits are set."""
    cdef Py_ssize_t output, mask
    for mask in range(1 << levels.n):
        each[mask] = Side(0, 0, 0)
    for output in range(search.objective.n_outputs):
        add_subset_costs(search, levels, <Ranking*>search.stats.workspace + output, each)
    return 0


cdef int add_subset_costs(
    const Search* search, const Levels* levels, const Ranking* ranking, Side* each
) except -1 nogil:
    """Sum the targets in ascending blocks. Read single rows only where a subset's median lies."""
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t i, mask, stop, start = 0, n_masks = 1 << levels.n
    cdef Py_ssize_t block = <Py_ssize_t>sqrt(2.0 * ranking.n) + 4
    cdef const int32_t* level_of = level_of_each_place(search, levels, ranking)
    cdef double* y = take_doubles(&search.worker.scratch, ranking.n)
    cdef double* medians = take_doubles(&search.worker.scratch, levels.n)
    cdef Mass* totals = <Mass*>take_zeros(&search.worker.scratch, 3 * n_masks * sizeof(Mass))
    cdef Mass* before = totals + n_masks
    cdef Mass* after = before + n_masks
    cdef double low = INFINITY, high = -INFINITY, half, median = 0
    cdef Mass below

    # Every subset's median lies among the levels', so moving farther targets in changes no cost.
    find_level_medians(search, levels, ranking, level_of, medians)
    for i in range(levels.n):
        low, high = min(low, medians[i], 0.0), max(high, medians[i], 0.0)
    for i in range(ranking.n):
        y[i] = min(max(ranking.sorted[i], low), high)
        # |y - m| - |y| is 2 min(y, 0) - m above the median, and 2 min(y, 0) + m - 2 y below it.
        totals[1 << level_of[i]] = add_masses(
            totals[1 << level_of[i]], Mass(ranking.weights[i], ranking.weights[i] * min(y[i], 0.0))
        )
    sum_subsets(totals, levels.n)

    while start < ranking.n:
        stop = min(start + block, ranking.n)
        for i in range(start, stop):
            after[1 << level_of[i]] = add_masses(
                after[1 << level_of[i]], Mass(ranking.weights[i], ranking.weights[i] * y[i])
            )
        sum_subsets(after, levels.n)
        for mask in range(1, n_masks):
            half, below = totals[mask].weight / 2 * (1 - tie_tolerance()), before[mask]
            if not below.weight < half <= after[mask].weight:
                continue
            for i in range(start, stop):
                if (mask >> level_of[i]) & 1 and below.weight < half:
                    median = y[i]
                    below = add_masses(below, Mass(ranking.weights[i], ranking.weights[i] * median))
            each[mask].weight = totals[mask].weight
            each[mask].cost += median * (2 * below.weight - totals[mask].weight)
            each[mask].cost += 2 * (totals[mask].moment - below.moment)
        memcpy(before, after, n_masks * sizeof(Mass))
        count_work(search.worker, 4 * n_masks)
        start = stop
    search.worker.scratch = mark
    return 0


cdef inline void sum_subsets(Mass* masses, Py_ssize_t n_levels) noexcept nogil:
    """From the masses of single levels, those of all the masks."""
    cdef Py_ssize_t level, mask
    for level in range(n_levels):
        for mask in range(1, 1 << level):
            masses[(1 << level) + mask] = add_masses(masses[1 << level], masses[mask])


cdef Criterion table = criterion_for_numbers()
table.unit_power, table.describe, table.row_loss = 1, describe, row_loss
table.cells, table.has_plateaus, table.write_pulls = NO_CELLS, True, write_pulls
table.prepare_scan, table.score_cuts = prepare_scan, score_cuts
table.predict_levels, table.describe_subsets = predict_levels, describe_subsets
define(("absolute_error",), table, None)
