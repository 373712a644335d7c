"""The encoded partitions of a forest's X, each of which knows its place among all the rows."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from cartcore._data.rows import Data, columns_of
from cartcore.cluster.binned import aligned_rows
from cartcore.cluster.loading import group_by_thread
from cartcore.cluster.room import Room
from cartcore.cluster.runners import Workers

GROUP_SHARE = 1 / 4  # of a thread's room. Dask reads a spilled group back all at once


class Blocks:
    """A block is a `Data` without targets. Those of one thread are a group, and share each task.

    They stay separate results, so that Dask can spill them, or compute a lost one, one by one.
    """

    def __init__(self, workers: Workers, futures: list[Any]) -> None:
        self.workers, self.futures = workers, futures
        lengths, row_bytes = zip(*workers.gather(workers.map(_measure, futures)), strict=True)
        edges = np.cumsum([0, *lengths]).tolist()
        self.n_rows, self.row_bytes = edges[-1], max(row_bytes)
        self.room = Room.of(workers.describe())
        most_blocks = max(1, GROUP_SHARE * self.room.per_thread / (max(lengths) * self.row_bytes))
        self._groups = group_by_thread(workers.client, futures, range(len(futures)), most_blocks)
        self._rows = [slice(*ends) for ends in pairwise(edges)]

    def deal(self, take: Callable[[slice], Any]) -> list[Any]:
        """For each group, the future of take(rows) for its blocks, as `submit` takes them."""
        return [self.workers.put([take(self._rows[at]) for at in group]) for group in self._groups]

    def submit(
        self, function: Callable[..., Any], shared: Sequence[Any], dealt: list[Any] | None = None
    ) -> list[list[Any]]:
        """Start function(item, block, its rows, and its part of `dealt` if any) for every block.

        For each item of `shared`, which are futures, the result has the groups' futures.
        """
        tasks = []
        for group, parts in zip(self._groups, dealt or [None] * len(self._groups), strict=True):
            task = partial(_on_each, function, [self._rows[at] for at in group])
            blocks = [self.futures[at] for at in group]
            # These tasks are short, and others wait for them. So they go ahead of any tree.
            arguments = [blocks] * len(shared), [parts] * len(shared), shared
            tasks.append(self.workers.map(task, *arguments, priority=1))
        return [list(futures) for futures in zip(*tasks, strict=True)]

    def gather(self, function: Callable[..., Any], dealt: list[Any] | None = None) -> list[Any]:
        """function(block, its rows, and its part of `dealt` if any), for each block in order."""
        (futures,) = self.submit(_call, [self.workers.put(function)], dealt)
        return in_order(self.workers.gather(futures))


def in_order(results: Sequence[dict[int, Any]]) -> list[Any]:
    """What the groups' tasks gave for each block, in the order of the rows."""
    by_start = dict(chain.from_iterable(result.items() for result in results))
    return [by_start[start] for start in sorted(by_start)]


def _measure(block: Data) -> tuple[int, int]:
    return len(block.y), sum(column.itemsize for column in columns_of(block.X))


def _on_each(
    function: Callable[..., Any], rows: list[slice], blocks: list[Data], parts: Any, item: Any
) -> dict[int, Any]:
    calls = zip(map(aligned_rows, blocks), rows, *([parts] if parts else []), strict=True)
    return {call[1].start: function(item, *call) for call in calls}


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
