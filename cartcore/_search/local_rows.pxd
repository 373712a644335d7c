from cartcore._core.node cimport Rows
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Piece, RowSource


cdef RowSource local_row_source() noexcept
cdef int keep_candidate_rows(Worker* worker, Rows* rows, const Piece* piece) except -1 nogil
