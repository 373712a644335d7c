"""Forests and folds grow on one prepared dataset, and get the trees of separate fits."""

import tracemalloc
from unittest.mock import Mock

import numpy as np
import pytest
from cartcore._core.tuning import MIN_FOREST_FITS
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from cartcore import (
    DecisionTreeRegressor,
    ModelTreeRegressor,
    PrunedTreeCV,
    RandomForestClassifier,
    RandomForestRegressor,
)
from cartcore._grow import preparation
from cartcore.estimators import cross_validation
from comparing import assert_same_tree
from oracle import CLASS_CRITERIA
from problems import (
    COLUMNS,
    CRITERIA,
    WAYS,
    as_if_large,
    examples,
    make_target,
    problems_with_any_option,
    refit_as_in_a_forest,
)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("rows", "params"),
    [
        (300, {"max_features": 1}),
        (300, {"max_features": 5, "min_samples_leaf": 3, "categorical_features": [2]}),
        (5000, {"max_features": 2, "max_depth": 7}),
    ],
    ids=str,
)
def test_a_forest_on_ranks_has_the_trees_of_single_fits(criterion, rows, params):
    rng = np.random.default_rng(0)
    X = np.column_stack([column(rng, rows) for column in [*COLUMNS.values()] * 2])
    y = make_target(rng, criterion, X[:, 0] + X[:, 2], 4, rounded=False)
    X[:, 6:][rng.random((rows, 6)) < 0.1] = np.nan
    X[:40, 0] = np.tile([0.0, -0.0, np.inf, -np.inf], 10)
    kind = RandomForestClassifier if criterion in CLASS_CRITERIA else RandomForestRegressor
    forest = kind(MIN_FOREST_FITS, criterion=criterion, random_state=0, **params).fit(X, y)
    for tree, drawn in zip(forest.estimators_[:3], forest.estimators_samples_, strict=False):
        counts = np.bincount(drawn, minlength=rows)
        assert_same_tree(tree, refit_as_in_a_forest(tree, X, y, counts, search="sorted"))


def assert_folds_equal_refits(model, X, y, weights):
    folds, grow_fold = [], cross_validation._grow_fold

    def record(model, inputs, train):
        folds.append((train, grow_fold(model, inputs, train)))
        return folds[-1][1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cross_validation, "_grow_fold", record)
        PrunedTreeCV(model, cv=3).fit(X, y, weights)
    assert len(folds) == 3
    for train, tree in folds:
        # Weight 0 keeps a row's class and level known, and is otherwise the same as leaving it out.
        in_fold = np.isin(np.arange(len(y)), train) * (1.0 if weights is None else weights)
        refit = clone(model).set_params(search="sorted").fit(X, y, in_fold)
        assert_same_tree(Mock(tree_=tree), refit)


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(8)
@given(data=st.data(), way=st.sampled_from(WAYS), repeats=st.sampled_from([1, 8]))
def test_each_fold_has_the_tree_of_its_own_rows(criterion, data, way, repeats):
    drawn = problems_with_any_option(criterion, max_rows=100)
    problem = data.draw(drawn.filter(lambda problem: len(problem.y) > 20))
    problem = problem.take(np.tile(np.arange(len(problem.y)), repeats))
    search, n_jobs, max_sorted_rows = way
    with as_if_large(max_sorted_rows):
        assert_folds_equal_refits(problem.estimator(search=search, n_jobs=n_jobs), *problem[:3])


def test_each_fold_of_a_model_tree_fills_gaps_from_its_own_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = abs(X[:, 0]) + X[:, 1] + rng.normal(size=400) / 4
    X[rng.random(X.shape) < 0.2] = np.nan
    assert_folds_equal_refits(ModelTreeRegressor(), X, y, None)


@pytest.mark.parametrize("is_mapped", [False, True])
def test_folds_neither_copy_nor_bin_the_table_again(is_mapped, tmp_path, monkeypatch):
    X = np.random.default_rng(0).normal(size=(70_000, 60))
    y = X[:, 0] + X[:, 1] * X[:, 2]
    if is_mapped:
        np.save(tmp_path / "X.npy", X)
        X = np.load(tmp_path / "X.npy", mmap_mode="r")
    spies = {name: Mock(wraps=getattr(preparation, name)) for name in ["Dataset", "bin_values"]}
    for name, spy in spies.items():
        monkeypatch.setattr(preparation, name, spy)
    tracemalloc.start()
    try:
        PrunedTreeCV(DecisionTreeRegressor(max_depth=3, n_jobs=1), cv=5).fit(X, y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [spy.call_count for spy in spies.values()] == [1, 1]
    assert peak < 0.7 * X.nbytes  # a copy of one fold's rows would be 0.8
