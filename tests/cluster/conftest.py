"""Two worker processes on this machine."""

import pytest


@pytest.fixture(scope="package")
def cluster():
    import dask
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        # On a busy machine a killed worker is slow to come back, and would be given up for lost.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "5 minutes"}),
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **loopback) as cluster,
    ):
        yield cluster
