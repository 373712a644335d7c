from cpython.object cimport PyObject
from libc.stdint cimport int32_t
from libc.string cimport memset

from cartcore._core.compiler cimport CHECKED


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
cdef struct FreeList:
    void* first
    size_t item_size
    Py_ssize_t n_in_use


cdef void* address_of(object array) except? NULL
cdef object array_over(const void* start, Py_ssize_t count, dtype)
cdef int open_arena(Arena* arena, list owners) except -1
cdef int free_spare_chunks(Arena* arena) except -1
cdef void* take_from_next_chunk(Arena* arena, size_t size) except NULL nogil


cdef inline void* take(Arena* arena, size_t size) except NULL nogil:
    cdef char* start = arena.cursor
    cdef size_t padded = (size + 15) & ~(<size_t>15)
    if CHECKED or padded > <size_t>(arena.end - start):
        return take_from_next_chunk(arena, size if CHECKED else padded)
    arena.cursor = start + padded
    return start


cdef inline void* take_zeros(Arena* arena, size_t size) except NULL nogil:
    return memset(take(arena, size), 0, size)


cdef inline double* take_doubles(Arena* arena, Py_ssize_t count) except NULL nogil:
    return <double*>take(arena, count * sizeof(double))


cdef inline int32_t* take_ints(Arena* arena, Py_ssize_t count) except NULL nogil:
    return <int32_t*>take(arena, count * sizeof(int32_t))


cdef inline void* borrow(FreeList* items, Arena* arena) except NULL nogil:
    cdef void* item = items.first
    items.n_in_use += 1
    if item == NULL:
        return take(arena, items.item_size)
    items.first = (<void**>item)[0]
    return item


cdef inline void give_back(FreeList* items, void* item) noexcept nogil:
    (<void**>item)[0] = items.first
    items.first = item
    items.n_in_use -= 1
