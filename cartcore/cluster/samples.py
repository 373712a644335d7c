"""Trees of a table that fits on no worker: each tree's rows are picked from every partition."""

from collections.abc import Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from cartcore._data.rows import Data, join_rows, take_rows
from cartcore._grow.batches import Plan
from cartcore.cluster.binned import aligned
from cartcore.cluster.blocks import Blocks, in_order

Draw: TypeAlias = tuple[np.ndarray, np.ndarray]  # a tree's rows, ascending, and their counts


class OnSamples:
    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks

    def grow(self, data: Data, plan: Plan, seeds: list[int]) -> Iterator[tuple[int, Any]]:
        """Each tree with its position among the seeds, as they are finished.

        Dask would pick the rows of every tree while the first ones grow. So it is given only as
        many trees at once as there is room for.
        """
        blocks, workers = self._blocks, self._blocks.workers
        per_thread = int(blocks.room.most_draws(blocks.row_bytes) / plan.sampling.rows_per_tree)
        size = per_thread * workers.count_threads()
        shared = workers.put(plan)
        targets = blocks.deal(partial(take_rows, data._replace(X=[], remote=None)))
        for start in range(0, len(seeds), size):
            for at, tree in workers.as_finished(
                self._submit(shared, targets, seeds[start : start + size])
            ):
                yield start + at, tree

    def _submit(self, plan: Any, targets: list[Any], seeds: list[int]) -> list[Any]:
        """Only the trees' futures are kept, so Dask frees a tree's rows as soon as it is grown."""
        workers, plans = self._blocks.workers, [plan] * len(seeds)
        draws = workers.map(_draw, plans, seeds, priority=1)
        pieces = self._blocks.submit(_pick, draws, targets)
        return workers.map(_grow_tree, plans, seeds, draws, pieces)


def _draw(plan: Plan, seed: int) -> Draw:
    return plan.sampling.distinct_rows(seed)


def _pick(draw: Draw, block: Data, rows: slice, targets: Data) -> Data:
    drawn, _ = draw
    first, last = drawn.searchsorted(np.array([rows.start, rows.stop], drawn.dtype))
    return take_rows(targets._replace(X=block.X), drawn[first:last] - rows.start)


def _grow_tree(plan: Plan, seed: int, draw: Draw, pieces: list[dict[int, Data]]) -> Any:
    return plan.grow(join_rows(in_order(pieces)), [seed], drawn=aligned(draw[1]))[0]
