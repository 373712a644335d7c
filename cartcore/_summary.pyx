"""What a node's rows amount to: their frame, sums, loss, purity and value."""

from libc.math cimport INFINITY, fabs, ilogb, ldexp

from cartcore._arena cimport Arena, take_doubles
from cartcore._linear cimport fit_equation
from cartcore._median cimport centre_on_medians
from cartcore._nodes cimport MEDIAN, POISSON, SQUARES, value_of
from cartcore._remote cimport ask_tally
from cartcore._sums cimport (
    add_exactly,
    assign,
    clear,
    cost,
    deviance,
    fold,
    has_classes,
    shift,
    squares_cost,
)
from cartcore._workers cimport spend


cdef enum:
    MAX_REFRAMINGS = 48  # each gains 53 bits; one is rare, and three take weights like 1e-30


cdef int summarize(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Fill in the node and its record, starting from the scales that it inherited."""
    cdef Problem plain
    if problem.family == MODEL:  # the frame and the mean are those of plain squared error
        plain = problem[0]
        plain.family, plain.width = SQUARES, LINEAR + 1
        summarize(worker, &plain, node)
        fit_equation(worker, problem, node)
        node.record.impurity = as_impurity(problem, node.scale, node.loss, node.sums[WEIGHT])
        return 0
    cdef Py_ssize_t output, _attempt
    cdef const Targets* targets = node.targets
    cdef bint has_y = targets.y != NULL and problem.remote == NULL
    if node.n == 1 and problem.values_per_output == 1 and has_y and node.depth:
        # Half the nodes of a full regression tree.
        node.pure, node.weight_scale, node.record.n_rows, node.record.impurity = True, 1, 1, 0
        node.record.weight = 1 if targets.weights == NULL else targets.weights[node.rows[0]]
        node.sums[WEIGHT], node.loss = node.record.weight, 0
        for output in range(problem.n_outputs):
            value_of(node.record)[output] = targets.y[node.rows[0] * problem.n_outputs + output]
        return 0
    for output in range(problem.n_outputs):
        node.centre[output] = 0 if not has_y else (
            targets.y[node.rows[0] * problem.n_outputs + output] * node.scale
        )
    for _attempt in range(MAX_REFRAMINGS):
        if reframe(problem, node, tally(worker, problem, node)):
            break
    describe(worker, problem, node)
    node.magnitude = node.loss
    return 0


cdef int summarize_rest(
    Worker* worker, const Problem* problem, Node* node, const Node* parent, const Node* sibling
) except -1 nogil:
    """Summarize the larger child: where that is precise, as its parent less its sibling."""
    cdef double[4] taken
    cdef Py_ssize_t k
    if node.n < 64 or problem.targets.weights != NULL:
        return summarize(worker, problem, node)
    if has_classes(problem):
        for k in range(problem.width):
            node.sums[k] = parent.sums[k] - sibling.sums[k]
        node.centre[0] = 0
        return describe(worker, problem, node)
    if (
        problem.family != SQUARES or problem.n_outputs > 1 or sibling.n == 1
        or sibling.scale != node.scale
    ):
        return summarize(worker, problem, node)
    assign(problem, taken, sibling.sums)
    shift(taken, 0, parent.centre[0] - sibling.centre[0])
    for k in range(4):
        node.sums[k] = parent.sums[k] - taken[k]
    node.centre[0], node.low[0], node.high[0] = parent.centre[0], parent.low[0], parent.high[0]
    reframe(problem, node, 1)
    node.magnitude = parent.magnitude
    if node.magnitude > 8 * (node.sums[SQUARED] + squares_cost(node.sums, 1)):
        return summarize(worker, problem, node)
    return describe(worker, problem, node)


cdef inline int describe(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    if has_classes(problem):
        describe_classes(problem, node)
    else:
        describe_numbers(worker, problem, node)
    node.record.n_rows = node.n
    node.record.weight = node.sums[WEIGHT] / node.weight_scale
    node.record.impurity = as_impurity(problem, node.scale, node.loss, node.sums[WEIGHT])
    return 0


cdef double tally(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    """Sum the rows in the node's frame, find the range of y, and return the greatest weight."""
    if problem.remote != NULL:
        return ask_tally(problem, node)
    cdef Arena mark = worker.scratch
    cdef const Targets* targets = node.targets
    cdef double* block = node.sums
    cdef double* carry = NULL
    cdef double y, low, high, heaviest = targets.weights == NULL
    cdef Py_ssize_t i, output, start = 0, stop
    clear(problem, node.sums)
    cdef bint is_exact = targets.labels != NULL and targets.weights == NULL
    if node.n > BLOCK and not is_exact:
        block = take_doubles(&worker.scratch, 2 * problem.width)
        carry = block + problem.width
        clear(problem, block)
        clear(problem, carry)
    for output in range(problem.n_outputs):
        node.low[output], node.high[output] = INFINITY, -INFINITY
    while start < node.n:
        stop = min(start + BLOCK, node.n)
        add_rows(problem, node, targets, node.rows + start, 1, stop - start, block)
        if carry != NULL:
            fold(problem, node.sums, carry, block)
        for output in range(0 if targets.y == NULL else problem.n_outputs):
            low, high = node.low[output], node.high[output]
            for i in range(start, stop):
                y = targets.y[node.rows[i] * problem.n_outputs + output]
                low, high = min(low, y), max(high, y)
            node.low[output], node.high[output] = low, high
        if targets.weights != NULL:
            for i in range(start, stop):
                heaviest = max(heaviest, targets.weights[node.rows[i]])
        spend(worker, stop - start)
        start = stop
    worker.scratch = mark
    return heaviest


cdef inline bint rescale(double* scale, double largest) noexcept nogil:
    """If `largest` is far from 1 when scaled, so that products might leave the range, mend that."""
    if largest == 0 or 1e-30 < largest * scale[0] < 1e30:
        return False
    scale[0] = ldexp(1, min(1020, max(-1020, -ilogb(largest))))
    return True


cdef bint reframe(const Problem* problem, Node* node, double heaviest) noexcept nogil:
    """Centre the frame on the mean. Return False if the sums were too imprecise to keep."""
    cdef bint rescaled = rescale(&node.weight_scale, heaviest)
    cdef double mean, largest = 0, squared = node.sums[SQUARED]
    cdef Py_ssize_t output
    if has_classes(problem):
        return not rescaled
    node.pure = True
    for output in range(problem.n_outputs):
        largest = max(largest, fabs(node.low[output]), fabs(node.high[output]))
        node.pure &= node.low[output] == node.high[output]
    if rescale(&node.scale, largest) or rescaled:
        for output in range(problem.n_outputs):
            node.centre[output] = node.low[output] * node.scale
        return False
    for output in range(problem.n_outputs):
        mean = node.centre[output] + node.sums[LINEAR + output] / node.sums[WEIGHT]
        if problem.family == POISSON and 2 * mean < node.centre[output]:  # that sum cancelled
            mean = node.sums[LINEAR + problem.n_outputs + output] / node.sums[WEIGHT]
        shift(node.sums, output, mean - node.centre[output])
        node.centre[output] = mean
    return squared <= 16 * node.sums[SQUARED]


cdef void describe_classes(const Problem* problem, Node* node) noexcept nogil:
    cdef double* value = value_of(node.record)
    cdef Py_ssize_t output, k, first, n_classes, n_present = 0
    cdef double total
    for output in range(problem.n_outputs):
        first = problem.class_start[output]
        n_classes = problem.class_start[output + 1] - first
        total = node.n if node.targets.weights == NULL else 0
        for k in range(0 if total else n_classes):
            total += node.sums[first + k]
        for k in range(n_classes):
            n_present += node.sums[first + k] > 0
        for k in range(n_classes):
            value[k] = node.sums[first + k] / total
        for k in range(n_classes, problem.values_per_output):
            value[k] = 0
        value += problem.values_per_output
    node.n_classes = n_present
    node.pure = n_present == problem.n_outputs
    node.loss = 0 if node.pure else cost(problem, node, node.sums)


cdef int describe_numbers(Worker* worker, const Problem* problem, Node* node) except -1 nogil:
    cdef double* value = value_of(node.record)
    cdef Py_ssize_t output
    if node.pure:
        node.loss = 0
    elif problem.family == MEDIAN:
        node.loss = centre_on_medians(worker, problem, node)
    elif problem.family == POISSON:
        node.loss = deviance_from_centre(problem, node) + cost(problem, node, node.sums)
    else:
        node.loss = node.sums[SQUARED] + squares_cost(node.sums, problem.n_outputs)
    node.loss = max(node.loss, 0.0)
    for output in range(problem.n_outputs):
        value[output] = min(
            max(node.centre[output] / node.scale, node.low[output]), node.high[output]
        )
    return 0


cdef double deviance_from_centre(const Problem* problem, const Node* node) noexcept nogil:
    cdef double r, total = 0, carry = 0
    cdef Py_ssize_t i, row, output
    for output in range(problem.n_outputs):
        for i in range(node.n if node.centre[output] > 0 else 0):
            row = node.rows[i]
            r = node.targets.y[row * problem.n_outputs + output] * node.scale - node.centre[output]
            add_exactly(
                &total, &carry,
                weight_of(node, node.targets, row) * deviance(r, node.centre[output])
            )
    return total


cdef inline bint is_quadratic(const Problem* problem) noexcept nogil:
    return problem.family == SQUARES or problem.family == MODEL


cdef double as_impurity(
    const Problem* problem, double scale, double loss, double weight
) noexcept nogil:
    """A loss per unit of weight and per output, in the caller's units."""
    cdef double impurity = loss / (weight * problem.n_outputs)
    if scale == 1:
        return impurity
    return impurity / scale / scale if is_quadratic(problem) else impurity / scale


cdef double in_root_units(const Problem* problem, const Node* node, double loss) noexcept nogil:
    """A loss in the node's frame, as it would be in the root's."""
    if node.scale == problem.root_scale and node.weight_scale == problem.root_weight_scale:
        return loss
    return ldexp(
        loss,
        ilogb(problem.root_weight_scale) - ilogb(node.weight_scale)
        + (ilogb(problem.root_scale) - ilogb(node.scale)) * (1 + is_quadratic(problem)),
    )
