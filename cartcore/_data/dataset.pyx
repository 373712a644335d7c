"""X, prepared once and then only read, by any number of fits on any number of threads."""

from libc.math cimport NAN

from cartcore._core.arena cimport Arena, address_of, take, take_doubles
from cartcore._core.costs cimport MAX_UNSORTED_BINS
from cartcore._core.node cimport MISSING_RANK
from cartcore._core.pool cimport Job, Part, ThreadPool, Worker, count_work, parallel_for, plan_parts
from cartcore._core.sort cimport MAX_KEY, sort_values
from cartcore._data.bin_mapper cimport has_bins
from cartcore._data.columns cimport read_values

import numpy as np

MAX_RANKED_ROWS = MAX_KEY


cdef class Dataset:
    """Dense columns, read where they lie. `n_levels` is 0 for a numeric one, or empty for all."""

    def __init__(self, X, tuple n_levels=()):
        self.columns, self.arrays = Columns(X, n_levels), []
        self.view.columns, self.view.n_features = self.columns.each, self.columns.count
        self.view.n_rows = self.columns.n_rows
        self.view.has_short_rows = isinstance(X, np.ndarray) and X.itemsize < X.strides[0] <= 256

    @staticmethod
    def from_sparse(matrix, tuple n_levels, ThreadPool pool):
        """From a SciPy CSC matrix that stores no zero, and no cell twice."""
        cdef Dataset dataset = Dataset(np.broadcast_to(0.0, matrix.shape), n_levels)
        cdef SparseColumns* sparse = &dataset.view.sparse
        starts = matrix.indptr.astype(np.int32)
        features = np.arange(len(starts) - 1, dtype=np.int32).repeat(np.diff(starts))
        values, entries = matrix.data.astype(float), np.empty((matrix.nnz + 1, 2), np.int32)
        entries[:matrix.nnz, 0] = matrix.indices
        dataset.arrays += starts, features, values, entries
        sparse.n, sparse.entries = matrix.nnz, <Entry*>address_of(entries)
        sparse.values, sparse.features = <double*>address_of(values), <int32_t*>address_of(features)
        sparse.starts = <int32_t*>address_of(starts)
        on_each(pool, sort_stored_values, &dataset.view, 8 * sparse.n)
        return dataset

    @property
    def has_bins(self):
        return self.view.feature_bins != NULL

    def adopt(self, binning):
        """Take on the result of `binning.bin_values`."""
        cdef Py_ssize_t j, n_features = self.view.n_features
        cdef const Py_ssize_t* offsets = <Py_ssize_t*>address_of(binning.offsets)
        ranges, described = binning.ranges.copy(), np.empty(n_features * sizeof(FeatureBins), "u1")
        cdef FeatureBins* each = <FeatureBins*>address_of(described)
        cdef Range* bin_ranges = <Range*>address_of(ranges)
        for j in range(n_features):
            describe_bins(&each[j], bin_ranges, offsets[j], offsets[j + 1])
            each[j].is_exact &= has_bins(&self.view.columns[j])
            self.view.n_exact += each[j].is_exact
            if each[j].is_exact and each[j].stop - each[j].first <= MAX_UNSORTED_BINS:
                self.view.n_few_valued += 1
        self.view.has_short_rows &= self.view.n_exact < n_features
        self.binning = binning
        self.arrays += ranges, described
        self.view.feature_bins, self.view.bin_ranges = each, bin_ranges
        self.view.bins, self.view.n_bins = <uint8_t*>address_of(binning.bins), offsets[n_features]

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
