"""Repeated rows, counts, class factors and plain weights are four ways to the same tree."""

from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cartcore import DecisionTreeClassifier
from cartcore._data.weighting import Weighting
from cartcore._grow import builder, preparation
from comparing import assert_same_tree
from problems import (
    ADDITIVE_CRITERIA,
    COLUMNS,
    CRITERIA,
    FEW_VALUED,
    LIMITS,
    WAYS,
    Problem,
    examples,
    problems_with_any_option,
)

ways = st.sampled_from(WAYS)
binned_ways = st.sampled_from([way for way in WAYS if way[0] == "auto"])
limits_on_weight = {name: LIMITS[name] for name in LIMITS if "samples" not in name}
limits_on_rows = LIMITS | {
    "min_samples_leaf": st.integers(2, 40),
    "min_samples_split": st.integers(3, 90),
}


@contextmanager
def without_shortcuts():
    """No row is merged, and every weight is a plain float."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(preparation, "find_representatives", lambda *_: None)
        patch.setattr(builder, "find_pattern", lambda data: Weighting(weights=data.weights))
        yield


@contextmanager
def recorded_weightings():
    weightings, weigh_rows = [], builder.weigh_rows

    def record(*args, **options):
        weightings.append(weigh_rows(*args, **options))
        return weightings[-1]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(builder, "weigh_rows", record)
        yield weightings


def assert_shortcuts_change_nothing(problem, way):
    model = problem.fit(*way)
    with without_shortcuts():
        expected = problem.fit()
    assert_same_tree(model, expected)
    if expected.tree_.observed_value is not None:
        assert_allclose(model.tree_.observed_value, expected.tree_.observed_value)


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(20)
@given(data=st.data(), way=ways, most=st.sampled_from([3, 3, 40]))
def test_a_weight_of_three_is_three_rows(criterion, data, way, most):
    problem = data.draw(problems_with_any_option(criterion, max_rows=150, limits=limits_on_weight))
    if problem.params.get("categorical_split") == "auto":  # its charge for chance counts rows
        problem = problem.with_params(categorical_split="subset")
    least = 1 if "categorical_features" in problem.params else 0  # so that the codes stay the same
    counts = np.r_[1, np.random.default_rng(0).integers(least, most + 1, len(problem.y) - 1)]
    rows = np.repeat(np.arange(len(counts)), counts)
    weighted, repeated = problem._replace(weights=counts), problem._replace(weights=None).take(rows)
    fields = ["weighted_n_node_samples", "impurity", "gain_share"]
    assert_same_tree(weighted.fit(*way), repeated.fit(*way), fields)


@pytest.mark.parametrize("categorical", [0, 1])
@pytest.mark.parametrize("total", [10**7, 2 * 10**9])
def test_large_whole_weights_keep_the_tie_rule(categorical, total):
    x = np.arange(8) % 2
    params = {"criterion": "squared_error", "categorical_features": [categorical]}
    for seed in range(10):
        rng = np.random.default_rng(seed)
        problem = Problem(
            np.c_[x, x], rng.normal(size=2)[x], rng.integers(1, total // 8, 8), params
        )
        for model in problem.fit_every_way():
            assert model.tree_.feature[0] == 0
            assert model.tree_.gain_share[0] == pytest.approx(1, rel=1e-13, abs=0)


ROW_WEIGHTS = {
    "none": lambda rng, y: None,
    "a mask": lambda rng, y: np.r_[1, rng.integers(0, 2, len(y) - 1)],
    "whole": lambda rng, y: np.r_[1, rng.integers(0, 5, len(y) - 1)],
    "large and whole": lambda rng, y: rng.integers(1, 2**31 // len(y), len(y)),
    "fractions": lambda rng, y: rng.lognormal(size=len(y)) * np.r_[1, rng.random(len(y) - 1) < 0.9],
    "by target": lambda rng, y: rng.lognormal(size=len(y))[np.unique(y, return_inverse=True)[1]],
}


@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
@pytest.mark.parametrize("weights", ROW_WEIGHTS)
@examples(10)
@given(data=st.data(), way=binned_ways)
def test_merged_rows_give_the_tree_of_all_the_rows(criterion, weights, data, way):
    options = {"limits": limits_on_rows, "columns": COLUMNS | FEW_VALUED}
    problem = data.draw(problems_with_any_option(criterion, **options))
    rng = np.random.default_rng(0)
    problem = problem.take(np.r_[np.arange(len(problem.y)), rng.integers(0, len(problem.y), 600)])
    problem = problem._replace(weights=ROW_WEIGHTS[weights](rng, problem.y))
    assert_shortcuts_change_nothing(problem, way)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@examples(40)
@given(data=st.data(), way=ways, spread=st.sampled_from([0.1, 1, 4]))
def test_class_factors_give_the_tree_of_plain_weights(criterion, data, way, spread):
    options = {"max_rows": 400, "max_classes": 8, "columns": COLUMNS | FEW_VALUED}
    problem = data.draw(problems_with_any_option(criterion, **options))
    factors = np.random.default_rng(0).lognormal(0, spread, 8)
    assert_shortcuts_change_nothing(problem._replace(weights=factors[problem.y]), way)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3, 1: 1, 2: 2}], ids=str)
@pytest.mark.parametrize(
    "limit", [{}, {"min_samples_leaf": 30}, {"min_samples_split": 90}], ids=str
)
def test_a_census_table_is_merged_and_still_reports_its_own_rows(class_weight, limit):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4, (40_000, 3)) * 1.0
    y = np.digitize(X[:, 0] * X[:, 1] + 3 * rng.normal(size=len(X)), [3, 8])
    problem = Problem(X, y, None, {"criterion": "gini", "class_weight": class_weight} | limit)
    with recorded_weightings() as weightings:
        model = problem.fit("auto", force=False)
    if "min_samples_leaf" not in limit or class_weight is None:
        assert weightings[0].repeats is not None
        assert (weightings[0].class_factors is not None) == (class_weight == "balanced")
    assert_shortcuts_change_nothing(problem, ("auto", 1))

    counts = model.decision_path(X).toarray().T @ np.eye(3)[y]
    assert model.tree_.n_node_samples.tolist() == counts.sum(axis=1).tolist()
    observed = model.tree_.observed_value if class_weight else model.tree_.value
    assert_allclose(observed[:, 0], counts / counts.sum(axis=1, keepdims=True))


@pytest.mark.parametrize(("unit", "is_merged"), [(0.1, True), (1e305, False)])
def test_any_weights_of_equal_rows_are_merged_unless_their_total_could_overflow(unit, is_merged):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (40_000, 3)) * 1.0, rng.integers(0, 3, 40_000) * 1.0
    problem = Problem(X, y, rng.integers(1, 4, len(y)) * unit, {"criterion": "squared_error"})
    with recorded_weightings() as weightings:
        problem.fit("auto", force=False)
    assert (weightings[0].repeats is not None) == is_merged
    assert_shortcuts_change_nothing(problem, ("auto", 1))


@pytest.mark.parametrize("sizes", [(1, 49), (3, 7), (7, 3), (10, 93), (11, 3, 29), (999, 1300, 7)])
def test_the_first_class_wins_a_leaf_of_balanced_classes(sizes):
    y = np.random.default_rng(0).permutation(np.repeat(np.arange(len(sizes)), sizes))
    model = DecisionTreeClassifier(class_weight="balanced").fit(np.zeros((len(y), 1)), y)
    assert model.predict([[0]]) == [0]


@pytest.mark.parametrize("y", [[0, 1, 1], [1, 0, 0]])
def test_the_first_class_wins_where_only_rounding_parts_the_weights(y):
    assert DecisionTreeClassifier().fit([[0]] * 3, y, [0.3, 0.1, 0.2]).predict([[0]]) == [0]


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_a_nearly_weightless_class_costs_the_gain_no_precision(criterion):
    x = np.arange(60) % 2
    y = np.r_[np.tile([0, 1], 20), np.tile([2, 1], 10)]
    params = {"criterion": criterion, "max_depth": 1}
    for heavy in np.geomspace(1e3, 1e8, 20):
        problem = Problem(x[:, None], y, np.array([0.3, heavy, 0.7])[y], params)
        root = problem.oracle().grow()[0]
        exact = problem.with_params(categorical_features=[0]).fit().tree_.gain_share[0]
        assert exact == pytest.approx(root.gain / root.loss)
        for model in problem.fit_every_way():
            assert model.tree_.gain_share[0] == pytest.approx(exact, rel=2e-13, abs=0)
