from libc.math cimport sqrt
from libc.stdint cimport int32_t, uint64_t

from cartcore._core.arena cimport give_back
from cartcore._core.compiler cimport bit_length
from cartcore._core.node cimport MAX_SLICE_BITS, Histogram, Node
from cartcore._core.pool cimport Worker
from cartcore._core.tuning cimport CELLS_PER_ROOT_OF_ROWS
from cartcore._criteria.cells cimport cell_size, load_cells
from cartcore._data.dataset cimport MAX_BINS
from cartcore._search.fit cimport Fit


cdef int open_histogram(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef int build_histogram(
    Worker* worker, const Fit* fit, const Node* node, const int32_t* features, Py_ssize_t n_features
) except -1 nogil
cdef int hand_down_histogram(
    Worker* worker, const Fit* fit, Node* parent, Node* small, Node* large
) except -1 nogil


cdef inline int ideal_slice_bits(const Fit* fit, Py_ssize_t n_rows) noexcept nogil:
    """Noise gains about the same in any node, but a cell's bound grows with its rows. So the cells
    must number a few times the square root of the rows. They may not outweigh the rows' values.
    The factor of 2 rounds to the nearest power of two, where bit_length() would round down.
    """
    cdef double n_cells = min(
        CELLS_PER_ROOT_OF_ROWS * sqrt(2.0 * n_rows), 4.0 * n_rows / cell_size(&fit.objective)
    )
    return min(bit_length(<uint64_t>n_cells // (MAX_BINS + 1)) - 1, MAX_SLICE_BITS)


cdef inline size_t histogram_size(const Fit* fit, int slice_bits) noexcept nogil:
    return sizeof(Histogram) + (fit.dataset.n_bins << slice_bits) * cell_size(&fit.objective)


cdef inline Py_ssize_t count_cells(
    const Fit* fit, const Node* node, Py_ssize_t feature
) noexcept nogil:
    return (fit.dataset.feature_bins[feature].missing + 1) << node.slice_bits


cdef inline char* cells_of(const Fit* fit, const Node* node, Py_ssize_t feature) noexcept nogil:
    cdef Py_ssize_t first = fit.dataset.feature_bins[feature].offset << node.slice_bits
    return <char*>(node.histogram + 1) + first * cell_size(&fit.objective)


cdef inline Py_ssize_t load_bins(
    const Fit* fit, const Node* node, Py_ssize_t feature, double* sums, int32_t* bins
) noexcept nogil:
    cdef const char* cells = cells_of(fit, node, feature)
    return load_cells(&fit.objective, cells, count_cells(fit, node, feature), sums, bins)


cdef inline void drop_histogram(Worker* worker, Node* node) noexcept nogil:
    if node.histogram != NULL:
        give_back(&worker.histograms[node.slice_bits], node.histogram)
        node.histogram = NULL
