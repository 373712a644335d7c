"""A criterion's table of functions: checked, listed by name, and applied to one fit's targets."""

CRITERIA = {}


cdef class Definition:
    """`check_targets(y)`, if not None, refuses training targets that the loss cannot take."""

    @property
    def classifies(self):
        return self.criterion.classifies

    @property
    def unit_power(self):
        return self.criterion.unit_power

    @property
    def has_histograms(self):
        return self.criterion.cells != NO_CELLS

    @property
    def needs_only_sums(self):
        return self.criterion.needs_only_sums


cdef Definition define(tuple names, Criterion table, check_targets):
    """Offer the criterion under these names, unless its table is incomplete or at odds."""
    cdef bint is_additive = table.cost != NULL
    needs = {
        "describe": table.describe != NULL,
        "row_loss": table.row_loss != NULL or table.classifies,
        "unit_power": table.unit_power != POWER_NOT_SET,
        "cost, or else predict_levels and describe_subsets": (
            is_additive or (table.predict_levels != NULL and table.describe_subsets != NULL)
        ),
        "cost and no merge, or else NO_CELLS": (
            table.cells == NO_CELLS or (is_additive and table.merge == NULL)
        ),
        "write_squares, since it is quadratic": (
            table.write_squares != NULL or not table.is_quadratic
        ),
    }
    if not all(needs.values()):
        raise TypeError(f"criterion {names} needs {[need for need in needs if not needs[need]]}")
    cdef Definition definition = Definition()
    definition.criterion = table
    definition.check_targets = check_targets
    CRITERIA.update(dict.fromkeys(names, definition))
    return definition


cdef void open_objective(Objective* objective, const RowStore* store) noexcept nogil:
    cdef const Criterion* criterion = &objective.criterion
    cdef bint has_one_output = objective.n_outputs == 1
    criterion.lay_out(objective)
    objective.has_whole_weights = store.weights == NULL and objective.class_factors == NULL
    objective.has_short_sums = objective.width == SHORT_WIDTH and criterion.merge == NULL
    objective.is_additive = criterion.cost != NULL
    objective.has_exact_sums = criterion.cells == CLASS_COUNTS and objective.has_whole_weights
    objective.is_countable = has_one_output and (criterion.classifies or criterion.is_quadratic)
    objective.cells = criterion.cells
    if criterion.cells == CLASS_COUNTS and store.weights != NULL:
        objective.cells = CLASS_WEIGHTS
    elif criterion.cells == NUMBER_SUMS and has_one_output and objective.has_whole_weights:
        objective.cells = PACKED_SUMS
    if not (criterion.classifies or criterion.is_quadratic):
        objective.time_to_scan = 4  # a logarithm, or worse, for each cut
    elif has_one_output:
        objective.time_to_scan = 1 if objective.has_short_sums else 1.5
    else:
        objective.time_to_scan = 2 + objective.width / 8.0
