"""Absolute error, which has no additive sums: running weighted medians in log n a row."""

from libc.math cimport INFINITY, fabs
from libc.string cimport memset

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._contest cimport tolerance
from cartcore._sorting cimport sort_values
from cartcore._sums cimport WEIGHT, add_exactly, weight_of
from cartcore._workers cimport spend


cdef struct Mass:
    double weight
    double moment  # the sum of weight * y


cdef Ranking* rank_targets(Worker* worker, const Problem* problem, const Node* node) except NULL nogil:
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
        below, carry, lower = 0, 0, INFINITY
        for i in range(node.n):  # where half the weight ends between two rows, take their middle
            add_exactly(&below, &carry, weights[i])
            if below >= half * (1 - tolerance()):
                lower = min(lower, ranking.sorted[i])
            if below > half * (1 + tolerance()):
                break
        node.centre[output] = (lower + ranking.sorted[i]) / 2
        for i in range(node.n):
            add_exactly(&loss, &loss_carry, weights[i] * fabs(ranking.sorted[i] - node.centre[output]))
        ranking += 1
    worker.scratch = mark
    return loss


cdef int sweep_medians(
    Worker* worker, const Problem* problem, const Node* node, const Ranking* rankings,
    const Entry* entries, Py_ssize_t step, Py_ssize_t n, Side* sides,
) except -1 nogil:
    """Describe each growing set of rows, keeping their masses in a binary tree over y's order."""
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t size = 2, output, i, row, place
    while size < node.n:
        size *= 2
    cdef Mass* tree = <Mass*>take(&worker.scratch, 2 * size * sizeof(Mass))
    cdef const double* y
    cdef Mass total, below
    cdef double weight, median
    for output in range(problem.n_outputs):
        memset(tree, 0, 2 * size * sizeof(Mass))
        y = rankings[output].sorted
        for i in range(n):
            row = entries[i * step].row
            place = rankings[output].place[node.targets.coded[row]]
            weight = weight_of(node, node.targets, row)
            total = insert(tree, size + place, Mass(weight, weight * y[place]))
            if output == 0:
                sides[i * step] = Side(0, total.weight, 0)
            if entries[i * step].rank == entries[(i + 1) * step].rank:
                continue
            median = y[quantile(tree, size, total.weight / 2 * (1 - tolerance()), &below)]
            sides[i * step].cost += (
                total.moment - 2 * below.moment - median * (total.weight - 2 * below.weight)
            )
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
