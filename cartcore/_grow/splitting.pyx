"""One step of growth: choose a node's split, then carry it out and make its children."""

from libc.float cimport DBL_MIN
from libc.math cimport isnan
from libc.stdint cimport int32_t
from libc.string cimport memset

from cartcore._core.arena cimport Arena, give_back, take
from cartcore._core.best_split cimport (
    BestSplit, Cut, is_heavier, midpoint, position_of, sends_missing_left, tolerance_at,
    winner_of,
)
from cartcore._core.compiler cimport prefetch
from cartcore._core.costs cimport PREFETCHED_NODE_ROWS
from cartcore._core.node cimport (
    FeatureSet, Rows, RowStore, StoredValues, TreeNode, count_words, list_features, origin_of,
    value_of,
)
from cartcore._core.pool cimport count_work
from cartcore._core.random cimport random_bits
from cartcore._criteria.criterion cimport Objective, Search
from cartcore._data.dataset cimport DatasetView
from cartcore._data.stored_values cimport is_sparse, node_feature_at
from cartcore._grow.statistics cimport (
    as_impurity_decrease, in_root_units, summarize, summarize_rest,
)
from cartcore._search.by_rows cimport move_off_plateau, search_rows
from cartcore._search.categorical cimport record_subset
from cartcore._search.fit cimport (
    draws_features, is_categorical, may_be_screened, new_node, right_child,
)
from cartcore._search.histogram cimport (
    can_subtract, drop_histogram, open_histogram, subtract_histogram,
)
from cartcore._search.presorted cimport is_tiny, partition_presorted, partition_rows, prepare_rows
from cartcore._search.sampling cimport LEFT_CHILD, RIGHT_CHILD, draw_features, seed_node
from cartcore._search.screen cimport is_worth_screening, screen
from cartcore._search.sparse cimport partition_stored_values, search_stored_values
from cartcore._splitter cimport open_search


cdef bint choose_split(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Write the node's best split into the tree; or, if it has none worth taking, retire it."""
    cdef BestSplit best
    cdef Search search
    cdef const int32_t* features
    cdef Py_ssize_t n_features
    cdef Arena mark = worker.scratch
    cdef bint is_searched = False
    if may_be_screened(node) and is_worth_screening(fit, node):
        open_search(&search, worker, &best, &fit.objective, node)
        features = choose_features(&search, fit, node, &n_features)
        is_searched = screen(&search, fit, node, features, n_features)
    if is_sparse(fit.dataset):
        open_search(&search, worker, &best, &fit.objective, node)
        search_stored_values(&search, fit, node)
    elif not is_searched:
        worker.scratch = mark
        drop_histogram(worker, node)
        prepare_rows(worker, fit, node)
        mark = worker.scratch
        open_search(&search, worker, &best, &fit.objective, node)
        features = choose_features(&search, fit, node, &n_features)
        search_rows(&search, fit, node, features, n_features)
    if fit.objective.criterion.has_plateaus:
        move_off_plateau(&search, fit, node)

    cdef const Cut* cut = winner_of(&best)
    cdef bint is_split = cut != NULL and gains_enough(fit, node, &best, cut)
    if is_split:
        record_split(&search, fit, node, cut)
    else:
        retire(worker, fit, node)
    worker.scratch = mark
    count_work(worker, 256 + fit.objective.width + count_words(fit.dataset.n_features))
    return is_split


cdef inline const int32_t* choose_features(
    Search* search, const Fit* fit, Node* node, Py_ssize_t* n_features
) except NULL nogil:
    cdef FeatureSet chosen = node.varying
    if draws_features(fit):
        draw_features(search, fit, node, &node.varying, False, &chosen)
    n_features[0] = chosen.n
    return list_features(&search.worker.scratch, &chosen)


cdef inline bint gains_enough(
    const Fit* fit, const Node* node, const BestSplit* best, const Cut* cut
) noexcept nogil:
    if fit.limits.min_impurity_decrease == 0:
        return True
    cdef double gain = cut.gain + tolerance_at(best, cut.gain)
    return as_impurity_decrease(fit, node, gain) >= fit.limits.min_impurity_decrease


cdef inline int record_split(
    const Search* search, const Fit* fit, Node* node, const Cut* cut
) except -1 nogil:
    cdef TreeNode* split = node.tree_node
    cdef double gain = cut.gain + cut.chance_gain
    split.feature, split.gain_share, split.levels_left = cut.feature, 0, False
    if gain > tolerance_at(search.best, 0) and fit.root.loss > 0:  # a real gain never becomes 0
        split.gain_share = max(in_root_units(fit, node, gain) / fit.root.loss, DBL_MIN)
    if is_categorical(fit, split.feature):
        return record_subset(search, fit, node, cut)
    split.missing_left, split.saw_missing = sends_missing_left(cut), cut.saw_missing
    split.threshold, node.n_left = cut.threshold, position_of(cut)
    if isnan(cut.threshold):
        split.threshold = midpoint(
            node_feature_at(fit.dataset, node, split.feature, cut.row_below),
            node_feature_at(fit.dataset, node, split.feature, cut.row_above),
        )
    split.threshold += 0.0  # -0.0 and 0.0 are one value, whichever the rows showed first
    return 0


cdef Py_ssize_t split_node(
    Worker* worker, const Fit* fit, Node* node, Node** children
) except -1 nogil:
    """Carry out the chosen split. List the children that may be split, the larger first."""
    cdef TreeNode* split = node.tree_node
    cdef Py_ssize_t n_left, n_kept = 0
    if may_be_screened(node):
        n_left = fit.source.partition(worker, fit, node)
    else:
        n_left = partition_rows(worker, fit, node)
    split.children = <TreeNode*>take(&worker.kept, 2 * fit.tree_node_size)
    worker.n_nodes += 2
    if split.levels != NULL:
        worker.n_listed_levels += split.levels[0]
    cdef Node* left = new_child(worker, fit, node, split.children, 0, n_left)
    cdef Node* right = new_child(
        worker, fit, node, right_child(fit, split), n_left, node.rows.n - n_left
    )
    if node.rows.n > PREFETCHED_NODE_ROWS and not may_be_screened(node):
        prefetch_if_small(fit.dataset, &left.rows)
        prefetch_if_small(fit.dataset, &right.rows)
    cdef Node* large = left if left.rows.n >= right.rows.n else right
    cdef Node* small = right if left.rows.n >= right.rows.n else left
    summarize(worker, fit, small)
    summarize_rest(worker, fit, large, node, small)
    if node.rows.store.repeats != NULL:
        small.tree_node.n_samples = count_samples(&small.rows)
        large.tree_node.n_samples = split.n_samples - small.tree_node.n_samples
    if not split.saw_missing and split.levels == NULL:
        split.missing_left = is_heavier(
            weight_in_parents_scale(left, node), weight_in_parents_scale(right, node)
        )
    if node.constraints.monotonic != NULL:
        constrain_children(fit, node, left, right)

    cdef bint splits_left = is_splittable(fit, left), splits_right = is_splittable(fit, right)
    if node.histogram != NULL and (splits_left if large == left else splits_right):
        hand_down_histogram(worker, fit, node, small, large)
    if node.presorted.entries != NULL:
        hand_down_presorted(worker, fit, node, left, right, splits_left, splits_right)
    if is_sparse(fit.dataset) and (splits_left or splits_right):
        n_left = partition_stored_values(worker, node)
        left.stored = StoredValues(node.stored.entries, n_left)
        right.stored = StoredValues(node.stored.entries + n_left, node.stored.n - n_left)

    if splits_left if large == left else splits_right:
        children[n_kept], n_kept = large, n_kept + 1
    else:
        retire(worker, fit, large)
    if splits_right if large == left else splits_left:
        children[n_kept], n_kept = small, n_kept + 1
    else:
        retire(worker, fit, small)
    retire(worker, fit, node)
    return n_kept


cdef inline Node* new_child(
    Worker* worker, const Fit* fit, const Node* parent, TreeNode* tree_node, Py_ssize_t start,
    Py_ssize_t n,
) except NULL nogil:
    cdef Node* child = new_node(worker, fit, tree_node)
    cdef Py_ssize_t word
    tree_node.children, tree_node.levels, tree_node.n_samples, tree_node.n_nodes = NULL, NULL, n, 0
    child.rows = Rows(parent.rows.store, NULL, n)
    if parent.rows.numbers != NULL:
        child.rows.numbers = parent.rows.numbers + start
    child.first_row, child.depth = parent.first_row + start, parent.depth + 1
    seed_node(fit, child, random_bits(parent.seed, RIGHT_CHILD if start else LEFT_CHILD))
    child.stats.scale, child.stats.weight_scale = parent.stats.scale, parent.stats.weight_scale
    child.stats.lightest, child.stats.heaviest = parent.stats.lightest, parent.stats.heaviest
    child.constraints, child.varying.n = parent.constraints, parent.varying.n
    if not is_sparse(fit.dataset):
        for word in range(count_words(fit.dataset.n_features)):
            child.varying.bits[word] = parent.varying.bits[word]
    return child


cdef inline void prefetch_if_small(const DatasetView* dataset, const Rows* rows) noexcept nogil:
    """Thresholds are read from X, a few values at a time. Each would wait for memory alone."""
    cdef Py_ssize_t i, offset, stride = dataset.columns.stride
    if not (1 < rows.n <= PREFETCHED_NODE_ROWS and dataset.has_short_rows):
        return
    cdef const char* row
    for i in range(rows.n):
        row = dataset.columns.data + origin_of(rows.store, rows.numbers[i]) * stride
        for offset in range(0, stride, 64):
            prefetch(row + offset)
        prefetch(row + stride - 1)


cdef inline Py_ssize_t count_samples(const Rows* rows) noexcept nogil:
    cdef Py_ssize_t i, n = 0
    for i in range(rows.n):
        n += rows.store.repeats[rows.numbers[i]]
    return n


cdef inline double weight_in_parents_scale(const Node* child, const Node* parent) noexcept nogil:
    """The child's weight, in its parent's scale."""
    if child.stats.weight_scale == parent.stats.weight_scale:
        return child.stats.sums[WEIGHT]
    return child.stats.sums[WEIGHT] * (parent.stats.weight_scale / child.stats.weight_scale)


cdef int hand_down_histogram(
    Worker* worker, const Fit* fit, Node* node, Node* small, Node* large
) except -1 nogil:
    """Build only the smaller child's, and let the larger have what is left of the node's."""
    if not (is_worth_screening(fit, large) and can_subtract(fit, node, small, large)):
        return 0
    cdef Arena mark = worker.scratch
    cdef const int32_t* features = list_features(&worker.scratch, &node.varying)
    open_histogram(worker, fit, small)
    fit.source.build_histogram(worker, fit, small, features, node.varying.n)
    subtract_histogram(fit, node, small, large, features, node.varying.n)
    worker.scratch = mark
    return 0


cdef inline int hand_down_presorted(
    Worker* worker, const Fit* fit, const Node* node, Node* left, Node* right, bint splits_left,
    bint splits_right,
) except -1 nogil:
    cdef bint keeps_left = splits_left and not is_tiny(fit, left)
    cdef bint keeps_right = splits_right and not is_tiny(fit, right)
    if keeps_left:
        left.presorted = node.presorted
    if keeps_right:
        right.presorted = node.presorted
        right.presorted.entries += left.rows.n
    if keeps_left or keeps_right:
        partition_presorted(worker, node, keeps_left, keeps_right)
    return 0


cdef void constrain_children(
    const Fit* fit, const Node* node, Node* left, Node* right
) noexcept nogil:
    """Keep each child's values on its own side of the middle between the two."""
    cdef Py_ssize_t k = 1 if fit.objective.criterion.classifies else 0  # class 1's share, or y
    cdef int sign = node.constraints.monotonic[node.tree_node.feature]
    cdef double middle = value_of(left.tree_node)[k] / 2 + value_of(right.tree_node)[k] / 2
    middle = min(max(middle, node.constraints.lower), node.constraints.upper)
    if sign > 0:
        left.constraints.upper = right.constraints.lower = middle
    elif sign < 0:
        left.constraints.lower = right.constraints.upper = middle
    clip_value(left, k)
    clip_value(right, k)


cdef inline void clip_value(Node* node, Py_ssize_t k) noexcept nogil:
    cdef double* value = value_of(node.tree_node)
    if not node.constraints.lower <= value[k] <= node.constraints.upper:
        value[k] = min(max(value[k], node.constraints.lower), node.constraints.upper)
        if k == 1:
            value[0] = 1 - value[1]


cdef void retire(Worker* worker, const Fit* fit, Node* node) noexcept nogil:
    """The node is split, or stays a leaf. Its TreeNode lives on."""
    cdef Py_ssize_t depths_done = max(0, fit.root.planned_depth - node.depth)
    if node.tree_node.children != NULL:
        depths_done = min(depths_done, 1)
    elif fit.records_shares:
        count_classes(&fit.objective, node)
    worker.progress += node.rows.n * depths_done
    drop_histogram(worker, node)
    give_back(&worker.nodes, node)


cdef void count_classes(const Objective* objective, const Node* leaf) noexcept nogil:
    """After the leaf's value, write how many rows of each class it has, whatever they weigh."""
    cdef const RowStore* store = leaf.rows.store
    cdef Py_ssize_t i, row, output, n_outputs = objective.n_outputs, n_values = objective.n_values
    cdef double* counts = value_of(leaf.tree_node) + n_outputs * n_values
    memset(counts, 0, n_outputs * n_values * sizeof(double))
    for i in range(leaf.rows.n):
        row = leaf.rows.numbers[i]
        for output in range(n_outputs):
            counts[output * n_values + store.labels[row * n_outputs + output]] += (
                1 if store.repeats == NULL else store.repeats[row]
            )
