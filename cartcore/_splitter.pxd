from libc.stdint cimport int32_t
from libc.string cimport memcpy

from cartcore._core.arena cimport take
from cartcore._core.best_split cimport BestSplit, tie_order
from cartcore._core.node cimport MISSING_RANK, Entry, Node, Rows, count_present
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport Objective, Run, Search
from cartcore._data.columns cimport Column


cdef void open_search(
    Search* search, Worker* worker, BestSplit* best, const Objective* objective, Node* node
) noexcept nogil
cdef int prepare_bounds(Search* search, const Rows* rows) except -1 nogil
cdef Py_ssize_t bound_presorted(
    const Search* search, const Node* node, const Column* columns, const int32_t* features,
    Py_ssize_t n_features, double enough, double* bounds,
) except -2 nogil
cdef double score_run(const Search* search, Run* run, double* gains) except? -1 nogil
cdef int scan_run(const Search* search, Run* run) except -1 nogil
cdef void offer_cut(
    const Search* search, const Run* run, Py_ssize_t index, double gain
) noexcept nogil


cdef inline int prepare_scan(Search* search, const Rows* rows) except -1 nogil:
    """Make ready to scan runs of these rows: all the node's, or some."""
    search.store = rows.store
    return search.objective.criterion.prepare_scan(search, rows)


cdef inline Run run_of(
    const Search* search, const Entry* entries, Py_ssize_t n, Py_ssize_t feature
) noexcept nogil:
    """Every cut of a whole node's entries."""
    return Run(
        entries=entries, n=n, first=0, stop=n - 1, before=NULL, after=NULL, cells=NULL,
        values=NULL, value_step=0, feature=feature,
        order=tie_order(search.best, feature, False, 1), has_missing=False,
    )


cdef inline Py_ssize_t place_missing(const Search* search, Run* ways) except -1 nogil:
    """Missing values lie last in ways[0], so they go right. If it has any, give ways[1] a copy in
    scratch memory that has them first, so that they go left. Return the number of ways.

    The run's `first` and `stop` count among the entries that have a value.
    """
    cdef Run* run = ways
    if run.entries[run.n - 1].rank != MISSING_RANK:
        return 1
    cdef Py_ssize_t n_present = count_present(run.entries, run.n), n_missing = run.n - n_present
    cdef Entry* rotated = <Entry*>take(&search.worker.scratch, run.n * sizeof(Entry))
    memcpy(rotated, run.entries + n_present, n_missing * sizeof(Entry))
    memcpy(rotated + n_missing, run.entries, n_present * sizeof(Entry))
    run.has_missing, run.stop = True, min(run.stop, n_present)
    ways[1] = run[0]
    ways[1].entries = rotated
    ways[1].order = tie_order(search.best, run.feature, True, 1 - n_missing)
    ways[1].first, ways[1].stop = run.first + n_missing, min(run.stop + n_missing, run.n - 1)
    return 2
