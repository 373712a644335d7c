# The vocabulary that the growth kernels share.
#
# loss    a total over rows: squared error, or weight times impurity
# gain    a node's loss minus its two children's
# sums    a vector of statistics that add up over rows (_sums.pxd)
# cut     a place between two rows in some order; a split is the cut that wins
# frame   the centre and powers of two that keep a node's sums precise and in range

from cpython.object cimport PyObject
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from cartcore._arena cimport Arena, prefetch
from cartcore._columns cimport Column, is_listed, is_missing, value_at


cdef enum Family:
    SQUARES
    POISSON
    MEDIAN
    MODEL  # squared error about a linear equation
    GINI
    ENTROPY

cdef enum:
    MISSING_RANK = -1

# A row in a sorted list. Rows with equal values share a rank, and missing values come last.
cdef struct Entry:
    int32_t row
    int32_t rank

# A feature's one cut under splitter="random".
cdef struct Draw:
    Py_ssize_t cut
    double threshold

# What is known per row, for all the rows or for a renumbered few that fit in cache.
cdef struct Targets:
    Py_ssize_t n
    const double* y  # (rows, outputs); NULL for classes
    const int32_t* labels  # (rows, outputs); NULL for regression
    const double* weights  # NULL if all are 1
    const int32_t* origin  # each row's number in X; NULL if that is its own
    int64_t* coded  # scratch: the target as the scan of the row's current node wants it
    uint8_t* goes_right  # scratch: the row's side of its current node's split

# Every value of X as one byte, by a monotone map per feature.
cdef struct Buckets:
    const uint8_t* codes  # (rows, features)
    Py_ssize_t row_stride
    Py_ssize_t* start  # feature j owns buckets start[j]:start[j + 1]; the last is for NaN
    double* low  # per bucket, the least and greatest value in it
    double* high
    uint8_t* lossless  # per feature: no bucket holds two different values

# Sums per bucket of one node's rows; the cells follow this header.
cdef struct Table:
    double magnitude  # the largest loss that went into the cells: their rounding error scales so
    double quantum  # a sum of squares is rounded up by at most this much per row

cdef struct Range:
    double low
    double high

# Neighbouring values of one feature that the screen could not rule out: a bucket, or part of one.
cdef struct OpenGroup:
    double ceiling
    Range values  # the group is the bucket's rows within this range
    int32_t feature
    int32_t index  # among the feature's groups
    int32_t bucket
    int32_t n_to_sort  # its rows, or 0 if they share one value

# Open groups of one feature, ascending, whose rows are sorted together.
cdef struct Piece:
    const OpenGroup* groups
    Py_ssize_t n_groups
    Py_ssize_t n_rows
    int32_t* rows
    double* values
    const Targets* targets

cdef struct Problem:
    PyObject* remote  # NULL if the rows are here (_remote.pyx)
    const Column* columns
    Py_ssize_t n_features
    Targets targets
    Py_ssize_t n_outputs
    Family family
    Py_ssize_t width  # of a vector of sums
    const Py_ssize_t* class_start  # where each output's classes begin in the sums, and the end
    Py_ssize_t values_per_output
    const double* xlogx  # c log2(c) for small counts
    Py_ssize_t n_xlogx
    Py_ssize_t n_terms  # of a model tree's equations
    const int32_t* terms
    const double* fill
    const double* penalties

    Py_ssize_t max_depth
    Py_ssize_t min_split
    Py_ssize_t min_leaf
    Py_ssize_t max_features
    double min_weight_fraction
    double min_decrease
    bint random_cuts
    bint one_vs_rest
    const int8_t* monotonic  # NULL without constraints

    const Buckets* buckets  # NULL without the screen
    bint always_screen
    Py_ssize_t max_sorted_rows  # the memory that a thread's sorted lists may take
    Py_ssize_t planned_depth  # for progress
    const int32_t* all_features  # 0, 1, 2, ...

    double root_loss
    double root_weight
    double root_scale
    double root_weight_scale

# A node of the finished tree. Its value follows this header.
cdef struct Record:
    Record* children  # the left one, then the right; NULL at a leaf
    const int32_t* levels  # of a categorical split: a count, then the lighter child's levels
    double threshold
    double gain_share
    double impurity
    double weight
    int32_t n_rows
    int32_t feature
    uint8_t missing_left
    uint8_t levels_left

# A node that may still be split. It is searched by its sorted lists if it has them, or screened.
cdef struct Node:
    Node* next  # on a stack
    Arena mark  # the scratch memory that was in use when it was stacked
    Record* record
    const Targets* targets
    int32_t* rows  # ascending; NULL if they are remote
    Py_ssize_t n
    Py_ssize_t place  # how many rows lie in the leaves to its left
    Py_ssize_t depth
    uint64_t seed

    const int32_t* features  # ascending; those left out are known to be constant in the node
    Py_ssize_t n_features
    Entry* lists  # feature j's list starts at lists + j * list_stride
    Py_ssize_t list_stride
    Draw* draws  # per feature, while a node with random cuts is searched
    const uint8_t* codes  # of the rows in `targets`, while the node is screened
    Table* table

    double scale  # the frame: r = y * scale - centre, w = weight * weight_scale
    double weight_scale
    double* centre
    double* low  # per output, no y lies outside this range
    double* high
    double* sums
    double loss
    double magnitude  # the largest loss that the sums were derived from
    bint pure
    Py_ssize_t n_classes  # that are present
    double min_weight  # of a child

    double* design  # while a model tree's node is searched: its rows' variables (_linear.pyx)
    double* noise  # the rounding error of each variable

    double lower  # monotonic constraints keep the node's value in this range
    double upper

    Py_ssize_t cut  # of the chosen numeric split: the rows with a value on its left
    bint saw_missing


cdef inline Py_ssize_t origin_of(const Targets* targets, Py_ssize_t row) noexcept nogil:
    return row if targets.origin == NULL else targets.origin[row]


cdef inline double feature_at(
    const Problem* problem, const Targets* targets, Py_ssize_t feature, Py_ssize_t row
) noexcept nogil:
    return value_at(&problem.columns[feature], origin_of(targets, row))


cdef inline Entry* list_of(const Node* node, Py_ssize_t feature) noexcept nogil:
    return node.lists + feature * node.list_stride


cdef inline Py_ssize_t count_present(const Entry* entries, Py_ssize_t n) noexcept nogil:
    while n and entries[n - 1].rank == MISSING_RANK:
        n -= 1
    return n


cdef inline void widen(Range* seen, double value) noexcept nogil:
    """NaN fails both comparisons, and so changes nothing."""
    seen.low = value if value < seen.low else seen.low
    seen.high = value if value > seen.high else seen.high


cdef inline double* value_of(const Record* record) noexcept nogil:
    return <double*>(record + 1)


cdef inline size_t record_size(const Problem* problem) noexcept nogil:
    return sizeof(Record) + problem.n_outputs * problem.values_per_output * sizeof(double)


cdef inline Record* right_child(const Problem* problem, const Record* record) noexcept nogil:
    return <Record*>(<char*>record.children + record_size(problem))


cdef inline bint goes_left(const Record* split, double value) noexcept nogil:
    if is_missing(value):
        return split.missing_left
    if split.levels == NULL:
        return value <= split.threshold
    if split.levels[0] and is_listed(split.levels + 1, split.levels[0], value):
        return split.levels_left
    return not split.levels_left


cdef inline uint64_t mix(uint64_t seed, uint64_t salt) noexcept nogil:
    """A random number from a seed and a salt, by the SplitMix64 function."""
    cdef uint64_t bits = seed + (salt + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef inline uint64_t below(uint64_t random, uint32_t limit) noexcept nogil:
    return (random >> 32) * limit >> 32


cdef inline bint is_bucketed(const Column* column) noexcept nogil:
    """A categorical feature is summed by bucket only if each level can have its own."""
    return column.n_levels < 256


cdef inline Py_ssize_t missing_bucket(const Buckets* buckets, Py_ssize_t feature) noexcept nogil:
    return buckets.start[feature + 1] - buckets.start[feature] - 1


cdef inline void fetch_ahead(
    const uint8_t* codes, Py_ssize_t stride, const int32_t* rows, Py_ssize_t i, Py_ssize_t n
) noexcept nogil:
    """At row i of n, ask for the code of a row that is about one trip to memory further on."""
    prefetch(codes + rows[min(i + 64, n - 1)] * stride)
