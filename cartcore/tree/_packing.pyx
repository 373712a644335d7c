"""The loops that take from a Tree what its forks need."""

from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

from cartcore._core.node cimport is_missing
from cartcore.tree._forks cimport GAINS_NOTHING, LEVELS_LEFT, MISSING_LEFT, SAW_MISSING

import numpy as np

cdef object BYTE = np.dtype("u1"), INT = np.dtype("i4")
cdef object NO_VALUES = np.empty(0), NO_POSITIONS = np.empty(0, INT)

ctypedef fused Amount:
    int32_t
    double


def read_splits(tree):
    """Each node's flags, how many levels each categorical split lists, and the leaves' numbers."""
    cdef const int32_t[::1] feature = tree.feature
    cdef const double[::1] threshold = tree.threshold, gain = tree.gain_share
    cdef const uint8_t[::1] missing = tree.missing_go_to_left, levels = tree.levels_go_left
    cdef const uint8_t[::1] saw = missing if tree.saw_missing is None else tree.saw_missing
    cdef const int64_t[::1] offsets = tree.level_offsets
    cdef Py_ssize_t node, n_leaves = 0, n_lists = 0, n = len(feature)
    all_flags, lists, numbers = np.empty(n, BYTE), np.empty(n, INT), np.empty(n // 2 + 1, np.intp)
    cdef uint8_t[::1] flags = all_flags
    cdef int32_t[::1] n_listed = lists
    cdef Py_ssize_t[::1] leaves = numbers
    with nogil:
        for node in range(n):
            flags[node] = (feature[node] >= 0) * (
                MISSING_LEFT * missing[node] + LEVELS_LEFT * levels[node]
                + SAW_MISSING * (saw[node] != 0) + GAINS_NOTHING * (gain[node] == 0)
            )
            leaves[n_leaves] = node
            n_leaves += feature[node] < 0
            if is_missing(threshold[node]):
                n_listed[n_lists], n_lists = offsets[node + 1] - offsets[node], n_lists + 1
    return all_flags, lists[:n_lists], numbers


def narrowest_type(const Amount[::1] amounts):
    """The smallest type that holds all these, none of which is negative."""
    cdef int32_t whole, bits = 0
    cdef bint are_whole = True
    cdef Py_ssize_t i
    for i in range(len(amounts)):
        whole = <int32_t>min(amounts[i], <Amount>INT32_MAX)
        bits, are_whole = bits | whole, are_whole & (whole == amounts[i])
    return "f8" if not are_whole else BYTE if bits < 256 else "u2" if bits < 65536 else INT


def encode_leaves(const double[:, ::1] value, const Py_ssize_t[::1] leaves, double[::1] number):
    """Write each leaf's code, as add_leaf() reads it, into `number`. Return the two lists."""
    cdef Py_ssize_t i, n_lists = 0, n_nonzero = 0, width = value.shape[1]
    cdef Py_ssize_t[::1] listed = np.empty(len(leaves), np.intp)
    with nogil:
        for i in range(len(leaves)):
            listed[n_lists] = leaves[i]
            n_lists += not encode(&value[leaves[i], 0], width, &number[leaves[i]], &n_nonzero)
    if n_lists == 0:
        return NO_VALUES, NO_POSITIONS
    if 8 * n_lists * width <= 12 * n_nonzero:  # a position takes 4 bytes, and a value 8
        nodes = np.asarray(listed)[:n_lists]
        np.asarray(number)[nodes] = np.arange(1, n_lists + 1) * width + 1
        return np.asarray(value).take(nodes, 0).ravel(), NO_POSITIONS
    return list_nonzero(value, listed[:n_lists], number, n_nonzero)


cdef inline bint encode(
    const double* values, Py_ssize_t width, double* code, Py_ssize_t* n_listed
) noexcept nogil:
    """Whether a code holds the values. If not, count those that must be listed: at least one."""
    cdef Py_ssize_t k, last = 0, n_nonzero = 0
    if width == 1:
        code[0] = values[0]
        return True
    if width == 2:
        k = values[1] < values[0]
        code[0] = fabs(values[k]) * (1 - 2 * k)
        if values[k] >= 0 and values[1 - k] == 1 - values[k]:
            return True
    for k in range(width):
        n_nonzero += values[k] != 0
        last += k * (values[k] != 0)
    code[0] = 1 + last
    if n_nonzero == 1 and values[last] == 1:
        return True
    n_listed[0] += max(1, n_nonzero)
    return False


cdef tuple list_nonzero(
    const double[:, ::1] value, const Py_ssize_t[::1] nodes, double[::1] number, Py_ssize_t count
):
    all_values, all_positions = np.empty(count + 1), np.empty(count + 1, INT)
    cdef double[::1] values = all_values
    cdef int32_t[::1] positions = all_positions
    cdef Py_ssize_t i, k, start, n = 0, width = value.shape[1]
    with nogil:
        for i in range(len(nodes)):
            start, number[nodes[i]] = n, 1 + width + n
            for k in range(width):
                values[n], positions[n] = value[nodes[i], k], k
                n += values[n] != 0
            n = max(n, start + 1)
            positions[n - 1] = ~positions[n - 1]
    return all_values[:count], all_positions[:count]
