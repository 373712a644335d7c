from libc.stdint cimport int32_t

from cartcore._criteria cimport Search


cdef Py_ssize_t rate_features(
    const Search* search, const double* shares, const int32_t* features, Py_ssize_t n_features,
    double* ceilings,
) except -1 nogil
cdef double best_conceivable_gain(const Search* search, const double* shares) noexcept nogil
