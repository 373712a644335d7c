from cartcore._core.node cimport TreeNode
from cartcore._core.pool cimport Worker
from cartcore._search.fit cimport Fit


cdef dict flatten(
    Worker* worker, const Fit* fit, const TreeNode* root, Py_ssize_t n, Py_ssize_t n_levels
)
