"""Sweeps for criteria whose cost is dear: skip the stretches of a run that the bounds rule out."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t

from cartcore._arena cimport Arena, take_doubles
from cartcore._bounds cimport (
    MAX_GROUPS,
    Edge,
    Pyramid,
    Sieve,
    measure_edge,
    open_sieve,
    room_for_groups,
    sift,
    stack_groups,
)
from cartcore._criteria cimport SWEPT_SUMS, SWEPT_VECTOR
from cartcore._nodes cimport MODEL, Entry, Problem
from cartcore._summary cimport sum_entries
from cartcore._sums cimport Side, combine
from cartcore._sweeps cimport sweep_into
from cartcore._workers cimport spend


# Entries of a run, in groups; group g spans starts[g]:starts[g + 1].
cdef struct Stretch:
    const Search* search
    const Run* run
    const Swept* swept
    Sieve* sieve
    Py_ssize_t[MAX_GROUPS + 1] starts
    uint8_t[MAX_GROUPS] uniform


cdef inline Py_ssize_t grain(const Problem* problem) noexcept nogil:
    """The fewest rows that are worth a bound."""
    return 4 if problem.family == MODEL else 8


cdef bint is_worth_sifting(const Search* search, const Run* run) noexcept nogil:
    cdef Py_ssize_t least = 16 if search.problem.family == MODEL else 96
    if search.form == SWEPT_VECTOR:
        return run.stop - run.first >= 512
    return search.form == SWEPT_SUMS and run.stop - run.first >= least


cdef int sweep_open_stretches(const Search* search, const Run* run, Swept* swept) except -1 nogil:
    """Fill in `swept`, giving an infinite cost to the cuts that cannot win."""
    cdef const Problem* problem = search.problem
    cdef Py_ssize_t cut, width = problem.width
    cdef Sieve sieve = open_sieve(problem, search.node, search.contest)
    cdef double* before = take_doubles(&search.worker.scratch, 4 * width)
    cdef double* after = before + width
    sieve.feature = run.feature
    for cut in range(run.first, run.stop):
        swept.left[cut].cost = swept.right[cut].cost = INFINITY
    sum_entries(problem, search.node, search.targets, run.entries, run.first, before, after)
    sum_entries(
        problem, search.node, search.targets, run.entries + run.stop + 1, run.n - run.stop - 1,
        after, after + width,
    )
    if run.before != NULL:
        combine(problem, before, before, run.before)
        combine(problem, after, after, run.after)
    cdef Stretch whole
    whole.search, whole.run, whole.swept, whole.sieve = search, run, swept, &sieve
    return sift_stretch(&whole, run.first, run.stop + 1, before, after)


cdef int sift_stretch(
    const Stretch* outer, Py_ssize_t start, Py_ssize_t stop, const double* before,
    const double* after,
) except -1 nogil:
    """Each call makes the groups many times shorter, so the recursion is shallow."""
    cdef const Search* search = outer.search
    cdef const Problem* problem = search.problem
    cdef Arena mark = search.worker.scratch
    cdef Stretch stretch
    stretch.search, stretch.run = search, outer.run
    stretch.swept, stretch.sieve = outer.swept, outer.sieve
    cdef Py_ssize_t g, n = form_groups(&stretch, start, stop), width = problem.width
    cdef double* groups = take_doubles(&search.worker.scratch, room_for_groups(problem, n))
    cdef double* spare = take_doubles(&search.worker.scratch, 2 * width)
    for g in range(n):
        sum_entries(
            problem, search.node, search.targets, stretch.run.entries + stretch.starts[g],
            stretch.starts[g + 1] - stretch.starts[g], groups + g * width, spare,
        )
        spend(search.worker, (stretch.starts[g + 1] - stretch.starts[g]) * width // 4)

    cdef Pyramid pyramid
    cdef Edge first, last
    pyramid.sieve, pyramid.uniform = stretch.sieve, stretch.uniform
    pyramid.visit, pyramid.context = visit_group, &stretch
    cdef const double* inside = stack_groups(&pyramid, groups, n)
    combine(problem, spare, inside, after)
    combine(problem, spare + width, before, inside)
    measure_edge(stretch.sieve, &first, before, spare, False)
    measure_edge(stretch.sieve, &last, spare + width, after, False)
    sift(&pyramid, &first, &last)
    search.worker.scratch = mark
    return 0


cdef Py_ssize_t form_groups(Stretch* stretch, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Groups of about equal length that never part equal values. A long run stands alone."""
    cdef const Entry* entries = stretch.run.entries
    cdef Py_ssize_t length = max(
        grain(stretch.search.problem), 2 * (stop - start) // MAX_GROUPS + 2
    )
    cdef Py_ssize_t end, n = 0
    while start < stop:
        end = min(start + length, stop)
        if entries[start].rank == entries[end - 1].rank:
            while end < stop and entries[end].rank == entries[start].rank:
                end += 1
        else:
            while end < stop and entries[end].rank == entries[end - 1].rank:
                end -= 1
        stretch.starts[n], stretch.uniform[n] = start, entries[start].rank == entries[end - 1].rank
        start, n = end, n + 1
    stretch.starts[n] = stop
    return n


cdef int visit_group(
    void* context, Py_ssize_t group, double _ceiling, const Edge* first, const Edge* last
) except -1 nogil:
    cdef const Stretch* stretch = <Stretch*>context
    cdef const Run* run = stretch.run
    cdef Side* left = stretch.swept.left
    cdef Side* right = stretch.swept.right
    cdef Py_ssize_t start = stretch.starts[group], stop = stretch.starts[group + 1]
    cdef Py_ssize_t n = stop - start
    if first.legal_gain > -INFINITY:
        left[start - 1], right[start - 1] = first.left, first.right
    if last.legal_gain > -INFINITY:
        left[stop - 1], right[stop - 1] = last.left, last.right
    if stretch.uniform[group]:
        return 0
    if n > 2 * grain(stretch.search.problem):
        return sift_stretch(stretch, start, stop, first.left_sums, last.right_sums)
    cdef Run part = Run(
        run.entries + start, n, 0, n - 1, first.left_sums, last.right_sums, NULL, run.feature, 0
    )
    return sweep_into(stretch.search, &part, left + start, right + start)
