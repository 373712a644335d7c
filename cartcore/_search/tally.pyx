"""The sums of all a node's rows, and the ranges of their targets and weights."""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_zeros
from cartcore._core.costs cimport TALLY_BLOCK_ROWS
from cartcore._core.node cimport Range, Rows, RowStore, Statistics, count_of, widen
from cartcore._core.pool cimport Part, count_work, parallel_for, plan_parts
from cartcore._criteria.criterion cimport (
    LINEAR, PLAIN_SUM_ROWS, ROWS, SQUARED, WEIGHT, Objective, add_block, add_sums, clear,
    has_short_sums, sum_rows,
)


cdef struct Tallying:
    const Objective* objective
    const Rows* rows
    Statistics* blocks


cdef int tally(Worker* worker, const Fit* fit, Node* node, bint is_first) except -1 nogil:
    """Fixed blocks are added up in order, so the sums have the same bits on any threads."""
    cdef const Objective* objective = &fit.objective
    cdef Statistics* stats = &node.stats
    cdef const RowStore* store = node.rows.store
    cdef Py_ssize_t i, output, n_outputs = objective.n_outputs, width = objective.width
    cdef bint is_short = node.rows.n <= PLAIN_SUM_ROWS
    if is_short and is_first and has_short_sums(objective) and store.y != NULL:
        if store.weights == NULL and objective.criterion.merge == add_sums:
            return tally_one_number(stats, store, node.rows.numbers, node.rows.n)
    if is_first:  # one of its own targets is near enough to the node's mean
        for output in range(n_outputs):
            stats.centre[output] = 0
            if store.y != NULL:
                stats.centre[output] = store.y[node.rows.numbers[0] * n_outputs + output]
                stats.centre[output] *= stats.scale
    if is_short:  # at this size the spare sums go unused, so any address will do
        tally_rows(objective, stats, store, node.rows.numbers, node.rows.n, stats.sums)
        return 0

    cdef Arena mark = worker.scratch
    cdef Py_ssize_t n_blocks = (node.rows.n + TALLY_BLOCK_ROWS - 1) // TALLY_BLOCK_ROWS
    cdef Statistics* blocks = <Statistics*>take(&worker.scratch, n_blocks * sizeof(Statistics))
    cdef double* carry = <double*>take_zeros(&worker.scratch, width * sizeof(double))
    for i in range(n_blocks):
        blocks[i] = stats[0]
        if i:
            blocks[i].sums = take_doubles(&worker.scratch, width + 2 * n_outputs)
            blocks[i].low = blocks[i].sums + width
            blocks[i].high = blocks[i].low + n_outputs
    cdef Tallying task = Tallying(objective, &node.rows, blocks)
    parallel_for(
        worker, tally_blocks, &task, n_blocks, plan_parts(worker, n_blocks, 4 * node.rows.n)
    )
    stats[0] = blocks[0]
    for i in range(1, n_blocks):
        add_block(objective, stats, stats.sums, carry, blocks[i].sums)
        stats.lightest = min(stats.lightest, blocks[i].lightest)
        stats.heaviest = max(stats.heaviest, blocks[i].heaviest)
        if store.y != NULL:
            for output in range(n_outputs):
                stats.low[output] = min(stats.low[output], blocks[i].low[output])
                stats.high[output] = max(stats.high[output], blocks[i].high[output])
    worker.scratch = mark
    return 0


cdef inline int tally_one_number(
    Statistics* stats, const RowStore* store, const int32_t* rows, Py_ssize_t n
) noexcept nogil:
    """The same in one loop. It is the case of nearly all the nodes of a full regression tree."""
    cdef double y = store.y[rows[0]], scale = stats.scale, centre = y * scale
    cdef double r, count, weight = 0, linear = 0, squared = 0
    cdef Range seen = Range(y, y)
    cdef Py_ssize_t i
    for i in range(n):
        y, count = store.y[rows[i]], count_of(store, rows[i])
        r = y * scale - centre
        weight, linear, squared = weight + count, linear + count * r, squared + count * r * r
        widen(&seen, y)
    stats.centre[0], stats.low[0], stats.high[0] = centre, seen.low, seen.high
    stats.sums[ROWS], stats.sums[WEIGHT] = weight, weight
    stats.sums[SQUARED], stats.sums[LINEAR] = squared, linear
    return 0


cdef int tally_blocks(Worker* worker, void* context, Part blocks) except -1 nogil:
    cdef const Tallying* task = <Tallying*>context
    cdef Arena mark = worker.scratch
    cdef double* spare = take_doubles(&worker.scratch, 2 * task.objective.width)
    cdef Py_ssize_t i, n
    for i in range(blocks.start, blocks.stop):
        n = min(TALLY_BLOCK_ROWS, task.rows.n - i * TALLY_BLOCK_ROWS)
        tally_rows(
            task.objective, &task.blocks[i], task.rows.store,
            task.rows.numbers + i * TALLY_BLOCK_ROWS, n, spare,
        )
        count_work(worker, n * task.objective.n_outputs)
    worker.scratch = mark
    return 0


cdef inline void tally_rows(
    const Objective* objective, Statistics* stats, const RowStore* store, const int32_t* rows,
    Py_ssize_t n, double* spare,
) noexcept nogil:
    cdef Py_ssize_t i, output, n_outputs = objective.n_outputs
    cdef const double* y
    cdef Range seen
    if objective.criterion.classifies and objective.has_whole_weights:  # these sums are exact
        clear(objective, stats.sums)
        objective.criterion.add_rows(objective, stats, store, rows, 1, n, stats.sums)
    else:
        sum_rows(objective, stats, store, rows, 1, n, stats.sums, spare)
    if store.weights != NULL:
        seen = range_at(store.weights, rows, n)
        stats.lightest, stats.heaviest = seen.low, seen.high
    if store.y == NULL:
        return
    if n_outputs == 1:
        seen = range_at(store.y, rows, n)
        stats.low[0], stats.high[0] = seen.low, seen.high
        return
    for output in range(n_outputs):
        stats.low[output], stats.high[output] = INFINITY, -INFINITY
    for i in range(n):
        y = store.y + rows[i] * n_outputs
        for output in range(n_outputs):
            stats.low[output] = min(stats.low[output], y[output])
            stats.high[output] = max(stats.high[output], y[output])


cdef inline Range range_at(const double* values, const int32_t* rows, Py_ssize_t n) noexcept nogil:
    cdef Range seen = Range(INFINITY, -INFINITY)
    cdef Py_ssize_t i
    for i in range(n):
        widen(&seen, values[rows[i]])
    return seen
