from libc.stdint cimport uint8_t

from cartcore._criteria.criterion cimport Edge, Objective, Search


cdef enum:
    MAX_HEIGHT = 24  # of the tree of sums over the groups

ctypedef int (*Visit)(
    void* context, Py_ssize_t group, double bound, const Edge* first, const Edge* last
) except -1 nogil

# Branch and bound over groups of rows, such as bins, that lie in one feature's order.
cdef struct Bounding:
    const Search* search
    Py_ssize_t feature
    double best  # the greatest gain known of a legal cut, in any feature
    const uint8_t* is_uniform  # per group: it holds one value, so has no cut inside
    Visit visit  # called on each group that is not ruled out
    void* context
    # A binary tree of sums: layer h holds those of 2**h neighbouring groups each.
    double* layers[MAX_HEIGHT]
    Py_ssize_t[MAX_HEIGHT] sizes
    Py_ssize_t height
    double* spare  # two sums per layer


cdef const double* sum_groups(Bounding* bounding, double* groups, Py_ssize_t n) noexcept nogil
cdef void measure_edge(
    Bounding* bounding, Edge* edge, const double* left, const double* right, bint is_a_cut
) noexcept nogil
cdef int branch_and_bound(Bounding* bounding, const Edge* first, const Edge* last) except -1 nogil


cdef inline Py_ssize_t room_for_groups(const Objective* objective, Py_ssize_t n) noexcept nogil:
    """How many doubles sum_groups() needs for n groups, and for one more that may follow them."""
    return (2 * n + 3 * MAX_HEIGHT + 2) * objective.width


cdef inline double bound_to_reach(const Bounding* bounding) noexcept nogil:
    """Rows whose bound is lower hold no cut that could win."""
    return bounding.best - bounding.search.slack
