"""Where the signal is weak the screen cuts its bins into slices, and the splits stay the same."""

import tracemalloc

import numpy as np
import pytest

import cartcore
from cartcore._grow import preparation
from comparing import assert_same_bits, assert_same_splits
from problems import (
    ADDITIVE_CRITERIA,
    WEIGHTS,
    Problem,
    make_target,
    refit_as_in_a_forest,
    unchecked_only,
)

ROWS = 70_000


def awkward_columns(rng):
    """Tails of every kind, repeated values, gaps, infinities, a twin and a category."""
    normal = rng.normal(size=(5, ROWS))
    edged = np.where(normal[3] > 2, np.nan, np.where(normal[3] < -3, -np.inf, normal[3]))
    columns = [normal[0], normal[1].round(2), normal[2].clip(0), edged, -normal[0]]
    columns += [rng.standard_cauchy(ROWS) ** 3, 1e308 * np.tanh(normal[4]), np.arange(ROWS) % 5]
    return np.column_stack(columns)


@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
@pytest.mark.parametrize(
    ("strength", "weights", "n_classes"),
    [(0, "none", 2), (0.02, "counts", 3), (0.02, "continuous", 2)],
)
@unchecked_only
def test_the_splits_are_those_of_sorting(criterion, strength, weights, n_classes):
    rng = np.random.default_rng(0)
    X = awkward_columns(rng)
    y = make_target(rng, criterion, strength * X[:, 0], n_classes, rounded=strength == 0)
    params = {"criterion": criterion, "max_depth": 3, "categorical_features": [7]}
    problem = Problem(X, y, WEIGHTS[weights](rng, ROWS), params)
    one, three = (problem.fit("auto", n_jobs, 1000) for n_jobs in (1, 3))
    assert_same_splits(one, problem.fit("sorted"))
    assert_same_bits(three, one)


@pytest.mark.parametrize("params", [{"max_leaf_nodes": 8}, {"min_samples_leaf": 9000}], ids=str)
@unchecked_only
def test_under_other_limits(params):
    rng = np.random.default_rng(1)
    problem = Problem(awkward_columns(rng), rng.normal(size=ROWS), None, params)
    problem = problem.with_params(criterion="squared_error")
    assert_same_splits(problem.fit("auto", force=False), problem.fit("sorted"))


@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
@unchecked_only
def test_noise_is_not_presorted(criterion):
    """That would take 8 bytes a value."""
    rng = np.random.default_rng(3)
    X = rng.standard_normal((300_000, 24), np.float32)
    y = make_target(rng, criterion, np.zeros(len(X)), 2, rounded=False)
    problem = Problem(X, y, None, {"criterion": criterion, "max_depth": 2})
    tracemalloc.start()
    problem.fit("auto", force=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * X.size


@pytest.mark.parametrize("slices_once", [False, True])
def test_in_a_forest(slices_once, monkeypatch):
    if slices_once:
        monkeypatch.setattr(preparation, "MAX_RANKED_ROWS", ROWS)
    rng = np.random.default_rng(2)
    X, y = awkward_columns(rng), rng.integers(0, 2, ROWS)
    forest = cartcore.RandomForestClassifier(2, max_depth=4, random_state=0).fit(X, y)
    for tree, drawn in zip(forest, forest.estimators_samples_, strict=True):
        counts = np.bincount(drawn, minlength=ROWS)
        assert_same_splits(tree, refit_as_in_a_forest(tree, X, y, counts, search="sorted"))
