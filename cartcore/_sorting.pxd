from cartcore._nodes cimport Entry
from cartcore._workers cimport Worker


cdef int sort_values(Worker* worker, const double* values, Py_ssize_t n, Entry* entries) except -1 nogil
