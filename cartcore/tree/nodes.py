"""A fitted tree as immutable flat arrays. It knows nothing of estimators or column names."""

from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Annotated, Literal, NamedTuple, get_origin, get_type_hints

import numpy as np

from cartcore._data.rows import Features, count_rows
from cartcore.tree._forks import NO_CHILD, UNDEFINED, Forks
from cartcore.tree._packing import read_splits
from cartcore.tree._prediction import Predictor, node_depths, trace_paths
from cartcore.tree.blocks import over_blocks
from cartcore.tree.decisions import choose_classes


class Layout(NamedTuple):
    """How one of a tree's arrays is stored.

    A "node" array has a number per node. So has a "split" array, in which every leaf holds
    `at_leaves`. A "value" array is (nodes, outputs, classes). The other shapes are one of a kind.
    """

    shape: Literal["node", "split", "value", "levels", "offsets", "costs"]
    dtype: type = np.float64
    at_leaves: int = 0

    @property
    def is_per_node(self) -> bool:
        return self.shape in ("node", "split", "value")


@dataclass(frozen=True, eq=False)
class Equations:
    """A linear model per node: `clip(intercept + coef @ x, low, high)`.

    Attributes:
        features: Per term, the column that it reads, as int32.
        fill: Per term, the number that stands in for a missing value.
        coef: The slopes, shaped (nodes, terms), in the units of X and y.
        intercept: Per node, the constant term.
        low: Per node, the least prediction; -inf if the tree is not clipped.
        high: Per node, the greatest prediction; inf if the tree is not clipped.
    """

    features: np.ndarray
    fill: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def __post_init__(self) -> None:
        _freeze(self)


@dataclass(frozen=True, eq=False)
class Tree:
    """A fitted tree, as read-only arrays with an item per node.

    The nodes are in preorder: the root is 0, a left child follows its parent, and a subtree is a
    slice. The tree sees a level as its position among its column's `levels`, and dates and
    durations as microseconds, dates from 1970 in UTC.

    Attributes:
        n_features: The number of columns.
        children_left: The left child's number, as int32; -1 at a leaf.
        children_right: The right child's number, as int32; -1 at a leaf.
        feature: The column asked about, as int32; -2 at a leaf.
        threshold: `x <= threshold` goes left. It is NaN at a categorical split, and -2 at a leaf.
        missing_go_to_left: Whether missing values go left, as uint8.
        impurity: That of the node's training rows. In a model tree it is the mean squared residual
            of plain least squares, whatever `ridge` and `clip` are.
        n_node_samples: The number of those rows, as int32. Rows of weight 0 are not counted.
        weighted_n_node_samples: Their weight.
        value: The class fractions, or the one predicted number, shaped (nodes, outputs, classes).
        gain_share: A split's gain, as a share of the root's loss. It is precise even where
            `impurity` leaves float64's range. It is exactly 0 at a leaf, and at a split that is
            tied with not splitting.
        levels: The levels that categorical splits list, end to end, as int32. A split lists those
            of its lighter child. Every other level, seen in training or not, goes to the other.
        level_offsets: Where each node's `levels` start, and where the last node's end, as int64.
        levels_go_left: Whether the listed levels go left, as uint8.
        equations: A model tree's `Equations`; otherwise None.
        observed_value: Like `value`, but with each row counted once; None if not recorded. No
            prediction depends on it.
        saw_missing: Whether a split's rows had gaps in its feature, as uint8; None if not recorded.
            No prediction depends on it.
        costs: A matrix of (true class, predicted class); None if each mistake costs 1.
        shrinkage: The strength that `value` and `equations` were shrunk with.
        unshrunk_value: In a shrunk tree, `value` before shrinkage, by which training errors are
            counted; otherwise None.
    """

    n_features: int
    children_left: Annotated[np.ndarray, Layout("split", np.int32, NO_CHILD)]
    children_right: Annotated[np.ndarray, Layout("split", np.int32, NO_CHILD)]
    feature: Annotated[np.ndarray, Layout("split", np.int32, UNDEFINED)]
    threshold: Annotated[np.ndarray, Layout("split", np.float64, UNDEFINED)]
    missing_go_to_left: Annotated[np.ndarray, Layout("split", np.uint8)]
    impurity: Annotated[np.ndarray, Layout("node")]
    n_node_samples: Annotated[np.ndarray, Layout("node", np.int32)]
    weighted_n_node_samples: Annotated[np.ndarray, Layout("node")]
    value: Annotated[np.ndarray, Layout("value")]
    gain_share: Annotated[np.ndarray, Layout("split")]
    levels: Annotated[np.ndarray, Layout("levels", np.int32)]
    level_offsets: Annotated[np.ndarray, Layout("offsets", np.int64)]
    levels_go_left: Annotated[np.ndarray, Layout("split", np.uint8)]
    equations: Equations | None = None
    observed_value: Annotated[np.ndarray | None, Layout("value")] = None
    saw_missing: Annotated[np.ndarray | None, Layout("split", np.uint8)] = None
    costs: Annotated[np.ndarray | None, Layout("costs")] = None
    shrinkage: float = 0.0
    unshrunk_value: Annotated[np.ndarray | None, Layout("value")] = None

    def __post_init__(self) -> None:
        _freeze(self)

    @property
    def node_count(self) -> int:
        """The number of nodes, leaves included."""
        return len(self.feature)

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return (self.node_count + 1) // 2

    @property
    def n_outputs(self) -> int:
        """The number of columns of y."""
        return self.value.shape[1]

    @property
    def n_classes(self) -> np.ndarray:
        """The number of classes of each output, as in scikit-learn. It is 1 for regression."""
        width = self.value.shape[2]
        if self.n_outputs == 1 or width == 1:
            return np.full(self.n_outputs, width, np.intp)
        # An output with fewer classes than another is padded with zeros.
        shares = self.value if self.observed_value is None else self.observed_value
        return width - (shares[0, :, ::-1] > 0).argmax(axis=1)

    @cached_property
    def is_weighted(self) -> bool:
        return not np.array_equal(self.weighted_n_node_samples, self.n_node_samples)

    @cached_property
    def class_codes(self) -> np.ndarray:
        """(nodes, outputs): the position of the class that each node predicts."""
        return choose_classes(self.value, self.costs)

    @cached_property
    def max_depth(self) -> int:
        """The greatest number of splits above a leaf."""
        return int(self.depths().max())

    def depths(self) -> np.ndarray:
        """The number of splits above each node."""
        depths = np.empty(self.node_count, np.int32)
        node_depths(self.children_right, depths)
        return depths

    def compute_node_depths(self) -> np.ndarray:
        """scikit-learn's depths, which count the root as 1."""
        return self._path_lengths.copy()

    def subtree_ends(self, nodes: np.ndarray) -> np.ndarray:
        """The subtree of nodes[i] is the slice from nodes[i] up to the i-th result."""
        last = np.array(nodes, np.intp)
        unfinished = np.flatnonzero(self.children_right[last] != NO_CHILD)
        while len(unfinished):  # a subtree ends at its rightmost leaf
            last[unfinished] = self.children_right[last[unfinished]]
            unfinished = unfinished[self.children_right[last[unfinished]] != NO_CHILD]
        return last + 1

    def levels_of(self, node: int) -> np.ndarray:
        """The levels that a categorical split lists, ascending.

        Args:
            node: The split's number.
        """
        return self.levels[self.level_offsets[node] : self.level_offsets[node + 1]]

    def feature_importances(self) -> np.ndarray:
        """Each feature's share of the total gain; all 0 if nothing was gained."""
        gains = self._gains
        return gains / (gains.sum() or 1.0)

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        """Each feature's gain, as in scikit-learn.

        Args:
            normalize: True gives shares of the total gain, and False the units of `impurity`.
        """
        return self.feature_importances() if normalize else self._gains * self.impurity[0]

    @cached_property
    def _gains(self) -> np.ndarray:
        """By feature. The leaves' are counted in two places before the first."""
        places = self.feature - UNDEFINED
        return np.bincount(places, self.gain_share, self.n_features - UNDEFINED)[-UNDEFINED:]

    def apply(self, X: Features, n_jobs: int | None = 1) -> np.ndarray:
        """The leaf that each row reaches.

        Args:
            X: A matrix of numbers, dense or sparse, with `n_features` columns.
            n_jobs: The number of threads.
        """
        if hasattr(X, "tocsr"):  # scikit-learn's tree takes any sparse matrix here
            X = X.tocsr()
            if not X.has_canonical_format:
                X = X.tocoo().tocsr()  # which adds up repeated entries
        leaves = np.empty(count_rows(X), np.intp)
        self._route(X, None, leaves, n_jobs)
        return leaves

    def look_up(self, table: np.ndarray, X: Features, n_jobs: int | None = 1) -> np.ndarray:
        """table[apply(X)], where `table` has an item per node."""
        n_rows = count_rows(X)
        if table.dtype.kind not in "biufSU" or not table.flags.c_contiguous:
            return table.take(self.apply(X, n_jobs), 0)
        results = np.empty((n_rows, *table.shape[1:]), table.dtype)
        self._route(X, table, results, n_jobs)
        return results

    def turns(self, X: Features, splits: np.ndarray, start: int, stop: int) -> np.ndarray:
        """(splits, rows): whether each row from start to stop goes left, were it to get there."""
        return self._predictor.turns(X, splits, start, stop)

    def paths(self, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(nodes, bounds): nodes[bounds[i]:bounds[i + 1]] leads from the root to leaves[i]."""
        bounds = np.zeros(len(leaves) + 1, np.int64)
        np.cumsum(self._path_lengths.take(leaves), out=bounds[1:])
        nodes = np.empty(bounds[-1], np.int32)
        trace_paths(self.children_right, leaves, bounds, nodes)
        return nodes, bounds

    def _route(
        self, X: Features, table: np.ndarray | None, results: np.ndarray, n_jobs: int | None
    ) -> None:
        route = partial(self._predictor.route, X, table, results)
        over_blocks(route, len(results), self._predictor.steps_per_row, n_jobs)

    @cached_property
    def _path_lengths(self) -> np.ndarray:
        return self.depths().astype(np.int64) + 1

    @cached_property
    def _predictor(self) -> Predictor:
        flags, n_listed, leaves = read_splits(self)
        number, counts = self.threshold.copy(), self.n_node_samples.take(leaves)
        number[leaves] = leaves
        lists = np.empty(0), np.empty(0, np.int32)
        forks = Forks(self.feature, number, flags, n_listed, self.levels, *lists, counts)
        return Predictor((forks,), self.n_features)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Tree, tuple(getattr(self, field.name) for field in fields(self))


# Whatever stores, prunes or grafts a tree finds its arrays here.
ARRAYS: dict[str, Layout] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(Tree, include_extras=True).items()
    if get_origin(hint) is Annotated
}


def _freeze(record: Tree | Equations) -> None:
    for value in vars(record).values():
        if isinstance(value, np.ndarray):
            value.setflags(write=False)
