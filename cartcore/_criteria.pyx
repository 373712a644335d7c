"""Choosing a node's criterion, and coding its targets once for all the features' scans."""

from libc.math cimport sqrt

from cartcore._arena cimport take, take_doubles
from cartcore._median cimport rank_targets, ready_walks
from cartcore._nodes cimport ENTROPY, GINI, MEDIAN, POISSON, SQUARES
from cartcore._sums cimport LINEAR, ROWS, WEIGHT, cost, has_classes

cdef double INTEGER_RANGE = 4611686018427387904.0  # 2**62

cdef enum:
    MIN_DRIFTING_ROWS = 256  # fewer roundings cannot add up to a share of the tie tolerance


cdef inline Py_ssize_t row_at(const int32_t* rows, Py_ssize_t i) noexcept nogil:
    return i if rows == NULL else rows[i]


cdef Form form_of(const Problem* problem, const Node* node) noexcept nogil:
    cdef bint plain = problem.targets.weights == NULL and problem.monotonic == NULL
    if problem.family == MEDIAN:
        return SWEPT_MEDIAN
    if problem.n_outputs > 1:
        return SWEPT_VECTOR if problem.family == SQUARES else SWEPT_SUMS
    if problem.family == POISSON:
        return SWEPT_POISSON
    if problem.family == SQUARES or problem.family == GINI and node.n_classes == 2:
        return RUNNING_MEAN if plain else SWEPT_MEAN
    if problem.family == GINI:
        return RUNNING_GINI if plain else SWEPT_GINI
    # In a nearly pure node, c log c is so much larger than the loss that its rounding would show.
    if plain and problem.family == ENTROPY and node.loss * 64 > node.n:
        return RUNNING_ENTROPY
    return SWEPT_SUMS


cdef int open_search(
    Search* search, Worker* worker, Contest* contest, const Problem* problem, const Node* node,
    const Targets* targets, const int32_t* rows, Py_ssize_t n,
) except -1 nogil:
    """Prepare, in scratch memory, to scan runs of these n rows; without `rows`, of the first n."""
    cdef Py_ssize_t i
    search.worker, search.contest, search.problem = worker, contest, problem
    search.node, search.targets = node, targets
    search.form = form_of(problem, node)
    search.slot, search.other_slot = LINEAR, CLASSES
    if problem.width > 4 and problem.family == GINI and node.n_classes == 2:
        for i in range(CLASSES, problem.width):
            search.slot = i if node.sums[i] > 0 else search.slot
        for i in range(CLASSES, search.slot):
            search.other_slot = i if node.sums[i] > 0 else search.other_slot
    search.mean = node.sums[search.slot] / node.sums[WEIGHT]
    search.n_classes = 0
    search.cost = node.loss
    if search.form == RUNNING_MEAN and has_classes(problem):
        code_two_classes(search, rows, n)
    elif search.form == RUNNING_MEAN:
        code_deviations(search, rows, n)
    elif search.form == RUNNING_GINI or search.form == RUNNING_ENTROPY:
        code_classes(search, rows, n)
        if search.form == RUNNING_ENTROPY:
            search.unit = INTEGER_RANGE / (node.n * log2(node.n))
    elif search.form == SWEPT_MEDIAN:
        search.rankings = rank_targets(worker, problem, node)
        ready_walks(worker, problem, node, search.rankings)
        for i in range(n):
            targets.coded[row_at(rows, i)] = i
    elif search.form == SWEPT_MEAN or search.form == SWEPT_POISSON:
        search.cost = 0  # they centre the target
    else:
        search.cost = cost(problem, node, node.sums)
    for i in range(CLASSES, problem.width if search.form == SWEPT_GINI else 0):
        search.slot = i if node.sums[i] > node.sums[search.slot] else search.slot
    return 0


cdef void code_deviations(Search* search, const int32_t* rows, Py_ssize_t n) noexcept nogil:
    """Fixed point. The deviations' absolute sum is at most sqrt(n loss), so no sum overflows."""
    cdef const Node* node = search.node
    cdef const Targets* targets = search.targets
    cdef double scale = node.scale, centre = node.centre[0], mean = search.mean
    cdef double unit = INTEGER_RANGE / sqrt(node.n * max(node.loss, 1e-250))
    cdef Py_ssize_t i, row
    search.unit = unit
    for i in range(n):
        row = row_at(rows, i)
        targets.coded[row] = <int64_t>((targets.y[row] * scale - centre - mean) * unit)
    if rows != NULL and n >= MIN_DRIFTING_ROWS:
        balance(search, rows, 1, n, NULL, NULL)


cdef int64_t balance(
    const Search* search, const int32_t* rows, Py_ssize_t step, Py_ssize_t n, const double* before,
    const double* after,
) noexcept nogil:
    """Share out the rounding of the node's deviations, so that they add up to exactly 0.

    The gain takes the sum on the right to be minus that on the left, so without this a few rows
    at the right end would carry the rounding of all the others. Return the sum before these rows.
    """
    cdef int64_t* coded = search.targets.coded
    cdef int64_t first = sum_deviations(search, before)
    cdef int64_t excess = first + sum_deviations(search, after)
    cdef Py_ssize_t i
    for i in range(n):
        excess += coded[rows[i * step]]
    cdef double per_row = <double>excess / search.node.n
    cdef int64_t own = <int64_t>(per_row * n), each = own // n, rest = own - each * n
    cdef int64_t sign = 1 if rest > 0 else -1
    for i in range(n):
        coded[rows[i * step]] -= each + sign * (i < sign * rest)
    return first if before == NULL else first - <int64_t>(per_row * before[ROWS])


cdef inline int64_t sum_deviations(const Search* search, const double* sums) noexcept nogil:
    if sums == NULL:
        return 0
    return <int64_t>((sums[LINEAR] - sums[ROWS] * search.mean) * search.unit)


cdef void code_two_classes(Search* search, const int32_t* rows, Py_ssize_t n) noexcept nogil:
    """In steps of 1 / rows, the deviations of 0 and 1 from their mean are whole."""
    cdef const Targets* targets = search.targets
    cdef const double* sums = search.node.sums
    cdef int64_t[2] by_label = [-<int64_t>sums[search.slot], <int64_t>sums[search.other_slot]]
    cdef Py_ssize_t i, second = search.slot - CLASSES
    search.unit = search.node.n
    for i in range(n):
        targets.coded[row_at(rows, i)] = by_label[targets.labels[row_at(rows, i)] == second]


cdef int code_classes(Search* search, const int32_t* rows, Py_ssize_t n) except -1 nogil:
    """Number only the classes that are present, so that a small node's scans start quickly."""
    cdef Py_ssize_t i, k, n_all = search.problem.width - CLASSES
    cdef int32_t* classes = <int32_t*>take(&search.worker.scratch, 2 * n_all * sizeof(int32_t))
    cdef int32_t* number = classes + n_all
    for k in range(n_all):
        number[k] = search.n_classes
        classes[search.n_classes] = k
        search.n_classes += search.node.sums[CLASSES + k] > 0
    for i in range(n):
        search.targets.coded[row_at(rows, i)] = number[search.targets.labels[row_at(rows, i)]]
    search.classes = classes
    return 0


cdef const double* share_table(
    const Search* search, Py_ssize_t n_before, Py_ssize_t n
) except? NULL nogil:
    """What the gain at each cut of a run of n rows needs of 1 / n_left and 1 / n_right.

    Every feature shares it, which keeps division out of the scan.
    """
    cdef double* shares = NULL
    cdef double n_left, factor, rows = search.node.n, first = n_before + 1
    cdef int cut
    if search.form == RUNNING_MEAN:
        shares = take_doubles(&search.worker.scratch, n)
        factor = (2 if has_classes(search.problem) else 1) * rows / search.unit / search.unit
        for cut in range(n - 1):
            n_left = first + cut
            shares[cut] = factor / (n_left * (rows - n_left))
    elif search.form == RUNNING_GINI:
        shares = take_doubles(&search.worker.scratch, 2 * n)
        for cut in range(n - 1):
            n_left = first + cut
            shares[2 * <Py_ssize_t>cut] = 2 / n_left
            shares[2 * <Py_ssize_t>cut + 1] = 2 / (rows - n_left)
    return shares
