from cartcore._core.node cimport Node
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit


cdef int grow_depth_first(Worker* worker, const Fit* fit, Node* top) except -1 nogil
cdef int grow_on_threads(Worker* worker, const Fit* fit, Node* root) except -1 nogil
cdef int grow_best_first(
    Worker* worker, const Fit* fit, Node* root, Py_ssize_t max_leaves
) except -1 nogil
