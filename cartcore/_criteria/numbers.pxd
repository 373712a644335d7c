# What the criteria for numbers share. With r for the centred target, their sums start
#   [rows, weight, the sum of w r^2 over all the outputs, each output's sum of w r].

from libc.math cimport fabs
from libc.stdint cimport int32_t
from libc.string cimport memset

from cartcore._core.node cimport Rows, RowStore, Statistics
from cartcore._criteria.criterion cimport (
    LINEAR, OWN_SUMS, POWER_NOT_SET, ROWS, SHORT_WIDTH, SQUARED, WEIGHT, Criterion, Objective,
    Search, has_cancelled, is_near_one, no_bound, rescale_weights, scale_for, weight_of_row,
)
from cartcore._criteria.scans cimport prepare_nothing, score_by_sums


cdef inline void lay_out_numbers(Objective* objective) noexcept nogil:
    objective.width, objective.n_values = LINEAR + objective.n_outputs, 1
    objective.has_totals, objective.first_axis = False, LINEAR
    objective.n_axes = objective.n_outputs


cdef inline void add_numbers(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    add_numbers_of(objective.n_outputs, stats, store, rows, step, n, sums)


cdef inline void add_numbers_of(
    Py_ssize_t n_outputs, const Statistics* stats, const RowStore* store, const int32_t* rows,
    Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, row
    cdef double r, w, weight = 0, linear = 0, squared = 0
    cdef double scale = stats.scale, centre = stats.centre[0]
    cdef const double* y
    if n_outputs == 1:
        for i in range(n):
            w, r = weight_of_row(stats, store, rows[i * step]), store.y[rows[i * step]]
            r = r * scale - centre
            weight, linear, squared = weight + w, linear + w * r, squared + w * r * r
        sums[LINEAR] += linear
    else:
        for i in range(n):
            row = rows[i * step]
            w, y = weight_of_row(stats, store, row), store.y + row * n_outputs
            weight += w
            squared += w * add_outputs(sums + LINEAR, w, y, scale, stats.centre, n_outputs)
    sums[ROWS] += weight if store.weights == NULL else n
    sums[WEIGHT] += weight
    sums[SQUARED] += squared


cdef inline double add_outputs(
    double* sums, double weight, const double* y, double scale, const double* centre, Py_ssize_t n
) noexcept nogil:
    """Add a row's w r to each sum and return the sum of r^2. Pairs become vector instructions."""
    cdef double[2] r, squares = [0, 0]
    cdef Py_ssize_t k, lane
    for k in range(0, n - 1, 2):
        for lane in range(2):
            r[lane] = y[k + lane] * scale - centre[k + lane]
        sums[k], sums[k + 1] = sums[k] + weight * r[0], sums[k + 1] + weight * r[1]
        for lane in range(2):
            squares[lane] += r[lane] * r[lane]
    if n % 2:
        r[0] = y[n - 1] * scale - centre[n - 1]
        sums[n - 1] += weight * r[0]
        squares[0] += r[0] * r[0]
    return squares[0] + squares[1]


cdef inline double mean_of(const double* sums, Py_ssize_t output) noexcept nogil:
    return sums[LINEAR + output] / sums[WEIGHT]


cdef inline double scatter_of_numbers(
    const Objective* objective, const double* sums
) noexcept nogil:
    cdef double scatter = sums[SQUARED]
    cdef Py_ssize_t output
    for output in range(objective.n_outputs):
        scatter -= sums[LINEAR + output] * mean_of(sums, output)
    return max(scatter, 0.0)


cdef inline void move_centre(double* sums, Py_ssize_t output, double distance) noexcept nogil:
    """Express the sums about a centre that lies `distance` higher."""
    cdef double moved = sums[LINEAR + output] - distance * sums[WEIGHT]
    sums[SQUARED] -= distance * (sums[LINEAR + output] + moved)
    sums[LINEAR + output] = moved


cdef inline void write_centres(
    const Objective* objective, const Statistics* stats, double* value
) noexcept nogil:
    """A node predicts its centre. Rounding must not take that outside the range of its targets."""
    cdef Py_ssize_t output
    cdef double centre
    for output in range(objective.n_outputs):
        centre = stats.centre[output] if stats.scale == 1 else stats.centre[output] / stats.scale
        value[output] = min(max(centre, stats.low[output]), stats.high[output])


cdef inline double squared_difference(double y, double prediction) noexcept nogil:
    return (y - prediction) * (y - prediction)


cdef inline bint rescale_targets(Statistics* stats, Py_ssize_t n_outputs) noexcept nogil:
    """Return whether the scale had to change.

    An output that is constant has no deviations, so it only needs to stay finite when scaled.
    """
    cdef double size, largest = 0, largest_varying = 0, scale
    cdef Py_ssize_t output
    for output in range(n_outputs):
        size = max(fabs(stats.low[output]), fabs(stats.high[output]))
        largest = max(largest, size)
        largest_varying = max(
            largest_varying, size if stats.low[output] < stats.high[output] else 0
        )
    stats.is_pure = largest_varying == 0
    size = largest if stats.is_pure else largest_varying
    if is_near_one(size, stats.scale) and largest * stats.scale < 1e270:
        return False
    scale = min(scale_for(size), 2.0 ** 890 * scale_for(largest))  # 2^891 is just under 1e270
    if scale == stats.scale:
        return False
    stats.scale = scale
    return True


cdef inline bint centre_on_mean(const Objective* objective, Statistics* stats) noexcept nogil:
    if objective.n_outputs == 1:  # spelled out, so that the compiler drops the loops
        return centre_outputs(objective, stats, 1)
    return centre_outputs(objective, stats, objective.n_outputs)


cdef inline bint centre_outputs(
    const Objective* objective, Statistics* stats, Py_ssize_t n_outputs
) noexcept nogil:
    cdef double mean, squared = stats.sums[SQUARED]
    cdef Py_ssize_t output
    cdef bint is_rescaled = rescale_weights(stats)
    if rescale_targets(stats, n_outputs) or is_rescaled:
        for output in range(n_outputs):
            stats.centre[output] = stats.low[output] * stats.scale
        return False
    for output in range(n_outputs):
        mean = stats.centre[output] + stats.sums[LINEAR + output] / stats.sums[WEIGHT]
        if objective.has_totals and 2 * mean < stats.centre[output]:  # that sum cancelled
            mean = stats.sums[LINEAR + n_outputs + output] / stats.sums[WEIGHT]
        move_centre(stats.sums, output, mean - stats.centre[output])
        stats.centre[output] = mean
    return not has_cancelled(stats.sums[SQUARED], squared)


cdef inline void sum_squared_error(Statistics* stats, const Rows* rows) noexcept nogil:
    """The sums, mean and loss of a few rows of one output, whose scales need no change."""
    cdef double mean, squared
    cdef double* sums = stats.sums
    stats.centre[0] = rows.store.y[rows.numbers[0]]
    for _ in range(3):  # a second is rare: it takes an outlier in the first row
        memset(sums, 0, SHORT_WIDTH * sizeof(double))
        add_numbers_of(1, stats, rows.store, rows.numbers, 1, rows.n, sums)
        mean, squared = stats.centre[0] + mean_of(sums, 0), sums[SQUARED]
        move_centre(sums, 0, mean - stats.centre[0])
        stats.centre[0] = mean
        if not has_cancelled(sums[SQUARED], squared):
            break
    stats.is_pure, stats.loss = squared == 0, sums[SQUARED] - sums[LINEAR] * mean_of(sums, 0)


cdef inline Py_ssize_t output_at(const Search* _search, Py_ssize_t place) noexcept nogil:
    return max(place, 0)


cdef inline Criterion criterion_for_numbers() noexcept nogil:
    """To be given `unit_power`, `cost`, `describe` and `row_loss`. The rest has defaults."""
    return Criterion(
        classifies=False, unit_power=POWER_NOT_SET, cells=OWN_SUMS, needs_only_sums=False,
        is_quadratic=False, has_ordered_subsets=False, has_bin_scan=False, has_plateaus=False,
        lay_out=lay_out_numbers, add_rows=add_numbers, merge=NULL, recentre=centre_on_mean,
        subtract=NULL, describe=NULL, cost=NULL,
        row_loss=NULL, prepare_scan=prepare_nothing, score_cuts=score_by_sums, upper_bound=no_bound,
        write_squares=NULL, mean_along=mean_of, scatter=scatter_of_numbers, axis_at=output_at,
        write_pulls=NULL, predict_levels=NULL, describe_subsets=NULL,
    )
