from cartcore._nodes cimport Problem, Record


cdef tuple flatten(
    const Problem* problem, const Record* root, Py_ssize_t n_nodes, Py_ssize_t n_levels
)
