from cartcore._nodes cimport Node, Problem
from cartcore._sums cimport Side
from cartcore._workers cimport Worker


# A search for the groups of rows (buckets, say) that could hold or border a node's best cut.
cdef struct Sieve:
    const Problem* problem
    const Node* node
    double cost  # the node's
    double best  # the greatest gain of a legal cut between two groups, in any feature so far
    double slack  # the tie tolerance, and room for rounding


cdef void open_sieve(Sieve* sieve, const Problem* problem, const Node* node) noexcept nogil
cdef Py_ssize_t room_for_groups(const Problem* problem, Py_ssize_t n) noexcept nogil
cdef void sift(
    Sieve* sieve, Py_ssize_t feature, double* groups, Py_ssize_t n, const double* missing,
    const unsigned char* uniform, double* ceilings,
) noexcept nogil


cdef inline bint is_open(const Sieve* sieve, double ceiling) noexcept nogil:
    return ceiling > sieve.best - sieve.slack
