"""Rows that no process holds whole: in a mapped file, or on Dask workers."""

import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from contenders import cartcore_fit, cartcore_tree
from generated import Table, dense
from session import TASKS, Session
from timing import Job

NOISES = {"signal": 1, "weak-signal": 20}
PARTITIONS = 20


def mapped_file(bench: Session) -> None:
    """a mapped file of 50,000,000 x 28 at depth 10: allocated memory beside its size"""
    for noise, classes in bench.each(NOISES, TASKS):
        with TemporaryDirectory() as folder:
            path, targets = Path(folder, "X"), []
            with path.open("wb") as file:
                for seed in range(50):
                    block = dense(bench.rows(1_000_000), classes, noise=noise, seed=seed)
                    block.X.tofile(file)
                    targets.append(block.y)
            X, y = np.memmap(path, np.float32, "r").reshape(-1, 28), np.concatenate(targets)
            model = cartcore_tree(block, n_jobs=-1, max_depth=10, verbose=1)
            tracemalloc.start()  # the resident size would count the file's own pages
            bench.measure(Job("fit", lambda: model.fit(X, y)))  # noqa: B023
            allocated = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
        bench.add("allocated memory over the file's size", allocated / X.nbytes, 0.8, at_most=True)


def cluster(bench: Session) -> None:
    """10,000,000 x 28 at depth 8 on two Dask workers, beside two local threads"""
    for (classes,) in bench.each(TASKS):
        from distributed import Client

        table = dense(bench.rows(10_000_000), classes)
        options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
        with Client(n_workers=2, threads_per_worker=1, **options) as client:
            fit = fit_on_workers(client, table)
            remote, local = bench.measure(fit, cartcore_fit(table, n_jobs=2, max_depth=8))
            moved, round_trips = traffic_of(client, fit)
        bench.cost(remote, [local], 2.5)
        bench.add("bytes moved over the size of X", moved / table.X.nbytes, 0.3, at_most=True)
        bench.add("round trips", round_trips, None)


def fit_on_workers(client: Any, table: Table) -> Job:
    """The rows are on the workers before the clock starts, as the local fit's are in memory."""
    import dask.array as da

    def scattered(array: np.ndarray) -> Any:
        blocks = np.array_split(array, PARTITIONS)
        futures = client.scatter(blocks, direct=True, hash=False)
        pairs = zip(futures, blocks, strict=True)
        return da.concatenate([da.from_delayed(f, b.shape, b.dtype) for f, b in pairs]).persist()

    X, y, model = scattered(table.X), scattered(table.y), cartcore_tree(table, max_depth=8)
    local = cartcore_fit(table)
    return Job("cartcore, 2 workers", lambda: model.fit(X, y), local.loss)


def traffic_of(client: Any, job: Job) -> tuple[int, int]:
    """Every byte that crosses the loopback interface, and how often the client waits for tasks."""
    from unittest.mock import patch

    import psutil

    def sent() -> int:
        counters = psutil.net_io_counters(pernic=True)
        return sum(counters[name].bytes_sent for name in ("lo", "lo0") if name in counters)

    with patch.object(client, "gather", wraps=client.gather) as gather:
        before = sent()
        job.run()
        return sent() - before, gather.call_count
