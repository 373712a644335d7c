from cartcore._core.node cimport Node
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit


cdef bint grow_if_small(Worker* worker, const Fit* fit, Node* top) except -1 nogil
