"""Forests on Dask workers."""

from functools import partial

import cartcore
from generated import dense
from session import Session
from suites.large import scattered
from timing import Job

ROWS = 1_000_000  # so that 100 trees take two threads half a minute or more
FORESTS = {
    "random": ("RandomForestRegressor", {"max_features": "sqrt"}),
    "self-tuning": ("TunedForestRegressor", {}),
}


def two_workers(bench: Session) -> None:
    """a forest on 1,000,000 x 28 on two Dask workers, beside two local threads"""
    for ((kind, options),) in bench.each(FORESTS):
        from distributed import Client

        table = dense(bench.rows(ROWS), 0)
        bench.note(**table.shape)
        forest = getattr(cartcore, kind)(bench.ensemble_size(), n_jobs=2, random_state=0, **options)
        settings = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": 0}
        with Client(n_workers=2, threads_per_worker=1, **settings) as client:
            X, y = scattered(client, table.X), scattered(client, table.y)
            remote, local = bench.measure(
                Job("cartcore, 2 workers", partial(forest.fit, X, y)),
                Job("cartcore, 2 threads", partial(forest.fit, table.X, table.y)),
            )
        bench.cost(remote, local)
