from cartcore._core.node cimport Node, Rows
from cartcore._core.pool cimport Worker
from cartcore._data.dataset cimport DatasetView
from cartcore._search.fit cimport Fit, Piece, RowSource


cdef RowSource local_row_source() noexcept
cdef int write_slices(Worker* worker, const DatasetView* dataset, const Rows* rows) except -1 nogil
cdef int keep_candidate_rows(
    Worker* worker, const Fit* fit, const Node* node, const Piece* piece, Rows* rows
) except -1 nogil
