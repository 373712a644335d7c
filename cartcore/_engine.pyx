"""The kernels' face to Python: one fit's rows, and the steps that the builder may take on them."""

from libc.math cimport INFINITY, ceil, log2
from libc.stdint cimport INT32_MAX, int8_t, int32_t
from libc.string cimport memcpy

from cartcore._arena cimport Arena, address_of, take, take_doubles
from cartcore._buckets cimport code_values, draw_maps, find_lossless, number_buckets
from cartcore._columns cimport Columns
from cartcore._contest cimport Contest, open_contest, tolerance
from cartcore._flatten cimport flatten
from cartcore._growth cimport (
    choose_split,
    divide,
    grow_best_first,
    grow_depth_first,
    is_splittable,
    new_node,
    node_size,
)
from cartcore._linear cimport COEFFICIENTS
from cartcore._lists cimport ready_lists, search_lists, threshold_in_list
from cartcore._maps cimport Map
from cartcore._moments cimport MAX_VARIABLES, moments_width
from cartcore._nodes cimport (
    ENTROPY,
    GINI,
    MEDIAN,
    MODEL,
    POISSON,
    SQUARES,
    Buckets,
    Node,
    Problem,
    Record,
    record_size,
)
from cartcore._screen cimport is_worth_screening
from cartcore._summary cimport as_impurity, summarize
from cartcore._sums cimport CLASSES, LINEAR, WEIGHT, has_classes
from cartcore._tables cimport table_size
from cartcore._workers cimport Crew, Worker

import numpy as np

cdef enum:
    MIN_SCREENED_ROWS = 1000  # below this, drawing the buckets costs more than they can save
    MAX_XLOGX = 1 << 20

cdef dict FAMILIES = {
    "gini": GINI,
    "entropy": ENTROPY,
    "log_loss": ENTROPY,
    "squared_error": SQUARES,
    "poisson": POISSON,
    "absolute_error": MEDIAN,
}


cdef class Leaf:
    """A leaf that may still be split. Splitting or growing it uses it up."""

    cdef Node* node
    cdef readonly Py_ssize_t n_rows


cdef Leaf leaf_of(Node* node):
    cdef Leaf leaf = Leaf.__new__(Leaf)
    leaf.node, leaf.n_rows = node, node.n
    return leaf


cdef class Engine:
    cdef Problem problem
    cdef Buckets buckets
    cdef Record* root_record
    cdef Node* root_node
    cdef Crew crew
    cdef Columns columns
    cdef tuple inputs  # the problem points into their arrays
    cdef readonly Leaf root  # None if the root is all there is

    def __init__(self, data, rules, Crew crew):
        self.inputs, self.crew = (data, rules), crew
        self.columns = Columns(data.X, data.n_levels)
        self.describe_data(data, rules.criterion)
        self.describe_rules(rules)
        if rules.terms is not None:
            self.describe_terms(rules.terms)
        cdef Py_ssize_t member
        for member in range(crew.size):
            crew.workers[member].nodes.item_size = node_size(&self.problem)
        self.plant(rules.seed)

    cdef void* keep(self, size_t size) except NULL:
        return take(&self.crew.workers[0].kept, size)

    cdef int describe_data(self, data, str criterion) except -1:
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
            p.class_start = class_start = <Py_ssize_t*>self.keep((p.n_outputs + 1) * sizeof(Py_ssize_t))
            class_start[0] = CLASSES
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
        cdef double* xlogx
        if p.family == ENTROPY and p.targets.weights == NULL:
            p.n_xlogx = min(p.targets.n + 1, MAX_XLOGX)
            p.xlogx = xlogx = <double*>self.keep(p.n_xlogx * sizeof(double))
            for i in range(p.n_xlogx):
                xlogx[i] = i * log2(max(i, 1))
        return 0

    cdef int describe_rules(self, rules) except -1:
        cdef Problem* p = &self.problem
        p.max_depth = limit(rules.max_depth)
        p.max_features = limit(rules.max_features)
        p.min_leaf = limit(rules.min_samples_leaf)
        p.min_weight_fraction = rules.min_weight_fraction_leaf
        if p.targets.weights == NULL:  # then weight is a count of rows
            p.min_leaf = max(p.min_leaf, <Py_ssize_t>ceil(p.min_weight_fraction * (1 - tolerance()) * p.targets.n))
            p.min_weight_fraction = 0
        p.min_split = max(limit(rules.min_samples_split), 2 * p.min_leaf)
        p.min_decrease = rules.min_impurity_decrease
        p.random_cuts, p.one_vs_rest = rules.random_cuts, rules.one_vs_rest
        cdef int8_t* signs
        cdef Py_ssize_t j
        if any(rules.monotonic):
            p.monotonic = signs = <int8_t*>self.keep(p.n_features)
            for j in range(p.n_features):
                signs[j] = rules.monotonic[j]
        return 0

    cdef int describe_terms(self, terms) except -1:
        cdef Problem* p = &self.problem
        p.family, p.n_terms = MODEL, len(terms.features)
        if p.n_terms + 2 > MAX_VARIABLES:
            raise ValueError("too many terms")
        p.terms = <const int32_t*>address_of(terms.features)
        p.fill = <const double*>address_of(terms.fill)
        p.penalties = <const double*>address_of(terms.penalties)
        p.width, p.values_per_output = moments_width(p.n_terms + 1), COEFFICIENTS + p.n_terms
        return 0

    cdef int plant(self, seed) except -1:
        cdef Problem* p = &self.problem
        cdef Worker* worker = &self.crew.workers[0]
        self.root_record = <Record*>self.keep(record_size(p))
        cdef Node* root = new_node(worker, p, self.root_record)
        root.targets, root.rows = &p.targets, <int32_t*>self.keep(p.targets.n * sizeof(int32_t))
        root.features, root.n_features = p.all_features, p.n_features
        root.place, root.depth, root.seed = 0, 0, seed
        root.scale, root.weight_scale, root.lower, root.upper = 1, 1, -INFINITY, INFINITY
        cdef Py_ssize_t row, n = 0
        with nogil:
            for row in range(p.targets.n):
                root.rows[n] = row
                n += p.targets.weights == NULL or p.targets.weights[row] > 0
            root.n = n
            summarize(worker, p, root)
        p.root_loss, p.root_weight = root.loss, root.sums[WEIGHT]
        p.root_scale, p.root_weight_scale = root.scale, root.weight_scale
        p.planned_depth = min(p.max_depth, <Py_ssize_t>log2(n) + 1)
        self.root_node = root
        if is_splittable(p, root):
            self.root = leaf_of(root)
        return 0

    @property
    def planned_progress(self):
        """What the crew's progress will have come to when the tree is grown."""
        return self.root_record.n_rows * self.problem.planned_depth

    def prepare_screen(self, bint always, Py_ssize_t max_sorted_rows):
        """Bucket the values, if the criterion has bounds and the root would gain by them."""
        cdef Problem* p = &self.problem
        cdef Node* root = self.root_node
        if p.family in (MEDIAN, MODEL) or p.random_cuts:
            return
        if root.n < MIN_SCREENED_ROWS and not always:
            return
        cdef Worker* worker = self.leader()
        cdef Arena mark = worker.scratch
        cdef const Map* maps
        p.always_screen, p.max_sorted_rows = always, max_sorted_rows
        with nogil:
            maps = draw_maps(worker, p, root)
            number_buckets(worker, p, maps, &self.buckets)
            p.buckets = &self.buckets
            if is_worth_screening(p, root):
                code_values(worker, p, maps, &self.buckets)
                find_lossless(p, &self.buckets)
            else:
                p.buckets = NULL
        worker.scratch = mark
        cdef Py_ssize_t member
        for member in range(0 if p.buckets == NULL else self.crew.size):
            worker = &self.crew.workers[member]
            worker.tables.item_size = table_size(p)
            worker.screening_order = <int32_t*>take(&worker.kept, p.n_features * sizeof(int32_t))
            memcpy(worker.screening_order, p.all_features, p.n_features * sizeof(int32_t))

    cdef Worker* leader(self):
        """The calling thread's worker, with the whole team at its call."""
        self.crew.workers[0].team_size = self.crew.size
        return &self.crew.workers[0]

    cdef Worker* loner(self, Py_ssize_t member):
        self.crew.workers[member].team_size = 1
        return &self.crew.workers[member]

    def split(self, Leaf leaf, member=None):
        """Split once, on one member's thread or with the whole team; return what may be split next."""
        cdef Worker* worker = self.leader() if member is None else self.loner(member)
        cdef Node* children[2]
        cdef Py_ssize_t n = 0
        with nogil:
            if choose_split(worker, &self.problem, leaf.node):
                n = divide(worker, &self.problem, leaf.node, children)
        return [leaf_of(children[i]) for i in range(n)]

    def grow(self, Leaf leaf, Py_ssize_t member):
        """Grow the leaf's whole subtree on one member's thread."""
        cdef Worker* worker = self.loner(member)
        with nogil:
            grow_depth_first(worker, &self.problem, leaf.node)

    def grow_best_first(self, Py_ssize_t max_leaves):
        cdef Worker* worker = self.leader()
        with nogil:
            grow_best_first(worker, &self.problem, self.root_node, max_leaves)

    def arrays(self):
        """The tree so far, in the order of Tree's fields."""
        cdef Py_ssize_t member, n_nodes = 0, n_levels = 0
        for member in range(self.crew.size):
            n_nodes += self.crew.workers[member].n_nodes
            n_levels += self.crew.workers[member].n_listed_levels
        return flatten(&self.problem, self.root_record, n_nodes, n_levels)

    def profile(self):
        """The threshold and loss of every cut of the root along feature 0."""
        cdef Problem* p = &self.problem
        cdef Worker* worker = self.leader()
        cdef Node* root = self.root_node
        cdef Contest contest
        gains, thresholds = np.full(root.n, -np.inf), np.empty(root.n)
        cdef double* threshold = <double*>address_of(thresholds)
        cdef double* loss = <double*>address_of(gains)
        cdef Py_ssize_t position, n = 0
        with nogil:
            ready_lists(worker, p, root)
            open_contest(&contest, &worker.scratch, root.loss, True)
            contest.profile = loss
            search_lists(worker, &contest, p, root, p.all_features, 1)
            for position in range(1, root.n):
                if loss[position] >= 0:
                    threshold[n] = threshold_in_list(p, root, 0, position)
                    loss[n] = as_impurity(p, root.scale, max(root.loss - loss[position], 0.0), root.weight_scale)
                    n += 1
        return thresholds[:n], gains[:n]


cdef Py_ssize_t limit(value) except -1:
    return INT32_MAX if value is None or value > INT32_MAX else value
