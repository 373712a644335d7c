"""search="auto" returns the splits of search="sorted", on data made to break its bounds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from comparing import assert_same_splits
from oracle import CLASS_CRITERIA
from problems import ADDITIVE_CRITERIA, Problem, examples, problems, unchecked_only
from traps import TRAPS, plain_problem


def assert_searches_agree(problem, force=True):
    screened, expected = problem.fit("auto", force=force), problem.fit("sorted")
    assert_same_splits(screened, expected)
    scale = np.abs(expected.tree_.value).max()
    assert_allclose(screened.tree_.value, expected.tree_.value, rtol=1e-9, atol=1e-12 * scale)


@pytest.mark.parametrize("trap", TRAPS)
@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
def test_traps(criterion, trap):
    for seed, n_classes in enumerate([2, 2, 5]):
        rng = np.random.default_rng(seed)
        problem = trap(rng, plain_problem(rng, criterion, n_classes))
        if criterion not in (*CLASS_CRITERIA, "squared_error", "poisson"):  # some traps make zeros
            problem = problem._replace(y=problem.y + 0.01)
        assert_searches_agree(problem)


@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
@examples(25)
@given(data=st.data())
def test_random_problems(criterion, data):
    assert_searches_agree(data.draw(problems(criterion, max_rows=2000)))


@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
@unchecked_only
def test_a_full_tree_that_changes_search_on_the_way_down(criterion):
    problem = plain_problem(np.random.default_rng(0), criterion, 2, rows=60_000)
    assert_searches_agree(problem.with_params(max_depth=None), force=False)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_many_classes_on_whole_numbers(criterion, n_outputs, class_weight):
    """Many classes, and columns of 63 to 255 values. Some are mostly zero, or have gaps."""
    rng, rows = np.random.default_rng(0), 4000
    X = rng.integers(0, [63, 64, 65, 80, 81, 82, 200, 255], (rows, 8)) * 1.0
    X[:, ::2] *= rng.random((rows, 4)) < 0.4
    y = (np.sin(X / 20) @ rng.normal(size=(8, n_outputs)) + rng.random((rows, 1))).astype(int) % 6
    X[:, 4:][(rng.random((rows, 4)) < 0.3) & (y[:, :1] < 2)] = np.nan
    params = {"criterion": criterion, "class_weight": class_weight, "max_depth": 7}
    assert_searches_agree(Problem(np.c_[X, rng.normal(size=rows)], y.squeeze(), None, params))


@pytest.mark.parametrize(
    ("criterion", "weighted", "params"),
    [
        ("gini", False, {}),
        ("entropy", True, {"max_features": 12, "random_state": 0}),
        ("squared_error", False, {"categorical_features": [4, 5]}),
        ("poisson", True, {}),
    ],
)
@unchecked_only
def test_a_table_too_large_for_the_cache_whose_subtrees_are_renumbered(criterion, weighted, params):
    rng = np.random.default_rng(0)
    problem = plain_problem(rng, criterion, 3, rows=100_000)
    X = np.c_[problem.X, rng.integers(0, [5, 300, *[40] * 14], (100_000, 16))]
    X[:, 4:6] += (problem.y[:, None] > 1) * (rng.random((100_000, 2)) < 0.3) * 3
    X[rng.random(X.shape) < 0.05] = np.nan
    weights = rng.integers(0, 3, 100_000) * 0.7 if weighted else None
    assert_searches_agree(problem._replace(X=X, weights=weights).with_params(**params))
