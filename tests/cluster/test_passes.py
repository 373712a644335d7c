"""A mapped file that is read in passes gives the tree of the same rows in memory.

The passes go through the seam that Dask workers stand behind, so these tests cover its kernels too.
"""

import tempfile
import threading
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor
from cartcore.cluster import growth, rows
from cartcore.estimators import large
from comparing import SPLIT_FIELDS, assert_same_splits
from problems import Problem, examples, problems, unchecked_only
from traps import TRAPS, best_first, plain_problem, two_outputs

CRITERIA = ["gini", "entropy", "squared_error"]


def mapped(X):
    with tempfile.TemporaryFile() as file:
        np.ascontiguousarray(X).tofile(file)
        return np.memmap(file, X.dtype, "r", shape=X.shape)


@contextmanager
def in_passes(X, n_blocks):
    """Yields the kinds of question that the blocks were asked."""
    kinds = set()

    def exchange(self, letters, exchange=rows.RemoteRows.exchange):
        kinds.update(kind for questions, _ in letters for kind, _, _ in questions)
        kinds.update(["slices"] if self._slice_bits else [])
        return exchange(self, letters)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(large, "MIN_BYTES_READ_IN_PASSES", 1)
        patch.setattr(growth, "FILE_BLOCK_BYTES", X.nbytes / n_blocks)
        patch.setattr(growth, "FILE_BYTES_PER_NODE", X.nbytes // 6 + 1)
        patch.setattr(growth, "GATHERED_BYTES", (X.nbytes / 6, X.nbytes))
        patch.setattr(growth, "BYTES_PER_DEPTH", X.nbytes / 8)
        patch.setattr(rows, "MIN_SLICED_ROWS", 0)
        patch.setattr(rows.RemoteRows, "exchange", exchange)
        yield kinds


def assert_passes_agree(problem, screen_every_node):
    expected = problem.fit("sorted")
    with in_passes(problem.X, 5) as kinds:
        model = problem._replace(X=mapped(problem.X)).fit("auto", 2, force=screen_every_node)
    assert "tally" in kinds
    fields = [*SPLIT_FIELDS, "n_node_samples", "levels", "level_offsets", "levels_go_left"]
    assert_same_splits(model, expected, fields)
    for name in "value", "weighted_n_node_samples", "gain_share":
        wanted = getattr(expected.tree_, name)
        scale = 1 if name == "gain_share" else np.abs(wanted).max()
        assert_allclose(getattr(model.tree_, name), wanted, 1e-9, 1e-12 * scale)
    return kinds


@pytest.mark.parametrize("screen_every_node", [True, False])
@pytest.mark.parametrize("criterion", CRITERIA)
@examples(30)
@given(data=st.data())
def test_random_problems(criterion, screen_every_node, data):
    assert_passes_agree(data.draw(problems(criterion, max_rows=200)), screen_every_node)


@pytest.mark.parametrize("trap", [t for t in TRAPS if t not in (best_first, two_outputs)])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_traps(criterion, trap):
    for seed, n_classes in enumerate([2, 5]):
        rng = np.random.default_rng(seed)
        assert_passes_agree(trap(rng, plain_problem(rng, criterion, n_classes)), seed == 0)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_bins_are_sliced_where_there_is_no_signal(criterion):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300_000, 2))
    X[:, 1] = np.where(X[:, 1] > 2, np.nan, np.where(X[:, 1] < -3, -np.inf, X[:, 1]))
    problem = Problem(X, rng.integers(0, 2, len(X)), None, {"criterion": criterion, "max_depth": 3})
    assert "slices" in assert_passes_agree(problem, False)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("split", ["subset", "one_vs_rest"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_categories_of_few_and_of_many_levels(criterion, split, weighted):
    rng = np.random.default_rng(0)
    X = np.c_[rng.integers(0, 6, 4000), rng.integers(0, 400, 4000), rng.normal(size=4000)]
    y = (X[:, 0] % 2 + (X[:, 1] % 3 == 0) + X[:, 2] > 1).astype(int) + (X[:, 0] == 4)
    X[rng.random(X.shape) < 0.05] = np.nan
    params = {"categorical_features": [0, 1], "categorical_split": split, "max_depth": 6}
    weights = rng.integers(0, 3, 4000) * 0.5 if weighted else None
    problem = Problem(X, y, weights, params | {"criterion": criterion})
    assert "sum_levels" in assert_passes_agree(problem, False)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
@unchecked_only
def test_a_mapped_file_without_signal_takes_less_memory_than_its_size(kind):
    rng = np.random.default_rng(0)
    X, y = mapped(rng.random((1_000_000, 28), np.float32)), rng.integers(0, 2, 1_000_000)
    tracemalloc.start()
    try:
        kind(max_depth=3, n_jobs=1).fit(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes  # bins and slices take a quarter of it each


def test_passes_give_the_same_bits_on_any_number_of_threads():
    X = np.random.default_rng(0).normal(size=(3000, 3))
    with in_passes(X, 4):
        one, three = (
            DecisionTreeRegressor(max_depth=5, n_jobs=n).fit(mapped(X), X[:, 0] * X[:, 1]).tree_
            for n in (1, 3)
        )
    for name in "value", "impurity", "gain_share":
        assert_array_equal(getattr(one, name), getattr(three, name))


def test_an_interrupted_fit_leaves_no_thread():
    X, threads = np.random.default_rng(0).normal(size=(3000, 3)), set(threading.enumerate())
    with in_passes(X, 4), pytest.MonkeyPatch.context() as patch:

        def exchange(self, letters, exchange=rows.RemoteRows.exchange):
            if len(letters) > 1:
                raise KeyboardInterrupt
            return exchange(self, letters)

        patch.setattr(rows.RemoteRows, "exchange", exchange)
        with pytest.raises(KeyboardInterrupt) as failure:
            DecisionTreeRegressor(n_jobs=2).fit(mapped(X), X[:, 0])
    assert failure.tb is not None  # as a notebook keeps it
    assert set(threading.enumerate()) <= threads


def test_passes_show_progress(capsys):
    X = np.random.default_rng(0).normal(size=(2000, 3))
    with in_passes(X, 3):
        DecisionTreeRegressor(max_depth=6, verbose=1).fit(mapped(X), X[:, 0])
    assert "growing 100%" in capsys.readouterr().err
