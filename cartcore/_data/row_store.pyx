"""Copies of a few rows, numbered afresh from 0, so that they lie together in cache."""

from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from cartcore._core.arena cimport take, take_doubles, take_ints
from cartcore._core.compiler cimport prefetch
from cartcore._core.costs cimport PREFETCH_ROWS


ctypedef fused Number:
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
    store.terms, store.goes_right = NULL, NULL
    return store


cdef void copy_targets(RowStore* store, const Rows* rows, Py_ssize_t n_outputs) noexcept nogil:
    """Fill a new store with these rows."""
    store.n = rows.n
    copy_numbers(<double*>store.y, <double*>rows.store.y, rows, n_outputs)
    copy_numbers(<int32_t*>store.labels, <int32_t*>rows.store.labels, rows, n_outputs)
    copy_numbers(<int32_t*>store.counts, <int32_t*>rows.store.counts, rows, 1)
    copy_numbers(<double*>store.weights, <double*>rows.store.weights, rows, 1)


cdef int renumber_rows(
    Arena* arena, const DatasetView* dataset, Rows* rows, Py_ssize_t n_outputs
) except -1 nogil:
    """Move the rows into a store of their own. It must last as long as their subtree grows."""
    cdef const RowStore* old = rows.store
    cdef RowStore* store = new_row_store(arena, old, rows.n, n_outputs)
    cdef Py_ssize_t i
    copy_targets(store, rows, n_outputs)
    store.origin = rows.numbers
    if old.origin != NULL:
        store.origin = <int32_t*>copy_records(arena, old.origin, rows, sizeof(int32_t))
    if old.repeats != NULL:
        store.repeats = <int32_t*>copy_records(arena, old.repeats, rows, sizeof(int32_t))
    if old.bins != NULL:
        store.bins = <uint8_t*>copy_records(arena, old.bins, rows, dataset.n_features)
    if old.ranks != NULL:
        store.ranks = <int32_t*>copy_records(
            arena, old.ranks, rows, dataset.n_ranked * sizeof(int32_t)
        )
    rows.store, rows.numbers = store, take_ints(arena, rows.n)
    for i in range(rows.n):
        rows.numbers[i] = i
    return 0


cdef inline void copy_numbers(
    Number* target, Number* source, const Rows* rows, Py_ssize_t per_row
) noexcept nogil:
    cdef Py_ssize_t i
    if source == NULL:
        return
    for i in range(rows.n):
        if per_row == 1:
            target[i] = source[rows.numbers[i]]
        else:
            memcpy(
                target + i * per_row, source + rows.numbers[i] * per_row, per_row * sizeof(Number)
            )


cdef inline void copy_bytes(char* target, const char* source, Py_ssize_t size) noexcept nogil:
    """A short record goes as two moves that may overlap, which is quicker than a call."""
    if 16 <= size <= 32:
        memcpy(target, source, 16)
        memcpy(target + size - 16, source + size - 16, 16)
    elif 8 <= size < 16:
        memcpy(target, source, 8)
        memcpy(target + size - 8, source + size - 8, 8)
    elif 4 <= size < 8:
        memcpy(target, source, 4)
        memcpy(target + size - 4, source + size - 4, 4)
    else:
        memcpy(target, source, size)


cdef inline void* copy_records(
    Arena* arena, const void* source, const Rows* rows, Py_ssize_t size
) except NULL nogil:
    """`size` bytes for each row."""
    cdef char* target = <char*>take(arena, rows.n * size)
    cdef const char* ahead
    cdef Py_ssize_t i
    for i in range(rows.n):
        ahead = <char*>source + rows.numbers[min(i + PREFETCH_ROWS, rows.n - 1)] * size
        prefetch(ahead)
        prefetch(ahead + size - 1)
        copy_bytes(target + i * size, <char*>source + rows.numbers[i] * size, size)
    return target
