# The leaves that wait in best-first growth: a tournament over their places from left to right,
# which finds the leftmost of those tied for best in log n steps, however many are tied.

from libc.string cimport memset

from cartcore._arena cimport Arena, take
from cartcore._contest cimport tolerance
from cartcore._nodes cimport Node, Problem
from cartcore._summary cimport in_root_units


cdef struct Frontier:
    Py_ssize_t size
    Node** best  # best[i] is the better of best[2i] and best[2i + 1]; NULL if there is none


cdef inline int open_frontier(Frontier* frontier, Arena* arena, Py_ssize_t n_rows) except -1 nogil:
    frontier.size = 1
    while 2 * frontier.size < n_rows:  # a leaf that can split has two rows, so place / 2 is its own
        frontier.size *= 2
    frontier.best = <Node**>take(arena, 2 * frontier.size * sizeof(Node*))
    memset(frontier.best, 0, 2 * frontier.size * sizeof(Node*))
    return 0


cdef inline bint is_empty(const Frontier* frontier) noexcept nogil:
    return frontier.best[1] == NULL


cdef inline double priority(const Node* node) noexcept nogil:
    return -1 if node == NULL else node.record.gain_share


cdef inline void replay(Frontier* frontier, Py_ssize_t at, Node* node) noexcept nogil:
    cdef Node** best = frontier.best
    best[at] = node
    while at > 1:
        at //= 2
        best[at] = best[2 * at + (priority(best[2 * at + 1]) > priority(best[2 * at]))]


cdef inline void add_leaf(Frontier* frontier, Node* node) noexcept nogil:
    replay(frontier, frontier.size + node.place // 2, node)


cdef inline Node* take_best_leaf(Frontier* frontier, const Problem* problem) noexcept nogil:
    cdef Node* node = frontier.best[1]
    cdef double bar = priority(node)
    cdef Py_ssize_t at = 1
    if bar > 0:
        bar -= tolerance() * in_root_units(problem, node, node.loss) / problem.root_loss
    while at < frontier.size:
        at = 2 * at + (priority(frontier.best[2 * at]) < bar)
    node = frontier.best[at]
    replay(frontier, at, NULL)
    return node
