"""A dataset, its targets and a criterion, as the Fit struct that the searches read."""

from libc.stdint cimport uint64_t

from cartcore._core.arena cimport address_of, borrow, take
from cartcore._core.node cimport count_words
from cartcore._criteria.criterion cimport CLASSES, Definition, open_objective


cdef class RowSourceHolder:
    """A subclass fills in `source`, and the number of rows that have weight."""


cdef class FitHolder:
    cdef void* keep(self, size_t size) except NULL:
        return take(&self.pool.queue.workers.kept, size)

    cdef int describe_fit(
        self, Dataset dataset, data, weighting, criterion, ThreadPool pool
    ) except -1:
        """`limits.max_features` and `objective.regressors` must be set by now, if they matter."""
        self.pool, self.owners = pool, [dataset, data, weighting]
        pool.rewind()
        cdef Objective* objective = &self.fit.objective
        cdef RowStore* store = &self.store
        self.fit.dataset = &dataset.view
        store.n, objective.n_outputs = data.y.shape
        if store.n != dataset.view.n_rows:
            raise ValueError("X and y differ in length")
        store.counts = <int32_t*>address_of(weighting.counts)
        store.weights = <double*>address_of(weighting.weights)
        store.repeats = <int32_t*>address_of(weighting.repeats)
        store.bins, store.ranks = dataset.view.bins, dataset.view.ranks
        store.slices, store.slice_ranges = dataset.view.slices, dataset.view.slice_ranges
        store.slice_bits, store.origin = dataset.view.slice_bits, dataset.view.origin

        objective.criterion = (<Definition?>criterion).criterion
        objective.class_factors = <double*>address_of(weighting.class_factors)
        cdef Py_ssize_t* starts
        cdef Py_ssize_t i
        if objective.criterion.classifies:
            store.labels = <int32_t*>address_of(data.y)
            starts = <Py_ssize_t*>self.keep((objective.n_outputs + 1) * sizeof(Py_ssize_t))
            objective.class_starts, starts[0] = starts, CLASSES
            for i in range(objective.n_outputs):
                starts[i + 1] = starts[i] + data.n_classes[i]
        else:
            store.y = <double*>address_of(data.y)
        open_objective(objective, store)

        cdef size_t node_size = sizeof(Node) + count_doubles(objective) * sizeof(double)
        if has_feature_sets(&self.fit):
            node_size += count_words(dataset.view.n_features) * sizeof(uint64_t)
        for i in range(pool.size):
            pool.queue.workers[i].nodes.item_size = node_size
        return 0


cdef inline Py_ssize_t count_doubles(const Objective* objective) noexcept nogil:
    """Of a node's statistics."""
    return 3 * objective.n_outputs + objective.width


cdef Node* new_node(Worker* worker, const Fit* fit, TreeNode* tree_node) except NULL nogil:
    """Its arrays follow it in memory."""
    cdef Node* node = <Node*>borrow(&worker.nodes, &worker.kept)
    cdef Py_ssize_t n_outputs = fit.objective.n_outputs
    node.is_by_rows, node.slice_bits = False, 0
    node.tree_node, node.histogram, node.presorted.entries = tree_node, NULL, NULL
    node.stats.centre, node.stats.workspace = <double*>(node + 1), NULL
    node.stats.low = node.stats.centre + n_outputs
    node.stats.high = node.stats.low + n_outputs
    node.stats.sums = node.stats.high + n_outputs
    node.varying.bits = <uint64_t*>(node.stats.centre + count_doubles(&fit.objective))
    return node
