from cartcore._core.node cimport Node
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport Search
from cartcore._search.fit cimport Fit


cdef int search_stored_values(Search* search, const Fit* fit, const Node* node) except -1 nogil
cdef Py_ssize_t partition_stored_values(Worker* worker, const Node* node) except -1 nogil
