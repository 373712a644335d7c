from cartcore._core.node cimport Node
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit


cdef int summarize(Worker* worker, const Fit* fit, Node* node) except -1 nogil
cdef int summarize_rest(
    Worker* worker, const Fit* fit, Node* node, const Node* parent, const Node* sibling
) except -1 nogil
cdef double in_root_units(const Fit* fit, const Node* node, double loss) noexcept nogil
cdef double as_impurity_decrease(const Fit* fit, const Node* node, double loss) noexcept nogil
