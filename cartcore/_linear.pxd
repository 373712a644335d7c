from cartcore._nodes cimport Node, Problem
from cartcore._workers cimport Worker


cdef enum:  # a model tree's record holds these, then the coefficients
    MEAN
    LOW
    HIGH
    INTERCEPT
    COEFFICIENTS


cdef int fit_equation(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef int prepare_design(Worker* worker, const Problem* problem, Node* node) except -1 nogil
