from libc.stdint cimport int32_t

from cartcore._core.best_split cimport BestSplit, tie_order
from cartcore._core.node cimport Entry, Node, Rows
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


cdef inline double value_in(const Run* run, Entry entry) noexcept nogil:
    """Of a run that has its values at hand."""
    return run.values[entry.rank * run.value_step]


cdef inline void keep_one_cut(Run* run, const double* threshold) noexcept nogil:
    """Try only the run's first cut, at this threshold.

    With a value_step of 0 both neighbours read as the threshold, so their midpoint does too.
    """
    run.stop, run.values, run.value_step = run.first + 1, threshold, 0
