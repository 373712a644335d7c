from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_type_lock
from libc.stdint cimport int32_t, int64_t, uint8_t

from cartcore._core.arena cimport Arena, FreeList
from cartcore._core.tuning cimport WORK_PER_CLOCK_READING


cdef struct Queue

# What one thread owns.
cdef struct Worker:
    Queue* queue
    Arena scratch
    Arena kept  # lives as long as the fit
    FreeList nodes
    FreeList[9] histograms  # by their nodes' slice_bits
    int32_t* deck  # 0, 1, 2, ...: a Dealer shuffles part of it, then restores it
    uint8_t* marks  # per row: 1 in the sparse node that this thread is drawing for, else 0
    Py_ssize_t work  # done since the clock was last read
    int64_t next_check  # for an interrupt, by the monotonic clock
    Py_ssize_t progress
    Py_ssize_t n_nodes  # that this thread added to the tree
    Py_ssize_t n_listed_levels
    PyThread_type_lock alarm  # the thread sleeps by waiting for it
    bint is_asleep
    char[128] padding  # keeps two workers out of one cache line

# One thread's share of a loop: the items from start to stop.
cdef struct Part:
    Py_ssize_t index
    Py_ssize_t start
    Py_ssize_t stop

ctypedef int (*Job)(Worker* worker, void* context, Part part) except -1 nogil

# A loop whose parts any thread may take. A task that nobody waits for has one part and no owner.
cdef struct Task:
    Job job
    void* context
    Py_ssize_t n_items
    Py_ssize_t n_parts
    Py_ssize_t n_started
    Py_ssize_t n_finished
    Py_ssize_t priority
    Worker* owner
    Task* next

# The lock guards the queue's fields, its tasks' counts, and who is asleep.
cdef struct Queue:
    PyThread_type_lock lock
    Task* first  # by falling priority
    Py_ssize_t n_unfinished  # tasks
    Worker* workers
    Py_ssize_t n_threads  # that are running, the caller's among them
    Py_ssize_t n_busy
    Py_ssize_t min_shared_work
    bint has_failed
    bint is_closed
    PyObject* pool


cdef class ThreadPool:
    cdef Queue queue
    cdef readonly Py_ssize_t size
    cdef public object watch
    cdef list memory
    cdef Arena* empty_arenas
    cdef list threads
    cdef list errors

    cdef void rewind(self) noexcept


cdef int check_if_due(Worker* worker) except -1 nogil
cdef int submit(Worker* worker, Job job, void* context, Py_ssize_t priority) except -1 nogil
cdef int finish_all_tasks(Worker* worker) except -1 nogil
cdef int share_loop(
    Worker* worker, Job job, void* context, Py_ssize_t n_items, Py_ssize_t n_parts
) except -1 nogil
cdef Py_ssize_t count_helpers(Worker* worker) noexcept nogil


cdef inline int count_work(Worker* worker, Py_ssize_t work) except -1 nogil:
    """Every few milliseconds, let Python see signals and progress.

    The clock decides when, so `work` may be too low by orders of magnitude without harm.
    """
    worker.work += work
    if worker.work > WORK_PER_CLOCK_READING:
        check_if_due(worker)
    return 0


cdef inline Py_ssize_t plan_parts(
    Worker* worker, Py_ssize_t n_items, Py_ssize_t work
) noexcept nogil:
    """Into how many parts to cut a loop: 1 unless it is long and some thread is free to help."""
    if worker.queue.n_threads == 1 or work < worker.queue.min_shared_work:
        return 1
    return max(1, min(n_items, count_helpers(worker) + 1))


cdef inline int parallel_for(
    Worker* worker, Job job, void* context, Py_ssize_t n_items, Py_ssize_t n_parts
) except -1 nogil:
    """Run `job` on even parts of the items, and return when all are done."""
    if n_parts == 1:
        return job(worker, context, Part(0, 0, n_items))
    return share_loop(worker, job, context, n_items, n_parts)
