"""Memory for the kernels.

NumPy allocates it, so nothing leaks when a fit fails, running out is a MemoryError, and large
blocks get huge pages. The checked build allocates every request alone, for the sanitizer to guard.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITE, PyBuffer_Release, PyObject_GetBuffer
from cpython.memoryview cimport PyMemoryView_FromMemory

from numpy import dtype as as_dtype
from numpy import empty, frombuffer, uint8

cdef enum:
    HEADER = 32
    FIRST_CHUNK = 1 << 15
    LARGEST_CHUNK = 1 << 23  # unless one request needs more


cdef void* address_of(object array) except? NULL:
    """The first byte of a contiguous array, which the caller must keep alive. None is NULL."""
    if array is None:
        return NULL
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* address = view.buf
    PyBuffer_Release(&view)
    return address


cdef object array_over(const void* start, Py_ssize_t count, dtype):
    """An array over memory that must outlive it."""
    cdef Py_ssize_t size = count * as_dtype(dtype).itemsize
    return frombuffer(PyMemoryView_FromMemory(<char*>start, size, PyBUF_WRITE), dtype)


cdef int open_arena(Arena* arena, list owners) except -1:
    arena.owners = <PyObject*>owners
    enter(arena, new_chunk(owners, 0))
    return 0


cdef void* take_from_next_chunk(Arena* arena, size_t size) except NULL nogil:
    cdef Chunk* chunk = arena.chunk
    if CHECKED or chunk.next == NULL or chunk.next.size < size:
        with gil:
            free_spare_chunks(arena)
            chunk.next = new_chunk(<list>arena.owners, size)
    enter(arena, chunk.next)
    arena.cursor += size
    return arena.cursor - size


cdef int free_spare_chunks(Arena* arena) except -1:
    """Those past the one in use, which are otherwise kept for later requests."""
    arena.chunk.next = NULL
    del (<list>arena.owners)[arena.chunk.number:]
    return 0


cdef Chunk* new_chunk(list owners, size_t size) except NULL:
    cdef size_t usual = min(LARGEST_CHUNK, FIRST_CHUNK << (2 * min(len(owners), 4)))
    if not CHECKED:
        size = max(size, usual)
    owners.append(empty(HEADER + size, uint8))
    cdef Chunk* chunk = <Chunk*>address_of(owners[len(owners) - 1])
    chunk[0] = Chunk(NULL, size, len(owners))
    return chunk


cdef inline void enter(Arena* arena, Chunk* chunk) noexcept nogil:
    arena.chunk = chunk
    arena.cursor = <char*>chunk + HEADER
    arena.end = arena.cursor + chunk.size
