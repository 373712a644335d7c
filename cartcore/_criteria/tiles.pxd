# The hot loop of every histogram: add each row to its bin's cell, for a few features at a time.
# That overlaps the features' waits for memory, and their cells stay in the nearest cache.

from libc.stdint cimport int32_t, int64_t, uint8_t

from cartcore._core.node cimport MAX_SLICE_BITS, Increment, cell_of
from cartcore._core.tuning cimport FEATURES_PER_TILE


# What a row adds to its cell. A cell of classes has an item for each.
cdef struct ClassCount:
    int32_t label
    int32_t count

cdef struct ClassIncrement:  # laid out as an Increment is
    int64_t weight
    int64_t label

cdef struct RowsAndWeight:
    double rows
    double weight

cdef struct ClassWeight:
    RowsAndWeight sums
    Py_ssize_t label

cdef struct ShortSums:
    double[4] sums

cdef struct LongSums:
    const double* sums

ctypedef fused Addend:
    Increment
    ClassCount
    ClassIncrement
    ClassWeight
    ShortSums
    LongSums

cdef struct Tile:
    Py_ssize_t n_features
    const uint8_t* bins[FEATURES_PER_TILE]  # each feature's, by row
    const uint8_t* slices[FEATURES_PER_TILE]  # likewise, unless slice_bits is 0
    int slice_bits
    void* cells[FEATURES_PER_TILE]  # each feature's cell of bin 0


cdef inline void add_to_cell(
    void* cells, Py_ssize_t bin, Addend addend, Py_ssize_t width
) noexcept nogil:
    cdef Addend* cell = <Addend*>cells + bin
    cdef RowsAndWeight* sums
    cdef Py_ssize_t k
    if Addend is Increment:
        cell[0] = Increment(cell.weight + addend.weight, cell.value + addend.value)
    elif Addend is ClassCount:
        (<int32_t*>cells)[bin * width + addend.label] += addend.count
    elif Addend is ClassIncrement:
        (<int64_t*>cells)[bin * width + addend.label] += addend.weight
    elif Addend is ClassWeight:
        sums = <RowsAndWeight*>cells + bin * width + addend.label
        sums[0] = RowsAndWeight(sums.rows + addend.sums.rows, sums.weight + addend.sums.weight)
    elif Addend is ShortSums:
        for k in range(4):
            cell.sums[k] += addend.sums[k]
    else:
        for k in range(width):
            (<double*>cells)[bin * width + k] += addend.sums[k]


cdef inline void add_to_features(
    const Tile* tile, Py_ssize_t n_features, Py_ssize_t width, const int32_t* rows, Py_ssize_t n,
    const Addend* addends, bint by_row, bint is_sliced,
) noexcept nogil:
    cdef const uint8_t* bins[FEATURES_PER_TILE]
    cdef void* cells[FEATURES_PER_TILE]
    cdef Py_ssize_t[FEATURES_PER_TILE] bin
    cdef Py_ssize_t i, k, row
    cdef Addend addend
    cdef const uint8_t* slices[FEATURES_PER_TILE]
    cdef int n_dropped_bits = MAX_SLICE_BITS - tile.slice_bits
    for k in range(n_features):
        bins[k], slices[k], cells[k] = tile.bins[k], tile.slices[k], tile.cells[k]
    for i in range(n):
        row = rows[i]
        addend = addends[row if by_row else i]
        for k in range(n_features):
            bin[k] = bins[k][row]
            if is_sliced:
                bin[k] = cell_of(bins[k][row], slices[k][row], n_dropped_bits)
        for k in range(n_features):
            add_to_cell(cells[k], bin[k], addend, width)


cdef inline void add_to_tile(
    const Tile* tile, Py_ssize_t width, const int32_t* rows, Py_ssize_t n, const Addend* addends,
    bint by_row, bint is_sliced,
) noexcept nogil:
    """`addends` has an item for each of these rows, or if `by_row`, for each row number.
    `width` is the number of classes or sums in a cell.

    The number of features is spelled out, so that the compiler unrolls the loops over them.
    """
    if tile.n_features == 4:
        add_to_features(tile, 4, width, rows, n, addends, by_row, is_sliced)
    elif tile.n_features == 3:
        add_to_features(tile, 3, width, rows, n, addends, by_row, is_sliced)
    elif tile.n_features == 2:
        add_to_features(tile, 2, width, rows, n, addends, by_row, is_sliced)
    else:
        add_to_features(tile, 1, width, rows, n, addends, by_row, is_sliced)
