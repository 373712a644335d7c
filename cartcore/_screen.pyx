"""The screened search: rule buckets out by their sums, then sort and scan only those left open."""

from libc.math cimport INFINITY, isnan, log2
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memset

from cartcore._arena cimport Arena, take, take_doubles
from cartcore._bounds cimport (
    Edge,
    Pyramid,
    Sieve,
    is_open,
    measure_edge,
    open_sieve,
    sift,
    stack_groups,
)
from cartcore._categories cimport offer_subsets
from cartcore._columns cimport read_values
from cartcore._contest cimport merge_contests, midpoint, offer, open_contest, order_of
from cartcore._criteria cimport Run, Search, open_search, share_table
from cartcore._filling cimport fill_table
from cartcore._groups cimport (
    SLOTS,
    Groups,
    cut_into_pieces,
    gather_rows,
    load_groups,
    new_groups,
    range_of,
    refine_groups,
)
from cartcore._nodes cimport POISSON, Entry, OpenGroup, Piece
from cartcore._remote cimport ask_rows
from cartcore._renumbering cimport gather_targets
from cartcore._sorting cimport sort_values
from cartcore._splitter cimport scan_run
from cartcore._sums cimport ROWS, assign, clear, combine, cost, gain_of_cut
from cartcore._workers cimport share_out, spend


cdef enum:
    MAX_REFINEMENTS = 3

# One node's screening.
cdef struct Task:
    const Problem* problem
    const Node* node
    Contest* contest
    const int32_t* features
    Py_ssize_t n_features
    Sieve sieve
    Groups** refined  # per feature, or NULL
    Py_ssize_t most_groups  # of all the features together
    OpenGroup* open
    Py_ssize_t n_open
    Piece* pieces


cdef inline bint must_screen(const Problem* problem, const Node* node) noexcept nogil:
    return problem.always_screen or node.n > problem.max_sorted_rows


cdef bint is_worth_screening(const Problem* problem, const Node* node) noexcept nogil:
    """A table costs by its size at every node; sorting costs by the rows, once for all levels."""
    if problem.buckets == NULL or node.lists != NULL:
        return False
    if must_screen(problem, node):
        return True
    cdef Py_ssize_t levels = min(problem.max_depth - node.depth, 4)
    cdef double cells = problem.buckets.start[problem.n_features] * (problem.width + 8)
    return node.n * node.n_features * (8 + 16 // levels) > 5 * cells + 1200 * node.n_features


cdef bint is_worth_settling(
    const Task* task, Py_ssize_t n_pieces, Py_ssize_t n_to_sort
) noexcept nogil:
    """Whether this level, and others like it, cost less than lists would. In about nanoseconds."""
    cdef const Problem* problem = task.problem
    cdef const Node* node = task.node
    cdef Py_ssize_t levels = problem.max_depth - node.depth
    cdef bint is_plain = problem.targets.weights == NULL and problem.family != POISSON
    cdef double scanning = (2 if problem.width == 4 else 3) * (1 if is_plain else 3)
    cdef double by_lists = node.n * task.n_features * (scanning + 8.0 / levels)
    by_lists *= (log2(node.n) / 14) ** 2  # long lists leave the cache
    cdef double settling = 32.0 * n_to_sort + n_pieces * (0.5 * node.n + 200 * problem.width)
    cdef double sifting = 0.4 * node.n * task.n_features + task.sieve.n_edges * (32 + problem.width)
    return settling + sifting * (levels > 1) < by_lists


cdef int screen(
    Worker* worker, Contest* contest, const Problem* problem, Node* node, const int32_t* features,
    Py_ssize_t n_features,
) except -1 nogil:
    """Offer every cut that could win and return 1; or return 0 if sorting the node is cheaper."""
    if node.table == NULL:
        fill_table(worker, problem, node, features, n_features)
    cdef Py_ssize_t i, n_pieces, n_to_sort = 0
    for i in range(n_features):
        if problem.columns[features[i]].n_levels:
            offer_subsets(worker, contest, problem, node, features[i])
    cdef Task task = Task(
        problem, node, contest, features, n_features, open_sieve(problem, node, contest), NULL,
        problem.buckets.start[problem.n_features], NULL, 0, NULL,
    )
    find_open_groups(worker, &task)
    if problem.remote != NULL:
        narrow_down(worker, &task)

    task.pieces = <Piece*>take(&worker.scratch, task.n_open * sizeof(Piece))
    n_pieces = cut_into_pieces(task.open, task.n_open, batch_rows(node), task.pieces)
    for i in range(n_pieces):
        n_to_sort += task.pieces[i].n_rows
    if not (must_screen(problem, node) or is_worth_settling(&task, n_pieces, n_to_sort)):
        return 0
    share_out(worker, settle_pieces, &task, n_pieces, 32 * n_to_sort, 1)
    return 1


cdef inline Py_ssize_t batch_rows(const Node* node) noexcept nogil:
    """How many open rows may be in memory at once."""
    return min(max(node.n // 4, 1 << 17), 1 << 22)


cdef int narrow_down(Worker* worker, Task* task) except -1 nogil:
    """Remote rows are dear to fetch, so while many are open, sift finer groups."""
    cdef Py_ssize_t _round, n_cells, size = task.problem.n_features * sizeof(Groups*)
    task.refined = <Groups**>memset(take(&worker.scratch, size), 0, size)
    for _round in range(MAX_REFINEMENTS):
        n_cells = refine_groups(
            worker, task.problem, task.node, task.open, task.n_open, task.refined
        )
        if n_cells == 0:
            break
        task.most_groups += n_cells
        find_open_groups(worker, task)
    return 0


cdef int note_ceiling(
    void* ceilings, Py_ssize_t index, double ceiling, const Edge* _first, const Edge* _last
) except -1 nogil:
    (<double*>ceilings)[index] = max((<double*>ceilings)[index], ceiling)
    return 0


cdef int sift_groups(
    Sieve* sieve, Groups* groups, const double* nothing, double* ceilings
) except -1 nogil:
    """Give each group its ceiling, or -inf if closed, whichever side the missing rows join."""
    cdef Pyramid pyramid
    cdef Edge first, last
    cdef Py_ssize_t i
    for i in range(groups.n):
        ceilings[i] = -INFINITY
    pyramid.sieve, pyramid.uniform = sieve, groups.uniform
    pyramid.visit, pyramid.context = note_ceiling, ceilings
    cdef const double* present = stack_groups(&pyramid, groups.sums, groups.n)
    measure_edge(sieve, &first, nothing, sieve.node.sums, False)
    measure_edge(sieve, &last, present, nothing if groups.missing == NULL else groups.missing, True)
    sift(&pyramid, &first, &last)
    if groups.missing != NULL:
        measure_edge(sieve, &first, groups.missing, present, False)  # `last` above, mirrored
        measure_edge(sieve, &last, sieve.node.sums, nothing, False)
        sift(&pyramid, &first, &last)
    return 0


cdef int find_open_groups(Worker* worker, Task* task) except -1 nogil:
    """Sift the numeric features, those that did well lately first: a high bar closes the most.

    The order changes only the time taken, not which groups end up open.
    """
    cdef const Problem* problem = task.problem
    cdef Sieve* sieve = &task.sieve
    cdef Arena* arena = &worker.scratch
    cdef OpenGroup* found = <OpenGroup*>take(arena, task.most_groups * sizeof(OpenGroup))
    cdef int32_t* order = worker.screening_order
    cdef double* ceilings = take_doubles(arena, SLOTS if task.refined == NULL else task.most_groups)
    cdef Groups* room = new_groups(worker, problem, SLOTS)
    cdef Groups* groups
    cdef Py_ssize_t i, j, feature, n = 0
    cdef double best
    cdef double* nothing = take_doubles(arena, problem.width)
    clear(problem, nothing)
    cdef uint8_t* wanted = <uint8_t*>take(arena, problem.n_features)
    memset(wanted, False, problem.n_features)
    for j in range(task.n_features):
        wanted[task.features[j]] = problem.columns[task.features[j]].n_levels == 0
    for j in range(problem.n_features):
        feature, best = order[j], sieve.best
        if not wanted[feature]:
            continue
        groups = load_groups(problem, task.node, feature, task.refined, room)
        if groups.n == 0:
            continue
        sieve.feature = feature
        sift_groups(sieve, groups, nothing, ceilings)
        for i in range(groups.n):
            if is_open(sieve, ceilings[i]):
                found[n].ceiling = ceilings[i]
                found[n].values = range_of(problem, feature, groups, i)
                found[n].feature, found[n].index, found[n].bucket = feature, i, groups.buckets[i]
                found[n].n_to_sort = <int32_t>groups.sums[i * problem.width + ROWS]
                found[n].n_to_sort *= not groups.uniform[i]
                n += 1
        if sieve.best > best:
            for i in range(j, 0, -1):
                order[i] = order[i - 1]
            order[0] = feature
        spend(worker, groups.n * problem.width)
    task.open, task.n_open = found, 0
    for i in range(n):
        found[task.n_open] = found[i]
        task.n_open += is_open(sieve, found[i].ceiling)
    return 0


cdef int settle_pieces(
    Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop
) except -1 nogil:
    cdef const Task* task = <Task*>context
    cdef const Problem* problem = task.problem
    cdef Arena mark, start = worker.scratch
    cdef Py_ssize_t i, end, n_rows
    cdef Contest contest
    open_contest(&contest, &worker.scratch, task.node.loss, False)
    contest.bar = task.sieve.best - task.sieve.slack
    mark = worker.scratch
    while first < stop:
        end, n_rows = first, 0
        while end < stop and n_rows < batch_rows(task.node):
            n_rows += task.pieces[end].n_rows
            end += 1
        if n_rows and problem.remote == NULL:
            gather_rows(worker, problem, task.node, task.pieces + first, end - first)
        elif n_rows:
            ask_rows(worker, problem, task.node, task.pieces + first, end - first)
        for i in range(first, end):
            settle(worker, &contest, task, &task.pieces[i])
        worker.scratch, first = mark, end
    merge_contests(task.contest, &contest)
    worker.scratch = start
    return 0


cdef int settle(Worker* worker, Contest* contest, const Task* task, Piece* piece) except -1 nogil:
    """Offer the cuts inside and between a piece's groups, each with its threshold."""
    cdef const Problem* problem = task.problem
    cdef const Node* node = task.node
    cdef Arena mark = worker.scratch
    cdef Py_ssize_t i, feature = piece.groups.feature, width = problem.width, n = piece.n_rows
    cdef Entry* entries = <Entry*>take(&worker.scratch, n * sizeof(Entry))
    cdef Search search
    if n and problem.remote == NULL:
        piece.values = take_doubles(&worker.scratch, n)
        piece.targets = gather_targets(worker, problem, node.targets, piece.rows, n)
        read_values(&problem.columns[feature], piece.targets.origin, 0, n, piece.values)
    if n:
        sort_values(worker, piece.values, n, entries)
        open_search(&search, worker, contest, problem, node, piece.targets, NULL, n)

    cdef Groups* room = new_groups(worker, problem, SLOTS)
    cdef Groups* groups = load_groups(problem, node, feature, task.refined, room)
    cdef double* before = take_doubles(&worker.scratch, 2 * (groups.n + 1) * width)
    cdef double* after = before + (groups.n + 1) * width  # each edge: 0 precedes the first group
    cdef double gain, high, node_cost = cost(problem, node, node.sums)
    cdef const double* values = piece.values
    cdef const OpenGroup* group
    cdef Entry* own
    cdef Py_ssize_t missing_left, n_missing, n_before, at
    cdef Run run
    for missing_left in range(1 + (groups.missing != NULL)):
        assign(problem, before, groups.missing if missing_left else NULL)
        assign(problem, after + groups.n * width, NULL if missing_left else groups.missing)
        for i in range(piece.groups[piece.n_groups - 1].index + 1):
            combine(problem, before + (i + 1) * width, before + i * width, groups.sums + i * width)
        for i in range(groups.n - 1, piece.groups.index - 1, -1):
            combine(problem, after + i * width, after + (i + 1) * width, groups.sums + i * width)
        n_missing, own = <Py_ssize_t>before[ROWS], entries

        for i in range(piece.n_groups):
            group = &piece.groups[i]
            at, n = group.index * width, group.n_to_sort
            n_before = <Py_ssize_t>before[at + ROWS]
            if n > 1 and group.ceiling >= contest.bar - 1e-9 * node.loss:
                run = Run(
                    own, n, 0, n, before + at, after + at + width,
                    share_table(&search, n_before, n), feature,
                    order_of(feature, missing_left, n_before - n_missing + 1),
                )
                scan_run(&search, &run)
                name_thresholds(contest, run.order, own, values)
            high = values[own[n - 1].row] if n else group.values.low
            own += n

            if i + 1 < piece.n_groups and group[1].index == group.index + 1:
                high = midpoint(
                    high, values[own.row] if group[1].n_to_sort else group[1].values.low
                )
            elif group.index == groups.n - 1:
                high = INFINITY  # missing against present
            else:
                continue
            at += width
            gain = gain_of_cut(problem, node, node_cost, feature, before + at, after + at)
            if gain >= contest.bar:
                n_before = <Py_ssize_t>before[at + ROWS]
                offer(contest, gain, order_of(feature, missing_left, n_before - n_missing))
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
            contest.cuts[i].threshold = midpoint(
                values[entries[cut].row], values[entries[cut + 1].row]
            )
