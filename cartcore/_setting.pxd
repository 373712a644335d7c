from cartcore._columns cimport Columns
from cartcore._nodes cimport Buckets, Problem
from cartcore._workers cimport Crew


cdef class Setting:
    cdef Problem problem
    cdef Buckets buckets
    cdef Crew crew
    cdef Columns columns
    cdef object data  # the problem points into its arrays

    cdef void* keep(self, size_t size) except NULL
    cdef int describe_data(self, data, str criterion, Crew crew) except -1
