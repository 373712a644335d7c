# What a criterion is, and what the searches hand it.
#
# A criterion describes a set of rows by its sums, a vector that starts [rows, weight] and that can
# be merged. The cost of a set is its loss, less any term that is a plain sum over its rows. Such a
# term cancels, so   gain = cost(node) - cost(left) - cost(right).

from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, fabs, ilogb, ldexp, sqrt
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from cartcore._core.best_split cimport BestSplit, gain_to_beat, tie_tolerance, tolerance_at
from cartcore._core.node cimport Constraints, Entry, Increment, Rows, RowStore, Statistics, count_of
from cartcore._core.pool cimport Worker
from cartcore._core.summation cimport add_compensated
from cartcore._data.columns cimport Column


cdef enum:  # places in the sums
    ROWS = 0  # the number of rows, each taken as often as its count says
    WEIGHT = 1
    CLASSES = 2  # for classes: the weight of each, for all the outputs
    SQUARED = 2  # for numbers: the sum of w r^2 over all the outputs
    LINEAR = 3  # each output's sum of w r; then, under `has_totals`, each one's sum of w y
    SHORT_WIDTH = 4  # the sums of two classes, or of one output: common enough to unroll
    PLAIN_SUM_ROWS = 256  # more rows are summed in blocks, with a compensated total
    MISSING_LEVEL = -1
    POWER_NOT_SET = -99
    THE_MEAN = -1
    MAX_AXES = 4  # along which a category's levels are put in order
    TOLERANCES_OF_SLACK = 1000  # a bound must fall this far short of the best to rule rows out

# Which of the running statistics in running.pxd a node's scan keeps.
cdef enum Scan:
    MEAN
    CLASS_PAIRS
    CLASS_LOGS
    CLASS_BINS
    SCORED  # none: the criterion's score_cuts gives the gains

# One side of a cut.
cdef struct Side:
    double cost
    double weight  # negative if the side may not be a child
    double value  # under monotonic constraints: its centred prediction, or the share of class 1

# A cut between two groups of rows, where only the groups' sums are known.
cdef struct Edge:
    const double* left_sums
    const double* right_sums
    Side left
    Side right
    double legal_gain  # -inf if the cut may not be taken
    double sqrt_gain  # sqrt(gain)
    double sqrt_scale  # sqrt(1 / left weight + 1 / right weight)

# Some of a node's rows, or its bins, in one feature's order. Cut i lies after entry i.
cdef struct Run:
    const Entry* entries
    Py_ssize_t n
    Py_ssize_t first  # the cuts to try
    Py_ssize_t stop
    const double* before  # the sums of the node's other rows, which lie left of the run...
    const double* after  # ...and right of it; both NULL if the run is the whole node
    const void* cells  # the sums of each bin, if the entries are bins
    const double* values  # the value of each rank, if it is at hand
    Py_ssize_t value_step  # between two ranks' values
    Py_ssize_t feature
    int64_t order  # cut i's place in the tie order is order + i
    bint has_missing  # some row of the node lacks this feature

# The levels of one categorical feature that occur in a node, ascending; missing comes last.
cdef struct Levels:
    Py_ssize_t n
    int32_t* codes
    double* sums
    const Entry* entries  # if the levels were summed from the rows: those rows, by level
    int32_t* starts  # where each level's entries begin, and the end

cdef struct Objective
cdef struct Search

# What a histogram keeps for each bin: see cells.pyx.
cdef enum CellKind:
    NO_CELLS  # the criterion is never screened
    OWN_SUMS  # whatever add_rows gives
    NUMBER_SUMS  # exactly the sums of numbers.pxd, which can be moved to another centre
    PACKED_SUMS  # the same, but summed as integers. For one output and whole weights
    CLASS_COUNTS  # an int32 per class
    CLASS_WEIGHTS  # a RowsAndWeight per class. For weights that are floats

# A row's weight, and that times its squared distance from the node's mean.
cdef struct Squares:
    double weight
    double squares

# A loss. numbers.pxd and classes.pxd give tables to start from, whose flags promise nothing.
cdef struct Criterion:
    bint classifies
    int unit_power  # multiplying y by c multiplies the loss by c ** unit_power
    CellKind cells  # NO_CELLS, OWN_SUMS, NUMBER_SUMS or CLASS_COUNTS
    bint needs_only_sums  # describe() reads no rows, so they may be on other machines
    bint is_quadratic  # the loss is a squared distance from the mean
    bint has_ordered_subsets  # with one mean per level, the best subset is a cut of their order
    bint has_bin_scan  # prepare_scan() chooses one, given one output and weights in fixed point
    bint has_plateaus  # whole stretches of cuts often gain exactly nothing

    # The sums. Set the objective's `width`, `n_values`, `has_totals`, `first_axis` and `n_axes`.
    void (*lay_out)(Objective* objective) noexcept nogil
    # Add rows[0], rows[step], ... to the sums.
    void (*add_rows)(
        const Objective* objective, const Statistics* stats, const RowStore* store,
        const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
    ) noexcept nogil
    # The sums of two sets together. `sums` may be `a`. NULL if they are simply added.
    void (*merge)(
        const Objective* objective, const Statistics* stats, double* sums, const double* a,
        const double* b,
    ) noexcept nogil
    # Move a node's sums to its mean. Return False if they were too imprecise, and must be retaken.
    bint (*recentre)(const Objective* objective, Statistics* stats) noexcept nogil
    # Under whole weights or class factors, give a child the statistics of its parent less its
    # sibling. Return whether they are precise. NULL if the child must always sum its own rows.
    bint (*subtract)(
        const Objective* objective, Statistics* stats, const Statistics* parent,
        const Statistics* sibling,
    ) noexcept nogil

    # The loss. From a node's sums, find its loss and write its value.
    int (*describe)(
        Worker* worker, const Objective* objective, Statistics* stats, const Rows* rows,
        double* value,
    ) except -1 nogil
    # Of a set that is not empty. NULL if the sums do not give it.
    double (*cost)(
        const Objective* objective, const Statistics* stats, const double* sums
    ) noexcept nogil
    # Of one held-out number; NaN if the criterion cannot take it. NULL for classes.
    double (*row_loss)(double y, double prediction) noexcept nogil

    # Scans. Choose the scan, and do the work that all the features' scans of these rows share.
    int (*prepare_scan)(Search* search, const Rows* rows) except -1 nogil
    # Write the gain of each cut, or -inf if it is illegal. Cuts that cannot win may get -inf too,
    # and what is written for a cut between equal values is not read.
    int (*score_cuts)(const Search* search, const Run* run, double* gains) except -1 nogil

    # Bounds. No cut inside the rows between two edges gains more. Any below `enough` will do.
    double (*upper_bound)(
        const Search* search, const Edge* first, const double* inside, const Edge* last,
        double enough,
    ) noexcept nogil
    # Under a quadratic loss, a row's squared distance from the node's mean, or a little more.
    void (*write_squares)(const Search* search, const Rows* rows, Squares* by_row) noexcept nogil

    # Categories. A set's mean along one axis, which is an output or a class.
    double (*mean_along)(const double* sums, Py_ssize_t axis) noexcept nogil
    # A set's weighted squared distance from its own mean, along all the axes together.
    double (*scatter)(const Objective* objective, const double* sums) noexcept nogil
    # The axis that matters place-th most in the node, from 0; or for THE_MEAN, the most telling.
    Py_ssize_t (*axis_at)(const Search* search, Py_ssize_t place) noexcept nogil
    # Write, by row number, how each of a node's rows pulls on its value: the slope of its loss.
    # NULL if that is the row's distance from the mean. The charge for chance judges by these.
    int (*write_pulls)(
        Worker* worker, const Objective* objective, const Statistics* stats, const Rows* rows,
        double* pulls,
    ) except -1 nogil
    # Without `cost`: each level's prediction, and the side that each mask of levels would make.
    int (*predict_levels)(const Search* search, const Levels* levels, double* each) except -1 nogil
    int (*describe_subsets)(const Search* search, const Levels* levels, Side* each) except -1 nogil

# The columns in a model tree's equations.
cdef struct Regressors:
    Py_ssize_t n
    const Column* columns
    const double* fill  # stands in for a missing value
    double ridge

# A criterion, applied to one fit's targets.
cdef struct Objective:
    Criterion criterion
    Py_ssize_t n_outputs
    Py_ssize_t width  # of the sums
    Py_ssize_t n_values  # per output, in a node's value
    Py_ssize_t first_axis  # in the sums: that of the first output's w r, or of the first class
    Py_ssize_t n_axes
    bint has_totals  # the sums of w y follow those of w r, and a side must have a positive one
    bint has_whole_weights  # a row weighs its count, so ROWS and WEIGHT are equal
    const Py_ssize_t* class_starts  # where each output's classes begin in the sums, and the end
    const double* class_factors  # a weight for each class of the one output, or NULL
    Regressors regressors
    # What the searches may do, which open_objective() works out from the above:
    bint has_short_sums  # there are SHORT_WIDTH of them, and they are simply added
    bint is_additive  # the sums of a set give its cost
    bint has_exact_sums  # they are whole numbers, so no order or subtraction rounds them
    bint is_countable  # a scan can move all the rows of one value at a time
    CellKind cells
    double time_to_scan  # a row, relative to the quickest scan

# How a node's rows are written as Increments.
cdef struct FixedPoint:
    double weight_unit  # steps per 1 of weight
    double value_unit
    Increment total
    const double* table  # 1 / w, or w log2 w, for each whole weight up to the node's
    # For a mean:
    double mean
    double gain_factor
    Py_ssize_t target_index  # in the sums, of the target or of the second of two classes
    Py_ssize_t first_class_index  # of the first class
    double[2] deviations  # of the two classes from the mean
    bint has_unit_weights  # the rows are the whole node's, and each weighs 1
    int64_t* row_values  # those of a UnitMean, once prepare_bounds() has written them
    double* cut_factors
    # For classes, which are numbered among those present:
    Py_ssize_t n_classes
    const int32_t* class_indices
    const int64_t* class_totals
    double (*gain_of_classes)(
        const Search* search, const int64_t* left, int64_t left_weight
    ) noexcept nogil

# One node's search, as one thread sees it.
cdef struct Search:
    Worker* worker
    BestSplit* best
    const Objective* objective
    Statistics* stats
    const Constraints* constraints
    const RowStore* store  # of the rows in the runs
    double cost  # the node's
    double slack  # by which rounding may leave an upper bound too low
    Scan row_scan
    Scan bin_scan  # SCORED if the node's features cannot be counted
    FixedPoint fixed
    Py_ssize_t min_bounded_rows  # under SCORED, a run this long is worth upper bounds
    const int32_t* features  # those that the node tries, ascending
    Py_ssize_t n_features
    double* lasting_shares  # by feature, if the node's draw has worked them out: see levels.pyx


cdef class Definition:
    cdef Criterion criterion
    cdef readonly object check_targets


cdef Definition define(tuple names, Criterion table, check_targets)
cdef void open_objective(Objective* objective, const RowStore* store) noexcept nogil


cdef inline void assign(
    const Objective* objective, double* sums, const double* source
) noexcept nogil:
    if objective.has_short_sums:
        memcpy(sums, source, SHORT_WIDTH * sizeof(double))
    else:
        memcpy(sums, source, objective.width * sizeof(double))


cdef inline void clear(const Objective* objective, double* sums) noexcept nogil:
    if objective.has_short_sums:
        memset(sums, 0, SHORT_WIDTH * sizeof(double))
    else:
        memset(sums, 0, objective.width * sizeof(double))


cdef inline void merge(
    const Search* search, double* sums, const double* a, const double* b
) noexcept nogil:
    cdef const Objective* objective = search.objective
    cdef Py_ssize_t k
    if objective.has_short_sums:
        sums[0], sums[1], sums[2], sums[3] = a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]
    elif objective.criterion.merge == NULL:
        for k in range(objective.width):
            sums[k] = a[k] + b[k]
    else:
        objective.criterion.merge(objective, search.stats, sums, a, b)


cdef inline bint subtract_from_node(const Search* search, double* sums) noexcept nogil:
    """Turn the plain sums of some rows into those of the others. Return whether that is precise."""
    cdef const Objective* objective = search.objective
    cdef const double* everything = search.stats.sums
    cdef Py_ssize_t k
    for k in range(objective.width):
        sums[k] = everything[k] - sums[k]
    if sums[ROWS] == 0:
        clear(objective, sums)
        return True
    if objective.criterion.classifies:
        for k in range(CLASSES, objective.width):
            sums[k] = max(sums[k], 0.0)
    if objective.has_totals:
        for k in range(LINEAR + objective.n_outputs, LINEAR + 2 * objective.n_outputs):
            if has_cancelled(sums[k], everything[k]):
                return False
    return objective.has_exact_sums or not has_cancelled(sums[WEIGHT], everything[WEIGHT])


cdef inline bint has_cancelled(double difference, double whole) noexcept nogil:
    """Whether a subtraction lost more than 4 bits, which the tie tolerance can spare."""
    return 16 * difference < whole


cdef inline void add_block(
    const Objective* objective, const Statistics* stats, double* total, double* carry, double* block
) noexcept nogil:
    """Move a block's sums into a compensated total: a plain sum of many rows drifts too far."""
    cdef Py_ssize_t k
    if objective.criterion.merge != NULL:
        objective.criterion.merge(objective, stats, total, total, block)
    else:
        for k in range(objective.width):
            add_compensated(&total[k], &carry[k], block[k])
    clear(objective, block)


cdef inline void sum_rows(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums, double* spare,
) noexcept nogil:
    """The sums of any number of rows, without drift. `spare` has room for two more."""
    cdef Py_ssize_t start = 0
    clear(objective, sums)
    if n <= PLAIN_SUM_ROWS:
        objective.criterion.add_rows(objective, stats, store, rows, step, n, sums)
        return
    memset(spare, 0, 2 * objective.width * sizeof(double))
    while start < n:
        objective.criterion.add_rows(
            objective, stats, store, rows + start * step, step, min(PLAIN_SUM_ROWS, n - start),
            spare,
        )
        add_block(objective, stats, sums, spare + objective.width, spare)
        start += PLAIN_SUM_ROWS


cdef inline void sum_entries(
    const Search* search, const Entry* entries, Py_ssize_t n, double* sums, double* spare
) noexcept nogil:
    cdef Py_ssize_t step = sizeof(Entry) // sizeof(int32_t)
    sum_rows(search.objective, search.stats, search.store, &entries.row, step, n, sums, spare)


cdef inline double weight_of_row(
    const Statistics* stats, const RowStore* store, Py_ssize_t row
) noexcept nogil:
    """Without a class factor, which numbers never have."""
    if store.weights != NULL:
        return max(store.weights[row] * stats.weight_scale, 1e-300)  # never rounded away
    return count_of(store, row)


cdef inline double weight_of(
    const Objective* objective, const Statistics* stats, const RowStore* store, Py_ssize_t row
) noexcept nogil:
    if objective.class_factors != NULL:
        return count_of(store, row) * objective.class_factors[store.labels[row]]
    return weight_of_row(stats, store, row)


cdef inline double loss_rounding(const Search* search) noexcept nogil:
    """By which a loss or a gain from sums may be too low. It is added before a square root, which
    would magnify the error. It is about the tie tolerance.
    """
    return search.slack * (1.0 / TOLERANCES_OF_SLACK)


cdef inline double cost_of(const Search* search, const double* sums) noexcept nogil:
    return search.objective.criterion.cost(search.objective, search.stats, sums)


cdef inline Side side_of(const Search* search, const double* sums) noexcept nogil:
    """Of a set that is not empty."""
    cdef const Objective* objective = search.objective
    cdef Side side = Side(cost_of(search, sums), sums[WEIGHT], 0)
    cdef Py_ssize_t output
    if search.constraints.monotonic != NULL:
        side.value = objective.criterion.mean_along(sums, objective.n_values - 1)
    if objective.has_totals:
        for output in range(objective.n_outputs):
            if sums[LINEAR + objective.n_outputs + output] <= 0 < search.stats.high[output]:
                side.weight = -1  # a mean of 0 would make any other y impossible
    return side


cdef inline bint is_monotonic_in(const Search* search, Py_ssize_t feature) noexcept nogil:
    return search.constraints.monotonic != NULL and search.constraints.monotonic[feature] != 0


cdef inline bint is_allowed(
    const Search* search, Py_ssize_t feature, const Side* left, const Side* right
) noexcept nogil:
    """Whether a cut respects the least weight of a child, and the monotonic constraints."""
    cdef const Constraints* constraints = search.constraints
    cdef const Statistics* stats = search.stats
    if min(left.weight, right.weight) < constraints.min_weight:
        return False
    if not is_monotonic_in(search, feature):
        return True
    cdef double slack = tie_tolerance(), centre = stats.centre[0]
    if not search.objective.criterion.classifies:
        slack *= sqrt(stats.sums[SQUARED] / stats.sums[WEIGHT])
    if constraints.monotonic[feature] * (right.value - left.value) < -slack:
        return False
    slack += DBL_EPSILON * fabs(centre)  # the range is stored to the precision of y
    return (
        min(left.value, right.value) >= constraints.lower * stats.scale - centre - slack
        and max(left.value, right.value) <= constraints.upper * stats.scale - centre + slack
    )


cdef inline double gain_of_sides(
    const Search* search, Py_ssize_t feature, const Side* left, const Side* right
) noexcept nogil:
    """-inf if the cut is not allowed."""
    if not is_allowed(search, feature, left, right):
        return -INFINITY
    return search.cost - left.cost - right.cost


cdef inline double gain_of_sums(
    const Search* search, Py_ssize_t feature, const double* left, const double* right
) noexcept nogil:
    """The gain of parting the node into these two sets of rows, or -inf if that is illegal."""
    if min(left[ROWS], right[ROWS]) < search.constraints.min_rows:
        return -INFINITY
    cdef Side left_side = side_of(search, left), right_side = side_of(search, right)
    return gain_of_sides(search, feature, &left_side, &right_side)


cdef inline double least_useful_gain(
    const Search* search, const Run* run, double greatest
) noexcept nogil:
    """A cut of the run that gains less cannot win, given a legal one that gains `greatest`."""
    return max(gain_to_beat(search.best, run.order), greatest - tolerance_at(search.best, greatest))


cdef inline double outer_bound(
    const Search* search, const Edge* first, const Edge* last, double left_out
) noexcept nogil:
    """An upper bound for any criterion: at best, the rows inside add nothing to the loss.

    `left_out` is at least the part of their loss that cost() leaves out.
    """
    return search.cost - first.left.cost - last.right.cost + left_out


cdef inline bint has_both_sides(const Edge* first, const Edge* last) noexcept nogil:
    return first.left_sums[ROWS] > 0 and last.right_sums[ROWS] > 0


cdef inline double quadratic_bound(
    const Edge* first, const Edge* last, double stray
) noexcept nogil:
    """For squared distances. Between the edges, the left side's sum of w r stays within `stray`
    of the straight line that joins its values at them. docs/search.md has the proof.
    """
    cdef double root = max(
        first.sqrt_gain + stray * first.sqrt_scale, last.sqrt_gain + stray * last.sqrt_scale
    )
    return root * root


cdef inline bint rescale_weights(Statistics* stats) noexcept nogil:
    """Return whether the scale had to change."""
    if is_near_one(stats.heaviest, stats.weight_scale):
        return False
    stats.weight_scale = scale_for(stats.heaviest)
    return True


cdef inline double no_bound(
    const Search* _search, const Edge* _first, const double* _inside, const Edge* _last,
    double _enough,
) noexcept nogil:
    return INFINITY


cdef inline double outlier_leverage(
    const Objective* objective, const Statistics* stats
) noexcept nogil:
    """How many times the node's loss would grow if all its weight lay at its farthest target."""
    cdef double reach = 0
    cdef Py_ssize_t output
    if objective.criterion.classifies:
        return stats.sums[WEIGHT] / stats.loss
    for output in range(objective.n_outputs):
        reach = max(
            reach, stats.high[output] * stats.scale - stats.centre[output],
            stats.centre[output] - stats.low[output] * stats.scale,
        )
    return stats.sums[WEIGHT] * reach * reach / stats.sums[SQUARED]


cdef inline bint is_near_one(double size, double scale) noexcept nogil:
    """Whether, so scaled, products of a few such numbers are sure to stay in range."""
    return size == 0 or 1e-30 < size * scale < 1e30


cdef inline double scale_for(double size) noexcept nogil:
    return ldexp(1, min(1020, max(-1020, -ilogb(size))))
