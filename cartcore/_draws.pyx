"""The random choices of max_features and splitter="random", seeded by the node's path."""

from libc.math cimport INFINITY
from libc.stdint cimport uint8_t, uint64_t
from libc.string cimport memchr, memcpy, memset

from cartcore._arena cimport take
from cartcore._columns cimport is_listed, is_missing
from cartcore._contest cimport midpoint
from cartcore._nodes cimport (
    MISSING_RANK,
    Draw,
    Entry,
    below,
    count_present,
    feature_at,
    list_of,
    mix,
)
from cartcore._sorting cimport find_range


cdef enum:  # salts; 0 and 1 make the children's seeds
    FEATURES = 2
    CUTS = 3


cdef const int32_t* draw_features(
    Worker* worker, const Problem* problem, const Node* node, Py_ssize_t* n_drawn
) except NULL nogil:
    """Up to max_features of those that vary in the node, ascending, in scratch memory."""
    cdef Py_ssize_t i, pick, n = problem.n_features, found = 0
    n_drawn[0] = node.n_features
    if problem.max_features >= n or node.n_features == 0:
        return node.features
    cdef int32_t* deck = <int32_t*>take(&worker.scratch, n * sizeof(int32_t))
    cdef uint8_t* drawn = <uint8_t*>take(&worker.scratch, n)
    cdef bint all_vary = node.lists != NULL and not sorts_each_node(problem)  # of node.features
    cdef uint64_t seed = mix(node.seed, FEATURES)
    memcpy(deck, problem.all_features, n * sizeof(int32_t))
    memset(drawn, 0, n)
    for i in range(n):
        pick = i + below(mix(seed, i), n - i)
        drawn[deck[pick]] = is_listed(node.features, node.n_features, deck[pick]) and (
            all_vary or varies(problem, node, deck[pick])
        )
        found += drawn[deck[pick]]
        deck[pick] = deck[i]
        if found == problem.max_features:
            break
    n_drawn[0] = found
    cdef const uint8_t* at = drawn - 1
    for i in range(found):
        at = <const uint8_t*>memchr(at + 1, True, drawn + n - at - 1)
        deck[i] = at - drawn
    return deck


cdef bint varies(const Problem* problem, const Node* node, Py_ssize_t feature) noexcept nogil:
    """By the rows themselves, which for most features takes two or three."""
    cdef double value, first = feature_at(problem, node.targets, feature, node.rows[0])
    cdef Py_ssize_t i
    for i in range(1, node.n):
        value = feature_at(problem, node.targets, feature, node.rows[i])
        if value != first and not (is_missing(value) and is_missing(first)):
            return True
    return False


cdef inline double draw_threshold(
    const Node* node, Py_ssize_t feature, double low, double high
) noexcept nogil:
    """Evenly from the range of the feature's values in the node."""
    cdef double share = (mix(mix(node.seed, CUTS), feature) >> 11) / 9007199254740992.0  # 2**53
    cdef double drawn = (1 - share) * low + share * high
    if low >= high:
        return INFINITY  # missing against present is the only cut
    return drawn if low <= drawn < high else midpoint(low, high)


cdef void draw_in_list(const Problem* problem, const Node* node, Py_ssize_t feature) noexcept nogil:
    """Draw a threshold, and find its cut in the feature's sorted list."""
    cdef const Entry* entries = list_of(node, feature)
    cdef Py_ssize_t half, cut = 0, n = count_present(entries, node.n)
    cdef double drawn = draw_threshold(
        node, feature, feature_at(problem, node.targets, feature, entries[0].row),
        feature_at(problem, node.targets, feature, entries[n - 1].row),
    )
    while n > 1:
        half = n >> 1
        cut += half * (feature_at(problem, node.targets, feature, entries[cut + half].row) <= drawn)
        n -= half
    node.draws[feature] = Draw(cut, drawn)


cdef void draw_by_side(const Node* node, Py_ssize_t feature, const double* values) noexcept nogil:
    """Draw a threshold, and list the rows only by side: left, then right, then missing."""
    cdef Entry* entries = list_of(node, feature)
    cdef const int32_t* rows = node.rows
    cdef Py_ssize_t i, right, n = node.n, n_left = 0, last = n - 1, n_missing = 0
    cdef double low, high
    find_range(values, n, &low, &high)
    cdef double drawn = draw_threshold(node, feature, low, high)
    for i in range(n):
        if is_missing(values[i]):  # it takes the last place, whose row moves up to the free one
            n_missing += 1
            entries[last] = entries[n - n_missing]
            entries[n - n_missing] = Entry(rows[i], MISSING_RANK)
            last -= 1
            continue
        right = values[i] > drawn
        entries[n_left] = entries[last] = Entry(rows[i], right)
        n_left += 1 - right
        last -= right
    node.draws[feature] = Draw(n_left - 1, drawn)
