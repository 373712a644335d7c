"""The checked build searches every node again, by a plain sort and scan, and compares.

This reads X itself, sorts with the C library and sums one row at a time. It uses no bin, rank,
bound or fixed point, and skips no feature for being known to be constant.
"""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t
from libc.stdlib cimport qsort

from cartcore._core.arena cimport Arena, take, take_doubles, take_zeros
from cartcore._core.best_split cimport (
    Cut, sends_missing_left, threshold_between, tie_order, tolerance_at, winner_of,
)
from cartcore._core.node cimport Entry, Range, is_missing
from cartcore._core.pool cimport count_work
from cartcore._criteria.criterion cimport NO_CELLS, ROWS, Objective, Run, Side, add_block, side_of
from cartcore._criteria.scans cimport score_sides
from cartcore._data.columns cimport gather_values
from cartcore._data.dataset cimport is_sparse, read_node_feature, stored_values_of
from cartcore._search.fit cimport draws_features, is_categorical
from cartcore._search.sampling cimport finite_range, random_threshold
from cartcore._splitter cimport run_of


cdef struct Value:
    double x
    int32_t row


cdef int recheck(const Search* search, const Fit* fit, const Node* node) except -1 nogil:
    """The winner must gain what it claims, and no cut may gain more, nor as much and come first."""
    cdef const Cut* winner = winner_of(search.best)
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t j, feature
    cdef bint draws = draws_features(fit)
    for j in range(search.n_features if draws else fit.dataset.n_features):
        feature = search.features[j] if draws else j
        if not is_sparse(fit.dataset) or stored_values_of(&fit.dataset.sparse, node, feature).n:
            recheck_feature(search, fit, node, feature, winner)
        search.worker.scratch = mark
    return 0


cdef int compare_values(const void* first, const void* second) noexcept nogil:
    cdef double a = (<Value*>first).x, b = (<Value*>second).x
    return (a > b) - (a < b) + is_missing(a) - is_missing(b)


cdef int recheck_feature(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, const Cut* winner
) except -1 nogil:
    cdef Arena* scratch = &search.worker.scratch
    cdef Py_ssize_t i, n = node.rows.n, n_missing = 0
    cdef double* x = take_doubles(scratch, n)
    cdef Value* values = <Value*>take(scratch, n * sizeof(Value))
    if is_sparse(fit.dataset):
        read_node_feature(fit.dataset, node, feature, x)
    else:
        gather_values(&fit.dataset.columns[feature], search.store.origin, node.rows.numbers, n, x)
    for i in range(n):
        values[i], n_missing = Value(x[i], node.rows.numbers[i]), n_missing + is_missing(x[i])
    qsort(values, n, sizeof(Value), compare_values)

    cdef Py_ssize_t n_present = n - n_missing, missing_left, shift
    cdef Range seen = Range(values[0].x, values[max(n_present - 1, 0)].x)
    cdef double drawn = random_threshold(node, feature, seen, finite_range(x, n, seen))
    cdef Entry* entries = <Entry*>take(scratch, n * sizeof(Entry))
    cdef double* gains = take_doubles(scratch, n)
    cdef double below, above, threshold, winners_gain = -INFINITY, before_winner = -INFINITY
    cdef double claimed = -DBL_MAX if winner == NULL else winner.gain
    cdef int64_t order
    for missing_left in range(0 if is_categorical(fit, feature) else 1 + (n_missing > 0)):
        shift = n_missing * missing_left
        for i in range(n):
            entries[(i + shift) % n] = Entry(values[i].row, i)
        score_plainly(search, feature, entries, n, gains)
        for i in range(min(n_present, n - 1 - shift)):
            below, above = values[i].x, values[i + 1].x
            threshold = drawn if fit.limits.random_cuts else threshold_between(below, above)
            if below == above or not below <= threshold or above <= threshold:
                continue
            assert gains[i + shift] <= claimed + search.slack, "a better cut was missed"
            if winner == NULL:
                continue
            order = tie_order(search.best, feature, missing_left, 0)
            if is_the_winner(node, winner, feature, missing_left, threshold):
                winners_gain = gains[i + shift]
            elif order < winner.order and winners_gain == -INFINITY:
                before_winner = max(before_winner, gains[i + shift])
    if winner != NULL and winner.feature == feature and not is_categorical(fit, feature):
        assert fabs(winners_gain - claimed) <= search.slack, "the winner's gain is not its own"
    if winner != NULL and fit.objective.cells != NO_CELLS and fit.objective.has_whole_weights:
        assert before_winner < claimed - tolerance_at(search.best, 0) / 10, "a tie was lost"
    return count_work(search.worker, 64 * n)


cdef inline bint is_the_winner(
    const Node* node, const Cut* winner, Py_ssize_t feature, bint missing_left, double threshold
) noexcept nogil:
    return (
        winner.feature == feature and sends_missing_left(winner) == missing_left
        and node.tree_node.threshold == threshold
    )


cdef int score_plainly(
    const Search* search, Py_ssize_t feature, const Entry* entries, Py_ssize_t n, double* gains
) except -1 nogil:
    """The gain of the cut after each entry, or -inf if it is illegal."""
    cdef const Objective* objective = search.objective
    cdef Py_ssize_t i, side, at, width = objective.width
    cdef double* sums = <double*>take_zeros(&search.worker.scratch, 6 * width * sizeof(double))
    cdef Side* sides = <Side*>take(&search.worker.scratch, 2 * n * sizeof(Side))
    cdef double* n_rows = take_doubles(&search.worker.scratch, 2 * n)
    cdef double* total
    cdef Run run = run_of(search, entries, n, feature)
    for side in range(2):  # the left sides from the first entry on, and the right from the last
        total = sums + 3 * side * width
        for i in range(n - 1):
            at = n - 1 - i if side else i
            objective.criterion.add_rows(
                objective, search.stats, search.store, &entries[at].row, 1, 1, total + width
            )
            add_block(objective, search.stats, total, total + 2 * width, total + width)
            n_rows[side * n + at - side] = total[ROWS]
            if objective.is_additive:
                sides[side * n + at - side] = side_of(search, total)
    if objective.is_additive:
        score_sides(search, &run, sides, sides + n, gains)
    else:
        objective.criterion.score_cuts(search, &run, gains)
    for i in range(n - 1):
        if min(n_rows[i], n_rows[n + i]) < search.constraints.min_rows:
            gains[i] = -INFINITY
    return 0
