from cartcore._core.node cimport Entry, Rows, RowStore
from cartcore._criteria.criterion cimport Run, Search, Side


ctypedef double (*WeightFunction)(double weight) noexcept nogil

# Rows that join one side in turn. sides[i * step] describes it once entries[i * step] has joined.
cdef struct Sweep:
    const Entry* entries
    Side* sides
    Py_ssize_t step
    Py_ssize_t first  # no description is needed before this row
    Py_ssize_t n

# Carry out a sweep of PLAIN_SUM_ROWS at most, from a side with these sums, which it may change.
ctypedef void (*Advance)(const Search* search, Sweep sweep, double* sums) noexcept nogil
cdef bint suits_fixed_point(const Search* search, const Rows* rows) noexcept nogil
cdef int prepare_mean(Search* search, const Rows* rows) except -1 nogil
cdef int prepare_nothing(Search* search, const Rows* rows) except -1 nogil
cdef int prepare_classes(Search* search, const Rows* rows) except -1 nogil
cdef bint tabulate(
    Search* search, const Rows* rows, WeightFunction function, const double* small
) except -1 nogil
cdef void index_rows(const Rows* rows) noexcept nogil
cdef int score_by_sums(const Search* search, const Run* run, double* gains) except -1 nogil
cdef int score_by_sweeps(
    const Search* search, const Run* run, double* gains, Advance advance
) except -1 nogil
cdef void score_sides(
    const Search* search, const Run* run, const Side* left, const Side* right, double* gains
) noexcept nogil
cdef int prepare_vectors(Search* search, const Rows* rows) except -1 nogil
cdef int score_vectors(const Search* search, const Run* run, double* gains) except -1 nogil


cdef inline Sweep sweep_over(const Run* run, Side* sides, Py_ssize_t step) noexcept nogil:
    """The sweep that describes the left side of each cut (step 1), or the right side (-1)."""
    cdef Py_ssize_t n_cuts = run.n - 1
    if step > 0:
        return Sweep(entries=run.entries, sides=sides, step=1, first=run.first, n=run.stop)
    return Sweep(
        entries=run.entries + n_cuts, sides=sides + n_cuts - 1, step=-1, first=n_cuts - run.stop,
        n=n_cuts - run.first,
    )


cdef inline Py_ssize_t index_of(const RowStore* store, Py_ssize_t row) noexcept nogil:
    """A row's place among its node's rows, once index_rows() has written it."""
    return store.increments[row].value
