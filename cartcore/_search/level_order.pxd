from cartcore._core.node cimport Entry
from cartcore._criteria.criterion cimport CLASSES, Levels, Objective, Search


cdef enum:  # orderings of a feature's levels
    BY_MEAN = 1  # or by the share of the rarer of two classes
    BY_PRINCIPAL_COMPONENT = 2
    BY_PREDICTION = 3  # of a criterion that is not additive
    BY_AXIS = 4  # BY_AXIS + k: by output k, or by the class that comes k-th by weight
    MAX_AXES = 4


cdef const Entry* order_levels(
    const Search* search, const Levels* levels, Py_ssize_t ordering
) except NULL nogil


cdef inline Py_ssize_t count_axes(const Objective* objective) noexcept nogil:
    return objective.width - CLASSES if objective.criterion.classifies else objective.n_outputs
