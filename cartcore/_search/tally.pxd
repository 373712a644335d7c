from cartcore._core.node cimport Node
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit


cdef int tally(Worker* worker, const Fit* fit, Node* node, bint is_first) except -1 nogil
