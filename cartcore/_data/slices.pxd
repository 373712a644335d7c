from cartcore._core.node cimport Rows
from cartcore._core.pool cimport Worker
from cartcore._data.dataset cimport DatasetView


cpdef int slice_bits_for(Py_ssize_t n_rows) noexcept nogil
cdef int write_slices(Worker* worker, const DatasetView* dataset, const Rows* rows) except -1 nogil
