"""A few rows, numbered afresh from 0, so that what is known of them lies together in cache.

The copies are in scratch memory, which must last as long as the node's subtree grows.
"""

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._draws cimport sorts_each_node
from cartcore._nodes cimport Entry, fetch_ahead, list_of, origin_of
from cartcore._workers cimport spend


cdef const Targets* gather_targets(
    Worker* worker, const Problem* problem, const Targets* source, const int32_t* rows, Py_ssize_t n
) except NULL nogil:
    cdef Arena* arena = &worker.scratch
    cdef Targets* targets = <Targets*>take(arena, sizeof(Targets))
    cdef Py_ssize_t i, output, n_outputs = problem.n_outputs
    cdef int32_t* integers
    cdef double* reals
    targets[0] = source[0]
    targets.n = n
    targets.coded = <int64_t*>take(arena, n * sizeof(int64_t))
    targets.goes_right = <uint8_t*>take(arena, n)
    if n == source.n:
        return targets
    if source.labels != NULL:
        targets.labels = integers = <int32_t*>take(arena, n * n_outputs * sizeof(int32_t))
        for output in range(n_outputs):
            for i in range(n):
                integers[i * n_outputs + output] = source.labels[rows[i] * n_outputs + output]
    else:
        targets.y = reals = take_doubles(arena, n * n_outputs)
        for output in range(n_outputs):
            for i in range(n):
                reals[i * n_outputs + output] = source.y[rows[i] * n_outputs + output]
    if source.weights != NULL:
        targets.weights = reals = take_doubles(arena, n)
        for i in range(n):
            reals[i] = source.weights[rows[i]]
    targets.origin = rows
    if source.origin != NULL:
        targets.origin = integers = <int32_t*>take(arena, n * sizeof(int32_t))
        for i in range(n):
            integers[i] = source.origin[rows[i]]
    return targets


cdef const int32_t* find_origins(Worker* worker, const Node* node) except? NULL nogil:
    """The numbers in X of the node's rows; NULL if they are all of X."""
    if node.n == node.targets.n:
        return node.targets.origin
    cdef int32_t* origins = <int32_t*>take(&worker.scratch, node.n * sizeof(int32_t))
    cdef Py_ssize_t i
    for i in range(node.n):
        origins[i] = origin_of(node.targets, node.rows[i])
    return origins


cdef int renumber_rows(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    cdef const Targets* old = node.targets
    cdef const int32_t* old_rows = node.rows
    cdef Py_ssize_t i, j
    cdef Entry* entries
    node.targets = gather_targets(worker, problem, old, old_rows, node.n)
    if node.n == old.n:
        return 0
    node.rows = <int32_t*>take(&worker.scratch, node.n * sizeof(int32_t))
    for i in range(node.n):
        node.rows[i] = i
    if node.lists == NULL or sorts_each_node(problem):
        return 0
    for i in range(node.n):
        old.coded[old_rows[i]] = i
    for j in range(node.n_features):
        entries = list_of(node, node.features[j])
        for i in range(node.n):
            entries[i].row = old.coded[entries[i].row]
    return 0


cdef int close_up_codes(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Renumber the rows of a node that is still to be screened."""
    cdef Py_ssize_t i, size = problem.n_features
    cdef uint8_t* codes = <uint8_t*>take(&worker.scratch, node.n * size)
    for i in range(node.n):
        fetch_ahead(node.codes, size, node.rows, i, node.n)
        fetch_ahead(node.codes + size - 1, size, node.rows, i, node.n)
        memcpy(codes + i * size, node.codes + node.rows[i] * size, size)
    node.codes = codes
    renumber_rows(worker, problem, node)
    return spend(worker, node.n * size)
