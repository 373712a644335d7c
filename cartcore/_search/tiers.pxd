from libc.stdint cimport int32_t

from cartcore._core.node cimport Node, RowStore
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit


cdef enum:
    WORD_RANKS = 64  # if a feature has no more, those that a node uses are the bits of one word
    NO_RANK = 0xFFFF

# One feature of a tier's rows.
cdef struct Ranked:
    void* by_row  # uint16 ranks, which ascend with the values; or under random cuts, the values
    int32_t n_ranks  # no rank is this high. If 1, the feature is constant and has no ranks
    int32_t missing  # the rank of missing values, which is the last; NO_RANK if there are none
    int32_t filling  # of the tier, when this was made

# The rows of a subtree, numbered afresh.
cdef struct Tier:
    RowStore* store  # their targets and weights
    const Node* top  # the node that the first tier was filled from
    Tier* parent  # NULL in the first tier
    int32_t* in_parent  # each row's number there
    int32_t* in_top  # and in the top node's store
    Ranked* features
    char* room  # for those features' rows
    Py_ssize_t capacity
    int32_t filling  # counts the subtrees that the tier has held


cdef int open_tier(
    Worker* worker, const Fit* fit, Tier* tier, const Node* top, Tier* parent, Py_ssize_t capacity
) except -1 nogil
cdef void fill_tier(Tier* tier, int32_t* rows, Py_ssize_t n) noexcept nogil
cdef int rank_feature(
    Worker* worker, const Fit* fit, Tier* tier, Py_ssize_t feature
) except -1 nogil


cdef inline const Ranked* ranked_in(
    Worker* worker, const Fit* fit, Tier* tier, Py_ssize_t feature
) except NULL nogil:
    if tier.features[feature].filling != tier.filling:
        rank_feature(worker, fit, tier, feature)
    return &tier.features[feature]
