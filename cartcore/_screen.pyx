"""The screened search: rule buckets out by their sums, then sort and scan only those left open."""

from libc.math cimport INFINITY, isnan
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from cartcore._arena cimport Arena, prefetch, take, take_doubles
from cartcore._bounds cimport (
    Edge,
    Pyramid,
    Sieve,
    is_open,
    measure_edge,
    open_sieve,
    room_for_groups,
    sift,
    stack_groups,
)
from cartcore._categories cimport offer_subsets
from cartcore._columns cimport read_values
from cartcore._contest cimport (
    Cut,
    merge_contests,
    midpoint,
    offer,
    open_contest,
    order_of,
    position_of,
)
from cartcore._criteria cimport Run, Search, open_search, share_table
from cartcore._lists cimport gather_targets
from cartcore._nodes cimport Buckets, Entry, Targets, missing_bucket
from cartcore._partition cimport select
from cartcore._sorting cimport sort_values
from cartcore._splitter cimport scan_run
from cartcore._sums cimport ROWS, assign, clear, combine, cost, gain_of_cut
from cartcore._tables cimport fill_table, load_buckets
from cartcore._workers cimport share_out, spend


cdef enum:
    SLOTS = 258  # a feature's buckets, with room for NaN's and one more
    GATHER_BLOCK = 512
    MIN_BATCH = 1 << 20  # open rows that may be in memory at once, however small the node

# One feature's buckets that hold rows, in order.
cdef struct Loaded:
    Py_ssize_t n  # without NaN's
    double* sums
    const double* missing  # NULL if no row is
    int32_t[SLOTS] buckets
    uint8_t[SLOTS] uniform

cdef struct OpenBucket:
    double ceiling
    int32_t feature
    int32_t index  # among the loaded
    int32_t bucket
    int32_t n_to_sort  # its rows, or 0 if they share one value

# Open buckets of one feature, ascending, which are sorted together.
cdef struct Piece:
    const OpenBucket* buckets
    Py_ssize_t n_buckets
    Py_ssize_t n_rows
    int32_t* rows

cdef struct Task:
    const Problem* problem
    const Node* node
    Contest* contest
    Piece* pieces
    double floor  # no cut that gains less can win
    Py_ssize_t batch_rows


cdef bint is_worth_screening(const Problem* problem, const Node* node) noexcept nogil:
    """A table costs by its size at every node; sorting costs by the rows, once for all levels."""
    if problem.buckets == NULL or node.lists != NULL:
        return False
    if problem.always_screen or node.n > problem.max_sorted_rows:
        return True
    cdef Py_ssize_t levels = min(problem.max_depth - node.depth, 4)
    cdef double cells = problem.buckets.start[problem.n_features] * (problem.width + 8)
    return node.n * node.n_features * (8 + 16 // levels) > 4 * cells + 1200 * node.n_features


cdef int screen(
    Worker* worker, Contest* contest, const Problem* problem, Node* node, const int32_t* features,
    Py_ssize_t n_features,
) except -1 nogil:
    """Offer every cut that could win and return 1; or return 0 if sorting the node is cheaper."""
    if node.table == NULL:
        fill_table(worker, problem, node, features, n_features)
    cdef Py_ssize_t i, n_open, n_to_sort = 0
    for i in range(n_features):
        if problem.columns[features[i]].n_levels:
            offer_subsets(worker, contest, problem, node, features[i])
    cdef Sieve sieve = open_sieve(problem, node, contest)
    cdef OpenBucket* buckets = find_open_buckets(worker, &sieve, features, n_features, &n_open)

    for i in range(n_open):
        n_to_sort += buckets[i].n_to_sort
    if not (problem.always_screen or node.n > problem.max_sorted_rows):
        if n_to_sort * (3 if node.depth + 1 < problem.max_depth else 1) > node.n * node.n_features:
            return 0

    cdef Task task = Task(problem, node, contest, NULL, sieve.best - sieve.slack, max(MIN_BATCH, node.n // 8))
    task.pieces = <Piece*>take(&worker.scratch, n_open * sizeof(Piece))
    cdef Py_ssize_t n_pieces = cut_into_pieces(buckets, n_open, task.batch_rows, task.pieces)
    share_out(worker, settle_pieces, &task, n_pieces, 32 * n_to_sort, 1)
    return 1


cdef void load(const Problem* problem, const Node* node, Py_ssize_t feature, Loaded* loaded) noexcept nogil:
    cdef const Buckets* buckets = problem.buckets
    cdef Py_ssize_t i, bucket
    loaded.n = load_buckets(problem, node.table, feature, loaded.sums, loaded.buckets)
    loaded.missing = NULL
    if loaded.buckets[loaded.n - 1] == missing_bucket(buckets, feature):
        loaded.n -= 1
        loaded.missing = loaded.sums + loaded.n * problem.width
    if buckets.lossless[feature]:
        memset(loaded.uniform, True, loaded.n)
        return
    for i in range(loaded.n):
        bucket = buckets.start[feature] + loaded.buckets[i]
        loaded.uniform[i] = buckets.low[bucket] == buckets.high[bucket]


cdef bint has_missing(Worker* worker, const Problem* problem, const Node* node, Py_ssize_t feature) except -1 nogil:
    cdef Loaded loaded
    loaded.sums = take_doubles(&worker.scratch, SLOTS * problem.width)
    load(problem, node, feature, &loaded)
    return loaded.missing != NULL


cdef int note_ceiling(
    void* ceilings, Py_ssize_t index, double ceiling, const Edge* _first, const Edge* _last
) except -1 nogil:
    (<double*>ceilings)[index] = max((<double*>ceilings)[index], ceiling)
    return 0


cdef int sift_buckets(Sieve* sieve, Loaded* loaded, const double* nothing, double* ceilings) except -1 nogil:
    """Give each bucket its ceiling, or -inf if closed, whichever side the missing rows join."""
    cdef Pyramid pyramid
    cdef Edge first, last
    cdef Py_ssize_t i
    for i in range(loaded.n):
        ceilings[i] = -INFINITY
    pyramid.sieve, pyramid.uniform = sieve, loaded.uniform
    pyramid.visit, pyramid.context = note_ceiling, ceilings
    cdef const double* present = stack_groups(&pyramid, loaded.sums, loaded.n)
    measure_edge(sieve, &first, nothing, sieve.node.sums, False)
    measure_edge(sieve, &last, present, nothing if loaded.missing == NULL else loaded.missing, True)
    sift(&pyramid, &first, &last)
    if loaded.missing != NULL:
        measure_edge(sieve, &first, loaded.missing, present, False)  # `last` above, mirrored
        measure_edge(sieve, &last, sieve.node.sums, nothing, False)
        sift(&pyramid, &first, &last)
    return 0


cdef OpenBucket* find_open_buckets(
    Worker* worker, Sieve* sieve, const int32_t* features, Py_ssize_t n_features, Py_ssize_t* n_open
) except NULL nogil:
    """Sift the numeric features, those that did well lately first: a high bar closes the most.

    The order changes only the time taken, not which buckets end up open.
    """
    cdef const Problem* problem = sieve.problem
    cdef Arena* arena = &worker.scratch
    cdef OpenBucket* found = <OpenBucket*>take(arena, problem.buckets.start[problem.n_features] * sizeof(OpenBucket))
    cdef int32_t* order = worker.screening_order
    cdef double[SLOTS] ceilings
    cdef Loaded loaded
    cdef Py_ssize_t i, j, feature, n_rows, n = 0
    cdef double best
    loaded.sums = take_doubles(arena, room_for_groups(problem, SLOTS))
    cdef double* nothing = take_doubles(arena, problem.width)
    clear(problem, nothing)
    cdef uint8_t* wanted = <uint8_t*>take(arena, problem.n_features)
    memset(wanted, False, problem.n_features)
    for j in range(n_features):
        wanted[features[j]] = problem.columns[features[j]].n_levels == 0
    for j in range(problem.n_features):
        feature, best = order[j], sieve.best
        if not wanted[feature]:
            continue
        load(problem, sieve.node, feature, &loaded)
        if loaded.n == 0:
            continue
        sieve.feature = feature
        sift_buckets(sieve, &loaded, nothing, ceilings)
        for i in range(loaded.n):
            if is_open(sieve, ceilings[i]):
                n_rows = 0 if loaded.uniform[i] else <Py_ssize_t>loaded.sums[i * problem.width + ROWS]
                found[n] = OpenBucket(ceilings[i], feature, i, loaded.buckets[i], n_rows)
                n += 1
        if sieve.best > best:
            for i in range(j, 0, -1):
                order[i] = order[i - 1]
            order[0] = feature
        spend(worker, loaded.n * problem.width)
    n_open[0] = 0
    for i in range(n):
        found[n_open[0]] = found[i]
        n_open[0] += is_open(sieve, found[i].ceiling)
    return found


cdef Py_ssize_t cut_into_pieces(
    const OpenBucket* buckets, Py_ssize_t n, Py_ssize_t most_rows, Piece* pieces
) noexcept nogil:
    """One piece per feature, unless that is too large. Then pieces overlap, to cover every edge."""
    cdef Py_ssize_t i, n_pieces = 0
    cdef Piece* piece = NULL
    for i in range(n):
        if i == 0 or buckets[i].feature != buckets[i - 1].feature:
            piece, n_pieces = &pieces[n_pieces], n_pieces + 1
            piece[0] = Piece(&buckets[i], 0, 0, NULL)
        elif piece.n_buckets > 1 and piece.n_rows + buckets[i].n_to_sort > most_rows:
            piece, n_pieces = &pieces[n_pieces], n_pieces + 1
            piece[0] = Piece(&buckets[i - 1], 1, buckets[i - 1].n_to_sort, NULL)
        piece.n_buckets += 1
        piece.n_rows += buckets[i].n_to_sort
    return n_pieces


cdef int settle_pieces(Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop) except -1 nogil:
    cdef const Task* task = <Task*>context
    cdef Arena mark, start = worker.scratch
    cdef Py_ssize_t i, end, n_rows
    cdef Contest contest
    open_contest(&contest, &worker.scratch, task.node.loss, False)
    contest.bar = task.floor
    mark = worker.scratch
    while first < stop:
        end, n_rows = first, 0
        while end < stop and n_rows < task.batch_rows:
            n_rows += task.pieces[end].n_rows
            end += 1
        gather_rows(worker, task.problem, task.node, task.pieces + first, end - first)
        for i in range(first, end):
            settle(worker, &contest, task.problem, task.node, &task.pieces[i])
        worker.scratch, first = mark, end
    merge_contests(task.contest, &contest)
    worker.scratch = start
    return 0


cdef int gather_rows(
    Worker* worker, const Problem* problem, const Node* node, Piece* pieces, Py_ssize_t n_pieces
) except -1 nogil:
    """Collect the rows to sort of several pieces, in one pass over the node."""
    cdef uint8_t* wanted = <uint8_t*>take(&worker.scratch, 256 * n_pieces)
    cdef Py_ssize_t* n_found = <Py_ssize_t*>take(&worker.scratch, n_pieces * sizeof(Py_ssize_t))
    cdef Py_ssize_t i, p, n, start = 0, stride = problem.buckets.row_stride, n_rows = 0
    cdef const uint8_t* codes
    cdef const uint8_t* is_wanted
    cdef const int32_t* rows
    cdef uint8_t[GATHER_BLOCK] flags
    memset(wanted, 0, 256 * n_pieces)
    for p in range(n_pieces):
        pieces[p].rows = <int32_t*>take(&worker.scratch, (pieces[p].n_rows + 1) * sizeof(int32_t))
        n_found[p] = 0
        n_rows += pieces[p].n_rows
        for i in range(pieces[p].n_buckets):
            wanted[256 * p + pieces[p].buckets[i].bucket] = pieces[p].buckets[i].n_to_sort > 0
    while n_rows and start < node.n:
        rows, n = node.rows + start, min(GATHER_BLOCK, node.n - start)
        for p in range(n_pieces):
            codes, is_wanted = problem.buckets.codes + pieces[p].buckets.feature, wanted + 256 * p
            if n_found[p] < pieces[p].n_rows:
                for i in range(n):
                    flags[i] = is_wanted[codes[rows[i] * stride]]
                n_found[p] += select(rows, flags, n, True, pieces[p].rows + n_found[p])
        spend(worker, n * n_pieces)
        start += n
    return 0


cdef int settle(
    Worker* worker, Contest* contest, const Problem* problem, const Node* node, const Piece* piece
) except -1 nogil:
    """Offer the cuts inside and between a piece's buckets, each with its threshold."""
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t i, feature = piece.buckets.feature, width = problem.width, n = piece.n_rows
    cdef double* values = take_doubles(&worker.scratch, n)
    cdef Entry* entries = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef Search search
    if n:
        read_values(&problem.columns[feature], piece.rows, 0, n, values)
        sort_values(worker, values, n, entries)
        open_search(
            &search, worker, contest, problem, node,
            gather_targets(worker, problem, &problem.targets, piece.rows, n), NULL, n,
        )

    cdef Loaded loaded
    loaded.sums = take_doubles(&worker.scratch, 3 * SLOTS * width)
    load(problem, node, feature, &loaded)
    cdef double* before = loaded.sums + SLOTS * width  # of each bucket, and of the end
    cdef double* after = before + SLOTS * width  # each edge: 0 precedes the first bucket
    cdef double gain, high, node_cost = cost(problem, node, node.sums)
    cdef const double* bucket_value = problem.buckets.low + problem.buckets.start[feature]
    cdef const OpenBucket* bucket
    cdef Entry* own
    cdef Py_ssize_t missing_left, n_missing, n_before, at
    cdef Run run
    for missing_left in range(1 + (loaded.missing != NULL)):
        assign(problem, before, loaded.missing if missing_left else NULL)
        assign(problem, after + loaded.n * width, NULL if missing_left else loaded.missing)
        for i in range(piece.buckets[piece.n_buckets - 1].index + 1):
            combine(problem, before + (i + 1) * width, before + i * width, loaded.sums + i * width)
        for i in range(loaded.n - 1, piece.buckets.index - 1, -1):
            combine(problem, after + i * width, after + (i + 1) * width, loaded.sums + i * width)
        n_missing, own = <Py_ssize_t>before[ROWS], entries

        for i in range(piece.n_buckets):
            bucket = &piece.buckets[i]
            at, n = bucket.index * width, bucket.n_to_sort
            n_before = <Py_ssize_t>before[at + ROWS]
            if n > 1 and bucket.ceiling >= contest.bar - 1e-9 * node.loss:
                run = Run(
                    own, n, 0, n, before + at, after + at + width, share_table(&search, n_before, n),
                    feature, order_of(feature, missing_left, n_before - n_missing + 1),
                )
                scan_run(&search, &run)
                name_thresholds(contest, run.order, own, values)
            high = values[own[n - 1].row] if n else bucket_value[bucket.bucket]
            own += n

            if i + 1 < piece.n_buckets and bucket[1].index == bucket.index + 1:
                high = midpoint(high, values[own.row] if bucket[1].n_to_sort else bucket_value[bucket[1].bucket])
            elif bucket.index == loaded.n - 1:
                high = INFINITY  # missing against present
            else:
                continue
            at += width
            gain = gain_of_cut(problem, node, node_cost, feature, before + at, after + at)
            if gain >= contest.bar:
                offer(contest, gain, order_of(feature, missing_left, <Py_ssize_t>before[at + ROWS] - n_missing))
                if contest.n and isnan(contest.cuts[contest.n - 1].threshold):
                    contest.cuts[contest.n - 1].threshold = high
    worker.scratch = mark
    return 0


cdef void name_thresholds(
    Contest* contest, int64_t first_order, const Entry* entries, const double* values
) noexcept nogil:
    """Give the cuts that a run just offered their thresholds, while its values are at hand."""
    cdef Py_ssize_t i, cut
    for i in range(contest.n):
        if isnan(contest.cuts[i].threshold):
            cut = contest.cuts[i].order - first_order
            contest.cuts[i].threshold = midpoint(values[entries[cut].row], values[entries[cut + 1].row])
