"""ModelTreeRegressor: its equations on awkward numbers, its parameters and its refusals."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cartcore import DecisionTreeRegressor, ModelTreeRegressor
from cartcore.tree.equations import MAX_TERMS

Textbook = partial(ModelTreeRegressor, max_depth=None, min_samples_leaf=1, clip=False)

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
Y = 2 * abs(X[:, 0]) + X[:, 1] + RNG.normal(0, 0.3, 600)
COUNTS = RNG.integers(0, 4, 600)

AWKWARD = {
    "plain": X,
    "float32": X.astype(np.float32),
    "integers": (100 * X).astype(np.int16),
    "a constant": np.c_[X, np.full(600, 0.1)],
    "collinear": np.c_[X, X[:, 1] + X[:, 2], 0.3 * X[:, 1]],
    "every dummy": np.c_[X, np.eye(4)[COUNTS]],
    "epoch seconds": 1.7e9 + 1e3 * X,
    "epoch microseconds": 1.7e15 + np.round(1e9 * X),
    "scales 1 and 1e7": X * [1, 1e7, 1e-7],
    "huge": X * 1e200,
    "tiny": X * 1e-200,
}


def standardized(columns):
    centred = columns - columns[0].astype(float)
    return centred / np.where(centred.any(axis=0), abs(centred).max(axis=0), 1)


def assert_same_splits(model, expected):
    assert_array_equal(model.tree_.feature, expected.tree_.feature)
    assert_array_equal(model.tree_.threshold, expected.tree_.threshold)


@pytest.mark.parametrize("unit", [1, 1e-5])
@pytest.mark.parametrize("name", AWKWARD)
@pytest.mark.parametrize("kind", [Textbook, ModelTreeRegressor, partial(Textbook, ridge=1.0)])
def test_a_plane_is_one_leaf_and_a_kink_is_two(kind, name, unit):
    columns, z = AWKWARD[name], standardized(AWKWARD[name])
    kink = np.sort(z[:, 0])[250:252].mean()
    plane = 5 + z.sum(axis=1)
    for y, n_leaves in (plane, 1), (plane + 3 * abs(z[:, 0] - kink), 2):
        model = kind().fit(columns, unit * y)
        assert model.get_n_leaves() == n_leaves
        assert_allclose(model.predict(columns) / unit, y, atol=1e-8)
    assert_array_equal(model.apply(columns) == 1, z[:, 0] <= kink)


@pytest.mark.parametrize("n_rows", [1, 2, 5, 9])
def test_fewer_rows_than_coefficients_are_met_by_one_leaf(n_rows):
    columns = X.reshape(-1, 8)[:n_rows]
    model = Textbook().fit(columns, Y[:n_rows])
    assert model.get_n_leaves() == 1
    assert_allclose(model.predict(columns), Y[:n_rows], atol=1e-10)


def test_coefficients_are_in_the_callers_units_and_columns():
    columns = X * [1, 1e7, 1] + [0, 3e7, 0]
    model = Textbook(max_depth=2, min_samples_leaf=20, linear_features=[1, 0]).fit(columns, Y)
    for node, rows in enumerate(model.decision_path(columns).toarray().T.astype(bool)):
        expected = np.linalg.lstsq(np.c_[np.ones(600), columns[:, :2]][rows], Y[rows])[0]
        assert_allclose([model.intercept_[node], *model.coef_[node]], [*expected, 0], rtol=1e-6)


def test_missing_terms_count_as_the_weighted_training_mean():
    gaps = np.where(X[::-1] > 1, np.nan, X)
    model = Textbook(max_depth=2, min_samples_leaf=20).fit(gaps, Y, COUNTS)
    means = np.nanmean(gaps.repeat(COUNTS, axis=0), axis=0)
    leaves, filled = model.apply(gaps), np.where(np.isnan(gaps), means, gaps)
    expected = model.intercept_[leaves] + (model.coef_[leaves] * filled).sum(axis=1)
    assert_allclose(model.predict(gaps), expected)


def test_ridge_solves_its_stated_problem_and_moves_no_split():
    plain, model = (Textbook(max_depth=2, ridge=ridge).fit(X, Y) for ridge in (0.0, 0.5))
    assert_same_splits(model, plain)
    losses = plain.tree_.impurity * plain.tree_.n_node_samples
    for node, rows in enumerate(model.decision_path(X).toarray().T.astype(bool)):
        centred = X[rows] - X[rows].mean(axis=0)
        penalty = np.diag(0.5 * losses[node] * X[rows].var(axis=0) / Y[rows].var())
        slopes = np.linalg.solve(centred.T @ centred + penalty, centred.T @ Y[rows])
        assert_allclose(model.coef_[node], slopes)
        assert_allclose(model.intercept_[node], np.mean(Y[rows] - X[rows] @ slopes))


def test_ridge_has_no_units_and_weight_3_is_three_rows():
    model = Textbook(max_depth=2, ridge=0.1)
    expected = model.fit(X.repeat(COUNTS, axis=0), Y.repeat(COUNTS)).predict(X)
    assert_allclose(model.fit(X, Y, COUNTS).predict(X), expected)
    rescaled = X * [1e-9, 1e7, 1] + [0, 0, 1000]
    assert_allclose(model.fit(rescaled, Y * 1e-5, COUNTS * 1e30).predict(rescaled), expected * 1e-5)


def test_clip_keeps_to_each_leafs_targets():
    clipped, free = (ModelTreeRegressor(clip=clip).fit(X, Y) for clip in (True, False))
    ranges = pd.Series(Y).groupby(free.apply(X)).agg(["min", "max"]).loc[free.apply(10 * X)]
    expected = free.predict(10 * X).clip(*ranges.to_numpy().T)
    assert_array_equal(clipped.predict(10 * X), expected)
    assert (free.predict(10 * X) != expected).any()


def test_defaults_survive_a_wild_value_in_training_and_in_new_rows():
    wild = X.copy()
    wild[0, 1] = wild[-1, 0] = 999999
    assert ModelTreeRegressor().fit(wild[:400], Y[:400]).score(wild[400:], Y[400:]) > 0.85


@pytest.mark.parametrize(("terms", "rows"), [([0], 20), (None, 40)])
def test_a_leaf_has_ten_rows_per_coefficient_by_default(terms, rows):
    model = ModelTreeRegressor(linear_features=terms).fit(X, Y)
    expected = ModelTreeRegressor(linear_features=terms, min_samples_leaf=rows).fit(X, Y)
    assert_same_splits(model, expected)


def test_without_terms_it_is_a_regression_tree():
    model = Textbook(max_depth=4, linear_features=[]).fit(X, Y)
    expected = DecisionTreeRegressor(max_depth=4).fit(X, Y)
    assert_same_splits(model, expected)
    assert_allclose(model.predict(X), expected.predict(X))


def test_threads_change_no_bit_and_row_order_no_split():
    rng = np.random.default_rng(1)
    columns = rng.normal(size=(20_000, 3))
    y = np.sin(3 * columns[:, 0]) * columns[:, 1] + rng.normal(size=20_000)
    one, many = (ModelTreeRegressor(n_jobs=n_jobs).fit(columns, y) for n_jobs in (1, 4))
    assert_array_equal(many.predict(columns), one.predict(columns))
    assert_same_splits(ModelTreeRegressor().fit(columns[::-1], y[::-1]), one)


def table():
    return pd.DataFrame(
        {
            "x": X[:, 0],
            "town": np.array(list("abcd"))[COUNTS],
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(600), "D"),
            "size": pd.Categorical(COUNTS % 2, ordered=True),
            "open": X[:, 1] > 0,
        }
    )


def test_the_default_terms_are_all_but_the_categories():
    model = ModelTreeRegressor().fit(table(), 2 * X[:, 0] + np.arange(600) - 3 * (X[:, 1] > 0))
    assert_allclose(model.coef_, [[2, 0, 1 / 86400e6, 0, -3]])


@pytest.mark.parametrize("terms", [["open", "x"], [0, 4], np.array([1, 0, 0, 0, 1], bool)])
def test_terms_by_name_index_or_mask(terms):
    model = ModelTreeRegressor(linear_features=terms).fit(table(), Y)
    assert np.flatnonzero(model.coef_[0]).tolist() == [0, 4]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"linear_features": ["town"]}, "'town', a category"),
        ({"linear_features": ["size"]}, "'size', a category"),
        ({"linear_features": ["nope"]}, "linear_features lists 'nope'"),
        ({"linear_features": [True]}, "linear_features is a mask of 1"),
        ({"linear_features": "x"}, "'linear_features' parameter"),
        ({"ridge": -1}, "'ridge' parameter"),
        ({"ridge": np.inf}, "'ridge' parameter"),
        ({"clip": "no"}, "'clip' parameter"),
        ({"min_samples_leaf": 0}, "must be None, an int >= 1"),
    ],
)
def test_bad_parameters_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        ModelTreeRegressor(**parameters).fit(table(), Y)


def test_an_infinity_is_refused_only_where_an_equation_would_read_it():
    rows = table()
    rows.loc[0, "x"] = -np.inf
    with pytest.raises(ValueError, match="'x' of X holds an infinity"):
        ModelTreeRegressor().fit(rows, Y)
    assert ModelTreeRegressor(linear_features=["open"]).fit(rows, Y).score(rows, Y) > 0.7
    unweighted = ModelTreeRegressor().fit(rows, Y, np.arange(600) > 0)
    assert_allclose(unweighted.coef_, ModelTreeRegressor().fit(rows[1:], Y[1:]).coef_)


def test_opposite_infinities_have_no_prediction():
    y = X.sum(axis=1)
    model = ModelTreeRegressor().fit(X, y)
    assert model.predict([[np.inf, 0, 0]]) == y.max()
    with pytest.raises(ValueError, match="Row 1 of X has no prediction"):
        model.predict([[0, 0, 0], [np.inf, -np.inf, 0]])


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_slopes_beyond_float64_are_refused(unit):
    with pytest.raises(ValueError, match="range of float64"):
        ModelTreeRegressor().fit(X * unit, Y / unit)


def test_too_many_terms_are_refused_but_any_column_may_be_split():
    wide = np.random.default_rng(2).normal(size=(200, MAX_TERMS + 1))
    y = wide[:, 0] + 9 * (wide[:, -1] > 0)
    with pytest.raises(ValueError, match="Narrow linear_features"):
        ModelTreeRegressor().fit(wide, y)
    model = Textbook(linear_features=range(MAX_TERMS)).fit(wide, y)
    assert model.tree_.feature.tolist() == [MAX_TERMS, -2, -2]


def test_several_outputs_are_refused():
    with pytest.raises(ValueError, match="several outputs"):
        ModelTreeRegressor().fit(X, X)
