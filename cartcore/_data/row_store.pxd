from cartcore._core.arena cimport Arena
from cartcore._core.node cimport Rows, RowStore
from cartcore._core.pool cimport Worker
from cartcore._data.dataset cimport DatasetView


cdef RowStore* new_row_store(
    Arena* arena, const RowStore* like, Py_ssize_t n, Py_ssize_t n_outputs
) except NULL nogil
cdef void copy_targets(RowStore* store, const Rows* rows, Py_ssize_t n_outputs) noexcept nogil
cdef int renumber_rows(
    Worker* worker, const DatasetView* dataset, Rows* rows, Py_ssize_t n_outputs, bint keeps_bins
) except -1 nogil
