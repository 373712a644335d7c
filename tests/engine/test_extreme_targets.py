"""Targets that could blind the search: far outliers, plateaus of zeros, and huge constants."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from comparing import assert_matches_oracle, assert_same_splits
from problems import WEIGHTS, Problem


@pytest.mark.parametrize("signs", [[1], [-1], [1, -1], [1, 1, 1], [1, -1, 1, -1]], ids=str)
@pytest.mark.parametrize("distance", [1e9, 1e15, 1e100, 1e300])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_absolute_error_ignores_how_far_outliers_lie(signs, distance, is_weighted):
    rng = np.random.default_rng(len(signs))
    X = np.c_[rng.normal(size=(200, 2)), rng.integers(0, 6, 200)]
    y = X[:, 1] + X[:, 2] % 2 + rng.normal(size=200)
    weights = rng.uniform(1, 1.2, 200) if is_weighted else None
    # No leaf is small enough for the outliers to move its median, so no gain depends on them.
    params = {"criterion": "absolute_error", "min_samples_leaf": 10, "categorical_features": [2]}
    near, far = (
        Problem(X, np.r_[np.multiply(signs, size), y[len(signs) :]], weights, params).fit()
        for size in (100, distance)
    )
    assert_same_splits(far, near)
    assert_allclose(far.predict(X), near.predict(X))


def mostly_zero(rng, rows, **params):
    X, y = rng.normal(size=(rows, 2)), rng.lognormal(size=rows) * (rng.random(rows) < 0.05)
    return Problem(X, y, None, {"criterion": "absolute_error"} | params)


@pytest.mark.parametrize("seed", range(12))
def test_where_no_cut_gains_the_search_starts_from_the_middle_value(seed):
    rng = np.random.default_rng(seed)
    problem = mostly_zero(rng, 150, max_depth=4, min_samples_leaf=[1, 3, 30][seed % 3])
    problem.X[:] = problem.X.round(rng.choice([1, 9]))
    problem.X[rng.random((150, 2)) < [0, 0.2][seed % 2]] = np.nan
    assert_matches_oracle(problem._replace(weights=WEIGHTS[rng.choice([*WEIGHTS])](rng, 150)))


@pytest.mark.parametrize("params", [{}, {"min_samples_leaf": 5}, {"max_features": 1}], ids=str)
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_mostly_zero_targets_grow_no_chain(params, gaps):
    rng = np.random.default_rng(0)
    problem = mostly_zero(rng, 5000, random_state=0, **params)
    problem.X[rng.random((5000, 2)) < gaps] = np.nan
    assert problem.fit().get_depth() < 80


@pytest.mark.parametrize("criterion", ["squared_error", "absolute_error", "poisson", "gamma"])
@pytest.mark.parametrize("constant", [1e17, 1e150, 1e300])
def test_a_constant_output_changes_no_split_however_large(criterion, constant):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 3))
    y = np.exp(X[:, 1] + rng.normal(size=300))
    alone = Problem(X, y, None, {"criterion": criterion, "max_depth": 4})
    expected = alone.fit()
    for model in alone._replace(y=np.c_[np.full(300, constant), y]).fit_every_way():
        assert_same_splits(model, expected)
        assert_allclose(model.predict(X), np.c_[np.full(300, constant), expected.predict(X)])


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**-40, 2.0**900])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_gamma_has_no_unit_and_prunes_by_its_deviance(unit, weights):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 2))
    y = np.exp(2 * X[:, 0] + rng.normal(size=120))
    problem = Problem(X, y, WEIGHTS[weights](rng, 120), {"criterion": "gamma", "max_depth": 4})
    oracle = problem.oracle()

    def least_cost(node):
        cost = node.loss / oracle.w.sum() + 0.01
        return min(cost, sum(map(least_cost, node.children))) if node.children else cost

    expected = least_cost(oracle.grow()[0])
    for model in problem._replace(y=y * unit).with_params(ccp_alpha=0.01).fit_every_way():
        ratios = y * unit / model.predict(X)
        deviance = np.average(ratios - 1 - np.log(ratios), weights=oracle.w)
        assert deviance + 0.01 * model.get_n_leaves() == pytest.approx(expected)


def test_rounding_in_the_first_look_loses_no_tie_over_an_outlier():
    # Fixed point rounds all the other rows the same way, and feature 0 sums them before its cut.
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 100_000))
    y[x.argmax()] = 1e9
    problem = Problem(np.c_[x, -x, -x], y, None, {"criterion": "squared_error", "max_depth": 1})
    assert problem.fit("sorted").tree_.feature[0] == 0
