"""Trees of a table that fits on a worker: each worker has one copy, and grows trees on it."""

import math
from collections.abc import Iterator
from functools import partial
from threading import Lock
from typing import Any

import numpy as np

from cartcore._data.rows import Data, columns_of, join_rows
from cartcore._grow.batches import Plan
from cartcore.cluster.binned import aligned, aligned_rows
from cartcore.cluster.blocks import Blocks

TASKS_PER_THREAD = 32  # enough to end together, and few enough that small trees repay their tasks


class Copy:
    """The whole table. A dataset cannot travel, so each worker prepares its own, once."""

    def __init__(self, data: Data, plan: Plan, n_trees: int) -> None:
        self._arguments = aligned_rows(data), plan, n_trees
        self._prepared: Data | None = None
        self._lock = Lock()

    def prepared(self, n_jobs: int = 1) -> Data:
        with self._lock:
            if self._prepared is None:
                data, plan, n_trees = self._arguments
                self._prepared = plan.prepare(data, n_trees, n_jobs)
            return self._prepared

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Copy, self._arguments

    def __sizeof__(self) -> int:
        """Dask goes by this when it places tasks, and when it spills."""
        data = self._arguments[0]
        return data.y.nbytes + sum(column.nbytes for column in columns_of(data.X))


class OnCopies:
    def __init__(self, blocks: Blocks, data: Data, plan: Plan, n_trees: int) -> None:
        self._workers, self._y = blocks.workers, data.y
        job = self._workers.put((plan, data._replace(X=[], remote=None)))
        join = partial(_join, n_trees)
        (self._copy,) = self._workers.map(join, [job], [blocks.futures])
        self._holds = self._workers.keep_on_each(self._copy, _prepare)

    def grow(self, data: Data, plan: Plan, seeds: list[int]) -> Iterator[tuple[int, Any]]:
        """Each tree with its position among the seeds, as they are finished."""
        workers = self._workers
        size = math.ceil(len(seeds) / (TASKS_PER_THREAD * workers.count_threads())) or 1
        chunks = [np.array(seeds[at : at + size]) for at in range(0, len(seeds), size)]
        targets = None if data.y is self._y else (data.y, data.n_classes)
        shared = [[future] * len(chunks) for future in (self._copy, workers.put((plan, targets)))]
        for chunk, trees in workers.as_finished(workers.map(_grow_trees, *shared, chunks)):
            yield from enumerate(trees, chunk * size)


def _join(n_trees: int, job: tuple[Plan, Data], blocks: list[Data]) -> Copy:
    plan, targets = job
    return Copy(targets._replace(X=join_rows(blocks).X), plan, n_trees)


def _prepare(copy: Copy, n_threads: int) -> None:
    copy.prepared(n_threads)


def _grow_trees(copy: Copy, batch: tuple[Plan, Any], seeds: np.ndarray) -> list[Any]:
    data, (plan, targets) = copy.prepared(), batch
    if targets is not None:  # rows that were equal may now differ
        y, n_classes = targets
        data = data._replace(y=aligned(y), n_classes=n_classes, representatives=None)
    return plan.grow(data, seeds.tolist())
