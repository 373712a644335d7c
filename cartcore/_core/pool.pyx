"""The thread pool: one queue of tasks, memory per thread, and interruption.

A thread that meets a long loop queues it ahead of all else, and works on it with whoever is free.
No thread outlives the pool's `with` block, so a process may fork after a fit.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.pythread cimport (
    WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_free_lock,
    PyThread_release_lock,
)
from cpython.time cimport monotonic_ns
from libc.string cimport memset

from cartcore._core.arena cimport open_arena, take
from cartcore._core.tuning cimport MIN_SHARED_WORK

from contextvars import ContextVar
from threading import Thread

cdef object mapping_pool = ContextVar("mapping_pool", default=None)  # whose `map` called this code


cdef extern from "pythread.h":
    int PyThread_acquire_lock_timed(
        PyThread_type_lock lock, long long microseconds, int stop_at_signal
    ) noexcept nogil

cdef enum:
    LONGEST_SLEEP = 50000  # microseconds, after which a waiting thread looks for Ctrl-C
    NANOSECONDS_PER_CHECK = 20000000  # for Ctrl-C, by a thread that is working

# A Job, called so that its exception stays pending in place of unwinding the caller.
ctypedef int (*CaughtJob)(Worker* worker, void* context, Part part) noexcept nogil


cdef class ThreadPool:
    """Memory for `size` workers; inside a `with` block, a thread for each. Worker 0 is the caller.

    If it is set, `watch(progress)` is called every few milliseconds of work.
    """

    def __init__(self, Py_ssize_t size=1, Py_ssize_t min_shared_work=MIN_SHARED_WORK):
        self.size, self.memory, self.threads, self.errors = size, [], [], []
        self.queue.pool, self.queue.n_threads, self.queue.n_busy = <PyObject*>self, 1, 1
        self.queue.min_shared_work = min_shared_work
        self.queue.workers = <Worker*>PyMem_Calloc(size, sizeof(Worker))
        self.empty_arenas = <Arena*>PyMem_Calloc(2 * size, sizeof(Arena))
        if self.queue.workers == NULL or self.empty_arenas == NULL:
            raise MemoryError
        self.queue.lock = new_lock()
        cdef Py_ssize_t i
        for i in range(2 * size):
            owners = []
            self.memory.append(owners)
            open_arena(&self.empty_arenas[i], owners)
        for i in range(size):
            self.queue.workers[i].queue, self.queue.workers[i].alarm = &self.queue, new_lock()
            PyThread_acquire_lock(self.queue.workers[i].alarm, WAIT_LOCK)
        self.rewind()

    def __dealloc__(self):
        cdef Py_ssize_t i
        if self.queue.lock != NULL:
            PyThread_free_lock(self.queue.lock)
            for i in range(self.size):
                if self.queue.workers[i].alarm != NULL:
                    PyThread_free_lock(self.queue.workers[i].alarm)
        PyMem_Free(self.queue.workers)
        PyMem_Free(self.empty_arenas)

    cdef void rewind(self) noexcept:
        """Let the next fit use the memory of the last."""
        cdef Worker* worker
        cdef Py_ssize_t i
        for i in range(self.size):
            worker = &self.queue.workers[i]
            worker.scratch, worker.kept = self.empty_arenas[2 * i], self.empty_arenas[2 * i + 1]
            worker.nodes = FreeList(NULL, 0, 0)
            memset(worker.histograms, 0, sizeof(worker.histograms))
            worker.deck, worker.marks = NULL, NULL
            worker.progress = worker.n_nodes = worker.n_listed_levels = 0

    def __enter__(self):
        try:
            for member in range(1, self.size):
                self.threads.append(Thread(target=self._serve, args=(member,), daemon=True))
                self.threads[member - 1].start()
                self.queue.n_threads += 1
        except RuntimeError:  # the system has no room for another thread, so do with fewer
            self.threads.pop()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        with nogil:
            lock(&self.queue)
            self.queue.is_closed = True
            wake(&self.queue, self.size, self.size)
            unlock(&self.queue)
        for thread in self.threads:
            if thread.is_alive():
                thread.join()
        self.threads, self.errors, self.queue.n_threads = [], [], 1

    def _serve(self, Py_ssize_t member):
        with nogil:
            serve(&self.queue.workers[member], NULL)

    def map(self, function, Py_ssize_t count):
        """[function(member, index) for index in range(count)]. `member` numbers the thread."""
        cdef tuple call = (function, [None] * count)
        if count:
            with nogil:
                share_loop(&self.queue.workers[0], call_python, <PyObject*>call, count, count)
        return call[1]


def stop_if_unwanted():
    """Long calls under a pool's `map` use this, so that one's error or Ctrl-C stops them all."""
    stop_if_failed(mapping_pool.get())


cdef int stop_if_failed(ThreadPool pool) except -1:
    if pool is not None and pool.errors:
        raise InterruptedError("another thread failed")
    return 0


cdef int call_python(Worker* worker, void* context, Part part) except -1 nogil:
    with gil:
        PyErr_CheckSignals()
        function, results = <tuple>context
        outer = mapping_pool.set(<ThreadPool>worker.queue.pool)
        try:
            results[part.index] = function(worker - worker.queue.workers, part.index)
        finally:
            mapping_pool.reset(outer)
    return 0


cdef PyThread_type_lock new_lock() except NULL:
    cdef PyThread_type_lock made = PyThread_allocate_lock()
    if made == NULL:
        raise MemoryError
    return made


cdef inline void lock(Queue* queue) noexcept nogil:
    PyThread_acquire_lock(queue.lock, WAIT_LOCK)


cdef inline void unlock(Queue* queue) noexcept nogil:
    PyThread_release_lock(queue.lock)


cdef int check_if_due(Worker* worker) except -1 nogil:
    worker.work = 0
    return check_for_interrupt(worker) if monotonic_ns() >= worker.next_check else 0


cdef int check_for_interrupt(Worker* worker) except -1 nogil:
    cdef Py_ssize_t member, progress = 0
    with gil:
        PyErr_CheckSignals()
        pool = <ThreadPool>worker.queue.pool
        stop_if_failed(pool)
        stop_if_unwanted()
        if pool.watch is not None:
            for member in range(pool.size):
                progress += worker.queue.workers[member].progress
            pool.watch(progress)
    worker.next_check = monotonic_ns() + NANOSECONDS_PER_CHECK
    return 0


cdef Py_ssize_t count_helpers(Worker* worker) noexcept nogil:
    """How many threads have nothing to do just now."""
    lock(worker.queue)
    cdef Py_ssize_t n_idle = worker.queue.n_threads - worker.queue.n_busy
    unlock(worker.queue)
    return max(n_idle, 0)


cdef int submit(Worker* worker, Job job, void* context, Py_ssize_t priority) except -1 nogil:
    """Queue a job for any thread. `finish_all_tasks` waits for it."""
    cdef Task* task = <Task*>take(&worker.kept, sizeof(Task))
    enqueue(worker.queue, task, job, context, 1, 1, priority, NULL)
    return 0


cdef int share_loop(
    Worker* worker, Job job, void* context, Py_ssize_t n_items, Py_ssize_t n_parts
) except -1 nogil:
    cdef Task task
    enqueue(worker.queue, &task, job, context, n_items, n_parts, PY_SSIZE_T_MAX, worker)
    return raise_first_error(worker) if serve(worker, &task) else 0


cdef int finish_all_tasks(Worker* worker) except -1 nogil:
    lock(worker.queue)
    worker.queue.n_busy -= 1
    unlock(worker.queue)
    cdef bint has_failed = serve(worker, NULL)
    lock(worker.queue)
    worker.queue.n_busy += 1
    unlock(worker.queue)
    return raise_first_error(worker) if has_failed else 0


cdef void enqueue(
    Queue* queue, Task* task, Job job, void* context, Py_ssize_t n_items, Py_ssize_t n_parts,
    Py_ssize_t priority, Worker* owner,
) noexcept nogil:
    task.job, task.context, task.priority, task.owner = job, context, priority, owner
    task.n_items, task.n_parts, task.n_started, task.n_finished = n_items, n_parts, 0, 0
    lock(queue)
    cdef Task** place = &queue.first
    while place[0] != NULL and place[0].priority >= priority:
        place = &place[0].next
    task.next, place[0] = place[0], task
    queue.n_unfinished += 1
    wake(queue, queue.n_threads, n_parts)
    unlock(queue)


cdef bint serve(Worker* worker, Task* own) noexcept nogil:
    """Work on one's own loop until it is done, or else on any task. Return whether any job failed.

    Without a loop, worker 0 stops when no task is left, and the others when the pool closes.
    """
    cdef Queue* queue = worker.queue
    cdef Task* task
    lock(queue)
    while not is_done(worker, own):
        task = queue.first if own == NULL else own
        if task == NULL or task.n_started == task.n_parts:
            sleep(worker)
            continue
        queue.n_busy += own == NULL
        run_next_part(worker, task)
        queue.n_busy -= own == NULL
    cdef bint has_failed = queue.has_failed
    unlock(queue)
    return has_failed


cdef inline bint is_done(const Worker* worker, const Task* own) noexcept nogil:
    if own != NULL:
        return own.n_finished == own.n_parts
    if worker == worker.queue.workers:
        return worker.queue.n_unfinished == 0
    return worker.queue.is_closed


cdef void run_next_part(Worker* worker, Task* task) noexcept nogil:
    """Called with the lock held. After a failure, the remaining parts are only ticked off."""
    cdef Queue* queue = worker.queue
    cdef Py_ssize_t index = task.n_started
    cdef Task** place = &queue.first
    task.n_started += 1
    if task.n_started == task.n_parts:
        while place[0] != task:
            place = &place[0].next
        place[0] = task.next
    if not queue.has_failed:
        run_unlocked(worker, task.job, task.context, Part(
            index, task.n_items * index // task.n_parts, task.n_items * (index + 1) // task.n_parts
        ))
    task.n_finished += 1
    if task.n_finished == task.n_parts:
        queue.n_unfinished -= 1
        if task.owner != NULL:
            wake_worker(task.owner)
        elif queue.n_unfinished == 0:
            wake_worker(queue.workers)


cdef void run_unlocked(Worker* worker, Job job, void* context, Part part) noexcept nogil:
    unlock(worker.queue)
    cdef bint has_failed = (<CaughtJob>job)(worker, context, part) < 0
    if has_failed:
        keep_pending_error(worker)
    lock(worker.queue)
    worker.queue.has_failed |= has_failed


cdef void sleep(Worker* worker) noexcept nogil:
    """Called with the lock held. Whoever clears `is_asleep` also releases the alarm, once."""
    worker.is_asleep = True
    unlock(worker.queue)
    cdef bint was_woken = PyThread_acquire_lock_timed(worker.alarm, LONGEST_SLEEP, False) == 1
    lock(worker.queue)
    if not was_woken and not worker.is_asleep:
        PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
    worker.is_asleep = False
    if not was_woken and worker == worker.queue.workers:
        run_unlocked(worker, look_for_interrupt, NULL, Part(0, 0, 0))


cdef int look_for_interrupt(Worker* worker, void* _context, Part _part) except -1 nogil:
    return check_for_interrupt(worker)


cdef void wake(Queue* queue, Py_ssize_t n_workers, Py_ssize_t most) noexcept nogil:
    cdef Py_ssize_t member
    for member in range(n_workers):
        if most and queue.workers[member].is_asleep:
            wake_worker(&queue.workers[member])
            most -= 1


cdef inline void wake_worker(Worker* worker) noexcept nogil:
    if worker.is_asleep:
        worker.is_asleep = False
        PyThread_release_lock(worker.alarm)


cdef int raise_pending_error() except -1:
    return -1


cdef void keep_pending_error(Worker* worker) noexcept with gil:
    try:
        raise_pending_error()
    except BaseException as error:
        (<ThreadPool>worker.queue.pool).errors.append(error)


cdef int raise_first_error(Worker* worker) except -1 with gil:
    # Cython indexes a list without locking it, and another thread may be adding to this one.
    raise (<ThreadPool>worker.queue.pool).errors.copy()[0]
