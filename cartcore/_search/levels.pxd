from cartcore._core.node cimport Node
from cartcore._criteria.criterion cimport Levels, Search
from cartcore._search.fit cimport Fit


cdef int sum_levels(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil
cdef int sum_levels_of_rows(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil
cdef int open_levels(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, Levels* levels
) except -1 nogil
