"""A tree's splits, worked out from its leaves.

That is possible if a node's value is the mean of its rows, and its loss their divergence from that
mean. Then a split gains the divergence of its children's means from its own, each times its weight.
"""

from libc.math cimport M_LOG2E, fabs, log, log1p
from libc.stdint cimport int32_t

from cartcore.tree._forks cimport NO_CHILD

import numpy as np

cdef enum Loss:
    SQUARES
    POISSON
    GAMMA
    GINI
    ENTROPY

LOSSES = {
    "squared_error": SQUARES, "poisson": POISSON, "gamma": GAMMA, "gini": GINI, "entropy": ENTROPY,
    "log_loss": ENTROPY,
}


def add_up(const int32_t[::1] children_right, double[::1] amounts):
    """Give each split the total of its children."""
    cdef Py_ssize_t node
    for node in range(len(children_right) - 1, -1, -1):
        if children_right[node] != NO_CHILD:
            amounts[node] = amounts[node + 1] + amounts[children_right[node]]


def fill_splits(
    Loss kind, const int32_t[::1] children_right, const double[::1] weight, double[:, ::1] value,
    double[::1] loss, double[::1] gain,
):
    """Write each split's value, loss and gain. For classes, write each leaf's loss as well."""
    cdef Py_ssize_t node, left, right, k, width = value.shape[1]
    cdef double[:, ::1] totals = np.empty((len(weight), width))
    with nogil:
        for node in range(len(weight) - 1, -1, -1):
            left, right, gain[node] = node + 1, children_right[node], 0
            if right == NO_CHILD:
                for k in range(width):
                    totals[node, k] = weight[node] * value[node, k]
                    if kind >= GINI and 0 < value[node, k] < 1:
                        totals[node, k] = weight_of_class(value[node, k], weight[node])
                        loss[node] += totals[node, k] * loss_of_share(kind, value[node, k])
                continue
            for k in range(width):
                totals[node, k] = totals[left, k] + totals[right, k]
                value[node, k] = totals[node, k] / weight[node]
                gain[node] += weight[left] * divergence(kind, value[left, k], value[node, k])
                gain[node] += weight[right] * divergence(kind, value[right, k], value[node, k])
            loss[node] = loss[left] + loss[right] + gain[node]


cdef inline double weight_of_class(double share, double weight) noexcept nogil:
    """A whole number if one gives this share, so that counts add up exactly."""
    cdef double whole = (share * weight + 2.0**52) - 2.0**52
    return whole if whole / weight == share else share * weight


cdef inline double loss_of_share(Loss kind, double share) noexcept nogil:
    return 1 - share if kind == GINI else -M_LOG2E * log(share)


cdef inline double divergence(Loss kind, double x, double mean) noexcept nogil:
    if kind == SQUARES or kind == GINI:
        return (x - mean) * (x - mean)
    cdef double unit = M_LOG2E if kind == ENTROPY else 1
    if x == 0 or x == mean:
        return unit * (mean - x)
    cdef double excess = (x - mean) / mean
    cdef double log_ratio = log1p(excess) if fabs(excess) < 0.5 else log(x / mean)
    return excess - log_ratio if kind == GAMMA else unit * (x * log_ratio - (x - mean))
