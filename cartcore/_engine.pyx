"""The kernels' face to Python: one fit's rows, and the steps that the builder may take on them."""

from cpython.object cimport PyObject
from libc.math cimport INFINITY, ceil, log2
from libc.stdint cimport INT32_MAX, int8_t, int32_t
from libc.string cimport memcpy

from cartcore._arena cimport Arena, address_of, take
from cartcore._buckets cimport MAX_SAMPLE, code_values, draw_maps, find_lossless, number_buckets
from cartcore._contest cimport Contest, open_contest, tolerance
from cartcore._flatten cimport flatten
from cartcore._growth cimport (
    choose_split,
    divide,
    drop_table,
    grow_best_first,
    grow_depth_first,
    is_splittable,
    new_node,
    node_size,
)
from cartcore._linear cimport COEFFICIENTS
from cartcore._lists cimport ready_lists, search_lists, threshold_in_list
from cartcore._maps cimport Map, most_cells
from cartcore._moments cimport MAX_VARIABLES, moments_width
from cartcore._nodes cimport ENTROPY, MEDIAN, MODEL, Node, Problem, Record, record_size
from cartcore._remote cimport view
from cartcore._screen cimport is_worth_screening
from cartcore._setting cimport Setting
from cartcore._summary cimport as_impurity, in_root_units, summarize
from cartcore._sums cimport WEIGHT
from cartcore._tables cimport table_size
from cartcore._workers cimport Crew, Worker

import numpy as np

SAMPLE_ROWS = MAX_SAMPLE

cdef enum:
    MIN_SCREENED_ROWS = 1000  # below this, drawing the buckets costs more than they can save
    MAX_XLOGX = 1 << 20


cdef class Leaf:
    """A leaf that may still be split. Splitting or growing it uses it up."""

    cdef Node* node
    cdef readonly Py_ssize_t n_rows
    cdef readonly Py_ssize_t depth
    cdef readonly Py_ssize_t place  # how many rows lie in the leaves to its left

    def __lt__(self, Leaf other):
        """The larger leaf goes first, so that the threads finish together."""
        return self.n_rows > other.n_rows


cdef Leaf leaf_of(Node* node):
    cdef Leaf leaf = Leaf.__new__(Leaf)
    leaf.node, leaf.n_rows, leaf.depth, leaf.place = node, node.n, node.depth, node.place
    return leaf


cdef class Engine(Setting):
    cdef Record* root_record
    cdef Node* root_node
    cdef object rules  # the problem points into their arrays
    cdef readonly Leaf root  # None if the root is all there is

    def __init__(self, data, rules, Crew crew):
        self.describe_data(data, rules.criterion, crew)
        cdef Py_ssize_t n_rows = self.problem.targets.n
        if data.remote is not None:
            self.problem.remote, n_rows = <PyObject*>data.remote, data.remote.n_rows
        self.tabulate_xlogx(n_rows)
        self.describe_rules(rules, n_rows)
        if rules.terms is not None:
            self.describe_terms(rules.terms)
        cdef Py_ssize_t member
        for member in range(crew.size):
            crew.workers[member].nodes.item_size = node_size(&self.problem)
        self.plant(rules.seed, n_rows)

    cdef int tabulate_xlogx(self, Py_ssize_t n_rows) except -1:
        cdef Problem* p = &self.problem
        cdef double* xlogx
        cdef Py_ssize_t i
        if p.family == ENTROPY and p.targets.weights == NULL:
            p.n_xlogx = min(n_rows + 1, MAX_XLOGX)
            p.xlogx = xlogx = <double*>self.keep(p.n_xlogx * sizeof(double))
            for i in range(p.n_xlogx):
                xlogx[i] = i * log2(max(i, 1))
        return 0

    cdef int describe_rules(self, rules, Py_ssize_t n_rows) except -1:
        self.rules = rules
        cdef Problem* p = &self.problem
        p.max_depth = limit(rules.max_depth)
        p.max_features = limit(rules.max_features)
        p.min_leaf = limit(rules.min_samples_leaf)
        p.min_weight_fraction = rules.min_weight_fraction_leaf
        if p.targets.weights == NULL:  # then weight is a count of rows
            p.min_leaf = max(
                p.min_leaf, <Py_ssize_t>ceil(p.min_weight_fraction * (1 - tolerance()) * n_rows)
            )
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

    cdef int plant(self, seed, Py_ssize_t n_rows) except -1:
        cdef Problem* p = &self.problem
        cdef Worker* worker = &self.crew.workers[0]
        self.root_record = <Record*>self.keep(record_size(p))
        cdef Node* root = new_node(worker, p, self.root_record)
        cdef int32_t* rows = <int32_t*>self.keep(p.targets.n * sizeof(int32_t))
        root.targets, root.features, root.n_features = &p.targets, p.all_features, p.n_features
        root.place, root.depth, root.seed = 0, 0, seed
        root.scale, root.weight_scale, root.lower, root.upper = 1, 1, -INFINITY, INFINITY
        cdef Py_ssize_t row, n = 0
        with nogil:
            if p.remote != NULL:
                root.rows, n = NULL, n_rows
            else:
                root.rows = rows
                for row in range(n_rows):
                    rows[n] = row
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

    @property
    def table_bytes(self):
        """The size of one node's sums per bucket, once the screen is prepared."""
        return self.crew.workers[0].tables.item_size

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
            if not is_worth_screening(p, root):
                p.buckets = NULL
            elif p.remote == NULL:
                code_values(worker, p, maps, &self.buckets)
                root.codes = self.buckets.codes
        if p.remote != NULL:
            self.code_remote_values(maps)
        if p.buckets != NULL:
            find_lossless(p, &self.buckets)
        worker.scratch = mark
        cdef Py_ssize_t member
        for member in range(0 if p.buckets == NULL else self.crew.size):
            worker = &self.crew.workers[member]
            worker.tables.item_size = table_size(p)
            worker.screening_order = <int32_t*>take(&worker.kept, p.n_features * sizeof(int32_t))
            memcpy(worker.screening_order, p.all_features, p.n_features * sizeof(int32_t))

    cdef int code_remote_values(self, const Map* maps) except -1:
        """Each map travels as its own bytes, then those of its cells."""
        cdef Problem* p = &self.problem
        cdef Py_ssize_t size = self.buckets.start[p.n_features] * sizeof(double)
        packed = [
            (<char*>&maps[j])[:sizeof(Map)] + (<char*>maps[j].buckets)[:most_cells(p.targets.n)]
            for j in range(p.n_features)
        ]
        low, high = view(self.buckets.low, size, float), view(self.buckets.high, size, float)
        low[:], high[:] = self.data.remote.code(packed)
        return 0

    cdef Worker* leader(self):
        """The calling thread's worker, with the whole team at its call."""
        self.crew.workers[0].team_size = self.crew.size
        return &self.crew.workers[0]

    cdef Worker* loner(self, Py_ssize_t member):
        self.crew.workers[member].team_size = 1
        return &self.crew.workers[member]

    def split(self, Leaf leaf, member=None):
        """Split once, on one member's thread or with the whole team; list what may split next."""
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

    def set_aside(self, Leaf leaf):
        """Leave a leaf to be grown elsewhere. Return its shares of the root's weight and loss."""
        cdef Problem* p = &self.problem
        cdef Node* node = leaf.node
        drop_table(&self.crew.workers[0], node)
        return (
            node.sums[WEIGHT] * (p.root_weight_scale / node.weight_scale) / p.root_weight,
            in_root_units(p, node, node.loss) / p.root_loss if p.root_loss > 0 else 0.0,
        )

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
                    loss[n] = as_impurity(
                        p, root.scale, max(root.loss - loss[position], 0.0), root.weight_scale
                    )
                    n += 1
        return thresholds[:n], gains[:n]


cdef Py_ssize_t limit(value) except -1:
    return INT32_MAX if value is None or value > INT32_MAX else value
