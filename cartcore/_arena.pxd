from cpython.object cimport PyObject


cdef extern from *:
    bint CHECKED "CARTCORE_CHECKED"  # set by meson's `checked` option
    void prefetch "__builtin_prefetch"(const void* address) noexcept nogil


cdef struct Chunk:
    Chunk* next
    size_t size
    Py_ssize_t number  # its place in the owners' list, from 1

# A stack of memory. To free all that was taken after some point, assign back a copy made then.
cdef struct Arena:
    PyObject* owners  # a list of the NumPy arrays behind the chunks: they free themselves
    Chunk* chunk
    char* cursor
    char* end

# Items of one size that come and go in any order.
cdef struct Pool:
    void* free
    size_t item_size
    Py_ssize_t in_use


cdef void* address_of(object array) except? NULL
cdef int open_arena(Arena* arena, list owners) except -1
cdef void* take_from_next_chunk(Arena* arena, size_t size) except NULL nogil


cdef inline void* take(Arena* arena, size_t size) except NULL nogil:
    cdef char* start = arena.cursor
    cdef size_t padded = (size + 15) & ~(<size_t>15)
    if CHECKED or padded > <size_t>(arena.end - start):
        return take_from_next_chunk(arena, size if CHECKED else padded)
    arena.cursor = start + padded
    return start


cdef inline double* take_doubles(Arena* arena, Py_ssize_t count) except NULL nogil:
    return <double*>take(arena, count * sizeof(double))


cdef inline void* borrow(Pool* pool, Arena* arena) except NULL nogil:
    cdef void* item = pool.free
    pool.in_use += 1
    if item == NULL:
        return take(arena, pool.item_size)
    pool.free = (<void**>item)[0]
    return item


cdef inline void give_back(Pool* pool, void* item) noexcept nogil:
    (<void**>item)[0] = pool.free
    pool.free = item
    pool.in_use -= 1
