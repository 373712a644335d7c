from libc.string cimport memcpy

from cartcore._core.arena cimport Arena, take
from cartcore._core.best_split cimport tie_order
from cartcore._core.node cimport MISSING_RANK, Entry, count_present
from cartcore._criteria.criterion cimport SCORED, Run, Search
from cartcore._splitter cimport scan_run


cdef int bound_and_scan(const Search* search, const Run* run) except -1 nogil


cdef inline int search_run(const Search* search, Run* run) except -1 nogil:
    if (
        run.stop - run.first >= search.min_bounded_rows and search.row_scan == SCORED
        and run.cells == NULL and search.best.profile == NULL
    ):
        return bound_and_scan(search, run)
    return scan_run(search, run)


cdef inline int search_both_ways(const Search* search, Run* run) except -1 nogil:
    """Missing values lie last in a node's run, so they go right. To send them left, put them first.

    The run's `first` and `stop` count among the entries that have a value.
    """
    if run.entries[run.n - 1].rank != MISSING_RANK:
        return search_run(search, run)
    cdef Py_ssize_t n_present = count_present(run.entries, run.n), n_missing = run.n - n_present
    cdef Arena mark = search.worker.scratch
    cdef Entry* rotated = <Entry*>take(&search.worker.scratch, run.n * sizeof(Entry))
    memcpy(rotated, run.entries + n_present, n_missing * sizeof(Entry))
    memcpy(rotated + n_missing, run.entries, n_present * sizeof(Entry))
    run.has_missing, run.stop = True, min(run.stop, n_present)
    cdef Run missing_left = run[0]
    missing_left.entries = rotated
    missing_left.order = tie_order(search.best, run.feature, True, 1 - n_missing)
    missing_left.first = run.first + n_missing
    missing_left.stop = min(run.stop + n_missing, run.n - 1)
    search_run(search, run)
    search_run(search, &missing_left)
    search.worker.scratch = mark
    return 0
