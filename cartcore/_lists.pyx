"""A node's rows as one sorted list per feature: sorted once, then partitioned down the subtree.

Where few features are drawn, each node makes its own lists, and a random cut orders them by side.
"""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memcpy

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._columns cimport read_values, value_at
from cartcore._contest cimport has_reached, merge_contests, midpoint, open_contest
from cartcore._criteria cimport Search, open_search, share_table
from cartcore._draws cimport draw_by_side, draw_in_list, sorts_each_node, varies
from cartcore._nodes cimport (
    Buckets,
    Draw,
    Entry,
    count_present,
    feature_at,
    goes_left,
    list_of,
    missing_bucket,
    origin_of,
)
from cartcore._partition cimport keep_side, partition
from cartcore._rating cimport best_conceivable_gain
from cartcore._renumbering cimport find_origins, renumber_rows
from cartcore._sorting cimport FEW, sort_codes, sort_few_values, sort_values
from cartcore._splitter cimport search_feature, search_features
from cartcore._workers cimport share_out, spend


cdef enum:
    READ_BLOCK = 1024  # rows whose features are all read while they are in cache
    CACHED_ROWS = 8192  # the targets of this many rows need no renumbering
    MIN_ROWS_TO_DROP_CONSTANTS = 64  # where no list shows them
    PARTS_PER_THREAD = 8

cdef struct Task:
    const Problem* problem
    const Node* node
    bint keep_left  # which children will use their lists
    bint keep_right

cdef struct SortTask:
    const Problem* problem
    const Node* node
    const int32_t* features
    const int32_t* origins  # of the node's rows in X; NULL if they are all of X

cdef struct SearchTask:
    Search search
    const double* shares
    const int32_t* features
    Py_ssize_t n_features


cdef int ready_lists(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Bring the node's lists up to date, and leave the constant ones out of its features.

    The scratch memory that this takes must last as long as the node's subtree grows.
    """
    if node.lists == NULL:
        renumber_rows(worker, problem, node)
        node.list_stride = node.n + 7 & ~7 | 8  # an odd number of cache lines spreads the lists
        node.lists = <Entry*>take(
            &worker.scratch, problem.n_features * node.list_stride * sizeof(Entry)
        )
        if not sorts_each_node(problem):
            sort_lists(worker, problem, node, node.features, node.n_features)
    elif node.targets.n > CACHED_ROWS and 256 <= node.n <= node.targets.n // 8:
        renumber_rows(worker, problem, node)
    elif node.n < MIN_ROWS_TO_DROP_CONSTANTS and not inherits_lists(problem, node):
        return 0

    cdef int32_t* varying = <int32_t*>take(&worker.scratch, node.n_features * sizeof(int32_t))
    cdef const Entry* entries
    cdef Py_ssize_t j, n_varying = 0
    for j in range(node.n_features):
        entries = list_of(node, node.features[j])
        varying[n_varying] = node.features[j]
        if sorts_each_node(problem):
            n_varying += varies(problem, node, node.features[j])
        else:
            n_varying += entries[0].rank != entries[node.n - 1].rank
    node.features, node.n_features = varying, n_varying
    return 0


cdef int sort_lists(
    Worker* worker, const Problem* problem, const Node* node, const int32_t* features,
    Py_ssize_t n_features,
) except -1 nogil:
    cdef SortTask task = SortTask(problem, node, features, find_origins(worker, node))
    return share_out(worker, sort_some, &task, n_features, 8 * node.n * n_features, 1)


cdef int sort_some(
    Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop
) except -1 nogil:
    cdef const SortTask* task = <SortTask*>context
    cdef const Node* node = task.node
    cdef const Buckets* buckets = task.problem.buckets if node.n > 4 * FEW else NULL
    cdef Py_ssize_t i, j, feature, n, start = 0
    cdef Entry* entries
    cdef Arena mark = worker.scratch
    cdef bint by_side = task.problem.random_cuts and sorts_each_node(task.problem)
    cdef double* values = take_doubles(&worker.scratch, node.n if by_side else 0)
    while start < node.n:
        n = min(READ_BLOCK, node.n - start)
        for j in range(first, stop):
            feature = task.features[j]
            if buckets == NULL or not buckets.lossless[feature]:
                read_values(
                    &task.problem.columns[feature], task.origins, start, n,
                    <double*>list_of(node, feature) + start,
                )
                spend(worker, n)
        start += n
    for j in range(first, stop):
        feature = task.features[j]
        entries = list_of(node, feature)
        if by_side:
            memcpy(values, entries, node.n * sizeof(double))
            draw_by_side(node, feature, values)
            continue
        if buckets == NULL or not buckets.lossless[feature]:
            sort_values(worker, <double*>entries, node.n, entries)
        else:
            sort_codes(
                worker, buckets.codes + feature, buckets.row_stride,
                missing_bucket(buckets, feature), task.origins, node.n, entries,
            )
        for i in range(node.n if node.n < node.targets.n else 0):
            entries[i].row = node.rows[entries[i].row]
    worker.scratch = mark
    return 0


cdef int search_lists(
    Worker* worker, Contest* contest, const Problem* problem, Node* node,
    const int32_t* features, Py_ssize_t n_features,
) except -1 nogil:
    cdef SearchTask task
    cdef Py_ssize_t j
    if problem.random_cuts:
        node.draws = <Draw*>take(&worker.scratch, problem.n_features * sizeof(Draw))
    open_search(&task.search, worker, contest, problem, node, node.targets, node.rows, node.n)
    task.shares = share_table(&task.search, 0, node.n)
    task.features, task.n_features = features, n_features
    if sorts_on_demand(problem, node):
        return search_on_demand(&task)
    if sorts_each_node(problem):
        sort_lists(worker, problem, node, features, n_features)
    elif problem.random_cuts:
        for j in range(n_features):
            draw_in_list(problem, node, features[j])
    return share_out(worker, search_some, &task, n_features, node.n * n_features, PARTS_PER_THREAD)


cdef int search_on_demand(const SearchTask* task) except -1 nogil:
    """Sort a tiny node's lists one by one, until one of them holds a split that none can beat."""
    cdef const Search* search = &task.search
    cdef const Node* node = search.node
    cdef double[FEW] values
    cdef int32_t[FEW] origins
    cdef double goal = 0 if node.n == 2 else best_conceivable_gain(search, task.shares)
    cdef Py_ssize_t i, j, feature
    cdef Entry* entries
    for i in range(node.n):
        origins[i] = origin_of(node.targets, node.rows[i])
    for j in range(task.n_features):
        feature = task.features[j]
        for i in range(node.n):
            values[i] = value_at(&search.problem.columns[feature], origins[i])
        entries = list_of(node, feature)
        if search.problem.random_cuts:
            draw_by_side(node, feature, values)
        else:
            sort_few_values(values, node.rows, node.n, entries)
        if entries[0].rank != entries[node.n - 1].rank:
            search_feature(search, task.shares, feature)
            if has_reached(search.contest, goal):
                break
    return 0


cdef int search_some(
    Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop
) except -1 nogil:
    cdef const SearchTask* task = <SearchTask*>context
    if stop - first == task.n_features:
        return search_features(&task.search, task.shares, task.features, task.n_features)
    cdef Arena mark = worker.scratch
    cdef Search search = task.search
    cdef Contest contest
    open_contest(&contest, &worker.scratch, search.node.loss, True)
    search.worker, search.contest = worker, &contest
    search_features(&search, task.shares, task.features + first, stop - first)
    merge_contests(task.search.contest, &contest)
    worker.scratch = mark
    return 0


cdef double threshold_in_list(
    const Problem* problem, const Node* node, Py_ssize_t feature, Py_ssize_t position
) noexcept nogil:
    """The threshold that sends the first `position` rows of a feature's list left."""
    cdef const Entry* entries = list_of(node, feature)
    cdef double threshold = INFINITY
    if problem.random_cuts:
        threshold = node.draws[feature].threshold
    elif position < count_present(entries, node.n):
        threshold = midpoint(
            feature_at(problem, node.targets, feature, entries[position - 1].row),
            feature_at(problem, node.targets, feature, entries[position].row),
        )
    return threshold


cdef Py_ssize_t partition_listed_rows(
    Worker* worker, const Problem* problem, Node* node
) except -1 nogil:
    """Mark each row's side of the recorded split, put the left rows first, and count those."""
    cdef Py_ssize_t i, feature = node.record.feature, n = node.n
    cdef const Entry* entries = list_of(node, feature)
    cdef uint8_t* goes_right = node.targets.goes_right
    cdef Py_ssize_t n_present = count_present(entries, n)
    cdef bint right = False
    if node.record.levels == NULL:
        for i in range(n_present):
            goes_right[entries[i].row] = i >= node.cut
    else:
        for i in range(n_present):
            if i == 0 or entries[i].rank != entries[i - 1].rank:
                right = not goes_left(
                    node.record, feature_at(problem, node.targets, feature, entries[i].row)
                )
            goes_right[entries[i].row] = right
    for i in range(n_present, n):
        goes_right[entries[i].row] = not node.record.missing_left

    cdef Arena mark = worker.scratch
    cdef Py_ssize_t n_left = partition(
        node.rows, n, goes_right, <int32_t*>take(&worker.scratch, 4 * n)
    )
    worker.scratch = mark
    return n_left


cdef int partition_lists(
    Worker* worker, const Problem* problem, const Node* node, bint keep_left, bint keep_right
) except -1 nogil:
    """Give the children that will use them their parts of the lists, by the marked sides."""
    cdef Task task = Task(problem, node, keep_left, keep_right)
    if not (keep_left or keep_right):
        return 0
    return share_out(
        worker, partition_some, &task, node.n_features, node.n * node.n_features, PARTS_PER_THREAD
    )


cdef int partition_some(
    Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop
) except -1 nogil:
    cdef const Task* task = <Task*>context
    cdef Node node = task.node[0]
    cdef const uint8_t* goes_right = node.targets.goes_right
    cdef bint keep_left = task.keep_left, keep_right = task.keep_right
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t j, n = node.n
    cdef uint64_t* spare = <uint64_t*>take(&worker.scratch, n * sizeof(Entry))
    cdef Entry* entries
    for j in range(first, stop):
        entries = list_of(&node, node.features[j])
        if keep_left and keep_right:
            partition(<uint64_t*>entries, n, goes_right, spare)
        elif keep_left:
            keep_side(<uint64_t*>entries, 1, n, goes_right)
        else:
            keep_side(<uint64_t*>entries + n - 1, -1, n, goes_right)
    worker.scratch = mark
    return spend(worker, n * (stop - first))
