from cartcore._core.node cimport Node
from cartcore._criteria.criterion cimport Search
from cartcore._search.fit cimport Fit


cdef enum Outcome:
    FAILED = -1
    SEARCHED  # every cut that could win has been offered
    SLICED  # the node is to be screened again, in slices. Their memory must outlast its subtree
    GIVEN_UP  # a search by rows is quicker


cdef bint is_worth_screening(const Fit* fit, const Node* node) noexcept nogil
cdef Outcome screen(const Search* search, const Fit* fit, Node* node) except FAILED nogil
