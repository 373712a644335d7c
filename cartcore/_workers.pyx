"""The kernels' view of a team of Python threads: memory per thread, shared loops, interruption."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from cartcore._arena cimport open_arena


cdef class Crew:
    """A Worker for each member of a team. `on_pulse(progress)` may raise to stop the work."""

    def __init__(self, team=None, on_pulse=None, Py_ssize_t min_shared_effort=0):
        self.team = team
        self.on_pulse = on_pulse
        self.min_shared_effort = min_shared_effort
        self.size = 1 if team is None else team.size
        self.memory = []
        self.workers = <Worker*>PyMem_Calloc(self.size, sizeof(Worker))
        if self.workers == NULL:
            raise MemoryError
        cdef Py_ssize_t member
        for member in range(self.size):
            scratch, kept = [], []
            self.memory += scratch, kept
            open_arena(&self.workers[member].scratch, scratch)
            open_arena(&self.workers[member].kept, kept)
            self.workers[member].team_size = 1
            self.workers[member].crew = <PyObject*>self

    def __dealloc__(self):
        PyMem_Free(self.workers)

    cdef int share(self, Job job, void* context, Py_ssize_t count, Py_ssize_t parts) except -1:
        def work(Py_ssize_t member, Py_ssize_t part):
            cdef Worker* worker = &self.workers[member]
            with nogil:
                job(worker, context, count * part // parts, count * (part + 1) // parts)

        self.workers[0].team_size = 1
        self.team.run(work, range(parts))
        self.workers[0].team_size = self.size
        return 0


cdef int pulse(Worker* worker) except -1 nogil:
    cdef Py_ssize_t member, progress = 0
    worker.effort = 0
    with gil:
        PyErr_CheckSignals()
        crew = <Crew>worker.crew
        if crew.on_pulse is not None:
            for member in range(crew.size):
                progress += crew.workers[member].progress
            crew.on_pulse(progress)
    return 0


cdef int share_out(
    Worker* worker, Job job, void* context, Py_ssize_t count, Py_ssize_t effort,
    Py_ssize_t parts_per_thread,
) except -1 nogil:
    """Run `job` over ranges that cover `count` items, on the whole team if that is worth it."""
    if worker.team_size == 1 or count < 2 or effort < (<Crew>worker.crew).min_shared_effort:
        return job(worker, context, 0, count)
    with gil:
        return (<Crew>worker.crew).share(
            job, context, count, min(count, worker.team_size * parts_per_thread)
        )
