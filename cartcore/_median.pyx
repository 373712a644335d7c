"""Absolute error, which has no additive sums, by running weighted medians.

Taking a row away moves the median by a row or so, so a walk along a linked list follows it in
constant time. Weights of very different sizes can move it far; then a binary tree takes log n.
"""

from libc.math cimport INFINITY, fabs, ilogb, ldexp
from libc.string cimport memset

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._contest cimport is_heavier, tolerance
from cartcore._sorting cimport sort_values
from cartcore._sums cimport WEIGHT, add_exactly, weight_of
from cartcore._workers cimport spend


cdef enum:
    MOST_STEPS_PER_ROW = 8

cdef struct Link:
    int32_t previous
    int32_t next

cdef struct Mass:
    double weight
    double moment  # the sum of weight * y


cdef Ranking* rank_targets(
    Worker* worker, const Problem* problem, const Node* node
) except NULL nogil:
    """One ranking per output, in scratch memory."""
    cdef Ranking* rankings = <Ranking*>take(&worker.scratch, problem.n_outputs * sizeof(Ranking))
    cdef double* values = take_doubles(&worker.scratch, node.n)
    cdef Entry* order = <Entry*>take(&worker.scratch, node.n * sizeof(Entry))
    cdef Ranking* ranking
    cdef Py_ssize_t output, i
    for output in range(problem.n_outputs):
        ranking = &rankings[output]
        ranking.sorted = take_doubles(&worker.scratch, node.n)
        ranking.place = <int32_t*>take(&worker.scratch, node.n * sizeof(int32_t))
        for i in range(node.n):
            values[i] = node.targets.y[node.rows[i] * problem.n_outputs + output]
        sort_values(worker, values, node.n, order)
        for i in range(node.n):
            ranking.sorted[i] = values[order[i].row] * node.scale - node.centre[output]
            ranking.place[order[i].row] = i
    return rankings


cdef double centre_on_medians(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Move the node's centre to its weighted medians, and return the absolute error about them."""
    cdef Arena mark = worker.scratch
    cdef double* weights = take_doubles(&worker.scratch, node.n)
    cdef double half = node.sums[WEIGHT] / 2, loss = 0, loss_carry = 0, below, carry, lower
    cdef Py_ssize_t output, i
    for output in range(problem.n_outputs):
        node.centre[output] = 0
    cdef const Ranking* ranking = rank_targets(worker, problem, node)
    for output in range(problem.n_outputs):
        for i in range(node.n):
            weights[ranking.place[i]] = weight_of(node, node.targets, node.rows[i])
        below, carry, lower, i = 0, 0, INFINITY, -1
        while below <= half * (1 + tolerance()) and i + 1 < node.n:
            i += 1
            add_exactly(&below, &carry, weights[i])
            if below >= half * (1 - tolerance()):
                lower = min(lower, ranking.sorted[i])
        node.centre[output] = (lower + ranking.sorted[i]) / 2
        for i in range(node.n):
            add_exactly(
                &loss, &loss_carry, weights[i] * fabs(ranking.sorted[i] - node.centre[output])
            )
        ranking += 1
    worker.scratch = mark
    return loss


cdef int ready_walks(
    Worker* worker, const Problem* problem, const Node* node, Ranking* rankings
) except -1 nogil:
    cdef double weight, lightest = INFINITY, unit = ldexp(1, ilogb(node.sums[WEIGHT]) - 60)
    cdef Py_ssize_t output, i
    cdef Ranking* ranking
    cdef Walk walk
    for i in range(node.n):
        lightest = min(lightest, weight_of(node, node.targets, node.rows[i]))
    for output in range(problem.n_outputs):
        ranking = &rankings[output]
        ranking.weights, ranking.unit = NULL, unit
        if node.targets.weights != NULL and node.sums[WEIGHT] > lightest * (1 << 26):
            continue
        ranking.weights = <int64_t*>take(&worker.scratch, node.n * sizeof(int64_t))
        walk = Walk(0, 0, 0, 0, 0)
        for i in range(node.n):
            weight = weight_of(node, node.targets, node.rows[i])
            ranking.weights[ranking.place[i]] = <int64_t>(weight / unit)
            walk.weight += ranking.weights[ranking.place[i]]
        while 2 * (walk.below + ranking.weights[walk.median]) < walk.weight:
            walk.below += ranking.weights[walk.median]
            walk.median += 1
        for i in range(node.n):
            add_exactly(
                &walk.loss, &walk.carry,
                ranking.weights[i] * fabs(ranking.sorted[i] - ranking.sorted[walk.median]),
            )
        ranking.whole = walk
    return 0


cdef int sweep_medians(
    Worker* worker, const Problem* problem, const Node* node, const Ranking* rankings,
    const Entry* entries, Py_ssize_t step, Py_ssize_t n, Side* sides,
) except -1 nogil:
    """Let sides[i * step] describe the entries up to entries[i * step], for i below n."""
    cdef Py_ssize_t output, i
    cdef bint walked = rankings.weights != NULL
    for i in range(n):
        sides[i * step].cost = 0
    for output in range(problem.n_outputs):
        walked = walked and shrink_by_walking(
            worker, problem, node, &rankings[output], entries, step, n, sides
        )
    if not walked:
        for i in range(n):
            sides[i * step].cost = 0
        for output in range(problem.n_outputs):
            grow_in_tree(worker, problem, node, &rankings[output], entries, step, n, sides)
    return spend(worker, 8 * node.n)


cdef inline void move_up(Walk* walk, const Ranking* ranking, Py_ssize_t to) noexcept nogil:
    walk.below += ranking.weights[walk.median]
    move(walk, ranking, to)


cdef inline void move_down(Walk* walk, const Ranking* ranking, Py_ssize_t to) noexcept nogil:
    move(walk, ranking, to)
    walk.below -= ranking.weights[to]


cdef inline void move(Walk* walk, const Ranking* ranking, Py_ssize_t to) noexcept nogil:
    """Between two neighbours the loss rises by the weight below them less the weight above."""
    cdef double distance = ranking.sorted[to] - ranking.sorted[walk.median]
    add_exactly(&walk.loss, &walk.carry, distance * (2 * walk.below - walk.weight))
    walk.median = to


cdef bint shrink_by_walking(
    Worker* worker, const Problem* problem, const Node* node, const Ranking* shared,
    const Entry* entries, Py_ssize_t step, Py_ssize_t n, Side* sides,
) except -1 nogil:
    """Take the node's rows away from the far end. Give up if the median moves too much."""
    cdef Arena mark = worker.scratch
    cdef Ranking ranking = shared[0]
    cdef Link* links = <Link*>take(&worker.scratch, (node.n + 2) * sizeof(Link)) + 1
    cdef const int64_t* coded = node.targets.coded
    cdef Walk walk = ranking.whole
    cdef Py_ssize_t i, place, end = node.n, steps_left = MOST_STEPS_PER_ROW * node.n
    cdef int64_t weight
    cdef Link link
    for i in range(end):
        links[i] = Link(i - 1, i + 1)
    for i in range(end - 1, 0, -1):
        place = ranking.place[coded[entries[i * step].row]]
        link, weight = links[place], ranking.weights[place]
        if place == walk.median and link.next < end:
            move_up(&walk, &ranking, link.next)
        elif place == walk.median:
            move_down(&walk, &ranking, link.previous)
        add_exactly(
            &walk.loss, &walk.carry,
            -weight * fabs(ranking.sorted[place] - ranking.sorted[walk.median]),
        )
        walk.weight -= weight
        walk.below -= weight & -<int64_t>(place < walk.median)
        links[link.previous].next, links[link.next].previous = link.next, link.previous
        while 2 * (walk.below + ranking.weights[walk.median]) < walk.weight:
            move_up(&walk, &ranking, links[walk.median].next)
            steps_left -= 1
        while 2 * walk.below > walk.weight:
            move_down(&walk, &ranking, links[walk.median].previous)
            steps_left -= 1
        if steps_left < 0:
            break
        if i <= n:
            sides[(i - 1) * step].cost += walk.loss * ranking.unit
            sides[(i - 1) * step].weight = walk.weight * ranking.unit
            if problem.monotonic != NULL:
                sides[(i - 1) * step].value = middle_of(&walk, &ranking, links[walk.median])
    worker.scratch = mark
    return steps_left >= 0


cdef inline double middle_of(const Walk* walk, const Ranking* ranking, Link link) noexcept nogil:
    """Where half the weight ends between two rows, the median is their middle."""
    cdef Py_ssize_t other = walk.median
    cdef int64_t through = walk.below + ranking.weights[other]
    if not is_heavier(walk.weight - walk.below, walk.below):
        other = link.previous
    elif not is_heavier(through, walk.weight - through):
        other = link.next
    return (ranking.sorted[walk.median] + ranking.sorted[other]) / 2


cdef int grow_in_tree(
    Worker* worker, const Problem* problem, const Node* node, const Ranking* ranking,
    const Entry* entries, Py_ssize_t step, Py_ssize_t n, Side* sides,
) except -1 nogil:
    """Add the rows one by one to a binary tree of masses over y's order."""
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t size = 2, i, row, place
    while size < node.n:
        size *= 2
    cdef Mass* tree = <Mass*>take(&worker.scratch, 2 * size * sizeof(Mass))
    cdef const double* y = ranking.sorted
    cdef Mass total, below
    cdef double weight, median
    memset(tree, 0, 2 * size * sizeof(Mass))
    for i in range(n):
        row = entries[i * step].row
        place = ranking.place[node.targets.coded[row]]
        weight = weight_of(node, node.targets, row)
        total = insert(tree, size + place, Mass(weight, weight * y[place]))
        sides[i * step].weight = total.weight
        if entries[i * step].rank == entries[(i + 1) * step].rank:
            continue
        median = y[quantile(tree, size, total.weight / 2 * (1 - tolerance()), &below)]
        sides[i * step].cost += total.moment - 2 * below.moment
        sides[i * step].cost -= median * (total.weight - 2 * below.weight)
        if problem.monotonic != NULL:
            place = quantile(tree, size, total.weight / 2 * (1 + tolerance()), &below)
            sides[i * step].value = (median + y[place]) / 2
        spend(worker, 32)
    worker.scratch = mark
    return 0


cdef inline Mass insert(Mass* tree, size_t at, Mass mass) noexcept nogil:
    """Set a leaf and return the new total. Parents are summed afresh, so errors never pile up."""
    while at > 1:
        tree[at] = mass
        mass = Mass(mass.weight + tree[at ^ 1].weight, mass.moment + tree[at ^ 1].moment)
        at >>= 1
    return mass


cdef inline Py_ssize_t quantile(
    const Mass* tree, size_t size, double weight, Mass* below
) noexcept nogil:
    """The first place at which the running weight passes `weight`, and the mass before it."""
    cdef Mass passed = Mass(0, 0)
    cdef size_t at = 1, right
    cdef const Mass* skipped
    while at < size:
        at *= 2
        right = (passed.weight + tree[at].weight <= weight) & (tree[at + 1].weight > 0)
        skipped = &tree[at & -right]  # tree[0] is empty: no branch to mispredict
        passed = Mass(passed.weight + skipped.weight, passed.moment + skipped.moment)
        at += right
    below[0] = passed
    return at - size
