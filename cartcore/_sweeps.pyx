"""Both sides of every cut of a run, for criteria whose sums are floats.

The right side's sums as the total less the left's would lose a light side beside a heavy one.
So one sweep grows the left side from the front, and another the right side from the back.
"""

from libc.math cimport INFINITY

from cartcore._arena cimport Arena, take_doubles
from cartcore._criteria cimport SWEPT_GINI, SWEPT_MEAN, SWEPT_MEDIAN, SWEPT_POISSON, SWEPT_VECTOR
from cartcore._median cimport sweep_medians
from cartcore._nodes cimport MODEL, Entry, Node, Problem, Targets
from cartcore._summary cimport BLOCK, add_rows
from cartcore._sums cimport (
    CLASSES,
    LINEAR,
    WEIGHT,
    add_exactly,
    assign,
    clear,
    cost,
    fold,
    side_of,
    weight_of,
)
from cartcore._workers cimport spend

cdef double[2] AS_FACTOR = [0, 1]  # choosing by multiplication leaves no branch to mispredict

# Rows that join one side in turn; sides[i * step] describes it once entries[i * step] has.
cdef struct Sweep:
    const Entry* entries
    Side* sides
    Py_ssize_t step
    Py_ssize_t first  # no description is needed before this row
    Py_ssize_t n
    const double* outside  # the sums that the side starts with, or NULL


cdef int sweep_into(const Search* search, const Run* run, Side* left, Side* right) except -1 nogil:
    """Describe the two sides of each of the run's cuts."""
    cdef Py_ssize_t n_cuts = run.n - 1
    grow_side(search, Sweep(run.entries, left, 1, run.first, run.stop, run.before))
    grow_side(
        search,
        Sweep(
            run.entries + n_cuts, right + n_cuts - 1, -1, n_cuts - run.stop, n_cuts - run.first,
            run.after,
        ),
    )
    return 0


cdef inline int grow_side(const Search* search, Sweep sweep) except -1 nogil:
    if search.form == SWEPT_MEAN or search.form == SWEPT_POISSON:
        sweep_means(search, sweep)
        if search.form == SWEPT_POISSON:
            bound_deviances(search, sweep)
    elif search.form == SWEPT_MEDIAN:
        sweep_medians(
            search.worker, search.problem, search.node, search.rankings, sweep.entries, sweep.step,
            sweep.n, sweep.sides,
        )
    else:
        sweep_sums(search, sweep)
    return 0


cdef inline void sweep_means(const Search* search, Sweep sweep) noexcept nogil:
    """Squared error; or Gini for two classes, twice the label's squared error."""
    cdef Node node = search.node[0]
    cdef Targets targets = search.targets[0]
    cdef Py_ssize_t i, row, start = 0, slot = search.slot
    cdef double[2] by_label = [0, 0]
    cdef double w, r, weight, total, block_weight, block_total, offset
    cdef double past_weight = 0, past_total = 0, weight_carry = 0, total_carry = 0
    cdef double factor = -1, centre = node.centre[0]
    cdef double mean = node.sums[slot] / node.sums[WEIGHT]
    cdef Side* side
    if targets.labels != NULL:
        factor, by_label[0] = -2, -mean
        by_label[1] = node.sums[search.other_slot] / node.sums[WEIGHT]
    if sweep.outside != NULL:
        past_weight = sweep.outside[WEIGHT]
        past_total = sweep.outside[slot] - mean * past_weight
        if targets.labels != NULL:
            past_total = sweep.outside[search.other_slot] * by_label[0]
            past_total += sweep.outside[slot] * by_label[1]
    while start < sweep.n:
        block_weight = block_total = 0
        for i in range(start, min(start + BLOCK, sweep.n)):
            row, side = sweep.entries[i * sweep.step].row, &sweep.sides[i * sweep.step]
            w = weight_of(&node, &targets, row)
            if targets.labels != NULL:
                r = by_label[targets.labels[row] == slot - CLASSES]
            else:
                r = targets.y[row] * node.scale - centre - mean
            block_weight += w
            block_total += w * r
            weight, total = past_weight + block_weight, past_total + block_total
            offset = total / weight
            side[0] = Side(factor * total * offset, weight, mean + offset)
        add_exactly(&past_weight, &weight_carry, block_weight)
        add_exactly(&past_total, &total_carry, block_total)
        start += BLOCK


cdef inline void bound_deviances(const Search* search, Sweep sweep) noexcept nogil:
    """Turn squared errors into bounds: m log(m / c) - (m - c) <= (m - c)^2 / (c + min(m, c))."""
    cdef double centre = search.node.centre[0]
    cdef Side* side
    cdef Py_ssize_t i
    for i in range(sweep.n):
        side = &sweep.sides[i * sweep.step]
        side.cost = -side.weight * side.value * side.value / (2 * centre + min(side.value, 0.0))
        side.cost *= 1.000001  # room for rounding
    if sweep.outside == NULL or sweep.outside[LINEAR + 1] == 0:
        for i in range(sweep.n):  # a side may not hold only zeros
            if search.targets.y[sweep.entries[i * sweep.step].row] > 0:
                break
            sweep.sides[i * sweep.step].weight = -1


cdef int sweep_sums(const Search* search, Sweep sweep) except -1 nogil:
    """Criteria with a vector of sums, a block of rows at a time. Between blocks it sheds drift."""
    cdef const Problem* problem = search.problem
    cdef Arena mark = search.worker.scratch
    cdef double* running = take_doubles(&search.worker.scratch, 4 * problem.width)
    cdef double* past = running + problem.width
    cdef double* carry = past + problem.width
    cdef double* block = carry + problem.width
    cdef Py_ssize_t n_left = sweep.n
    assign(problem, running, sweep.outside)
    if n_left > BLOCK:
        assign(problem, past, sweep.outside)
        clear(problem, carry)
        clear(problem, block)
    while True:
        sweep.n = min(BLOCK, n_left)
        if search.form == SWEPT_GINI:
            advance_gini(search, sweep, running)
        elif search.form == SWEPT_VECTOR:
            advance_vector(search, sweep, running)
        else:
            advance_any(search, sweep, running)
        n_left -= sweep.n
        if n_left == 0:
            break
        if problem.family != MODEL:  # moments are centred, and do not drift
            add_rows(
                problem, search.node, search.targets, &sweep.entries.row, 2 * sweep.step, BLOCK,
                block,
            )
            fold(problem, past, carry, block)
            assign(problem, running, past)
        sweep.entries += BLOCK * sweep.step
        sweep.sides += BLOCK * sweep.step
        sweep.first -= BLOCK
        spend(search.worker, BLOCK * problem.width)
    search.worker.scratch = mark
    return 0


cdef inline void advance_any(const Search* search, Sweep sweep, double* sums) noexcept nogil:
    cdef const Entry* entry = sweep.entries
    cdef Py_ssize_t i
    for i in range(sweep.n):
        add_rows(search.problem, search.node, search.targets, &entry.row, 0, 1, sums)
        if i >= sweep.first and entry.rank != entry[sweep.step].rank:
            sweep.sides[i * sweep.step] = side_of(search.problem, search.node, sums)
        else:
            sweep.sides[i * sweep.step].cost = INFINITY
        entry += sweep.step


cdef inline void advance_gini(const Search* search, Sweep sweep, double* sums) noexcept nogil:
    """A row pairs with the weight of the other classes. For the heaviest, that is kept apart."""
    cdef Node node = search.node[0]
    cdef Targets targets = search.targets[0]
    cdef double w, own, weight = sums[WEIGHT], pairs = 0, minority = 0
    cdef Py_ssize_t i, k, row, heaviest = search.slot
    if weight:
        pairs = cost(search.problem, &node, sums) * weight / 2
        for k in range(CLASSES, search.problem.width):
            minority += sums[k] * (k != heaviest)
    for i in range(sweep.n):
        row = sweep.entries[i * sweep.step].row
        k, w = CLASSES + targets.labels[row], weight_of(&node, &targets, row)
        own = sums[k]
        sums[k] = own + w
        pairs += w * (
            minority * AS_FACTOR[k == heaviest] + (weight - own) * AS_FACTOR[k != heaviest]
        )
        minority += w * AS_FACTOR[k != heaviest]
        weight += w
        sweep.sides[i * sweep.step] = Side(2 * pairs / weight, weight, 0)


cdef inline void advance_vector(const Search* search, Sweep sweep, double* sums) noexcept nogil:
    """Squared error of several outputs, two at a time."""
    cdef Node node = search.node[0]
    cdef Targets targets = search.targets[0]
    cdef Py_ssize_t i, k, pair, row, n_outputs = search.problem.n_outputs
    cdef double* totals = sums + LINEAR
    cdef const double* y
    cdef double w, inverse, weight = sums[WEIGHT]
    cdef double[2] total, costs
    for i in range(sweep.n):
        row = sweep.entries[i * sweep.step].row
        y, w = targets.y + row * n_outputs, weight_of(&node, &targets, row)
        weight += w
        inverse, costs[0], costs[1] = 1 / weight, 0, 0
        for pair in range(0, n_outputs - 1, 2):
            for k in range(2):
                total[k] = totals[pair + k] + w * (y[pair + k] * node.scale - node.centre[pair + k])
            for k in range(2):
                totals[pair + k] = total[k]
                costs[k] -= total[k] * (total[k] * inverse)
        for k in range(n_outputs & ~1, n_outputs):
            totals[k] += w * (y[k] * node.scale - node.centre[k])
            costs[0] -= totals[k] * (totals[k] * inverse)
        sweep.sides[i * sweep.step] = Side(costs[0] + costs[1], weight, 0)
