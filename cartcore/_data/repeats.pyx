"""Rows that repeat, in X and in y. One of each, with a count, gives the same tree sooner."""

from libc.stdint cimport int32_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._core.arena cimport address_of
from cartcore._core.compiler cimport bit_length
from cartcore._core.costs cimport MAX_MERGED_FEATURES, MERGE_SAMPLE_ROWS
from cartcore._core.random cimport random_below
from cartcore._data.columns cimport value_at
from cartcore._data.dataset cimport Dataset, DatasetView

import numpy as np


# A hash set of rows, by their bins and their target. The bins are read eight at a time.
cdef struct RowSet:
    const DatasetView* dataset
    const char* targets
    Py_ssize_t target_size
    Py_ssize_t n_words
    uint64_t last_mask  # the bytes of a row's last word that are its own
    int32_t[MAX_MERGED_FEATURES] inexact  # features whose values must be compared too
    Py_ssize_t n_inexact
    int32_t* slots  # a row's number plus 1, or 0
    int n_bits


def find_representatives(Dataset dataset, y, bint is_for_many_fits):
    """For each row, the first that equals it; or None if more than a third are distinct."""
    cdef Py_ssize_t i, row, n_equal = 0, n_distinct = 0, n_rows = dataset.view.n_rows
    cdef Py_ssize_t n_features = dataset.view.n_features
    cdef Py_ssize_t n_hashed = n_rows - 8  # a word of any later row could reach past the bins
    cdef Py_ssize_t n_sample = min(MERGE_SAMPLE_ROWS, n_hashed // 8)
    if dataset.view.bins == NULL or n_features > MAX_MERGED_FEATURES or n_sample < 1:
        return None
    cdef RowSet rows
    open_row_set(&rows, &dataset.view, y)
    if rows.n_inexact and not is_for_many_fits:  # comparing values costs more than one fit gains
        return None

    # If n rows have k distinct values, a sample of m holds about m^2 / 2k - m^2 / 2n equal pairs.
    # For k = n / 3 that is m^2 / n. A single fit gains only from k = n / 17, or 8 times as many.
    slots = empty_slots(&rows, n_sample)
    for i in range(n_sample):
        row = i * n_hashed // n_sample + random_below(1, i, n_hashed // n_sample)
        n_equal += add_row(&rows, row, rows.n_words, rows.n_inexact) != row
    if n_equal * n_rows < n_sample * n_sample * (1 if is_for_many_fits else 8):
        return None

    slots = empty_slots(&rows, n_rows // 3 + 1)
    representatives = np.arange(n_rows, dtype=np.int32)
    cdef int32_t* first = <int32_t*>address_of(representatives)
    with nogil:
        for row in range(n_hashed):
            if rows.n_words == 1 and rows.n_inexact == 0:  # spelled out, for the compiler
                first[row] = add_row(&rows, row, 1, 0)
            else:
                first[row] = add_row(&rows, row, rows.n_words, rows.n_inexact)
            n_distinct += first[row] == row
            if 3 * n_distinct > n_rows:
                break
    del slots
    return None if 3 * n_distinct > n_rows else representatives


def merge_counts(const int32_t[::1] representatives, const int32_t[::1] counts):
    """Per representative, the total of its rows' counts and how many of those are not 0."""
    cdef Py_ssize_t row, n = len(representatives)
    cdef int32_t[::1] totals = np.zeros(n, np.int32)
    cdef int32_t[::1] repeats = totals if counts is None else np.zeros(n, np.int32)
    cdef bint has_counts = counts is not None
    with nogil:
        for row in range(n):
            if has_counts:
                totals[representatives[row]] += counts[row]
                repeats[representatives[row]] += counts[row] > 0
            else:
                totals[representatives[row]] += 1
    return totals.base, repeats.base


cdef int open_row_set(RowSet* rows, const DatasetView* dataset, y) except -1:
    cdef Py_ssize_t j
    rows.dataset, rows.targets, rows.target_size = dataset, <char*>address_of(y), y.itemsize
    rows.n_words, rows.last_mask, rows.n_inexact = (dataset.n_features + 7) // 8, 0, 0
    memset(&rows.last_mask, 0xFF, dataset.n_features - 8 * (rows.n_words - 1))
    for j in range(dataset.n_features):
        if not dataset.feature_bins[j].is_exact:
            rows.inexact[rows.n_inexact] = j
            rows.n_inexact += 1
    return 0


cdef object empty_slots(RowSet* rows, Py_ssize_t most_rows):
    rows.n_bits = bit_length(most_rows) + 1
    slots = np.zeros((<Py_ssize_t>1) << rows.n_bits, np.int32)
    rows.slots = <int32_t*>address_of(slots)
    return slots


cdef inline uint64_t word_of(const RowSet* rows, Py_ssize_t row, Py_ssize_t index) noexcept nogil:
    cdef uint64_t word
    memcpy(&word, <uint8_t*>rows.dataset.bins + row * rows.dataset.n_features + 8 * index, 8)
    return word & rows.last_mask if index == rows.n_words - 1 else word


cdef inline uint64_t target_of(const RowSet* rows, Py_ssize_t row) noexcept nogil:
    cdef uint64_t bits
    if rows.target_size == sizeof(int32_t):
        return (<const int32_t*>rows.targets)[row]
    memcpy(&bits, rows.targets + 8 * row, 8)
    return bits


cdef inline uint64_t value_bits(const RowSet* rows, Py_ssize_t row, Py_ssize_t k) noexcept nogil:
    cdef double value = value_at(&rows.dataset.columns[rows.inexact[k]], row)
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline uint64_t add_to_hash(uint64_t hashed, uint64_t word) noexcept nogil:
    return (hashed ^ word ^ (word >> 32)) * 0x9E3779B97F4A7C15ULL


cdef inline bint are_equal(
    const RowSet* rows, Py_ssize_t a, Py_ssize_t b, Py_ssize_t n_words, Py_ssize_t n_inexact
) noexcept nogil:
    cdef uint64_t difference = target_of(rows, a) ^ target_of(rows, b)
    cdef Py_ssize_t k
    for k in range(n_words):
        difference |= word_of(rows, a, k) ^ word_of(rows, b, k)
    for k in range(n_inexact):
        difference |= value_bits(rows, a, k) ^ value_bits(rows, b, k)
    return difference == 0


cdef inline Py_ssize_t add_row(
    RowSet* rows, Py_ssize_t row, Py_ssize_t n_words, Py_ssize_t n_inexact
) noexcept nogil:
    """Return the row in the set that equals this one, which is itself if there was none."""
    cdef uint64_t hashed = add_to_hash(0, target_of(rows, row))
    cdef Py_ssize_t k
    for k in range(n_words):
        hashed = add_to_hash(hashed, word_of(rows, row, k))
    for k in range(n_inexact):
        hashed = add_to_hash(hashed, value_bits(rows, row, k))
    cdef size_t slot = hashed >> (64 - rows.n_bits), mask = ((<size_t>1) << rows.n_bits) - 1
    while rows.slots[slot]:
        if are_equal(rows, rows.slots[slot] - 1, row, n_words, n_inexact):
            return rows.slots[slot] - 1
        slot = (slot + 1) & mask
    rows.slots[slot] = row + 1
    return row
