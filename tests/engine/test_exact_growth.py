"""Whole trees against the brute-force oracle, with either search, on one thread and on several."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comparing import assert_matches_oracle
from oracle import CLASS_CRITERIA
from problems import ADDITIVE_CRITERIA, CRITERIA, FEW_VALUED, Problem, examples, problems


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(50)
@given(data=st.data())
def test_one_output(criterion, data):
    assert_matches_oracle(data.draw(problems(criterion)))


@pytest.mark.parametrize("criterion", sorted({*CRITERIA} - {*CLASS_CRITERIA}))
def test_the_loss_has_its_units_where_y_is_rescaled(criterion):
    y = np.array([1.0, 2, 4, 9]) * 1e40
    problem = Problem(np.zeros((4, 1)), y, None, {"criterion": criterion})
    loss = problem.oracle().node(np.arange(4)).loss
    assert problem.fit().tree_.impurity[0] == pytest.approx(loss / 4, rel=1e-9, abs=0)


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
    classify = criterion in CLASS_CRITERIA
    params = {"monotonic_cst": [sign, 0, 0], "splitter": splitter, "random_state": 0}
    model = Problem(X, y > 1 if classify else y, None, {"criterion": criterion} | params).fit()

    grid = np.repeat(X[:50], 40, axis=0)
    grid[:, 0] = np.tile(np.linspace(-3, 3, 40), 50)
    curves = model.predict_proba(grid)[:, 1] if classify else model.predict(grid)
    steps = sign * np.diff(curves.reshape(50, 40))
    assert steps.min() >= 0
    assert steps.max() > 0


@pytest.mark.parametrize("criterion", ADDITIVE_CRITERIA)
@examples(12)
@given(data=st.data(), is_constrained=st.booleans())
def test_features_of_few_values_are_counted_exactly(criterion, data, is_constrained):
    n_classes = 2 if is_constrained else 30
    problem = data.draw(
        problems(criterion, max_rows=250, max_classes=n_classes, columns=FEW_VALUED)
    )
    if is_constrained:
        signs = [data.draw(st.sampled_from([1, -1, 0])) for _ in problem.X.T]
        problem = problem.with_params(monotonic_cst=signs)
    assert_matches_oracle(problem)
