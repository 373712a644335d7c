"""Equations whose terms are strongly correlated, or hold one wild value, against lstsq."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose

from cartcore import ModelTreeRegressor

SERIES = {
    "price": lambda rng, t: 100 * np.exp(rng.normal(0, 0.01, len(t)).cumsum()),
    "smooth": lambda rng, t: np.sin(t / 40) + np.sin(t / 7) + rng.normal(0, 1e-4, len(t)),
    "twice summed": lambda rng, t: rng.normal(size=len(t)).cumsum().cumsum(),
}


def least_squares(X, y):
    """The loss and the slopes."""
    X, y = X - X.mean(axis=0), y - y.mean()
    scales = np.linalg.norm(X, axis=0)
    slopes = np.linalg.lstsq(X / scales, y, rcond=1e-14)[0] / scales
    return np.sum((X @ slopes - y) ** 2), slopes


def lagged(series, lags, rows):
    values = SERIES[series](np.random.default_rng(lags), np.arange(rows + lags))
    windows = sliding_window_view(values, lags + 1)
    return windows[:, :-1], windows[:, -1]


@pytest.mark.parametrize("series", SERIES)
@pytest.mark.parametrize("lags", [5, 17, 30, 50])
def test_every_node_of_lagged_terms_has_the_loss_of_least_squares(series, lags):
    X, y = lagged(series, lags, 700)
    model = ModelTreeRegressor(max_depth=1, min_samples_leaf=300, clip=False).fit(X, y)
    reached = model.decision_path(X).toarray().T.astype(bool)
    losses = [least_squares(X[rows], y[rows])[0] for rows in reached]
    assert len(losses) == 3
    assert_allclose(model.tree_.impurity * model.tree_.n_node_samples, losses, rtol=1e-6)
    assert np.sum((model.predict(X) - y) ** 2) == pytest.approx(sum(losses[1:]), rel=1e-6)


@pytest.mark.parametrize("series", SERIES)
@pytest.mark.parametrize("lags", [17, 50])
def test_the_best_cut_is_found_among_lagged_terms(series, lags):
    X, y = lagged(series, lags, 200)
    model = ModelTreeRegressor(max_depth=1, min_samples_leaf=99).fit(X, y)

    def loss(left):
        return least_squares(X[left], y[left])[0] + least_squares(X[~left], y[~left])[0]

    least = min(loss(x <= s) for x in X.T for s in np.sort(x)[98:101])
    assert loss(model.apply(X) == 1) == pytest.approx(least, rel=1e-6)


def two_slopes(wild, at, gaps=0.0):
    """The slope of column 1 turns where column 0 is 0. Row `at` has a wild value in column 1."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    X[at, 0] = -2
    y = np.where(X[:, 0] > 0, 3, -3) * X[:, 1] + X[:, 2] + rng.normal(0, 0.1, 400)
    X[at, 1] = wild
    X[(rng.random(400) < gaps) & (X[:, 0] < 0) & (np.arange(400) != at), 1] = np.nan
    return X, y


@pytest.mark.parametrize("wild", [1e8, 1e30, -1e30, 1e200])
@pytest.mark.parametrize("at", [0, 201])
@pytest.mark.parametrize("ridge", [0.0, 0.1])
@pytest.mark.parametrize("gaps", [0, 0.05, 0.7])
def test_a_wild_value_leaves_clean_leaves_their_slopes(wild, at, ridge, gaps):
    X, y = two_slopes(wild, at, gaps)
    model = ModelTreeRegressor(max_depth=2, min_samples_leaf=20, ridge=ridge).fit(X, y)
    leaves = model.apply(X)
    clean = set(leaves) - set(leaves[~(abs(X[:, 1]) < 10)])
    assert clean
    for leaf in clean:
        rows = leaves == leaf
        alone = ModelTreeRegressor(min_samples_leaf=400, ridge=ridge).fit(X[rows], y[rows])
        assert_allclose(model.coef_[leaf], alone.coef_[0], rtol=1e-7)
        if not ridge:
            assert_allclose(model.coef_[leaf], least_squares(X[rows], y[rows])[1], rtol=1e-7)


@pytest.mark.parametrize("wild", [1e5, 1e8, 1e14, 1e30, -1e30, 1e100])
@pytest.mark.parametrize("at", [0, 201])
@pytest.mark.parametrize("gaps", [0, 0.05, 0.7])
def test_the_search_does_not_overlook_a_term_with_a_wild_value(wild, at, gaps):
    X, y = two_slopes(wild, at, gaps)
    model = ModelTreeRegressor(max_depth=1, min_samples_leaf=100).fit(X, y)
    terms = np.where(np.isnan(X), model.tree_.equations.fill, X)

    def loss(left):
        return least_squares(terms[left], y[left])[0] + least_squares(terms[~left], y[~left])[0]

    best_on_column_0 = min(loss(X[:, 0] <= s) for s in np.sort(X[:, 0])[170:250])
    assert loss(model.apply(X) == 1) <= best_on_column_0 * (1 + 1e-6)


@pytest.mark.parametrize("code", [1e12, 1e30, -3.4e38, 1e300])
@pytest.mark.parametrize("share", [0.01, 0.4, 0.6])
def test_a_huge_code_in_many_rows_hides_no_slope_in_the_others(code, share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = np.where(X[:, 0] > 0.5, 3, -3) * X[:, 1] + rng.normal(0, 0.1, 400)
    X[X[:, 0] < np.quantile(X[:, 0], share), 1] = code
    model = ModelTreeRegressor(max_depth=1, min_samples_leaf=20).fit(X, y)

    def loss(left):
        sides = (left, ~left)
        return sum(least_squares(X[s] / abs(X[s]).max(axis=0), y[s])[0] for s in sides)

    best_on_column_0 = min(loss(X[:, 0] <= s) for s in np.sort(X[:, 0])[250:300])
    assert loss(model.apply(X) == 1) <= best_on_column_0 * (1 + 1e-6)
