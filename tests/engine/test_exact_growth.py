"""Whole trees against the brute-force oracle, with either search, on one thread and on several."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comparing import assert_matches_oracle, assert_sums_match, gain_taken, nodes_as_routed
from problems import ADDITIVE_CRITERIA, CRITERIA, LIMITS, Problem, examples, problems


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(50)
@given(data=st.data())
def test_one_output(criterion, data):
    assert_matches_oracle(data.draw(problems(criterion)))


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(15)
@given(data=st.data(), outputs=st.integers(2, 3))
def test_several_outputs(criterion, data, outputs):
    assert_matches_oracle(data.draw(problems(criterion, outputs=outputs)))


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(15)
@given(data=st.data(), leaves=st.integers(2, 12))
def test_best_first_growth(criterion, data, leaves):
    assert_matches_oracle(data.draw(problems(criterion)).with_params(max_leaf_nodes=leaves))


@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
@examples(4)
@given(data=st.data())
def test_more_rows_than_buckets(criterion, data):
    problem = data.draw(problems(criterion, max_rows=600, max_classes=12))
    assert_matches_oracle(problem.with_params(max_depth=2))


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(20)
@given(data=st.data(), leaves=st.none() | st.integers(2, 8))
def test_monotonic_constraints(criterion, data, leaves):
    problem = data.draw(problems(criterion, max_classes=2))
    signs = [data.draw(st.sampled_from([1, -1, 0])) for _ in problem.X.T]
    assert_matches_oracle(problem.with_params(monotonic_cst=signs, max_leaf_nodes=leaves))


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_constrained_predictions_are_monotonic(criterion, sign, splitter):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = np.exp(np.sin(3 * X[:, 0]) + sign * X[:, 0] / 2 + X[:, 1])
    classify = criterion in ("gini", "entropy")
    params = {"monotonic_cst": [sign, 0, 0], "splitter": splitter, "random_state": 0}
    model = Problem(X, y > 1 if classify else y, None, {"criterion": criterion} | params).fit()

    grid = np.repeat(X[:50], 40, axis=0)
    grid[:, 0] = np.tile(np.linspace(-3, 3, 40), 50)
    curves = model.predict_proba(grid)[:, 1] if classify else model.predict(grid)
    steps = sign * np.diff(curves.reshape(50, 40))
    assert steps.min() >= 0
    assert steps.max() > 0


@st.composite
def with_categories(draw, criterion, limits, max_levels):
    """A problem with one or two more columns, of level codes and perhaps gaps."""
    outputs = draw(st.sampled_from([1, 1, 2]))
    problem = draw(problems(criterion, outputs=outputs, limits=limits))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    shape = len(problem.y), draw(st.integers(1, 2))
    codes = rng.integers(0, rng.integers(2, max_levels + 1), shape) * 1.0
    codes[1:][rng.random(shape)[1:] < rng.choice([0, 0.2])] = np.nan
    problem = problem._replace(X=np.column_stack([problem.X[:, :1], codes]))
    return problem.with_params(categorical_features=[1, 2][: shape[1]])


def assert_every_gain_is_the_best(problem, ways):
    """Tied subsets may differ from the oracle's, so judge each node on the rows that reach it."""
    oracle = problem.oracle()
    for way in ways:
        model = problem.fit(*way)
        nodes = nodes_as_routed(model, oracle)
        assert_sums_match(model, oracle, nodes)
        for index, node in enumerate(nodes):
            assert (model.tree_.children_left[index] >= 0) == (node.cut is not None)
            if node.cut:
                assert model.tree_.feature[index] == node.cut.feature
                assert gain_taken(model, nodes, index) >= node.gain - 2e-12 * node.loss


@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
@examples(20)
@given(data=st.data())
def test_the_best_of_all_subsets_is_taken(criterion, data):
    # Ordering the levels is exact only while every subset is legal: no leaf limit, no zero counts.
    problem = data.draw(with_categories(criterion, {"max_depth": LIMITS["max_depth"]}, 7))
    problem = problem._replace(y=problem.y + 1)
    assert_every_gain_is_the_best(problem, [("sorted", 1), ("auto", 3)])


@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
@examples(15)
@given(data=st.data())
def test_the_best_single_level_is_taken(criterion, data):
    problem = data.draw(with_categories(criterion, LIMITS, 15))
    problem = problem.with_params(categorical_split="one_vs_rest")
    assert_every_gain_is_the_best(problem, [("sorted", 1), ("auto", 3)])


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_twelve_levels_are_searched_in_full_for_many_classes(criterion):
    rng = np.random.default_rng(0)
    X = np.arange(240).reshape(-1, 1) % 12
    params = {"criterion": criterion, "categorical_features": [0], "max_depth": 1}
    assert_every_gain_is_the_best(Problem(X, rng.integers(0, 6, 240), None, params), [("auto", 1)])
