from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memset

from cartcore._core.arena cimport Arena
from cartcore._core.node cimport (
    Entry, Node, Range, Rows, RowStore, StoredValues, bins_of, origin_of,
)
from cartcore._core.pool cimport Worker
from cartcore._data.columns cimport Column, Columns, gather_values, value_at


cdef enum:
    MAX_BINS = 255  # for values; missing ones take the next

# One feature's bins. The bins of all the features are also numbered end to end.
cdef struct FeatureBins:
    Py_ssize_t offset  # of its bin 0, in that numbering
    int32_t missing  # its last bin
    int32_t first  # the bins that hold values lie from `first` up to `stop`
    int32_t stop
    int32_t rank_column  # its column among the ranks, or -1
    bint is_exact  # no bin holds two different values
    bint is_few_valued  # they are exact, and so few that the feature is counted and never presorted

# A sparse matrix. Its stored values are sorted by feature and then by value, with NaN last.
# A value's rank is the first place in that order at which its feature has it.
cdef struct SparseColumns:
    const Entry* entries  # NULL if X is dense
    Py_ssize_t n
    const double* values  # by rank
    const int32_t* features  # by rank
    const int32_t* starts  # the first place of each feature, and the end
    const int32_t* places  # of the first row's values, then the next row's; NULL unless indexed
    const int32_t* row_starts  # among those, and the end

# A Dataset as the kernels read it.
cdef struct DatasetView:
    Py_ssize_t n_rows
    Py_ssize_t n_features
    const Column* columns
    SparseColumns sparse

    const FeatureBins* feature_bins  # NULL without bins
    const Range* bin_ranges  # no value in a bin lies outside its range
    Py_ssize_t n_bins
    Py_ssize_t n_exact  # features with exact bins
    Py_ssize_t n_few_valued
    const uint8_t* bins  # (features, rows); NULL if the rows are elsewhere
    const uint8_t* slices  # as in a RowStore, if they have been made for all the rows
    const Range* slice_ranges
    int slice_bits
    const int32_t* origin  # as in a RowStore

    const int32_t* ranks  # (n_ranked, rows), or NULL
    Py_ssize_t n_ranked


cdef class Dataset:
    cdef DatasetView view
    cdef Columns columns
    cdef list arrays
    cdef readonly object binning


cdef RowStore* new_row_store(
    Arena* arena, const RowStore* like, Py_ssize_t n, Py_ssize_t n_outputs
) except NULL nogil
cdef void copy_targets(RowStore* store, const Rows* rows, Py_ssize_t n_outputs) noexcept nogil
cdef int renumber_rows(
    Worker* worker, const DatasetView* dataset, Rows* rows, Py_ssize_t n_outputs, bint is_screened
) except -1 nogil


cdef inline bint has_bins(const Column* column) noexcept nogil:
    """A categorical feature has bins only if each level can have its own."""
    return column.n_levels <= MAX_BINS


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


cdef inline bint is_sparse(const DatasetView* dataset) noexcept nogil:
    return dataset.sparse.entries != NULL


cdef inline Py_ssize_t count_ranked_below(StoredValues stored, int32_t rank) noexcept nogil:
    """By bisection, with no branch that a processor would have to foresee."""
    cdef Py_ssize_t half, count = 0, n = stored.n + 1
    while n > 1:
        half = n // 2
        count += half & -<Py_ssize_t>(stored.entries[count + half - 1].rank < rank)
        n -= half
    return count


cdef inline StoredValues stored_values_of(
    const SparseColumns* sparse, const Node* node, Py_ssize_t feature
) noexcept nogil:
    cdef Py_ssize_t start = sparse.starts[feature], n = sparse.starts[feature + 1] - start
    if node.stored.n == sparse.n:
        return StoredValues(node.stored.entries + start, n)
    start = count_ranked_below(node.stored, start)
    n = min(n, node.stored.n - start)
    cdef StoredValues rest = StoredValues(node.stored.entries + start, n)
    return StoredValues(rest.entries, count_ranked_below(rest, sparse.starts[feature + 1]))


cdef inline void read_node_feature(
    const DatasetView* dataset, const Node* node, Py_ssize_t feature, double* values
) noexcept nogil:
    """The values of all the node's rows, whether the dataset is dense or sparse."""
    if not is_sparse(dataset):
        read_feature(dataset, &node.rows, feature, values)
        return
    cdef StoredValues stored = stored_values_of(&dataset.sparse, node, feature)
    cdef Py_ssize_t i, half, place, n
    cdef Entry entry
    memset(values, 0, node.rows.n * sizeof(double))
    for i in range(stored.n):
        entry, place, n = stored.entries[i], 0, node.rows.n
        while n > 1:
            half = n // 2
            place += half * (node.rows.numbers[place + half] <= entry.row)
            n -= half
        if node.rows.numbers[place] == entry.row:  # the list may be an ancestor's
            values[place] = dataset.sparse.values[entry.rank]


cdef inline double node_feature_at(
    const DatasetView* dataset, const Node* node, Py_ssize_t feature, Py_ssize_t row
) noexcept nogil:
    """The value of one of the node's rows, whether the dataset is dense or sparse."""
    if not is_sparse(dataset):
        return feature_at(dataset, node.rows.store, feature, row)
    cdef StoredValues stored = stored_values_of(&dataset.sparse, node, feature)
    cdef Py_ssize_t i
    for i in range(stored.n):
        if stored.entries[i].row == row:
            return dataset.sparse.values[stored.entries[i].rank]
    return 0
