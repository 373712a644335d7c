"""The grower of small subtrees gives the splits of the general searches, whatever is asked."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import cartcore
from cartcore._grow import preparation
from comparing import assert_same_splits
from problems import (
    COLUMNS,
    WEIGHTS,
    Problem,
    as_if_large,
    examples,
    make_target,
    problems_with_any_option,
)

SERVED = ["squared_error", "gini", "entropy"]


def by_general_searches(fit):
    """A limit of no sorted rows keeps every node from the grower."""
    with as_if_large(0):
        return fit()


@pytest.mark.parametrize("criterion", SERVED)
@examples(40)
@given(data=st.data())
def test_any_problem(criterion, data):
    problem = data.draw(problems_with_any_option(criterion, max_rows=200))
    general = problem.fit("sorted", 1, 0)
    for search, n_jobs in ("sorted", 1), ("auto", 3):
        small = problem.fit(search, n_jobs, 2**30)
        assert_same_splits(small, general)
        np.testing.assert_allclose(small.tree_.value, general.tree_.value, 1e-9, 1e-12)
        np.testing.assert_allclose(small.tree_.impurity, general.tree_.impurity, 1e-9, 1e-12)


@pytest.mark.parametrize("criterion", SERVED)
@pytest.mark.parametrize("kind", ["RandomForest", "ExtraTrees"])
@pytest.mark.parametrize(
    ("weights", "params"),
    [("none", {}), ("continuous", {"min_weight_fraction_leaf": 0.004}),
     ("none", {"min_samples_leaf": 3, "categorical_features": [1]})],
    ids=str,
)  # fmt: skip
def test_forests(criterion, kind, weights, params):
    """With ranks for the dataset, two tiers, gaps, infinities and a twin."""
    rng = np.random.default_rng(0)
    columns = [column(rng, 400) for column in COLUMNS.values()]
    columns[1] = columns[1] + 2
    X = np.column_stack([*columns, -columns[0], np.where(columns[0] > 1, np.inf, columns[3])])
    y = make_target(rng, criterion, X[:, 0], 3, rounded=False)
    X[rng.random(X.shape) < [0.1, 0.1, 0, 0.5, 0, 0, 0, 0.1]] = np.nan
    sample_weight = WEIGHTS[weights](rng, len(X))
    name = kind + ("Regressor" if criterion == "squared_error" else "Classifier")

    def fit(search):
        forest = getattr(cartcore, name)(8, criterion=criterion, max_features=2, random_state=0)
        return forest.set_params(search=search, **params).fit(X, y, sample_weight)

    for small, general in zip(fit("auto"), by_general_searches(lambda: fit("sorted")), strict=True):
        assert_same_splits(small, general)


def test_a_node_far_from_its_ancestors_mean_still_finds_its_ties():
    """Each level of y is a thousandth as wide as the last, and the twin ties with every cut."""
    rng = np.random.default_rng(1)
    x = np.arange(45.0)
    y = (1e-3 ** (x // 9)).cumsum() * 7 + rng.normal(size=45) * 1e-3 ** (x // 9 + 1)
    problem = Problem(np.column_stack([x, -x]), y, None, {"criterion": "squared_error"})
    small = problem.fit("sorted", 1, 2**30)
    assert_same_splits(small, problem.fit("sorted", 1, 0))
    assert 1 not in small.tree_.feature


@pytest.mark.parametrize("kind", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_a_wide_table_of_zeros_gives_one_forest_however_it_is_held(kind, monkeypatch):
    """Its nodes share their ancestors' stored values, and a dense one is made sparse."""
    rng = np.random.default_rng(2)
    X = rng.integers(-2, 4, (150, 300)) * (rng.random((150, 300)) < 0.04) * 1.0
    X[rng.random(X.shape) < 0.002] = np.nan
    y = rng.integers(0, 3, 150)

    def fit(rows):
        return getattr(cartcore, kind)(8, max_features=3, random_state=0).fit(rows, y)

    forests = fit(X), fit(sparse.csr_array(X))
    monkeypatch.setattr(preparation, "_is_best_made_sparse", lambda *_: False)
    for dense, made_sparse, given_sparse in zip(fit(X), *forests, strict=True):
        assert_same_splits(made_sparse, dense)
        assert_same_splits(given_sparse, dense)
