from libc.stdint cimport int32_t

from cartcore._nodes cimport Buckets, Node, Problem
from cartcore._workers cimport Worker


# How one feature's values find their bucket.
cdef struct Map:
    Py_ssize_t n  # buckets for values; one more follows for NaN
    double* starts  # bucket b holds starts[b] <= x < starts[b + 1]
    unsigned char* mixed  # per bucket: the sample shows two values in it
    double middle  # of the sample, and 1 / its spread: they turn a value into a cell
    double narrowness
    unsigned char* hints  # per cell, the bucket that its values most likely belong to

cdef struct Maps:
    Map* each
    int n_cells


cdef int draw_maps(Worker* worker, const Problem* problem, const Node* root, Maps* maps, Buckets* buckets) except -1 nogil
cdef int code_values(Worker* worker, const Problem* problem, const Maps* maps, Buckets* buckets) except -1 nogil
cdef Py_ssize_t partition_coded_rows(Worker* worker, const Problem* problem, Node* node) except -1 nogil
