from cartcore._core.node cimport Node


cdef int adopt_outline(Node* node, tuple outline) except -1
