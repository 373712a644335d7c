from libc.stdint cimport int32_t

from cartcore._core.node cimport Node
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit


cdef int build_histogram(
    Worker* worker, const Fit* fit, const Node* node, const int32_t* features, Py_ssize_t n_features
) except -1 nogil
