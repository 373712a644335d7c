from libc.stdint cimport int32_t, int64_t

from cartcore._core.node cimport Rows, Statistics
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport Levels, Search, Side
from cartcore._criteria.sweeps cimport Sweep


# A node's rows in the order of one output. A row's place is its index in that order.
cdef struct Ranking:
    Py_ssize_t n
    double* sorted  # the centred targets, ascending
    double* weights  # by place
    int32_t* places  # of the node's i-th row
    int64_t* steps  # the weights in fixed point; NULL if that would lose the light ones
    double step  # the weight of one step


cdef Ranking* rank_targets(
    Worker* worker, const Statistics* stats, const Rows* rows, Py_ssize_t n_outputs
) except NULL nogil
cdef int sweep_medians(const Search* search, Sweep sweep) except -1 nogil
cdef int predict_levels(const Search* search, const Levels* levels, double* each) except -1 nogil
cdef int describe_subsets(const Search* search, const Levels* levels, Side* each) except -1 nogil
