"""Running weighted medians of a node's targets, which are centred on the node's own median.

A set with the median m has the cost   sum of w (|y - m| - |y|).   Clipping y to between 0 and m
leaves that cost unchanged, so it is worked out from clipped values, which no outlier can swamp.

Taking a row away moves the median by a row or so, so a walk along a linked list follows it in
constant time. Weights of very different sizes can move it far; then a binary tree takes log n.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.string cimport memcpy

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.best_split cimport is_heavier, tie_tolerance
from cartcore._core.node cimport Entry
from cartcore._core.pool cimport count_work
from cartcore._core.sort cimport sort_values
from cartcore._core.summation cimport add_compensated
from cartcore._criteria.numbers cimport weight_of_number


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
            ranking.weights[i] = weight_of_number(stats, rows.store, rows.numbers[order[i].row])
            ranking.places[order[i].row] = i
    return rankings


cdef inline Py_ssize_t place_of(
    const Search* search, const Ranking* ranking, Py_ssize_t row
) noexcept nogil:
    return ranking.places[search.store.increments[row].value]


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
