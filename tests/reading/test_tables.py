"""leaf_table and alternatives."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_array

from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ModelTreeRegressor,
    alternatives,
    best_split,
    leaf_table,
)
from specimens import KINDS, credit_table, fit_on_noise, mixed_table, recounted


@pytest.mark.parametrize("kind", KINDS)
def test_pandas_and_polars_take_the_table_of_any_tree(kind):
    X = mixed_table(0, 100)
    model = fit_on_noise(kind, X)
    table = leaf_table(model, X, model.predict(X))
    assert pd.DataFrame(table).shape == pl.DataFrame(table).shape
    assert pl.Object not in pl.DataFrame(table).dtypes
    assert table["leaf"].tolist() == sorted(set(model.apply(X)))
    assert np.array_equal(table["held_out_rows"], table["rows"])
    if kind != "equations":
        found = np.column_stack([table[name] for name in table if name.startswith("prediction")])
        found = found[table["leaf"].searchsorted(model.apply(X))]
        assert found.ravel().tolist() == model.predict(X).ravel().tolist()
        assert pl.DataFrame(alternatives(model, X, model.predict(X))).height == X.shape[1]


@pytest.mark.parametrize(
    "labels", [np.array([0, 1], "M8[s]"), np.array([b"a", b"b"]), [False, True]]
)
def test_polars_takes_any_labels(labels):
    table = pl.DataFrame(leaf_table(DecisionTreeClassifier().fit([[0], [1]], labels)))
    assert table["prediction"].to_list() == np.array(labels).tolist()


def test_rates_are_observed_although_the_model_is_weighted():
    X, y = credit_table()
    model = DecisionTreeClassifier(max_depth=2, class_weight="balanced").fit(X[:300], y[:300])
    model = recounted(model, X[:300], y[:300])
    y[-1] = "new"
    table = pd.DataFrame(leaf_table(model, X[300:], y[300:])).set_index("leaf")
    rows = pd.DataFrame({"bad": y == "bad", "good": y == "good"}, model.apply(X))
    for name, part in ("", rows[:300]), ("held_out_", rows[300:]):
        by_leaf = part.groupby(level=0)
        assert table[f"{name}rows"].tolist() == by_leaf.size().tolist()
        assert np.allclose(table[f"{name}share"], by_leaf.size() / len(part))
        assert np.allclose(table[[f"{name}rate_bad", f"{name}rate_good"]], by_leaf.mean())
    assert np.array_equal(table["probability_bad"][rows.index], model.predict_proba(X)[:, 0])
    assert table["rule"].str.count("Records = '").tolist() == [1] * 4
    assert not table["rule"].str.contains("Records = '[a-z]*' or missing").any()


def test_a_leaf_that_no_row_reaches_has_no_mean():
    model = DecisionTreeRegressor().fit([[0], [1], [2]], [0, 10, 30])
    table = leaf_table(model, [[0], [0], [2]], [1, 5, 7], sample_weight=[3, 1, 1])
    assert table["rule"] == ["x0 <= 0.5", "0.5 < x0 <= 1.5", "x0 > 1.5"]
    assert table["held_out_rows"].tolist() == [2, 0, 1]
    assert np.array_equal(table["held_out_mean"], [2, np.nan, 7], equal_nan=True)
    assert leaf_table(DecisionTreeRegressor().fit([[0]], [0]))["rule"] == ["all"]


def best_agreement(column, went_left, weights):
    """Try every way to send the column's values, and its gaps, left."""
    values = sorted(column.dropna().unique())
    if column.dtype.kind == "f":
        sets = [part for at in range(len(values)) for part in (values[:at], values[at:])]
    else:
        sets = [np.compress(mask, values) for mask in product([0, 1], repeat=len(values))]
    sides = (column.isin(part) | (column.isna() & gaps) for part in sets for gaps in (False, True))
    return max(np.average(side == went_left, weights=weights) for side in sides)


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize("node", [0, 1])
@pytest.mark.parametrize("weighted", [False, True])
def test_alternatives_are_each_columns_best_split_and_best_imitation(kind, node, weighted):
    X, y = credit_table(120)
    X["twin"] = np.where(X["Records"] == "no", X["income"] // -20, 1)
    y, weights = (y == "bad") * 1, np.arange(120) % 3 * weighted + 1.0
    model = kind(max_depth=2, min_samples_leaf=4).fit(X, y, weights)
    table = pd.DataFrame(alternatives(model, X, y, node, weights))
    assert table["taken"].tolist() == [True, False, False, False]
    assert table["gain"].round(9).is_monotonic_decreasing
    assert table["left_rows"][0] == model.tree_.n_node_samples[node + 1]

    path = model.decision_path(X).toarray() > 0
    rows, went_left = path[:, node], path[path[:, node], node + 1]
    options = {"criterion": model.criterion, "sample_weight": weights[rows], "min_samples_leaf": 4}
    majority = max(np.average(side, weights=weights[rows]) for side in (went_left, ~went_left))
    for found in table.itertuples():
        split = best_split(X[[found.column]][rows], y[rows], **options)
        assert found.gain == pytest.approx(split.gain if split else 0)
        agreement = best_agreement(X[found.column][rows], went_left, weights[rows])
        assert found.agreement == pytest.approx(agreement)
        assert found.adjusted_agreement == pytest.approx((agreement - majority) / (1 - majority))


def test_alternatives_in_words():
    X = pd.DataFrame({"flat": 1, "down": [5, 4, 3, 1, 2], "up": range(5), "c": list("aabbc")})
    y = [0, 0, 1, 1, 1]
    model = DecisionTreeClassifier(max_features=1, random_state=0).fit(X, y)
    table = pd.DataFrame(alternatives(model, X, y)).set_index("column")
    assert table["split"]["down"] == "down <= 3.5"
    assert table["gain"].to_dict() == pytest.approx({"down": 2.4, "up": 2.4, "c": 2.4, "flat": 0})
    table = alternatives(DecisionTreeClassifier().fit(X, y), X, y)
    assert table["surrogate"] == ["down <= 3.5", "up > 1.5", "c != 'a'", None]


def test_alternatives_at_a_leaf_with_an_unseen_level_and_under_a_constraint():
    X, y = pd.DataFrame({"x": [0, 1, 2, 3], "c": list("aabb")}), [3, 2, 1, 0]
    leaf = DecisionTreeRegressor(min_samples_split=9).fit(X, y)
    table = alternatives(leaf, X.assign(c=list("aazz")), y)
    assert table["gain"] == pytest.approx([4, 4])
    assert not table["taken"].any()
    assert np.isnan(table["agreement"]).all()
    X["c"] = X["x"]
    held = DecisionTreeRegressor(monotonic_cst=[1, 0]).fit(X, y)
    assert alternatives(held, X, y)["split"] == ["c <= 1.5", None]


def test_bad_calls_are_refused():
    X, y = np.arange(40.0)[:, None], np.arange(40)
    model = DecisionTreeRegressor().fit(X, y)
    with pytest.raises(ValueError, match="y needs X"):
        leaf_table(model, y=y)
    with pytest.raises(ValueError, match="No row of X reaches node 1"):
        alternatives(model, X[30:], y[30:], node=1)
    with pytest.raises(ValueError, match="ModelTreeRegressor"):
        alternatives(ModelTreeRegressor().fit(X, y), X, y)


def test_rules_with_many_levels_stay_in_proportion_to_the_leaves(monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": rng.integers(0, 300, 600).astype(str), "x": rng.random(600)})
    model = DecisionTreeRegressor(categorical_split="subset", max_depth=1)
    assert not any("more" in rule for rule in leaf_table(model.fit(X, rng.random(600)))["rule"])
    monkeypatch.setattr("cartcore.reading.leaf_table.LEVELS_IN_ALL", 1000)
    rules = leaf_table(model.set_params(max_depth=None).fit(X, rng.random(600)))["rule"]
    assert any(" more}" in rule for rule in rules)
    assert max(map(len, rules)) < 150


@pytest.mark.parametrize(
    "criterion", ["gini", "entropy", "squared_error", "poisson", "gamma", "absolute_error"]
)
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("min_samples_leaf", [1, 6])
@pytest.mark.parametrize("weighted", [False, True])
def test_sparse_alternatives_are_the_dense_ones(criterion, n_outputs, min_samples_leaf, weighted):
    rng = np.random.default_rng(0)
    X = rng.choice([-2, -1, 1, 2, 3, np.nan], (200, 14))
    X *= 1 + (np.arange(14) < 13) * rng.integers(0, 3, X.shape) / 4
    X[rng.random(X.shape) > [0, 1, 0.97, *np.geomspace(0.005, 0.5, 11)]] = 0
    y = rng.integers(0, 3, (200, n_outputs)) + (X[:, 12:13] > 0)
    y = {"gamma": y + 0.5, "squared_error": y + 1e9}.get(criterion, y)
    kind = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    model = kind(criterion=criterion, max_depth=2, min_samples_leaf=min_samples_leaf)
    weights = rng.random(200) if weighted else None
    model.set_params(categorical_features=[13]).fit(X, y, weights)
    found, expected = (
        pd.DataFrame(alternatives(model, rows, y, 0, weights)).sort_values("column")
        for rows in (csr_array(X), X)
    )
    pd.testing.assert_frame_equal(*(each.reset_index(drop=True) for each in (found, expected)))


def test_a_column_of_names_does_not_silence_the_others():
    X = pd.DataFrame({"name": [f"person {at}" for at in range(200)], "x": np.arange(200)})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = DecisionTreeRegressor(max_depth=1).fit(X, X["x"] // 100)
        assert alternatives(model, X, X["x"] // 100)["split"] == ["x <= 99.5", None]
