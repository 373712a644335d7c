"""Sorting: at most three radix passes over the leading bits of order-preserving integer keys."""

from libc.stdint cimport INT64_MIN, UINT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._arena cimport Arena, take
from cartcore._columns cimport is_missing
from cartcore._nodes cimport MISSING_RANK
from cartcore._workers cimport spend


cdef extern from *:
    int leading_zeros "__builtin_clzll"(unsigned long long bits) noexcept nogil
    int trailing_zeros "__builtin_ctzll"(unsigned long long bits) noexcept nogil

cdef enum:
    FEW = 20  # up to this many values, counting the smaller ones is quicker than radix passes
    SPARE_BITS = 12  # sorted beyond log2(n), so that few different values share all sorted bits


cdef int sort_values(Worker* worker, const double* values, Py_ssize_t n, Entry* entries) except -1 nogil:
    """List the indices of `values` in stable ascending order. `entries` may be their own memory."""
    cdef Arena mark = worker.scratch
    cdef uint64_t* keys = <uint64_t*>take(&worker.scratch, n * sizeof(uint64_t))
    cdef Py_ssize_t i
    for i in range(n):
        keys[i] = key_of(&values[i])
    sort_keys(worker, keys, n, entries)
    worker.scratch = mark
    return 0


cdef int sort_codes(
    Worker* worker, const uint8_t* codes, Py_ssize_t stride, Py_ssize_t missing,
    const int32_t* rows, Py_ssize_t n, Entry* entries,
) except -1 nogil:
    """The same for the one-byte codes of these rows, or of the first n; `missing` is the highest."""
    cdef Arena mark = worker.scratch
    cdef Entry* unsorted = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef uint32_t[257] counts
    cdef Py_ssize_t i, code
    memset(counts, 0, (missing + 1) * sizeof(uint32_t))
    for i in range(n):
        code = codes[(i if rows == NULL else rows[i]) * stride]
        unsorted[i] = Entry(i, code)
        counts[code] += 1
    cdef Py_ssize_t n_present = n - counts[missing]
    scatter(unsorted, n, 0, 255, counts, missing + 1, entries)
    for i in range(n_present, n):
        entries[i].rank = MISSING_RANK
    worker.scratch = mark
    return spend(worker, 2 * n)


cdef inline void scatter(
    const Entry* source, Py_ssize_t n, int shift, uint32_t mask, uint32_t* counts,
    Py_ssize_t n_digits, Entry* target,
) noexcept nogil:
    """One stable counting pass on a digit of the ranks, given how often each digit occurs."""
    cdef uint32_t[4] places
    cdef uint32_t count, digit, total = 0
    cdef Py_ssize_t k, i
    for i in range(n_digits):
        count = counts[i]
        counts[i] = total
        total += count
    for i in range(0, n - 3, 4):  # finding four places before filling them overlaps the waits
        for k in range(4):
            digit = <uint32_t>source[i + k].rank >> shift & mask
            places[k] = counts[digit]
            counts[digit] = places[k] + 1
        for k in range(4):
            target[places[k]] = source[i + k]
    for i in range(n & ~3, n):
        digit = <uint32_t>source[i].rank >> shift & mask
        target[counts[digit]] = source[i]
        counts[digit] += 1


cdef inline uint64_t key_of(const double* value) noexcept nogil:
    """An integer in the order of the values, with -0.0 equal to 0.0 and NaN above all."""
    cdef int64_t bits
    memcpy(&bits, value, 8)
    cdef uint64_t negative = bits >> 63
    cdef uint64_t magnitude = bits & ~INT64_MIN
    cdef uint64_t key = (magnitude ^ negative) - negative + <uint64_t>INT64_MIN
    return key | -<uint64_t>(magnitude > 0x7FF0000000000000ULL)


cdef inline int bit_length(uint64_t number) noexcept nogil:
    return 64 - leading_zeros(number | 1)


cdef int sort_keys(Worker* worker, const uint64_t* keys, Py_ssize_t n, Entry* entries) except -1 nogil:
    cdef uint64_t low = UINT64_MAX, above = 0, ones = 0, key
    cdef Py_ssize_t i
    if n <= FEW:
        sort_few(keys, n, entries)
        return 0
    for i in range(n):
        key = keys[i]
        low = min(low, key)
        above = max(above, key + 1)  # NaN's key wraps to 0
        ones |= key if key != UINT64_MAX else 0
    above = max(above, low)

    # Drop the bits that no two keys differ in; then keep as many leading bits as n needs.
    cdef int exact_shift = trailing_zeros(ones | <uint64_t>INT64_MIN)
    cdef uint64_t span = above - low - (above > low)
    cdef int shift = max(exact_shift, bit_length(span) - min(31, bit_length(n - 1) + SPARE_BITS))
    cdef int n_bits = bit_length((span >> shift) + 1)  # all ones is kept for NaN
    sort_prefixes(worker, keys, n, low, shift, n_bits, entries)
    if shift > exact_shift:
        settle_shared_prefixes(worker, keys, n, entries)
    return 0


cdef void sort_few(const uint64_t* keys, Py_ssize_t n, Entry* entries) noexcept nogil:
    cdef uint32_t[FEW] taken
    cdef Py_ssize_t i, j, smaller
    memset(taken, 0, sizeof(taken))
    for i in range(n):
        smaller = 0
        for j in range(n):
            smaller += keys[j] < keys[i]
        entries[smaller + taken[smaller]] = Entry(
            i, MISSING_RANK if keys[i] == UINT64_MAX else smaller
        )
        taken[smaller] += 1


cdef int sort_prefixes(
    Worker* worker, const uint64_t* keys, Py_ssize_t n, uint64_t low, int shift, int n_bits,
    Entry* entries,
) except -1 nogil:
    """Sort by (key - low) >> shift, which becomes the rank; least significant digit first."""
    cdef int widest = max(6, min(11, bit_length(n)))
    cdef int n_passes = min(3, (n_bits + widest - 1) // widest)
    cdef int digit_bits = (n_bits + n_passes - 1) // n_passes
    cdef uint32_t mask = (1 << digit_bits) - 1, prefix
    cdef Arena mark = worker.scratch
    cdef uint32_t* counts = <uint32_t*>take(&worker.scratch, 3 * sizeof(uint32_t) << digit_bits)
    cdef uint32_t* middle = counts + mask + 1
    cdef uint32_t* top = middle + mask + 1
    cdef Entry* spare = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef Entry* source = spare if n_passes & 1 else entries
    cdef Entry* target = entries if n_passes & 1 else spare
    cdef Py_ssize_t i
    cdef int step

    memset(counts, 0, n_passes * sizeof(uint32_t) << digit_bits)
    for i in range(n):
        prefix = <uint32_t>((keys[i] - low) >> shift) | -<uint32_t>(keys[i] == UINT64_MAX)
        source[i] = Entry(i, <int32_t>prefix)
        counts[prefix & mask] += 1
        if n_passes > 1:
            middle[prefix >> digit_bits & mask] += 1
        if n_passes > 2:
            top[prefix >> 2 * digit_bits & mask] += 1
    for step in range(n_passes):
        scatter(source, n, step * digit_bits, mask, counts, mask + 1, target)
        source, target = target, source
        counts += mask + 1
        spend(worker, 2 * n)
    worker.scratch = mark
    return 0


cdef int settle_shared_prefixes(
    Worker* worker, const uint64_t* keys, Py_ssize_t n, Entry* entries
) except -1 nogil:
    """Order the runs that the prefix left tied, and make each rank the count of smaller keys."""
    cdef Py_ssize_t start = 0, stop
    cdef int32_t prefix
    cdef uint64_t differences
    while start < n and entries[start].rank != MISSING_RANK:
        prefix = entries[start].rank
        entries[start].rank = start
        stop = start + 1
        differences = 0
        while stop < n and entries[stop].rank == prefix:
            entries[stop].rank = start
            differences |= keys[entries[stop].row] ^ keys[entries[start].row]
            stop += 1
        if differences:
            sort_run(worker, keys, entries, start, stop - start)
        start = stop
    return 0


cdef int sort_run(
    Worker* worker, const uint64_t* keys, Entry* entries, Py_ssize_t start, Py_ssize_t n
) except -1 nogil:
    """Each call strips at least SPARE_BITS from the keys, so the recursion is shallow."""
    cdef Arena mark = worker.scratch
    cdef uint64_t* run_keys = <uint64_t*>take(&worker.scratch, n * sizeof(uint64_t))
    cdef Entry* order = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef Py_ssize_t i, rank = start
    for i in range(n):
        run_keys[i] = keys[entries[start + i].row]
    sort_keys(worker, run_keys, n, order)
    for i in range(n):
        order[i].row = entries[start + order[i].row].row
    for i in range(n):
        if i and order[i].rank != order[i - 1].rank:
            rank = start + i
        entries[start + i] = Entry(order[i].row, rank)
    worker.scratch = mark
    return 0
