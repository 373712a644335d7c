from libc.stdint cimport int32_t, uint64_t

from cartcore._core.arena cimport give_back
from cartcore._core.compiler cimport bit_length
from cartcore._core.node cimport Histogram, Node
from cartcore._core.pool cimport Worker
from cartcore._criteria.cells cimport cell_size, load_cells
from cartcore._data.dataset cimport MAX_BINS
from cartcore._data.slices cimport slice_bits_for
from cartcore._search.fit cimport Fit


cdef int open_histogram(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef int build_histogram(
    Worker* worker, const Fit* fit, const Node* node, const int32_t* features, Py_ssize_t n_features
) except -1 nogil
cdef int hand_down_histogram(
    Worker* worker, const Fit* fit, Node* parent, Node* small, Node* large
) except -1 nogil


cdef inline int ideal_slice_bits(const Fit* fit, Py_ssize_t n_rows) noexcept nogil:
    """The cells may not outweigh the rows' values, taken as 4 bytes each."""
    cdef uint64_t most_cells = 4 * n_rows // cell_size(&fit.objective)
    return min(slice_bits_for(n_rows), bit_length(most_cells // (MAX_BINS + 1)) - 1)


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
