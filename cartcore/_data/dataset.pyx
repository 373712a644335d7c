"""X, prepared once and then only read, by any number of fits on any number of threads.

A subtree copies its rows into a store of its own, so that they lie together in cache.
"""

from libc.math cimport NAN
from libc.string cimport memcpy

from cartcore._core.arena cimport address_of, array_over, take, take_doubles, take_ints
from cartcore._core.compiler cimport bit_length
from cartcore._core.node cimport MISSING_RANK
from cartcore._core.pool cimport Job, Part, ThreadPool, count_work, parallel_for, plan_parts
from cartcore._core.sort cimport MAX_KEY, sort_values
from cartcore._core.tuning cimport FEATURES_PER_TILE, MAX_UNSORTED_BINS
from cartcore._data.columns cimport read_values

import numpy as np


ctypedef fused Number:
    uint8_t
    int32_t
    double


cdef class Dataset:
    """Dense columns, read where they lie. `n_levels` is 0 for a numeric one, or empty for all."""

    def __init__(self, X, tuple n_levels=()):
        self.columns, self.arrays = Columns(X, n_levels), []
        self.view.columns, self.view.n_features = self.columns.each, self.columns.count
        self.view.n_rows = self.columns.n_rows

    @staticmethod
    def from_sparse(matrix, tuple n_levels, ThreadPool pool):
        """From CompressedColumns that store no zero, and no cell twice."""
        cdef Dataset dataset = Dataset(np.broadcast_to(0.0, matrix.shape), n_levels)
        cdef SparseColumns* sparse = &dataset.view.sparse
        starts = matrix.indptr.astype(np.int32)
        features = np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))
        values, entries = matrix.data.astype(float), np.empty((len(features) + 1, 2), np.int32)
        entries[:len(features), 0] = matrix.indices
        dataset.arrays += starts, features, values, entries
        sparse.n, sparse.entries = len(features), <Entry*>address_of(entries)
        sparse.values, sparse.features = <double*>address_of(values), <int32_t*>address_of(features)
        sparse.starts = <int32_t*>address_of(starts)
        on_each(pool, sort_stored_values, &dataset.view, 8 * sparse.n)
        return dataset

    def index_rows(self):
        """Let the stored values be found by row too."""
        cdef SparseColumns* sparse = &self.view.sparse
        rows = array_over(sparse.entries, 2 * sparse.n, np.int32)[::2]
        starts = np.append(0, np.bincount(rows, minlength=self.view.n_rows).cumsum()).astype("i4")
        cdef int32_t[::1] places = np.empty(sparse.n + 1, np.int32), filled = starts.copy()
        cdef Py_ssize_t i
        for i in range(sparse.n):
            places[filled[sparse.entries[i].row]] = i
            filled[sparse.entries[i].row] += 1
        self.arrays += starts, places
        sparse.row_starts, sparse.places = <int32_t*>address_of(starts), &places[0]

    def adopt(self, binning):
        """Take on the result of `binning.bin_values`, or of `slices.slice_values`."""
        cdef Py_ssize_t j, n_features = self.view.n_features
        cdef const Py_ssize_t* offsets = <Py_ssize_t*>address_of(binning.offsets)
        ranges, described = binning.ranges.copy(), np.empty(n_features * sizeof(FeatureBins), "u1")
        cdef FeatureBins* each = <FeatureBins*>address_of(described)
        cdef Range* bin_ranges = <Range*>address_of(ranges)
        self.view.n_exact = self.view.n_few_valued = 0
        for j in range(n_features):
            describe_bins(&each[j], bin_ranges, offsets[j], offsets[j + 1])
            each[j].is_exact &= has_bins(&self.view.columns[j])
            self.view.n_exact += each[j].is_exact
            each[j].is_few_valued = (
                each[j].is_exact and each[j].stop - each[j].first <= MAX_UNSORTED_BINS
            )
            self.view.n_few_valued += each[j].is_few_valued
        self.binning = binning
        self.arrays += ranges, described
        self.view.feature_bins, self.view.bin_ranges = each, bin_ranges
        self.view.bins, self.view.n_bins = <uint8_t*>address_of(binning.bins), offsets[n_features]
        self.view.origin = <int32_t*>address_of(binning.origin)
        if binning.slices is not None:
            self.view.slices = <uint8_t*>address_of(binning.slices)
            self.view.slice_ranges = <Range*>address_of(binning.slice_ranges)
            self.view.slice_bits = bit_length(len(binning.slice_ranges) // self.view.n_bins) - 1

    def rank(self, ThreadPool pool):
        """Rank the values of each feature whose bins are not exact, for quicker sorts."""
        cdef FeatureBins* each = <FeatureBins*>self.view.feature_bins
        cdef Py_ssize_t j
        for j in range(self.view.n_features):
            if not each[j].is_exact:
                each[j].rank_column = self.view.n_ranked
                self.view.n_ranked += 1
        if self.view.n_ranked:
            ranks = np.empty((self.view.n_ranked, self.view.n_rows), np.int32)
            self.arrays.append(ranks)
            self.view.ranks = <int32_t*>address_of(ranks)
            on_each(pool, rank_features, &self.view, 8 * ranks.size)


cdef void describe_bins(
    FeatureBins* bins, Range* all_ranges, Py_ssize_t offset, Py_ssize_t end
) noexcept:
    cdef Range* ranges = all_ranges + offset
    cdef int32_t bin
    bins.offset, bins.missing, bins.rank_column, bins.is_exact = offset, end - offset - 1, -1, True
    bins.first, bins.stop = bins.missing, 0
    for bin in range(bins.missing):
        if ranges[bin].low <= ranges[bin].high:
            bins.first, bins.stop = min(bins.first, bin), bin + 1
            bins.is_exact &= ranges[bin].low == ranges[bin].high
    bins.first = min(bins.first, bins.stop)
    ranges[bins.missing] = Range(NAN, NAN)


cdef int on_each(ThreadPool pool, Job job, DatasetView* dataset, Py_ssize_t work) except -1:
    cdef Worker* worker = pool.queue.workers
    with nogil:
        parallel_for(
            worker, job, dataset, dataset.n_features, plan_parts(worker, dataset.n_features, work)
        )
    return 0


cdef int rank_features(Worker* worker, void* context, Part features) except -1 nogil:
    cdef const DatasetView* dataset = <DatasetView*>context
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t i, j, n = dataset.n_rows
    cdef double* values = take_doubles(&worker.scratch, n)
    cdef Entry* entries = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef int32_t* ranks
    cdef int32_t rank
    for j in range(features.start, features.stop):
        if dataset.feature_bins[j].rank_column < 0:
            continue
        ranks, rank = <int32_t*>dataset.ranks + dataset.feature_bins[j].rank_column * n, 0
        read_values(&dataset.columns[j], 0, n, values)
        sort_values(worker, values, NULL, n, entries)
        for i in range(n):
            rank += i > 0 and entries[i].rank != entries[i - 1].rank
            ranks[entries[i].row] = MAX_KEY if entries[i].rank == MISSING_RANK else rank
    worker.scratch = mark
    return 0


cdef int sort_stored_values(Worker* worker, void* context, Part features) except -1 nogil:
    cdef const SparseColumns* sparse = &(<DatasetView*>context).sparse
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t i, j, n, start, rank = 0
    cdef Entry* entries = <Entry*>sparse.entries
    cdef double* values = <double*>sparse.values
    cdef Entry* order
    cdef double* sorted_values
    for j in range(features.start, features.stop):
        start, n = sparse.starts[j], sparse.starts[j + 1] - sparse.starts[j]
        order = <Entry*>take(&worker.scratch, n * sizeof(Entry))
        sorted_values = take_doubles(&worker.scratch, n)
        sort_values(worker, values + start, NULL, n, order)
        for i in range(n):
            sorted_values[i] = values[start + order[i].row]
            order[i].row = entries[start + order[i].row].row
        for i in range(n):
            if i == 0 or order[i].rank != order[i - 1].rank:
                rank = start + i
            entries[start + i], values[start + i] = Entry(order[i].row, rank), sorted_values[i]
        worker.scratch = mark
        count_work(worker, 8 * n)
    return 0


cdef RowStore* new_row_store(
    Arena* arena, const RowStore* like, Py_ssize_t n, Py_ssize_t n_outputs
) except NULL nogil:
    """Room for the targets and weights of n rows, of the kinds that `like` has."""
    cdef RowStore* store = <RowStore*>take(arena, sizeof(RowStore))
    store.n = n
    store.y = NULL if like.y == NULL else take_doubles(arena, n * n_outputs)
    store.labels = NULL if like.labels == NULL else take_ints(arena, n * n_outputs)
    store.counts = NULL if like.counts == NULL else take_ints(arena, n)
    store.weights = NULL if like.weights == NULL else take_doubles(arena, n)
    store.repeats, store.origin, store.bins, store.ranks = NULL, NULL, NULL, NULL
    store.slices, store.slice_bits, store.increments, store.goes_right = NULL, 0, NULL, NULL
    return store


cdef void copy_targets(RowStore* store, const Rows* rows, Py_ssize_t n_outputs) noexcept nogil:
    """Fill a new store with these rows."""
    store.n = rows.n
    copy_numbers(<double*>store.y, <double*>rows.store.y, rows, n_outputs)
    copy_numbers(<int32_t*>store.labels, <int32_t*>rows.store.labels, rows, n_outputs)
    copy_numbers(<int32_t*>store.counts, <int32_t*>rows.store.counts, rows, 1)
    copy_numbers(<double*>store.weights, <double*>rows.store.weights, rows, 1)


cdef int renumber_rows(
    Worker* worker, const DatasetView* dataset, Rows* rows, Py_ssize_t n_outputs, bint is_screened
) except -1 nogil:
    """Move the rows into a store of their own. It must last as long as their subtree grows."""
    cdef Arena* arena = &worker.scratch
    cdef const RowStore* old = rows.store
    cdef RowStore* store = new_row_store(arena, old, rows.n, n_outputs)
    cdef Py_ssize_t i
    copy_targets(store, rows, n_outputs)
    store.origin = rows.numbers
    if old.origin != NULL:
        store.origin = copy_columns(worker, <int32_t*>old.origin, rows, 1)
    if old.repeats != NULL:
        store.repeats = copy_columns(worker, <int32_t*>old.repeats, rows, 1)
    if is_screened and old.slices != NULL:
        store.slices = copy_columns(worker, <uint8_t*>old.slices, rows, dataset.n_features)
        store.slice_ranges, store.slice_bits = old.slice_ranges, old.slice_bits
    if old.bins != NULL and (is_screened or dataset.n_exact):  # the rows read only exact bins
        store.bins = copy_columns(worker, <uint8_t*>old.bins, rows, dataset.n_features)
    if old.ranks != NULL:
        store.ranks = copy_columns(worker, <int32_t*>old.ranks, rows, dataset.n_ranked)
    rows.store, rows.numbers = store, take_ints(arena, rows.n)
    for i in range(rows.n):
        rows.numbers[i] = i
    return 0


def reorder_rows(Number[:, ::1] columns, const int32_t[::1] order, ThreadPool pool):
    """In place, give row i of each column what row order[i] has."""
    cdef Worker* worker = pool.queue.workers
    cdef Arena mark = worker.scratch
    cdef RowStore store
    cdef Rows rows = Rows(&store, <int32_t*>&order[0], len(order))
    cdef Py_ssize_t n, j = 0
    cdef Number* first
    store.n = rows.n
    with nogil:
        while j < columns.shape[0]:
            first, n = &columns[j, 0], min(FEATURES_PER_TILE, columns.shape[0] - j)
            memcpy(first, copy_columns(worker, first, &rows, n), n * rows.n * sizeof(Number))
            worker.scratch, j = mark, j + n


cdef inline void copy_numbers(
    Number* target, Number* source, const Rows* rows, Py_ssize_t per_row
) noexcept nogil:
    cdef const int32_t* numbers = rows.numbers
    cdef Py_ssize_t i
    if source == NULL:
        return
    for i in range(rows.n):
        if per_row == 1:
            target[i] = source[numbers[i]]
        else:
            memcpy(target + i * per_row, source + numbers[i] * per_row, per_row * sizeof(Number))


cdef inline Number* copy_columns(
    Worker* worker, Number* source, const Rows* rows, Py_ssize_t n_columns
) except NULL nogil:
    """Of a matrix that has a column per feature. A few at a time, so that their waits overlap."""
    cdef const int32_t* numbers = rows.numbers
    cdef Py_ssize_t i, k, j = 0, n = rows.n, n_old = rows.store.n
    cdef Number* target = <Number*>take(&worker.scratch, n * n_columns * sizeof(Number))
    cdef Number[FEATURES_PER_TILE] held
    while j + FEATURES_PER_TILE <= n_columns:
        for i in range(n):
            for k in range(FEATURES_PER_TILE):
                held[k] = source[(j + k) * n_old + numbers[i]]
            for k in range(FEATURES_PER_TILE):
                target[(j + k) * n + i] = held[k]
        j += FEATURES_PER_TILE
        count_work(worker, n)
    for j in range(j, n_columns):
        copy_numbers(target + j * n, source + j * n_old, rows, 1)
        count_work(worker, n)
    return target
