"""A node's rows in the order of each feature: sorted once and partitioned down the subtree.

Features that are counted are left out until the nodes are small, and all are if a node draws only
a few. A node that then needs one in order sorts it on demand.
"""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy

from cartcore._core.arena cimport Arena, take, take_ints
from cartcore._core.compiler cimport took
from cartcore._core.node cimport (
    Increment, Rows, RowStore, TreeNode, bins_of, count_present, goes_left, list_features,
    presorted_entries,
)
from cartcore._core.partition cimport partition
from cartcore._core.pool cimport Part, count_work, parallel_for, plan_parts
from cartcore._core.sort cimport MAX_KEY, sort_keys, sort_values
from cartcore._core.tuning cimport (
    CACHED_ROWS, MAX_ROWS_TO_PRESORT_ALL, READ_BLOCK, SORTED_ROWS_APART,
)
from cartcore._data.dataset cimport (
    DatasetView, FeatureBins, has_exact_bins, is_sparse, ranks_of, read_feature, read_node_feature,
    renumber_rows,
)
from cartcore._search.fit cimport draws_features, is_countable, is_wide, presorts
from cartcore._search.stored_values cimport mark_sides


cdef struct FeatureLoop:
    const Fit* fit
    const Node* node
    const int32_t* features


cdef int prepare_rows(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Make a node ready to be searched by its rows.

    The scratch memory that this takes must last as long as the node's subtree grows.
    """
    cdef Py_ssize_t n = node.rows.n, n_all = node.rows.store.n
    cdef bint is_scattered = n_all > CACHED_ROWS and n * SORTED_ROWS_APART <= n_all
    if not node.is_by_rows or (is_scattered and not is_wide(fit)):
        move_to_own_store(worker, fit, node)
    if node.presorted.entries != NULL:
        if not (node.presorted.n_left_out and presorts_all(fit, node)):
            return 0
    if presorts(fit) and n > 2:
        presort(worker, fit, node)
    return 0


cdef int move_to_own_store(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    cdef Rows old = node.rows
    cdef RowStore* store
    if old.n < old.store.n and not is_wide(fit):
        renumber_rows(worker, fit.dataset, &node.rows, fit.objective.n_outputs, False)
        store = <RowStore*>node.rows.store
    else:
        node.rows.store = store = <RowStore*>take(&worker.scratch, sizeof(RowStore))
        store[0] = old.store[0]
    store.increments = <Increment*>take(&worker.scratch, store.n * sizeof(Increment))
    store.goes_right = <uint8_t*>take(&worker.scratch, store.n)
    node.is_by_rows = True
    if node.presorted.entries == NULL:
        return 0

    cdef const int32_t* features = list_features(&worker.scratch, &node.varying)
    cdef int32_t* new_numbers = take_ints(&worker.scratch, old.store.n)
    cdef Entry* entries
    cdef Py_ssize_t i, j
    took("presorted rows renumbered")
    for i in range(old.n):
        new_numbers[old.numbers[i]] = i
    for j in range(node.varying.n):
        entries = varying_entries(node, features[j])
        if entries != NULL:
            for i in range(old.n):
                entries[i].row = new_numbers[entries[i].row]
    return 0


cdef inline Entry* varying_entries(const Node* node, Py_ssize_t feature) noexcept nogil:
    """NULL also for a constant feature. Its entries are left as they lie, and stay constant."""
    cdef Entry* entries = presorted_entries(node, feature)
    if entries == NULL or entries[0].rank == entries[node.rows.n - 1].rank:
        return NULL
    return entries


cdef inline bint presorts_all(const Fit* fit, const Node* node) noexcept nogil:
    """Whether counting has lost its advantage."""
    return node.rows.n <= MAX_ROWS_TO_PRESORT_ALL and not draws_features(fit)


cdef int presort(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Features that the node has in order already are only copied."""
    cdef Node before = node[0]
    cdef const Entry* known
    cdef int32_t* features = list_features(&worker.scratch, &node.varying)
    cdef int32_t* columns = take_ints(&worker.scratch, fit.dataset.n_features)
    cdef Py_ssize_t j, feature, n = 0
    for j in range(node.varying.n):
        feature = features[j]
        columns[feature] = -1
        if presorts_all(fit, node) or not (
            is_countable(fit, feature) and fit.dataset.feature_bins[feature].is_few_valued
        ):
            features[n], columns[feature], n = feature, n, n + 1
    # An odd number of cache lines apart, the features' entries do not evict one another.
    node.presorted.stride = 8 * ((node.rows.n + 7) // 8 | 1)
    node.presorted.columns, node.presorted.n_features = columns, n
    node.presorted.n_left_out = node.varying.n - n
    node.presorted.entries = <Entry*>take(
        &worker.scratch, n * node.presorted.stride * sizeof(Entry)
    )
    n = 0
    for j in range(node.presorted.n_features):
        feature, known = features[j], presorted_entries(&before, features[j])
        if known == NULL:
            features[n], n = feature, n + 1
        else:
            memcpy(presorted_entries(node, feature), known, node.rows.n * sizeof(Entry))
    cdef FeatureLoop task = FeatureLoop(fit, node, features)
    return parallel_for(worker, sort_features, &task, n, plan_parts(worker, n, 8 * node.rows.n * n))


cdef int sort_features(Worker* worker, void* context, Part part) except -1 nogil:
    """Each feature's values are first read into the memory of its entries."""
    cdef const FeatureLoop* task = <FeatureLoop*>context
    cdef const DatasetView* dataset = task.fit.dataset
    cdef const Node* node = task.node
    cdef Py_ssize_t j, feature, start = 0
    cdef Rows block
    cdef Entry* entries
    while start < node.rows.n:
        block = Rows(
            node.rows.store, node.rows.numbers + start, min(READ_BLOCK, node.rows.n - start)
        )
        for j in range(part.start, part.stop):
            feature = task.features[j]
            if not has_keys(dataset, feature):
                read_feature(
                    dataset, &block, feature, <double*>presorted_entries(node, feature) + start
                )
                count_work(worker, block.n)
        start += block.n
    for j in range(part.start, part.stop):
        feature, entries = task.features[j], presorted_entries(node, task.features[j])
        if has_keys(dataset, feature):
            sort_by_keys(worker, dataset, &node.rows, feature, entries)
        else:
            sort_values(worker, <double*>entries, node.rows.numbers, node.rows.n, entries)
    return 0


cdef inline bint has_keys(const DatasetView* dataset, Py_ssize_t feature) noexcept nogil:
    """Whether exact bins or ranks stand for the feature's values."""
    return dataset.ranks != NULL or has_exact_bins(dataset, feature)


cdef inline int sort_by_keys(
    Worker* worker, const DatasetView* dataset, const Rows* rows, Py_ssize_t feature, Entry* entries
) except -1 nogil:
    cdef Arena mark = worker.scratch
    cdef int32_t* keys = take_ints(&worker.scratch, rows.n)
    cdef const FeatureBins* described = &dataset.feature_bins[feature]
    cdef const int32_t* numbers = rows.numbers
    cdef const int32_t* ranks
    cdef const uint8_t* bins
    cdef int32_t bin, missing = described.missing
    cdef Py_ssize_t i
    if described.is_exact:
        bins = bins_of(rows.store, feature)
        for i in range(rows.n):
            bin = bins[numbers[i]]
            keys[i] = MAX_KEY if bin == missing else bin
    else:
        ranks = ranks_of(dataset, rows.store, feature)
        for i in range(rows.n):
            keys[i] = ranks[numbers[i]]
    sort_keys(worker, keys, numbers, rows.n, entries)
    worker.scratch = mark
    return 0


cdef const Entry* sorted_entries(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature
) except NULL nogil:
    """The feature's presorted entries, or else new ones in scratch memory."""
    cdef Entry* entries = presorted_entries(node, feature)
    if entries != NULL:
        return entries
    entries = <Entry*>take(&worker.scratch, 2 * node.rows.n * sizeof(Entry))
    cdef double* values = <double*>(entries + node.rows.n)
    if has_keys(fit.dataset, feature):
        took("keys sorted on demand")
        sort_by_keys(worker, fit.dataset, &node.rows, feature, entries)
    else:
        took("values sorted on demand")
        read_node_feature(fit.dataset, node, feature, values)
        sort_values(worker, values, node.rows.numbers, node.rows.n, entries)
    return entries


cdef Py_ssize_t partition_rows(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Mark each row's side of the node's split, put the left rows first, and count those."""
    cdef Arena mark = worker.scratch
    cdef TreeNode split = node.tree_node[0]
    cdef Py_ssize_t i, n_present, n = node.rows.n, n_left = node.n_left
    cdef const Entry* entries = presorted_entries(node, split.feature)
    cdef uint8_t* goes_right = node.rows.store.goes_right
    cdef int32_t* rows = node.rows.numbers
    cdef double* values = <double*>take(&worker.scratch, n * sizeof(double))
    if entries != NULL and split.levels == NULL:
        n_present = count_present(entries, n)
        for i in range(n_present):
            goes_right[entries[i].row] = i >= n_left
        for i in range(n_present, n):
            goes_right[entries[i].row] = not split.missing_left
    elif is_sparse(fit.dataset):
        mark_sides(worker, fit, node)
    else:
        read_feature(fit.dataset, &node.rows, split.feature, values)
        if split.levels == NULL and not split.saw_missing:
            for i in range(n):
                goes_right[rows[i]] = values[i] > split.threshold
        else:
            for i in range(n):
                goes_right[rows[i]] = not goes_left(&split, values[i])
    n_left = partition(rows, n, goes_right, <int32_t*>values)
    count_work(worker, n)
    worker.scratch = mark
    return n_left


cdef int hand_down_presorted(
    Worker* worker, const Node* node, Node* left, Node* right
) except -1 nogil:
    """Give each child its part of the entries, by the rows' marked sides."""
    left.presorted = right.presorted = node.presorted
    right.presorted.entries += left.rows.n
    if node.presorted.n_features == 0:
        return 0
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t n = node.varying.n
    cdef FeatureLoop task = FeatureLoop(NULL, node, list_features(&worker.scratch, &node.varying))
    parallel_for(worker, partition_features, &task, n, plan_parts(worker, n, node.rows.n * n))
    worker.scratch = mark
    return 0


cdef int partition_features(Worker* worker, void* context, Part part) except -1 nogil:
    cdef FeatureLoop task = (<FeatureLoop*>context)[0]
    cdef const uint8_t* goes_right = task.node.rows.store.goes_right
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t j, n = task.node.rows.n
    cdef uint64_t* spare = <uint64_t*>take(&worker.scratch, n * sizeof(Entry))
    cdef uint64_t* entries
    for j in range(part.start, part.stop):
        entries = <uint64_t*>varying_entries(task.node, task.features[j])
        if entries != NULL:
            partition(entries, n, goes_right, spare)
    worker.scratch = mark
    return count_work(worker, n * (part.stop - part.start))
