"""A first look at a node's sorted lists: how much each feature could gain, but not where.

The scan branches whenever a cut beats the best so far, and such branches are mispredicted. This
walk has none, and leaves the scan only the one or two features that could win.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from cartcore._arena cimport take
from cartcore._contest cimport expect
from cartcore._criteria cimport (
    RUNNING_ENTROPY,
    RUNNING_GINI,
    RUNNING_MEAN,
    Entropy,
    Gini,
    Mean,
    Run,
    gain_at,
    move_left,
    start,
)
from cartcore._nodes cimport MISSING_RANK, Entry, list_of
from cartcore._sorting cimport FEW, sort_few_values
from cartcore._workers cimport spend


cdef enum:
    MIN_ROUGH = 16  # rows, for the short cuts of rough_gain() to pay

cdef double[2] AS_FACTOR = [0, 1]

ctypedef fused Running:
    Mean
    Gini
    Entropy


cdef Py_ssize_t rate_features(
    const Search* search, const double* shares, const int32_t* features, Py_ssize_t n_features,
    double* ceilings,
) except -1 nogil:
    """Give each feature a ceiling on its gains, and raise the contest's bar by the best of them.

    Return how many features are worth scanning: none is after one that splits perfectly.
    """
    cdef Py_ssize_t j
    if n_features > 1:
        if search.form == RUNNING_MEAN:
            return rate(<Mean*>NULL, search, shares, features, n_features, ceilings)
        if search.form == RUNNING_GINI:
            return rate(<Gini*>NULL, search, shares, features, n_features, ceilings)
        if search.form == RUNNING_ENTROPY:
            return rate(<Entropy*>NULL, search, shares, features, n_features, ceilings)
    for j in range(n_features):
        ceilings[j] = INFINITY
    return n_features


cdef Py_ssize_t rate(
    Running* _kind, const Search* search, const double* shares, const int32_t* features,
    Py_ssize_t n_features, double* ceilings,
) except -1 nogil:
    cdef Py_ssize_t j, leader = -1, n = search.node.n, stride = search.node.list_stride
    cdef Run run = whole_node(search, shares)
    cdef int64_t* counts = <int64_t*>take(&search.worker.scratch, search.n_classes * 16)
    cdef const Entry* lists = search.node.lists
    cdef const Entry* entries
    cdef double gain, best = 0, rounding = 8 * search.contest.step
    cdef double perfect = max(search.node.loss - rounding, rounding)
    cdef bint is_random = search.problem.random_cuts
    cdef Running criterion
    for j in range(n_features):
        entries = lists + features[j] * stride
        if entries[n - 1].rank == MISSING_RANK or search.problem.columns[features[j]].n_levels:
            ceilings[j] = INFINITY
            continue
        start(&criterion, search, &run, counts)
        if is_random:
            gain = gain_of_drawn_cut(&criterion, search, features[j], &run) + rounding
        elif n < MIN_ROUGH:
            gain = greatest_gain(&criterion, entries, 1, run.first, run.stop, True)
        else:
            gain = rough_gain(&criterion, entries, &run) + rounding
            if gain >= perfect:
                start(&criterion, search, &run, counts)
                gain = greatest_gain(&criterion, entries, 1, run.first, run.stop, True)
            spend(search.worker, n)
        ceilings[j] = gain
        leader += (j - leader) & -<Py_ssize_t>(gain > best)
        best = max(best, gain)
        if gain >= perfect and not is_random:
            n_features = j + 1
            break
    if is_random:
        best -= 2 * rounding
    elif n >= MIN_ROUGH and 0 < best < perfect:
        start(&criterion, search, &run, counts)
        best = greatest_gain(
            &criterion, list_of(search.node, features[leader]), 1, run.first, run.stop, True
        )
    expect(search.contest, best)
    return n_features


cdef inline Run whole_node(const Search* search, const double* shares) noexcept nogil:
    cdef Py_ssize_t n = search.node.n, min_leaf = search.problem.min_leaf
    return Run(NULL, n, min_leaf - 1, n - min_leaf, NULL, NULL, shares, 0, 0)


cdef inline double greatest_gain(
    Running* criterion, const Entry* entries, Py_ssize_t step, Py_ssize_t first, Py_ssize_t stop,
    bint heed_ties,
) noexcept nogil:
    cdef double gain, greatest = 0
    cdef Py_ssize_t cut
    for cut in range(first):
        move_left(criterion, entries[cut * step].row)
    for cut in range(first, stop):
        move_left(criterion, entries[cut * step].row)
        gain = gain_at(criterion, cut)
        if heed_ties:
            gain *= AS_FACTOR[entries[cut * step].rank != entries[(cut + 1) * step].rank]
        greatest = greatest if greatest > gain else gain
    return greatest


cdef inline double rough_gain(
    Running* criterion, const Entry* entries, const Run* run
) noexcept nogil:
    """At least the greatest gain, but for rounding, by the cheapest walk that suits the list."""
    cdef Py_ssize_t n = run.n, half = n // 2, quarter = n // 4
    cdef int32_t middle = entries[half].rank
    if entries[0].rank == middle:  # one value fills half the list: walk from the other end up to it
        return greatest_gain(
            criterion, entries + n - 1, -1, run.first,
            min(run.stop, count_others(entries + n - 1, -1, middle)), True,
        )
    if entries[n - 1].rank == middle:
        return greatest_gain(
            criterion, entries, 1, run.first, min(run.stop, count_others(entries, 1, middle)), True
        )
    if (
        is_tied(entries) | is_tied(entries + quarter)
        | is_tied(entries + half) | is_tied(entries + n - quarter)
    ):
        return greatest_gain(criterion, entries, 1, run.first, run.stop, True)
    return greatest_gain(criterion, entries, 1, run.first, run.stop, False)


cdef inline double gain_of_drawn_cut(
    Running* criterion, const Search* search, Py_ssize_t feature, const Run* run
) noexcept nogil:
    """By a walk from the nearer end."""
    cdef Py_ssize_t cut = search.node.draws[feature].cut
    cdef const Entry* entries = list_of(search.node, feature)
    cdef Py_ssize_t mirrored = run.n - 2 - cut, step = 1 - 2 * (mirrored < cut)
    if not run.first <= cut < run.stop:
        return 0
    entries += (run.n - 1) * (step < 0)
    cut = min(cut, mirrored)
    return greatest_gain(criterion, entries, step, cut, cut + 1, False)


cdef inline bint is_tied(const Entry* entries) noexcept nogil:
    return entries[0].rank == entries[1].rank


cdef inline Py_ssize_t count_others(
    const Entry* entries, Py_ssize_t step, int32_t rank
) noexcept nogil:
    cdef Py_ssize_t count = 0
    while entries[count * step].rank != rank:
        count += 1
    return count


cdef double best_conceivable_gain(const Search* search, const double* shares) noexcept nogil:
    """Of any way to part a few rows. For numbers, the best is a cut of their own order."""
    cdef double[FEW] y
    cdef Entry[FEW] entries
    cdef Mean mean
    cdef Run run = whole_node(search, shares)
    cdef Py_ssize_t i
    if search.form != RUNNING_MEAN or search.targets.y == NULL:
        return search.node.loss
    for i in range(run.n):
        y[i] = search.targets.y[search.node.rows[i]]
    sort_few_values(y, search.node.rows, run.n, entries)
    start(&mean, search, &run, NULL)
    return greatest_gain(&mean, entries, 1, run.first, run.stop, False)
