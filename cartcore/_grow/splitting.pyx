"""One step of growth: choose a node's split, carry it out, and sum up its children."""

from libc.math cimport fabs, ilogb, isnan, ldexp
from libc.string cimport memset

from cartcore._core.arena cimport Arena, give_back, take
from cartcore._core.best_split cimport (
    is_heavier, midpoint, position_of, sends_missing_left, winner_of,
)
from cartcore._core.compiler cimport CHECKED
from cartcore._core.node cimport RowStore, Statistics, TreeNode, count_of, count_words, value_of
from cartcore._core.pool cimport count_work
from cartcore._core.random cimport random_bits
from cartcore._data.dataset cimport is_sparse, node_feature_at
from cartcore._search.by_rows cimport move_off_plateau, search_rows
from cartcore._search.categorical cimport record_subset
from cartcore._search.fit cimport (
    draws_features, has_feature_sets, is_categorical, new_node, right_child,
)
from cartcore._search.histogram cimport drop_histogram, hand_down_histogram, ideal_slice_bits
from cartcore._search.presorted cimport hand_down_presorted, partition_rows, prepare_rows
from cartcore._search.recheck cimport recheck
from cartcore._search.sampling cimport LEFT_CHILD, RIGHT_CHILD, draw_features, seed_node
from cartcore._search.screen cimport GIVEN_UP, SLICED, Outcome, is_worth_screening, screen
from cartcore._search.sparse cimport search_stored_values
from cartcore._search.stored_values cimport hand_down_stored_values, narrow_stored_values
from cartcore._splitter cimport open_search


cdef enum:
    MAX_CENTRINGS = 48  # each gains 53 bits; a second is rare, and a third takes weights like 1e-30


cdef bint choose_split(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Write the node's best split into the tree; or, if it has none worth taking, retire it."""
    cdef BestSplit best
    cdef Search search
    cdef Arena mark = worker.scratch
    cdef Outcome outcome = SLICED if is_worth_screening(fit, node) else GIVEN_UP
    while outcome == SLICED:
        mark = worker.scratch
        open_search(&search, worker, &best, &fit.objective, node)
        draw_features(&search, fit, node)
        outcome = screen(&search, fit, node)
    if is_sparse(fit.dataset):
        narrow_stored_values(worker, fit, node)
        mark = worker.scratch
        open_search(&search, worker, &best, &fit.objective, node)
        search_stored_values(&search, fit, node)
    elif outcome == GIVEN_UP:
        worker.scratch = mark
        drop_histogram(worker, node)
        prepare_rows(worker, fit, node)
        mark = worker.scratch
        open_search(&search, worker, &best, &fit.objective, node)
        draw_features(&search, fit, node)
        search_rows(&search, fit, node)
    if fit.objective.criterion.has_plateaus:
        move_off_plateau(&search, fit, node)

    cdef const Cut* cut = winner_of(&best)
    cdef bint is_split = cut != NULL and gains_enough(fit, node, &best, cut.gain)
    if is_split:
        record_split(&search, fit, node, cut)
    if CHECKED and node.rows.numbers != NULL and (is_split or cut == NULL):
        recheck(&search, fit, node)
    if not is_split:
        retire(worker, fit, node)
    worker.scratch = mark
    count_work(worker, 256 + fit.objective.width + count_words(fit.dataset.n_features))
    return is_split


cdef int record_split(
    const Search* search, const Fit* fit, Node* node, const Cut* cut
) except -1 nogil:
    cdef TreeNode* split = node.tree_node
    cdef double gain = cut.gain + cut.chance_gain
    split.feature, split.levels_left = cut.feature, False
    split.gain_share = share_of_root_loss(fit, search.best, gain, in_root_units(fit, node, gain))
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
    if node.is_by_rows:
        n_left = partition_rows(worker, fit, node)
    else:
        n_left = fit.source.partition(worker, fit, node)
    assert 0 < n_left < node.rows.n, "a split has an empty side"
    split.children = <TreeNode*>take(&worker.kept, 2 * fit.tree_node_size)
    worker.n_nodes += 2
    if split.levels != NULL:
        worker.n_listed_levels += split.levels[0]
    cdef Node* left = new_child(worker, fit, node, split.children, 0, n_left)
    cdef Node* right = new_child(
        worker, fit, node, right_child(fit, split), n_left, node.rows.n - n_left
    )
    cdef Node* large = left if left.rows.n >= right.rows.n else right
    cdef Node* small = right if left.rows.n >= right.rows.n else left
    summarize(worker, fit, small)
    summarize_rest(worker, fit, large, node, small)
    if node.rows.store.repeats != NULL:
        small.tree_node.n_samples = count_samples(&small.rows)
        large.tree_node.n_samples = split.n_samples - small.tree_node.n_samples
    assert has_its_gain(fit, node, left, right), "the children's losses belie the split's gain"
    if not split.saw_missing and split.levels == NULL:
        split.missing_left = is_heavier(
            weight_in_parents_scale(left, node), weight_in_parents_scale(right, node)
        )
    if node.constraints.monotonic != NULL:
        constrain_children(fit, node, left, right)

    cdef bint splits_left = is_splittable(fit, left), splits_right = is_splittable(fit, right)
    if node.histogram != NULL and (splits_left if large == left else splits_right):
        if is_worth_screening(fit, large) and not is_small(fit, large):
            hand_down_histogram(worker, fit, node, small, large)
    cdef bint reads_order = (splits_left and left.rows.n > 2) or (splits_right and right.rows.n > 2)
    if node.presorted.entries != NULL and reads_order:
        hand_down_presorted(worker, node, left, right)
    if is_sparse(fit.dataset) and (splits_left or splits_right):
        hand_down_stored_values(worker, fit, node, left, right)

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


cdef inline bint has_its_gain(
    const Fit* fit, const Node* node, const Node* left, const Node* right
) noexcept nogil:
    """Whether the rows went where the search meant them to, as far as rounding lets one tell."""
    cdef double loss = in_root_units(fit, node, node.stats.loss)
    cdef double gain = loss - in_root_units(fit, left, left.stats.loss)
    gain -= in_root_units(fit, right, right.stats.loss)
    return not fabs(gain - node.tree_node.gain_share * fit.root.loss) > 1e-6 * fit.root.loss


cdef inline Node* new_child(
    Worker* worker, const Fit* fit, const Node* parent, TreeNode* tree_node, Py_ssize_t start,
    Py_ssize_t n,
) except NULL nogil:
    cdef Node* child = new_node(worker, fit, tree_node)
    cdef Py_ssize_t word
    tree_node.children, tree_node.levels, tree_node.n_samples = NULL, NULL, n
    child.rows = Rows(parent.rows.store, NULL, n)
    if parent.rows.numbers != NULL:
        child.rows.numbers = parent.rows.numbers + start
    child.first_row, child.depth = parent.first_row + start, parent.depth + 1
    seed_node(fit, child, random_bits(parent.seed, RIGHT_CHILD if start else LEFT_CHILD))
    child.stats.scale, child.stats.weight_scale = parent.stats.scale, parent.stats.weight_scale
    child.stats.lightest, child.stats.heaviest = parent.stats.lightest, parent.stats.heaviest
    child.is_by_rows = parent.is_by_rows
    if parent.slice_bits and not (parent.is_by_rows or draws_features(fit)):
        child.slice_bits = min(ideal_slice_bits(fit, n), parent.rows.store.slice_bits)
    child.constraints, child.varying.n = parent.constraints, parent.varying.n
    if has_feature_sets(fit):
        for word in range(count_words(fit.dataset.n_features)):
            child.varying.bits[word] = parent.varying.bits[word]
    return child


cdef inline double weight_in_parents_scale(const Node* child, const Node* parent) noexcept nogil:
    """The child's weight, in its parent's scale."""
    if child.stats.weight_scale == parent.stats.weight_scale:
        return child.stats.sums[WEIGHT]
    return child.stats.sums[WEIGHT] * (parent.stats.weight_scale / child.stats.weight_scale)


cdef void constrain_children(
    const Fit* fit, const Node* node, Node* left, Node* right
) noexcept nogil:
    """Keep each child's values on its own side of the middle between the two."""
    cdef Py_ssize_t k = fit.objective.n_values - 1  # class 1's share, or y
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


cdef int summarize(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Fill in the node's statistics and its value, starting from the scales that it inherited."""
    cdef Py_ssize_t attempt
    if is_one_row(fit, node):
        return summarize_one_row(&fit.objective, node)
    for attempt in range(MAX_CENTRINGS):
        fit.source.tally(worker, fit, node, attempt == 0)
        if fit.objective.criterion.recentre(&fit.objective, &node.stats):
            break
    describe(worker, fit, node)
    node.stats.source_loss = node.stats.loss
    return 0


cdef inline int summarize_one_row(const Objective* objective, Node* leaf) noexcept nogil:
    """Half the nodes of a full regression tree are such leaves."""
    cdef const RowStore* store = leaf.rows.store
    cdef Py_ssize_t output, row = leaf.rows.numbers[0]
    leaf.stats.is_pure, leaf.stats.weight_scale = True, 1
    leaf.stats.loss = leaf.tree_node.impurity = 0
    leaf.tree_node.weight = count_of(store, row) if store.weights == NULL else store.weights[row]
    leaf.stats.sums[WEIGHT] = leaf.tree_node.weight
    value_of(leaf.tree_node)[0] = store.y[row * objective.n_outputs]
    for output in range(1, objective.n_outputs):
        value_of(leaf.tree_node)[output] = store.y[row * objective.n_outputs + output]
    return 0


cdef inline int summarize_rest(
    Worker* worker, const Fit* fit, Node* node, const Node* parent, const Node* sibling
) except -1 nogil:
    """Summarize the larger child: where that is precise, as its parent less its sibling."""
    cdef const Objective* objective = &fit.objective
    if objective.criterion.subtract == NULL or node.rows.store.weights != NULL:
        return summarize(worker, fit, node)
    if is_one_row(fit, sibling) or not objective.criterion.subtract(
        objective, &node.stats, &parent.stats, &sibling.stats
    ):
        return summarize(worker, fit, node)
    return describe(worker, fit, node)


cdef inline bint is_one_row(const Fit* fit, const Node* node) noexcept nogil:
    """Whether the node is a leaf that predicts its one row's y, and so needs no sums."""
    return (
        node.rows.n == 1 and node.is_by_rows and node.depth and node.rows.store.y != NULL
        and fit.objective.criterion.is_quadratic
    )


cdef inline int describe(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    cdef const Objective* objective = &fit.objective
    cdef Statistics* stats = &node.stats
    objective.criterion.describe(worker, objective, stats, &node.rows, value_of(node.tree_node))
    cdef double impurity = stats.loss / (stats.sums[WEIGHT] * objective.n_outputs)
    node.tree_node.weight, node.tree_node.impurity = stats.sums[WEIGHT], impurity
    if stats.scale != 1 or stats.weight_scale != 1:
        node.tree_node.weight /= stats.weight_scale
        node.tree_node.impurity = ldexp(
            impurity, -objective.criterion.unit_power * ilogb(stats.scale)
        )
    return 0


cdef inline int loss_exponent(const Fit* fit, double scale, double weight_scale) noexcept nogil:
    """The power of two by which these scales multiply a loss."""
    return fit.objective.criterion.unit_power * ilogb(scale) + ilogb(weight_scale)


cdef double in_root_units(const Fit* fit, const Node* node, double loss) noexcept nogil:
    """A loss of the node, under the root's scales."""
    if node.stats.scale == fit.root.scale and node.stats.weight_scale == fit.root.weight_scale:
        return loss
    return ldexp(
        loss,
        loss_exponent(fit, fit.root.scale, fit.root.weight_scale)
        - loss_exponent(fit, node.stats.scale, node.stats.weight_scale),
    )


cdef double as_impurity_decrease(const Fit* fit, const Node* node, double loss) noexcept nogil:
    """A loss of the node, per output and per unit of the root's weight."""
    cdef int exponent = loss_exponent(fit, node.stats.scale, node.stats.weight_scale)
    return ldexp(
        loss / (fit.root.weight * fit.objective.n_outputs), ilogb(fit.root.weight_scale) - exponent
    )
