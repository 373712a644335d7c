from cartcore._core.node cimport Node
from cartcore._criteria.criterion cimport Search
from cartcore._search.fit cimport Fit


cdef int search_random_cut(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil
