from libc.math cimport fabsf
from libc.stdint cimport int32_t, uint8_t
from libc.string cimport memcpy

from cartcore._columns cimport Column
from cartcore._workers cimport Worker


cdef enum:
    MAX_BUCKETS = 255  # for values; NaN takes the next

# A value finds its cell by arithmetic, and the cell names a bucket.
cdef enum Kind:
    UNMAPPED  # more levels than buckets
    OWN_CODE  # bytes
    INTEGERS  # a cell per integer
    EVEN  # cells of one width, which the sample shows to be fine enough
    SQUEEZED  # cells widen towards the tails, and only hint at the bucket: `starts` decides

cdef struct Map:
    Kind kind
    int32_t n  # buckets for values
    int32_t n_cells  # with INTEGERS and EVEN, the last is for NaN
    double origin
    double scale
    double[MAX_BUCKETS + 1] starts  # bucket b holds starts[b] <= x < starts[b + 1]
    uint8_t[MAX_BUCKETS + 1] mixed  # the sample shows two values in the bucket
    uint8_t* buckets  # per cell


cdef int32_t most_cells(Py_ssize_t n_sample) noexcept nogil
cdef int draw_map(
    Worker* worker, Map* map, const Column* column, const int32_t* sample, Py_ssize_t n_sample,
    Py_ssize_t most_buckets,
) except -1 nogil


cdef inline int32_t even_cell(
    double origin, double scale, double n_cells, double value
) noexcept nogil:
    """Monotone, as each step is. NaN slips through the first two limits, and stops at the third."""
    cdef double place = (value - origin) * scale
    place = 0 if place < 0 else place
    place = n_cells - 2 if place > n_cells - 2 else place
    return <int32_t>(place if place < n_cells - 1 else n_cells - 1)


cdef inline int32_t squeezed_cell(
    double origin, double scale, int32_t n_cells, double value
) noexcept nogil:
    """t / (1 + |t|) squeezes any tail into (-1, 1). Rounding and NaN only make for a poor hint."""
    cdef float t = <float>((value - origin) * scale)
    cdef float squeezed = t / (<float>1 + fabsf(t))
    cdef float shifted = (squeezed + <float>1) * <float>(n_cells // 2) + <float>8388608
    cdef int32_t bits  # adding 2**23 leaves the rounded integer in the low bits
    memcpy(&bits, &shifted, 4)
    return bits & n_cells - 1
