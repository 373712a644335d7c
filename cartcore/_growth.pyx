"""Growing a subtree: choose a node's split, divide its rows, and go on with its children."""

from libc.stdint cimport int32_t

from cartcore._arena cimport Arena, borrow, give_back, take
from cartcore._buckets cimport partition_coded_rows
from cartcore._categories cimport record_subset
from cartcore._contest cimport (
    Contest,
    Cut,
    feature_of,
    is_heavier,
    open_contest,
    position_of,
    sends_missing_left,
    tolerance,
    winner_of,
)
from cartcore._draws cimport draw_features
from cartcore._filling cimport fill_table
from cartcore._frontier cimport Frontier, add_leaf, is_empty, open_frontier, take_best_leaf
from cartcore._groups cimport has_missing
from cartcore._linear cimport prepare_design
from cartcore._lists cimport (
    inherits_lists,
    partition_listed_rows,
    partition_lists,
    ready_lists,
    search_lists,
    threshold_in_list,
)
from cartcore._nodes cimport MISSING_RANK, MODEL, list_of, mix, record_size, right_child, value_of
from cartcore._remote cimport ask_partition
from cartcore._renumbering cimport close_up_codes, has_scattered_codes
from cartcore._screen cimport is_worth_screening, screen
from cartcore._summary cimport as_impurity, in_root_units, summarize, summarize_rest
from cartcore._sums cimport WEIGHT, has_classes
from cartcore._tables cimport can_subtract, drop_constants_by_table, subtract_table
from cartcore._workers cimport spend


cdef size_t node_size(const Problem* problem) noexcept nogil:
    return sizeof(Node) + (3 * problem.n_outputs + max(4, problem.width)) * sizeof(double)


cdef Node* new_node(Worker* worker, const Problem* problem, Record* record) except NULL nogil:
    cdef Node* node = <Node*>borrow(&worker.nodes, &worker.kept)
    node.record, node.lists, node.table, node.min_weight = record, NULL, NULL, 0
    node.centre = <double*>(node + 1)
    node.low = node.centre + problem.n_outputs
    node.high = node.low + problem.n_outputs
    node.sums = node.high + problem.n_outputs
    record.children, record.levels = NULL, NULL
    worker.n_nodes += 1
    return node


cdef inline void retire(Worker* worker, const Problem* problem, Node* node) noexcept nogil:
    cdef Py_ssize_t levels_done = max(0, problem.planned_depth - node.depth)
    if node.record.children != NULL:
        levels_done = min(levels_done, 1)
    worker.progress += node.n * levels_done
    drop_table(worker, node)
    give_back(&worker.nodes, node)


cdef inline bint keep_if_splittable(
    Worker* worker, const Problem* problem, Node* node
) noexcept nogil:
    if is_splittable(problem, node):
        return True
    retire(worker, problem, node)
    return False


cdef bint choose_split(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Write the node's best split into its record; or, if it has none worth taking, retire it."""
    cdef Contest contest
    cdef const int32_t* features
    cdef Py_ssize_t n_features
    cdef bint screened = is_worth_screening(problem, node)
    cdef bint draws = problem.max_features < problem.n_features  # from all, constant or not
    if screened and not draws:
        if node.table == NULL:
            fill_table(worker, problem, node, node.features, node.n_features)
        if problem.remote == NULL:
            drop_constants_by_table(worker, problem, node)
    cdef Arena mark = worker.scratch
    if screened:
        features = draw_features(worker, problem, node, &n_features)
        open_contest(&contest, &worker.scratch, node.loss, False)
        screened = screen(worker, &contest, problem, node, features, n_features)
    if not screened:
        worker.scratch = mark
        drop_table(worker, node)
        ready_lists(worker, problem, node)
        mark = worker.scratch
        if problem.family == MODEL:
            prepare_design(worker, problem, node)
        features = draw_features(worker, problem, node, &n_features)
        open_contest(&contest, &worker.scratch, node.loss, True)
        search_lists(worker, &contest, problem, node, features, n_features)

    cdef const Cut* cut = winner_of(&contest)
    cdef bint found = cut != NULL and gains_enough(problem, node, cut.gain)
    if found:
        record_split(worker, problem, node, cut)
    else:
        retire(worker, problem, node)
    worker.scratch = mark
    spend(worker, 256)
    return found


cdef inline bint gains_enough(const Problem* problem, const Node* node, double gain) noexcept nogil:
    return problem.min_decrease == 0 or problem.min_decrease <= as_impurity(
        problem, problem.root_scale, in_root_units(problem, node, gain + tolerance() * node.loss),
        problem.root_weight,
    )


cdef int record_split(
    Worker* worker, const Problem* problem, Node* node, const Cut* cut
) except -1 nogil:
    cdef Record* record = node.record
    cdef Py_ssize_t feature = feature_of(cut)
    record.feature, record.gain_share, record.levels_left = feature, 0, False
    if cut.gain > tolerance() * node.loss and problem.root_loss > 0:
        record.gain_share = in_root_units(problem, node, cut.gain) / problem.root_loss
    if problem.columns[feature].n_levels:
        return record_subset(worker, problem, node, feature, position_of(cut))
    record.missing_left = sends_missing_left(cut)
    node.cut = position_of(cut)
    if node.lists == NULL:
        record.threshold = cut.threshold
        node.saw_missing = has_missing(worker, problem, node, feature)
    else:
        record.threshold = threshold_in_list(problem, node, feature, node.cut)
        node.saw_missing = list_of(node, feature)[node.n - 1].rank == MISSING_RANK
    record.threshold += 0.0  # -0.0 and 0.0 are one value, whichever the rows showed first
    return 0


cdef Py_ssize_t divide(
    Worker* worker, const Problem* problem, Node* node, Node** children
) except -1 nogil:
    """Carry out the chosen split. List the children that may be split, the larger first."""
    cdef Record* record = node.record
    cdef Py_ssize_t n_left, n_kept = 0
    if node.lists != NULL:
        n_left = partition_listed_rows(worker, problem, node)
    elif problem.remote == NULL:
        n_left = partition_coded_rows(worker, problem, node)
    else:
        n_left = ask_partition(problem, node)
    record.children = <Record*>take(&worker.kept, 2 * record_size(problem))
    cdef Node* left = new_child(worker, problem, node, record.children, 0, n_left)
    cdef Node* right = new_child(
        worker, problem, node, right_child(problem, record), n_left, node.n - n_left
    )
    cdef Node* large = left if left.n >= right.n else right
    cdef Node* small = right if left.n >= right.n else left
    summarize(worker, problem, small)
    summarize_rest(worker, problem, large, node, small)
    if record.levels != NULL:
        worker.n_listed_levels += record.levels[0]
    if not node.saw_missing:
        record.missing_left = is_heavier(
            left.sums[WEIGHT] * (node.weight_scale / left.weight_scale),
            right.sums[WEIGHT] * (node.weight_scale / right.weight_scale),
        )
    if problem.monotonic != NULL:
        constrain_children(problem, node, left, right)

    if node.table != NULL and is_splittable(problem, large) and is_worth_screening(problem, large):
        if can_subtract(problem, node, small, large):
            fill_table(worker, problem, small, node.features, node.n_features)
            subtract_table(problem, node, small, large)
    cdef bint[2] wants_lists = [
        is_splittable(problem, left) and inherits_lists(problem, left),
        is_splittable(problem, right) and inherits_lists(problem, right),
    ]
    if keep_if_splittable(worker, problem, large):
        children[n_kept], n_kept = large, n_kept + 1
    if keep_if_splittable(worker, problem, small):
        children[n_kept], n_kept = small, n_kept + 1
    if node.lists != NULL:
        partition_lists(worker, problem, node, wants_lists[0], wants_lists[1])
    retire(worker, problem, node)
    return n_kept


cdef inline Node* new_child(
    Worker* worker, const Problem* problem, const Node* parent, Record* record, Py_ssize_t start,
    Py_ssize_t n,
) except NULL nogil:
    cdef Node* child = new_node(worker, problem, record)
    child.targets, child.codes, child.n = parent.targets, parent.codes, n
    child.rows = NULL if parent.rows == NULL else parent.rows + start
    child.place, child.depth = parent.place + start, parent.depth + 1
    child.features, child.n_features = parent.features, parent.n_features
    child.seed = mix(parent.seed, start > 0)
    if parent.lists != NULL:
        child.lists, child.list_stride = parent.lists + start, parent.list_stride
    child.scale, child.weight_scale = parent.scale, parent.weight_scale
    child.lower, child.upper = parent.lower, parent.upper
    return child


cdef void constrain_children(
    const Problem* problem, const Node* node, Node* left, Node* right
) noexcept nogil:
    """Keep each child's values on its own side of the middle between the two."""
    cdef Py_ssize_t k = has_classes(problem)
    cdef int sign = problem.monotonic[node.record.feature]
    cdef double middle = value_of(left.record)[k] / 2 + value_of(right.record)[k] / 2
    middle = min(max(middle, node.lower), node.upper)
    if sign > 0:
        left.upper = right.lower = middle
    elif sign < 0:
        left.lower = right.upper = middle
    clip_value(problem, left)
    clip_value(problem, right)


cdef inline void clip_value(const Problem* problem, Node* node) noexcept nogil:
    cdef double* value = value_of(node.record)
    cdef Py_ssize_t k = has_classes(problem)
    if not node.lower <= value[k] <= node.upper:
        value[k] = min(max(value[k], node.lower), node.upper)
        if k:
            value[0] = 1 - value[1]


cdef int grow_depth_first(Worker* worker, const Problem* problem, Node* top) except -1 nogil:
    """The smaller child goes first, so at most log2(n) nodes wait on the stack."""
    cdef Arena mark = worker.scratch
    cdef Node* children[2]
    cdef Node* node
    cdef Py_ssize_t i
    top.next, top.mark = NULL, mark
    while top != NULL:
        node, top = top, top.next
        worker.scratch = node.mark
        if is_worth_screening(problem, node) and has_scattered_codes(problem, node):
            close_up_codes(worker, problem, node)
        if choose_split(worker, problem, node):
            for i in range(divide(worker, problem, node, children)):
                children[i].next, children[i].mark = top, worker.scratch
                top = children[i]
    worker.scratch = mark
    return 0


cdef int grow_best_first(
    Worker* worker, const Problem* problem, Node* root, Py_ssize_t max_leaves
) except -1 nogil:
    """Always divide the leaf that gains the most; of those that are tied, the leftmost."""
    cdef Frontier frontier
    cdef Node* children[2]
    cdef Py_ssize_t i, _leaves, n_children = 1
    cdef Py_ssize_t most_tables = 4 + root.n * problem.n_features // 2 // max(
        1, worker.tables.item_size
    )
    open_frontier(&frontier, &worker.scratch, root.n)
    children[0] = root
    for _leaves in range(1, max_leaves):
        for i in range(n_children):
            if choose_split(worker, problem, children[i]):
                add_leaf(&frontier, children[i])
                if worker.tables.in_use > most_tables:
                    drop_table(worker, children[i])
        if is_empty(&frontier):
            break
        n_children = divide(worker, problem, take_best_leaf(&frontier, problem), children)
    return 0
