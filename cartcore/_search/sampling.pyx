"""The features that a node searches under max_features, seeded by the node's path."""

from libc.stdint cimport int32_t, uint8_t

from cartcore._core.arena cimport take_doubles, take_ints, take_zeros
from cartcore._core.costs cimport ROWS_PER_COMPARISON
from cartcore._core.node cimport (
    Entry, Rows, add_feature, bins_of, count_words, drop_feature, has_feature, is_missing,
    presorted_entries,
)
from cartcore._core.pool cimport Worker, count_work
from cartcore._core.random cimport random_below
from cartcore._data.dataset cimport DatasetView, feature_at, has_exact_bins, ranks_of
from cartcore._search.fit cimport is_charged
from cartcore._search.levels cimport lasting_share


cdef int draw_features(
    Search* search, const Fit* fit, const Node* node, FeatureSet* varying, bint all_vary,
    FeatureSet* drawn,
) except -1 nogil:
    """The first max_features of a shuffle that vary in the node, in scratch memory.

    Unless `all_vary`, any of `varying` may prove constant, and is then dropped from it. A feature
    that the charge for chance leaves with nothing is passed over, in this node only.
    """
    cdef Worker* worker = search.worker
    cdef Py_ssize_t i, pick, feature, n_dealt = 0, n_passed_over = 0, n = fit.dataset.n_features
    if varying.n <= fit.limits.max_features:
        drawn[0] = varying[0]
        return 0
    drawn.n = 0
    drawn.bits = <uint64_t*>take_zeros(&worker.scratch, count_words(n) * sizeof(uint64_t))
    if worker.deck == NULL:
        worker.deck = take_ints(&worker.kept, n)
        for i in range(n):
            worker.deck[i] = i
    cdef int32_t* deck = worker.deck
    cdef int32_t* picks = take_ints(&worker.scratch, n)
    if fit.limits.discounts_chance != NULL:
        search.lasting_shares = take_doubles(&worker.scratch, n)
    cdef uint64_t seed = random_bits(node.seed, FEATURES)
    while drawn.n < min(fit.limits.max_features, varying.n - n_passed_over):
        picks[n_dealt] = pick = n_dealt + random_below(seed, n_dealt, n - n_dealt)
        feature, deck[pick] = deck[pick], deck[n_dealt]
        n_dealt += 1
        if not has_feature(varying, feature):
            continue
        if not (all_vary or varies(fit.dataset, node, feature)):
            drop_feature(varying, feature)
            continue
        if is_charged(fit, feature):
            search.lasting_shares[feature] = lasting_share(worker, fit, node, feature, NULL)
            if search.lasting_shares[feature] == 0:
                n_passed_over += 1
                continue
        add_feature(drawn, feature)
    for i in range(n_dealt):  # put back only what was moved, so that a draw costs its own length
        deck[picks[i]] = picks[i]
    return count_work(worker, n_dealt)


cdef inline bint varies(
    const DatasetView* dataset, const Node* node, Py_ssize_t feature
) noexcept nogil:
    """For most features, two or three rows tell."""
    cdef const Rows* rows = &node.rows
    cdef const Entry* entries = presorted_entries(node, feature)
    cdef Py_ssize_t i
    cdef double value, first
    if entries != NULL:
        return entries[0].rank != entries[rows.n - 1].rank
    if has_exact_bins(dataset, feature):
        return has_two_keys(<uint8_t*>bins_of(rows.store, feature), rows)
    if dataset.ranks != NULL:
        return has_two_keys(<int32_t*>ranks_of(dataset, rows.store, feature), rows)
    first = feature_at(dataset, rows.store, feature, rows.numbers[0])
    for i in range(1, rows.n):
        value = feature_at(dataset, rows.store, feature, rows.numbers[i])
        if value != first and not (is_missing(value) and is_missing(first)):
            return True
    return False


ctypedef fused Key:
    uint8_t
    int32_t


cdef inline bint has_two_keys(const Key* keys, const Rows* rows) noexcept nogil:
    """From the far end, and a few rows at a time, since a branch for each would be dear."""
    cdef Key first = keys[rows.numbers[0]], difference = 0
    cdef Py_ssize_t k, i = rows.n - 1
    while i > 0 and difference == 0:
        for k in range(ROWS_PER_COMPARISON):
            difference |= keys[rows.numbers[max(i - k, 0)]] ^ first
        i -= ROWS_PER_COMPARISON
    return difference != 0
