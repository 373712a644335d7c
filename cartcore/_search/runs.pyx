"""Long runs under a criterion whose cuts are dear to score: scan only what the bounds leave."""

from libc.stdint cimport uint8_t

from cartcore._core.arena cimport take_doubles, take_zeros
from cartcore._core.pool cimport count_work
from cartcore._criteria.criterion cimport Edge, Objective, least_useful_gain, merge, sum_entries
from cartcore._search.bounds cimport (
    Bounding, branch_and_bound, measure_edge, room_for_groups, sum_groups,
)
from cartcore._splitter cimport offer_cut


cdef enum:
    MAX_GROUPS = 256

# Some entries of a run, in groups. Group g spans starts[g]:starts[g + 1].
cdef struct Grouping:
    const Run* run
    Bounding bounding
    Py_ssize_t[MAX_GROUPS + 1] starts
    uint8_t[MAX_GROUPS] is_uniform


cdef int bound_and_scan(const Search* search, const Run* run) except -1 nogil:
    cdef const Objective* objective = search.objective
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t width = objective.width, stop = min(run.stop + 1, run.n)
    cdef double* before = <double*>take_zeros(&search.worker.scratch, 4 * width * sizeof(double))
    cdef double* after = before + width
    cdef double best = max(search.best.greatest, search.best.floor)
    sum_entries(search, run.entries, run.first, before, after + width)
    sum_entries(search, run.entries + stop, run.n - stop, after, after + width)
    if run.before != NULL:
        merge(objective, before, before, run.before)
        merge(objective, after, after, run.after)
    bound_entries(search, run, run.first, stop, before, after, &best)
    search.worker.scratch = mark
    return 0


cdef int bound_entries(
    const Search* search, const Run* run, Py_ssize_t start, Py_ssize_t stop, const double* before,
    const double* after, double* best,
) except -1 nogil:
    """Each call makes the groups many times shorter, so the recursion is shallow."""
    cdef const Objective* objective = search.objective
    cdef Arena mark = search.worker.scratch
    cdef Grouping grouping
    cdef Bounding* bounding = &grouping.bounding
    grouping.run = run
    bounding.search, bounding.feature, bounding.best = search, run.feature, best[0]
    bounding.is_uniform, bounding.visit, bounding.context = grouping.is_uniform, visit, &grouping
    cdef Py_ssize_t g, n_rows, n = form_groups(&grouping, start, stop), width = objective.width
    cdef double* groups = take_doubles(&search.worker.scratch, room_for_groups(objective, n))
    cdef double* spare = take_doubles(&search.worker.scratch, 2 * width)
    for g in range(n):
        n_rows = grouping.starts[g + 1] - grouping.starts[g]
        sum_entries(search, run.entries + grouping.starts[g], n_rows, groups + g * width, spare)
        count_work(search.worker, (n_rows + 32) * width)

    cdef Edge first, last
    cdef const double* inside = sum_groups(bounding, groups, n)
    merge(objective, spare, inside, after)
    merge(objective, spare + width, before, inside)
    measure_edge(bounding, &first, before, spare, False)
    measure_edge(bounding, &last, spare + width, after, False)
    branch_and_bound(bounding, &first, &last)
    best[0] = bounding.best
    search.worker.scratch = mark
    return 0


cdef Py_ssize_t form_groups(Grouping* grouping, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Groups of about equal length that never part equal values. Many equal ones stand alone."""
    cdef const Entry* entries = grouping.run.entries
    cdef Py_ssize_t end, n = 0, length = max(
        grouping.bounding.search.rows_per_bound, 2 * (stop - start) // MAX_GROUPS + 2
    )
    while start < stop:
        end = min(start + length, stop)
        if entries[start].rank == entries[end - 1].rank:
            while end < stop and entries[end].rank == entries[start].rank:
                end += 1
        else:
            while end < stop and entries[end].rank == entries[end - 1].rank:
                end -= 1
        grouping.starts[n] = start
        grouping.is_uniform[n] = entries[start].rank == entries[end - 1].rank
        start, n = end, n + 1
    grouping.starts[n] = stop
    return n


cdef int visit(
    void* context, Py_ssize_t group, double _bound, const Edge* first, const Edge* last
) except -1 nogil:
    cdef Grouping* grouping = <Grouping*>context
    cdef Bounding* bounding = &grouping.bounding
    cdef const Search* search = bounding.search
    cdef Run run = grouping.run[0]
    cdef Py_ssize_t start = grouping.starts[group], stop = grouping.starts[group + 1]
    if first.legal_gain >= least_useful_gain(search, &run, bounding.best):
        offer_cut(search, &run, start - 1, first.legal_gain)
    if last.legal_gain >= least_useful_gain(search, &run, bounding.best):
        offer_cut(search, &run, stop - 1, last.legal_gain)
    if grouping.is_uniform[group]:
        return 0
    if stop - start > 2 * search.rows_per_bound:
        return bound_entries(
            search, grouping.run, start, stop, first.left_sums, last.right_sums, &bounding.best
        )
    run.entries, run.n, run.order = run.entries + start, stop - start, run.order + start
    run.first, run.stop, run.before, run.after = 0, run.n - 1, first.left_sums, last.right_sums
    scan_run(search, &run)
    bounding.best = max(bounding.best, search.best.greatest)
    return 0
