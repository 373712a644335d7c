from libc.stdint cimport int32_t, uint8_t

from cartcore._core.node cimport Entry, Range, Rows, RowStore, bins_of, origin_of
from cartcore._data.columns cimport Column, Columns, gather_values, value_at


# One feature's bins. The bins of all the features are also numbered end to end.
cdef struct FeatureBins:
    Py_ssize_t offset  # of its bin 0, in that numbering
    int32_t missing  # its last bin
    int32_t first  # the bins that hold values lie from `first` up to `stop`
    int32_t stop
    int32_t rank_column  # its column among the ranks, or -1
    bint is_exact  # no bin holds two different values

# A sparse matrix. Its stored values are sorted by feature and then by value, with NaN last.
# A value's rank is the first place in that order at which its feature has it.
cdef struct SparseColumns:
    const Entry* entries  # NULL if X is dense
    Py_ssize_t n
    const double* values  # by rank
    const int32_t* features  # by rank
    const int32_t* starts  # the first place of each feature, and the end

# A Dataset as the kernels read it.
cdef struct DatasetView:
    Py_ssize_t n_rows
    Py_ssize_t n_features
    const Column* columns
    bint has_short_rows  # each row's values lie together, in a few cache lines
    SparseColumns sparse

    const FeatureBins* feature_bins  # NULL without bins
    const Range* bin_ranges  # no value in a bin lies outside its range
    Py_ssize_t n_bins
    Py_ssize_t n_exact  # features with exact bins
    Py_ssize_t n_few_valued  # those of them with at most MAX_UNSORTED_BINS
    const uint8_t* bins  # (features, rows); NULL if the rows are elsewhere

    const int32_t* ranks  # (n_ranked, rows), or NULL
    Py_ssize_t n_ranked


cdef class Dataset:
    cdef DatasetView view
    cdef Columns columns
    cdef list arrays
    cdef readonly object binning


cdef inline const Range* ranges_of(const DatasetView* dataset, Py_ssize_t feature) noexcept nogil:
    return dataset.bin_ranges + dataset.feature_bins[feature].offset


cdef inline bint has_exact_bins(const DatasetView* dataset, Py_ssize_t feature) noexcept nogil:
    return dataset.bins != NULL and dataset.feature_bins[feature].is_exact


cdef inline const int32_t* ranks_of(
    const DatasetView* dataset, const RowStore* store, Py_ssize_t feature
) noexcept nogil:
    return store.ranks + dataset.feature_bins[feature].rank_column * store.n


cdef inline double feature_at(
    const DatasetView* dataset, const RowStore* store, Py_ssize_t feature, Py_ssize_t row
) noexcept nogil:
    """One value of a dense dataset."""
    if has_exact_bins(dataset, feature):
        return ranges_of(dataset, feature)[bins_of(store, feature)[row]].low
    return value_at(&dataset.columns[feature], origin_of(store, row))


cdef inline void read_feature(
    const DatasetView* dataset, const Rows* rows, Py_ssize_t feature, double* values
) noexcept nogil:
    """The values of some rows of a dense dataset. Exact bins are nearer at hand than X."""
    if not has_exact_bins(dataset, feature):
        gather_values(&dataset.columns[feature], rows.store.origin, rows.numbers, rows.n, values)
        return
    cdef const Range* ranges = ranges_of(dataset, feature)
    cdef const uint8_t* bins = bins_of(rows.store, feature)
    cdef Py_ssize_t i
    for i in range(rows.n):
        values[i] = ranges[bins[rows.numbers[i]]].low
