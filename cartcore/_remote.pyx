"""The seam: all that growth needs of a node's rows, asked of a Python object if they are elsewhere.

cluster/rows.py carries the questions, and _parts.pyx answers them with the kernels of a local fit.
A node goes by its place, and is described by its outline: its frame and the spread of its targets.
"""

from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport int64_t

from cartcore._arena cimport take, take_doubles
from cartcore._nodes cimport OpenGroup, Record, Targets
from cartcore._sums cimport SQUARED

from numpy import frombuffer


cdef object view(const void* start, Py_ssize_t size, dtype):
    """An array over `size` bytes, which must outlive it."""
    return frombuffer(PyMemoryView_FromMemory(<char*>start, size, PyBUF_WRITE), dtype)


cdef tuple outline_of(const Node* node):
    return (
        node.scale, node.weight_scale, node.centre[0], node.low[0], node.high[0],
        node.sums[SQUARED], node.loss, node.pure,
    )


cdef int adopt_outline(Node* node, tuple outline) except -1:
    (
        node.scale, node.weight_scale, node.centre[0], node.low[0], node.high[0],
        node.sums[SQUARED], node.loss, node.pure,
    ) = outline
    return 0


cdef list describe_pieces(const Piece* pieces, Py_ssize_t n_pieces):
    return [
        (<char*>pieces[p].groups)[:pieces[p].n_groups * sizeof(OpenGroup)] for p in range(n_pieces)
    ]


cdef double ask_tally(const Problem* problem, Node* node) except -1 with gil:
    """A new child's tally came with its parent's partition, so it is in its parent's frame."""
    outline, tally = (<object>problem.remote).tally(node.place, outline_of(node))
    adopt_outline(node, outline)
    sums, node.low[0], node.high[0], heaviest = tally
    view(node.sums, problem.width * sizeof(double), float)[:] = sums
    return heaviest


cdef int ask_table(const Problem* problem, Node* node, size_t size) except -1 with gil:
    cells = (<object>problem.remote).sum_buckets(node.place, outline_of(node))
    view(node.table + 1, size, cells.dtype)[:] = cells
    return 0


cdef Py_ssize_t ask_levels(
    const Problem* problem, const Node* node, Py_ssize_t feature, int32_t* codes, double* sums
) except -1 with gil:
    found, totals = (<object>problem.remote).sum_levels(node.place, outline_of(node), feature)
    cdef Py_ssize_t n = min(len(found), node.n)
    view(codes, n * sizeof(int32_t), "i4")[:] = found
    view(sums, n * problem.width * sizeof(double), float)[:] = totals.ravel()
    return n


cdef double* ask_cells(
    Worker* worker, const Problem* problem, const Node* node, const Piece* pieces,
    Py_ssize_t n_pieces, Py_ssize_t* n_cells,
) except? NULL with gil:
    """Each open group in `n_cells` even cells; or NULL if its rows would cost less to send."""
    cdef Py_ssize_t p, n_groups = 0, n_rows = 0
    for p in range(n_pieces):
        n_groups += pieces[p].n_groups
        n_rows += pieces[p].n_rows
    remote = <object>problem.remote
    n_cells[0] = remote.cells_worth_summing(n_groups, n_rows)
    if n_cells[0] == 0:
        return NULL
    cells = remote.sum_cells(
        node.place, outline_of(node), describe_pieces(pieces, n_pieces), n_cells[0]
    )
    cdef double* copy = take_doubles(&worker.scratch, cells.size)
    view(copy, cells.nbytes, float)[:] = cells.ravel()
    return copy


cdef int ask_rows(
    Worker* worker, const Problem* problem, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 with gil:
    """Give the pieces their values and targets, in scratch memory."""
    cdef Py_ssize_t p, n
    cdef Targets* targets
    blanks = []
    for p in range(n_pieces):
        n = pieces[p].n_rows
        pieces[p].targets = targets = <Targets*>take(&worker.scratch, sizeof(Targets))
        targets[0] = Targets(n, NULL, NULL, NULL, NULL, NULL, NULL)
        targets.coded = <int64_t*>take(&worker.scratch, n * sizeof(int64_t))
        arrays = [blank(worker, <void**>&pieces[p].values, n, "f8")]
        if problem.targets.labels != NULL:
            arrays.append(blank(worker, <void**>&targets.labels, n, "i4"))
        else:
            arrays.append(blank(worker, <void**>&targets.y, n, "f8"))
        if problem.targets.weights != NULL:
            arrays.append(blank(worker, <void**>&targets.weights, n, "f8"))
        blanks.append(arrays)
    (<object>problem.remote).fetch(node.place, describe_pieces(pieces, n_pieces), blanks)
    return 0


cdef object blank(Worker* worker, void** start, Py_ssize_t n, str dtype):
    cdef Py_ssize_t size = n * (sizeof(double) if dtype == "f8" else sizeof(int32_t))
    start[0] = take(&worker.scratch, size)
    return view(start[0], size, dtype)


cdef Py_ssize_t ask_partition(const Problem* problem, const Node* node) except -1 with gil:
    cdef const Record* record = node.record
    cdef object levels = None
    if record.levels != NULL:
        levels = view(record.levels, (1 + record.levels[0]) * sizeof(int32_t), "i4").copy()
    cdef tuple split = (
        record.feature, record.threshold, record.missing_left, levels, record.levels_left
    )
    return (<object>problem.remote).partition(node.place, outline_of(node), split)
