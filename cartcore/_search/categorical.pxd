from cartcore._core.best_split cimport Cut
from cartcore._core.node cimport Node
from cartcore._criteria.criterion cimport Search
from cartcore._search.fit cimport Fit


cdef int search_levels(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil
cdef int record_subset(
    const Search* search, const Fit* fit, const Node* node, const Cut* cut
) except -1 nogil
