# The list of stored values that each node of a sparse fit is searched by.
#
# As a rule it holds the node's own, and each split partitions it. In a wide fit a node reads few of
# them. So it keeps an ancestor's list, picks out its own rows as it reads, and makes a list of its
# own only once those have become rare.

from libc.stdint cimport int8_t, int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._core.arena cimport Arena, take, take_doubles, take_zeros
from cartcore._core.compiler cimport took
from cartcore._core.node cimport (
    Entry, FeatureSet, Node, Rows, StoredValues, TreeNode, add_feature, count_words, goes_left,
    has_feature,
)
from cartcore._core.partition cimport partition
from cartcore._core.pool cimport Worker, count_work
from cartcore._core.sort cimport sort_values
from cartcore._core.tuning cimport STORED_VALUES_APART
from cartcore._data.dataset cimport SparseColumns, stored_values_of
from cartcore._search.fit cimport Fit, is_wide


cdef inline int list_stored_values(
    Worker* worker, const Fit* fit, Node* root, const uint8_t* is_in, const int8_t* is_name
) except -1 nogil:
    """Either mask may be NULL."""
    cdef const SparseColumns* sparse = &fit.dataset.sparse
    root.stored = StoredValues(<Entry*>sparse.entries, sparse.n)
    if is_wide(fit):
        return 0
    cdef Entry* entries = <Entry*>take(&worker.kept, sparse.n * sizeof(Entry))
    cdef Py_ssize_t i, n = 0
    for i in range(sparse.n):
        entries[n] = sparse.entries[i]
        if is_name == NULL or not is_name[sparse.features[sparse.entries[i].rank]]:
            n += 1 if is_in == NULL else is_in[sparse.entries[i].row]
    root.stored = StoredValues(entries, n)
    return 0


cdef inline int hand_down_stored_values(
    Worker* worker, const Fit* fit, const Node* node, Node* left, Node* right
) except -1 nogil:
    """By the rows' marked sides."""
    left.stored = right.stored = node.stored
    if is_wide(fit):
        return 0
    cdef Arena mark = worker.scratch
    cdef uint64_t* spare = <uint64_t*>take(&worker.scratch, node.stored.n * sizeof(Entry))
    left.stored.n = partition(
        <uint64_t*>node.stored.entries, node.stored.n, node.rows.store.goes_right, spare
    )
    right.stored = StoredValues(left.stored.entries + left.stored.n, node.stored.n - left.stored.n)
    worker.scratch = mark
    return 0


cdef inline bint is_worth_narrowing(const Fit* fit, const Node* node, double n_own) noexcept nogil:
    """A node deals features until it has enough that vary, so it reads that share of the list.

    It has no more that vary than values of its own. A few of its descendants will read as much.
    """
    cdef double n_readers = min(fit.limits.max_depth - node.depth, 8)
    cdef double n_read = n_readers * fit.limits.max_features * node.stored.n
    return 4 * n_own < node.stored.n and (
        STORED_VALUES_APART * n_own * min(n_own, node.varying.n) < n_read
    )


cdef inline int narrow_stored_values(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """The scratch memory that this takes must last as long as the node's subtree grows."""
    cdef const SparseColumns* sparse = &fit.dataset.sparse
    cdef const int32_t* starts = sparse.row_starts
    cdef Py_ssize_t i, at, row, n = 0
    if not is_wide(fit):
        return 0
    for i in range(node.rows.n):
        n += starts[node.rows.numbers[i] + 1] - starts[node.rows.numbers[i]]
        if not is_worth_narrowing(fit, node, n):
            return 0
    took("stored values narrowed")
    cdef Entry* entries = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef Arena mark = worker.scratch
    cdef double* places = take_doubles(&worker.scratch, n)
    n = 0
    for i in range(node.rows.n):
        row = node.rows.numbers[i]
        for at in range(starts[row], starts[row + 1]):
            places[n], n = sparse.places[at], n + 1
    sort_values(worker, places, NULL, n, entries)
    for i in range(n):
        entries[i] = sparse.entries[<Py_ssize_t>places[entries[i].row]]
    node.stored = StoredValues(entries, n)
    drop_unstored_features(worker, fit, node)
    worker.scratch = mark
    return count_work(worker, 8 * n)


cdef inline int drop_unstored_features(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    cdef size_t size = count_words(fit.dataset.n_features) * sizeof(uint64_t)
    cdef FeatureSet before = FeatureSet(<uint64_t*>take(&worker.scratch, size), node.varying.n)
    cdef Py_ssize_t i, feature, last = -1
    memcpy(before.bits, node.varying.bits, size)
    memset(node.varying.bits, 0, size)
    node.varying.n = 0
    for i in range(node.stored.n):
        feature = fit.dataset.sparse.features[node.stored.entries[i].rank]
        if feature != last and has_feature(&before, feature):
            add_feature(&node.varying, feature)
        last = feature
    return 0


cdef inline int mark_rows(Worker* worker, const Rows* rows, bint is_marked) except -1 nogil:
    if worker.marks == NULL:
        worker.marks = <uint8_t*>take_zeros(&worker.kept, rows.store.n)
    set_at_rows(worker.marks, rows[0], is_marked)
    return 0


cdef inline StoredValues marked_values(
    const Worker* worker, StoredValues stored, Entry* room
) noexcept nogil:
    """Those of the marked rows. May write one entry too many."""
    cdef const uint8_t* marks = worker.marks
    cdef Py_ssize_t i, n = 0
    for i in range(stored.n):
        room[n] = stored.entries[i]
        n += marks[stored.entries[i].row]
    return StoredValues(room, n)


cdef inline int mark_sides(Worker* worker, const Fit* fit, const Node* node) except -1 nogil:
    """Write each row's side of the node's split."""
    cdef const SparseColumns* sparse = &fit.dataset.sparse
    cdef const TreeNode* split = node.tree_node
    cdef Entry* room = <Entry*>take(&worker.scratch, (node.rows.n + 1) * sizeof(Entry))
    mark_rows(worker, &node.rows, True)
    cdef StoredValues own = stored_values_of(sparse, node, split.feature)
    own = marked_values(worker, own, room)
    mark_rows(worker, &node.rows, False)
    cdef uint8_t* goes_right = node.rows.store.goes_right
    cdef Py_ssize_t i
    set_at_rows(goes_right, node.rows, not goes_left(split, 0))
    for i in range(own.n):
        goes_right[own.entries[i].row] = not goes_left(split, sparse.values[own.entries[i].rank])
    return 0


cdef inline void set_at_rows(uint8_t* by_row, Rows rows, uint8_t value) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(rows.n):
        by_row[rows.numbers[i]] = value
