from cartcore._core.node cimport Node
from cartcore._criteria.criterion cimport Search
from cartcore._search.fit cimport Fit


cdef int search_stored_values(Search* search, const Fit* fit, Node* node) except -1 nogil
