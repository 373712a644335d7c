# Random numbers without state: each is a function of a seed and a counter.

from libc.stdint cimport uint32_t, uint64_t


cdef inline uint64_t random_bits(uint64_t seed, uint64_t counter) noexcept nogil:
    """The SplitMix64 function."""
    cdef uint64_t bits = seed + (counter + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline uint64_t random_below(uint64_t seed, uint64_t counter, uint32_t limit) noexcept nogil:
    return ((random_bits(seed, counter) >> 32) * limit) >> 32


cdef inline double random_fraction(uint64_t seed, uint64_t counter) noexcept nogil:
    """In [0, 1)."""
    return <long long>(random_bits(seed, counter) >> 11) / 9007199254740992.0  # 2**53
