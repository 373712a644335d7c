"""Training rows and a criterion, as the Problem struct that the kernels read."""

from libc.stdint cimport int32_t

from cartcore._arena cimport address_of, take
from cartcore._nodes cimport ENTROPY, GINI, MEDIAN, POISSON, SQUARES
from cartcore._sums cimport CLASSES, LINEAR, has_classes

cdef dict FAMILIES = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARES,
    "poisson": POISSON,
    "absolute_error": MEDIAN,
}


cdef class Setting:
    cdef void* keep(self, size_t size) except NULL:
        return take(&self.crew.workers[0].kept, size)

    cdef int describe_data(self, data, str criterion, Crew crew) except -1:
        self.data, self.crew, self.columns = data, crew, Columns(data.X, data.n_levels)
        cdef Problem* p = &self.problem
        p.columns, p.n_features = self.columns.each, self.columns.count
        p.targets.n, p.n_outputs = data.y.shape
        if p.targets.n != self.columns.n_rows:
            raise ValueError("X and y differ in length")
        if data.weights is not None:
            p.targets.weights = <const double*>address_of(data.weights)
        p.family = FAMILIES[criterion]

        cdef Py_ssize_t i
        cdef Py_ssize_t* class_start
        if has_classes(p):
            p.targets.labels = <const int32_t*>address_of(data.y)
            class_start = <Py_ssize_t*>self.keep((p.n_outputs + 1) * sizeof(Py_ssize_t))
            p.class_start, class_start[0] = class_start, CLASSES
            for i in range(p.n_outputs):
                class_start[i + 1] = class_start[i] + data.n_classes[i]
            p.width, p.values_per_output = class_start[p.n_outputs], max(data.n_classes)
        else:
            p.targets.y = <const double*>address_of(data.y)
            p.width, p.values_per_output = LINEAR + p.n_outputs * (1 + (p.family == POISSON)), 1

        cdef int32_t* features = <int32_t*>self.keep(p.n_features * sizeof(int32_t))
        for i in range(p.n_features):
            features[i] = i
        p.all_features = features
        return 0
