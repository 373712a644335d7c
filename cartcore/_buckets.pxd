from cartcore._maps cimport Map
from cartcore._nodes cimport Buckets, Node, Problem
from cartcore._workers cimport Worker


cdef enum:
    MAX_SAMPLE = 8192  # rows that the maps are drawn from


cdef Map* draw_maps(Worker* worker, const Problem* problem, const Node* root) except NULL nogil
cdef int number_buckets(
    Worker* worker, const Problem* problem, const Map* maps, Buckets* buckets
) except -1 nogil
cdef int code_values(
    Worker* worker, const Problem* problem, const Map* maps, Buckets* buckets
) except -1 nogil
cdef void find_lossless(const Problem* problem, Buckets* buckets) noexcept nogil
cdef Py_ssize_t partition_coded_rows(
    Worker* worker, const Problem* problem, Node* node
) except -1 nogil
