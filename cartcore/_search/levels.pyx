"""The sums per level of a categorical feature, from a node's histogram or from its rows."""

from libc.stdint cimport int32_t

from cartcore._core.arena cimport take_doubles, take_ints
from cartcore._core.node cimport Entry, is_missing
from cartcore._criteria.criterion cimport MISSING_LEVEL, sum_entries
from cartcore._data.bin_mapper cimport has_bins
from cartcore._data.stored_values cimport node_feature_at
from cartcore._search.fit cimport may_be_screened
from cartcore._search.histogram cimport load_bins
from cartcore._search.presorted cimport sorted_entries


cdef int open_levels(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil:
    """Take scratch memory for as many levels as the node can have, and two spare sums."""
    cdef Py_ssize_t most = min(node.rows.n, fit.dataset.columns[feature].n_levels + 1)
    levels.sums = take_doubles(&search.worker.scratch, (most + 2) * fit.objective.width)
    levels.codes = take_ints(&search.worker.scratch, 2 * (most + 1))
    levels.n, levels.starts, levels.entries = 0, levels.codes + most + 1, NULL
    return 0


cdef int sum_levels(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil:
    open_levels(search, fit, node, feature, levels)
    if not may_be_screened(node):
        return sum_levels_of_rows(search, fit, node, feature, levels)
    if not has_bins(&fit.dataset.columns[feature]):
        return fit.source.sum_levels(search, fit, node, feature, levels)
    levels.n = load_bins(fit, node, feature, levels.sums, levels.codes)
    if levels.codes[levels.n - 1] == fit.dataset.feature_bins[feature].missing:
        levels.codes[levels.n - 1] = MISSING_LEVEL
    return 0


cdef int sum_levels_of_rows(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil:
    cdef const Entry* entries = sorted_entries(search.worker, fit, node, feature)
    cdef Py_ssize_t i, n = 1, width = fit.objective.width
    cdef int32_t* starts = levels.starts
    cdef double value
    starts[0] = 0
    for i in range(1, node.rows.n):
        starts[n] = i
        n += entries[i].rank != entries[i - 1].rank
    starts[n], levels.n, levels.entries = node.rows.n, n, entries
    for i in range(n):
        sum_entries(
            search, entries + starts[i], starts[i + 1] - starts[i], levels.sums + i * width,
            levels.sums + n * width,
        )
        value = node_feature_at(fit.dataset, node, feature, entries[starts[i]].row)
        levels.codes[i] = MISSING_LEVEL if is_missing(value) else <int32_t>value
    return 0
