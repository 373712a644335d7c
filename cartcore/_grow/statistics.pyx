"""What a node's rows amount to: their centring, sums, loss, purity and value."""

from libc.math cimport fabs, ilogb, ldexp

from cartcore._core.costs cimport MIN_ROWS_TO_SUBTRACT
from cartcore._core.node cimport RowStore, Statistics, count_of, value_of
from cartcore._criteria.criterion cimport (
    LINEAR, SHORT_WIDTH, SQUARED, WEIGHT, Objective, assign, has_short_sums,
)
from cartcore._criteria.numbers cimport move_centre
from cartcore._search.fit cimport may_be_screened


cdef enum:
    MAX_CENTRINGS = 48  # each gains 53 bits; a second is rare, and a third takes weights like 1e-30


cdef int summarize(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    """Fill in the node's statistics and its value, starting from the scales that it inherited."""
    cdef Py_ssize_t attempt
    if node.rows.n == 1 and node.rows.store.y != NULL and fit.objective.n_values == 1:
        if node.depth and not may_be_screened(node):
            return summarize_one_row(&fit.objective, node)
    for attempt in range(MAX_CENTRINGS):
        fit.source.tally(worker, fit, node, attempt == 0)
        if centre_on_mean(&fit.objective, &node.stats):
            break
    describe(worker, fit, node)
    node.stats.source_loss = node.stats.loss
    return 0


cdef inline int summarize_one_row(const Objective* objective, Node* leaf) noexcept nogil:
    """Half the nodes of a full regression tree are such leaves."""
    cdef const RowStore* store = leaf.rows.store
    cdef Py_ssize_t output, row = leaf.rows.numbers[0]
    leaf.stats.is_pure, leaf.stats.weight_scale, leaf.tree_node.impurity = True, 1, 0
    leaf.tree_node.weight = count_of(store, row) if store.weights == NULL else store.weights[row]
    leaf.stats.sums[WEIGHT] = leaf.tree_node.weight
    value_of(leaf.tree_node)[0] = store.y[row * objective.n_outputs]
    for output in range(1, objective.n_outputs):
        value_of(leaf.tree_node)[output] = store.y[row * objective.n_outputs + output]
    return 0


cdef int summarize_rest(
    Worker* worker, const Fit* fit, Node* node, const Node* parent, const Node* sibling
) except -1 nogil:
    """Summarize the larger child: where that is precise, as its parent less its sibling."""
    cdef const Objective* objective = &fit.objective
    cdef Statistics* stats = &node.stats
    cdef double[SHORT_WIDTH] taken
    cdef Py_ssize_t k
    if node.rows.store.weights != NULL or not objective.criterion.needs_only_sums:
        return summarize(worker, fit, node)
    if objective.criterion.classifies:
        for k in range(objective.width):
            stats.sums[k] = parent.stats.sums[k] - sibling.stats.sums[k]
        stats.centre[0] = 0
        return describe(worker, fit, node)
    if node.rows.n < MIN_ROWS_TO_SUBTRACT or not has_short_sums(objective):
        return summarize(worker, fit, node)
    if sibling.stats.scale != stats.scale or (sibling.rows.n == 1 and not may_be_screened(sibling)):
        return summarize(worker, fit, node)
    assign(objective, taken, sibling.stats.sums)
    move_centre(taken, 0, parent.stats.centre[0] - sibling.stats.centre[0])
    for k in range(SHORT_WIDTH):
        stats.sums[k] = parent.stats.sums[k] - taken[k]
    stats.centre[0], stats.source_loss = parent.stats.centre[0], parent.stats.source_loss
    stats.low[0], stats.high[0] = parent.stats.low[0], parent.stats.high[0]
    centre_on_mean(objective, stats)
    if stats.source_loss > 8 * stats.sums[SQUARED]:  # too much has cancelled
        return summarize(worker, fit, node)
    return describe(worker, fit, node)


cdef inline int describe(Worker* worker, const Fit* fit, Node* node) except -1 nogil:
    cdef const Objective* objective = &fit.objective
    cdef Statistics* stats = &node.stats
    objective.criterion.describe(worker, objective, stats, &node.rows, value_of(node.tree_node))
    cdef double impurity = stats.loss / (stats.sums[WEIGHT] * objective.n_outputs)
    node.tree_node.weight, node.tree_node.impurity = stats.sums[WEIGHT], impurity
    if stats.scale != 1 or stats.weight_scale != 1:
        node.tree_node.weight /= stats.weight_scale
        node.tree_node.impurity = ldexp(
            impurity, -objective.criterion.unit_power * ilogb(stats.scale)
        )
    return 0


cdef inline bint is_near_one(double size, double scale) noexcept nogil:
    """Whether, so scaled, products of a few such numbers are sure to stay in range."""
    return size == 0 or 1e-30 < size * scale < 1e30


cdef inline double scale_for(double size) noexcept nogil:
    return ldexp(1, min(1020, max(-1020, -ilogb(size))))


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
    """Return False if the sums were too imprecise to keep, and must be taken again."""
    if objective.n_outputs == 1:  # spelled out, so that the compiler drops the loops
        return centre_outputs(objective, stats, 1)
    return centre_outputs(objective, stats, objective.n_outputs)


cdef inline bint centre_outputs(
    const Objective* objective, Statistics* stats, Py_ssize_t n_outputs
) noexcept nogil:
    cdef double mean, squared = stats.sums[SQUARED]
    cdef Py_ssize_t output
    cdef bint is_rescaled = not is_near_one(stats.heaviest, stats.weight_scale)
    if is_rescaled:
        stats.weight_scale = scale_for(stats.heaviest)
    if objective.criterion.classifies:
        return not is_rescaled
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
    return squared <= 16 * stats.sums[SQUARED]


cdef inline int loss_exponent(const Fit* fit, double scale, double weight_scale) noexcept nogil:
    """The power of two by which these scales multiply a loss."""
    return fit.objective.criterion.unit_power * ilogb(scale) + ilogb(weight_scale)


cdef double in_root_units(const Fit* fit, const Node* node, double loss) noexcept nogil:
    """A loss of the node, under the root's scales."""
    if node.stats.scale == fit.root.scale and node.stats.weight_scale == fit.root.weight_scale:
        return loss
    return ldexp(
        loss,
        loss_exponent(fit, fit.root.scale, fit.root.weight_scale)
        - loss_exponent(fit, node.stats.scale, node.stats.weight_scale),
    )


cdef double as_impurity_decrease(const Fit* fit, const Node* node, double loss) noexcept nogil:
    """A loss of the node, per output and per unit of the root's weight."""
    cdef int exponent = loss_exponent(fit, node.stats.scale, node.stats.weight_scale)
    return ldexp(
        loss / (fit.root.weight * fit.objective.n_outputs), ilogb(fit.root.weight_scale) - exponent
    )
