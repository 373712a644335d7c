"""Stable sorts of rows by one feature. They give entries, in which equal values share a rank.

A few values are placed by counting the smaller ones. More take up to three radix passes over a
rough rank, which is a value's place in the range; then the few that share one are put in order.
Values that crowd together, as under an outlier, get their rough ranks from their bits.
"""

from libc.math cimport fabs
from libc.stdint cimport INT32_MAX, INT64_MAX, UINT64_MAX, int64_t, uint32_t, uint64_t
from libc.string cimport memcpy

from cartcore._core.arena cimport Arena, take, take_doubles, take_zeros
from cartcore._core.compiler cimport bit_length, trailing_zeros
from cartcore._core.node cimport MISSING_RANK, count_present, is_missing
from cartcore._core.pool cimport count_work
from cartcore._core.tuning cimport FEW_KEYS, FEW_VALUES


cdef enum:
    # A rough rank has this many bits beyond log2(n), so that few different values share one.
    SPARE_BITS_BY_PLACE = 7
    SPARE_BITS_BY_BITS = 12
    LANES = 16  # keys that are compared with another at once


cdef int sort_values(
    Worker* worker, const double* values, const int32_t* rows, Py_ssize_t n, Entry* entries
) except -1 nogil:
    """List `rows`, or else the indices, by these values. `entries` may be the values' memory."""
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t i
    if <void*>values == <void*>entries:
        values = <double*>memcpy(take_doubles(&worker.scratch, n), values, n * sizeof(double))
    if n <= FEW_VALUES:
        sort_few_values(values, rows, n, entries)
    else:
        if not sort_by_place(worker, values, n, entries):
            sort_by_bits(worker, values, n, entries)
        if rows != NULL:
            for i in range(n):
                entries[i].row = rows[entries[i].row]
    worker.scratch = mark
    return 0


cdef int sort_keys(
    Worker* worker, const int32_t* keys, const int32_t* rows, Py_ssize_t n, Entry* entries
) except -1 nogil:
    """List `rows` by keys from 0 to MAX_KEY."""
    if n <= FEW_KEYS:
        sort_few_keys(keys, rows, n, entries)
        return 0
    cdef Arena mark = worker.scratch
    cdef int32_t low = MAX_KEY, high = 0
    cdef Py_ssize_t i
    for i in range(n):
        low = min(low, keys[i])
        high = max(high, (keys[i] + 1) & MAX_KEY)  # a missing key wraps round to 0
    cdef int n_bits = bit_length(max(high - low, 0))
    cdef Entry* unsorted = first_buffer(worker, n, n_bits, entries)
    for i in range(n):
        unsorted[i] = Entry(rows[i], MISSING_RANK if keys[i] == MAX_KEY else keys[i] - low)
    sort_ranks(worker, unsorted, n, n_bits, entries)
    worker.scratch = mark
    return 0


cdef inline void sort_few_values(
    const double* values, const int32_t* rows, Py_ssize_t n, Entry* entries
) noexcept nogil:
    cdef uint32_t taken = 0, place
    cdef Py_ssize_t i, j, n_smaller, n_present = 0
    for i in range(n):
        n_present += not is_missing(values[i])
    for i in range(n):
        n_smaller = n_present * is_missing(values[i])
        for j in range(n):
            n_smaller += values[j] < values[i]
        place = n_smaller + trailing_zeros((~taken) >> n_smaller)  # after the equal ones so far
        taken |= 1 << place
        entries[place] = Entry(
            i if rows == NULL else rows[i], MISSING_RANK if n_smaller == n_present else n_smaller
        )


cdef inline void sort_few_keys(
    const int32_t* keys, const int32_t* rows, Py_ssize_t n, Entry* entries
) noexcept nogil:
    """With its index appended, every key is unique, and its place is the number of smaller ones."""
    cdef int32_t[FEW_KEYS + LANES] unique, places
    cdef int32_t[LANES] own, n_smaller
    cdef Py_ssize_t i, j, lane
    for i in range(n):
        unique[i] = keys[i] * FEW_KEYS + i
    for lane in range(LANES):
        unique[n + lane] = INT32_MAX
    for i in range((n + LANES - 1) // LANES):
        for lane in range(LANES):
            own[lane], n_smaller[lane] = unique[i * LANES + lane], 0
        for j in range(n):
            for lane in range(LANES):
                n_smaller[lane] += unique[j] < own[lane]
        memcpy(&places[i * LANES], n_smaller, sizeof(n_smaller))
    for i in range(n):
        entries[places[i]] = Entry(rows[i], MISSING_RANK if keys[i] == MAX_KEY else keys[i])


cdef inline bint are_whole(const double* values, Py_ssize_t n) noexcept nogil:
    """Whether all are integers or NaN, given that they are below 2**51."""
    cdef double fraction, big = 6755399441055744.0  # 1.5 * 2**52: adding it rounds to an integer
    cdef uint64_t bits, any_bits = 0
    cdef Py_ssize_t i
    for i in range(n):
        fraction = fabs((values[i] + big) - big - values[i])
        fraction = fraction if fraction > 0 else 0
        memcpy(&bits, &fraction, 8)
        any_bits |= bits  # compilers vectorise this, but not a sum of floats
    return any_bits == 0


cdef bint sort_by_place(
    Worker* worker, const double* values, Py_ssize_t n, Entry* entries
) except -1 nogil:
    """Rank roughly by distance from the least value. Return False if the range is too extreme."""
    cdef Range seen = find_range(values, n)
    cdef double low = seen.low, span = seen.high - seen.low
    if not ((span == 0 and fabs(low) < 1e15) or 1e-290 < span < 1e300):
        return False
    cdef int n_bits = min(30, bit_length(n - 1) + SPARE_BITS_BY_PLACE)
    cdef double place, top = (1 << n_bits) - 1, scale = (top - 1) / span
    cdef bint is_exact = span == 0 or (
        span < top and fabs(low) < 1e15 and are_whole(values, FEW_VALUES) and are_whole(values, n)
    )
    if is_exact:
        n_bits, scale = bit_length(<uint64_t>span + 1), 1
    cdef Entry* unsorted = first_buffer(worker, n, n_bits, entries)
    cdef Py_ssize_t i
    for i in range(n):
        place = (values[i] - low) * scale
        unsorted[i] = Entry(i, <int32_t>(place if place < top else MISSING_RANK))
    sort_ranks(worker, unsorted, n, n_bits, entries)
    if not is_exact:
        order_shared_ranks(worker, values, n, entries)
        count_work(worker, n)
    return True


cdef inline uint64_t ordered_bits(double value) noexcept nogil:
    """An integer in the order of the values, with -0.0 equal to 0.0 and NaN above all."""
    cdef int64_t bits
    memcpy(&bits, &value, 8)
    cdef uint64_t middle = <uint64_t>INT64_MAX + 1, magnitude = bits & INT64_MAX
    cdef uint64_t key = middle - magnitude if bits < 0 else middle + magnitude
    return UINT64_MAX if is_missing(value) else key


cdef int sort_by_bits(
    Worker* worker, const double* values, Py_ssize_t n, Entry* entries
) except -1 nogil:
    cdef uint64_t key, low = UINT64_MAX, high = 0, used_bits = <uint64_t>INT64_MAX + 1
    cdef Py_ssize_t i
    for i in range(n):
        key = ordered_bits(values[i])
        if key != UINT64_MAX:
            low, high = min(low, key), max(high, key)
            used_bits |= key

    # Drop the low bits that no key uses; then keep as many leading bits as n needs.
    cdef int exact_shift = trailing_zeros(used_bits)
    cdef uint64_t span = max(high, low) - low
    cdef int shift = max(
        exact_shift, bit_length(span) - min(31, bit_length(n - 1) + SPARE_BITS_BY_BITS)
    )
    cdef int n_bits = bit_length((span >> shift) + 1)  # all ones is kept for NaN
    cdef Entry* unsorted = first_buffer(worker, n, n_bits, entries)
    for i in range(n):
        key = ordered_bits(values[i])
        unsorted[i] = Entry(
            i, MISSING_RANK if key == UINT64_MAX else <int32_t>((key - low) >> shift)
        )
    sort_ranks(worker, unsorted, n, n_bits, entries)
    if shift > exact_shift:
        order_shared_ranks(worker, values, n, entries)
    return 0


cdef inline int count_passes(Py_ssize_t n, int n_bits) noexcept nogil:
    cdef int widest_digit = max(8, min(11, bit_length(n)))
    return min(3, (n_bits + widest_digit - 1) // widest_digit)


cdef inline Entry* first_buffer(
    Worker* worker, Py_ssize_t n, int n_bits, Entry* entries
) except NULL nogil:
    """Where the unsorted entries must lie for the last pass to end in `entries`."""
    if count_passes(n, n_bits) % 2:
        return <Entry*>take(&worker.scratch, n * sizeof(Entry))
    return entries


cdef int sort_ranks(
    Worker* worker, Entry* source, Py_ssize_t n, int n_bits, Entry* entries
) except -1 nogil:
    """Sort by the low bits of the ranks, least significant digit first."""
    cdef int step, n_passes = count_passes(n, n_bits)
    cdef int digit_bits = (n_bits + n_passes - 1) // n_passes
    cdef Py_ssize_t i, n_digits = 1 << digit_bits
    cdef uint32_t rank, mask = n_digits - 1
    cdef Arena mark = worker.scratch
    cdef uint32_t* counts = <uint32_t*>take_zeros(
        &worker.scratch, n_passes * n_digits * sizeof(uint32_t)
    )
    cdef Entry* target = entries
    if source == entries:
        target = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    for i in range(n):
        rank = source[i].rank
        counts[rank & mask] += 1
        if n_passes > 1:
            counts[n_digits + ((rank >> digit_bits) & mask)] += 1
        if n_passes > 2:
            counts[2 * n_digits + ((rank >> (2 * digit_bits)) & mask)] += 1
    for step in range(n_passes):
        scatter(source, n, step * digit_bits, mask, counts + step * n_digits, target)
        source, target = target, source
        count_work(worker, 2 * n)
    worker.scratch = mark
    return 0


cdef inline void scatter(
    const Entry* source, Py_ssize_t n, int shift, uint32_t mask, uint32_t* counts, Entry* target
) noexcept nogil:
    """One stable counting pass on a digit of the ranks, given how often each digit occurs."""
    cdef uint32_t[4] places
    cdef uint32_t digit, total = 0
    cdef Py_ssize_t k, i
    for i in range(mask + 1):
        counts[i], total = total, total + counts[i]
    for i in range(0, n - 3, 4):  # finding four places before filling them overlaps the waits
        for k in range(4):
            digit = (<uint32_t>source[i + k].rank >> shift) & mask
            places[k] = counts[digit]
            counts[digit] = places[k] + 1
        for k in range(4):
            target[places[k]] = source[i + k]
    for i in range(n - n % 4, n):
        digit = (<uint32_t>source[i].rank >> shift) & mask
        target[counts[digit]] = source[i]
        counts[digit] += 1


cdef int order_shared_ranks(
    Worker* worker, const double* values, Py_ssize_t n, Entry* entries
) except -1 nogil:
    """Order different values that share a rough rank. A rank becomes a count of smaller values."""
    cdef Py_ssize_t stop, i = 0, start = 0, n_present = count_present(entries, n)
    cdef int32_t rank, row, last_rank = MISSING_RANK, last_row = 0
    cdef int32_t shares  # all ones if the entry shares the last one's rank, else 0
    while i < n_present:
        rank, row = entries[i].rank, entries[i].row
        shares = -<int32_t>(rank == last_rank)
        # Masks stand in for branches, which ties would make unpredictable. values[0] is in cache.
        if shares & (values[row & shares] != values[last_row & shares]):
            stop = i + 1
            while stop < n_present and entries[stop].rank == rank:
                stop += 1
            sort_again(worker, values, entries, start, stop - start)
            i = stop
            continue
        start += (i - start) & ~shares
        entries[i].rank, last_rank, last_row = start, rank, row
        i += 1
    return 0


cdef int sort_again(
    Worker* worker, const double* values, Entry* entries, Py_ssize_t start, Py_ssize_t n
) except -1 nogil:
    """Each sort by bits strips at least SPARE_BITS_BY_BITS of them, so the recursion is shallow."""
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
    if n <= FEW_VALUES:
        sort_few_values(own, NULL, n, order)
    else:
        sort_by_bits(worker, own, n, order)
    for i in range(n):
        order[i].row = entries[start + order[i].row].row
    for i in range(n):
        if i and order[i].rank != order[i - 1].rank:
            rank = start + i
        entries[start + i] = Entry(order[i].row, rank)
    worker.scratch = mark
    return 0
