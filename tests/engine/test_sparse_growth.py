"""A sparse matrix gives the dense table's tree, in memory that follows its stored values."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from cartcore import DecisionTreeRegressor, ModelTreeRegressor, PrunedTreeCV
from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data
from cartcore._grow.builder import prepare
from comparing import assert_same_bits, assert_same_splits, assert_same_tree
from problems import (
    CRITERIA,
    MOSTLY_ZERO,
    Problem,
    examples,
    problems,
    problems_with_any_option,
    unchecked_only,
)

formats = st.sampled_from([sparse.csr_array, sparse.csc_array])


def untidy(X, form):
    """Each value stored as two halves, in no order, and some zeros stored too."""
    rng = np.random.default_rng(0)
    lines = X if form is sparse.csr_array else X.T
    major, minor = np.tile(np.nonzero((lines != 0) | (rng.random(lines.shape) < 0.2)), 2)
    order = np.lexsort((rng.random(len(major)), major))
    bounds = np.append(0, np.bincount(major, minlength=len(lines)).cumsum())
    return form((lines[major, minor][order] / 2, minor[order], bounds), X.shape)


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(40)
@given(data=st.data(), form=formats, outputs=st.sampled_from([1, 1, 1, 2]))
def test_the_tree_is_that_of_the_dense_table(criterion, data, form, outputs):
    options = {"max_rows": 300, "columns": MOSTLY_ZERO, "outputs": outputs}
    dense = data.draw(problems_with_any_option(criterion, **options))
    stored = dense._replace(X=untidy(dense.X, form))
    model = stored.fit("auto")
    assert_same_tree(model, dense.fit())
    assert_same_bits(stored.fit("auto", 3), model)


@pytest.mark.parametrize(("density", "stays_sparse"), [(0.05, True), (0.2, False)])
def test_a_long_matrix_with_few_zeros_is_fitted_as_a_dense_one(density, stays_sparse):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 20)) * (rng.random((2000, 20)) < density)
    y, stored = X.sum(axis=1) + rng.normal(size=2000), sparse.csr_array(X)
    prepared = prepare(Data(stored, y[:, None]), GrowthParameters("squared_error"), 1, 1)
    assert sparse.issparse(prepared.X) == stays_sparse
    searches = (PrunedTreeCV(DecisionTreeRegressor(), cv=3).fit(table, y) for table in (stored, X))
    assert_same_tree(*(search.full_estimator_ for search in searches))


@examples(25)
@given(problems("squared_error", max_rows=200, columns=MOSTLY_ZERO), formats)
def test_model_trees_are_those_of_the_dense_table(problem, form):
    X, y, weights, params = problem
    params = {name: value for name, value in params.items() if name != "criterion"}
    model = ModelTreeRegressor(**params).fit(untidy(X, form), y, weights)
    assert_same_tree(model, ModelTreeRegressor(**params).fit(X, y, weights))


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(5)
@given(data=st.data(), form=formats)
def test_cross_validation_is_that_of_the_dense_table(criterion, data, form):
    drawn = problems_with_any_option(criterion, max_rows=200, columns=MOSTLY_ZERO)
    problem = data.draw(drawn.filter(lambda problem: len(problem.y) > 20))
    model, expected = (
        PrunedTreeCV(problem.estimator(), cv=3).fit(X, problem.y, problem.weights)
        for X in (untidy(problem.X, form), problem.X)
    )
    assert_same_tree(model.best_estimator_, expected.best_estimator_)
    assert_allclose(model.cv_table_["cv_risk"], expected.cv_table_["cv_risk"], rtol=1e-9)


@pytest.mark.parametrize(
    "params",
    [{}, {"max_features": "sqrt"}, {"splitter": "random"}, {"max_leaf_nodes": 30}],
    ids=str,
)
@pytest.mark.parametrize("folds", [None, 2])
@unchecked_only
def test_memory_follows_the_stored_values(params, folds):
    rng, size, n_stored = np.random.default_rng(0), 20_000, 40_000
    X = sparse.csr_array((rng.normal(size=n_stored), rng.integers(0, size, (2, n_stored))))
    y = rng.normal(size=X.shape[0])
    model = DecisionTreeRegressor(max_depth=6, n_jobs=1, random_state=0, **params)
    model = PrunedTreeCV(model, cv=folds) if folds else model
    tracemalloc.start()
    try:
        model.fit(X, y)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 500 * n_stored  # one bit for each cell would be 1,250


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_zeros_that_weigh_next_to_nothing_are_not_found_by_subtraction(criterion):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.random((40, 1)) * (np.arange(40) % 4 > 0)[:, None]
        weights = rng.random(40) * np.where(X[:, 0] == 0, 1e-17, 1)
        problem = Problem(X, rng.integers(0, 3, 40), weights, {"criterion": criterion})
        problem = problem.with_params(max_depth=2)
        assert_same_splits(problem._replace(X=sparse.csr_array(X)).fit(), problem.fit())
