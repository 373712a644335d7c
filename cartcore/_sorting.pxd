from libc.stdint cimport int32_t, uint8_t

from cartcore._nodes cimport Entry
from cartcore._workers cimport Worker


cdef int sort_values(Worker* worker, const double* values, Py_ssize_t n, Entry* entries) except -1 nogil
cdef int sort_codes(
    Worker* worker, const uint8_t* codes, Py_ssize_t stride, Py_ssize_t missing,
    const int32_t* rows, Py_ssize_t n, Entry* entries,
) except -1 nogil
