"""The sums per level of a categorical feature, from whatever the node has: lists, table or rows."""

from cartcore._arena cimport take, take_doubles
from cartcore._columns cimport is_missing, read_values
from cartcore._nodes cimport Entry, feature_at, is_bucketed, list_of
from cartcore._remote cimport ask_levels
from cartcore._renumbering cimport find_origins
from cartcore._sorting cimport sort_values
from cartcore._summary cimport sum_entries
from cartcore._tables cimport load_buckets


cdef int sum_levels(
    Worker* worker, const Problem* problem, const Node* node, Py_ssize_t feature, bint with_codes,
    Levels* levels,
) except -1 nogil:
    """Fill in `levels` in scratch memory; their codes only on request."""
    cdef Py_ssize_t i, most = min(node.n, problem.columns[feature].n_levels + 1)
    levels.sums = take_doubles(&worker.scratch, (most + 2) * problem.width)
    levels.codes = <int32_t*>take(&worker.scratch, (most + 1) * sizeof(int32_t))
    if node.lists == NULL and is_bucketed(&problem.columns[feature]):
        levels.n = load_buckets(problem, node.table, feature, levels.sums, levels.codes)
        if levels.codes[levels.n - 1] == problem.columns[feature].n_levels:
            levels.codes[levels.n - 1] = MISSING_LEVEL
        return 0
    if problem.remote != NULL:
        levels.n = ask_levels(problem, node, feature, levels.codes, levels.sums)
        return 0

    cdef Entry* entries
    if node.lists != NULL:
        entries = list_of(node, feature)
    else:
        entries = <Entry*>take(&worker.scratch, node.n * sizeof(Entry))
        read_values(
            &problem.columns[feature], find_origins(worker, node), 0, node.n, <double*>entries
        )
        sort_values(worker, <double*>entries, node.n, entries)
        for i in range(node.n):
            entries[i].row = node.rows[entries[i].row]
    sum_runs(problem, node, entries, levels, levels.sums + most * problem.width)
    cdef double value
    for i in range(levels.n if with_codes else 0):
        value = feature_at(problem, node.targets, feature, levels.codes[i])
        levels.codes[i] = MISSING_LEVEL if is_missing(value) else <int32_t>value
    return 0


cdef inline void sum_runs(
    const Problem* problem, const Node* node, const Entry* entries, Levels* levels, double* spare
) noexcept nogil:
    """One level per run of equal ranks, with one of its rows in place of its code."""
    cdef double* sums = levels.sums
    cdef Py_ssize_t start = 0, stop
    levels.n = 0
    while start < node.n:
        stop = start + 1
        while stop < node.n and entries[stop].rank == entries[start].rank:
            stop += 1
        levels.codes[levels.n] = entries[start].row
        levels.n += 1
        sum_entries(problem, node, node.targets, entries + start, stop - start, sums, spare)
        start = stop
        sums += problem.width
