from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import BaggingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestRegressor,
    shap_values,
    to_sklearn,
)
from cartcore.reading import shap as threads
from cartcore.tree.conditions import walk
from specimens import chain, fit_on_noise, mixed_table, passes, tuned, tuned_table


def by_coalitions(model, X):
    """Shapley's sum over every set of known columns, where an unknown one splits the weight."""
    tree, n = model.tree_, X.shape[1]
    weight, visits = tree.weighted_n_node_samples, list(walk(tree, model.schema_))
    takes = {child: passes(c, X[c.name]) for visit in visits for child, c in visit.branches}

    def expected(known):
        arrives = np.ones((tree.node_count, len(X)))
        for visit in visits:
            for child, asked in visit.branches:
                share = weight[child] / weight[visit.node]
                arrives[child] = arrives[visit.node] * (
                    takes[child] if asked.feature in known else share
                )
        leaves = tree.feature < 0
        return arrives[leaves].T @ tree.value[leaves].reshape(tree.n_leaves, -1)

    worth = {frozenset(s): expected(s) for k in range(n + 1) for s in combinations(range(n), k)}
    values = [
        sum((worth[s | {j}] - worth[s]) / (n * comb(n - 1, len(s))) for s in worth if j not in s)
        for j in range(n)
    ]
    return np.stack(values, axis=1), worth[frozenset()][0]


@pytest.mark.parametrize("kind", ["classes", "one_vs_rest", "regression", "several_numbers"])
@pytest.mark.parametrize("columns", [slice(0, 5), slice(5, 10), slice(1, 3)])
def test_values_equal_the_sum_over_coalitions(kind, columns):
    model = fit_on_noise(kind, mixed_table(0, 60).iloc[:, columns])
    X = mixed_table(1, 70, unseen=True).iloc[:, columns]
    for found, expected in zip(shap_values(model, X), by_coalitions(model, X), strict=True):
        assert_allclose(np.reshape(found, expected.shape), expected, atol=1e-13)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_values_equal_those_of_the_shap_package(n_classes):
    shap = pytest.importorskip("shap")
    rng = np.random.default_rng(0)
    X = np.where(rng.random((400, 12)) < 0.05, np.nan, rng.integers(0, 50, (400, 12)))
    y = rng.integers(0, n_classes or 100, 400)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    model = kind().fit(X, y, rng.integers(1, 4, 400))
    explainer = shap.TreeExplainer(to_sklearn(model, X))
    values, base = shap_values(model, X[:100])
    assert_allclose(values, explainer.shap_values(X[:100]), atol=1e-9)
    assert_allclose(base, explainer.expected_value)


@pytest.mark.parametrize("kind", ["regression", "several_numbers", "several_classes", "pruned"])
def test_values_add_up_to_the_prediction(kind):
    model, X = fit_on_noise(kind, mixed_table(0)), mixed_table(1, unseen=True)
    values, base = shap_values(model, X)
    expected = getattr(model, "predict_proba", model.predict)(X)
    if kind != "several_classes":
        values, base, expected = [values], [base], [expected]
    for own, start, end in zip(values, base, expected, strict=True):
        assert_allclose(start + own.sum(axis=1), end, atol=1e-12)


def test_medians_add_up_and_a_large_offset_costs_no_precision():
    rng = np.random.default_rng(0)
    X, y = rng.random((100, 3)), rng.integers(0, 100, 100) ** 2
    near, far = (DecisionTreeRegressor(criterion="absolute_error", max_depth=4) for _ in range(2))
    values, base = shap_values(near.fit(X, y), X)
    assert_allclose(base + values.sum(axis=1), near.predict(X), atol=1e-9)
    assert_allclose(shap_values(far.fit(X, y + 2.0**50), X)[0], values, atol=1e-9)


@pytest.mark.parametrize(("depth", "n_features"), [(0, 2), (5000, 3), (400, 400)])
def test_trees_of_any_depth_add_up(depth, n_features):
    model = chain(depth, n_features)
    X = np.random.default_rng(0).random((5, 1)) * depth + np.zeros(n_features)
    values, base = shap_values(model, X)
    assert_allclose(base + values.sum(axis=1), model.predict(X), atol=1e-7)


def test_threads_change_no_bit(monkeypatch):
    model, X = fit_on_noise("classes", mixed_table(0), n_jobs=1), mixed_table(1)
    expected, _ = shap_values(model, X)
    monkeypatch.setattr(threads, "MOST_ROWS", 9)
    assert np.array_equal(shap_values(model.set_params(n_jobs=3), X)[0], expected)


def test_a_forest_gets_the_average_of_its_trees_values():
    X = pd.DataFrame(np.random.default_rng(0).random((80, 4)))
    forest = RandomForestRegressor(4, random_state=0, n_jobs=2).fit(X, X[0] * X[1])
    each = zip(*(shap_values(model, X) for model in forest.estimators_), strict=True)
    for found, parts in zip(shap_values(forest, X), each, strict=True):
        assert_allclose(found, np.mean(parts, axis=0), atol=1e-14)


def test_what_cannot_be_explained_is_refused_by_name():
    X = pd.DataFrame(np.random.default_rng(0).random((80, 2)))
    with pytest.raises(ValueError, match="ModelTreeRegressor"):
        shap_values(fit_on_noise("equations", X), X)
    with pytest.raises(TypeError, match="BaggingRegressor"):
        shap_values(BaggingRegressor(DecisionTreeRegressor(), 2).fit(X, X[0]), X)
    with pytest.raises(ValueError, match="expecting 2 features"):
        shap_values(fit_on_noise("regression", X), X[[0]])


def test_a_pipeline_is_explained_by_the_columns_of_its_last_step():
    X = pd.DataFrame({"job": list("abc") * 9})
    pipeline = make_pipeline(OneHotEncoder(), RandomForestRegressor(3)).fit(X, range(27))
    values, base = shap_values(pipeline, X)
    assert values.shape == (27, 3)
    assert_allclose(base + values.sum(axis=1), pipeline.predict(X))


def test_a_lone_row_counts_as_a_table_of_one():
    X = mixed_table(0, 50)
    model, row = fit_on_noise("classes", X), X.iloc[7]
    for form in row, row.to_dict(), list(row), row.to_numpy():
        assert np.array_equal(shap_values(model, form)[0], shap_values(model, X[7:8])[0])


def test_only_long_work_shows_its_progress(monkeypatch, capsys):
    X = mixed_table(0, 50)
    forest = RandomForestRegressor(3).fit(X, range(50))
    shap_values(forest, X)
    assert not capsys.readouterr().err
    monkeypatch.setattr(threads, "LONG_WORK", 1000)
    shap_values(forest, X)
    assert "SHAP values 100%" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["numbers", "two_classes", "costs", "one_class"])
def test_a_tuned_forests_values_add_up_to_the_mean_before_calibration(kind):
    model, X = tuned(kind), tuned_table(1)[0]
    values, base = shap_values(model, X)
    expected = model.predict(X) if kind == "numbers" else model.predict_proba(X, calibrated=False)
    assert_allclose(base + values.sum(axis=1), expected, atol=1e-12)
