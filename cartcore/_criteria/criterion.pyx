"""A criterion's table of functions, checked and wrapped for Python."""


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
        return self.criterion.has_histograms

    @property
    def needs_only_sums(self):
        return self.criterion.needs_only_sums


cdef Definition define(str name, Criterion criterion, check_targets):
    """Refuse a table in which a needed function is NULL. The table must set every field."""
    has = {
        "lay_out": criterion.lay_out != NULL,
        "add_rows": criterion.add_rows != NULL,
        "merge": criterion.merge != NULL,
        "cost": criterion.cost != NULL or not criterion.is_additive,
        "upper_bound": criterion.upper_bound != NULL or not criterion.is_additive,
        "mean_along": criterion.mean_along != NULL,
        "scatter": criterion.scatter != NULL or criterion.write_pulls != NULL,
        "describe": criterion.describe != NULL,
        "prepare_scan": criterion.prepare_scan != NULL,
        "score_cuts": criterion.score_cuts != NULL,
        "row_loss": criterion.row_loss != NULL or criterion.classifies,
    }
    if not all(has.values()):
        raise TypeError(f"criterion {name!r} lacks {[field for field in has if not has[field]]}")
    cdef Definition definition = Definition()
    definition.criterion = criterion
    definition.check_targets = check_targets
    return definition


cdef void add_sums(
    const Objective* objective, double* sums, const double* a, const double* b
) noexcept nogil:
    """The `merge` of every criterion whose sums are plain sums."""
    cdef Py_ssize_t k
    for k in range(objective.width):
        sums[k] = a[k] + b[k]
