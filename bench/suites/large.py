"""Millions of rows: in memory, in a mapped file, or on Dask workers."""

import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from contenders import cartcore_fit, cartcore_tree
from generated import KINDS, Table
from session import Session
from suites.forests import race_forests
from timing import Job

SIZES = {str(rows): rows for rows in (400_000, 4_000_000, 10_000_000)}
PARTITIONS = 20


def in_memory(bench: Session) -> None:
    """a depth-8 tree on 400,000 to 10,000,000 rows of 28 features, beside LightGBM's"""
    for kind, rows in bench.each(KINDS, SIZES):
        table = kind.make(bench.rows(rows))
        bench.note(**table.shape)
        ours, _ = bench.race([cartcore_fit(table, max_depth=8), bench.peer("lightgbm", table, 8)])
        if ours.peak_bytes is not None:
            bench.add("memory over X", ours.peak_bytes / table.X.nbytes)


def forest(bench: Session) -> None:
    """12 trees of a random forest with min_samples_leaf=50 on the same, beside scikit-learn's"""
    for kind, rows in bench.each(KINDS, SIZES):
        table = kind.make(bench.rows(rows))
        bench.note(**table.shape)
        race_forests(bench, table, 12, min_samples_leaf=50)


def mapped_file(bench: Session) -> None:
    """a mapped file of 50,000,000 x 28 at depth 10, beside a fifth of it in memory"""
    for (kind,) in bench.each(KINDS):
        with TemporaryDirectory() as folder:
            path, targets = Path(folder, "X"), []
            with path.open("wb") as file:
                for seed in range(50):
                    block = kind.make(bench.rows(1_000_000), seed=seed)
                    block.X.tofile(file)
                    targets.append(block.y)
            X, y = np.memmap(path, np.float32, "r").reshape(-1, 28), np.concatenate(targets)
            bench.note(rows=len(y))
            fit = cartcore_tree(block, n_jobs=-1, max_depth=10).fit
            tracemalloc.start()  # the resident size would count the file's own pages
            fit(X, y)
            allocated = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            (mapped,) = bench.measure(Job("fit", partial(fit, X, y)))
            fifth = np.array(X[: len(y) // 5]), y[: len(y) // 5]
        (held,) = bench.measure(Job("a fifth, in memory", partial(fit, *fifth)))
        bench.add("time a row over that in memory", mapped.seconds / held.seconds / 5)
        bench.add("allocated memory over the file's size", allocated / X.nbytes)


def cluster(bench: Session) -> None:
    """10,000,000 x 28 at depth 8 on two Dask workers, beside two local threads"""
    for (kind,) in bench.each(KINDS):
        from distributed import Client

        table = kind.make(bench.rows(10_000_000))
        bench.note(**table.shape)
        options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
        with Client(n_workers=2, threads_per_worker=1, **options) as client:
            fit = fit_on_workers(client, table)
            remote, local = bench.measure(fit, cartcore_fit(table, n_jobs=2, max_depth=8))
            moved, round_trips = traffic_of(client, fit)
        bench.cost(remote, local)
        bench.add("bytes moved over the size of X", moved / table.X.nbytes)
        bench.add("round trips", round_trips)


def scattered(client: Any, array: np.ndarray) -> Any:
    """The rows are on the workers before the clock starts, as the local fit's are in memory."""
    import dask.array as da

    blocks = np.array_split(array, PARTITIONS)
    futures = client.scatter(blocks, direct=True, hash=False)
    pairs = zip(futures, blocks, strict=True)
    return da.concatenate([da.from_delayed(f, b.shape, b.dtype) for f, b in pairs]).persist()


def fit_on_workers(client: Any, table: Table) -> Job:
    X, y = scattered(client, table.X), scattered(client, table.y)
    model = cartcore_tree(table, max_depth=8)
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
