from libc.stdint cimport int32_t

from cartcore._core.node cimport Increment, Node
from cartcore._core.pool cimport Worker
from cartcore._core.tuning cimport BLOCK_ROWS, FLOAT_BLOCK_ROWS
from cartcore._criteria.criterion cimport CLASS_COUNTS, CLASS_WEIGHTS, PACKED_SUMS, Objective
from cartcore._criteria.tiles cimport RowsAndWeight, Tile


cdef void open_cells(const Objective* objective, const Node* node) noexcept nogil
cdef int add_to_cells(
    Worker* worker, const Objective* objective, const Node* node, const int32_t* rows,
    Py_ssize_t n, const Tile* tiles, Py_ssize_t n_tiles,
) except -1 nogil
cdef void add_block_cells(
    const Objective* objective, const Node* node, char* cells, const char* block, Py_ssize_t n_bins
) noexcept nogil
cdef bint can_subtract_cells(
    const Objective* objective, const Node* parent, const Node* small, const Node* large
) noexcept nogil
cdef void subtract_cells(
    const Objective* objective, char* cells, const char* taken, Py_ssize_t n_bins,
    const Node* parent, const Node* small, const Node* large,
) noexcept nogil
cdef Py_ssize_t load_cells(
    const Objective* objective, const char* cells, Py_ssize_t n_bins, double* sums, int32_t* bins
) noexcept nogil


cdef inline size_t cell_size(const Objective* objective) noexcept nogil:
    if objective.cells == CLASS_COUNTS:
        return objective.n_axes * sizeof(int32_t)
    if objective.cells == CLASS_WEIGHTS:
        return objective.n_axes * sizeof(RowsAndWeight)
    return objective.width * sizeof(double)


cdef inline size_t block_cell_size(const Objective* objective) noexcept nogil:
    """Of a cell while a block of rows is being added to it."""
    return sizeof(Increment) if objective.cells == PACKED_SUMS else cell_size(objective)


cdef inline Py_ssize_t rows_per_block(
    const Objective* objective, const Node* node, Py_ssize_t wish
) noexcept nogil:
    """Counts are exact in any blocks. The bits of other sums must not depend on the threads.

    More cells take longer to add up, so they get longer blocks, as far as floats allow.
    """
    cdef Py_ssize_t n = BLOCK_ROWS << node.slice_bits
    if objective.cells == CLASS_COUNTS:
        return max(wish, n)
    return n if objective.cells == PACKED_SUMS else FLOAT_BLOCK_ROWS << min(node.slice_bits, 2)
