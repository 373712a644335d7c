# What the criteria for numbers share. With r for the centred target, their sums start
#   [rows, weight, the sum of w r^2 over all the outputs, each output's sum of w r].

from libc.stdint cimport int32_t

from cartcore._core.node cimport RowStore, Statistics, count_of
from cartcore._criteria.criterion cimport LINEAR, ROWS, SQUARED, WEIGHT, Objective


cdef inline void lay_out_numbers(Objective* objective) noexcept nogil:
    objective.width, objective.n_values = LINEAR + objective.n_outputs, 1
    objective.has_totals = False


cdef inline double weight_of_number(
    const Statistics* stats, const RowStore* store, Py_ssize_t row
) noexcept nogil:
    if store.weights != NULL:
        return max(store.weights[row] * stats.weight_scale, 1e-300)  # never rounded away
    return count_of(store, row)


cdef inline void add_numbers(
    const Objective* objective, const Statistics* stats, const RowStore* store,
    const int32_t* rows, Py_ssize_t step, Py_ssize_t n, double* sums,
) noexcept nogil:
    cdef Py_ssize_t i, row, n_outputs = objective.n_outputs
    cdef double r, w, weight = 0, linear = 0, squared = 0
    cdef double scale = stats.scale, centre = stats.centre[0]
    cdef const double* y
    if n_outputs == 1:
        for i in range(n):
            w, r = weight_of_number(stats, store, rows[i * step]), store.y[rows[i * step]]
            r = r * scale - centre
            weight, linear, squared = weight + w, linear + w * r, squared + w * r * r
        sums[LINEAR] += linear
    else:
        for i in range(n):
            row = rows[i * step]
            w, y = weight_of_number(stats, store, row), store.y + row * n_outputs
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
