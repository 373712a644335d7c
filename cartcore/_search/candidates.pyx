"""The groups of values that the screen bounds, and the exact scan of those it cannot rule out."""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY
from libc.string cimport memset

from cartcore._core.arena cimport Arena, take, take_doubles, take_ints
from cartcore._core.best_split cimport gain_to_beat, midpoint, new_cut, offer, tie_order
from cartcore._core.node cimport RowStore
from cartcore._criteria.criterion cimport ROWS, Run, assign, clear, gain_of_sums, merge
from cartcore._data.bin_mapper cimport MAX_BINS
from cartcore._search.bounds cimport room_for_groups
from cartcore._search.fit cimport SLICE_HIGH, SLICE_LOW, SLICE_SUMS
from cartcore._search.histogram cimport load_bins, load_wide_bins
from cartcore._search.runs cimport search_run


cdef Groups* new_groups(Worker* worker, const Objective* objective, Py_ssize_t n) except NULL nogil:
    """Scratch memory for n groups and the missing values, with room for the tree of their sums."""
    cdef Groups* groups = <Groups*>take(&worker.scratch, sizeof(Groups))
    groups.n, groups.missing, groups.ranges = 0, NULL, NULL
    groups.sums = take_doubles(&worker.scratch, room_for_groups(objective, n + 2))
    groups.bins = take_ints(&worker.scratch, n + 2)
    groups.is_uniform = <uint8_t*>take(&worker.scratch, n + 2)
    return groups


cdef Groups* load_groups(
    const Fit* fit, const Node* node, Py_ssize_t feature, Groups** sliced, Groups* room
) noexcept nogil:
    """The feature's sliced groups if it has any, or else its bins, loaded into `room`."""
    if sliced != NULL and sliced[feature] != NULL:
        return sliced[feature]
    cdef const Range* ranges = ranges_of(fit.dataset, feature)
    cdef const int32_t* bins = room.bins
    cdef uint8_t* is_uniform = room.is_uniform
    set_missing_apart(fit, feature, room, load_bins(fit, node, feature, room.sums, room.bins))
    cdef Py_ssize_t i, n = room.n
    for i in range(n):
        is_uniform[i] = ranges[bins[i]].low == ranges[bins[i]].high
    return room


cdef int load_wide_groups(
    Worker* worker, const Fit* fit, const Node* node, Py_ssize_t feature, Groups* room
) except -1 nogil:
    """Groups of several bins each. They can be bounded, but cannot become candidates."""
    set_missing_apart(
        fit, feature, room, load_wide_bins(worker, fit, node, feature, room.sums, room.bins)
    )
    cdef const Range* first = ranges_of(fit.dataset, feature)
    memset(room.is_uniform, False, room.n)
    room.is_uniform[0] = room.bins[0] == 0 and first.low == first.high
    return 0


cdef inline void set_missing_apart(
    const Fit* fit, Py_ssize_t feature, Groups* groups, Py_ssize_t n_loaded
) noexcept nogil:
    groups.n, groups.missing = n_loaded, NULL
    if groups.bins[n_loaded - 1] == fit.dataset.feature_bins[feature].missing:
        groups.n -= 1
        groups.missing = groups.sums + groups.n * fit.objective.width


cdef Py_ssize_t slice_candidates(
    Worker* worker, const Fit* fit, const Node* node, const Candidate* candidates, Py_ssize_t n,
    Groups** sliced,
) except -1 nogil:
    """Replace the candidates by finer groups, if the source finds that worth it. Count those."""
    cdef Piece* pieces = <Piece*>take(&worker.scratch, n * sizeof(Piece))
    cdef Py_ssize_t p, feature
    cdef double* slices
    cdef Py_ssize_t n_pieces = cut_into_pieces(candidates, n, PY_SSIZE_T_MAX, pieces)
    cdef Py_ssize_t n_slices = fit.source.sum_slices(worker, fit, node, pieces, n_pieces, &slices)
    if n_slices == 0:
        return 0
    cdef Groups* room = new_groups(worker, &fit.objective, MAX_BINS + 1)
    for p in range(n_pieces):
        feature = pieces[p].candidates.feature
        sliced[feature] = put_in_slices(
            worker, fit, load_groups(fit, node, feature, sliced, room), &pieces[p], slices, n_slices
        )
        slices += pieces[p].n_candidates * n_slices * (SLICE_SUMS + fit.objective.width)
    return n * n_slices


cdef Groups* put_in_slices(
    Worker* worker, const Fit* fit, const Groups* coarse, const Piece* piece, const double* slices,
    Py_ssize_t n_slices,
) except NULL nogil:
    """The coarse groups, with its slices in place of each that the piece would have to sort."""
    cdef const Objective* objective = &fit.objective
    cdef const Candidate* candidates = piece.candidates
    cdef Py_ssize_t i, s, c = 0, most = coarse.n + piece.n_candidates * n_slices
    cdef const double* one
    cdef Groups* fine = new_groups(worker, objective, most)
    fine.ranges = <Range*>take(&worker.scratch, most * sizeof(Range))
    for i in range(coarse.n):
        while c + 1 < piece.n_candidates and candidates[c].index < i:
            c += 1
        if candidates[c].index != i or candidates[c].n_to_sort == 0:
            append(
                objective, fine, coarse.bins[i], range_of(fit, candidates.feature, coarse, i),
                coarse.sums + i * objective.width,
            )
            continue
        for s in range(n_slices):
            one = slices + (c * n_slices + s) * (SLICE_SUMS + objective.width)
            if one[SLICE_SUMS + ROWS]:
                append(
                    objective, fine, coarse.bins[i], Range(one[SLICE_LOW], one[SLICE_HIGH]),
                    one + SLICE_SUMS,
                )
    if coarse.missing != NULL:
        fine.missing = fine.sums + fine.n * objective.width
        assign(objective, fine.missing, coarse.missing)
    return fine


cdef inline void append(
    const Objective* objective, Groups* groups, int32_t bin, Range values, const double* sums
) noexcept nogil:
    groups.bins[groups.n], groups.ranges[groups.n] = bin, values
    groups.is_uniform[groups.n] = values.low == values.high
    assign(objective, groups.sums + groups.n * objective.width, sums)
    groups.n += 1


cdef Py_ssize_t cut_into_pieces(
    const Candidate* candidates, Py_ssize_t n, Py_ssize_t most_rows, Piece* pieces
) noexcept nogil:
    """One piece per feature, unless that is too large. Then pieces overlap, to cover every edge."""
    cdef Py_ssize_t i, n_pieces = 0, n_rows = 0
    for i in range(n):
        if i == 0 or candidates[i].feature != candidates[i - 1].feature:
            pieces[n_pieces] = Piece(&candidates[i], 0, NULL, NULL)
            n_pieces, n_rows = n_pieces + 1, 0
        elif pieces[n_pieces - 1].n_candidates > 1 and n_rows + candidates[i].n_to_sort > most_rows:
            pieces[n_pieces] = Piece(&candidates[i - 1], 1, NULL, NULL)
            n_pieces, n_rows = n_pieces + 1, candidates[i - 1].n_to_sort
        pieces[n_pieces - 1].n_candidates += 1
        n_rows += candidates[i].n_to_sort
    return n_pieces


cdef int scan_candidates(
    const Search* search, const Groups* groups, const Candidate* candidates, Py_ssize_t n,
    const Entry* entries, const double* values,
) except -1 nogil:
    """Offer the cuts inside and between one feature's candidates.

    `entries` are the sorted rows of those with several values; `values` has each rank's value.
    """
    cdef const Objective* objective = search.objective
    cdef Arena mark = search.worker.scratch
    cdef Py_ssize_t i, width = objective.width
    cdef bint missing_left
    # The sums on the two sides of each edge. Edge 0 precedes the first group.
    cdef double* left = take_doubles(&search.worker.scratch, 2 * (groups.n + 1) * width)
    cdef double* right = left + (groups.n + 1) * width
    for missing_left in range(1 + (groups.missing != NULL)):
        clear(objective, left)
        clear(objective, right + groups.n * width)
        if groups.missing != NULL:
            assign(objective, left if missing_left else right + groups.n * width, groups.missing)
        for i in range(candidates[n - 1].index + 1):
            merge(objective, left + (i + 1) * width, left + i * width, groups.sums + i * width)
        for i in range(groups.n - 1, candidates.index - 1, -1):
            merge(objective, right + i * width, right + (i + 1) * width, groups.sums + i * width)
        scan_one_way(search, groups, candidates, n, entries, values, left, right, missing_left)
    search.worker.scratch = mark
    return 0


cdef inline int scan_one_way(
    const Search* search, const Groups* groups, const Candidate* candidates, Py_ssize_t n,
    const Entry* entries, const double* values, const double* left, const double* right,
    bint missing_left,
) except -1 nogil:
    cdef Py_ssize_t i, edge, width = search.objective.width, n_missing = <Py_ssize_t>left[ROWS]
    cdef const Candidate* candidate
    cdef double gain, highest, threshold
    cdef Run run
    run.entries, run.cells, run.values, run.value_step = entries, NULL, values, 1
    run.feature, run.has_missing = candidates.feature, groups.missing != NULL
    for i in range(n):
        candidate, edge = &candidates[i], candidates[i].index * width
        run.n = count_entries(search.store, run.entries, candidate.n_to_sort)
        run.order = tie_order(
            search.best, run.feature, missing_left, <Py_ssize_t>left[edge + ROWS] - n_missing + 1
        )
        if run.n > 1 and candidate.bound + search.slack >= gain_to_beat(search.best, run.order):
            run.first, run.stop = 0, run.n - 1
            run.before, run.after = left + edge, right + edge + width
            search_run(search, &run)
        highest = values[run.entries[run.n - 1].rank] if run.n else candidate.values.low
        run.entries += run.n

        if i + 1 < n and candidate[1].index == candidate.index + 1:
            threshold = midpoint(
                highest,
                values[run.entries.rank] if candidate[1].n_to_sort else candidate[1].values.low,
            )
        elif candidate.index == groups.n - 1:
            threshold = INFINITY  # present against missing
        else:
            continue
        edge += width
        gain = gain_of_sums(search, run.feature, left + edge, right + edge)
        run.order = tie_order(
            search.best, run.feature, missing_left, <Py_ssize_t>left[edge + ROWS] - n_missing
        )
        if gain >= gain_to_beat(search.best, run.order):
            offer(search.best, new_cut(run.feature, run.order, gain, threshold, run.has_missing))
    return 0


cdef inline Py_ssize_t count_entries(
    const RowStore* store, const Entry* entries, Py_ssize_t n_rows
) noexcept nogil:
    """How many of the entries it takes for their counts to add up to `n_rows`."""
    cdef Py_ssize_t n = 0
    if store.counts == NULL:
        return n_rows
    while n_rows:
        n_rows -= store.counts[entries[n].row]
        n += 1
    return n
