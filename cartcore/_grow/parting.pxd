# The rows of a node in a small subtree, parted by its split into the spare room.

from libc.math cimport INFINITY
from libc.stdint cimport UINT32_MAX, int32_t, uint16_t, uint32_t

from cartcore._core.node cimport Increment, TreeNode, goes_left, is_missing
from cartcore._criteria.running cimport add_increment_if
from cartcore._data.dataset cimport read_feature
from cartcore._search.small_nodes cimport Bud, Choice, SmallSearch
from cartcore._search.tiers cimport NO_RANK, Ranked


# The rows that go left.
cdef struct LeftRows:
    Py_ssize_t n
    Increment total  # 0 while the rows have no Units


cdef inline void place_row(
    const Bud* bud, const Increment* increments, Py_ssize_t i, bint is_left, LeftRows* left
) noexcept nogil:
    """Left rows fill the spare room from its start, and right ones from its end, with no branch."""
    cdef int32_t row = bud.rows[i]
    bud.spare[left.n] = bud.spare[bud.n - 1 - i + left.n] = row
    add_increment_if(&left.total, increments[row], is_left & (bud.units.loss < INFINITY))
    left.n += is_left


cdef inline LeftRows part_by_ranks(
    const Bud* whole, Choice choice, int32_t* row_below, int32_t* row_above
) noexcept nogil:
    """Also find the two rows that the cut lies between, as the top node numbers them."""
    cdef Bud bud = whole[0]
    cdef const Ranked* ranked = &bud.tier.features[choice.trial.feature]
    cdef const uint16_t* ranks = <uint16_t*>ranked.by_row
    cdef uint32_t rank, above = choice.trial.ranks[choice.index + 1]
    cdef uint32_t n_right_ranks = (ranked.missing if choice.missing_left else NO_RANK) - above
    cdef uint32_t key, last_below = 0, first_above = UINT32_MAX  # each is a rank, then a row
    cdef uint32_t start = above << 16
    cdef const Increment* increments = bud.tier.store.increments
    cdef LeftRows left = LeftRows(0, Increment(0, 0))
    cdef Py_ssize_t i
    for i in range(bud.n):
        rank = ranks[bud.rows[i]]
        key = (rank << 16 | bud.rows[i]) - start  # those below wrap round to the top
        last_below, first_above = max(last_below, key), min(first_above, key)
        place_row(&bud, increments, i, rank - above >= n_right_ranks, &left)
    row_below[0] = bud.tier.in_top[last_below & 0xFFFF]
    row_above[0] = bud.tier.in_top[first_above & 0xFFFF]
    return left


cdef inline LeftRows part_by_threshold(const Bud* whole, const TreeNode* split) noexcept nogil:
    cdef Bud bud = whole[0]
    cdef const double* values = <double*>bud.tier.features[split.feature].by_row
    cdef double value, threshold = split.threshold
    cdef bint missing_left = split.missing_left
    cdef const Increment* increments = bud.tier.store.increments
    cdef LeftRows left = LeftRows(0, Increment(0, 0))
    cdef Py_ssize_t i
    for i in range(bud.n):
        value = values[bud.rows[i]]
        place_row(
            &bud, increments, i, (value <= threshold) | (is_missing(value) & missing_left), &left
        )
    return left


cdef inline LeftRows part_by_values(const SmallSearch* small, const Bud* bud) noexcept nogil:
    cdef double* values = small.trials.gains
    cdef const Increment* increments = bud.tier.store.increments
    cdef LeftRows left = LeftRows(0, Increment(0, 0))
    cdef Py_ssize_t i
    read_feature(small.fit.dataset, &small.node.rows, bud.tree_node.feature, values)
    for i in range(bud.n):
        place_row(bud, increments, i, goes_left(bud.tree_node, values[i]), &left)
    return left
