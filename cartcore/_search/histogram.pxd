from libc.stdint cimport int32_t

from cartcore._core.arena cimport give_back
from cartcore._core.node cimport Histogram, Node, RowStore
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport CLASSES, Objective
from cartcore._search.fit cimport Fit
from cartcore._search.tiles cimport RowsAndWeight


# What a histogram keeps for each bin.
cdef enum CellKind:
    CLASS_COUNTS  # an int32 per class
    CLASS_WEIGHTS  # a RowsAndWeight per class
    SUMS  # the criterion's own

# Squared error with whole weights is summed in Increments: half the bytes, and no drift.
# An Increment's `weight` then holds two numbers: in its low `square_bits` bits the sum of squares,
# rounded up, and in the higher bits the count.
cdef struct Packing:
    double unit  # steps per 1 of deviation
    double square_step
    int square_bits


cdef Packing choose_packing(const Fit* fit, const Node* node) noexcept nogil
cdef int open_histogram(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef bint can_subtract(
    const Fit* fit, const Node* parent, const Node* small, const Node* large
) noexcept nogil
cdef void subtract_histogram(
    const Fit* fit, Node* parent, const Node* small, Node* large, const int32_t* features,
    Py_ssize_t n_features,
) noexcept nogil
cdef Py_ssize_t load_bins(
    const Fit* fit, const Node* node, Py_ssize_t feature, double* sums, int32_t* bins
) noexcept nogil
cdef Py_ssize_t load_wide_bins(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, double* sums,
    int32_t* bins,
) except -1 nogil


cdef inline CellKind cell_kind(const Objective* objective, const RowStore* store) noexcept nogil:
    if not objective.criterion.classifies:
        return SUMS
    return CLASS_COUNTS if store.weights == NULL else CLASS_WEIGHTS


cdef inline bint is_packed(const Objective* objective) noexcept nogil:
    return (
        objective.has_whole_weights and objective.criterion.is_quadratic
        and not objective.criterion.classifies and objective.n_outputs == 1
    )


cdef inline size_t cell_size(const Objective* objective, const RowStore* store) noexcept nogil:
    cdef CellKind kind = cell_kind(objective, store)
    if kind == SUMS:
        return objective.width * sizeof(double)
    return (objective.width - CLASSES) * (
        sizeof(int32_t) if kind == CLASS_COUNTS else sizeof(RowsAndWeight)
    )


cdef inline size_t histogram_size(const Fit* fit, const RowStore* store) noexcept nogil:
    return sizeof(Histogram) + fit.dataset.n_bins * cell_size(&fit.objective, store)


cdef inline Py_ssize_t count_bins(const Fit* fit, Py_ssize_t feature) noexcept nogil:
    return fit.dataset.feature_bins[feature].missing + 1


cdef inline char* cells_of(const Fit* fit, const Node* node, Py_ssize_t feature) noexcept nogil:
    return <char*>(node.histogram + 1) + (
        fit.dataset.feature_bins[feature].offset * cell_size(&fit.objective, node.rows.store)
    )


cdef inline void drop_histogram(Worker* worker, Node* node) noexcept nogil:
    if node.histogram != NULL:
        give_back(&worker.histograms, node.histogram)
        node.histogram = NULL
