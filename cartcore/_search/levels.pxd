from cartcore._core.node cimport Node
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport Levels
from cartcore._search.fit cimport Fit


cdef int sum_levels(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil
cdef int sum_levels_of_rows(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, bint squares_weights,
    Levels* levels,
) except -1 nogil
cdef int open_levels(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil
cdef double lasting_share(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, const Levels* known
) except -1 nogil
