"""Filling a node's table: the one pass over all its values that the screen needs."""

from libc.math cimport copysign, sqrt
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memset

from cartcore._arena cimport Arena, borrow, prefetch, take
from cartcore._nodes cimport Table
from cartcore._remote cimport ask_table
from cartcore._sums cimport CLASSES, LINEAR, ROWS, SQUARED, WEIGHT, add_row, has_classes
from cartcore._tables cimport count_buckets, counts_of, is_counted, sums_of, table_size
from cartcore._workers cimport share_out, spend


cdef enum:
    STAGE = 512  # rows made ready at once, then added to four features at a time
    GROUP = 64  # features per pass over the rows: one cache line of codes
    PACKED_ROWS = 1 << 14  # rows between flushes of integer cells
    FLOAT_ROWS = 1 << 11  # and of floats, which drift
    SQUARE_BITS = 48

cdef struct Count:
    int32_t label  # among the classes of all outputs

# One target without weights, in fixed point: half the bytes of four doubles, and no drift.
cdef struct Packed:
    uint64_t linear
    uint64_t rows_and_squared

cdef struct Four:
    double[4] sums

ctypedef fused Term:
    Count
    Packed
    Four

cdef struct Task:
    const Problem* problem
    const Node* node
    const int32_t* features
    double unit  # fixed-point steps per 1 of r

# The features of one pass: where their codes start, and where their cells do.
cdef struct Group:
    Py_ssize_t n
    const int32_t* features
    Py_ssize_t n_classes
    const uint8_t* codes[GROUP]
    char* cells[GROUP]


cdef inline bint is_packed(const Problem* problem) noexcept nogil:
    return not has_classes(problem) and problem.targets.weights == NULL and problem.width == 4


cdef int fill_table(
    Worker* worker, const Problem* problem, Node* node, const int32_t* features,
    Py_ssize_t n_features,
) except -1 nogil:
    """Give the node a table in which these features are summed."""
    cdef Task task = Task(problem, node, features, 0)
    cdef double reach, squares
    node.table = <Table*>borrow(&worker.tables, &worker.kept)
    memset(node.table, 0, table_size(problem))
    node.table.magnitude = node.loss
    if is_packed(problem) and not node.pure:
        reach = max(
            node.high[0] * node.scale - node.centre[0], node.centre[0] - node.low[0] * node.scale
        )
        squares = min(node.sums[SQUARED], PACKED_ROWS * reach * reach)  # between two flushes
        task.unit = 4611686018427387904.0 / sqrt(min(node.n, PACKED_ROWS) * squares)  # 2**62
        node.table.quantum = squares / (1LL << SQUARE_BITS - 1)
    if problem.remote != NULL:
        return ask_table(problem, node, table_size(problem) - sizeof(Table))
    return share_out(worker, fill_some, &task, n_features, node.n * n_features, 1)


cdef int fill_some(
    Worker* worker, void* context, Py_ssize_t first, Py_ssize_t stop
) except -1 nogil:
    cdef const Task* task = <Task*>context
    cdef Group group
    cdef Py_ssize_t j
    while first < stop:
        group.n, group.features = min(GROUP, stop - first), task.features + first
        for j in range(group.n):
            group.codes[j] = task.node.codes + group.features[j]
        if is_counted(task.problem):
            count_classes(worker, task, &group)
        else:
            sum_in_blocks(worker, task, &group)
        first += group.n
    return 0


cdef inline void add(char* cells, Py_ssize_t code, Term term, Py_ssize_t n_classes) noexcept nogil:
    cdef Term* cell = <Term*>cells + code
    cdef int k
    if Term is Count:
        (<int32_t*>cells)[code * n_classes + term.label] += 1
    elif Term is Packed:
        cell[0] = Packed(cell.linear + term.linear, cell.rows_and_squared + term.rows_and_squared)
    else:
        for k in range(4):
            cell.sums[k] += term.sums[k]


cdef inline void add_to_tile(
    const Group* group, Py_ssize_t first, Py_ssize_t size, Py_ssize_t n_classes,
    const Py_ssize_t* offsets, const Term* terms, Py_ssize_t n,
) noexcept nogil:
    """The hot loop. A few features at a time overlap their updates, and their cells stay in L1."""
    cdef const uint8_t* codes[4]
    cdef char* cells[4]
    cdef Py_ssize_t[4] code
    cdef Py_ssize_t i, k, at
    cdef Term term
    for k in range(size):
        codes[k], cells[k] = group.codes[first + k], group.cells[first + k]
    for i in range(n):
        at, term = offsets[i], terms[i]
        for k in range(size):
            code[k] = codes[k][at]
        for k in range(size):
            add(cells[k], code[k], term, n_classes)


cdef inline void add_terms(
    const Group* group, Py_ssize_t n_classes, const Py_ssize_t* offsets, const Term* terms,
    Py_ssize_t n, const Task* task, const int32_t* ahead, Py_ssize_t n_ahead,
) noexcept nogil:
    """Between tiles, fetch a share of the rows that come next."""
    cdef Py_ssize_t j, n_tiles = group.n // 4, rest = group.n % 4
    for j in range(n_tiles):
        fetch_rows(task, group, ahead, n_ahead * j // n_tiles, n_ahead * (j + 1) // n_tiles)
        add_to_tile(group, 4 * j, 4, n_classes, offsets, terms, n)
    if rest == 3:
        add_to_tile(group, 4 * n_tiles, 3, n_classes, offsets, terms, n)
    elif rest == 2:
        add_to_tile(group, 4 * n_tiles, 2, n_classes, offsets, terms, n)
    elif rest == 1:
        add_to_tile(group, 4 * n_tiles, 1, n_classes, offsets, terms, n)


cdef inline void fetch_rows(
    const Task* task, const Group* group, const int32_t* rows, Py_ssize_t start, Py_ssize_t stop
) noexcept nogil:
    cdef Py_ssize_t i, stride = task.problem.buckets.row_stride
    cdef const uint8_t* first = group.codes[0]
    cdef const uint8_t* last = group.codes[group.n - 1]
    for i in range(start, stop):
        prefetch(first + rows[i] * stride)
        prefetch(last + rows[i] * stride)


cdef inline Py_ssize_t count_ahead(const Task* task, const int32_t* rows) noexcept nogil:
    if task.node.targets.n * task.problem.buckets.row_stride < 1 << 20:
        return 0  # all in cache
    return min(STAGE, task.node.rows + task.node.n - rows)


cdef inline void locate_rows(
    const Task* task, const Group* group, const int32_t* rows, Py_ssize_t n, Py_ssize_t* offsets
) noexcept nogil:
    cdef Py_ssize_t i, stride = task.problem.buckets.row_stride
    for i in range(n):
        offsets[i] = rows[i] * stride


cdef int count_classes(Worker* worker, const Task* task, Group* group) except -1 nogil:
    cdef const Problem* problem = task.problem
    cdef const int32_t* rows = task.node.rows
    cdef const int32_t* labels = task.node.targets.labels
    cdef Py_ssize_t[STAGE] offsets
    cdef Count[STAGE] terms
    cdef Py_ssize_t i, j, n, output, first, left = task.node.n, n_outputs = problem.n_outputs
    for j in range(group.n):
        group.cells[j] = <char*>counts_of(
            problem, task.node.table, problem.buckets.start[group.features[j]]
        )
    while left:
        n = min(STAGE, left)
        locate_rows(task, group, rows, n, offsets)
        for output in range(n_outputs):
            first = problem.class_start[output] - CLASSES
            for i in range(n):
                terms[i].label = first + labels[rows[i] * n_outputs + output]
            if problem.width == 4:
                add_terms(
                    group, 2, offsets, <Count*>terms, n, task, rows + n, count_ahead(task, rows + n)
                )
            else:
                add_terms(
                    group, problem.width - CLASSES, offsets, <Count*>terms, n, task, rows + n,
                    count_ahead(task, rows + n),
                )
        spend(worker, n * group.n)
        rows += n
        left -= n
    return 0


cdef int sum_in_blocks(Worker* worker, const Task* task, Group* group) except -1 nogil:
    """Sum blocks of rows in cells of their own, and flush each block into the table."""
    cdef const Problem* problem = task.problem
    cdef Arena mark = worker.scratch
    cdef bint packed = is_packed(problem)
    cdef size_t cell_size = sizeof(Packed) if packed else problem.width * sizeof(double)
    cdef Py_ssize_t block = PACKED_ROWS if packed else FLOAT_ROWS * min(8, problem.width // 4 or 1)
    cdef Py_ssize_t j, n, size = 0, start = 0, stop
    for j in range(group.n):
        size += count_buckets(problem.buckets, group.features[j]) * cell_size
    group.cells[0] = <char*>take(&worker.scratch, size)
    for j in range(1, group.n):
        group.cells[j] = (
            group.cells[j - 1] + count_buckets(problem.buckets, group.features[j - 1]) * cell_size
        )
    while start < task.node.n:
        memset(group.cells[0], 0, size)
        stop = min(start + block, task.node.n)
        while start < stop:
            n = min(STAGE, stop - start)
            if packed:
                add_packed(task, group, task.node.rows + start, n)
            else:
                add_floats(task, group, task.node.rows + start, n)
            spend(worker, n * group.n)
            start += n
        for j in range(group.n):
            flush(task, group.features[j], group.cells[j])
    worker.scratch = mark
    return 0


cdef void add_packed(
    const Task* task, const Group* group, const int32_t* rows, Py_ssize_t n
) noexcept nogil:
    cdef const Node* node = task.node
    cdef const double* y = node.targets.y
    cdef Py_ssize_t[STAGE] offsets
    cdef Packed[STAGE] terms
    cdef double unit = task.unit, scale = node.scale, centre = node.centre[0]
    cdef double r, steps_per_square = 0 if node.pure else 1 / node.table.quantum
    cdef Py_ssize_t i
    locate_rows(task, group, rows, n, offsets)
    for i in range(n):
        r = y[rows[i]] * scale - centre
        terms[i].linear = <int64_t>(r * unit + copysign(0.5, r))
        terms[i].rows_and_squared = (1LL << SQUARE_BITS) + <int64_t>(r * r * steps_per_square) + 1
    add_terms(group, 0, offsets, <Packed*>terms, n, task, rows + n, count_ahead(task, rows + n))


cdef void add_floats(
    const Task* task, const Group* group, const int32_t* rows, Py_ssize_t n
) noexcept nogil:
    cdef const Problem* problem = task.problem
    cdef Py_ssize_t[STAGE] offsets
    cdef Four[STAGE] terms
    cdef Py_ssize_t i, j
    locate_rows(task, group, rows, n, offsets)
    if problem.width == 4:
        memset(terms, 0, n * sizeof(Four))
        for i in range(n):
            add_row(problem, task.node, task.node.targets, rows[i], terms[i].sums)
        add_terms(group, 0, offsets, <Four*>terms, n, task, rows + n, count_ahead(task, rows + n))
        return
    for j in range(group.n):
        for i in range(n):
            add_row(
                problem, task.node, task.node.targets, rows[i],
                <double*>group.cells[j] + group.codes[j][offsets[i]] * problem.width,
            )


cdef void flush(const Task* task, Py_ssize_t feature, const char* cells) noexcept nogil:
    cdef const Problem* problem = task.problem
    cdef double* sums = sums_of(problem, task.node.table, problem.buckets.start[feature])
    cdef Py_ssize_t i, n = count_buckets(problem.buckets, feature)
    cdef double rows, quantum = task.node.table.quantum, step = 1 / task.unit if task.unit else 0
    cdef Packed cell
    if not is_packed(problem):
        for i in range(n * problem.width):
            sums[i] += (<const double*>cells)[i]
        return
    for i in range(n):
        cell = (<const Packed*>cells)[i]
        rows = <int64_t>(cell.rows_and_squared >> SQUARE_BITS)
        sums[ROWS] += rows
        sums[WEIGHT] += rows
        sums[SQUARED] += <int64_t>(cell.rows_and_squared & (1LL << SQUARE_BITS) - 1) * quantum
        sums[LINEAR] += <int64_t>cell.linear * step
        sums += 4
