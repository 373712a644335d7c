from libc.stdint cimport int32_t

from cartcore._criteria cimport Run, Search


cdef int search_features(
    const Search* search, const double* shares, const int32_t* features, Py_ssize_t n_features
) except -1 nogil
cdef int search_feature(
    const Search* search, const double* shares, Py_ssize_t feature
) except -1 nogil
cdef int scan_run(const Search* search, Run* run) except -1 nogil
