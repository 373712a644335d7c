from libc.stdint cimport int32_t, uint8_t

from cartcore._core.node cimport Entry
from cartcore._criteria.criterion cimport Edge, Objective, Run, Search
from cartcore._search.fit cimport Candidate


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

# One feature's rows in a node, as groups of neighbouring values: bins, or slices of them.
# They ascend, and none is empty.
cdef struct Groups:
    Py_ssize_t n  # without that of the missing values
    double* sums
    double* missing  # NULL if no value is
    int32_t* cells
    uint8_t* is_uniform  # the group holds one value


cdef inline Py_ssize_t room_for_groups(const Objective* objective, Py_ssize_t n) noexcept nogil:
    """How many doubles sum_groups() needs for n groups, and for one more that may follow them."""
    return (2 * n + 3 * MAX_HEIGHT + 2) * objective.width


cdef inline double bound_to_reach(const Bounding* bounding) noexcept nogil:
    """Rows whose bound is lower hold no cut that could win."""
    return bounding.best - bounding.search.slack


cdef int scan_candidates(
    const Search* search, const Groups* groups, const Candidate* candidates, Py_ssize_t n,
    const Entry* entries, const double* values,
) except -1 nogil
cdef int search_both_ways(const Search* search, const Run* run) except -1 nogil
cdef int bound_groups(Bounding* bounding, const Groups* groups, double* bounds) except -1 nogil
