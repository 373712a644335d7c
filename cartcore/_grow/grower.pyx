"""The orders of growth: depth first, on several threads, and best first."""

from cartcore._core.arena cimport Arena, FreeList, take, take_zeros
from cartcore._core.best_split cimport tie_tolerance
from cartcore._core.compiler cimport took
from cartcore._core.pool cimport Part, finish_all_tasks, submit
from cartcore._core.tuning cimport (
    CACHED_BIN_BYTES, MIN_DEPTHS_TO_RENUMBER, SCREENED_ROWS_APART, SUBTREES_PER_THREAD,
)
from cartcore._data.dataset cimport renumber_rows
from cartcore._grow.splitting cimport choose_split, in_root_units, is_small, retire, split_node
from cartcore._grow.subtrees cimport grow_if_small
from cartcore._search.fit cimport is_wide
from cartcore._search.histogram cimport drop_histogram
from cartcore._search.screen cimport is_worth_screening


cdef struct Subtree:
    const Fit* fit
    Node* top
    Py_ssize_t most_rows  # of a subtree that one thread grows alone

# The leaves that wait in best-first growth: a tournament over their seats from left to right.
# It finds the leftmost of those tied for best in log n steps, however many are tied.
cdef struct Frontier:
    Py_ssize_t size
    Node** best  # best[i] is the better of best[2i] and best[2i + 1]; NULL if there is none


cdef int grow_depth_first(Worker* worker, const Fit* fit, Node* top) except -1 nogil:
    """The smaller child goes first, so at most log2(n) nodes wait on the stack."""
    cdef Arena mark = worker.scratch
    cdef Node* children[2]
    cdef Node* node
    cdef Py_ssize_t i
    top.next, top.mark = NULL, mark
    while top != NULL:
        node, top = top, top.next
        worker.scratch = node.mark
        if grow_if_small(worker, fit, node):
            continue
        if not node.is_by_rows and has_scattered_bins(fit, node):
            took("screened rows renumbered")
            renumber_rows(worker, fit.dataset, &node.rows, fit.objective.n_outputs, True)
        if choose_split(worker, fit, node):
            for i in range(split_node(worker, fit, node, children)):
                children[i].next, children[i].mark = top, worker.scratch
                top = children[i]
    worker.scratch = mark
    return 0


cdef inline bint has_scattered_bins(const Fit* fit, const Node* node) noexcept nogil:
    """Whether each pass over the screened node wastes most of the cache lines that it waits for."""
    cdef Py_ssize_t n_all = node.rows.store.n, n_features = fit.dataset.n_features
    return (
        node.rows.n * SCREENED_ROWS_APART <= n_all and not is_wide(fit)
        and node.depth + MIN_DEPTHS_TO_RENUMBER <= fit.limits.max_depth
        and n_all * (n_features + 8) > CACHED_BIN_BYTES and is_worth_screening(fit, node)
    )


cdef int grow_on_threads(Worker* worker, const Fit* fit, Node* root) except -1 nogil:
    """Each small subtree is a task. So is each large node, whose long loops idle threads join."""
    cdef Py_ssize_t n_subtrees = worker.queue.n_threads * SUBTREES_PER_THREAD
    submit_subtree(worker, Subtree(fit, root, root.rows.n // n_subtrees))
    return finish_all_tasks(worker)


cdef int submit_subtree(Worker* worker, Subtree subtree) except -1 nogil:
    """The largest go first, so that the threads finish together."""
    cdef Subtree* kept = <Subtree*>take(&worker.kept, sizeof(Subtree))
    kept[0] = subtree
    return submit(worker, grow_subtree, kept, subtree.top.rows.n)


cdef int grow_subtree(Worker* worker, void* context, Part _part) except -1 nogil:
    cdef Subtree subtree = (<Subtree*>context)[0]
    cdef Node* node = subtree.top
    cdef Node* children[2]
    cdef Py_ssize_t n_children
    while node.rows.n > subtree.most_rows and not is_small(subtree.fit, node):
        if not choose_split(worker, subtree.fit, node):
            return 0
        n_children = split_node(worker, subtree.fit, node, children)
        if n_children == 0:
            return 0
        if n_children == 2:
            submit_subtree(worker, Subtree(subtree.fit, children[1], subtree.most_rows))
        node = children[0]
    return grow_depth_first(worker, subtree.fit, node)


cdef int grow_best_first(
    Worker* worker, const Fit* fit, Node* root, Py_ssize_t max_leaves
) except -1 nogil:
    """Always split the leaf that gains the most; of those that are tied, the leftmost."""
    cdef Frontier frontier = Frontier(1, NULL)
    cdef Node* children[2]
    cdef Py_ssize_t i, _n_leaves, n_children = 1
    cdef const FreeList* histograms
    cdef size_t spare_bytes = root.rows.n * fit.dataset.n_features // 2  # for waiting histograms
    # A leaf that can split has two rows or more, so first_row // 2 gives each its own seat.
    while 2 * frontier.size < root.rows.n:
        frontier.size *= 2
    frontier.best = <Node**>take_zeros(&worker.scratch, 2 * frontier.size * sizeof(Node*))
    children[0] = root
    for _n_leaves in range(1, max_leaves):
        for i in range(n_children):
            if choose_split(worker, fit, children[i]):
                put_in_frontier(&frontier, children[i].first_row // 2, children[i])
                histograms = &worker.histograms[children[i].slice_bits]
                if max(histograms.n_in_use - 4, 0) * histograms.item_size > spare_bytes:
                    drop_histogram(worker, children[i])
        n_children = 0
        if frontier.best[1] == NULL:
            break
        n_children = split_node(worker, fit, take_best_leaf(&frontier, fit), children)
    for i in range(n_children):
        retire(worker, fit, children[i])
    while frontier.best[1] != NULL:
        retire(worker, fit, take_best_leaf(&frontier, fit))
    return 0


cdef inline double priority(const Node* node) noexcept nogil:
    return -1 if node == NULL else node.tree_node.gain_share


cdef inline void put_in_frontier(Frontier* frontier, Py_ssize_t seat, Node* node) noexcept nogil:
    cdef Node** best = frontier.best
    cdef Py_ssize_t at = frontier.size + seat
    best[at] = node
    while at > 1:
        at //= 2
        best[at] = best[2 * at + (priority(best[2 * at + 1]) > priority(best[2 * at]))]


cdef inline Node* take_best_leaf(Frontier* frontier, const Fit* fit) noexcept nogil:
    cdef Node* node = frontier.best[1]
    cdef double least = priority(node)
    cdef Py_ssize_t at = 1
    if least > 0:
        least -= tie_tolerance() * in_root_units(fit, node, node.stats.loss) / fit.root.loss
    while at < frontier.size:
        at = 2 * at + (priority(frontier.best[2 * at]) < least)
    node = frontier.best[at]
    put_in_frontier(frontier, at - frontier.size, NULL)
    return node
