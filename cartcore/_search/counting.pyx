"""Features with few values need no sorting: sum the rows by value, and scan those sums.

A random cut is the extreme case. Its rows have one of three values: left, right or missing.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from cartcore._core.arena cimport Arena, take, take_doubles
from cartcore._core.costs cimport FEATURES_PER_TILE
from cartcore._core.node cimport MISSING_RANK, Entry, Range, Term, is_missing
from cartcore._core.sort cimport find_range
from cartcore._criteria.criterion cimport Run
from cartcore._data.bin_mapper cimport MAX_BINS
from cartcore._data.dataset cimport ranges_of
from cartcore._data.stored_values cimport read_node_feature
from cartcore._search.runs cimport search_both_ways
from cartcore._search.sampling cimport random_threshold
from cartcore._search.tiles cimport ClassTerm, add_to_tile
from cartcore._splitter cimport run_of


cdef enum:  # the sides of a random cut
    LEFT
    RIGHT
    MISSING


cdef int count_tile(
    const Search* search, const Fit* fit, const Node* node, const int32_t* features,
    Py_ssize_t n_features, Tile* tile,
) except -1 nogil:
    """Count the first few of these features that are counted, in scratch memory."""
    cdef Py_ssize_t j, k = 0, width = cell_width(search)
    cdef const FeatureBins* bins
    cdef int64_t* cells
    for j in range(n_features):
        if j and not is_counted(search, fit, node, features[j]):
            continue
        bins = &fit.dataset.feature_bins[features[j]]
        cells = <int64_t*>take(&search.worker.scratch, (bins.missing + 1) * width * sizeof(int64_t))
        memset(
            cells + bins.first * width, 0, (bins.missing + 1 - bins.first) * width * sizeof(int64_t)
        )
        tile.bins[k], tile.cells[k], k = node.rows.store.bins + features[j], cells, k + 1
        if k == FEATURES_PER_TILE:
            break
    tile.n_features, tile.row_stride = k, fit.dataset.n_features
    if search.bin_scan == CLASS_BINS:
        add_to_tile(
            tile, width, node.rows.numbers, node.rows.n, <ClassTerm*>search.store.terms, True
        )
    else:
        add_to_tile(tile, 0, node.rows.numbers, node.rows.n, search.store.terms, True)
    return 0


cdef inline bint holds_rows(const Search* search, const int64_t* cell) noexcept nogil:
    cdef int64_t weights = cell[0]
    cdef Py_ssize_t k
    if search.bin_scan == CLASS_BINS:
        for k in range(1, search.fixed.n_classes):
            weights |= cell[k]
    return weights != 0


cdef inline Py_ssize_t list_cells(
    const Search* search, const int64_t* cells, Py_ssize_t first, Py_ssize_t stop,
    Py_ssize_t missing, Entry* entries,
) noexcept nogil:
    """An entry for each cell that holds rows."""
    cdef Py_ssize_t bin, n = 0, width = cell_width(search)
    for bin in range(first, stop):
        entries[n] = Entry(bin, bin)
        n += holds_rows(search, cells + bin * width)
    entries[n] = Entry(missing, MISSING_RANK)
    return n + holds_rows(search, cells + missing * width)


cdef int scan_counts(
    const Search* search, const Fit* fit, Py_ssize_t feature, const void* cells
) except -1 nogil:
    """Return whether the feature varies."""
    cdef const FeatureBins* bins = &fit.dataset.feature_bins[feature]
    cdef Entry[MAX_BINS + 2] entries
    cdef Py_ssize_t n = list_cells(
        search, <int64_t*>cells, bins.first, bins.stop, bins.missing, entries
    )
    if n == 1:
        return False
    cdef Run run = run_of(entries, n, feature)
    run.cells, run.values = cells, &ranges_of(fit.dataset, feature).low
    run.value_step = sizeof(Range) // sizeof(double)
    search_both_ways(search, &run)
    return True


cdef int search_random_cut(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature
) except -1 nogil:
    """Return whether the feature varies."""
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t n = node.rows.n
    cdef double* values = take_doubles(&search.worker.scratch, n)
    read_node_feature(fit.dataset, node, feature, values)
    cdef Range seen = find_range(values, n)
    cdef double threshold = random_threshold(node, feature, seen.low, seen.high)
    cdef Entry[MISSING + 1] sides
    cdef Run run = run_of(sides, 0, feature)
    if fit.counts_features and search.bin_scan != SCORED:
        run.cells = count_by_side(search, node, values, threshold)
        run.n = list_cells(search, <int64_t*>run.cells, LEFT, MISSING, MISSING, sides)
    else:
        run.entries, run.n = list_by_side(search, node, values, threshold, &run.first), n
    cdef bint varies = run.entries[0].rank != run.entries[run.n - 1].rank
    if varies:
        # With a value_step of 0 both neighbours read as the threshold, so their midpoint is too.
        run.stop, run.values = run.first + 1, &threshold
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
    cdef const Term* terms = search.store.terms
    cdef const int32_t* rows = node.rows.numbers
    cdef Term term, left = Term(0, 0), right = Term(0, 0), total = search.fixed.total
    cdef int64_t mask
    if search.bin_scan == CLASS_BINS:
        memset(cells, 0, size)
        for i in range(node.rows.n):
            term = terms[rows[i]]
            cells[side_of_value(values[i], threshold) * width + term.value] += term.weight
        return cells
    for i in range(node.rows.n):  # in registers; a mask of all ones or none stands in for a branch
        term, mask = terms[rows[i]], -<int64_t>(values[i] <= threshold)
        left = Term(left.weight + (term.weight & mask), left.value + (term.value & mask))
        mask = -<int64_t>(values[i] > threshold)
        right = Term(right.weight + (term.weight & mask), right.value + (term.value & mask))
    (<Term*>cells)[LEFT], (<Term*>cells)[RIGHT] = left, right
    (<Term*>cells)[MISSING] = Term(
        total.weight - left.weight - right.weight, total.value - left.value - right.value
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
