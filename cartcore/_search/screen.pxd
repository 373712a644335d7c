from cartcore._core.node cimport Node
from cartcore._criteria.criterion cimport Search
from cartcore._search.fit cimport Fit


cdef bint is_worth_screening(const Fit* fit, const Node* node) noexcept nogil
cdef int screen(const Search* search, const Fit* fit, Node* node) except -1 nogil
