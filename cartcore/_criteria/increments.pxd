from cartcore._core.node cimport Rows
from cartcore._criteria.criterion cimport Search


ctypedef double (*WeightFunction)(double weight) noexcept nogil

cdef bint suits_fixed_point(const Search* search, const Rows* rows) noexcept nogil
cdef int prepare_mean(Search* search, const Rows* rows) except -1 nogil
cdef int prepare_classes(Search* search, const Rows* rows) except -1 nogil
cdef bint tabulate(
    Search* search, const Rows* rows, WeightFunction function, const double* small
) except -1 nogil
cdef bint tabulate_inverses(Search* search, const Rows* rows) except -1 nogil
cdef void index_rows(const Rows* rows) noexcept nogil
