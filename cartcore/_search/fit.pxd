from cpython.object cimport PyObject
from libc.stdint cimport int8_t, int32_t

from cartcore._core.node cimport Node, RowStore, TreeNode
from cartcore._core.pool cimport ThreadPool, Worker
from cartcore._core.tuning cimport FEATURES_PER_DRAW_IF_WIDE, FEATURES_PER_DRAW_TO_PRESORT
from cartcore._criteria.criterion cimport Levels, Objective
from cartcore._data.dataset cimport Dataset, DatasetView, has_exact_bins, is_sparse


# Neighbouring values of one feature that the screen could not rule out: a bin, or a slice of one.
cdef struct Candidate:
    double bound  # on the gains of the cuts inside it and at its edges
    double value  # if they are one value
    int32_t feature
    int32_t index  # among the feature's cells that hold rows
    int32_t cell
    int32_t n_to_sort  # its rows, each with its count; 0 if they share one value

# Candidates of one feature, ascending, whose rows are gathered and sorted together.
cdef struct Piece:
    const Candidate* candidates
    Py_ssize_t n_candidates
    RowStore* store  # its `n` is first the room for rows, and once they are gathered their number
    double* values

cdef struct Fit

# All that growth needs of the rows of a node that is screened. They may be on other machines.
cdef struct RowSource:
    PyObject* context
    # Fill in the sums and the ranges of y and the weights. The first time, also choose a centre.
    int (*tally)(Worker* worker, const Fit* fit, Node* node, bint is_first) except -1 nogil
    # Fill in these features' cells of the node's histogram.
    int (*build_histogram)(
        Worker* worker, const Fit* fit, const Node* node, const int32_t* features,
        Py_ssize_t n_features,
    ) except -1 nogil
    # Sum a categorical feature's levels from the rows, under their weights or the squares of those.
    int (*sum_levels)(
        Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, bint squares_weights,
        Levels* levels,
    ) except -1 nogil
    # Give the node's store slices, unless the source finds it cheaper to gather `n_to_sort` rows.
    int (*slice_bins)(
        Worker* worker, const Fit* fit, Node* node, Py_ssize_t n_to_sort
    ) except -1 nogil
    # Fill in the pieces' stores and values.
    int (*gather)(
        Worker* worker, const Fit* fit, const Node* node, Piece* pieces, Py_ssize_t n_pieces
    ) except -1 nogil
    # Carry out the node's split, and count the rows that go left.
    Py_ssize_t (*partition)(Worker* worker, const Fit* fit, Node* node) except -1 nogil

# The growth parameters that are not a node's own Constraints.
cdef struct Limits:
    Py_ssize_t max_depth
    Py_ssize_t min_samples_split
    Py_ssize_t max_features
    Py_ssize_t max_sorted_rows  # a larger node is screened, whatever that costs
    Py_ssize_t max_small_rows  # of a subtree that subtrees.pyx grows; 0 if it cannot serve the fit
    double min_weight_fraction
    double min_impurity_decrease
    bint random_cuts
    bint one_vs_rest
    bint shuffles_ties
    const int8_t* discounts_chance  # per feature, as in GrowthParameters; or NULL
    bint screens

# What the limits and the gains are shares of.
cdef struct Root:
    double loss
    double weight
    double scale
    double weight_scale
    Py_ssize_t planned_depth  # for progress

cdef struct Fit:
    const DatasetView* dataset
    Objective objective
    Limits limits
    RowSource source
    Root root
    bint counts_features  # few-valued features may be summed by value: see by_rows.pyx
    size_t tree_node_size
    bint records_shares  # each leaf's value is followed by how many rows of each class it has


cdef class RowSourceHolder:
    cdef RowSource source
    cdef Py_ssize_t n_rows


cdef class FitHolder:
    cdef Fit fit
    cdef RowStore store
    cdef ThreadPool pool
    cdef list owners

    cdef void* keep(self, size_t size) except NULL
    cdef int describe_fit(
        self, Dataset dataset, data, weighting, criterion, ThreadPool pool
    ) except -1


cdef Node* new_node(Worker* worker, const Fit* fit, TreeNode* tree_node) except NULL nogil


cdef inline bint draws_features(const Fit* fit) noexcept nogil:
    return fit.limits.max_features < fit.dataset.n_features


cdef inline bint is_wide(const Fit* fit) noexcept nogil:
    """Whether most of a subtree's values will never be read."""
    return fit.dataset.n_features > FEATURES_PER_DRAW_IF_WIDE * fit.limits.max_features


cdef inline bint presorts(const Fit* fit) noexcept nogil:
    """Whether the nodes try enough of the features to keep them all in order."""
    return (
        not fit.limits.random_cuts
        and fit.dataset.n_features < FEATURES_PER_DRAW_TO_PRESORT * fit.limits.max_features
    )


cdef inline bint has_feature_sets(const Fit* fit) noexcept nogil:
    """A sparse node that tries all its features finds them in its stored values."""
    return draws_features(fit) or not is_sparse(fit.dataset)


cdef inline bint is_categorical(const Fit* fit, Py_ssize_t feature) noexcept nogil:
    return fit.dataset.columns[feature].n_levels > 0


cdef inline bint is_countable(const Fit* fit, Py_ssize_t feature) noexcept nogil:
    """Whether the rows can be summed by the feature's values, in place of being put in order."""
    return (
        fit.counts_features and has_exact_bins(fit.dataset, feature)
        and not is_categorical(fit, feature)
    )


cdef inline bint is_charged(const Fit* fit, Py_ssize_t feature) noexcept nogil:
    """For chance: see levels.pyx."""
    return fit.limits.discounts_chance != NULL and fit.limits.discounts_chance[feature]


cdef inline TreeNode* right_child(const Fit* fit, const TreeNode* tree_node) noexcept nogil:
    return <TreeNode*>(<char*>tree_node.children + fit.tree_node_size)


cdef inline Py_ssize_t count_rows_to_sort(const Piece* piece) noexcept nogil:
    """At most: a row counts here as often as its count says."""
    cdef Py_ssize_t i, n = 0
    for i in range(piece.n_candidates):
        n += piece.candidates[i].n_to_sort
    return n
