from cartcore._core.node cimport TreeNode
from cartcore._search.fit cimport Fit


cdef dict flatten(const Fit* fit, const TreeNode* root, Py_ssize_t n_nodes, Py_ssize_t n_levels)
