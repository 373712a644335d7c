"""The one cut of a feature that splitter="random" tries. It needs the rows in no finer order than
left, right and missing.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from cartcore._core.arena cimport Arena, take, take_doubles
from cartcore._core.node cimport MISSING_RANK, Entry, Increment, Range, is_missing
from cartcore._core.sort cimport find_range
from cartcore._criteria.criterion cimport CLASS_BINS, SCORED, Run
from cartcore._criteria.running cimport add_increment
from cartcore._data.stored_values cimport read_node_feature
from cartcore._search.counting cimport cell_width, list_cells
from cartcore._search.runs cimport search_both_ways
from cartcore._search.sampling cimport finite_range, random_threshold
from cartcore._splitter cimport keep_one_cut, run_of


cdef enum:  # the sides of the cut
    LEFT
    RIGHT
    MISSING


cdef int search_random_cut(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil:
    """Return whether the feature varies."""
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t n = node.rows.n
    cdef double* values = take_doubles(&search.worker.scratch, n)
    read_node_feature(fit.dataset, node, feature, values)
    cdef Range seen = find_range(values, n)
    cdef double threshold = random_threshold(node, feature, seen, finite_range(values, n, seen))
    cdef Entry[MISSING + 1] sides
    cdef Run run = run_of(search, sides, 0, feature)
    if fit.counts_features and search.bin_scan != SCORED:
        run.cells = count_by_side(search, node, values, threshold)
        run.n = list_cells(search, <int64_t*>run.cells, LEFT, MISSING, MISSING, sides)
    else:
        run.entries, run.n = list_by_side(search, node, values, threshold, &run.first), n
    cdef bint varies = run.entries[0].rank != run.entries[run.n - 1].rank
    if varies:
        keep_one_cut(&run, &threshold)
        search_both_ways(search, &run)
    search.worker.scratch = mark
    return varies


cdef inline Py_ssize_t side_of_value(double value, double threshold) noexcept nogil:
    return RIGHT * (value > threshold) + MISSING * is_missing(value)


cdef inline int64_t* count_by_side(
    const Search* search, const Node* node, const double* values, double threshold
) except NULL nogil:
    cdef Py_ssize_t i, width = cell_width(search), size = (MISSING + 1) * width * sizeof(int64_t)
    cdef int64_t* cells = <int64_t*>take(&search.worker.scratch, size)
    cdef const Increment* increments = search.store.increments
    cdef const int32_t* rows = node.rows.numbers
    cdef Increment added, left = Increment(0, 0), total = search.fixed.total
    cdef int64_t mask
    cdef Py_ssize_t n_missing = 0
    memset(cells, 0, size)
    if search.bin_scan == CLASS_BINS:
        for i in range(node.rows.n):
            added = increments[rows[i]]
            cells[side_of_value(values[i], threshold) * width + added.value] += added.weight
        return cells
    for i in range(node.rows.n):  # a mask of all ones or none stands in for a branch
        added, mask = increments[rows[i]], -<int64_t>(values[i] <= threshold)
        left = Increment(left.weight + (added.weight & mask), left.value + (added.value & mask))
        n_missing += is_missing(values[i])
    cdef Increment* sides = <Increment*>cells
    if n_missing:
        for i in range(node.rows.n):
            if is_missing(values[i]):
                add_increment(&sides[MISSING], increments[rows[i]])
    sides[LEFT] = left
    sides[RIGHT] = Increment(
        total.weight - left.weight - sides[MISSING].weight,
        total.value - left.value - sides[MISSING].value,
    )
    return cells


cdef Entry* list_by_side(
    const Search* search, const Node* node, const double* values, double threshold, Py_ssize_t* cut
) except NULL nogil:
    cdef Entry* entries = <Entry*>take(&search.worker.scratch, node.rows.n * sizeof(Entry))
    cdef int32_t[MISSING + 1] ranks = [LEFT, RIGHT, MISSING_RANK]
    cdef Py_ssize_t[MISSING + 1] places
    cdef Py_ssize_t i, side, n_left = 0, n_right = 0
    for i in range(node.rows.n):
        n_left += values[i] <= threshold
        n_right += values[i] > threshold
    places[LEFT], places[RIGHT], places[MISSING], cut[0] = 0, n_left, n_left + n_right, n_left - 1
    for i in range(node.rows.n):
        side = side_of_value(values[i], threshold)
        entries[places[side]] = Entry(node.rows.numbers[i], ranks[side])
        places[side] += 1
    return entries
