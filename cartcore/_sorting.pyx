"""Sorting: two or three radix passes over a monotone summary of the values, then the few ties.

The summary is a value's place in the range. Values that crowd into one place, as under an outlier,
are sorted again by the leading bits of order-preserving integer keys.
"""

from libc.math cimport fabs
from libc.stdint cimport INT64_MIN, UINT64_MAX, int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._nodes cimport MISSING_RANK, count_present
from cartcore._workers cimport spend


cdef enum:
    SPARE_BITS = 12  # sorted beyond log2(n), so that few different values share all sorted bits
    EVEN_SPARE_BITS = 7


cdef int sort_values(
    Worker* worker, const double* values, Py_ssize_t n, Entry* entries
) except -1 nogil:
    """List the indices of `values` in stable ascending order. `entries` may be their own memory."""
    cdef Arena mark = worker.scratch
    cdef double* own = <double*>memcpy(take_doubles(&worker.scratch, n), values, n * sizeof(double))
    if n <= FEW:
        sort_few_values(own, NULL, n, entries)
    elif not sort_evenly(worker, own, n, entries):
        sort_by_keys(worker, own, n, entries)
    worker.scratch = mark
    return 0


cdef inline bint are_whole(const double* values, Py_ssize_t n) noexcept nogil:
    """Whether all are integers or NaN, given that they are below 2**51."""
    cdef double fraction, big = 6755399441055744.0  # 1.5 * 2**52: adding it rounds to an integer
    cdef uint64_t bits, fractions = 0
    cdef Py_ssize_t i
    for i in range(n):
        fraction = fabs((values[i] + big) - big - values[i])
        fraction = fraction if fraction > 0 else 0
        memcpy(&bits, &fraction, 8)
        fractions |= bits
    return not fractions


cdef bint sort_evenly(
    Worker* worker, const double* values, Py_ssize_t n, Entry* entries
) except -1 nogil:
    """Sort by the place in the range, if that is finite. Integers are their own places."""
    cdef double low, high
    find_range(values, n, &low, &high)
    if not (low == high and fabs(low) < 1e15 or 1e-290 < high - low < 1e300):
        return False
    cdef int n_bits = min(30, bit_length(n - 1) + EVEN_SPARE_BITS)
    cdef double place, top = (1 << n_bits) - 1, scale = (top - 1) / (high - low)
    cdef bint is_exact = low == high or (
        high - low < top and fabs(low) < 1e15 and are_whole(values, FEW) and are_whole(values, n)
    )
    if is_exact:
        n_bits, scale = bit_length(<uint64_t>(high - low) + 1), 1
    cdef Entry* unsorted = first_buffer(worker, n, n_bits, entries)
    cdef Py_ssize_t i
    for i in range(n):
        place = (values[i] - low) * scale
        unsorted[i] = Entry(i, <int32_t>(place if place < top else MISSING_RANK))
    sort_ranks(worker, unsorted, n, n_bits, entries)
    if not is_exact:
        settle_shared_ranks(worker, values, n, entries)
    return True


cdef int sort_codes(
    Worker* worker, const uint8_t* codes, Py_ssize_t stride, Py_ssize_t missing,
    const int32_t* rows, Py_ssize_t n, Entry* entries,
) except -1 nogil:
    """The same for the one-byte codes of these rows, or of the first n. `missing` is the last."""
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


cdef int sort_by_keys(
    Worker* worker, const double* values, Py_ssize_t n, Entry* entries
) except -1 nogil:
    cdef uint64_t low = UINT64_MAX, above = 0, ones = 0, key
    cdef Py_ssize_t i
    for i in range(n):
        key = key_of(&values[i])
        low = min(low, key)
        above = max(above, key + 1)  # NaN's key wraps to 0
        ones |= key if key != UINT64_MAX else 0
    above = max(above, low)

    # Drop the bits that no two keys differ in; then keep as many leading bits as n needs.
    cdef int exact_shift = trailing_zeros(ones | <uint64_t>INT64_MIN)
    cdef uint64_t span = above - low - (above > low)
    cdef int shift = max(exact_shift, bit_length(span) - min(31, bit_length(n - 1) + SPARE_BITS))
    cdef int n_bits = bit_length((span >> shift) + 1)  # all ones is kept for NaN
    cdef Entry* unsorted = first_buffer(worker, n, n_bits, entries)
    for i in range(n):
        key = key_of(&values[i])
        unsorted[i] = Entry(
            i, MISSING_RANK if key == UINT64_MAX else <int32_t>((key - low) >> shift)
        )
    sort_ranks(worker, unsorted, n, n_bits, entries)
    return settle_shared_ranks(worker, values, n, entries) if shift > exact_shift else 0


cdef inline int count_passes(Py_ssize_t n, int n_bits) noexcept nogil:
    cdef int widest = max(7, min(11, bit_length(n)))
    return min(3, (n_bits + widest - 1) // widest)


cdef inline Entry* first_buffer(
    Worker* worker, Py_ssize_t n, int n_bits, Entry* entries
) except NULL nogil:
    """Where the unsorted entries must lie for the last pass to end in `entries`."""
    if count_passes(n, n_bits) & 1:
        return <Entry*>take(&worker.scratch, n * sizeof(Entry))
    return entries


cdef int sort_ranks(
    Worker* worker, Entry* source, Py_ssize_t n, int n_bits, Entry* entries
) except -1 nogil:
    """Sort by the low bits of the ranks, least significant digit first."""
    cdef int step, n_passes = count_passes(n, n_bits)
    cdef int digit_bits = (n_bits + n_passes - 1) // n_passes
    cdef uint32_t rank, mask = (1 << digit_bits) - 1
    cdef Arena mark = worker.scratch
    cdef uint32_t* counts = <uint32_t*>take(&worker.scratch, 3 * sizeof(uint32_t) << digit_bits)
    cdef uint32_t* middle = counts + mask + 1
    cdef uint32_t* top = middle + mask + 1
    cdef Entry* target = entries
    if source == entries:
        target = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef Py_ssize_t i
    memset(counts, 0, n_passes * sizeof(uint32_t) << digit_bits)
    for i in range(n):
        rank = source[i].rank
        counts[rank & mask] += 1
        if n_passes > 1:
            middle[rank >> digit_bits & mask] += 1
        if n_passes > 2:
            top[rank >> 2 * digit_bits & mask] += 1
    for step in range(n_passes):
        scatter(source, n, step * digit_bits, mask, counts + (step << digit_bits), mask + 1, target)
        source, target = target, source
        spend(worker, 2 * n)
    worker.scratch = mark
    return 0


cdef int settle_shared_ranks(
    Worker* worker, const double* values, Py_ssize_t n, Entry* entries
) except -1 nogil:
    """Order the runs that the radix passes left tied. A rank becomes a count of smaller values."""
    cdef Py_ssize_t i, stop, start = 0, n_present = count_present(entries, n)
    cdef int32_t rank, previous = MISSING_RANK
    cdef int32_t is_tied, row, last_row = 0
    i = 0
    while i < n_present:
        rank, row = entries[i].rank, entries[i].row
        is_tied = rank == previous  # if not, read the first value, which is in cache
        if is_tied & (values[row & -is_tied] != values[last_row & -is_tied]):
            stop = i + 1
            while stop < n_present and entries[stop].rank == rank:
                stop += 1
            sort_run(worker, values, entries, start, stop - start)
            i = stop
            continue
        start += (i - start) & (is_tied - 1)
        entries[i].rank, previous, last_row = start, rank, row
        i += 1
    return 0


cdef int sort_run(
    Worker* worker, const double* values, Entry* entries, Py_ssize_t start, Py_ssize_t n
) except -1 nogil:
    """Each sort by keys strips at least SPARE_BITS from them, so the recursion is shallow."""
    cdef Py_ssize_t i, rank = start
    cdef int32_t[2] pair = [entries[start].row, entries[start + 1].row]
    if n == 2:
        i = values[pair[1]] < values[pair[0]]
        entries[start], entries[start + 1] = Entry(pair[i], start), Entry(pair[1 - i], start + 1)
        return 0
    cdef Arena mark = worker.scratch
    cdef double* own = take_doubles(&worker.scratch, n)
    cdef Entry* order = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    for i in range(n):
        own[i] = values[entries[start + i].row]
    if n <= FEW:
        sort_few_values(own, NULL, n, order)
    else:
        sort_by_keys(worker, own, n, order)
    for i in range(n):
        order[i].row = entries[start + order[i].row].row
    for i in range(n):
        if i and order[i].rank != order[i - 1].rank:
            rank = start + i
        entries[start + i] = Entry(order[i].row, rank)
    worker.scratch = mark
    return 0
