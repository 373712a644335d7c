# What the kernels need beyond standard C: four builtins, and the switches of the checked build.

cdef extern from *:
    """
    #if defined(_MSC_VER) && !defined(__clang__)
    #include <intrin.h>
    #if defined(_M_ARM64)
    #define cartcore_prefetch(address) __prefetch(address)
    #define cartcore_count_ones _CountOneBits64
    #else
    #define cartcore_prefetch(address) _mm_prefetch((const char*)(address), _MM_HINT_T0)
    #define cartcore_count_ones __popcnt64
    #endif
    static __inline int cartcore_leading_zeros(unsigned long long bits) {
        unsigned long index; _BitScanReverse64(&index, bits); return 63 - (int)index;
    }
    static __inline int cartcore_trailing_zeros(unsigned long long bits) {
        unsigned long index; _BitScanForward64(&index, bits); return (int)index;
    }
    #else
    #define cartcore_prefetch __builtin_prefetch
    #define cartcore_count_ones __builtin_popcountll
    #define cartcore_leading_zeros __builtin_clzll
    #define cartcore_trailing_zeros __builtin_ctzll
    #endif
    #define cartcore_took(path) (void)(CARTCORE_CHECKED && cartcore_report(path))
    static CYTHON_INLINE int cartcore_report(const char* path) {
        PyGILState_STATE state = PyGILState_Ensure();
        int result = PySys_Audit("cartcore.path", "s", path);
        PyGILState_Release(state);
        return result;
    }
    """
    bint CHECKED "CARTCORE_CHECKED"  # set by meson's `checked` option
    # In the checked build, tell Python's audit hooks that the search took this path.
    void took "cartcore_took"(const char* path) noexcept nogil
    void prefetch "cartcore_prefetch"(const void* address) noexcept nogil
    int count_ones "cartcore_count_ones"(unsigned long long bits) noexcept nogil
    # Neither count is defined for 0.
    int leading_zeros "cartcore_leading_zeros"(unsigned long long bits) noexcept nogil
    int trailing_zeros "cartcore_trailing_zeros"(unsigned long long bits) noexcept nogil


cdef inline int bit_length(unsigned long long number) noexcept nogil:
    """As Python's, except that 0 takes one bit."""
    return 64 - leading_zeros(number | 1)
