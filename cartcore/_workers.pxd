from cpython.object cimport PyObject
from libc.stdint cimport int32_t

from cartcore._arena cimport Arena, Pool

cdef enum:
    EFFORT_PER_PULSE = 1 << 23  # a unit of effort is about one value read once

# What one thread owns.
cdef struct Worker:
    Arena scratch
    Arena kept  # lives as long as the fit
    Pool nodes
    Pool tables
    int32_t* screening_order  # the features, those that stayed open most recently first
    Py_ssize_t effort  # since the last pulse
    Py_ssize_t progress
    Py_ssize_t n_nodes
    Py_ssize_t n_listed_levels
    Py_ssize_t team_size  # above 1 only while the other threads are free to help this one
    PyObject* crew
    char[128] padding  # keeps two workers out of one cache line

ctypedef int (*Job)(
    Worker* worker, void* context, Py_ssize_t start, Py_ssize_t stop
) except -1 nogil


cdef class Crew:
    cdef Worker* workers
    cdef Py_ssize_t size
    cdef Py_ssize_t min_shared_effort
    cdef list memory
    cdef object team
    cdef object on_pulse

    cdef int share(self, Job job, void* context, Py_ssize_t count, Py_ssize_t parts) except -1


cdef int pulse(Worker* worker) except -1 nogil
cdef int share_out(
    Worker* worker, Job job, void* context, Py_ssize_t count, Py_ssize_t effort,
    Py_ssize_t parts_per_thread,
) except -1 nogil


cdef inline int spend(Worker* worker, Py_ssize_t effort) except -1 nogil:
    """Count work done, and every few milliseconds' worth let Python see signals and progress."""
    worker.effort += effort
    return pulse(worker) if worker.effort > EFFORT_PER_PULSE else 0
