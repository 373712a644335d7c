"""The thread pool under errors and scarcity, and how many threads a fit takes."""

import itertools
import signal
import threading
from contextlib import nullcontext

import numpy as np
import pytest

from cartcore._core import threads
from cartcore._core.parameters import GrowthParameters
from cartcore._core.pool import ThreadPool, stop_if_unwanted
from cartcore._data.rows import Data
from cartcore._grow import builder
from comparing import assert_same_bits
from problems import Problem

V1 = {"cpu/job/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("membership", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        ("0::/pod/job", {"pod/cpu.max": "800000 100000", "pod/job/cpu.max": "200000 50000"}, 4),
        ("0::/as/the/host/names/it", {"cpu.max": "200000 100000"}, 2),
        ("0::/job", {"other/cpu.max": "100000 100000"}, None),
        ("5:memory:/job\n4:cpu,cpuacct:/job", V1 | {"cpu/job/cpu.cfs_quota_us": "250000"}, 3),
        ("4:cpu,cpuacct:/job", V1 | {"cpu/job/cpu.cfs_quota_us": "-1"}, None),
        ("3:cpuset:/job", V1 | {"cpu/job/cpu.cfs_quota_us": "250000"}, None),
    ],
)
def test_the_quota_is_the_least_of_the_cgroup_and_those_above(membership, files, cpus, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert threads.cpu_quota(tmp_path) == cpus


def test_a_system_without_cgroups_has_no_quota(tmp_path):
    assert threads.cpu_quota(tmp_path) is None


@pytest.mark.parametrize(("n_jobs", "count"), [(None, 3), (-1, 3), (-2, 2), (-9, 1), (8, 8)])
def test_only_a_number_of_threads_overrides_the_quota(n_jobs, count, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(threads, "cpu_quota", lambda: 3)
    assert threads.count_threads(n_jobs) == count


@pytest.fixture
def no_thread_is_left():
    before = set(threading.enumerate())
    yield
    assert set(threading.enumerate()) <= before


@pytest.mark.usefixtures("no_thread_is_left")
class TestPool:
    @pytest.mark.parametrize("size", [1, 2, 32])
    def test_map_keeps_the_order(self, size):
        with ThreadPool(size) as pool:
            for count in 0, 1, 500:
                assert pool.map(lambda _, index: index, count) == [*range(count)]

    @pytest.mark.parametrize("error", [ValueError, MemoryError, KeyboardInterrupt])
    @pytest.mark.parametrize("failing", [{0}, {199}, range(50, 200)], ids=str)
    def test_an_error_in_any_thread_reaches_the_caller(self, error, failing):
        def job(_, index):
            np.sort(np.arange(5000))  # lets other threads run
            if index in failing:
                raise error("from the job")

        with pytest.raises(error, match="from the job"), ThreadPool(32) as pool:
            pool.map(job, 200)

    def test_ctrl_c_reaches_a_caller_who_only_waits(self):
        started, pause = threading.Barrier(16), threading.Event()

        def job(member, _):
            started.wait(60)
            if member == 1:
                pause.wait(0.05)
                signal.raise_signal(signal.SIGINT)
            for _ in range(6000 if member else 0):
                pause.wait(0.01)
                stop_if_unwanted()
            finished.append(member)

        finished, handler = [], signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with pytest.raises(KeyboardInterrupt), ThreadPool(16) as pool:
                pool.map(job, 16)
        finally:
            signal.signal(signal.SIGINT, handler)
        assert set(finished) <= {0}

    @pytest.mark.parametrize("params", [{}, {"screen": False}, {"max_leaf_nodes": 10**5}], ids=str)
    @pytest.mark.parametrize("n_checks", [0, 1, 3])
    def test_an_error_stops_growth_on_many_threads(self, params, n_checks, monkeypatch):
        rows = np.arange(100_000, dtype=np.int32)[:, None]
        data = Data(np.c_[rows, rows // 2] * 1.0, rows % 2, None, (2,))  # a chain, slow to grow
        checks = itertools.count()

        def watch(_):
            if next(checks) == n_checks:
                raise ZeroDivisionError

        monkeypatch.setattr(builder, "progress_bar", lambda *_: nullcontext(watch))
        with pytest.raises(ZeroDivisionError):
            builder.grow(data, GrowthParameters("gini", **params), n_jobs=16, verbose=True)

    @pytest.mark.parametrize("room", [0, 2])
    def test_a_fit_makes_do_with_the_threads_that_it_gets(self, room, monkeypatch):
        X = np.random.default_rng(0).normal(size=(3000, 4))
        problem = Problem(X, X[:, 0] * X[:, 1], None, {"criterion": "squared_error"})
        start, attempts = threading.Thread.start, itertools.count()

        def start_if_there_is_room(thread):
            if next(attempts) >= room:
                raise RuntimeError("can't start new thread")
            start(thread)

        monkeypatch.setattr(threading.Thread, "start", start_if_there_is_room)
        assert_same_bits(problem.fit("auto", 8), problem.fit("auto", 1))
        assert next(attempts) > room
