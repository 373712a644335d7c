"""The exhaustive search: of all features j and thresholds s, minimise

    loss(rows with x_j <= s) + loss(rows with x_j > s).

A run holds rows in the order of one feature. Moving s past a row moves that row from right to left,
and running statistics then give the new gain in constant time. A criterion that has none writes the
run's gains beforehand. The searches of _search/ decide which rows need to be put in order at all.
"""

from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.stdint cimport int64_t

from cartcore._core.arena cimport Arena, take_doubles
from cartcore._core.best_split cimport (
    Cut, gain_to_beat, midpoint, new_cut, offer, open_best_split, rounding_at, tie_tolerance,
)
from cartcore._core.compiler cimport took
from cartcore._core.node cimport Increment, presorted_entries
from cartcore._core.pool cimport count_work
from cartcore._core.tuning cimport MIN_ROWS_TO_SKIP_CHECKS
from cartcore._criteria.criterion cimport (
    CLASS_BINS, CLASS_LOGS, CLASS_PAIRS, MEAN, NO_CELLS, ROWS, SCORED, TOLERANCES_OF_SLACK,
    FixedPoint, Scan, Side, cost_of, is_allowed, is_monotonic_in, least_useful_gain,
)
from cartcore._criteria.running cimport (
    ClassBins, ClassLogs, ClassPairs, Mean, Running, Scored, UnitMean, describe_sides, gain_at,
    move_left, start, start_again,
)


# How much a scan does. Each is a constant where it is called, so the compiler drops the rest.
cdef enum ScanMode:
    ANYWHERE  # only find the greatest gain, even counting cuts between equal values
    BETWEEN_VALUES  # count only the cuts between different values
    NOTE_GAINS  # also write down the gain of each cut
    CHECK_SIDES  # and check the sides against the constraints


cdef inline double scan(
    Running* running, const Search* search, const Run* run, Py_ssize_t step, ScanMode mode,
    double* gains,
) noexcept nogil:
    """The greatest gain of the run's cuts. With a `step` of -1, its entries run backwards.

    Unless it checks the sides, the loop has no branch that depends on the data, since the
    processor could not predict one.
    """
    cdef const Entry* entry = run.entries
    cdef double[2] if_values_are_equal = [0, -INFINITY]
    cdef double gain, greatest = -INFINITY, other = -INFINITY  # of the even and the odd cuts
    cdef Py_ssize_t cut
    for _ in range(run.first):
        move_left(running, entry.row)
        entry += step
    for cut in range(run.first, run.stop):
        move_left(running, entry.row)
        gain = gain_at(running, cut)
        if mode >= BETWEEN_VALUES:
            gain += if_values_are_equal[entry.rank == entry[step].rank]
        if mode >= CHECK_SIDES and not has_legal_sides(running, search, run, gain, greatest):
            gain = -INFINITY
        if mode >= NOTE_GAINS:
            gains[cut] = gain
        greatest, other = other, max(gain, greatest)  # in turn, so that neither has to wait
        entry += step
    return max(greatest, other)


cdef inline bint has_legal_sides(
    const Running* running, const Search* search, const Run* run, double gain, double greatest
) noexcept nogil:
    """Whether both sides meet the constraints. False, without checking, if the cut cannot win."""
    cdef Side left, right
    if gain < least_useful_gain(search, run, greatest):
        return False
    describe_sides(running, search, &left, &right)
    return is_allowed(search, run.feature, &left, &right)


cdef void offer_best_cuts(
    const Search* search, const Run* run, const double* gains, double greatest
) noexcept nogil:
    """Offer the cuts that are tied for the run's best. Those after the greatest cannot win."""
    cdef double useful = least_useful_gain(search, run, greatest)
    cdef Py_ssize_t cut
    for cut in range(run.first, run.stop):
        if gains[cut] >= useful:
            offer_cut(search, run, cut, gains[cut])
            if gains[cut] == greatest:
                return


cdef void offer_cut(
    const Search* search, const Run* run, Py_ssize_t index, double gain
) noexcept nogil:
    cdef Entry below = run.entries[index], above = run.entries[index + 1]
    cdef Cut cut = new_cut(run.feature, run.order + index, gain, NAN, run.has_missing)
    cut.row_below, cut.row_above = below.row, above.row
    if above.rank == MISSING_RANK:
        cut.threshold = INFINITY  # present against missing
    elif run.values != NULL:
        cut.threshold = midpoint(
            run.values[below.rank * run.value_step], run.values[above.rank * run.value_step]
        )
    offer(search.best, cut)


cdef inline double start_and_scan(
    Running* running, const Search* search, const Run* run, bint checks_sides, double* gains
) except? -1 nogil:
    start(running, search, run, room_for_classes(search))
    if checks_sides:
        return scan(running, search, run, 1, CHECK_SIDES, gains)
    return scan(running, search, run, 1, NOTE_GAINS, gains)


cdef inline int64_t* room_for_classes(const Search* search) except NULL nogil:
    return <int64_t*>take(&search.worker.scratch, search.fixed.n_classes * sizeof(int64_t))


cdef double score_run(const Search* search, Run* run, double* gains) except? -1 nogil:
    """Narrow the run to the cuts of legal size, write their gains, and return the greatest."""
    return choose_scan(search, run, gains)


cdef inline double choose_scan(const Search* search, Run* run, double* gains) except? -1 nogil:
    cdef bint checks_sides = narrow_to_legal_sizes(search, run)
    if run.first >= run.stop:
        return -INFINITY
    assert 0 <= run.first and run.stop < run.n, "a cut lies outside its run"
    checks_sides |= is_monotonic_in(search, run.feature)
    cdef Scan kind = search.row_scan if run.cells == NULL else search.bin_scan
    cdef Mean mean
    cdef ClassPairs class_pairs
    cdef ClassLogs class_logs
    cdef ClassBins class_bins
    cdef Scored scored = Scored(gains)
    if kind == MEAN:
        took("scan of a mean")
        return start_and_scan(&mean, search, run, checks_sides, gains)
    if kind == CLASS_PAIRS:
        took("scan of pairs of classes")
        class_pairs.has_unit_weights = False
        return start_and_scan(&class_pairs, search, run, checks_sides, gains)
    if kind == CLASS_LOGS:
        took("scan of logarithms")
        return start_and_scan(&class_logs, search, run, checks_sides, gains)
    if kind == CLASS_BINS:
        took("scan of counted classes")
        return start_and_scan(&class_bins, search, run, checks_sides, gains)
    assert run.cells == NULL, "a criterion cannot score counted values"
    search.objective.criterion.score_cuts(search, run, gains)
    return scan(&scored, search, run, 1, NOTE_GAINS, gains)


cdef int scan_run(const Search* search, Run* run) except -1 nogil:
    """Offer every legal cut of the run that could win."""
    cdef Arena mark = search.worker.scratch
    cdef double* gains = take_doubles(&search.worker.scratch, run.n)
    cdef double greatest = choose_scan(search, run, gains)
    if greatest >= gain_to_beat(search.best, run.order):
        offer_best_cuts(search, run, gains, greatest)
    search.worker.scratch = mark
    return count_work(search.worker, run.n + search.fixed.n_classes)


cdef int prepare_bounds(Search* search, const Rows* rows) except -1 nogil:
    """The work that bound_presorted() shares between features. It follows prepare_scan()."""
    cdef FixedPoint* fixed = &search.fixed
    if not fixed.has_unit_weights:
        return 0
    cdef int64_t* values = <int64_t*>take(&search.worker.scratch, rows.store.n * sizeof(int64_t))
    cdef double* factors = take_doubles(&search.worker.scratch, rows.n)
    cdef const Increment* increments = rows.store.increments
    cdef const int32_t* numbers = rows.numbers
    cdef double factor = fixed.gain_factor * rows.n
    cdef int32_t i, n = rows.n
    for i in range(n):
        values[numbers[i]] = increments[numbers[i]].value
    for i in range(1, n):  # 1 / W_left + 1 / W_right = W / (W_left W_right)
        factors[i - 1] = factor / (<double>i * <double>(n - i))
    fixed.row_values, fixed.cut_factors = values, factors
    return 0


cdef Py_ssize_t bound_presorted(
    const Search* search, const Node* node, const Column* columns, const int32_t* features,
    Py_ssize_t n_features, double enough, double* bounds,
) except -2 nogil:
    """A quick first look: bound each feature's gains. Return the index of the highest, or -1.

    The bound stays infinite for a feature that is not presorted, is constant or is categorical,
    and for all that follow one whose bound reaches `enough`. If the node's kind of scan is not
    handled here, every bound stays infinite.
    """
    cdef UnitMean unit_mean
    cdef Mean mean
    cdef ClassPairs class_pairs
    cdef ClassLogs class_logs
    cdef Py_ssize_t j
    for j in range(n_features):
        bounds[j] = INFINITY
    if search.fixed.has_unit_weights:
        return bound_each(&unit_mean, search, node, columns, features, n_features, enough, bounds)
    if search.row_scan == MEAN:
        return bound_each(&mean, search, node, columns, features, n_features, enough, bounds)
    class_pairs.has_unit_weights = False
    if search.row_scan == CLASS_PAIRS and search.store.counts == NULL:
        class_pairs.has_unit_weights = True
        return bound_each(&class_pairs, search, node, columns, features, n_features, enough, bounds)
    if search.row_scan == CLASS_PAIRS:
        return bound_each(&class_pairs, search, node, columns, features, n_features, enough, bounds)
    if search.row_scan == CLASS_LOGS:
        return bound_each(&class_logs, search, node, columns, features, n_features, enough, bounds)
    return -1


cdef inline Py_ssize_t bound_each(
    Running* running, const Search* search, const Node* node, const Column* columns,
    const int32_t* features, Py_ssize_t n_features, double enough, double* bounds,
) except -2 nogil:
    cdef Py_ssize_t j, likeliest = -1, n = node.rows.n
    cdef Run run = run_of(search, NULL, n, 0)
    cdef double most = 0, rounding = rounding_at(search.best, 0), excess = 0
    if Running is UnitMean:  # it takes the values to add up to 0, which rounding makes them miss
        excess = 3 * fabs(<double>search.fixed.total.value) * sqrt(
            2 * search.fixed.gain_factor * node.stats.loss
        )
    narrow_to_legal_sizes(search, &run)
    start(running, search, &run, room_for_classes(search))
    cdef Running started = running[0]
    for j in range(n_features):
        run.entries = presorted_entries(node, features[j])
        if run.entries == NULL or columns[features[j]].n_levels:
            continue
        if run.entries[0].rank == run.entries[n - 1].rank:
            continue
        start_again(running, &started, search.fixed.n_classes)
        if run.entries[n - 1].rank == MISSING_RANK:
            bounds[j] = excess + bound_both_ways(running, &started, search, run.entries, n)
        else:
            bounds[j] = excess + quickest_bound(running, search, run)
        likeliest = j if bounds[j] > most else likeliest
        most = max(most, bounds[j])
        if most + rounding >= enough + excess:
            break
        count_work(search.worker, n)
    return likeliest


cdef inline double bound_both_ways(
    Running* running, const Running* started, const Search* search, const Entry* entries,
    Py_ssize_t n,
) except? -1 nogil:
    cdef Arena mark = search.worker.scratch
    cdef Run[2] ways
    cdef Py_ssize_t way
    cdef double bound = -INFINITY
    took("first look with missing values")
    ways[0] = run_of(search, entries, n, 0)
    for way in range(place_missing(search, ways)):
        narrow_to_legal_sizes(search, &ways[way])
        start_again(running, started, search.fixed.n_classes)
        bound = max(bound, scan(running, search, &ways[way], 1, BETWEEN_VALUES, NULL))
    search.worker.scratch = mark
    return bound


cdef inline double quickest_bound(Running* running, const Search* search, Run run) noexcept nogil:
    """An upper bound on the run's gains, from a scan that checks no sides.

    If three sampled pairs of neighbours all differ, it may skip the test for equal values too.
    """
    cdef const Entry* entries = run.entries
    cdef Py_ssize_t n = run.n, middle = n // 2
    if n < MIN_ROWS_TO_SKIP_CHECKS:
        return scan(running, search, &run, 1, BETWEEN_VALUES, NULL)
    # Where one value fills half the entries, every cut lies among the others.
    if entries[0].rank == entries[middle].rank:
        took("first look from the top")
        run.entries += n - 1
        run.stop = min(run.stop, count_until(run.entries, -1, n - middle, entries[0].rank))
        return scan(running, search, &run, -1, BETWEEN_VALUES, NULL)
    if entries[n - 1].rank == entries[middle].rank:
        took("first look short of the top")
        run.stop = min(run.stop, count_until(entries, 1, middle + 1, entries[middle].rank))
    elif not (
        equals_next(entries) | equals_next(entries + middle) | equals_next(entries + n - n // 4)
    ):
        took("first look without ties")
        return scan(running, search, &run, 1, ANYWHERE, NULL)
    return scan(running, search, &run, 1, BETWEEN_VALUES, NULL)


cdef inline bint equals_next(const Entry* entries) noexcept nogil:
    return entries[0].rank == entries[1].rank


cdef inline Py_ssize_t count_until(
    const Entry* entries, Py_ssize_t step, Py_ssize_t n, int32_t rank
) noexcept nogil:
    """How many entries precede the first with this rank, by bisection. The n-th must have it."""
    cdef Py_ssize_t half, count = 0
    while n > 1:
        half = n // 2
        count += half * (entries[(count + half - 1) * step].rank != rank)
        n -= half
    return count


cdef inline bint narrow_to_legal_sizes(const Search* search, Run* run) noexcept nogil:
    """Leave out the cuts with too few rows on a side. Return whether to check side weights."""
    cdef Py_ssize_t min_rows = search.constraints.min_rows, n_before = 0, n_after = 0
    run.stop = min(run.stop, run.n - 1)
    # If an entry may stand for many rows, a cut's position does not give the sides' sizes.
    # The scan then enforces min_rows through its check of each side against min_weight.
    if run.cells != NULL or search.store.counts != NULL:
        return min_rows > 1 or search.constraints.min_weight > 0
    if min_rows > 1:
        if run.before != NULL:
            n_before, n_after = <Py_ssize_t>run.before[ROWS], <Py_ssize_t>run.after[ROWS]
        run.first = max(run.first, min_rows - n_before - 1)
        run.stop = min(run.stop, run.n + n_after - min_rows)
    return search.constraints.min_weight > 0 and not search.objective.has_whole_weights


cdef void open_search(
    Search* search, Worker* worker, BestSplit* best, const Objective* objective, Node* node
) noexcept nogil:
    open_best_split(best, node.stats.loss, node.shuffle)
    search.worker, search.best, search.objective = worker, best, objective
    search.stats, search.constraints, search.store = &node.stats, &node.constraints, node.rows.store
    search.row_scan = search.bin_scan = SCORED
    search.fixed.n_classes, search.fixed.table, search.fixed.has_unit_weights = 0, NULL, False
    search.min_bounded_rows = PY_SSIZE_T_MAX
    search.cost, search.lasting_shares, node.stats.workspace = node.stats.loss, NULL, NULL
    search.slack = TOLERANCES_OF_SLACK * tie_tolerance() * node.stats.loss
    if objective.cells != NO_CELLS and not objective.criterion.classifies:
        search.cost = cost_of(search, node.stats.sums)
