"""From records, which threads made in any order, to the preorder arrays of a Tree."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from cartcore._arena cimport address_of
from cartcore._nodes cimport right_child, value_of

from numpy import dtype, empty, zeros

cdef object BYTE = dtype("u1"), INT = dtype("i4"), LONG = dtype("i8")

cdef struct Waiting:
    const Record* record
    Py_ssize_t parent


cdef tuple flatten(
    const Problem* problem, const Record* root, Py_ssize_t n_nodes, Py_ssize_t n_levels
):
    """The arrays in the order of Tree's fields."""
    arrays = (
        empty(n_nodes, INT), empty(n_nodes, INT), empty(n_nodes, INT), empty(n_nodes),
        empty(n_nodes, BYTE), empty(n_nodes), empty(n_nodes, INT), empty(n_nodes),
        empty((n_nodes, problem.n_outputs, problem.values_per_output)), empty(n_nodes),
        empty(n_levels, INT), zeros(n_nodes + 1, LONG), empty(n_nodes, BYTE),
    )
    cdef int32_t* left = <int32_t*>address_of(arrays[0])
    cdef int32_t* right = <int32_t*>address_of(arrays[1])
    cdef int32_t* feature = <int32_t*>address_of(arrays[2])
    cdef double* threshold = <double*>address_of(arrays[3])
    cdef uint8_t* missing_left = <uint8_t*>address_of(arrays[4])
    cdef double* impurity = <double*>address_of(arrays[5])
    cdef int32_t* n_rows = <int32_t*>address_of(arrays[6])
    cdef double* weight = <double*>address_of(arrays[7])
    cdef double* value = <double*>address_of(arrays[8])
    cdef double* gain_share = <double*>address_of(arrays[9])
    cdef int32_t* levels = <int32_t*>address_of(arrays[10])
    cdef int64_t* level_offsets = <int64_t*>address_of(arrays[11])
    cdef uint8_t* levels_left = <uint8_t*>address_of(arrays[12])

    stack_memory = empty((n_nodes // 2 + 1) * sizeof(Waiting), BYTE)
    cdef Waiting* stack = <Waiting*>address_of(stack_memory)  # of right children
    cdef const Record* record = root
    cdef Py_ssize_t node, k, n_values = problem.n_outputs * problem.values_per_output, n_waiting = 0
    with nogil:
        for node in range(n_nodes):
            if record == NULL:
                n_waiting -= 1
                record = stack[n_waiting].record
                right[stack[n_waiting].parent] = node
            impurity[node], weight[node] = record.impurity, record.weight
            n_rows[node] = record.n_rows
            for k in range(n_values):
                value[node * n_values + k] = value_of(record)[k]
            if n_levels:  # otherwise these zeros take no memory
                level_offsets[node + 1] = level_offsets[node]
            if record.children == NULL:
                left[node] = right[node] = -1
                threshold[node] = feature[node] = -2
                gain_share[node] = missing_left[node] = levels_left[node] = 0
            else:
                left[node] = node + 1
                feature[node], threshold[node] = record.feature, record.threshold
                missing_left[node], levels_left[node] = record.missing_left, record.levels_left
                gain_share[node] = record.gain_share
                if record.levels != NULL:
                    memcpy(levels + level_offsets[node], record.levels + 1, 4 * record.levels[0])
                    level_offsets[node + 1] += record.levels[0]
                stack[n_waiting] = Waiting(right_child(problem, record), node)
                n_waiting += 1
            record = record.children
    return arrays
