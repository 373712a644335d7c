from cartcore._core.node cimport Node
from cartcore._criteria.criterion cimport Search
from cartcore._search.fit cimport Fit


cdef int recheck(const Search* search, const Fit* fit, const Node* node) except -1 nogil
