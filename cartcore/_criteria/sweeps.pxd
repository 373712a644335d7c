from cartcore._core.node cimport Entry, Rows
from cartcore._criteria.criterion cimport Run, Search, Side


# Rows that join one side in turn. sides[i * step] describes it once entries[i * step] has joined.
cdef struct Sweep:
    const Entry* entries
    Side* sides
    Py_ssize_t step
    Py_ssize_t first  # no description is needed before this row
    Py_ssize_t n

# Carry out a sweep of PLAIN_SUM_ROWS at most, from a side with these sums, which it may change.
ctypedef void (*Advance)(const Search* search, Sweep sweep, double* sums) noexcept nogil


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
