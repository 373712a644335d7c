from cartcore._core.node cimport Node, Rows
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit, Piece, RowSource


cdef RowSource local_row_source() noexcept
cdef int keep_candidate_rows(
    Worker* worker, const Fit* fit, const Node* node, const Piece* pieces, Py_ssize_t n_pieces,
    Rows* kept,
) except -1 nogil
