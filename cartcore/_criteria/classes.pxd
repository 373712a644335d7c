from libc.stdint cimport int32_t

from cartcore._core.node cimport Rows, RowStore, Statistics
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport Objective


cdef void lay_out_classes(Objective* objective) noexcept nogil
cdef void add_labels(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil
cdef double class_share(const double* sums, Py_ssize_t axis) noexcept nogil
cdef double scatter_of_classes(const Objective* objective, const double* sums) noexcept nogil
cdef int describe_classes(
    Worker* worker, const Objective* objective, Statistics* stats, const Rows* rows, double* value
) except -1 nogil
