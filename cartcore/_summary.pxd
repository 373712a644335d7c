from libc.stdint cimport int32_t

from cartcore._moments cimport add_moments
from cartcore._nodes cimport MODEL, SQUARES, Entry, Node, Problem, Targets
from cartcore._sums cimport CLASSES, LINEAR, ROWS, SQUARED, WEIGHT, add_row, clear, fold, weight_of
from cartcore._workers cimport Worker


cdef enum:
    BLOCK = 256  # rows in one plain sum


cdef int summarize(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef double tally(Worker* worker, const Problem* problem, Node* node) except -1 nogil
cdef int summarize_rest(
    Worker* worker, const Problem* problem, Node* node, const Node* parent, const Node* sibling
) except -1 nogil
cdef double in_root_units(const Problem* problem, const Node* node, double loss) noexcept nogil
cdef double as_impurity(
    const Problem* problem, double scale, double loss, double weight
) noexcept nogil


cdef inline void add_outputs(
    Py_ssize_t n_outputs, const Node* node, const Targets* targets, const int32_t* rows,
    Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, output
    cdef double r, w, weight = 0, linear, squared
    for output in range(n_outputs):
        weight = linear = squared = 0
        for i in range(n):
            w = weight_of(node, targets, rows[i * step])
            r = targets.y[rows[i * step] * n_outputs + output] * node.scale - node.centre[output]
            weight += w
            linear += w * r
            squared += w * r * r
        sums[SQUARED] += squared
        sums[LINEAR + output] += linear
    sums[ROWS] += n
    sums[WEIGHT] += weight


cdef inline void add_rows(
    const Problem* problem, const Node* node, const Targets* targets, const int32_t* rows,
    Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    """Add rows[0], rows[step], ... to the sums. The common cases keep them in registers."""
    cdef Py_ssize_t i, ones = 0
    cdef double r, w, weight = 0, linear = 0, squared = 0
    if problem.family == MODEL:
        add_moments(problem.n_terms + 1, node, rows, step, n, sums)
        return
    if problem.n_outputs == 1 and problem.width > 4 and targets.labels != NULL:
        for i in range(n):
            w = weight_of(node, targets, rows[i * step])
            sums[CLASSES + targets.labels[rows[i * step]]] += w
            weight += w
        sums[ROWS] += n
        sums[WEIGHT] += weight
        return
    if problem.family == SQUARES and problem.n_outputs > 1:
        add_outputs(problem.n_outputs, node, targets, rows, step, n, sums)
        return
    if problem.width != 4 or problem.n_outputs != 1:
        for i in range(n):
            add_row(problem, node, targets, rows[i * step], sums)
        return
    if targets.labels == NULL:
        add_outputs(1, node, targets, rows, step, n, sums)
        return
    if targets.weights == NULL:
        for i in range(n):
            ones += targets.labels[rows[i * step]]
        weight, squared, linear = n, n - ones, ones  # the two classes share these slots
    else:
        for i in range(n):
            w = weight_of(node, targets, rows[i * step])
            r = w * targets.labels[rows[i * step]]
            linear += r
            squared += w - r
        weight = linear + squared
    sums[ROWS] += n
    sums[WEIGHT] += weight
    sums[SQUARED] += squared
    sums[LINEAR] += linear


cdef inline void sum_entries(
    const Problem* problem, const Node* node, const Targets* targets, const Entry* entries,
    Py_ssize_t n, double* sums, double* spare,
) noexcept nogil:
    """The sums of any number of listed rows, without drift. `spare` has room for two vectors."""
    cdef Py_ssize_t start = 0
    clear(problem, sums)
    if n <= BLOCK or problem.family == MODEL:
        add_rows(problem, node, targets, &entries.row, 2, n, sums)
        return
    clear(problem, spare)
    clear(problem, spare + problem.width)
    while start < n:
        add_rows(problem, node, targets, &entries[start].row, 2, min(BLOCK, n - start), spare)
        fold(problem, sums, spare + problem.width, spare)
        start += BLOCK
