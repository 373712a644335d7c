"""Features with few values need no sorting: sum the rows by value, and scan those sums."""

from libc.string cimport memset

from cartcore._core.arena cimport take
from cartcore._core.costs cimport FEATURES_PER_TILE
from cartcore._core.node cimport Increment, Range, bins_of, count_present
from cartcore._criteria.criterion cimport Run
from cartcore._data.bin_mapper cimport MAX_BINS
from cartcore._data.dataset cimport ranges_of
from cartcore._search.runs cimport search_both_ways
from cartcore._search.sampling cimport finite_range, random_threshold
from cartcore._search.tiles cimport ClassIncrement, add_to_tile
from cartcore._splitter cimport keep_one_cut, run_of, value_in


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
        tile.bins[k], tile.cells[k], k = bins_of(node.rows.store, features[j]), cells, k + 1
        if k == FEATURES_PER_TILE:
            break
    tile.n_features = k
    cdef Increment* increments = search.store.increments
    if search.bin_scan == CLASS_BINS:
        add_to_tile(tile, width, node.rows.numbers, node.rows.n, <ClassIncrement*>increments, True)
    else:
        add_to_tile(tile, 0, node.rows.numbers, node.rows.n, increments, True)
    return 0


cdef int scan_counts(
    const Search* search, const Fit* fit, const Node* node, Py_ssize_t feature, const void* cells
) except -1 nogil:
    """Return whether the feature varies."""
    cdef const FeatureBins* bins = &fit.dataset.feature_bins[feature]
    cdef Entry[MAX_BINS + 2] entries
    cdef Py_ssize_t n = list_cells(
        search, <int64_t*>cells, bins.first, bins.stop, bins.missing, entries
    )
    if n == 1:
        return False
    cdef Run run = run_of(search, entries, n, feature)
    run.cells, run.values = cells, &ranges_of(fit.dataset, feature).low
    run.value_step = sizeof(Range) // sizeof(double)
    cdef double threshold
    if fit.limits.random_cuts:
        threshold = draw_cut(node, &run)
        keep_one_cut(&run, &threshold)
    search_both_ways(search, &run)
    return True


cdef inline double draw_cut(const Node* node, Run* run) noexcept nogil:
    """Return a random threshold among the run's values, and make its cut the run's first."""
    cdef Py_ssize_t i, n_present = count_present(run.entries, run.n)
    cdef double[MAX_BINS] values
    for i in range(n_present):
        values[i] = value_in(run, run.entries[i])
    cdef Range seen = Range(values[0], values[n_present - 1])
    cdef double threshold = random_threshold(
        node, run.feature, seen, finite_range(values, n_present, seen)
    )
    for i in range(1, n_present):
        run.first += values[i] <= threshold
    return threshold
