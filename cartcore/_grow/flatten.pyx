"""From TreeNodes, which threads made in any order, to the preorder arrays of a Tree."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from cartcore._core.arena cimport address_of
from cartcore._core.compiler cimport prefetch
from cartcore._core.node cimport value_of
from cartcore._search.fit cimport right_child

from numpy import dtype, empty, zeros

cdef object BYTE = dtype("u1"), INT = dtype("i4"), LONG = dtype("i8")

cdef enum:  # as in tree/nodes.py
    NO_CHILD = -1
    UNDEFINED = -2

cdef struct WaitingChild:
    const TreeNode* tree_node
    Py_ssize_t parent


cdef void* add_array(dict arrays, str name, array) except? NULL:
    arrays[name] = array
    return address_of(array)


cdef dict flatten(const Fit* fit, const TreeNode* root, Py_ssize_t n_nodes, Py_ssize_t n_levels):
    """The arrays, by the names of Tree's fields."""
    cdef dict arrays = {}
    shape = n_nodes, fit.objective.n_outputs, fit.objective.n_values
    cdef int32_t* left = <int32_t*>add_array(arrays, "children_left", empty(n_nodes, INT))
    cdef int32_t* right = <int32_t*>add_array(arrays, "children_right", empty(n_nodes, INT))
    cdef int32_t* feature = <int32_t*>add_array(arrays, "feature", empty(n_nodes, INT))
    cdef int32_t* n_samples = <int32_t*>add_array(arrays, "n_node_samples", empty(n_nodes, INT))
    cdef int32_t* levels = <int32_t*>add_array(arrays, "levels", empty(n_levels, INT))
    cdef int64_t* offsets = <int64_t*>add_array(arrays, "level_offsets", zeros(n_nodes + 1, LONG))
    cdef uint8_t* missing_left = <uint8_t*>add_array(
        arrays, "missing_go_to_left", empty(n_nodes, BYTE)
    )
    cdef uint8_t* saw_missing = <uint8_t*>add_array(arrays, "saw_missing", empty(n_nodes, BYTE))
    cdef uint8_t* levels_left = <uint8_t*>add_array(arrays, "levels_go_left", empty(n_nodes, BYTE))
    cdef double* threshold = <double*>add_array(arrays, "threshold", empty(n_nodes))
    cdef double* impurity = <double*>add_array(arrays, "impurity", empty(n_nodes))
    cdef double* weight = <double*>add_array(arrays, "weighted_n_node_samples", empty(n_nodes))
    cdef double* gain_share = <double*>add_array(arrays, "gain_share", empty(n_nodes))
    cdef double* value = <double*>add_array(arrays, "value", empty(shape))
    cdef double* observed = NULL
    if fit.observes:
        observed = <double*>add_array(arrays, "observed_value", empty(shape))

    stack_memory = empty((n_nodes // 2 + 1) * sizeof(WaitingChild), BYTE)
    cdef WaitingChild* stack = <WaitingChild*>address_of(stack_memory)
    cdef const TreeNode* at = root
    cdef Py_ssize_t node, k, n_waiting = 0
    cdef Py_ssize_t n_values = fit.objective.n_outputs * fit.objective.n_values
    with nogil:
        for node in range(n_nodes):
            if at == NULL:
                n_waiting -= 1
                at, right[stack[n_waiting].parent] = stack[n_waiting].tree_node, node
            impurity[node], weight[node], n_samples[node] = at.impurity, at.weight, at.n_samples
            for k in range(n_values):
                value[node * n_values + k] = value_of(at)[k]
            if n_levels:  # otherwise these zeros take no memory
                offsets[node + 1] = offsets[node]
            if at.children == NULL:
                left[node] = right[node] = NO_CHILD
                threshold[node] = feature[node] = UNDEFINED
                gain_share[node] = missing_left[node] = saw_missing[node] = levels_left[node] = 0
                if observed != NULL:
                    memcpy(
                        observed + node * n_values, value_of(at) + n_values,
                        n_values * sizeof(double),
                    )
            else:
                left[node], feature[node], threshold[node] = node + 1, at.feature, at.threshold
                missing_left[node], saw_missing[node] = at.missing_left, at.saw_missing
                gain_share[node], levels_left[node] = at.gain_share, at.levels_left
                if at.levels != NULL:
                    memcpy(levels + offsets[node], at.levels + 1, at.levels[0] * sizeof(int32_t))
                    offsets[node + 1] += at.levels[0]
                stack[n_waiting] = WaitingChild(right_child(fit, at), node)
                n_waiting += 1
                prefetch(right_child(fit, at).children)
            at = at.children
        if observed != NULL:
            share_out_counts(observed, right, n_samples, n_nodes, n_values)
    return arrays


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
