"""What the screen sifts: a feature's buckets, or parts of them. And the rows of those left open."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.string cimport memset

from cartcore._arena cimport take, take_doubles
from cartcore._bounds cimport room_for_groups
from cartcore._nodes cimport Buckets, fetch_ahead, missing_bucket
from cartcore._partition cimport select
from cartcore._remote cimport CELL_SUMS, GREATEST, LEAST, ask_cells
from cartcore._sums cimport ROWS, assign
from cartcore._tables cimport load_buckets
from cartcore._workers cimport spend


cdef enum:
    GATHER_BLOCK = 512
    TILE = 4

# Pieces whose codes are looked up together.
cdef struct Tile:
    Py_ssize_t n
    Piece* pieces[TILE]
    Py_ssize_t[TILE] features
    uint8_t[TILE][256] wanted  # per piece and bucket: the piece's own bit, if it sorts the bucket


cdef Groups* new_groups(Worker* worker, const Problem* problem, Py_ssize_t slots) except NULL nogil:
    """In scratch memory, with room for a pyramid over them."""
    cdef Groups* groups = <Groups*>take(&worker.scratch, sizeof(Groups))
    groups.n, groups.missing, groups.ranges = 0, NULL, NULL
    groups.sums = take_doubles(&worker.scratch, room_for_groups(problem, slots))
    groups.buckets = <int32_t*>take(&worker.scratch, slots * sizeof(int32_t))
    groups.uniform = <uint8_t*>take(&worker.scratch, slots)
    return groups


cdef Groups* load_groups(
    const Problem* problem, const Node* node, Py_ssize_t feature, Groups** refined, Groups* room
) noexcept nogil:
    """The feature's refined groups if it has any, or else its buckets, loaded into `room`."""
    if refined != NULL and refined[feature] != NULL:
        return refined[feature]
    cdef const Buckets* buckets = problem.buckets
    cdef const double* low = buckets.low + buckets.start[feature]
    cdef const double* high = buckets.high + buckets.start[feature]
    cdef const int32_t* loaded = room.buckets
    cdef uint8_t* uniform = room.uniform
    cdef Py_ssize_t i
    room.n = load_buckets(problem, node.table, feature, room.sums, room.buckets)
    room.missing = NULL
    if loaded[room.n - 1] == missing_bucket(buckets, feature):
        room.n -= 1
        room.missing = room.sums + room.n * problem.width
    if buckets.lossless[feature]:
        memset(uniform, True, room.n)
        return room
    for i in range(room.n):
        uniform[i] = low[loaded[i]] == high[loaded[i]]
    return room


cdef bint has_missing(
    Worker* worker, const Problem* problem, const Node* node, Py_ssize_t feature
) except -1 nogil:
    cdef Groups* room = new_groups(worker, problem, SLOTS)
    return load_groups(problem, node, feature, NULL, room).missing != NULL


cdef Py_ssize_t refine_groups(
    Worker* worker, const Problem* problem, const Node* node, const OpenGroup* groups,
    Py_ssize_t n, Groups** refined,
) except -1 nogil:
    """Part these groups of remote rows into cells, if that pays. Return how many, or 0."""
    cdef Piece* pieces = <Piece*>take(&worker.scratch, n * sizeof(Piece))
    cdef Py_ssize_t p, feature, n_cells = 0
    cdef Py_ssize_t n_pieces = cut_into_pieces(groups, n, PY_SSIZE_T_MAX, pieces)
    cdef const double* cells = ask_cells(worker, problem, node, pieces, n_pieces, &n_cells)
    cdef Groups* room = new_groups(worker, problem, SLOTS)
    for p in range(0 if cells == NULL else n_pieces):
        feature = pieces[p].groups.feature
        refined[feature] = put_in_cells(
            worker, problem, load_groups(problem, node, feature, refined, room), &pieces[p],
            cells, n_cells,
        )
        cells += pieces[p].n_groups * n_cells * (CELL_SUMS + problem.width)
    return n * n_cells


cdef Groups* put_in_cells(
    Worker* worker, const Problem* problem, const Groups* coarse, const Piece* piece,
    const double* cells, Py_ssize_t n_cells,
) except NULL nogil:
    """The coarse groups, with its cells in place of each that the piece would have to sort."""
    cdef Py_ssize_t i, c, p = 0, slots = coarse.n + piece.n_groups * n_cells
    cdef const double* cell
    cdef Groups* fine = new_groups(worker, problem, slots)
    fine.ranges = <Range*>take(&worker.scratch, slots * sizeof(Range))
    for i in range(coarse.n):
        while p + 1 < piece.n_groups and piece.groups[p].index < i:
            p += 1
        if piece.groups[p].index != i or piece.groups[p].n_to_sort == 0:
            append(
                problem, fine, coarse.buckets[i],
                range_of(problem, piece.groups.feature, coarse, i), coarse.sums + i * problem.width,
            )
            continue
        for c in range(n_cells):
            cell = cells + (p * n_cells + c) * (CELL_SUMS + problem.width)
            if cell[CELL_SUMS + ROWS]:
                append(
                    problem, fine, coarse.buckets[i], Range(cell[LEAST], cell[GREATEST]),
                    cell + CELL_SUMS,
                )
    if coarse.missing != NULL:
        fine.missing = fine.sums + fine.n * problem.width
        assign(problem, fine.missing, coarse.missing)
    return fine


cdef inline void append(
    const Problem* problem, Groups* groups, int32_t bucket, Range values, const double* sums
) noexcept nogil:
    groups.buckets[groups.n], groups.ranges[groups.n] = bucket, values
    groups.uniform[groups.n] = values.low == values.high
    assign(problem, groups.sums + groups.n * problem.width, sums)
    groups.n += 1


cdef Py_ssize_t cut_into_pieces(
    const OpenGroup* groups, Py_ssize_t n, Py_ssize_t most_rows, Piece* pieces
) noexcept nogil:
    """One piece per feature, unless that is too large. Then pieces overlap, to cover every edge."""
    cdef Py_ssize_t i, n_pieces = 0
    cdef Piece* piece = NULL
    for i in range(n):
        if i == 0 or groups[i].feature != groups[i - 1].feature:
            piece, n_pieces = &pieces[n_pieces], n_pieces + 1
            piece[0] = Piece(&groups[i], 0, 0, NULL, NULL, NULL)
        elif piece.n_groups > 1 and piece.n_rows + groups[i].n_to_sort > most_rows:
            piece, n_pieces = &pieces[n_pieces], n_pieces + 1
            piece[0] = Piece(&groups[i - 1], 1, groups[i - 1].n_to_sort, NULL, NULL, NULL)
        piece.n_groups += 1
        piece.n_rows += groups[i].n_to_sort
    return n_pieces


cdef int gather_rows(
    Worker* worker, const Problem* problem, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 nogil:
    """In one pass, collect the rows of the buckets that several pieces have to sort.

    Each piece's `n_rows` is at least how many there are; afterwards, exactly that.
    """
    cdef Py_ssize_t n_tiles = (n_pieces + TILE - 1) // TILE, stride = problem.buckets.row_stride
    cdef Tile* tiles = <Tile*>take(&worker.scratch, n_tiles * sizeof(Tile))
    cdef Py_ssize_t i, p, n_sorting = 0, start = 0
    memset(tiles, 0, n_tiles * sizeof(Tile))
    for p in range(n_pieces):
        if pieces[p].n_rows:
            enlist(worker, &tiles[n_sorting // TILE], &pieces[p])
            n_sorting += 1
    while n_sorting and start < node.n:
        for i in range((n_sorting + TILE - 1) // TILE):
            gather_block(&tiles[i], node, stride, start)
        spend(worker, GATHER_BLOCK * n_sorting)
        start += GATHER_BLOCK
    return 0


cdef int enlist(Worker* worker, Tile* tile, Piece* piece) except -1 nogil:
    cdef Py_ssize_t i, k = tile.n
    tile.pieces[k], tile.features[k], tile.n = piece, piece.groups.feature, k + 1
    for i in range(piece.n_groups):
        if piece.groups[i].n_to_sort:
            tile.wanted[k][piece.groups[i].bucket] = 1 << k
    piece.rows = <int32_t*>take(&worker.scratch, (piece.n_rows + 1) * sizeof(int32_t))
    piece.n_rows = 0
    return 0


cdef inline void gather_block(
    const Tile* tile, const Node* node, Py_ssize_t stride, Py_ssize_t start
) noexcept nogil:
    """Few rows are open, so first keep those that any of the tile's pieces wants."""
    cdef const uint8_t* codes = node.codes
    cdef const int32_t* rows = node.rows + start
    cdef Py_ssize_t n_rest = node.n - start, n = min(GATHER_BLOCK, n_rest)
    cdef uint8_t[GATHER_BLOCK] wanted_by
    cdef uint8_t[GATHER_BLOCK] flags
    cdef int32_t[GATHER_BLOCK + 1] kept
    cdef Py_ssize_t[TILE] features
    cdef const uint8_t* row
    cdef Py_ssize_t i, k, n_kept = 0
    cdef uint8_t bits
    for k in range(TILE):
        features[k] = tile.features[k]
    for i in range(n):
        row, bits = codes + rows[i] * stride, 0
        fetch_ahead(codes + features[0], stride, rows, i, n_rest)
        for k in range(TILE):
            bits |= tile.wanted[k][row[features[k]]]
        wanted_by[i] = bits
    for i in range(n):
        bits = wanted_by[i]
        kept[n_kept], wanted_by[n_kept] = rows[i], bits
        n_kept += bits != 0
    for k in range(tile.n):
        for i in range(n_kept):
            flags[i] = wanted_by[i] >> k & 1
        tile.pieces[k].n_rows += select(
            kept, flags, n_kept, True, tile.pieces[k].rows + tile.pieces[k].n_rows
        )
