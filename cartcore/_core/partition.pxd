# Stable partitions without branches: write each item to both sides, and advance only one.
#
# Where an item is stored depends on loads, and a processor may hold later loads back until it
# knows. So these loops load four items and their sides before they store any.

from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy


# A row number, or an Entry as one integer: as a struct it would pass through a vector register.
ctypedef fused Item:
    int32_t
    uint64_t


cdef inline Py_ssize_t side_of_item(Item item, const uint8_t* goes_right) noexcept nogil:
    cdef uint32_t row
    memcpy(&row, &item, sizeof(row))
    return goes_right[row]


cdef inline Py_ssize_t partition(
    Item* items, Py_ssize_t n, const uint8_t* goes_right, Item* spare
) noexcept nogil:
    """Put the items of the rows that go left first, and count them."""
    cdef Py_ssize_t i, k, n_right = 0
    cdef Py_ssize_t[4] right
    cdef Item[4] held
    for i in range(0, n - 3, 4):
        for k in range(4):
            held[k] = items[i + k]
            right[k] = side_of_item(held[k], goes_right)
        for k in range(4):
            items[i + k - n_right] = spare[n_right] = held[k]
            n_right += right[k]
    for i in range(n - n % 4, n):
        held[0] = items[i]
        right[0] = side_of_item(held[0], goes_right)
        items[i - n_right] = spare[n_right] = held[0]
        n_right += right[0]
    memcpy(items + n - n_right, spare, n_right * sizeof(Item))
    return n - n_right


cdef inline Py_ssize_t select(
    const int32_t* rows, const uint8_t* flags, Py_ssize_t n, uint8_t wanted, int32_t* chosen
) noexcept nogil:
    """Copy the rows whose flag is `wanted`, and count them. May write one row too many."""
    cdef Py_ssize_t i, k, count = 0
    cdef Py_ssize_t[4] is_wanted
    cdef int32_t[4] held
    for i in range(0, n - 3, 4):
        for k in range(4):
            held[k], is_wanted[k] = rows[i + k], flags[i + k] == wanted
        for k in range(4):
            chosen[count] = held[k]
            count += is_wanted[k]
    for i in range(n - n % 4, n):
        chosen[count] = rows[i]
        count += flags[i] == wanted
    return count
