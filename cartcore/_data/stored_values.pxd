# Reading one feature of a node of a sparse dataset.

from libc.stdint cimport int32_t
from libc.string cimport memset

from cartcore._core.node cimport Entry, Node, StoredValues
from cartcore._data.dataset cimport DatasetView, SparseColumns, feature_at, read_feature


cdef inline bint is_sparse(const DatasetView* dataset) noexcept nogil:
    return dataset.sparse.entries != NULL


cdef inline Py_ssize_t count_ranked_below(StoredValues stored, int32_t rank) noexcept nogil:
    cdef Py_ssize_t middle, start = 0, stop = stored.n
    while start < stop:
        middle = (start + stop) // 2
        if stored.entries[middle].rank < rank:
            start = middle + 1
        else:
            stop = middle
    return start


cdef inline StoredValues stored_values_of(
    const SparseColumns* sparse, const Node* node, Py_ssize_t feature
) noexcept nogil:
    cdef Py_ssize_t start = count_ranked_below(node.stored, sparse.starts[feature])
    cdef Py_ssize_t stop = count_ranked_below(node.stored, sparse.starts[feature + 1])
    return StoredValues(node.stored.entries + start, stop - start)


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
