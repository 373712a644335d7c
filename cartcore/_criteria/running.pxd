# The running statistics of the rows left of a cut, as the scan in _splitter.pyx keeps them.
# Each kind has start(), move_left() and gain_at(), which are chosen at compile time and inlined.
# All but Scored sum integers, so they are exact whatever the order of the rows.

from libc.math cimport llrint
from libc.stdint cimport int64_t

from cartcore._core.node cimport Term
from cartcore._criteria.criterion cimport WEIGHT, FixedPoint, Run, Search, Side


# Squared error, and Gini for two classes. If S sums a side's weighted deviations and W its weights,
#   gain = (S_left W_right - S_right W_left)^2 / (W W_left W_right).
cdef struct Mean:
    const Term* terms
    Term left
    Term total
    double factor

# The same for whole weights, and deviations that add up to 0. A table spares the division:
#   gain = S_left^2 (1 / W_left + 1 / W_right).
cdef struct WholeMean:
    const Term* terms
    Term left
    Term total
    double factor
    const double* inverse

# The same where every row weighs 1, which spares reading the weights.
cdef struct UnitMean:
    const Term* terms
    Term left
    Term total
    double factor
    const double* inverse

# Gini with whole weights. A side's loss is 2 pairs / W, counting its pairs of different classes.
cdef struct ClassPairs:
    const Term* terms
    Term left  # its value is the pairs
    Term right
    int64_t* classes  # the weight of each on the left
    const int64_t* totals
    const double* inverse
    double loss

# Entropy with whole weights. A side's loss is f(W) less f of each class's weight; f(w) = w log2 w.
cdef struct ClassLogs:
    const Term* terms
    Term left  # its value is the sum of f over the classes of both sides, in fixed point
    Term right
    int64_t* classes
    const int64_t* totals
    const double* xlogx
    double unit
    double step
    double loss

# Any criterion for classes, moving a whole bin at a time.
cdef struct ClassBins:
    const int64_t* cells  # (bins, classes)
    Term left
    int64_t* classes
    const Search* search

# Gains that the criterion has worked out beforehand.
cdef struct Scored:
    const double* gains

ctypedef fused Running:
    Mean
    WholeMean
    UnitMean
    ClassPairs
    ClassLogs
    ClassBins
    Scored


cdef inline Term term_of_sums(const Search* search, const double* sums) noexcept nogil:
    """The rows with these sums, as one term of a mean."""
    cdef const FixedPoint* fixed = &search.fixed
    cdef double deviation = sums[fixed.slot] - sums[WEIGHT] * fixed.mean
    if search.objective.criterion.classifies:  # the same, without the cancellation
        deviation = sums[fixed.other_slot] * fixed.deviations[0]
        deviation += sums[fixed.slot] * fixed.deviations[1]
    return Term(llrint(sums[WEIGHT] * fixed.weight_unit), llrint(deviation * fixed.value_unit))


cdef inline void add_term(Term* total, Term term) noexcept nogil:
    total[0] = Term(total.weight + term.weight, total.value + term.value)


cdef inline int64_t xlogx(const ClassLogs* sums, int64_t weight) noexcept nogil:
    return <int64_t>(sums.unit * sums.xlogx[weight])


cdef inline void start(
    Running* sums, const Search* search, const Run* run, int64_t* classes
) noexcept nogil:
    """Put the rows before the run on the left, and all the others on the right."""
    cdef const FixedPoint* fixed = &search.fixed
    cdef int64_t left, right
    cdef Py_ssize_t i
    if Running is Mean or Running is WholeMean or Running is UnitMean:
        sums.terms = search.store.terms if run.cells == NULL else <Term*>run.cells
        sums.left, sums.total, sums.factor = Term(0, 0), fixed.total, fixed.gain_factor
        if Running is not Mean:
            sums.inverse = fixed.table
        else:
            if run.before != NULL:
                sums.left, sums.total = term_of_sums(search, run.before), term_of_sums(
                    search, run.after
                )
                add_term(&sums.total, sums.left)
                for i in range(run.n):
                    add_term(&sums.total, sums.terms[run.entries[i].row])
            sums.factor /= sums.total.weight
    elif Running is ClassPairs or Running is ClassLogs:
        sums.terms, sums.classes, sums.totals = search.store.terms, classes, fixed.class_totals
        sums.left, sums.right, sums.loss = Term(0, 0), Term(0, 0), search.cost
        if Running is ClassPairs:
            sums.inverse = fixed.table
        else:
            sums.xlogx, sums.unit, sums.step = fixed.table, fixed.value_unit, fixed.gain_factor
        for i in range(fixed.n_classes):
            left = 0 if run.before == NULL else <int64_t>run.before[fixed.class_slots[i]]
            classes[i], right = left, fixed.class_totals[i] - left
            if Running is ClassPairs:
                add_term(&sums.left, Term(left, left * sums.left.weight))
                add_term(&sums.right, Term(right, right * sums.right.weight))
            else:
                add_term(&sums.left, Term(left, xlogx(sums, left) + xlogx(sums, right)))
                sums.right.weight += right
    elif Running is ClassBins:
        sums.cells, sums.classes, sums.search = <const int64_t*>run.cells, classes, search
        sums.left = Term(0, 0)
        for i in range(fixed.n_classes):
            classes[i] = 0


cdef inline void move_left(Running* sums, Py_ssize_t row) noexcept nogil:
    cdef int64_t left, right, weight
    cdef Py_ssize_t k, n_classes
    if Running is Mean or Running is WholeMean:
        sums.left.weight += sums.terms[row].weight
        sums.left.value += sums.terms[row].value
    elif Running is UnitMean:
        sums.left.weight += 1
        sums.left.value += sums.terms[row].value
    elif Running is ClassPairs or Running is ClassLogs:
        weight, k = sums.terms[row].weight, sums.terms[row].value
        left, right = sums.classes[k], sums.totals[k] - sums.classes[k]
        sums.classes[k] = left + weight
        if Running is ClassPairs:
            sums.left.value += weight * (sums.left.weight - left)
            sums.right.value -= weight * (sums.right.weight - right)
        else:
            sums.left.value += xlogx(sums, left + weight) - xlogx(sums, left)
            sums.left.value -= xlogx(sums, right) - xlogx(sums, right - weight)
        sums.left.weight += weight
        sums.right.weight -= weight
    elif Running is ClassBins:
        n_classes = sums.search.fixed.n_classes
        for k in range(n_classes):
            weight = sums.cells[row * n_classes + k]
            sums.classes[k] += weight
            sums.left.weight += weight


cdef inline double gain_at(const Running* sums, Py_ssize_t cut) noexcept nogil:
    cdef double left, right, cross
    if Running is Mean:
        left, right = sums.left.weight, sums.total.weight - sums.left.weight
        cross = sums.left.value * right - (sums.total.value - sums.left.value) * left
        return sums.factor * cross * cross / (left * right)
    elif Running is WholeMean or Running is UnitMean:
        return <double>sums.left.value * <double>sums.left.value * sums.factor * (
            sums.inverse[sums.left.weight] + sums.inverse[sums.total.weight - sums.left.weight]
        )
    elif Running is ClassPairs:
        return sums.loss - 2 * (
            sums.left.value * sums.inverse[sums.left.weight]
            + sums.right.value * sums.inverse[sums.right.weight]
        )
    elif Running is ClassLogs:
        return sums.loss - sums.step * (
            xlogx(sums, sums.left.weight) + xlogx(sums, sums.right.weight) - sums.left.value
        )
    elif Running is ClassBins:
        return sums.search.fixed.gain_of_classes(sums.search, sums.classes, sums.left.weight)
    else:
        return sums.gains[cut]


cdef inline void describe_sides(
    const Running* sums, const Search* search, Side* left, Side* right
) noexcept nogil:
    """As far as the constraints need them. Only a mean is ever under a monotonic constraint."""
    cdef const FixedPoint* fixed = &search.fixed
    cdef int64_t total = fixed.total.weight
    if Running is not Scored:
        if Running is Mean:
            total = sums.total.weight
        left[0] = Side(0, sums.left.weight / fixed.weight_unit, 0)
        right[0] = Side(0, (total - sums.left.weight) / fixed.weight_unit, 0)
        if Running is Mean or Running is WholeMean:
            left.value = fixed.mean + sums.left.value / (fixed.value_unit * left.weight)
            right.value = fixed.mean + (sums.total.value - sums.left.value) / (
                fixed.value_unit * right.weight
            )
