# The criteria as the scan uses them: running statistics of the rows left of the cut.
# Each has start(), move_left() and gain_at(), chosen at compile time and inlined.
# Without weights the statistics are integers, so they are exact whatever the order of the rows.

from libc.math cimport INFINITY, log2
from libc.stdint cimport int32_t, int64_t

from cartcore._contest cimport Contest
from cartcore._median cimport Ranking
from cartcore._nodes cimport Entry, Node, Problem, Targets
from cartcore._sums cimport CLASSES, ROWS, WEIGHT, Side, deviance, is_allowed
from cartcore._workers cimport Worker


cdef enum Form:
    RUNNING_MEAN
    RUNNING_GINI
    RUNNING_ENTROPY
    SWEPT_MEAN
    SWEPT_POISSON
    SWEPT_GINI
    SWEPT_VECTOR
    SWEPT_MEDIAN
    SWEPT_SUMS

# One node's search, as one thread sees it.
cdef struct Search:
    Worker* worker
    Contest* contest
    const Problem* problem
    const Node* node
    const Targets* targets  # of the rows in the runs
    Form form
    double cost  # the node's, as this form counts it
    Py_ssize_t slot  # in the sums, of the target: y, the second of two classes, or the heaviest
    Py_ssize_t other_slot  # of the first of two classes
    double mean  # of the target, in the node's frame
    double unit  # integer steps per 1 of the running statistic
    Py_ssize_t n_classes  # present in the node; targets.coded numbers them from 0
    const int32_t* classes
    Ranking* rankings

# Some of a node's rows in one feature's order. Cut i lies between entries i and i + 1.
cdef struct Run:
    const Entry* entries
    Py_ssize_t n
    Py_ssize_t first  # the cuts to try
    Py_ssize_t stop
    const double* before  # the sums of the node's other rows, which lie left of the run...
    const double* after  # ...and right of it; NULL if there are none
    const double* shares  # from share_table()
    Py_ssize_t feature
    int64_t order  # cut i's place in the tie order is order + i

# Squared error, and Gini for two classes. If S sums the centred targets on the left,
#   gain = S^2 (1 / n_left + 1 / n_right).
cdef struct Mean:
    const int64_t* coded
    const double* shares
    int64_t total

# A side's loss is 2 pairs / rows, where pairs counts its pairs of rows of different classes.
cdef struct Gini:
    const int64_t* coded
    const double* shares
    int64_t* counts  # per class: on the left, then in all
    int64_t n_left
    int64_t n_right
    int64_t pairs_left
    int64_t pairs_right
    double loss

# A side's loss is f(rows) - the sum over classes of f(count), where f(c) = c log2 c.
cdef struct Entropy:
    const int64_t* coded
    const double* xlogx
    Py_ssize_t n_xlogx
    int64_t* counts
    int64_t n_left
    int64_t n_right
    int64_t class_terms
    double unit
    double step
    double loss

# Weights and the other criteria. Sums of floats must not be subtracted, so each side of every cut
# was described beforehand by a sweep from its own end (_sweeps.pyx).
cdef struct Swept:
    Side* left
    Side* right
    double cost

ctypedef fused Criterion:
    Mean
    Gini
    Entropy
    Swept


cdef int open_search(
    Search* search, Worker* worker, Contest* contest, const Problem* problem, const Node* node,
    const Targets* targets, const int32_t* rows, Py_ssize_t n,
) except -1 nogil
cdef const double* share_table(
    const Search* search, Py_ssize_t n_before, Py_ssize_t n
) except? NULL nogil
cdef int64_t balance(
    const Search* search, const int32_t* rows, Py_ssize_t step, Py_ssize_t n, const double* before,
    const double* after,
) noexcept nogil


cdef inline int64_t xlogx(const Entropy* c, int64_t count) noexcept nogil:
    return <int64_t>(c.unit * (c.xlogx[count] if count < c.n_xlogx else count * log2(count)))


cdef inline void start(
    Criterion* c, const Search* search, const Run* run, int64_t* counts
) noexcept nogil:
    """Put the rows before the run on the left, and all the others on the right."""
    cdef const Node* node = search.node
    cdef const double* before = run.before
    cdef int64_t left, right, n_before = 0 if before == NULL else <int64_t>before[ROWS]
    cdef Py_ssize_t k
    if Criterion is Mean:
        c.coded, c.shares, c.total = search.targets.coded, run.shares, 0
        if before != NULL and search.targets.labels != NULL:
            c.total = (
                <int64_t>before[search.slot] * node.n - n_before * <int64_t>node.sums[search.slot]
            )
        elif before != NULL:
            c.total = balance(search, &run.entries.row, 2, run.n, before, run.after)
    elif Criterion is Gini or Criterion is Entropy:
        c.coded, c.counts, c.loss = search.targets.coded, counts, node.loss
        if Criterion is Gini:
            c.shares, c.pairs_left, c.pairs_right = run.shares, 0, 0
        else:
            c.xlogx, c.n_xlogx = search.problem.xlogx, search.problem.n_xlogx
            c.unit, c.step, c.class_terms = search.unit, 1 / search.unit, 0
        c.n_left = c.n_right = 0
        for k in range(search.n_classes):
            left = 0 if before == NULL else <int64_t>before[CLASSES + search.classes[k]]
            right = <int64_t>node.sums[CLASSES + search.classes[k]] - left
            counts[2 * k], counts[2 * k + 1] = left, left + right
            if Criterion is Gini:
                c.pairs_left += left * c.n_left
                c.pairs_right += right * c.n_right
            else:
                c.class_terms += xlogx(c, left) + xlogx(c, right)
            c.n_left += left
            c.n_right += right


cdef inline void move_left(Criterion* c, Py_ssize_t row) noexcept nogil:
    cdef int64_t left, right
    cdef int64_t* counts
    if Criterion is Mean:
        c.total += c.coded[row]
    elif Criterion is Gini or Criterion is Entropy:
        counts = c.counts + 2 * c.coded[row]
        left, right = counts[0], counts[1] - counts[0]
        counts[0] = left + 1
        if Criterion is Gini:
            c.pairs_left += c.n_left - left
            c.pairs_right -= c.n_right - right
        else:
            c.class_terms += xlogx(c, left + 1) - xlogx(c, left)
            c.class_terms -= xlogx(c, right) - xlogx(c, right - 1)
        c.n_left += 1
        c.n_right -= 1


cdef inline double gain_at(const Criterion* c, Py_ssize_t cut) noexcept nogil:
    if Criterion is Mean:
        return <double>c.total * <double>c.total * c.shares[cut]
    elif Criterion is Gini:
        return c.loss - (c.pairs_left * c.shares[2 * cut] + c.pairs_right * c.shares[2 * cut + 1])
    elif Criterion is Entropy:
        return c.loss - (xlogx(c, c.n_left) + xlogx(c, c.n_right) - c.class_terms) * c.step
    else:
        return c.cost - c.left[cut].cost - c.right[cut].cost


cdef inline double confirm(
    const Criterion* c, const Search* search, const Run* run, Py_ssize_t cut, double gain
) noexcept nogil:
    """The checks that only a promising cut is worth: its true gain, or -inf if it is illegal."""
    cdef double centre
    if Criterion is Swept:
        if not is_allowed(search.problem, search.node, run.feature, &c.left[cut], &c.right[cut]):
            return -INFINITY
        if search.form == SWEPT_POISSON:  # the sweeps gave a bound, which needs no logarithm
            centre = search.node.centre[0]
            return (
                c.left[cut].weight * deviance(c.left[cut].value, centre)
                + c.right[cut].weight * deviance(c.right[cut].value, centre)
                - search.node.sums[WEIGHT] * deviance(search.mean, centre)
            )
    return gain
