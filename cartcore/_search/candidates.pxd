from libc.stdint cimport int32_t, uint8_t

from cartcore._core.node cimport Entry, Node, Range
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport Objective, Search
from cartcore._data.dataset cimport ranges_of
from cartcore._search.fit cimport Candidate, Fit, Piece


# One feature's rows in a node, as groups of neighbouring values: bins, or slices of them.
# They ascend, and none is empty.
cdef struct Groups:
    Py_ssize_t n  # without that of the missing values
    double* sums
    double* missing  # NULL if no value is
    int32_t* bins
    uint8_t* is_uniform  # the group holds one value
    Range* ranges  # NULL while each group is a whole bin


cdef Groups* new_groups(Worker* worker, const Objective* objective, Py_ssize_t n) except NULL nogil
cdef Groups* load_groups(
    const Fit* fit, const Node* node, Py_ssize_t feature, Groups** sliced, Groups* room
) noexcept nogil
cdef int load_wide_groups(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, Groups* room
) except -1 nogil
cdef Py_ssize_t slice_candidates(
    Worker* worker, const Fit* fit, const Node* node, const Candidate* candidates, Py_ssize_t n,
    Groups** sliced,
) except -1 nogil
cdef Py_ssize_t cut_into_pieces(
    const Candidate* candidates, Py_ssize_t n, Py_ssize_t most_rows, Piece* pieces
) noexcept nogil
cdef int scan_candidates(
    const Search* search, const Groups* groups, const Candidate* candidates, Py_ssize_t n,
    const Entry* entries, const double* values,
) except -1 nogil


cdef inline Range range_of(
    const Fit* fit, Py_ssize_t feature, const Groups* groups, Py_ssize_t index
) noexcept nogil:
    if groups.ranges != NULL:
        return groups.ranges[index]
    return ranges_of(fit.dataset, feature)[groups.bins[index]]


cdef inline Py_ssize_t count_rows_to_sort(const Piece* piece) noexcept nogil:
    """At most: a row counts here as often as its count says."""
    cdef Py_ssize_t i, n = 0
    for i in range(piece.n_candidates):
        n += piece.candidates[i].n_to_sort
    return n
