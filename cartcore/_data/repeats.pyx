"""Rows that repeat, in X and in y. One of each, with a count, gives the same tree sooner."""

cimport cython
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._core.arena cimport address_of
from cartcore._core.compiler cimport bit_length
from cartcore._core.random cimport random_below
from cartcore._core.summation cimport add_compensated
from cartcore._core.tuning cimport MAX_MERGED_FEATURES, MERGE_SAMPLE_ROWS
from cartcore._data.columns cimport gather_values
from cartcore._data.dataset cimport Dataset, DatasetView, has_exact_bins

import numpy as np

cdef enum:
    BLOCK = 128  # rows whose keys are written together, a feature at a time
    MAX_WORDS = 1 + MAX_MERGED_FEATURES


# A hash set of rows. A row's key is some 64-bit words: its target, then its exact bins, eight to a
# word, and the bits of its other values.
@cython.final
cdef class RowSet:
    cdef const DatasetView* dataset
    cdef const char* targets
    cdef Py_ssize_t target_size
    cdef Py_ssize_t n_words
    cdef Py_ssize_t n
    cdef uint64_t* members  # of each: its key, then its row's number
    cdef int32_t* buckets  # a member's index plus 1, or 0
    cdef int n_bits
    cdef tuple owners

    def __init__(self, Dataset dataset, y, Py_ssize_t most_rows):
        cdef Py_ssize_t n_exact = dataset.view.n_exact
        self.dataset, self.targets = &dataset.view, <char*>address_of(y)
        self.target_size, self.n_bits = y.itemsize, bit_length(most_rows) + 1
        self.n_words = 1 + (n_exact + 7) // 8 + (dataset.view.n_features - n_exact)
        members = np.empty((most_rows, self.n_words + 1), np.uint64)
        buckets = np.zeros((<Py_ssize_t>1) << self.n_bits, np.int32)
        self.members, self.buckets = <uint64_t*>address_of(members), <int32_t*>address_of(buckets)
        self.owners = members, buckets

    cdef bint replace_by_first_equal(self, int32_t[::1] rows, Py_ssize_t most_distinct) noexcept:
        """Give up, and return False, on meeting too many distinct rows."""
        cdef uint64_t[MAX_WORDS][BLOCK] keys
        cdef Py_ssize_t i, n, start = 0
        with nogil:
            while start < rows.shape[0] and self.n <= most_distinct:
                n = min(BLOCK, rows.shape[0] - start)
                self.write_keys(&rows[start], n, keys)
                for i in range(n):
                    rows[start + i] = self.add(rows[start + i], &keys[0][i])
                start += n
        return self.n <= most_distinct

    cdef void write_keys(
        self, const int32_t* rows, Py_ssize_t n, uint64_t[MAX_WORDS][BLOCK] keys
    ) noexcept nogil:
        cdef Py_ssize_t i, j, n_packed = 0, n_unpacked = 0
        cdef double[BLOCK] values
        cdef const uint8_t* bins
        cdef uint64_t* words
        memset(keys, 0, self.n_words * sizeof(keys[0]))
        for i in range(n):
            if self.target_size == sizeof(uint32_t):
                keys[0][i] = (<const uint32_t*>self.targets)[rows[i]]
            else:
                keys[0][i] = (<const uint64_t*>self.targets)[rows[i]]
        for j in range(self.dataset.n_features):
            if has_exact_bins(self.dataset, j):
                bins, words = self.dataset.bins + j * self.dataset.n_rows, keys[1 + n_packed // 8]
                for i in range(n):
                    words[i] = (words[i] << 8) | bins[rows[i]]
                n_packed += 1
            else:
                n_unpacked += 1
                gather_values(&self.dataset.columns[j], NULL, rows, n, values)
                memcpy(keys[self.n_words - n_unpacked], values, n * sizeof(double))

    cdef inline int32_t add(self, int32_t row, const uint64_t* key) noexcept nogil:
        """Return the row in the set with this key, which is `row` itself if there was none."""
        cdef Py_ssize_t k, n_words = self.n_words
        cdef uint64_t difference, hashed = 0
        cdef uint64_t* member
        for k in range(n_words):
            hashed = (hashed ^ key[k * BLOCK] ^ (key[k * BLOCK] >> 32)) * 0x9E3779B97F4A7C15ULL
        cdef size_t bucket = hashed >> (64 - self.n_bits), mask = ((<size_t>1) << self.n_bits) - 1
        while self.buckets[bucket]:
            member, difference = self.members + (self.buckets[bucket] - 1) * (n_words + 1), 0
            for k in range(n_words):
                difference |= member[k] ^ key[k * BLOCK]
            if difference == 0:
                return member[n_words]
            bucket = (bucket + 1) & mask
        member = self.members + self.n * (n_words + 1)
        for k in range(n_words):
            member[k] = key[k * BLOCK]
        member[n_words] = row
        self.n += 1
        self.buckets[bucket] = self.n
        return row


def find_representatives(Dataset dataset, y, bint is_for_many_fits):
    """For each row, the first that equals it; or None if more than a third are distinct."""
    cdef Py_ssize_t i, n_rows = dataset.view.n_rows, n_features = dataset.view.n_features
    cdef Py_ssize_t n_sample = min(MERGE_SAMPLE_ROWS, n_rows // 8)
    if n_features > MAX_MERGED_FEATURES or n_sample < 1:
        return None
    if dataset.view.n_exact < n_features and not is_for_many_fits:
        return None  # comparing values costs more than one fit gains

    # If n rows have k distinct values, a sample of m holds about m^2 / 2k - m^2 / 2n equal pairs.
    # For k = n / 3 that is m^2 / n. A single fit gains only from k = n / 17, or 8 times as many.
    cdef int32_t[::1] sample = np.empty(n_sample, np.int32)
    for i in range(n_sample):
        sample[i] = i * n_rows // n_sample + random_below(1, i, n_rows // n_sample)
    cdef RowSet sampled = RowSet(dataset, y, n_sample)
    sampled.replace_by_first_equal(sample, n_sample)
    if (n_sample - sampled.n) * n_rows < n_sample * n_sample * (1 if is_for_many_fits else 8):
        return None

    rows = np.arange(n_rows, dtype=np.int32)
    cdef RowSet distinct = RowSet(dataset, y, n_rows // 3 + BLOCK)
    return rows if distinct.replace_by_first_equal(rows, n_rows // 3) else None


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


def merge_weights(const int32_t[::1] representatives, const double[::1] weights):
    """As merge_counts(). The totals are compensated, so the order of the rows moves no gain."""
    cdef Py_ssize_t row, first, n = len(representatives)
    cdef double[::1] totals = np.zeros(n), carries = np.zeros(n)
    cdef int32_t[::1] repeats = np.zeros(n, np.int32)
    with nogil:
        for row in range(n):
            first = representatives[row]
            add_compensated(&totals[first], &carries[first], weights[row])
            repeats[first] += weights[row] > 0
    return totals.base, repeats.base
