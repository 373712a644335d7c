"""From TreeNodes, which threads made in any order, to the preorder arrays of a Tree."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from cartcore._core.arena cimport Arena, address_of, take
from cartcore._core.compiler cimport prefetch
from cartcore._core.costs cimport MIN_NODES_TO_FLATTEN_APART
from cartcore._core.node cimport value_of
from cartcore._core.pool cimport Part, count_work, parallel_for
from cartcore._search.fit cimport right_child

from numpy import dtype, empty, zeros

cdef object BYTE = dtype("u1"), INT = dtype("i4"), LONG = dtype("i8")

cdef enum:  # as in tree/nodes.py
    NO_CHILD = -1
    UNDEFINED = -2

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
    Py_ssize_t number

cdef struct Flattening:
    const Fit* fit
    Arrays arrays
    Numbered* subtrees  # whose sizes are known, so that any thread can write them later
    Py_ssize_t n_subtrees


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
        left=<int32_t*>add(named, "children_left", empty(n, INT)),
        right=<int32_t*>add(named, "children_right", empty(n, INT)),
        feature=<int32_t*>add(named, "feature", empty(n, INT)),
        n_samples=<int32_t*>add(named, "n_node_samples", empty(n, INT)),
        levels=<int32_t*>add(named, "levels", empty(n_levels, INT)),
        offsets=<int64_t*>add(named, "level_offsets", zeros(n + 1, LONG)),
        missing_left=<uint8_t*>add(named, "missing_go_to_left", empty(n, BYTE)),
        saw_missing=<uint8_t*>add(named, "saw_missing", empty(n, BYTE)),
        levels_left=<uint8_t*>add(named, "levels_go_left", empty(n, BYTE)),
        threshold=<double*>add(named, "threshold", empty(n)),
        impurity=<double*>add(named, "impurity", empty(n)),
        weight=<double*>add(named, "weighted_n_node_samples", empty(n)),
        gain_share=<double*>add(named, "gain_share", empty(n)),
        value=<double*>add(named, "value", empty(shape)),
        observed=NULL,
    )
    if n_levels == 0:  # zeros that are never written take no memory
        arrays.offsets = NULL
    if fit.records_shares:
        arrays.observed = <double*>add(named, "observed_value", empty(shape))

    cdef Arena mark = worker.scratch
    cdef Flattening task = Flattening(fit, arrays, NULL, 0)
    with nogil:
        task.subtrees = <Numbered*>take(
            &worker.scratch, (n // MIN_NODES_TO_FLATTEN_APART) * sizeof(Numbered)
        )
        write_preorder(worker, &task, Numbered(root, 0), n)
        parallel_for(worker, write_subtrees, &task, task.n_subtrees, max(task.n_subtrees, 1))
        if fit.records_shares:
            share_out_counts(arrays.observed, arrays.right, arrays.n_samples, n, count_values(fit))
    worker.scratch = mark
    return named


cdef inline Py_ssize_t count_values(const Fit* fit) noexcept nogil:
    return fit.objective.n_outputs * fit.objective.n_values


cdef int write_subtrees(Worker* worker, void* context, Part part) except -1 nogil:
    cdef Flattening* task = <Flattening*>context
    cdef Py_ssize_t i
    for i in range(part.start, part.stop):
        write_preorder(worker, task, task.subtrees[i], task.subtrees[i].tree_node.n_nodes)
    return 0


cdef int write_preorder(
    Worker* worker, Flattening* task, Numbered top, Py_ssize_t n_nodes
) except -1 nogil:
    """Write the subtree from `top` down, but only list any large one of known size inside it."""
    cdef Arena mark = worker.scratch
    cdef Arrays arrays = task.arrays
    # The right children that wait for their turn, each with its parent's number.
    cdef Numbered* stack = <Numbered*>take(&worker.scratch, (n_nodes // 2 + 1) * sizeof(Numbered))
    cdef const TreeNode* at = top.tree_node
    cdef Py_ssize_t number = top.number, n_waiting = 0, n_values = count_values(task.fit)
    while number < top.number + n_nodes:
        if at == NULL:
            n_waiting -= 1
            at, arrays.right[stack[n_waiting].number] = stack[n_waiting].tree_node, number
        # A subtree's levels follow those of all earlier nodes, so with levels it cannot wait.
        if MIN_NODES_TO_FLATTEN_APART <= at.n_nodes < n_nodes and arrays.offsets == NULL:
            task.subtrees[task.n_subtrees] = Numbered(at, number)
            task.n_subtrees += 1
            at, number = NULL, number + at.n_nodes
            continue
        write_node(&arrays, at, number, n_values)
        count_work(worker, n_values)
        if at.children != NULL:
            stack[n_waiting] = Numbered(right_child(task.fit, at), number)
            prefetch(stack[n_waiting].tree_node.children)
            n_waiting += 1
        at, number = at.children, number + 1
    worker.scratch = mark
    return 0


cdef inline void write_node(
    Arrays* to, const TreeNode* node, Py_ssize_t i, Py_ssize_t n_values
) noexcept nogil:
    """All but the number of its right child."""
    cdef Py_ssize_t k
    to.impurity[i], to.weight[i], to.n_samples[i] = node.impurity, node.weight, node.n_samples
    for k in range(n_values):
        to.value[i * n_values + k] = value_of(node)[k]
    if to.offsets != NULL:
        to.offsets[i + 1] = to.offsets[i]
    if node.children == NULL:
        to.left[i] = to.right[i] = NO_CHILD
        to.threshold[i] = to.feature[i] = UNDEFINED
        to.gain_share[i] = to.missing_left[i] = to.saw_missing[i] = to.levels_left[i] = 0
        if to.observed != NULL:
            memcpy(to.observed + i * n_values, value_of(node) + n_values, n_values * sizeof(double))
        return
    to.left[i], to.feature[i], to.threshold[i] = i + 1, node.feature, node.threshold
    to.missing_left[i], to.saw_missing[i] = node.missing_left, node.saw_missing
    to.gain_share[i], to.levels_left[i] = node.gain_share, node.levels_left
    if node.levels != NULL and node.levels[0]:
        memcpy(to.levels + to.offsets[i], node.levels + 1, node.levels[0] * sizeof(int32_t))
        to.offsets[i + 1] += node.levels[0]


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
