"""Orderings of a categorical feature's levels, whose cuts are tried as subsets."""

from libc.math cimport rint, sqrt

from cartcore._core.arena cimport take_doubles
from cartcore._core.best_split cimport is_heavier
from cartcore._core.pool cimport count_work
from cartcore._core.sort cimport sort_values
from cartcore._criteria.criterion cimport SQUARED, WEIGHT


cdef enum:
    POWER_ITERATIONS = 12


cdef const Entry* order_levels(
    const Search* search, const Levels* levels, Py_ssize_t ordering
) except NULL nogil:
    """The levels by their deviation along one direction, rounded so that equal means tie."""
    cdef const Objective* objective = search.objective
    cdef const double* totals = search.stats.sums
    cdef Py_ssize_t level, axis, n = levels.n
    cdef double* keys = take_doubles(&search.worker.scratch, n)
    cdef double spread = totals[WEIGHT] if objective.criterion.classifies else totals[SQUARED]
    if objective.criterion.is_additive and not objective.criterion.has_histograms:
        spread = search.stats.loss  # a model tree's sums are moments, without SQUARED
    if ordering == BY_PREDICTION:
        search.predict_levels(search, levels, keys)
        sort_values(search.worker, keys, NULL, n, <Entry*>keys)
        return <Entry*>keys
    if ordering == BY_PRINCIPAL_COMPONENT:
        project_on_principal_component(search, levels, keys)
    else:
        axis = 0 if ordering == BY_MEAN else ordering - BY_AXIS
        if objective.criterion.classifies:  # of two classes the rarer, whose share is more precise
            axis = class_by_weight(search, 1 if ordering == BY_MEAN else axis)
            spread = totals[CLASSES + axis]
        for level in range(n):
            keys[level] = deviation(search, levels, level, axis)
    cdef double steps = 2.0 ** 42 * sqrt(totals[WEIGHT] / spread) if spread > 0 else 0
    for level in range(n):
        keys[level] = rint(keys[level] * steps)
    sort_values(search.worker, keys, NULL, n, <Entry*>keys)
    return <Entry*>keys


cdef inline double deviation(
    const Search* search, const Levels* levels, Py_ssize_t level, Py_ssize_t axis
) noexcept nogil:
    """A level's mean, or its share of one class, less the node's."""
    cdef const Objective* objective = search.objective
    return (
        objective.criterion.mean_along(levels.sums + level * objective.width, axis)
        - objective.criterion.mean_along(search.stats.sums, axis)
    )


cdef Py_ssize_t class_by_weight(const Search* search, Py_ssize_t place) noexcept nogil:
    """The class that comes in this place by weight, from 0; the lower class on a tie."""
    cdef const double* weights = search.stats.sums + CLASSES
    cdef Py_ssize_t[MAX_AXES] ranked
    cdef Py_ssize_t i, j, k
    cdef bint is_taken
    for i in range(place + 1):
        ranked[i] = -1
        for k in range(count_axes(search.objective)):
            is_taken = False
            for j in range(i):
                is_taken |= ranked[j] == k
            if not is_taken and (ranked[i] < 0 or is_heavier(weights[k], weights[ranked[i]])):
                ranked[i] = k
    return ranked[place]


cdef int project_on_principal_component(
    const Search* search, const Levels* levels, double* keys
) except -1 nogil:
    """Along the direction in which the levels' means differ most, found by power iteration."""
    cdef Py_ssize_t level, axis, _iteration, n_axes = count_axes(search.objective)
    cdef double* direction = take_doubles(&search.worker.scratch, n_axes)
    cdef double* deviations = take_doubles(&search.worker.scratch, levels.n * n_axes)
    cdef double length, pull
    for axis in range(n_axes):
        direction[axis] = sqrt(axis + 1.0)  # unequal, so that symmetric data cannot cancel it
    for level in range(levels.n):
        for axis in range(n_axes):
            deviations[level * n_axes + axis] = deviation(search, levels, level, axis)
        count_work(search.worker, n_axes)
    for _iteration in range(POWER_ITERATIONS):
        count_work(search.worker, levels.n * n_axes)
        length = 0
        for axis in range(n_axes):
            length += direction[axis] * direction[axis]
        for level in range(levels.n):
            keys[level] = 0
            for axis in range(n_axes):
                keys[level] += deviations[level * n_axes + axis] * direction[axis]
            keys[level] = keys[level] / sqrt(length) if length > 0 else 0
        for axis in range(n_axes):
            direction[axis] = 0
        for level in range(levels.n):
            pull = levels.sums[level * search.objective.width + WEIGHT] * keys[level]
            for axis in range(n_axes):
                direction[axis] += pull * deviations[level * n_axes + axis]
    return 0
