"""The grower of small subtrees, where a node's own costs would outweigh those of its rows.

It grows the same tree as splitting.pyx. One Node and one set of buffers serve the whole subtree.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcpy

from cartcore._core.arena cimport Arena, give_back, take, take_ints
from cartcore._core.best_split cimport BestSplit, Cut, is_heavier, threshold_between
from cartcore._core.compiler cimport CHECKED, took
from cartcore._core.node cimport (
    FeatureSet, Increment, Rows, RowStore, Statistics, TreeNode, count_words, origin_of, value_of,
)
from cartcore._core.pool cimport count_work
from cartcore._core.random cimport random_bits
from cartcore._criteria.classes cimport add_labels
from cartcore._criteria.criterion cimport WEIGHT, Objective, clear, is_near_one, weight_of_row
from cartcore._criteria.numbers cimport sum_squared_error
from cartcore._criteria.running cimport add_increment
from cartcore._criteria.scans cimport index_rows
from cartcore._data.columns cimport Column, value_at
from cartcore._data.dataset cimport DatasetView
from cartcore._grow.parting cimport LeftRows, part_by_ranks, part_by_threshold, part_by_values
from cartcore._grow.splitting cimport (
    count_classes, count_samples, gains_enough, is_small, is_splittable, record_split,
    share_of_root_loss,
)
from cartcore._search.buckets cimport Trial
from cartcore._search.fit cimport is_categorical, right_child
from cartcore._search.histogram cimport drop_histogram
from cartcore._search.recheck cimport recheck
from cartcore._search.sampling cimport LEFT_CHILD, RIGHT_CHILD
from cartcore._search.small_nodes cimport (
    Bud, Choice, SmallSearch, Units, choose_cut, offer_choice, open_small_search, search_bud,
    show_node, show_rows,
)
from cartcore._search.tiers cimport WORD_RANKS, Tier, fill_tier, open_tier


cdef enum:
    MAX_SPREAD = 1 << 18  # of the weights: every node below then suits fixed point

# A numeric split that is finished last, so that the waits for its two values overlap with others.
cdef struct Unfinished:
    TreeNode* split
    int32_t row_below  # in the top node's store; -1 if the threshold is known
    int32_t row_above

cdef struct Subtree:
    SmallSearch small
    Node top  # as it was handed over
    Tier whole
    Tier twig
    Bud* stack
    Unfinished* unfinished
    Py_ssize_t n_unfinished


cdef bint grow_if_small(Worker* worker, const Fit* fit, Node* top) except -1 nogil:
    """Return whether the node's subtree has been grown, and the node retired."""
    if not (is_small(fit, top) and needs_no_scales(fit, top)):
        return False
    took("small subtree")
    cdef Arena start = worker.scratch
    cdef Subtree subtree
    cdef BestSplit best
    open_subtree(&subtree, worker, fit, top, &best)
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t n_waiting = 1
    while n_waiting:
        n_waiting += 1 if grow_bud(&subtree, &subtree.stack[n_waiting - 1]) else -1
        worker.scratch = mark
    finish_splits(&subtree)
    worker.progress += subtree.top.rows.n * max(0, fit.root.planned_depth - subtree.top.depth)
    drop_histogram(worker, top)
    give_back(&worker.nodes, top)
    worker.scratch = start
    return True


cdef inline bint needs_no_scales(const Fit* fit, const Node* top) noexcept nogil:
    """Whether the targets and weights of every node below are in range as they are."""
    cdef const Statistics* stats = &top.stats
    cdef const double* y = top.rows.store.y
    cdef Py_ssize_t i, n_in_range = 0
    if not stats.scale == stats.weight_scale == fit.root.scale == fit.root.weight_scale == 1:
        return False
    if stats.sums[WEIGHT] > MAX_SPREAD * stats.lightest:
        return False
    for i in range(0 if y == NULL else top.rows.n):
        n_in_range += is_near_one(fabs(y[top.rows.numbers[i]]), 1)
    return y == NULL or n_in_range == top.rows.n


cdef int open_subtree(
    Subtree* subtree, Worker* worker, const Fit* fit, Node* top, BestSplit* best
) except -1 nogil:
    cdef Arena* arena = &worker.scratch
    cdef Py_ssize_t i, n = top.rows.n, n_words = count_words(fit.dataset.n_features)
    subtree.top, subtree.n_unfinished = top[0], 0
    subtree.unfinished = <Unfinished*>take(arena, n * sizeof(Unfinished))
    if top.presorted.entries != NULL:
        index_rows(&top.rows)
    open_tier(worker, fit, &subtree.whole, &subtree.top, NULL, n)
    fill_tier(&subtree.whole, top.rows.numbers, n)
    subtree.twig.capacity = 0
    if n > WORD_RANKS and not fit.limits.random_cuts:
        open_tier(worker, fit, &subtree.twig, &subtree.top, &subtree.whole, WORD_RANKS)

    cdef int32_t* rows = take_ints(arena, 2 * n)
    cdef uint64_t* bits = <uint64_t*>take(arena, n * n_words * sizeof(uint64_t))
    for i in range(n):
        rows[i] = i
    memcpy(bits, top.varying.bits, n_words * sizeof(uint64_t))
    subtree.stack = <Bud*>take(arena, n * sizeof(Bud))
    subtree.stack[0] = Bud(
        tree_node=top.tree_node, tier=&subtree.whole, rows=rows, spare=rows + n, n=n,
        depth=top.depth, seed=top.seed, varying=FeatureSet(bits, top.varying.n),
        units=Units(INFINITY, 0, 0, Increment(0, 0)),
    )
    top.rows.numbers, top.is_by_rows, top.presorted.entries = take_ints(arena, n), True, NULL
    return open_small_search(&subtree.small, worker, fit, top, best)


cdef inline bint grow_bud(Subtree* subtree, Bud* bud) except -1 nogil:
    """Return whether it is split. Its right child then takes its place, and its left the next."""
    cdef SmallSearch* small = &subtree.small
    cdef const Fit* fit = small.fit
    cdef Node* node = small.node
    cdef LeftRows left = LeftRows(0, Increment(0, 0))
    if describe_bud(small, bud):
        if bud.n <= subtree.twig.capacity and bud.tier != &subtree.twig:
            move_to_twig(&subtree.twig, bud)
        search_bud(small, bud)
        take_best_cut(subtree, bud, &left)
        count_work(small.search.worker, 256 + bud.n * small.general.n_features)
    if left.n:
        sprout(small.search.worker, fit, bud, left)
    elif fit.records_shares:
        show_rows(node, bud)
        count_classes(&fit.objective, node)
    return left.n > 0


cdef inline bint describe_bud(SmallSearch* small, const Bud* bud) except -1 nogil:
    """Write its value and sums into the tree. Return whether it may be split."""
    cdef const Objective* objective = &small.fit.objective
    cdef Node* node = small.node
    cdef Statistics* stats = &node.stats
    cdef TreeNode* tree_node = bud.tree_node
    cdef Rows rows = Rows(bud.tier.store, bud.rows, bud.n)
    node.tree_node, node.depth = tree_node, bud.depth
    tree_node.children, tree_node.levels, tree_node.n_samples = NULL, NULL, bud.n
    if node.rows.store.repeats != NULL:
        show_rows(node, bud)
        tree_node.n_samples = count_samples(&node.rows)
    if objective.criterion.classifies:
        clear(objective, stats.sums)
        add_labels(objective, stats, rows.store, rows.numbers, 1, rows.n, stats.sums)
        objective.criterion.describe(NULL, objective, stats, &rows, value_of(tree_node))
    elif bud.n == 1:
        tree_node.weight, tree_node.impurity = weight_of_row(stats, rows.store, bud.rows[0]), 0
        value_of(tree_node)[0] = rows.store.y[bud.rows[0]]
        return False
    else:
        sum_squared_error(stats, &rows)
        value_of(tree_node)[0] = stats.centre[0]
    tree_node.weight, tree_node.impurity = stats.sums[WEIGHT], stats.loss / stats.sums[WEIGHT]
    return is_splittable(small.fit, node)


cdef inline void move_to_twig(Tier* twig, Bud* bud) noexcept nogil:
    cdef Py_ssize_t i
    took("twig")
    fill_tier(twig, bud.rows, bud.n)
    bud.tier, bud.units.loss = twig, INFINITY
    for i in range(bud.n):
        bud.rows[i] = i


cdef inline int take_best_cut(Subtree* subtree, const Bud* bud, LeftRows* left) except -1 nogil:
    """Record it, and part the rows. None go left if the node stays a leaf."""
    cdef SmallSearch* small = &subtree.small
    cdef const Fit* fit = small.fit
    cdef const BestSplit* best = small.search.best
    cdef Choice choice = choose_cut(small)
    cdef const Cut* cut = NULL
    if CHECKED:
        show_node(small, bud)
    if small.is_shown:
        cut = offer_choice(small, choice)
    if cut != NULL and is_categorical(fit, cut.feature):
        if gains_enough(fit, small.node, best, cut.gain):
            record_split(&small.general, fit, small.node, cut)
            small.search.worker.n_listed_levels += bud.tree_node.levels[0]
            left[0] = part_by_values(small, bud)
    elif choice.trial != NULL and gains_enough(fit, small.node, best, choice.gain):
        left[0] = take_choice(subtree, bud, choice)
    if CHECKED and (left.n or cut == NULL):
        write_thresholds(subtree, max(0, subtree.n_unfinished - 1))
        recheck(&small.general, fit, small.node)
    return 0


cdef inline LeftRows take_choice(Subtree* subtree, const Bud* bud, Choice choice) noexcept nogil:
    cdef const SmallSearch* small = &subtree.small
    cdef const Trial* trial = choice.trial
    cdef TreeNode* split = bud.tree_node
    cdef Unfinished* unfinished = &subtree.unfinished[subtree.n_unfinished]
    split.feature, split.levels_left = trial.feature, False
    split.missing_left, split.saw_missing = choice.missing_left, trial.has_missing
    split.gain_share = share_of_root_loss(small.fit, small.search.best, choice.gain, choice.gain)
    subtree.n_unfinished += 1
    unfinished[0] = Unfinished(split, -1, -1)
    if not small.fit.limits.random_cuts:
        return part_by_ranks(bud, choice, &unfinished.row_below, &unfinished.row_above)
    split.threshold = trial.threshold + 0.0
    return part_by_threshold(bud, split)


cdef inline int sprout(Worker* worker, const Fit* fit, Bud* bud, LeftRows rows) except -1 nogil:
    cdef Py_ssize_t word, n_words = count_words(fit.dataset.n_features)
    cdef TreeNode* split = bud.tree_node
    cdef Bud* left = bud + 1
    assert rows.n < bud.n, "a split has an empty side"
    split.children = <TreeNode*>take(&worker.kept, 2 * fit.tree_node_size)
    worker.n_nodes += 2
    left[0] = Bud(
        tree_node=split.children, tier=bud.tier, rows=bud.spare, spare=bud.rows, n=rows.n,
        depth=bud.depth + 1, seed=random_bits(bud.seed, LEFT_CHILD),
        varying=FeatureSet(bud.varying.bits + n_words, bud.varying.n),
        units=Units(bud.units.loss, bud.units.weight_unit, bud.units.gain_factor, rows.total),
    )
    for word in range(n_words):
        left.varying.bits[word] = bud.varying.bits[word]
    bud.tree_node, bud.seed = right_child(fit, split), random_bits(bud.seed, RIGHT_CHILD)
    bud.rows, bud.spare = left.rows + rows.n, left.spare + rows.n
    bud.n, bud.depth = bud.n - rows.n, left.depth
    add_increment(&bud.units.total, Increment(-rows.total.weight, -rows.total.value))
    return 0


cdef void write_thresholds(const Subtree* subtree, Py_ssize_t first) noexcept nogil:
    cdef const DatasetView* dataset = subtree.small.fit.dataset
    cdef const RowStore* store = subtree.top.rows.store
    cdef const Column* column
    cdef Unfinished each
    cdef Py_ssize_t i
    for i in range(first, subtree.n_unfinished):
        each = subtree.unfinished[i]
        if each.row_below >= 0:
            column = &dataset.columns[each.split.feature]
            each.split.threshold = 0.0 + threshold_between(
                value_at(column, origin_of(store, each.row_below)),
                value_at(column, origin_of(store, each.row_above)),
            )


cdef void finish_splits(const Subtree* subtree) noexcept nogil:
    """Where a node saw no missing value, one goes to the heavier child."""
    cdef TreeNode* split
    cdef Py_ssize_t i
    write_thresholds(subtree, 0)
    for i in range(subtree.n_unfinished):
        split = subtree.unfinished[i].split
        if not split.saw_missing:
            split.missing_left = is_heavier(
                split.children.weight, right_child(subtree.small.fit, split).weight
            )
