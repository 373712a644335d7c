"""A small subtree's rows, with each feature ranked among those rows alone when it is first drawn.

The fewer the ranks, the quicker a node finds those that it uses. So a subtree has two tiers: one of
all its rows, and one that is filled again for each twig whose ranks fit in a word.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport uint8_t, uint16_t, uint32_t, uint64_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.compiler cimport bit_length, count_ones, took
from cartcore._core.node cimport (
    MISSING_RANK, Entry, Increment, Rows, bins_of, bit_of, count_words, presorted_entries,
)
from cartcore._core.sort cimport sort_values
from cartcore._data.dataset cimport (
    DatasetView, copy_targets, has_exact_bins, new_row_store, ranks_of, read_feature,
)
from cartcore._search.sampling cimport N_SIDES


cdef int open_tier(
    Worker* worker, const Fit* fit, Tier* tier, const Node* top, Tier* parent, Py_ssize_t capacity
) except -1 nogil:
    cdef Arena* arena = &worker.scratch
    cdef Py_ssize_t n_features = fit.dataset.n_features
    tier.top, tier.parent, tier.capacity, tier.filling = top, parent, capacity, 0
    tier.store = new_row_store(arena, top.rows.store, capacity, 1)
    tier.store.increments = <Increment*>take(arena, capacity * sizeof(Increment))
    tier.in_parent, tier.in_top = take_ints(arena, capacity), take_ints(arena, capacity)
    tier.features = <Ranked*>take_zeros(arena, n_features * sizeof(Ranked))
    tier.room = <char*>take(arena, n_features * column_size(fit, tier))
    return 0


cdef inline size_t column_size(const Fit* fit, const Tier* tier) noexcept nogil:
    return tier.capacity * (sizeof(double) if fit.limits.random_cuts else sizeof(uint16_t))


cdef void fill_tier(Tier* tier, int32_t* rows, Py_ssize_t n) noexcept nogil:
    """With these rows of its parent, or of the top node's store."""
    cdef const Tier* parent = tier.parent
    cdef Rows taken = Rows(tier.top.rows.store, rows, n)
    cdef Py_ssize_t i
    if parent != NULL:
        taken.store = parent.store
    copy_targets(tier.store, &taken, 1)
    for i in range(n):
        tier.in_parent[i] = rows[i]
        tier.in_top[i] = rows[i] if parent == NULL else parent.in_top[rows[i]]
    tier.filling += 1


cdef int rank_feature(
    Worker* worker, const Fit* fit, Tier* tier, Py_ssize_t feature
) except -1 nogil:
    cdef Arena mark = worker.scratch
    cdef Ranked* ranked = &tier.features[feature]
    cdef const DatasetView* dataset = fit.dataset
    cdef const RowStore* store = tier.top.rows.store
    cdef const Ranked* above
    cdef Py_ssize_t last, n = tier.store.n
    ranked.by_row, ranked.filling = tier.room + feature * column_size(fit, tier), tier.filling
    if fit.limits.random_cuts:
        read_feature(dataset, &tier.top.rows, feature, <double*>ranked.by_row)
        ranked.n_ranks = N_SIDES
        ranked.missing = NO_RANK if are_finite(<double*>ranked.by_row, n) else 0
    elif tier.parent != NULL:
        above = ranked_in(worker, fit, tier.parent, feature)
        rank_keys(worker, tier, <uint16_t*>above.by_row, above.n_ranks, above.missing, ranked)
    elif presorted_entries(tier.top, feature) != NULL:
        rank_entries(presorted_entries(tier.top, feature), n, store.increments, ranked)
    elif has_exact_bins(dataset, feature):
        last = dataset.feature_bins[feature].missing
        rank_keys(worker, tier, <uint8_t*>bins_of(store, feature), last + 1, last, ranked)
    elif store.ranks != NULL and dataset.n_rows < 256 * n:  # else most of the bits would be 0
        last = dataset.n_rows
        rank_keys(worker, tier, <int32_t*>ranks_of(dataset, store, feature), last + 1, last, ranked)
    else:
        rank_values(worker, dataset, &tier.top.rows, feature, ranked)
    worker.scratch = mark
    return 0


cdef inline bint are_finite(const double* values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i, n_finite = 0
    for i in range(n):
        n_finite += fabs(values[i]) < INFINITY
    return n_finite == n


cdef int rank_values(
    Worker* worker, const DatasetView* dataset, const Rows* rows, Py_ssize_t feature, Ranked* ranked
) except -1 nogil:
    cdef double* values = take_doubles(&worker.scratch, rows.n)
    cdef Entry* entries = <Entry*>take(&worker.scratch, rows.n * sizeof(Entry))
    took("tier ranked by sorting")
    read_feature(dataset, rows, feature, values)
    sort_values(worker, values, NULL, rows.n, entries)
    rank_entries(entries, rows.n, NULL, ranked)
    return 0


cdef inline void rank_entries(
    const Entry* entries, Py_ssize_t n, const Increment* indices, Ranked* ranked
) noexcept nogil:
    """`indices` is as index_rows() leaves it, or NULL if the entries' rows are the tier's own."""
    cdef uint16_t* ranks = <uint16_t*>ranked.by_row
    cdef int32_t rank = 0, last = entries[0].rank
    cdef Py_ssize_t i
    if last == entries[n - 1].rank:  # a constant feature's entries may be of other rows
        ranked.n_ranks, ranked.missing = 1, NO_RANK
        return
    for i in range(n):
        rank, last = rank + (entries[i].rank != last), entries[i].rank
        ranks[entries[i].row if indices == NULL else indices[entries[i].row].value] = rank
    ranked.n_ranks, ranked.missing = rank + 1, rank if last == MISSING_RANK else NO_RANK


ctypedef fused Key:
    uint8_t
    uint16_t
    int32_t


cdef inline int rank_keys(
    Worker* worker, const Tier* tier, const Key* by_row, size_t n_keys, size_t missing,
    Ranked* ranked,
) except -1 nogil:
    """From whole numbers in the values' order. Any beyond the last count as the last.

    Each key in use sets a bit, and its rank is the number of bits below that.
    """
    cdef size_t i, key, n = tier.store.n, n_words = count_words(n_keys)
    cdef uint16_t* ranks = <uint16_t*>ranked.by_row
    cdef const int32_t* rows = tier.in_parent
    cdef uint64_t word = 0
    if n_keys == 1:
        ranked.n_ranks, ranked.missing = 1, NO_RANK
        return 0
    if n_keys <= WORD_RANKS:  # they will do as they are
        for i in range(n):
            ranks[i] = key = min(<size_t>by_row[rows[i]], n_keys - 1)
            word |= bit_of(key)
        ranked.n_ranks = bit_length(word) if word & (word - 1) else 1
        ranked.missing = missing if bit_length(word) == missing + 1 else NO_RANK
        return 0
    took("tier ranked by counting bits")
    cdef uint64_t* bits = <uint64_t*>take_zeros(&worker.scratch, n_words * sizeof(uint64_t))
    cdef int32_t* before = take_ints(&worker.scratch, n_words + n)
    cdef int32_t* keys = before + n_words
    cdef int32_t total = 0
    for i in range(n):
        keys[i] = key = min(<size_t>by_row[rows[i]], n_keys - 1)
        bits[key // 64] |= bit_of(key)
    for i in range(n_words):
        before[i], total = total, total + count_ones(bits[i])
    for i in range(n):
        key = <uint32_t>keys[i]
        ranks[i] = before[key // 64] + count_ones(bits[key // 64] & (bit_of(key) - 1))
    ranked.n_ranks, ranked.missing = total, NO_RANK
    if missing == n_keys - 1 and bits[missing // 64] & bit_of(missing):
        ranked.missing = total - 1
    return 0
