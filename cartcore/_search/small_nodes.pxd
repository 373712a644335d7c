# The search of a node in a small subtree: draw its features, try each, and apply the tie rule.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, NAN
from libc.stdint cimport INT64_MAX, UINT64_MAX, int32_t, int64_t, uint16_t, uint32_t, uint64_t

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints, take_zeros
from cartcore._core.best_split cimport (
    UNSHUFFLED, BestSplit, Cut, is_beyond_reach, new_cut, offer, open_best_split, place_of_feature,
    rounding_at, tie_order, tolerance_at, winner_of,
)
from cartcore._core.node cimport (
    FeatureSet, Increment, Node, Range, Rows, TreeNode, count_words, drop_feature, feature_after,
    is_missing, widen,
)
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport CLASS_BINS, SCORED, FixedPoint, Search
from cartcore._criteria.running cimport ClassBins, Mean
from cartcore._search.buckets cimport (
    Buckets, ByBucket, Trial, search_buckets, start_buckets, try_random_cut,
)
from cartcore._search.categorical cimport search_levels
from cartcore._search.fit cimport Fit, is_categorical
from cartcore._search.sampling cimport (
    N_SIDES, Dealer, deal, finite_range, open_dealer, outlasts_chance, random_threshold,
    restore_deck, seed_node, varies,
)
from cartcore._search.tiers cimport WORD_RANKS, Ranked, Tier, ranked_in
from cartcore._splitter cimport open_search, prepare_scan


cdef enum:
    # A Mean needs no centred values, so a node scans those of an ancestor with at most this many
    # times its loss. Their rounding then weighs 128 times as much, which the tolerance can spare.
    MAX_LOSS_RATIO = 1 << 14

# How a node's rows were last written as the Increments of a Mean: by the node, or by an ancestor.
cdef struct Units:
    double loss  # of that node; infinite if the rows have yet to be written
    double weight_unit
    double gain_factor
    Increment total  # of this node's rows

# A node that is yet to be described and searched.
cdef struct Bud:
    TreeNode* tree_node
    Tier* tier
    int32_t* rows  # by their numbers in the tier, in any order
    int32_t* spare  # room for as many, where its children's go
    Py_ssize_t n
    Py_ssize_t depth
    uint64_t seed
    FeatureSet varying
    Units units

# What all the nodes of a subtree are searched with.
cdef struct SmallSearch:
    const Fit* fit
    Node* node  # stands for each in turn. Only show_rows() lists its rows
    Search search
    Search general  # for what the other searches do: categories, and the recheck
    bint is_shown  # to those
    Buckets buckets
    Trial* trials  # of the features that vary
    Py_ssize_t n_trials
    double greatest  # of their gains
    int32_t* features  # all that were tried

# A numeric cut, by the ranks on its two sides.
cdef struct Choice:
    const Trial* trial  # NULL if there is none
    double gain
    Py_ssize_t index  # in the trial's ranks, of the one below
    bint missing_left


cdef inline int open_small_search(
    SmallSearch* small, Worker* worker, const Fit* fit, Node* top, BestSplit* best
) except -1 nogil:
    cdef Arena* arena = &worker.scratch
    cdef Py_ssize_t n = max(top.rows.n, WORD_RANKS), width = max(2, top.stats.n_classes)
    cdef Py_ssize_t i, n_trials = min(top.varying.n, fit.limits.max_features) + 1
    width = width if fit.objective.criterion.classifies else 2
    small.fit, small.node = fit, top
    open_search(&small.search, worker, best, &fit.objective, top)
    small.buckets = Buckets(
        cells=<int64_t*>take_zeros(arena, n * width * sizeof(int64_t)), counts=take_ints(arena, n),
        words=<uint64_t*>take_zeros(arena, count_words(n) * sizeof(uint64_t)),
        classes=<int64_t*>take(arena, width * sizeof(int64_t)),
        is_limited=top.constraints.min_rows > 1 or top.constraints.min_weight > 0,
    )
    small.features = take_ints(arena, n_trials)
    small.trials = <Trial*>take(arena, n_trials * sizeof(Trial))
    for i in range(n_trials):
        small.trials[i].gains = take_doubles(arena, 2 * n + 8)
        small.trials[i].ranks = <uint16_t*>take(arena, (n + 2 * N_SIDES + 2) * sizeof(uint16_t))
    return 0


cdef inline void show_rows(Node* node, const Bud* bud) noexcept nogil:
    cdef Py_ssize_t i
    node.rows.n = bud.n
    for i in range(bud.n):
        node.rows.numbers[i] = bud.tier.in_top[bud.rows[i]]


cdef inline void show_node(SmallSearch* small, const Bud* bud) noexcept nogil:
    """Make the node ready for the other searches."""
    if not small.is_shown:
        show_rows(small.node, bud)
        open_search(
            &small.general, small.search.worker, small.search.best, &small.fit.objective, small.node
        )
        small.is_shown = True


cdef inline int search_bud(SmallSearch* small, Bud* bud) except -1 nogil:
    """Numeric features leave their trials, and categorical ones offer their cuts."""
    cdef Search* search = &small.search
    cdef Rows rows = Rows(bud.tier.store, bud.rows, bud.n)
    cdef FixedPoint* fixed = &search.fixed
    cdef Mean mean
    cdef ClassBins class_bins
    seed_node(small.fit, small.node, bud.seed)
    open_best_split(search.best, small.node.stats.loss, small.node.shuffle)
    search.cost, small.is_shown = small.node.stats.loss, False
    if bud.n == 2 and not small.buckets.is_limited:
        return try_features(small, bud, &mean, True)
    if bud.units.loss > MAX_LOSS_RATIO * search.cost:
        prepare_scan(search, &rows)
        assert search.bin_scan != SCORED, "the criterion promised a scan of bins"
        if search.bin_scan == CLASS_BINS:
            return try_features(small, bud, &class_bins, False)
        bud.units = Units(search.cost, fixed.weight_unit, fixed.gain_factor, fixed.total)
    fixed.weight_unit, fixed.gain_factor = bud.units.weight_unit, bud.units.gain_factor
    fixed.total = bud.units.total
    start_buckets(&mean, search, &small.buckets)
    return try_features(small, bud, &mean, False)


cdef inline int try_features(
    SmallSearch* small, Bud* bud, ByBucket* running, bint is_pair
) except -1 nogil:
    """Those that draw_features() would give. Its trial shows whether one varies."""
    cdef const Fit* fit = small.fit
    cdef const BestSplit* best = small.search.best
    cdef bint deals = bud.varying.n > fit.limits.max_features
    cdef Py_ssize_t n_unseen = bud.varying.n, n_wanted = fit.limits.max_features, feature = -1
    cdef int64_t perfect_place = INT64_MAX  # of a feature that leaves no loss: later ones can't win
    cdef double perfect = best.loss - rounding_at(best, 0)
    cdef double greatest = -DBL_MAX
    cdef Trial* trial = small.trials
    cdef Py_ssize_t n_tried = 0
    cdef Dealer dealer
    if deals:
        open_dealer(&dealer, small.search.worker, fit, small.node, &bud.varying)
    while n_unseen and n_tried < n_wanted:
        feature = deal(&dealer) if deals else feature_after(&bud.varying, feature)
        n_unseen -= 1
        trial.feature, trial.place = feature, place_of_feature(best, feature)
        if not deals and trial.place > perfect_place:
            if best.shuffle == UNSHUFFLED:
                break
            continue
        small.features[n_tried] = feature
        if is_categorical(fit, feature):
            n_tried += try_levels(small, bud, feature, deals)
        elif try_feature(small, bud, running, trial, is_pair):
            n_tried += 1
            greatest = max(greatest, trial.greatest)
            if not deals and trial.greatest >= perfect:
                perfect_place = trial.place
            trial += 1
        else:
            drop_feature(&bud.varying, feature)
    if deals:
        restore_deck(&dealer)
    small.n_trials, small.greatest = trial - small.trials, greatest
    small.general.features, small.general.n_features = small.features, n_tried
    return 0


cdef inline bint try_feature(
    SmallSearch* small, const Bud* bud, ByBucket* running, Trial* trial, bint is_pair
) except -1 nogil:
    """Return whether it varies."""
    cdef const Search* search = &small.search
    cdef const Ranked* ranked = ranked_in(search.worker, small.fit, bud.tier, trial.feature)
    cdef Rows rows = Rows(bud.tier.store, bud.rows, bud.n)
    if ranked.n_ranks == 1:
        return False
    if is_pair:
        return try_pair(small, bud, ranked, trial)
    if small.fit.limits.random_cuts:
        return try_random_cut(running, search, &small.buckets, &rows, ranked, small.node, trial)
    return search_buckets(running, search, &small.buckets, &rows, ranked, trial)


cdef inline bint try_pair(
    const SmallSearch* small, const Bud* bud, const Ranked* ranked, Trial* trial
) noexcept nogil:
    """Parting two rows gains all their loss. A third of a full tree's splits are such."""
    cdef const uint16_t* ranks = <uint16_t*>ranked.by_row
    cdef double[2] values
    cdef Range seen = Range(INFINITY, -INFINITY)
    cdef Py_ssize_t i
    trial.gains[0] = trial.greatest = small.node.stats.loss
    trial.n_ranks, trial.first_tied = 2, 0
    if not small.fit.limits.random_cuts:
        trial.ranks[0] = min(ranks[bud.rows[0]], ranks[bud.rows[1]])
        trial.ranks[1] = max(ranks[bud.rows[0]], ranks[bud.rows[1]])
        trial.has_missing = trial.ranks[1] == ranked.missing
        return trial.ranks[0] != trial.ranks[1]
    for i in range(2):
        values[i] = (<double*>ranked.by_row)[bud.rows[i]]
        widen(&seen, values[i])
    trial.has_missing = is_missing(values[0]) != is_missing(values[1])
    trial.threshold = random_threshold(
        small.node, trial.feature, seen, finite_range(values, 2, seen)
    )
    return trial.has_missing or seen.low < seen.high


cdef inline bint try_levels(
    SmallSearch* small, Bud* bud, Py_ssize_t feature, bint deals
) except -1 nogil:
    """Return whether the categorical feature uses up a draw."""
    show_node(small, bud)
    if not varies(small.fit.dataset, small.node, feature):
        drop_feature(&bud.varying, feature)
        return False
    if deals and not outlasts_chance(&small.general, small.fit, small.node, feature):
        return False
    if not is_beyond_reach(small.search.best, feature, small.node.stats.loss):
        search_levels(&small.general, small.fit, small.node, feature)
    return True


cdef inline Choice choose_cut(const SmallSearch* small) noexcept nogil:
    """The tie rule of best_split.pxd, among the numeric cuts, once the greatest gain is known."""
    cdef const BestSplit* best = small.search.best
    cdef double least = max(small.greatest, best.greatest) - tolerance_at(best, 0)
    cdef uint64_t order, first = UINT64_MAX
    cdef Py_ssize_t i
    for i in range(small.n_trials):
        order = <uint64_t>small.trials[i].place << 32 | i
        first = min(first, order | -<uint64_t>(small.trials[i].greatest < least))
    if first == UINT64_MAX:
        return Choice(NULL, 0, 0, False)
    cdef const Trial* trial = &small.trials[<uint32_t>first]
    cdef Py_ssize_t cut = trial.first_tied
    while trial.gains[cut] < least:
        cut += 1
    cdef bint missing_left = cut >= trial.n_ranks - 1
    return Choice(
        trial, max(trial.gains[cut], 0.0), cut - missing_left * (trial.n_ranks - 1), missing_left
    )


cdef inline const Cut* offer_choice(const SmallSearch* small, Choice choice) noexcept nogil:
    """Set the numeric choice against the categorical cuts, and return the winner of them all."""
    cdef BestSplit* best = small.search.best
    cdef const Trial* trial = choice.trial
    cdef int64_t order
    if trial != NULL:
        order = tie_order(best, trial.feature, choice.missing_left, 1 + choice.index)
        offer(best, new_cut(trial.feature, order, choice.gain, NAN, trial.has_missing))
        offer(best, new_cut(trial.feature, INT64_MAX, small.greatest, NAN, False))  # it never wins
    return winner_of(best)
