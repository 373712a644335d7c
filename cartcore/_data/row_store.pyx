"""Copies of a few rows, numbered afresh from 0, so that they lie together in cache."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from cartcore._core.arena cimport take, take_doubles, take_ints
from cartcore._core.costs cimport FEATURES_PER_TILE
from cartcore._core.pool cimport count_work


ctypedef fused Number:
    uint8_t
    int32_t
    double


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
    store.increments, store.goes_right = NULL, NULL
    return store


cdef void copy_targets(RowStore* store, const Rows* rows, Py_ssize_t n_outputs) noexcept nogil:
    """Fill a new store with these rows."""
    store.n = rows.n
    copy_numbers(<double*>store.y, <double*>rows.store.y, rows, n_outputs)
    copy_numbers(<int32_t*>store.labels, <int32_t*>rows.store.labels, rows, n_outputs)
    copy_numbers(<int32_t*>store.counts, <int32_t*>rows.store.counts, rows, 1)
    copy_numbers(<double*>store.weights, <double*>rows.store.weights, rows, 1)


cdef int renumber_rows(
    Worker* worker, const DatasetView* dataset, Rows* rows, Py_ssize_t n_outputs, bint keeps_bins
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
    if keeps_bins and old.bins != NULL:
        store.bins = copy_columns(worker, <uint8_t*>old.bins, rows, dataset.n_features)
    if old.ranks != NULL:
        store.ranks = copy_columns(worker, <int32_t*>old.ranks, rows, dataset.n_ranked)
    rows.store, rows.numbers = store, take_ints(arena, rows.n)
    for i in range(rows.n):
        rows.numbers[i] = i
    return 0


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
