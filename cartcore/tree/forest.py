"""Trees that are averaged. Like `Tree`, this knows nothing of estimators or column names."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cartcore._data.rows import Features, count_rows
from cartcore.tree._prediction import ForestPredictor, trace_forest
from cartcore.tree.blocks import over_blocks
from cartcore.tree.nodes import Tree
from cartcore.tree.packing import PackedTree


class UnpackedTrees(Sequence[Tree]):
    """Makes each Tree when it is asked for, and keeps the last one. Slices share that memory."""

    def __init__(self, packed: tuple[PackedTree, ...], last: list[Any] | None = None) -> None:
        self.packed = packed
        self._last = last or [(None, None)]  # one pair, which a thread replaces whole

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return UnpackedTrees(self.packed[index], self._last)
        packed, tree = self._last[0]
        if packed is not self.packed[index]:
            tree = self.packed[index].unpack()
            self._last[0] = self.packed[index], tree
        return tree

    def __iter__(self) -> Iterator[Tree]:
        return map(PackedTree.unpack, self.packed)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return UnpackedTrees, (self.packed,)


@dataclass(frozen=True, eq=False)
class Forest:
    """The trees have the same features, and values of the same shape."""

    trees: Sequence[Tree]

    @staticmethod
    def of(trees: Iterable[Tree | PackedTree]) -> "Forest":
        """It holds the trees packed, and only so. See `PackedTree.of` for the smallest form."""
        packed = [PackedTree.of(tree) if isinstance(tree, Tree) else tree for tree in trees]
        return Forest(UnpackedTrees(tuple(packed)))

    @cached_property
    def packed(self) -> tuple[PackedTree, ...]:
        trees = self.trees
        return trees.packed if isinstance(trees, UnpackedTrees) else Forest.of(trees).packed

    @property
    def shape(self) -> tuple[int, ...]:
        """Of a node's value: (outputs, classes)."""
        return self.packed[0].shape

    @property
    def asked_features(self) -> np.ndarray:
        """Those that some split asks about, ascending."""
        return self._predictor.selection.used

    def average(
        self, X: Features, n_jobs: int | None = 1, in_bag: np.ndarray | None = None
    ) -> np.ndarray:
        """(rows, outputs, classes): the mean value of each row's leaves.

        `in_bag` has a row per tree, of bits as `np.packbits(..., bitorder="little")` gives them.
        A row of X leaves out the trees for which its bit is set, and is NaN if none is left.
        """
        means = np.empty((count_rows(X), *self.shape))
        flat = means.reshape(len(means), -1)
        average = partial(self._predictor.average, X, in_bag, flat)
        over_blocks(average, len(means), self._predictor.steps_per_row, n_jobs)
        return means

    def apply(self, X: Features, n_jobs: int | None = 1) -> np.ndarray:
        """(rows, trees): the leaf that each row reaches in each tree."""
        leaves = np.empty((count_rows(X), len(self.trees)), np.intp)
        route = partial(self._predictor.route, X, leaves)
        over_blocks(route, len(leaves), self._predictor.steps_per_row, n_jobs)
        return leaves

    def paths(self, leaves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Tree.paths`, for the result of `apply`. The nodes are numbered tree after tree."""
        forks, lengths = [tree.forks for tree in self.packed], np.zeros(leaves.shape, np.int64)
        trace_forest(forks, leaves, lengths, np.empty(0, np.int32))
        ends = lengths.cumsum().reshape(leaves.shape)
        is_large = sum(tree.node_count for tree in forks) >= 2**31
        nodes = np.empty(ends[-1, -1], np.int64 if is_large else np.int32)
        trace_forest(forks, leaves, ends - lengths, nodes)
        return nodes, np.append(0, ends[:, -1])

    def feature_importances(self) -> np.ndarray:
        """The mean of the trees' own, as shares of its total; all 0 if nothing was gained."""
        return self._importances / (self._importances.sum() or 1.0)

    @cached_property
    def _importances(self) -> np.ndarray:
        totals = np.zeros(self.packed[0].n_features)
        for tree in self.packed:
            nodes = tree.statistics()
            gain = nodes.gain_share
            np.add.at(totals, nodes.feature.clip(0), gain / (gain.sum() or 1.0))  # a leaf gains 0
        return totals

    @cached_property
    def _predictor(self) -> ForestPredictor:
        forks, (n_outputs, n_classes) = tuple(tree.forks for tree in self.packed), self.shape
        return ForestPredictor(forks, self.packed[0].n_features, n_outputs * n_classes)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Forest, (self.trees,)
