"""The RowSource of rows that are elsewhere. It puts growth's questions to a Python object.

rows.py carries the questions, and _parts.pyx answers them with the kernels of a local fit.
A node goes by its first row, and is described by its outline: its centring and its targets' spread.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int32_t

from cartcore._core.arena cimport array_over, take_doubles
from cartcore._core.node cimport RowStore, Statistics, TreeNode
from cartcore._core.pool cimport Worker
from cartcore._criteria.criterion cimport SQUARED, Levels
from cartcore._search.candidates cimport count_rows_to_sort
from cartcore._search.fit cimport Candidate, Fit, Piece, RowSource, RowSourceHolder
from cartcore._search.histogram cimport cell_size


cdef class RemoteSource(RowSourceHolder):
    cdef object rows

    def __init__(self, rows):
        self.rows, self.n_rows = rows, rows.n_rows
        self.source = RowSource(
            context=<PyObject*>rows, tally=tally, build_histogram=build_histogram,
            sum_levels=sum_levels, sum_slices=sum_slices, gather=gather, partition=partition,
        )


cdef tuple outline_of(const Node* node):
    cdef const Statistics* stats = &node.stats
    return (
        stats.scale, stats.weight_scale, stats.centre[0], stats.low[0], stats.high[0],
        stats.sums[SQUARED], stats.loss, stats.is_pure,
    )


cdef int adopt_outline(Node* node, tuple outline) except -1:
    cdef Statistics* stats = &node.stats
    (
        stats.scale, stats.weight_scale, stats.centre[0], stats.low[0], stats.high[0],
        stats.sums[SQUARED], stats.loss, stats.is_pure,
    ) = outline
    return 0


cdef list describe_pieces(const Piece* pieces, Py_ssize_t n_pieces):
    return [
        (<char*>pieces[p].candidates)[:pieces[p].n_candidates * sizeof(Candidate)]
        for p in range(n_pieces)
    ]


cdef int tally(Worker* _worker, const Fit* fit, Node* node, bint is_first) except -1 with gil:
    """A new child's tally came with its parent's partition, and so with its parent's outline."""
    cdef Statistics* stats = &node.stats
    if is_first:
        stats.centre[0] = 0
    cdef tuple outline, found
    outline, found = (<object>fit.source.context).tally(node.first_row, outline_of(node))
    adopt_outline(node, outline)
    sums, stats.low[0], stats.high[0], stats.lightest, stats.heaviest = found
    array_over(stats.sums, fit.objective.width, float)[:] = sums
    return 0


cdef int build_histogram(
    Worker* _worker, const Fit* fit, const Node* node, const int32_t* _features,
    Py_ssize_t _n_features,
) except -1 with gil:
    cells = (<object>fit.source.context).sum_bins(node.first_row, outline_of(node))
    cdef size_t size = fit.dataset.n_bins * cell_size(&fit.objective, node.rows.store)
    array_over(node.histogram + 1, size // cells.itemsize, cells.dtype)[:] = cells
    return 0


cdef int sum_levels(
    Worker* _worker, const Fit* fit, const Node* node, Py_ssize_t feature, bint squares_weights,
    Levels* levels,
) except -1 with gil:
    codes, sums = (<object>fit.source.context).sum_levels(
        node.first_row, outline_of(node), feature, squares_weights
    )
    levels.n = min(len(codes), node.rows.n)
    array_over(levels.codes, levels.n, "i4")[:] = codes
    array_over(levels.sums, levels.n * fit.objective.width, float)[:] = sums.ravel()
    return 0


cdef Py_ssize_t sum_slices(
    Worker* worker, const Fit* fit, const Node* node, const Piece* pieces, Py_ssize_t n_pieces,
    double** slices,
) except -1 with gil:
    cdef Py_ssize_t p, n_candidates = 0, n_rows = 0
    for p in range(n_pieces):
        n_candidates += pieces[p].n_candidates
        n_rows += count_rows_to_sort(&pieces[p])
    rows = <object>fit.source.context
    cdef Py_ssize_t n_slices = rows.slices_worth_summing(n_candidates, n_rows)
    if n_slices:
        sums = rows.sum_slices(
            node.first_row, outline_of(node), describe_pieces(pieces, n_pieces), n_slices
        )
        slices[0] = take_doubles(&worker.scratch, sums.size)
        array_over(slices[0], sums.size, float)[:] = sums.ravel()
    return n_slices


cdef int gather(
    Worker* _worker, const Fit* fit, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 with gil:
    cdef const RowStore* store
    cdef Py_ssize_t p
    cdef list arrays, blanks = []
    for p in range(n_pieces):
        store = pieces[p].store
        arrays = [array_over(pieces[p].values, store.n, float)]
        if store.labels != NULL:
            arrays.append(array_over(store.labels, store.n, "i4"))
        else:
            arrays.append(array_over(store.y, store.n, float))
        if store.weights != NULL:
            arrays.append(array_over(store.weights, store.n, float))
        blanks.append(arrays)
    (<object>fit.source.context).fetch(node.first_row, describe_pieces(pieces, n_pieces), blanks)
    return 0


cdef Py_ssize_t partition(Worker* _worker, const Fit* fit, Node* node) except -1 with gil:
    cdef const TreeNode* split = node.tree_node
    cdef object levels = None
    if split.levels != NULL:
        levels = array_over(split.levels, 1 + split.levels[0], "i4").copy()
    cdef tuple described = (
        split.feature, split.threshold, split.missing_left, levels, split.levels_left
    )
    return (<object>fit.source.context).partition(node.first_row, outline_of(node), described)
