"""The kernels' face to Python: one fit, the steps of its growth, and its tree as arrays."""

from libc.math cimport INFINITY, ceil, log2
from libc.stdint cimport INT32_MAX, int8_t, int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from cartcore._core.arena cimport Arena, address_of, free_spare_chunks, take
from cartcore._core.best_split cimport BestSplit, threshold_between, tie_tolerance
from cartcore._core.node cimport (
    Constraints, Increment, Node, Rows, TreeNode, add_feature, count_words, value_of,
)
from cartcore._core.pool cimport ThreadPool, Worker, count_work
from cartcore._core.tuning cimport (
    MAX_SMALL_PRESORTED_FEATURES, MAX_SMALL_RANDOM_ROWS, MAX_SMALL_ROWS, MAX_SMALL_VALUES,
    READ_BLOCK,
)
from cartcore._criteria.criterion cimport NO_CELLS, WEIGHT, Regressors, Run, Search
from cartcore._criteria.moments cimport MAX_VARIABLES
from cartcore._data.columns cimport Columns
from cartcore._data.dataset cimport DatasetView, is_sparse, read_node_feature
from cartcore._grow.grower cimport grow_best_first, grow_depth_first, grow_on_threads
from cartcore._grow.splitting cimport (
    as_impurity_decrease, choose_split, in_root_units, is_splittable, retire, split_node, summarize,
)
from cartcore._search.fit cimport (
    Fit, FitHolder, Limits, Root, RowSourceHolder, has_feature_sets, is_wide, new_node, presorts,
)
from cartcore._search.histogram cimport drop_histogram, histogram_size, ideal_slice_bits
from cartcore._search.local_rows cimport local_row_source
from cartcore._search.presorted cimport prepare_rows, sorted_entries
from cartcore._search.sampling cimport seed_node
from cartcore._search.stored_values cimport list_stored_values
from cartcore._search.tiers cimport WORD_RANKS
from cartcore._splitter cimport open_search, place_missing, prepare_scan, run_of, score_run
from cartcore.tree._forks cimport NO_CHILD, UNDEFINED

import numpy as np


cdef object BYTE = np.dtype("u1"), INT = np.dtype("i4"), LONG = np.dtype("i8")
cdef TreeNode NO_SPLIT  # what a leaf's arrays say of its split
NO_SPLIT.feature, NO_SPLIT.threshold = UNDEFINED, UNDEFINED

cdef struct Arrays:
    int32_t* left
    int32_t* right
    int32_t* feature
    int32_t* n_samples
    int32_t* levels
    int64_t* offsets  # NULL if no split lists a level
    uint8_t* missing_left
    uint8_t* saw_missing
    uint8_t* levels_left
    double* threshold
    double* impurity
    double* weight
    double* gain_share
    double* value
    double* observed  # or NULL

cdef struct Numbered:
    const TreeNode* tree_node
    Py_ssize_t parent  # its number

cdef class Leaf:
    """A leaf that may still be split. Splitting it uses it up."""

    cdef Node* node
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t depth
    cdef readonly Py_ssize_t first_row  # as in Node


cdef Leaf leaf_of(Node* node):
    cdef Leaf leaf = Leaf.__new__(Leaf)
    leaf.node, leaf.depth = node, node.depth
    leaf.first_row, leaf.n_rows = node.first_row, node.rows.n
    return leaf


cdef class Engine(FitHolder):
    """Without a `source`, the rows are those of `data`, whose dataset must have been prepared."""

    cdef TreeNode* tree
    cdef Node* root_node
    cdef Py_ssize_t max_leaves
    cdef readonly Py_ssize_t planned_progress  # what the pool's progress reaches in the end
    cdef readonly Leaf root  # None if the root may not be split

    def __init__(
        self, data, weighting, criterion, growth, ThreadPool pool, Py_ssize_t max_sorted_rows,
        RowSourceHolder source=None,
    ):
        cdef Fit* fit = &self.fit
        terms = None if growth.terms is None else self.describe_terms(growth.terms)
        fit.limits.max_features = limit(growth.max_features)
        self.describe_fit(data.dataset, data, weighting, criterion, pool)
        self.owners += growth, terms, source
        fit.records_shares = growth.records_shares and source is None
        cdef size_t value_size = fit.objective.n_outputs * fit.objective.n_values * sizeof(double)
        fit.tree_node_size = sizeof(TreeNode) + (1 + fit.records_shares) * value_size
        self.tree = <TreeNode*>memset(self.keep(fit.tree_node_size), 0, fit.tree_node_size)
        self.root_node = new_node(pool.queue.workers, fit, self.tree)
        cdef const int8_t* is_name = self.per_feature(growth.are_names)
        if source is None:
            fit.source = local_row_source()
            self.list_rows(weighting.is_in, is_name)
        else:
            fit.source, self.root_node.rows = source.source, Rows(&self.store, NULL, source.n_rows)
            self.tree.n_samples = source.n_rows
        self.summarize_root(weighting.class_factors, is_name)
        self.describe_limits(growth, max_sorted_rows)
        if is_splittable(fit, self.root_node):
            self.root = leaf_of(self.root_node)
        elif fit.records_shares:
            retire(pool.queue.workers, fit, self.root_node)

    cdef Columns describe_terms(self, terms):
        cdef Columns columns = Columns(terms.columns)
        if columns.count + 2 > MAX_VARIABLES:
            raise ValueError("too many terms")
        self.fit.objective.regressors = Regressors(
            n=columns.count, columns=columns.each, fill=<double*>address_of(terms.fill),
            ridge=terms.ridge,
        )
        return columns

    cdef int list_rows(self, mask, const int8_t* is_name) except -1:
        """Give the root the rows that take part."""
        cdef const uint8_t* is_in = <uint8_t*>address_of(mask)
        cdef Node* root = self.root_node
        cdef int32_t* rows = <int32_t*>self.keep(self.store.n * sizeof(int32_t))
        cdef Py_ssize_t i, n = 0, n_samples = 0
        cdef bint takes_all = is_in == NULL
        with nogil:
            for i in range(self.store.n):
                rows[n] = i
                n += 1 if takes_all else is_in[i]
            if self.store.repeats != NULL:
                for i in range(n):
                    n_samples += self.store.repeats[rows[i]]
        root.rows, self.tree.n_samples = Rows(&self.store, rows, n), n_samples or n
        if is_sparse(self.fit.dataset):  # it is searched by its rows from the start
            root.is_by_rows = True
            self.store.increments = <Increment*>self.keep(self.store.n * sizeof(Increment))
            self.store.goes_right = <uint8_t*>self.keep(self.store.n)
            list_stored_values(self.pool.queue.workers, &self.fit, root, is_in, is_name)
        return 0

    cdef int summarize_root(self, class_factors, const int8_t* is_name) except -1:
        cdef Fit* fit = &self.fit
        cdef Worker* worker = self.pool.queue.workers
        cdef Node* root = self.root_node
        cdef Py_ssize_t j
        root.first_row, root.depth, root.varying.n = 0, 0, 0
        if has_feature_sets(fit):
            memset(root.varying.bits, 0, 8 * count_words(fit.dataset.n_features))
            for j in range(fit.dataset.n_features):
                if is_name == NULL or not is_name[j]:
                    add_feature(&root.varying, j)
        root.stats.scale = root.stats.weight_scale = root.stats.heaviest = 1
        root.stats.lightest = 1 if class_factors is None else class_factors.min()
        with nogil:
            summarize(worker, fit, root)
        worker.n_nodes = 1
        fit.root = Root(
            loss=root.stats.loss, weight=root.stats.sums[WEIGHT], scale=root.stats.scale,
            weight_scale=root.stats.weight_scale, planned_depth=<Py_ssize_t>log2(root.rows.n) + 1,
        )
        return 0

    cdef int describe_limits(self, growth, Py_ssize_t max_sorted_rows) except -1:
        cdef Fit* fit = &self.fit
        cdef Py_ssize_t min_rows = limit(growth.min_samples_leaf)
        cdef double fraction = growth.min_weight_fraction_leaf
        cdef bint is_whole = fit.objective.has_whole_weights
        if is_whole and self.store.counts == NULL:  # then a weight is a number of rows
            min_rows = max(
                min_rows, <Py_ssize_t>ceil(fraction * (1 - tie_tolerance()) * fit.root.weight)
            )
            fraction = 0
        fit.limits = Limits(
            max_depth=limit(growth.max_depth), max_features=fit.limits.max_features,
            min_samples_split=max(limit(growth.min_samples_split), 2 * min_rows),
            max_sorted_rows=max_sorted_rows, max_small_rows=0, min_weight_fraction=fraction,
            min_impurity_decrease=growth.min_impurity_decrease, random_cuts=growth.random_cuts,
            one_vs_rest=growth.one_vs_rest, shuffles_ties=growth.shuffles_ties,
            discounts_chance=self.per_feature(growth.discounts_chance),
            screens=(
                fit.dataset.feature_bins != NULL and growth.screen and not growth.random_cuts
                and fit.objective.cells != NO_CELLS
            ),
        )
        # Counting sums only weights, so it can enforce min_rows only if they are whole.
        fit.counts_features = (is_whole or min_rows == 1) and fit.objective.is_countable
        self.root_node.constraints = Constraints(
            min_rows=min_rows, min_weight=min_rows if is_whole and min_rows > 1 else 0,
            monotonic=self.per_feature(growth.monotonic), lower=-INFINITY, upper=INFINITY,
        )
        fit.limits.max_small_rows = min(max_sorted_rows, most_small_rows(fit, self.root_node))
        seed_node(fit, self.root_node, growth.seed)
        self.max_leaves = limit(growth.max_leaf_nodes)
        fit.root.planned_depth = min(fit.root.planned_depth, fit.limits.max_depth)
        self.planned_progress = self.root_node.rows.n * fit.root.planned_depth
        return 0

    cdef const int8_t* per_feature(self, tuple settings) except? NULL:
        """NULL if none is set."""
        if not any(settings):
            return NULL
        self.owners.append(np.array(settings, np.int8))
        return <int8_t*>address_of(self.owners[len(self.owners) - 1])

    def histogram_bytes(self, Py_ssize_t n_rows=0):
        """Of a node with so many rows, if its bins are sliced."""
        return histogram_size(&self.fit, ideal_slice_bits(&self.fit, n_rows))

    def grow(self):
        """The whole tree, on all the pool's threads."""
        cdef Worker* worker = self.pool.queue.workers
        if self.root is None:
            return
        with nogil:
            if self.max_leaves < self.root_node.rows.n:
                grow_best_first(worker, &self.fit, self.root_node, self.max_leaves)
            elif worker.queue.n_threads > 1:
                grow_on_threads(worker, &self.fit, self.root_node)
            else:
                grow_depth_first(worker, &self.fit, self.root_node)

    def split(self, Leaf leaf, Py_ssize_t member):
        """Split once, with the memory of one of the pool's workers. List what may split next."""
        cdef Worker* worker = &self.pool.queue.workers[member]
        cdef Node* children[2]
        cdef Py_ssize_t n = 0
        with nogil:
            if choose_split(worker, &self.fit, leaf.node):
                n = split_node(worker, &self.fit, leaf.node, children)
        free_spare_chunks(&worker.scratch)  # or each of many workers would keep its greatest need
        return [leaf_of(children[i]) for i in range(n)]

    def set_aside(self, Leaf leaf):
        """Leave a leaf to be grown elsewhere. Return its shares of the root's weight and loss."""
        cdef const Root* root = &self.fit.root
        cdef Node* node = leaf.node
        drop_histogram(self.pool.queue.workers, node)
        return (
            node.stats.sums[WEIGHT] * (root.weight_scale / node.stats.weight_scale) / root.weight,
            in_root_units(&self.fit, node, node.stats.loss) / root.loss if root.loss > 0 else 0.0,
        )

    def arrays(self):
        """The tree so far, by the names of Tree's fields."""
        cdef Py_ssize_t member, n_nodes = 0, n_levels = 0
        for member in range(self.pool.size):
            n_nodes += self.pool.queue.workers[member].n_nodes
            n_levels += self.pool.queue.workers[member].n_listed_levels
        return flatten(self.pool.queue.workers, &self.fit, self.tree, n_nodes, n_levels)

    def profile(self):
        """The threshold of every cut of the root along feature 0, and the loss that it leaves."""
        cdef Fit* fit = &self.fit
        cdef Worker* worker = self.pool.queue.workers
        cdef Node* root = self.root_node
        cdef BestSplit best
        cdef Search search
        cdef Run[2] ways
        losses, thresholds = np.full(root.rows.n, np.inf), np.full(root.rows.n, np.nan)
        cdef double* threshold = <double*>address_of(thresholds)
        cdef double* loss = <double*>address_of(losses)
        cdef double* gains = <double*>self.keep(root.rows.n * sizeof(double))
        cdef double* x = <double*>self.keep(self.store.n * sizeof(double))  # by row number
        cdef Py_ssize_t way, cut, at
        cdef double left
        with nogil:
            if not is_sparse(fit.dataset):
                prepare_rows(worker, fit, root)
            open_search(&search, worker, &best, &fit.objective, root)
            prepare_scan(&search, &root.rows)
            best.loss = INFINITY  # every cut is then tied for best, so the scan skips none
            read_node_feature(fit.dataset, root, 0, gains)
            for at in range(root.rows.n):
                x[root.rows.numbers[at]] = gains[at]
            ways[0] = run_of(&search, sorted_entries(worker, fit, root, 0), root.rows.n, 0)
            for way in range(place_missing(&search, ways)):
                score_run(&search, &ways[way], gains)
                for cut in range(ways[way].first, ways[way].stop):
                    if gains[cut] > -INFINITY:
                        at = (ways[way].order + cut) & 0xFFFFFFFFLL  # the cut's position
                        left = max(root.stats.loss - max(gains[cut], 0.0), 0.0)
                        loss[at] = min(loss[at], as_impurity_decrease(fit, root, left))
                        threshold[at] = threshold_between(
                            x[ways[way].entries[cut].row], x[ways[way].entries[cut + 1].row]
                        )
        is_cut = ~np.isnan(thresholds)
        return thresholds[is_cut], losses[is_cut] * self.tree.weight


cdef Py_ssize_t most_small_rows(const Fit* fit, const Node* root) noexcept:
    cdef const DatasetView* dataset = fit.dataset
    if not fit.objective.criterion.has_bin_scan or fit.objective.n_outputs > 1:
        return 0
    if root.constraints.monotonic != NULL or is_sparse(dataset) or is_wide(fit):
        return 0
    if presorts(fit):  # a feature of few values counts half
        if dataset.n_features - dataset.n_few_valued // 2 > MAX_SMALL_PRESORTED_FEATURES:
            return 0
        return WORD_RANKS
    cdef Py_ssize_t most = MAX_SMALL_RANDOM_ROWS if fit.limits.random_cuts else MAX_SMALL_ROWS
    return min(most, MAX_SMALL_VALUES // dataset.n_features)


cdef Py_ssize_t limit(value) except -1:
    return INT32_MAX if value is None or value > INT32_MAX else value


cdef void* add(dict arrays, str name, array) except? NULL:
    arrays[name] = array
    return address_of(array)


cdef dict flatten(
    Worker* worker, const Fit* fit, const TreeNode* root, Py_ssize_t n, Py_ssize_t n_levels
):
    """The arrays of a tree of n nodes, by the names of Tree's fields."""
    cdef dict named = {}
    shape = n, fit.objective.n_outputs, fit.objective.n_values
    cdef Arrays arrays = Arrays(
        left=<int32_t*>add(named, "children_left", np.empty(n, INT)),
        right=<int32_t*>add(named, "children_right", np.empty(n, INT)),
        feature=<int32_t*>add(named, "feature", np.empty(n, INT)),
        n_samples=<int32_t*>add(named, "n_node_samples", np.empty(n, INT)),
        levels=<int32_t*>add(named, "levels", np.empty(n_levels, INT)),
        offsets=<int64_t*>add(named, "level_offsets", np.zeros(n + 1, LONG)),
        missing_left=<uint8_t*>add(named, "missing_go_to_left", np.empty(n, BYTE)),
        saw_missing=<uint8_t*>add(named, "saw_missing", np.empty(n, BYTE)),
        levels_left=<uint8_t*>add(named, "levels_go_left", np.empty(n, BYTE)),
        threshold=<double*>add(named, "threshold", np.empty(n)),
        impurity=<double*>add(named, "impurity", np.empty(n)),
        weight=<double*>add(named, "weighted_n_node_samples", np.empty(n)),
        gain_share=<double*>add(named, "gain_share", np.empty(n)),
        value=<double*>add(named, "value", np.empty(shape)),
        observed=NULL,
    )
    if n_levels == 0:  # zeros that are never written take no memory
        arrays.offsets = NULL
    if fit.records_shares:
        arrays.observed = <double*>add(named, "observed_value", np.empty(shape))

    with nogil:
        write_preorder(worker, fit, arrays, root, n)
        if fit.records_shares:
            share_out_counts(arrays.observed, arrays.right, arrays.n_samples, n, count_values(fit))
    return named


cdef inline Py_ssize_t count_values(const Fit* fit) noexcept nogil:
    return fit.objective.n_outputs * fit.objective.n_values


cdef int write_preorder(
    Worker* worker, const Fit* fit, Arrays arrays, const TreeNode* root, Py_ssize_t n_nodes
) except -1 nogil:
    """Splits and leaves come in no order that a processor foresees, so no branch parts them."""
    cdef Arena mark = worker.scratch
    cdef Numbered* stack = <Numbered*>take(&worker.scratch, (n_nodes // 2 + 2) * sizeof(Numbered))
    cdef Py_ssize_t number, top = 0, n_values = count_values(fit)
    cdef size_t node_size = fit.tree_node_size
    cdef const TreeNode* at
    stack[0] = Numbered(root, 0)
    for number in range(n_nodes):
        at = stack[top].tree_node
        write_node(&arrays, at, number, n_values)
        arrays.right[stack[top].parent] = number  # a right child comes later, and so stands
        arrays.right[number] = NO_CHILD
        stack[top] = Numbered(<TreeNode*>(<size_t>at.children + node_size), number)
        stack[top + 1] = Numbered(at.children, number)
        top += 2 * (at.children != NULL) - 1
        if number % READ_BLOCK == 0:
            count_work(worker, READ_BLOCK * n_values)
    worker.scratch = mark
    return 0


cdef inline void write_node(
    Arrays* to, const TreeNode* node, Py_ssize_t i, Py_ssize_t n_values
) noexcept nogil:
    """All but the number of its right child."""
    cdef Py_ssize_t k, is_split = node.children != NULL
    cdef const TreeNode* choices[2]
    choices[False], choices[True] = &NO_SPLIT, node
    cdef const TreeNode* split = choices[is_split]
    to.impurity[i], to.weight[i], to.n_samples[i] = node.impurity, node.weight, node.n_samples
    to.value[i * n_values] = value_of(node)[0]
    for k in range(1, n_values):
        to.value[i * n_values + k] = value_of(node)[k]
    to.left[i] = NO_CHILD + is_split * (i + 1 - NO_CHILD)
    to.feature[i], to.threshold[i] = split.feature, split.threshold
    to.missing_left[i], to.saw_missing[i] = split.missing_left, split.saw_missing
    to.gain_share[i], to.levels_left[i] = split.gain_share, split.levels_left
    if to.observed != NULL and not is_split:
        memcpy(to.observed + i * n_values, value_of(node) + n_values, n_values * sizeof(double))
    if to.offsets != NULL:
        to.offsets[i + 1] = to.offsets[i]
        if split.levels != NULL and split.levels[0]:
            memcpy(to.levels + to.offsets[i], split.levels + 1, split.levels[0] * sizeof(int32_t))
            to.offsets[i + 1] += split.levels[0]


cdef void share_out_counts(
    double* observed, const int32_t* right, const int32_t* n_samples, Py_ssize_t n_nodes,
    Py_ssize_t n_values,
) noexcept nogil:
    """From the leaves' counts of each class to every node's shares."""
    cdef Py_ssize_t node, k
    for node in range(n_nodes - 1, -1, -1):
        if right[node] != NO_CHILD:
            for k in range(n_values):
                observed[node * n_values + k] = (
                    observed[(node + 1) * n_values + k] + observed[right[node] * n_values + k]
                )
    for node in range(n_nodes):
        for k in range(n_values):
            observed[node * n_values + k] /= n_samples[node]
