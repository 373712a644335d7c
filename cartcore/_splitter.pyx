"""The exhaustive search: of all features j and thresholds s, minimise

    loss(rows with x_j <= s) + loss(rows with x_j > s).

Each feature's rows are in sorted order, so moving s past one row moves that row from right to left,
and the criterion's running statistics give the new gain in constant time.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._categories cimport offer_subsets
from cartcore._contest cimport has_reached, offer, order_of
from cartcore._criteria cimport (
    RUNNING_ENTROPY,
    RUNNING_GINI,
    RUNNING_MEAN,
    Criterion,
    Entropy,
    Gini,
    Mean,
    Swept,
    confirm,
    gain_at,
    move_left,
    start,
)
from cartcore._nodes cimport Entry, count_present, list_of
from cartcore._rating cimport rate_features
from cartcore._stretches cimport is_worth_sifting, sweep_open_stretches
from cartcore._sums cimport ROWS, Side
from cartcore._sweeps cimport sweep_into
from cartcore._workers cimport spend


cdef inline void scan(Criterion* criterion, const Search* search, const Run* run) noexcept nogil:
    """Offer the contest every legal cut of a run that could win it."""
    cdef const Entry* entries = run.entries
    cdef double gain, bar = search.contest.bar
    cdef Py_ssize_t cut
    for cut in range(run.first):
        move_left(criterion, entries[cut].row)
    for cut in range(run.first, run.stop):
        move_left(criterion, entries[cut].row)
        gain = gain_at(criterion, cut)
        if gain < bar or entries[cut].rank == entries[cut + 1].rank:
            continue
        gain = confirm(criterion, search, run, cut, gain)
        if gain >= bar:
            offer(search.contest, gain, run.order + cut)
            bar = search.contest.bar


cdef int search_features(
    const Search* search, const double* shares, const int32_t* features, Py_ssize_t n_features
) except -1 nogil:
    """Try every split of a node that has sorted lists, in the order that breaks ties."""
    cdef double* ceilings = take_doubles(&search.worker.scratch, n_features)
    cdef Py_ssize_t j
    for j in range(rate_features(search, shares, features, n_features, ceilings)):
        if ceilings[j] >= search.contest.bar:
            search_feature(search, shares, features[j])
            if has_reached(search.contest, search.node.loss):
                break  # later features can only tie
    return 0


cdef int search_feature(
    const Search* search, const double* shares, Py_ssize_t feature
) except -1 nogil:
    if search.problem.columns[feature].n_levels:
        offer_subsets(search.worker, search.contest, search.problem, search.node, feature)
    else:
        search_thresholds(search, shares, feature, list_of(search.node, feature))
    return spend(search.worker, search.node.n)


cdef inline int search_thresholds(
    const Search* search, const double* shares, Py_ssize_t feature, const Entry* entries
) except -1 nogil:
    """Missing values lie last in the list, so they go right. To send them left, put them first."""
    cdef Py_ssize_t n = search.node.n, n_present = count_present(entries, n)
    cdef Py_ssize_t n_missing = n - n_present, first = 0, stop = n_present
    if search.problem.random_cuts:
        first = search.node.draws[feature].cut
        stop = first + 1
    cdef Run run = Run(
        entries, n, first, stop, NULL, NULL, shares, feature, order_of(feature, False, 1)
    )
    scan_run(search, &run)
    if n_missing == 0:
        return 0

    cdef Arena mark = search.worker.scratch
    cdef Entry* rotated = <Entry*>take(&search.worker.scratch, n * sizeof(Entry))
    memcpy(rotated, entries + n_present, n_missing * sizeof(Entry))
    memcpy(rotated + n_missing, entries, n_present * sizeof(Entry))
    run.entries, run.first, run.stop = rotated, first + n_missing, stop + n_missing
    run.order = order_of(feature, True, 1 - n_missing)
    scan_run(search, &run)
    search.worker.scratch = mark
    return 0


cdef int scan_run(const Search* search, Run* run) except -1 nogil:
    """Scan with the node's criterion, those cuts that leave min_samples_leaf rows on each side."""
    cdef Py_ssize_t min_leaf = search.problem.min_leaf
    cdef Py_ssize_t n_before = 0 if run.before == NULL else <Py_ssize_t>run.before[ROWS]
    run.first = max(run.first, min_leaf - n_before - 1)
    run.stop = min(run.stop, run.n - 1, search.node.n - min_leaf - n_before)
    if run.first >= run.stop:
        return 0

    cdef Mean mean
    cdef Gini gini
    cdef Entropy entropy
    cdef Swept swept
    if search.form == RUNNING_MEAN:
        start(&mean, search, run, NULL)
        scan(&mean, search, run)
        return 0
    cdef Arena mark = search.worker.scratch
    cdef int64_t* counts = <int64_t*>take(&search.worker.scratch, search.n_classes * 16)
    if search.form == RUNNING_GINI:
        start(&gini, search, run, counts)
        scan(&gini, search, run)
    elif search.form == RUNNING_ENTROPY:
        start(&entropy, search, run, counts)
        scan(&entropy, search, run)
    else:
        swept.cost = search.cost
        swept.left = <Side*>take(&search.worker.scratch, 2 * run.n * sizeof(Side))
        swept.right = swept.left + run.n
        if is_worth_sifting(search, run):
            sweep_open_stretches(search, run, &swept)
        else:
            sweep_into(search, run, swept.left, swept.right)
        scan(&swept, search, run)
    search.worker.scratch = mark
    return 0
