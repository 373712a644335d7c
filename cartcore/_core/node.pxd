# The types that the growth kernels share. docs/architecture.md has the glossary.

from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t, uint32_t, uint64_t

from cartcore._core.arena cimport Arena, take_ints
from cartcore._core.compiler cimport trailing_zeros


cdef enum:
    MISSING_RANK = -1
    MAX_SLICE_BITS = 8

cdef struct Range:
    double low
    double high

# A row in the order of one feature. Rows with equal values share a rank. Missing values come last.
# Where whole bins or levels are put in order, `row` is the number of the bin or level.
cdef struct Entry:
    int32_t row
    int32_t rank

# What a row adds to the running statistics of a scan, in fixed point. A criterion that keeps
# arrays of its own puts the row's index into them in `value` instead: see index_rows().
cdef struct Increment:
    int64_t weight
    int64_t value  # weight times deviation from the node's mean; or the number of the row's class

# What is known per row: for the whole dataset, or for a renumbered few that fit in cache.
cdef struct RowStore:
    Py_ssize_t n
    const double* y  # (rows, outputs); NULL for classes
    const int32_t* labels  # (rows, outputs); NULL for regression
    const int32_t* counts  # whole weights; NULL if all are 1
    const double* weights  # any other weights; NULL if all are 1. Never set along with `counts`
    const int32_t* repeats  # how many of the caller's rows each stands for; NULL if one
    const int32_t* origin  # each row's number in X; NULL if that is its own
    const uint8_t* bins  # (features, rows), or NULL
    const uint8_t* slices  # likewise, each value's slice of its bin; NULL until a node needs them
    const Range* slice_ranges  # per bin and slice: its one value, or some two of its values
    int slice_bits  # a bin has 2**this slices
    const int32_t* ranks  # (ranked features, rows), or NULL
    Increment* increments  # scratch of the row's current node, if that is searched by its rows
    uint8_t* goes_right  # scratch: the row's side of its current node's split

# Some of a store's rows.
cdef struct Rows:
    const RowStore* store
    int32_t* numbers  # ascending; NULL if the rows are on other machines
    Py_ssize_t n

# What a node's rows amount to. To keep sums precise and in range, the node centres its targets:
# r = y * scale - centre and w = weight * weight_scale, where both scales are powers of two.
cdef struct Statistics:
    double* sums  # laid out by the criterion
    double* centre  # per output
    double* low  # per output, no y lies outside this range
    double* high
    double scale
    double weight_scale
    double lightest  # no weight lies outside this range
    double heaviest
    double loss
    double source_loss  # of the ancestor whose sums these were subtracted from; else `loss`
    Py_ssize_t n_classes  # that are present
    bint is_pure
    void* workspace  # the criterion's own, while the node is searched

# What makes a cut of a node legal.
cdef struct Constraints:
    Py_ssize_t min_rows  # on each side
    double min_weight
    const int8_t* monotonic  # a sign per feature, or NULL
    double lower  # under monotonic constraints, the children's values must lie in this range
    double upper

# A node of the finished tree. Its value follows it in memory.
cdef struct TreeNode:
    TreeNode* children  # the left one, then the right; NULL at a leaf
    const int32_t* levels  # of a categorical split: a count, then the lighter child's levels
    double threshold
    double gain_share
    double impurity
    double weight
    int32_t n_samples
    int32_t feature
    uint8_t missing_left
    uint8_t levels_left
    uint8_t saw_missing

# A node's sums per bin. The cells follow this header in memory.
cdef struct Histogram:
    double source_loss  # of the node that was summed from its rows: rounding scales with these
    double source_weight
    # Packed cells sum integers: see cells.pyx.
    double unit  # steps per 1 of deviation
    double square_step  # a sum of squares is rounded up by at most this much per row
    int square_bits

# A node's rows in the order of each of several features.
cdef struct Presorted:
    Entry* entries  # NULL if the node is not presorted
    Py_ssize_t stride
    int32_t n_features
    int32_t n_left_out  # features that are counted instead
    const int32_t* columns  # feature j starts at entries + columns[j] * stride; -1 if left out

# A node's values in a sparse matrix, by feature and then by value.
cdef struct StoredValues:
    Entry* entries
    Py_ssize_t n

# The features that are not yet known to be constant in a node.
cdef struct FeatureSet:
    uint64_t* bits
    Py_ssize_t n

# A node that may still be split.
cdef struct Node:
    TreeNode* tree_node
    Rows rows
    Statistics stats
    Constraints constraints
    Py_ssize_t depth
    Py_ssize_t first_row  # its offset if all rows were listed leaf by leaf; unique among leaves
    uint64_t seed
    uint32_t shuffle  # of the features, for ties: see best_split.pxd

    bint is_by_rows  # it, or an ancestor, has been searched by its rows: so it is never screened
    FeatureSet varying
    Histogram* histogram
    int slice_bits  # its histogram has 2**this cells to a bin
    Presorted presorted
    StoredValues stored
    Py_ssize_t n_left  # of a split on a presorted feature: the rows with a value on its left

    Node* next  # on a stack
    Arena mark  # the scratch memory that was in use when it was stacked


cdef inline Py_ssize_t origin_of(const RowStore* store, Py_ssize_t row) noexcept nogil:
    return row if store.origin == NULL else store.origin[row]


cdef inline const uint8_t* bins_of(const RowStore* store, Py_ssize_t feature) noexcept nogil:
    return store.bins + feature * store.n


cdef inline const uint8_t* slices_of(const RowStore* store, Py_ssize_t feature) noexcept nogil:
    return store.slices + feature * store.n


cdef inline Py_ssize_t cell_of(uint8_t bin, uint8_t slice, int n_dropped_bits) noexcept nogil:
    """A slice fills the high bits of its byte, so dropping low bits gives a coarser cell."""
    return ((<Py_ssize_t>bin << MAX_SLICE_BITS) | slice) >> n_dropped_bits


cdef inline int32_t count_of(const RowStore* store, Py_ssize_t row) noexcept nogil:
    return 1 if store.counts == NULL else store.counts[row]


cdef inline Entry* presorted_entries(const Node* node, Py_ssize_t feature) noexcept nogil:
    """NULL if the feature is not presorted."""
    if node.presorted.entries == NULL or node.presorted.columns[feature] < 0:
        return NULL
    return node.presorted.entries + node.presorted.columns[feature] * node.presorted.stride


cdef inline Py_ssize_t count_present(const Entry* entries, Py_ssize_t n) noexcept nogil:
    while n and entries[n - 1].rank == MISSING_RANK:
        n -= 1
    return n


cdef inline Py_ssize_t count_words(Py_ssize_t n_features) noexcept nogil:
    return (n_features + 63) // 64


cdef inline uint64_t bit_of(size_t feature) noexcept nogil:
    return (<uint64_t>1) << (feature % 64)


cdef inline bint has_feature(const FeatureSet* features, size_t feature) noexcept nogil:
    return (features.bits[feature // 64] & bit_of(feature)) != 0


cdef inline void add_feature(FeatureSet* features, size_t feature) noexcept nogil:
    features.bits[feature // 64] |= bit_of(feature)
    features.n += 1


cdef inline void drop_feature(FeatureSet* features, size_t feature) noexcept nogil:
    features.bits[feature // 64] &= ~bit_of(feature)
    features.n -= 1


cdef inline int32_t* list_features(Arena* arena, const FeatureSet* features) except NULL nogil:
    """Ascending."""
    cdef int32_t* listed = take_ints(arena, features.n)
    cdef Py_ssize_t i, word = 0
    cdef uint64_t bits = features.bits[0]
    for i in range(features.n):
        while bits == 0:
            word += 1
            bits = features.bits[word]
        listed[i] = 64 * word + trailing_zeros(bits)
        bits &= bits - 1  # clears the lowest one
    return listed


cdef inline bint is_missing(double value) noexcept nogil:
    return value != value


cdef inline void widen(Range* seen, double value) noexcept nogil:
    """NaN fails both comparisons, and so changes nothing."""
    seen.low = value if value < seen.low else seen.low
    seen.high = value if value > seen.high else seen.high


cdef inline double* value_of(const TreeNode* tree_node) noexcept nogil:
    return <double*>(tree_node + 1)


cdef inline bint is_listed(const int32_t* levels, Py_ssize_t n, double level) noexcept nogil:
    """Whether n >= 1 ascending levels include this one."""
    cdef Py_ssize_t half
    while n > 1:
        half = n // 2
        levels += half if levels[half] <= level else 0
        n -= half
    return levels[0] == level


cdef inline bint goes_left(const TreeNode* split, double value) noexcept nogil:
    if is_missing(value):
        return split.missing_left
    if split.levels == NULL:
        return value <= split.threshold
    if split.levels[0] and is_listed(split.levels + 1, split.levels[0], value):
        return split.levels_left
    return not split.levels_left


cdef inline Py_ssize_t feature_after(const FeatureSet* features, Py_ssize_t last) noexcept nogil:
    """The lowest feature above `last`. There must be one."""
    cdef size_t word = (last + 1) // 64
    cdef uint64_t bits = features.bits[word] & -bit_of(last + 1)
    while bits == 0:
        word += 1
        bits = features.bits[word]
    return 64 * word + trailing_zeros(bits)
