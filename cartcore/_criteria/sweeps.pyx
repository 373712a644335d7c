"""The gains of a run's cuts from prefix and suffix sums, for criteria whose sums are floats.

The right side's sums as the total less the left's would lose a light side beside a heavy one.
So each side is summed from its own end.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memset

from cartcore._core.arena cimport Arena, take, take_doubles, take_zeros
from cartcore._core.node cimport RowStore, Statistics
from cartcore._core.pool cimport count_work
from cartcore._criteria.criterion cimport (
    CLASSES, LINEAR, PLAIN_SUM_ROWS, WEIGHT, Objective, add_block, assign, gain_of_sides, side_of,
    weight_of,
)
from cartcore._criteria.increments cimport index_rows


cdef enum:
    ENTRY_INTS = 2  # from one entry's row to the next's
    LANES = 4  # sums of squares that grow side by side


cdef int score_by_sums(const Search* search, const Run* run, double* gains) except -1 nogil:
    """For any additive criterion."""
    return score_by_sweeps(search, run, gains, advance_by_sums)


cdef void advance_by_sums(const Search* search, Sweep sweep, double* sums) noexcept nogil:
    cdef const Objective* objective = search.objective
    cdef const Entry* entry
    cdef Py_ssize_t i, n_added = 0
    for i in range(sweep.n):
        entry = sweep.entries + i * sweep.step
        if i < sweep.first or entry.rank == entry[sweep.step].rank:
            sweep.sides[i * sweep.step] = Side(INFINITY, 0, 0)
            continue
        objective.criterion.add_rows(
            objective, search.stats, search.store, &sweep.entries[n_added * sweep.step].row,
            ENTRY_INTS * sweep.step, i + 1 - n_added, sums,
        )
        sweep.sides[i * sweep.step], n_added = side_of(search, sums), i + 1


cdef int score_by_sweeps(
    const Search* search, const Run* run, double* gains, Advance advance
) except -1 nogil:
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t n_cuts = run.n - 1
    cdef Side* left = <Side*>take(&search.worker.scratch, 2 * n_cuts * sizeof(Side))
    cdef Side* right = left + n_cuts
    sweep_in_blocks(search, sweep_over(run, left, 1), run.before, advance)
    sweep_in_blocks(search, sweep_over(run, right, -1), run.after, advance)
    score_sides(search, run, left, right, gains)
    search.worker.scratch = mark
    return 0


cdef inline int sweep_in_blocks(
    const Search* search, Sweep sweep, const double* outside, Advance advance
) except -1 nogil:
    """Each block starts from a compensated total of those before it, so rounding cannot pile up."""
    cdef const Objective* objective = search.objective
    cdef Py_ssize_t width = objective.width, n_left = sweep.n
    cdef double* running = take_doubles(&search.worker.scratch, 4 * width)
    cdef double* past = running + width
    memset(past, 0, (3 if n_left > PLAIN_SUM_ROWS else 1) * width * sizeof(double))
    if outside != NULL:
        assign(objective, past, outside)
    while True:
        sweep.n = min(PLAIN_SUM_ROWS, n_left)
        assign(objective, running, past)
        advance(search, sweep, running)
        count_work(search.worker, 4 * sweep.n * width)
        n_left -= sweep.n
        if n_left == 0:
            return 0
        objective.criterion.add_rows(
            objective, search.stats, search.store, &sweep.entries.row, ENTRY_INTS * sweep.step,
            sweep.n, past + 2 * width,
        )
        add_block(objective, search.stats, past, past + width, past + 2 * width)
        sweep.entries += sweep.n * sweep.step
        sweep.sides += sweep.n * sweep.step
        sweep.first -= sweep.n


cdef void score_sides(
    const Search* search, const Run* run, const Side* left, const Side* right, double* gains
) noexcept nogil:
    cdef Py_ssize_t cut
    for cut in range(run.first, run.stop):
        gains[cut] = gain_of_sides(search, run.feature, &left[cut], &right[cut])


cdef inline Py_ssize_t first_axis(const Objective* objective) noexcept nogil:
    return CLASSES if objective.criterion.classifies else LINEAR


cdef int prepare_vectors(Search* search, const Rows* rows) except -1 nogil:
    """For squared distances of several outputs: each row's weight, then its weighted deviations."""
    cdef const Objective* objective = search.objective
    cdef const Statistics* stats = search.stats
    cdef const RowStore* store = rows.store
    cdef Py_ssize_t i, k, row, n_outputs = objective.n_outputs
    cdef Py_ssize_t n_axes = objective.width - first_axis(objective)
    cdef double* means = take_doubles(&search.worker.scratch, n_axes)
    cdef double* vectors = take_doubles(&search.worker.scratch, rows.n * (1 + n_axes))
    cdef const int32_t* labels
    cdef double weight
    for k in range(n_axes):
        means[k] = stats.sums[first_axis(objective) + k] / stats.sums[WEIGHT]
    search.stats.workspace = vectors
    index_rows(rows)
    for i in range(rows.n):
        row = rows.numbers[i]
        vectors[0] = weight = weight_of(objective, stats, store, row)
        vectors += 1
        if store.labels == NULL:
            for k in range(n_axes):
                vectors[k] = weight * (
                    store.y[row * n_outputs + k] * stats.scale - stats.centre[k] - means[k]
                )
        else:
            labels = store.labels + row * n_outputs
            for k in range(n_axes):
                vectors[k] = -weight * means[k]
            for k in range(n_outputs):
                vectors[objective.class_starts[k] - CLASSES + labels[k]] += weight
        vectors += n_axes
        count_work(search.worker, n_axes)
    return 0


cdef int score_vectors(const Search* search, const Run* run, double* gains) except -1 nogil:
    """Deviations add up to 0, so the lighter side alone gives a cut's gain. If S sums its own,

        gain = |S|^2 (1 / W_left + 1 / W_right).
    """
    cdef Py_ssize_t middle = score_light_side(search, run, run.before, 1, run.stop, gains)
    if middle < run.stop:
        score_light_side(search, run, run.after, -1, run.n - 1 - max(middle, run.first), gains)
    return count_work(search.worker, run.n * search.objective.width)


cdef Py_ssize_t score_light_side(
    const Search* search, const Run* run, const double* outside, Py_ssize_t step,
    Py_ssize_t n_cuts, double* gains,
) except -1 nogil:
    """Score cuts from one end. From the left, stop at half the weight. Return how many were."""
    cdef Arena mark = search.worker.scratch
    cdef const double* totals = search.stats.sums
    cdef Py_ssize_t i, k, first = first_axis(search.objective)
    cdef Py_ssize_t n_axes = search.objective.width - first, n_scored = 0
    cdef double* sums = <double*>take_zeros(&search.worker.scratch, n_axes * sizeof(double))
    cdef double rest, squares, weight = 0
    cdef const Entry* entry = run.entries if step > 0 else run.entries + run.n - 1
    cdef const double* vector
    if outside != NULL:
        weight = outside[WEIGHT]
        for k in range(n_axes):
            sums[k] = outside[first + k] - weight * (totals[first + k] / totals[WEIGHT])
    for i in range(n_cuts):
        vector = <double*>search.stats.workspace
        vector += search.store.increments[entry.row].value * (1 + n_axes)
        weight += vector[0]
        rest = totals[WEIGHT] - weight
        if step > 0 and weight > rest:
            break
        squares = add_and_square(sums, vector + 1, n_axes)
        gains[i if step > 0 else run.n - 2 - i] = (
            squares / weight * (totals[WEIGHT] / rest)
            if min(weight, rest) >= search.constraints.min_weight else -INFINITY
        )
        entry += step
        n_scored += 1
    search.worker.scratch = mark
    return n_scored


cdef inline double add_and_square(double* sums, const double* terms, Py_ssize_t n) noexcept nogil:
    """Add the terms to the sums, and return the sum of the squares of those."""
    cdef double[LANES] squares = [0, 0, 0, 0]
    cdef double[LANES] added
    cdef Py_ssize_t k, lane
    for k in range(0, n - LANES + 1, 4):
        for lane in range(LANES):
            added[lane] = sums[k + lane] + terms[k + lane]
        for lane in range(LANES):
            sums[k + lane] = added[lane]
            squares[lane] += added[lane] * added[lane]
    cdef double total = (squares[0] + squares[2]) + (squares[1] + squares[3])
    for k in range(n - n % LANES, n):
        sums[k] += terms[k]
        total += sums[k] * sums[k]
    return total
