from cartcore._core.node cimport Entry, Node
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit


cdef int prepare_rows(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef const Entry* sorted_entries(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature
) except NULL nogil
cdef Py_ssize_t partition_rows(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef int hand_down_presorted(
    Worker* worker, const Node* node, Node* left, Node* right
) except -1 nogil
