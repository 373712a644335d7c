"""A fit shares its process politely: inputs, stack, signals, memory, threads and forks."""

import os
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

from problems import CRITERIA, Problem, unchecked_only

SETUP = """
import os, resource, signal
import numpy as np
from cartcore import DecisionTreeClassifier, DecisionTreeRegressor
rng = np.random.default_rng(0)
"""
# The handler runs only when the fit looks for signals. Processor time ignores a busy machine.
TIMER = """
import time
def print_longest_wait(model, X, y, seconds=1):
    times = [time.process_time()]
    def note(*_):
        times.append(time.process_time())
        if times[-1] > times[0] + seconds:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt
    signal.signal(signal.SIGALRM, note)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        model.set_params(n_jobs=1).fit(X, y)
    except KeyboardInterrupt:
        print(np.diff(times).max())
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork, signals and limits")


def output_of(script):
    """Run in a process of its own, so that a crash or a hang fails one test only."""
    command = [sys.executable, "-P", "-c", SETUP + textwrap.dedent(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout.split()


def assert_three_fits_hear_signals_often(script):
    waits = [*map(float, output_of(TIMER + textwrap.dedent(script)))]
    assert len(waits) == 3
    assert max(waits) < 2


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("writeable", [True, False])
def test_inputs_are_only_read(criterion, writeable):
    rng = np.random.default_rng(0)
    arrays = rng.normal(size=(300, 3)), rng.integers(1, 4, 300) * 1.0, rng.integers(0, 3, 300) * 0.3
    before = [array.tobytes() for array in arrays]
    for array in arrays:
        array.setflags(write=writeable)
    Problem(*arrays, {"criterion": criterion}).fit_every_way()
    assert [array.tobytes() for array in arrays] == before
    assert [array.flags.writeable for array in arrays] == [writeable] * 3


@pytest.mark.parametrize("params", [{}, {"max_leaf_nodes": 2**70}], ids=str)
def test_a_tree_may_be_deeper_than_the_recursion_limit(params):
    X, y = np.arange(1500.0)[:, None], np.arange(1500) % 2
    for model in Problem(X, y, None, {"criterion": "gini"} | params).fit_every_way():
        assert model.get_depth() == 1499
        assert (model.predict(X) == y).all()


def test_no_thread_outlives_a_fit():
    before = set(threading.enumerate())
    X = np.random.default_rng(0).random((500, 4))
    Problem(X, X[:, 0], None, {"criterion": "squared_error"}).fit_every_way()
    assert set(threading.enumerate()) <= before


@posix_only
@pytest.mark.parametrize("n_jobs", [1, 16])
def test_ctrl_c_ends_a_fit_and_leaves_the_old_model(n_jobs):
    # Alternating labels grow a chain: left alone, this fit would take hours.
    script = f"""
        X, y = np.arange(3e6)[:, None], np.arange(3_000_000) % 2
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        for search in "auto", "sorted":
            model = DecisionTreeClassifier(search=search, n_jobs={n_jobs}).fit([[0], [1]], [5, 6])
            signal.setitimer(signal.ITIMER_REAL, 0.4)
            try:
                model.fit(X, y)
            except KeyboardInterrupt:
                print(*model.predict([[0], [1]]))
    """
    assert output_of(script) == ["5", "6"] * 2


@posix_only
@unchecked_only
def test_ctrl_c_is_heard_often_with_many_outputs():
    script = """
        X, y = rng.random((20_000, 20)), rng.integers(1, 9, (20_000, 300))
        models = [DecisionTreeRegressor(criterion=name) for name in ("poisson", "absolute_error")]
        for model in *models, DecisionTreeClassifier(criterion="entropy", search="sorted"):
            print_longest_wait(model, X, y, seconds=0.6)
    """
    assert_three_fits_hear_signals_often(script)


@posix_only
@unchecked_only
def test_ctrl_c_is_heard_often_with_very_many_columns_classes_or_draws():
    script = """
        from scipy import sparse
        from cartcore import RandomForestClassifier as Forest
        X, y = rng.random((20_000, 3)), np.arange(20_000) % 5000
        wide = sparse.random(20_000, 2**18, 8e-6, "csr", random_state=rng)
        print_longest_wait(Forest(), wide, y % 2)
        print_longest_wait(Forest(10_000, max_depth=7), X, y)
        print_longest_wait(Forest(max_samples=2_000_000_000), X, y % 2)
    """
    assert_three_fits_hear_signals_often(script)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@unchecked_only
def test_out_of_memory_is_a_memory_error_and_leaves_the_old_model():
    # The limit rises until the fit succeeds, so that each allocation in turn is the one to fail.
    script = """
        X, y = rng.random((100_000, 4)), rng.random(100_000)
        _, hard = resource.getrlimit(resource.RLIMIT_AS)
        for search in "auto", "sorted":
            model = DecisionTreeRegressor(search=search, n_jobs=1).fit([[0], [1]], [5, 6])
            for spare in 2 ** np.arange(19, 32, 0.5):
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + int(spare), hard))
                try:
                    model.fit(X, y)
                    break
                except MemoryError:
                    print(model.get_n_leaves())
                finally:
                    resource.setrlimit(resource.RLIMIT_AS, (hard, hard))
            print(model.get_n_leaves())
    """
    leaves = output_of(script)
    assert set(leaves) == {"2", "100000"}
    assert leaves.count("100000") == 2


@posix_only
def test_a_forked_child_can_fit_on_threads():
    script = """
        X = rng.random((100_000, 8))
        def fit():
            return DecisionTreeRegressor(max_depth=3, n_jobs=2).fit(X, X[:, 0]).predict(X)
        expected = fit()
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(int((fit() != expected).any()))
        print(os.wait()[1])
    """
    assert output_of(script) == ["0"]
