"""The loops of cost-complexity pruning: the order in which splits collapse.

Nodes are in preorder, so `right` (each node's right child, -1 at a leaf) is a tree's whole shape:
a left child is node + 1, counting down visits children first, and counting up visits parents first.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport INFINITY, fmax, fmin
from libc.stdint cimport int32_t

cdef enum:
    NONE = -1


# A link is a split together with the splits under it that collapse when it does.
cdef struct Link:
    double strength  # gain per split: the alpha at which the link collapses
    double gain
    int32_t splits
    int32_t first, second  # its children in a skew heap, strongest on top


cdef inline int32_t merge_heaps(Link* links, int32_t one, int32_t other) noexcept nogil:
    cdef int32_t top
    cdef int32_t* slot = &top
    cdef Link* link
    while one != NONE and other != NONE:
        if links[one].strength < links[other].strength:
            one, other = other, one
        slot[0] = one
        link = &links[one]
        one = link.second
        link.second = link.first  # swapping sides at each step keeps merges at log n, amortised
        slot = &link.first
    slot[0] = other if one == NONE else one
    return top


def find_links(
    const int32_t[::1] right, const double[::1] gain, const double[::1] loss, double tolerance,
    int32_t[::1] heads, double[::1] strength, double[::1] slack,
):
    """List each link's top node, its strength, and how far rounding may have moved that.

    The outputs need room for every split. Returns the number of links.
    """
    # A subtree with s splits, the first of them numbered n in preorder, owns links[n:n + s].
    cdef int32_t n_splits = right.shape[0] // 2, split = n_splits, count = 0, node, heap, below
    cdef Link* links = <Link*>PyMem_Malloc((n_splits + 1) * sizeof(Link))
    cdef Link* link
    if links == NULL:
        raise MemoryError
    with nogil:
        for node in range(right.shape[0] - 1, -1, -1):
            if right[node] == NONE:
                continue
            split -= 1
            heads[split] = node
            link = &links[split]
            link[0] = Link(gain[node], gain[node], 1, NONE, NONE)
            heap = merge_heaps(
                links,
                NONE if right[node + 1] == NONE else split + 1,
                NONE if right[right[node]] == NONE else split + (right[node] - node) // 2,
            )
            # A stronger link below cannot outlast this one, so it joins it.
            while heap != NONE and links[heap].strength >= link.strength:
                below = heap
                heap = merge_heaps(links, links[below].first, links[below].second)
                link.gain += links[below].gain
                link.splits += links[below].splits
                link.strength = link.gain / link.splits
                links[below].splits = 0
            link.first = heap  # all weaker, so each split tops the heap of its own subtree

        for split in range(n_splits):
            link = &links[split]
            if link.splits:
                heads[count] = heads[split]
                strength[count] = link.strength
                slack[count] = tolerance * fmax(loss[heads[split]], link.gain) / link.splits
                count += 1
    PyMem_Free(links)
    return count


def number_steps(const double[::1] strength, const double[::1] slack, int32_t[::1] steps):
    """Give ascending links one step while their ranges share a point. Step 0 is alpha = 0."""
    cdef Py_ssize_t link
    cdef int32_t step = 0
    cdef double ceiling = 0
    with nogil:
        for link in range(strength.shape[0]):
            if strength[link] - slack[link] > ceiling:
                step += 1
                ceiling = INFINITY
            ceiling = fmin(ceiling, strength[link] + slack[link])
            steps[link] = step


def cap_by_ancestors(const int32_t[::1] right, int32_t[::1] values):
    """Lower each node's value to the least on its path from the root."""
    cdef Py_ssize_t node
    with nogil:
        for node in range(right.shape[0]):
            if right[node] != NONE:
                values[node + 1] = min(values[node + 1], values[node])
                values[right[node]] = min(values[right[node]], values[node])
