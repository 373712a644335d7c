"""A forest's rows, as `_grow/batches.py` sees them when X is on Dask workers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cartcore._data.rows import Data, count_levels
from cartcore._grow.batches import Plan, RowFunction
from cartcore.cluster.blocks import Blocks
from cartcore.cluster.copies import OnCopies
from cartcore.cluster.samples import OnSamples


class ForestRows:
    """The `remote` of a `Data` that has all the targets and weights, and only the shape of X."""

    def __init__(self, blocks: Blocks, weights: np.ndarray | None) -> None:
        self._blocks, self._weights = blocks, weights
        self.n_rows = blocks.n_rows if weights is None else int(np.count_nonzero(weights))
        self.most_nodes = blocks.room.most_nodes()

    def count_levels(self, features: list[int]) -> list[np.ndarray]:
        weights = self._weights
        dealt = self._blocks.deal(lambda rows: None if weights is None else weights[rows] > 0)
        counted = self._blocks.gather(partial(_count_levels, features), dealt)
        return [np.sum(sizes, axis=0) for sizes in zip(*counted, strict=True)]

    def map_rows(self, function: RowFunction) -> np.ndarray:
        return np.concatenate(self._blocks.gather(partial(_on_one_thread, function)))

    def prepare(self, data: Data, plan: Plan, n_trees: int) -> None:
        """Choose where the trees find their rows."""
        blocks, n_draws = self._blocks, plan.sampling.rows_per_tree
        blocks.room.check(blocks.n_rows, blocks.row_bytes, n_draws)
        self._grower = (
            OnCopies(blocks, data, plan, n_trees)
            if blocks.room.holds_table(blocks.n_rows, blocks.row_bytes)
            else OnSamples(blocks)
        )

    def grow(
        self, data: Data, plan: Plan, seeds: list[int], on_tree: Callable[[], None]
    ) -> list[Any]:
        trees = {}
        for at, tree in self._grower.grow(data, plan, seeds):
            trees[at] = tree
            on_tree()
        return [trees[at] for at in range(len(seeds))]


def _count_levels(features: list[int], block: Data, _: slice, weights: Any) -> list[np.ndarray]:
    return count_levels(block._replace(weights=weights), features)


def _on_one_thread(function: RowFunction, block: Data, rows: slice) -> np.ndarray:
    return function(block.X, rows, 1)
