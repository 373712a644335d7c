from libc.math cimport fabsf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from cartcore._core.pool cimport Worker
from cartcore._data.columns cimport Column


cdef enum:
    MAX_BINS = 255  # for values; missing ones take the next

# A value finds its slot on a grid by arithmetic, and the slot names its bin.
cdef enum Grid:
    NO_GRID  # a categorical feature with more levels than there are bins
    INTEGER_GRID  # a slot per integer
    EVEN_GRID  # slots of one width, which the sample shows to be fine enough
    SQUEEZED_GRID  # slots widen towards the tails, and only hint at the bin: `starts` decides

# The bin of each slot follows this struct in memory.
cdef struct BinMapper:
    Grid grid
    int32_t n_bins  # for values
    int32_t n_slots  # on an integer or even grid, the last is for missing values
    bint has_few_values
    double origin
    double scale
    double[MAX_BINS + 1] starts  # bin b holds starts[b] <= x < starts[b + 1]
    uint8_t[MAX_BINS + 1] is_mixed  # the sample shows two values in the bin


cdef int32_t most_slots_for(Py_ssize_t n_sample) noexcept nogil
cdef int fit_bin_mapper(
    Worker* worker, BinMapper* mapper, const Column* column, const int32_t* sample,
    Py_ssize_t n_sample, Py_ssize_t most_bins,
) except -1 nogil


cdef inline uint8_t* bins_of_slots(const BinMapper* mapper) noexcept nogil:
    return <uint8_t*>(mapper + 1)


cdef inline bint has_bins(const Column* column) noexcept nogil:
    """A categorical feature has bins only if each level can have its own."""
    return column.n_levels <= MAX_BINS


cdef inline int32_t even_slot(
    double origin, double scale, double n_slots, double value
) noexcept nogil:
    """Monotone, as each step is. NaN slips through the first two limits, and stops at the third."""
    cdef double place = (value - origin) * scale
    place = 0 if place < 0 else place
    place = n_slots - 2 if place > n_slots - 2 else place
    return <int32_t>(place if place < n_slots - 1 else n_slots - 1)


cdef inline int32_t squeezed_slot(
    double origin, double scale, int32_t n_slots, double value
) noexcept nogil:
    """t / (1 + |t|) squeezes any tail into (-1, 1). Rounding and NaN only make for a poor hint."""
    cdef float t = <float>((value - origin) * scale)
    cdef float squeezed = t / (<float>1 + fabsf(t))
    cdef float shifted = (squeezed + <float>1) * <float>(n_slots // 2) + <float>8388608
    cdef int32_t bits  # adding 2**23 leaves the rounded integer in the low bits
    memcpy(&bits, &shifted, 4)
    return bits & (n_slots - 1)
