from libc.stdint cimport uint8_t

from cartcore._contest cimport Contest
from cartcore._nodes cimport Node, Problem
from cartcore._sums cimport Side


cdef enum:
    MAX_GROUPS = 256
    MAX_LEVELS = 24

# A search for the groups of sorted rows (buckets, say) that could hold or border a node's best cut.
cdef struct Sieve:
    const Problem* problem
    const Node* node
    Py_ssize_t feature
    double cost  # the node's
    double best  # the greatest gain known of a legal cut, in any feature
    double slack  # the tie tolerance, and room for rounding
    Py_ssize_t n_edges  # measured so far

# A cut between two groups.
cdef struct Edge:
    const double* left_sums
    const double* right_sums
    Side left
    Side right
    double legal_gain  # -inf if the cut may not be taken
    double root_gain  # sqrt(gain)
    double leverage  # sqrt(1 / left weight + 1 / right weight)

ctypedef int (*Visit)(
    void* context, Py_ssize_t group, double ceiling, const Edge* first, const Edge* last
) except -1 nogil

# Level l holds the sums of 2**l neighbouring groups each.
cdef struct Pyramid:
    Sieve* sieve
    const uint8_t* uniform  # per group: it holds one value, so has no cut inside
    Visit visit  # called on each group that stays open
    void* context
    double* levels[MAX_LEVELS]
    Py_ssize_t[MAX_LEVELS] sizes
    Py_ssize_t top
    double* spare  # two vectors of sums per level


cdef Sieve open_sieve(
    const Problem* problem, const Node* node, const Contest* contest
) noexcept nogil
cdef const double* stack_groups(Pyramid* pyramid, double* groups, Py_ssize_t n) noexcept nogil
cdef void measure_edge(
    Sieve* sieve, Edge* edge, const double* left, const double* right, bint is_candidate
) noexcept nogil
cdef int sift(const Pyramid* pyramid, const Edge* first, const Edge* last) except -1 nogil


cdef inline Py_ssize_t room_for_groups(const Problem* problem, Py_ssize_t n) noexcept nogil:
    """How many doubles stack_groups() needs for n groups and one vector that may follow them."""
    return (2 * n + 3 * MAX_LEVELS + 2) * problem.width


cdef inline bint is_open(const Sieve* sieve, double ceiling) noexcept nogil:
    return ceiling > sieve.best - sieve.slack
