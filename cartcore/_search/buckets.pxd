# The search of one numeric feature in a small subtree. Nothing is sorted: the rows are added into a
# bucket for each rank, and the buckets in use then move left in turn.
# Between searches all are empty.

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from cartcore._core.best_split cimport tolerance_at
from cartcore._core.compiler cimport count_ones, trailing_zeros
from cartcore._core.node cimport (
    Increment, Node, Range, Rows, bit_of, count_of, count_words, is_missing, widen,
)
from cartcore._criteria.criterion cimport ROWS, Run, Search
from cartcore._criteria.running cimport ClassBins, Mean, add_increment_if, gain_at, move_left, start
from cartcore._criteria.tiles cimport ClassIncrement, add_to_cell
from cartcore._search.sampling cimport ABOVE, MISSING, N_SIDES, finite_range, random_threshold
from cartcore._search.tiers cimport NO_RANK, WORD_RANKS, Ranked


# The running statistics that can move a whole bucket.
ctypedef fused ByBucket:
    Mean
    ClassBins

cdef struct Buckets:
    int64_t* cells  # per rank: an Increment, or the weight of each class
    int32_t* counts  # per rank: its rows, if the sides have a least size
    uint64_t* words  # a bit for each rank in use
    int64_t* classes  # room for those on the left
    bint is_limited  # the sides have a least size or weight

# What the search of one feature found. Cut i lies after ranks[i], with missing values on the right.
# If the node has some, cut n_ranks - 1 + i is the same with those on the left.
cdef struct Trial:
    double greatest
    double* gains
    uint16_t* ranks  # those in use, ascending
    Py_ssize_t n_ranks
    Py_ssize_t first_tied  # no earlier cut is tied with the greatest
    double threshold  # of a random cut
    int32_t feature
    int32_t place  # of the feature, in the order of ties
    bint has_missing


cdef inline bint search_buckets(
    ByBucket* running, const Search* search, const Buckets* buckets, const Rows* rows,
    const Ranked* ranked, Trial* trial,
) noexcept nogil:
    """Return whether the feature varies."""
    cdef const uint16_t* ranks = <uint16_t*>ranked.by_row
    cdef uint64_t word
    if ranked.n_ranks <= WORD_RANKS:
        word = fill_buckets(running, search, buckets, rows, ranks, True)
        if ranked.missing == NO_RANK and not buckets.is_limited:
            return scan_word(running, search, buckets, word, trial)
        buckets.words[0] = word
    else:
        fill_buckets(running, search, buckets, rows, ranks, False)
    trial.n_ranks = list_ranks(buckets.words, count_words(ranked.n_ranks), trial.ranks)
    trial.has_missing, trial.greatest = trial.ranks[trial.n_ranks - 1] == ranked.missing, -INFINITY
    if buckets.is_limited:
        count_rows(buckets.counts, rows, ranks, trial)
    if trial.has_missing:
        scan_ranks(running, search, buckets, trial, True, buckets.is_limited)
    if buckets.is_limited:
        scan_ranks(running, search, buckets, trial, False, True)
    else:
        scan_ranks(running, search, buckets, trial, False, False)
    return trial.n_ranks > 1


cdef inline uint64_t fill_buckets(
    const ByBucket* _running, const Search* search, const Buckets* buckets, const Rows* rows,
    const uint16_t* ranks, bint in_one_word,
) noexcept nogil:
    """Mark the ranks in use: in the word that is returned, or else in `buckets.words`."""
    cdef const Increment* increments = rows.store.increments
    cdef const int32_t* numbers = rows.numbers
    cdef int64_t* cells = buckets.cells
    cdef uint64_t* words = buckets.words
    cdef Py_ssize_t i, n = rows.n, n_classes = search.fixed.n_classes
    cdef uint64_t rank, word = 0
    for i in range(n):
        rank = ranks[numbers[i]]
        if ByBucket is Mean:
            add_to_cell(cells, rank, increments[numbers[i]], 0)
        else:
            add_to_cell(cells, rank, (<ClassIncrement*>increments)[numbers[i]], n_classes)
        if in_one_word:
            word |= bit_of(rank)
        else:
            words[rank // 64] |= bit_of(rank)
    return word


cdef inline Py_ssize_t list_ranks(
    uint64_t* words, Py_ssize_t n_words, uint16_t* ranks
) noexcept nogil:
    """Clear the words too. Ranks are written four at a time, needed or not, to spare branches."""
    cdef Py_ssize_t i, k, at, n = 0
    cdef uint64_t word
    for i in range(n_words):
        word, words[i], at = words[i], 0, n
        n += count_ones(word)
        while True:
            for k in range(4):
                ranks[at + k] = 64 * i + trailing_zeros(word | bit_of(63))
                word &= word - 1
            at += 4
            if word == 0:
                break
    return n


cdef inline void count_rows(
    int32_t* counts, const Rows* rows, const uint16_t* ranks, const Trial* trial
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(trial.n_ranks):
        counts[trial.ranks[i]] = 0
    for i in range(rows.n):
        counts[ranks[rows.numbers[i]]] += count_of(rows.store, rows.numbers[i])


cdef inline void start_buckets(
    ByBucket* running, const Search* search, const Buckets* buckets
) noexcept nogil:
    cdef Run run
    run.cells, run.before = buckets.cells, NULL
    start(running, search, &run, buckets.classes)


cdef inline void empty_bucket(const ByBucket* running, Py_ssize_t rank) noexcept nogil:
    cdef Py_ssize_t k
    if ByBucket is Mean:
        (<Increment*>running.increments)[rank] = Increment(0, 0)
    else:
        for k in range(running.search.fixed.n_classes):
            (<int64_t*>running.cells)[rank * running.search.fixed.n_classes + k] = 0


cdef inline bint scan_word(
    const ByBucket* started, const Search* search, const Buckets* buckets, uint64_t word,
    Trial* trial,
) noexcept nogil:
    """The commonest case, in one loop: few ranks, none missing, and any cut is legal."""
    cdef ByBucket running = started[0]
    cdef double* gains = trial.gains
    cdef uint16_t* ranks = trial.ranks
    cdef double gain, greatest = -INFINITY, tolerance = tolerance_at(search.best, 0)
    cdef Py_ssize_t cut = 0, first_tied = 0, rank = trailing_zeros(word)
    if ByBucket is ClassBins:
        start_buckets(&running, search, buckets)
    word &= word - 1
    while word:
        move_left(&running, rank)
        empty_bucket(&running, rank)
        gains[cut] = gain = gain_at(&running, cut)
        first_tied = max(first_tied, cut & -<Py_ssize_t>(gain - tolerance > greatest))
        ranks[cut], greatest = rank, max(greatest, gain)
        cut, rank, word = cut + 1, trailing_zeros(word), word & (word - 1)
    empty_bucket(&running, rank)
    ranks[cut], trial.n_ranks, trial.greatest, trial.has_missing = rank, cut + 1, greatest, False
    trial.first_tied = first_tied
    return cut > 0


cdef inline void scan_ranks(
    const ByBucket* started, const Search* search, const Buckets* buckets, Trial* trial,
    bint missing_left, bint is_limited,
) noexcept nogil:
    """The scan that has missing values on the right comes last, and empties the buckets."""
    cdef ByBucket running = started[0]
    cdef const uint16_t* ranks = trial.ranks
    cdef Py_ssize_t cut, last = trial.n_ranks - 1, n_left = 0, first_tied = 0
    cdef double* gains = trial.gains + missing_left * last
    cdef double gain, greatest = -INFINITY, tolerance = tolerance_at(search.best, 0)
    if ByBucket is ClassBins:
        start_buckets(&running, search, buckets)
    if missing_left:
        move_left(&running, ranks[last])
        n_left = buckets.counts[ranks[last]] if is_limited else 0
    for cut in range(last - missing_left):
        move_left(&running, ranks[cut])
        if not missing_left:
            empty_bucket(&running, ranks[cut])
        gain = gain_at(&running, cut)
        if is_limited:
            n_left += buckets.counts[ranks[cut]]
            gain = gain if is_large_enough(search, n_left, running.left.weight) else -INFINITY
        if gain - tolerance > greatest:
            first_tied = cut
        gains[cut], greatest = gain, max(greatest, gain)
    if not missing_left:
        empty_bucket(&running, ranks[last])
    trial.greatest, trial.first_tied = max(trial.greatest, greatest), first_tied


cdef inline bint is_large_enough(
    const Search* search, Py_ssize_t n_left, int64_t left_weight
) noexcept nogil:
    """Whether both sides are."""
    cdef Py_ssize_t n = min(n_left, <Py_ssize_t>search.stats.sums[ROWS] - n_left)
    cdef int64_t weight = min(left_weight, search.fixed.total.weight - left_weight)
    return (n >= search.constraints.min_rows) & (
        weight >= search.constraints.min_weight * search.fixed.weight_unit
    )


cdef inline bint try_random_cut(
    ByBucket* running, const Search* search, const Buckets* buckets, const Rows* rows,
    const Ranked* ranked, const Node* node, Trial* trial,
) noexcept nogil:
    """As search_buckets(), with a rank for each side. The gains' room holds the values."""
    cdef const double* by_row = <double*>ranked.by_row
    cdef const int32_t* numbers = rows.numbers
    cdef double* values = trial.gains
    cdef Range seen = Range(INFINITY, -INFINITY)
    cdef Py_ssize_t i, n = rows.n
    cdef double value
    for i in range(n):
        value = by_row[numbers[i]]
        values[i] = value
        widen(&seen, value)
    if ranked.missing == NO_RANK and seen.low == seen.high:
        return False
    cdef double threshold = random_threshold(
        node, trial.feature, seen, finite_range(values, n, seen)
    )
    trial.threshold = threshold
    if ByBucket is Mean and ranked.missing == NO_RANK and not buckets.is_limited:
        trial.gains[0] = trial.greatest = gain_below(running[0], rows, values, threshold)
        trial.n_ranks, trial.first_tied, trial.has_missing = 2, 0, False
        return True
    cdef uint16_t* sides = trial.ranks + 2 * N_SIDES + 2
    cdef int32_t missing = NO_RANK if ranked.missing == NO_RANK else MISSING
    cdef Ranked by_side = Ranked(by_row=sides, n_ranks=N_SIDES, missing=missing, filling=0)
    for i in range(n):
        sides[numbers[i]] = ABOVE * (values[i] > threshold) + MISSING * is_missing(values[i])
    cdef bint varies = search_buckets(running, search, buckets, rows, &by_side, trial)
    if trial.n_ranks == N_SIDES:  # present against missing is not the cut that was drawn
        trial.gains[1], trial.greatest = -INFINITY, max(trial.gains[0], trial.gains[2])
    trial.first_tied = 0
    return varies


cdef inline double gain_below(
    Mean mean, const Rows* rows, const double* values, double threshold
) noexcept nogil:
    """In registers, since each addition to one of two buckets would wait for the last."""
    cdef Py_ssize_t i
    for i in range(rows.n):
        add_increment_if(&mean.left, rows.store.increments[rows.numbers[i]], values[i] <= threshold)
    return gain_at(&mean, 0)
