# The running statistics of the rows left of a cut, as the scan in _splitter.pyx keeps them.
# Each kind has start(), move_left() and gain_at(), which are chosen at compile time and inlined.
# All but Scored sum integers, so they are exact whatever the order of the rows.

from libc.math cimport llrint
from libc.stdint cimport int64_t
from libc.string cimport memset

from cartcore._core.node cimport Increment
from cartcore._criteria.criterion cimport WEIGHT, FixedPoint, Run, Search, Side


# Squared error, and Gini for two classes. If S sums a side's weighted deviations and W its weights,
#   gain = (S_left W_right - S_right W_left)^2 / (W W_left W_right).
cdef struct Mean:
    const Increment* increments
    Increment left
    Increment total
    double factor

# The same where every row weighs 1. The deviations add up to 0, so
#   gain = S_left^2 (1 / W_left + 1 / W_right).
# The bracket depends on the cut's position alone, and the values need no weights beside them.
cdef struct UnitMean:
    const int64_t* values  # per row
    const double* factors  # per cut
    Increment left

# Gini with whole weights. A side's loss is 2 pairs / W, counting its pairs of different classes.
cdef struct ClassPairs:
    bint has_unit_weights  # a constant where it is set, so that the compiler drops the products
    const Increment* increments
    Increment left  # its value is the pairs
    Increment right
    int64_t* classes  # the weight of each on the left
    const int64_t* totals
    const double* inverse
    double loss

# Entropy with whole weights. A side's loss is f(W) less f of each class's weight; f(w) = w log2 w.
cdef struct ClassLogs:
    const Increment* increments
    Increment left  # its value is the sum of f over the classes of both sides, in fixed point
    Increment right
    int64_t* classes
    const int64_t* totals
    const double* xlogx
    double unit
    double step
    double loss

# Any criterion for classes, moving a whole bin at a time.
cdef struct ClassBins:
    const int64_t* cells  # (bins, classes)
    Increment left
    int64_t* classes
    const Search* search

# Gains that the criterion has worked out beforehand.
cdef struct Scored:
    const double* gains

ctypedef fused Running:
    Mean
    UnitMean
    ClassPairs
    ClassLogs
    ClassBins
    Scored


cdef inline Increment increment_of_sums(const Search* search, const double* sums) noexcept nogil:
    """The rows with these sums, as one increment of a mean."""
    cdef const FixedPoint* fixed = &search.fixed
    cdef double deviation = sums[fixed.target_index] - sums[WEIGHT] * fixed.mean
    if search.objective.criterion.classifies:  # the same, without the cancellation
        deviation = sums[fixed.first_class_index] * fixed.deviations[0]
        deviation += sums[fixed.target_index] * fixed.deviations[1]
    return Increment(llrint(sums[WEIGHT] * fixed.weight_unit), llrint(deviation * fixed.value_unit))


cdef inline void add_increment(Increment* total, Increment added) noexcept nogil:
    total[0] = Increment(total.weight + added.weight, total.value + added.value)


cdef inline int64_t xlogx(const ClassLogs* self, int64_t weight) noexcept nogil:
    return <int64_t>(self.unit * self.xlogx[weight])


cdef inline void start(
    Running* self, const Search* search, const Run* run, int64_t* classes
) noexcept nogil:
    """Put the rows before the run on the left, and all the others on the right."""
    cdef const FixedPoint* fixed = &search.fixed
    cdef int64_t left, right
    cdef Py_ssize_t i
    if Running is UnitMean:
        self.values, self.factors, self.left = fixed.row_values, fixed.cut_factors, Increment(0, 0)
    elif Running is Mean:
        self.increments = search.store.increments if run.cells == NULL else <Increment*>run.cells
        self.left, self.total, self.factor = Increment(0, 0), fixed.total, fixed.gain_factor
        if run.before != NULL:
            self.left = increment_of_sums(search, run.before)
            self.total = increment_of_sums(search, run.after)
            add_increment(&self.total, self.left)
            for i in range(run.n):
                add_increment(&self.total, self.increments[run.entries[i].row])
        self.factor /= self.total.weight
    elif Running is ClassPairs or Running is ClassLogs:
        self.increments = search.store.increments
        self.classes, self.totals = classes, fixed.class_totals
        self.left, self.right, self.loss = Increment(0, 0), Increment(0, 0), search.cost
        if Running is ClassPairs:
            self.inverse = fixed.table
        else:
            self.xlogx, self.unit, self.step = fixed.table, fixed.value_unit, fixed.gain_factor
        for i in range(fixed.n_classes):
            left = 0 if run.before == NULL else <int64_t>run.before[fixed.class_indices[i]]
            classes[i], right = left, fixed.class_totals[i] - left
            if Running is ClassPairs:
                add_increment(&self.left, Increment(left, left * self.left.weight))
                add_increment(&self.right, Increment(right, right * self.right.weight))
            else:
                add_increment(&self.left, Increment(left, xlogx(self, left) + xlogx(self, right)))
                self.right.weight += right
    elif Running is ClassBins:
        self.cells, self.classes, self.search = <const int64_t*>run.cells, classes, search
        self.left = Increment(0, 0)
        for i in range(fixed.n_classes):
            classes[i] = 0


cdef inline void start_again(
    Running* self, const Running* started, Py_ssize_t n_classes
) noexcept nogil:
    """Go back to a copy that was made at the start of a run of the whole node."""
    self[0] = started[0]
    if Running is ClassPairs or Running is ClassLogs:
        memset(self.classes, 0, n_classes * sizeof(int64_t))


cdef inline void move_left(Running* self, Py_ssize_t row) noexcept nogil:
    cdef int64_t left, right, weight
    cdef Py_ssize_t k, n_classes
    if Running is Mean:
        self.left.weight += self.increments[row].weight
        self.left.value += self.increments[row].value
    elif Running is UnitMean:
        self.left.value += self.values[row]
    elif Running is ClassPairs or Running is ClassLogs:
        weight, k = self.increments[row].weight, self.increments[row].value
        if Running is ClassPairs:
            weight = 1 if self.has_unit_weights else weight
        left, right = self.classes[k], self.totals[k] - self.classes[k]
        self.classes[k] = left + weight
        if Running is ClassPairs:
            self.left.value += weight * (self.left.weight - left)
            self.right.value -= weight * (self.right.weight - right)
        else:
            self.left.value += xlogx(self, left + weight) - xlogx(self, left)
            self.left.value -= xlogx(self, right) - xlogx(self, right - weight)
        self.left.weight += weight
        self.right.weight -= weight
    elif Running is ClassBins:
        n_classes = self.search.fixed.n_classes
        for k in range(n_classes):
            weight = self.cells[row * n_classes + k]
            self.classes[k] += weight
            self.left.weight += weight


cdef inline double gain_at(const Running* self, Py_ssize_t cut) noexcept nogil:
    cdef double left, right, cross
    if Running is Mean:
        left, right = self.left.weight, self.total.weight - self.left.weight
        cross = self.left.value * right - (self.total.value - self.left.value) * left
        return self.factor * cross * cross / (left * right)
    elif Running is UnitMean:
        return <double>self.left.value * <double>self.left.value * self.factors[cut]
    elif Running is ClassPairs:
        return self.loss - 2 * (
            self.left.value * self.inverse[self.left.weight]
            + self.right.value * self.inverse[self.right.weight]
        )
    elif Running is ClassLogs:
        return self.loss - self.step * (
            xlogx(self, self.left.weight) + xlogx(self, self.right.weight) - self.left.value
        )
    elif Running is ClassBins:
        return self.search.fixed.gain_of_classes(self.search, self.classes, self.left.weight)
    else:
        return self.gains[cut]


cdef inline void describe_sides(
    const Running* self, const Search* search, Side* left, Side* right
) noexcept nogil:
    """As far as the constraints need them. Only a mean is ever under a monotonic constraint."""
    cdef const FixedPoint* fixed = &search.fixed
    cdef int64_t total = fixed.total.weight
    if Running is not Scored:
        if Running is Mean:
            total = self.total.weight
        left[0] = Side(0, self.left.weight / fixed.weight_unit, 0)
        right[0] = Side(0, (total - self.left.weight) / fixed.weight_unit, 0)
        if Running is Mean:
            left.value = fixed.mean + self.left.value / (fixed.value_unit * left.weight)
            right.value = fixed.mean + (self.total.value - self.left.value) / (
                fixed.value_unit * right.weight
            )


cdef inline void add_increment_if(Increment* total, Increment added, bint is_added) noexcept nogil:
    """With no branch."""
    cdef int64_t mask = -<int64_t>is_added
    add_increment(total, Increment(added.weight & mask, added.value & mask))
