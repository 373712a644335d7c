from libc.stdint cimport int32_t, int64_t

from cartcore._core.costs cimport CELLS_PER_COUNTED_ROW, CELLS_PER_ROW_OF_A_RANDOM_CUT
from cartcore._core.node cimport MISSING_RANK, Entry, Node, presorted_entries
from cartcore._criteria.criterion cimport CLASS_BINS, SCORED, Search
from cartcore._data.dataset cimport FeatureBins, has_exact_bins
from cartcore._search.fit cimport Fit, is_categorical
from cartcore._search.tiles cimport Tile


cdef int count_tile(
    const Search* search, const Fit* fit, const Node* node, const int32_t* features,
    Py_ssize_t n_features, Tile* tile,
) except -1 nogil
cdef int scan_counts(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, const void* cells
) except -1 nogil


cdef inline Py_ssize_t cell_width(const Search* search) noexcept nogil:
    """In 64-bit integers: a weight per class, or an Increment."""
    return search.fixed.n_classes if search.bin_scan == CLASS_BINS else 2


cdef inline bint holds_rows(const Search* search, const int64_t* cell) noexcept nogil:
    cdef int64_t weights = cell[0]
    cdef Py_ssize_t k
    if search.bin_scan == CLASS_BINS:
        for k in range(1, search.fixed.n_classes):
            weights |= cell[k]
    return weights != 0


cdef inline Py_ssize_t list_cells(
    const Search* search, const int64_t* cells, Py_ssize_t first, Py_ssize_t stop,
    Py_ssize_t missing, Entry* entries,
) noexcept nogil:
    """An entry for each cell that holds rows."""
    cdef Py_ssize_t bin, n = 0, width = cell_width(search)
    for bin in range(first, stop):
        entries[n] = Entry(bin, bin)
        n += holds_rows(search, cells + bin * width)
    entries[n] = Entry(missing, MISSING_RANK)
    return n + holds_rows(search, cells + missing * width)


cdef inline bint is_counted(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) noexcept nogil:
    """Whether the feature has so few values that summing by value beats putting rows in order."""
    if not (fit.counts_features and has_exact_bins(fit.dataset, feature)):
        return False
    cdef const FeatureBins* bins = &fit.dataset.feature_bins[feature]
    cdef Py_ssize_t cells_per_row = (
        CELLS_PER_ROW_OF_A_RANDOM_CUT if fit.limits.random_cuts else CELLS_PER_COUNTED_ROW
    )
    return (
        search.bin_scan != SCORED and presorted_entries(node, feature) == NULL
        and (bins.stop - bins.first) * cell_width(search) <= cells_per_row * node.rows.n
        and not is_categorical(fit, feature)
    )
