from cartcore._core.node cimport Node
from cartcore._criteria.criterion cimport Search
from cartcore._search.fit cimport Fit


cdef int search_rows(Search* search, const Fit* fit, Node* node) except -1 nogil
cdef int search_feature(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil
cdef int move_off_plateau(const Search* search, const Fit* fit, const Node* node) except -1 nogil
