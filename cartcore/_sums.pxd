# Statistics that add up over rows, and the loss of any set of rows from them.
#
#   classes      [rows, weight, the weight of each class...]
#   regression   [rows, weight, sum of w r^2, sum of w r per output...]   r: y in the node's frame
#   Poisson      the same, then the sum of w y per output, which is 0 exactly when it should be
#   model trees  see _moments.pyx
#
# cost() is the loss less a term that is itself a sum over rows, and so cancels in every gain:
# gain = cost(node) - cost(left) - cost(right). No formula here subtracts two large numbers.

from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport INFINITY, M_LOG2E, fabs, log1p, log2, sqrt
from libc.string cimport memcpy, memset

from cartcore._contest cimport tolerance
from cartcore._moments cimport merge_moments, residual_error
from cartcore._nodes cimport (
    ENTROPY,
    GINI,
    MODEL,
    POISSON,
    SQUARES,
    Node,
    Problem,
    Targets,
)


cdef enum:
    ROWS = 0
    WEIGHT = 1
    CLASSES = 2
    SQUARED = 2
    LINEAR = 3

# One side of a cut.
cdef struct Side:
    double cost
    double weight  # negative if it may not be a child
    double value  # the mean or median in the node's frame, or the share of class 1


cdef inline bint has_classes(const Problem* problem) noexcept nogil:
    return problem.family == GINI or problem.family == ENTROPY


cdef inline void clear(const Problem* problem, double* sums) noexcept nogil:
    cdef Py_ssize_t k
    if problem.width == 4:  # two classes or one target: worth code of its own
        for k in range(4):
            sums[k] = 0
    else:
        memset(sums, 0, problem.width * sizeof(double))


cdef inline void assign(const Problem* problem, double* sums, const double* source) noexcept nogil:
    """Copy `source`, where NULL stands for no rows."""
    if source == NULL:
        clear(problem, sums)
    elif problem.width == 4:
        memcpy(sums, source, 4 * sizeof(double))
    else:
        memcpy(sums, source, problem.width * sizeof(double))


cdef inline void combine(
    const Problem* problem, double* sums, const double* a, const double* b
) noexcept nogil:
    cdef Py_ssize_t k
    if problem.width == 4:
        sums[0], sums[1], sums[2], sums[3] = a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]
    elif problem.family == MODEL:
        merge_moments(problem.n_terms + 1, sums, a, b)
    else:
        for k in range(problem.width):
            sums[k] = a[k] + b[k]


cdef inline void add_exactly(double* total, double* carry, double term) noexcept nogil:
    """Kahan's compensated addition."""
    cdef double corrected = term - carry[0]
    cdef double rounded = total[0] + corrected
    carry[0] = (rounded - total[0]) - corrected
    total[0] = rounded


cdef inline void fold(
    const Problem* problem, double* total, double* carry, double* block
) noexcept nogil:
    """Move a block's sums into a compensated total: a plain sum of many rows drifts too far."""
    cdef Py_ssize_t k
    for k in range(problem.width):
        add_exactly(&total[k], &carry[k], block[k])
        block[k] = 0


cdef inline double weight_of(
    const Node* node, const Targets* targets, Py_ssize_t row
) noexcept nogil:
    if targets.weights == NULL:
        return 1
    return max(targets.weights[row] * node.weight_scale, 1e-300)  # never rounded away


cdef inline void add_row(
    const Problem* problem, const Node* node, const Targets* targets, Py_ssize_t row, double* sums
) noexcept nogil:
    cdef Py_ssize_t output, n_outputs = problem.n_outputs
    cdef double y, r, weight = weight_of(node, targets, row)
    sums[ROWS] += 1
    sums[WEIGHT] += weight
    if targets.labels != NULL:
        for output in range(n_outputs):
            sums[problem.class_start[output] + targets.labels[row * n_outputs + output]] += weight
        return
    for output in range(n_outputs):
        y = targets.y[row * n_outputs + output] * node.scale
        r = y - node.centre[output]
        sums[SQUARED] += weight * r * r
        sums[LINEAR + output] += weight * r
        if problem.family == POISSON:
            sums[LINEAR + n_outputs + output] += weight * y


cdef inline void shift(double* sums, Py_ssize_t output, double distance) noexcept nogil:
    """Re-express regression sums about a centre that lies `distance` higher."""
    cdef double moved = sums[LINEAR + output] - distance * sums[WEIGHT]
    sums[SQUARED] -= distance * (sums[LINEAR + output] + moved)
    sums[LINEAR + output] = moved


cdef inline double squares_cost(const double* sums, Py_ssize_t n_outputs) noexcept nogil:
    """SSE = sum of w r^2 - (sum of w r)^2 / weight."""
    cdef double cost = 0
    cdef Py_ssize_t output
    for output in range(n_outputs):
        cost -= sums[LINEAR + output] * (sums[LINEAR + output] / sums[WEIGHT])
    return cost


cdef inline double gini_loss(const double* classes, Py_ssize_t n) noexcept nogil:
    """weight (1 - sum of p^2) = 2 (the sum over pairs of classes of their product) / weight."""
    cdef double[4] pairs = [0, 0, 0, 0], weight = [0, 0, 0, 0]  # four chains of additions at once
    cdef Py_ssize_t k, lane
    if n == 2:
        return 2 * classes[0] * (classes[1] / (classes[0] + classes[1]))
    for k in range(0, n - 3, 4):
        for lane in range(4):
            pairs[lane] += classes[k + lane] * weight[lane]
            weight[lane] += classes[k + lane]
    for k in range(n & ~3, n):
        pairs[0] += classes[k] * weight[0]
        weight[0] += classes[k]
    return 2 * (
        (pairs[0] + pairs[1] + weight[0] * weight[1])
        + (pairs[2] + pairs[3] + weight[2] * weight[3])
        + (weight[0] + weight[1]) * (weight[2] + weight[3])
    ) / ((weight[0] + weight[1]) + (weight[2] + weight[3]))


cdef inline double entropy_loss(const double* classes, Py_ssize_t n, double weight) noexcept nogil:
    """The sum of c log2(weight / c), taking a majority's logarithm from the others' total."""
    cdef double loss = 0, majority = 0, others = 0
    cdef Py_ssize_t k
    for k in range(n):
        if classes[k] > 0.9 * weight:
            majority = classes[k]
        elif classes[k] > 0:
            others += classes[k]
            loss -= classes[k] * log2(classes[k] / weight)
    if majority and others:
        loss += majority * M_LOG2E * log1p(others / majority)
    return loss


cdef inline double deviance(double r, double centre) noexcept nogil:
    """Half the Poisson deviance of y = centre + r from centre: y log(y / centre) - r."""
    cdef double u = r / centre, v, v2
    if u <= -1:
        return centre
    if fabs(u) > 0.125:  # u overflows for a row that weighs next to nothing
        return (centre + r) * log2(1 + min(u, DBL_MAX)) / M_LOG2E - r
    v = u / (2 + u)  # log(1 + u) = 2 atanh(v), whose leading term cancels against -u
    v2 = v * v
    return r * v + 2 * (centre + r) * v * v2 * (
        1 / 3.0 + v2 * (1 / 5.0 + v2 * (1 / 7.0 + v2 * (1 / 9.0 + v2 * (1 / 11.0 + v2 / 13))))
    )


cdef inline double cost(
    const Problem* problem, const Node* node, const double* sums
) noexcept nogil:
    """Of a set of rows that is not empty."""
    cdef double total = 0
    cdef Py_ssize_t output, first, n, n_outputs = problem.n_outputs
    if problem.family == SQUARES:
        return squares_cost(sums, n_outputs)
    if problem.family == MODEL:
        return residual_error(problem.n_terms + 1, node.noise, sums)
    for output in range(n_outputs):
        if problem.family == POISSON:
            if node.centre[output] > 0:
                total -= sums[WEIGHT] * deviance(
                    sums[LINEAR + output] / sums[WEIGHT], node.centre[output]
                )
            continue
        first = problem.class_start[output]
        n = problem.class_start[output + 1] - first
        if problem.family == GINI:
            total += gini_loss(sums + first, n)
        else:
            total += entropy_loss(sums + first, n, sums[WEIGHT])
    return total


cdef inline Side side_of(
    const Problem* problem, const Node* node, const double* sums
) noexcept nogil:
    cdef Side side = Side(0, sums[WEIGHT], 0)
    cdef Py_ssize_t output
    if sums[ROWS]:
        side.cost = cost(problem, node, sums)
        if problem.monotonic != NULL:
            side.value = sums[3] / sums[WEIGHT]  # class 1, or the one output's sum
        for output in range(problem.n_outputs if problem.family == POISSON else 0):
            if sums[LINEAR + problem.n_outputs + output] == 0 < node.high[output]:
                side.weight = -1  # a mean of 0 would make any other count impossible
    return side


cdef inline bint is_allowed(
    const Problem* problem, const Node* node, Py_ssize_t feature, const Side* left,
    const Side* right,
) noexcept nogil:
    """Whether a cut respects the least weight of a child, and the monotonic constraints."""
    cdef double slack, origin
    if min(left.weight, right.weight) < node.min_weight:
        return False
    if problem.monotonic == NULL or problem.monotonic[feature] == 0:
        return True
    slack = tolerance()
    if not has_classes(problem):
        slack *= sqrt(node.sums[SQUARED] / node.sums[WEIGHT])
    if problem.monotonic[feature] * (right.value - left.value) < -slack:
        return False
    origin = node.centre[0]
    slack += DBL_EPSILON * fabs(origin)  # the range is stored to the precision of y
    return (
        min(left.value, right.value) >= node.lower * node.scale - origin - slack
        and max(left.value, right.value) <= node.upper * node.scale - origin + slack
    )


cdef inline double gain_of_cut(
    const Problem* problem, const Node* node, double node_cost, Py_ssize_t feature,
    const double* left, const double* right,
) noexcept nogil:
    """The gain of parting the node into these two sets of rows, or -inf if that is illegal."""
    if min(left[ROWS], right[ROWS]) < problem.min_leaf:
        return -INFINITY
    cdef Side left_side = side_of(problem, node, left), right_side = side_of(problem, node, right)
    if not is_allowed(problem, node, feature, &left_side, &right_side):
        return -INFINITY
    return node_cost - left_side.cost - right_side.cost
