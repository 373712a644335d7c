from libc.stdint cimport int32_t

from cartcore._core.costs cimport CELLS_PER_COUNTED_ROW
from cartcore._core.node cimport Node, presorted_entries
from cartcore._criteria.criterion cimport CLASS_BINS, SCORED, Search
from cartcore._data.dataset cimport FeatureBins, has_exact_bins
from cartcore._search.fit cimport Fit, is_categorical
from cartcore._search.tiles cimport Tile


cdef int count_tile(
    const Search* search, const Fit* fit, const Node* node, const int32_t* features,
    Py_ssize_t n_features, Tile* tile,
) except -1 nogil
cdef int scan_counts(
    const Search* search, const Fit* fit, Py_ssize_t feature, const void* cells
) except -1 nogil
cdef int search_random_cut(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil


cdef inline Py_ssize_t cell_width(const Search* search) noexcept nogil:
    """In 64-bit integers: a weight per class, or a Term."""
    return search.fixed.n_classes if search.bin_scan == CLASS_BINS else 2


cdef inline bint is_counted(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) noexcept nogil:
    """Whether the feature has so few values that summing by value beats putting rows in order."""
    if not (fit.counts_features and has_exact_bins(fit.dataset, feature)):
        return False
    cdef const FeatureBins* bins = &fit.dataset.feature_bins[feature]
    return (
        search.bin_scan != SCORED and presorted_entries(node, feature) == NULL
        and (bins.stop - bins.first) * cell_width(search) <= CELLS_PER_COUNTED_ROW * node.rows.n
        and not is_categorical(fit, feature)
    )
