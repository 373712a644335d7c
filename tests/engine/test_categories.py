"""Splits of a categorical feature, against every subset of its levels."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comparing import assert_every_gain_is_the_best, assert_same_splits
from problems import CRITERIA, LIMITS, Problem, examples, make_target, problems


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


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(20)
@given(data=st.data())
def test_the_best_of_all_subsets_is_taken(criterion, data):
    problem = data.draw(with_categories(criterion, LIMITS, 7))
    assert_every_gain_is_the_best(problem, [("sorted", 1), ("auto", 3)])


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(15)
@given(data=st.data())
def test_the_best_single_level_is_taken(criterion, data):
    problem = data.draw(with_categories(criterion, LIMITS, 15))
    problem = problem.with_params(categorical_split="one_vs_rest")
    assert_every_gain_is_the_best(problem, [("sorted", 1), ("auto", 3)])


@pytest.mark.parametrize("criterion", ["gini", "entropy", "absolute_error"])
def test_twelve_levels_are_searched_in_full_where_no_ordering_is_enough(criterion):
    rng = np.random.default_rng(0)
    X = np.arange(240).reshape(-1, 1) % 12
    params = {"criterion": criterion, "categorical_features": [0], "max_depth": 1}
    assert_every_gain_is_the_best(Problem(X, rng.integers(0, 6, 240), None, params), [("auto", 1)])


OBSTACLES = [("poisson", {})] + [
    (criterion, limit)
    for criterion in CRITERIA
    for limit in [{"min_samples_leaf": 22}, {"min_weight_fraction_leaf": 0.45}]
]


@pytest.mark.parametrize(("criterion", "limit"), OBSTACLES, ids=str)
@pytest.mark.parametrize("n_levels", [4, 8, 12])
def test_the_best_legal_subset_is_found_when_the_best_cut_is_illegal(criterion, limit, n_levels):
    subsets = np.array([*product([False, True], repeat=n_levels)])[1:-1]
    for seed in range(4):
        rng = np.random.default_rng(seed)
        codes = np.r_[np.arange(n_levels), rng.integers(0, n_levels, 48 - n_levels)]
        y = make_target(rng, criterion, rng.normal(size=n_levels)[codes], 2, rounded=False)
        if criterion == "poisson":
            y[codes >= n_levels // 2] = 0
        weights = rng.lognormal(size=48) if seed % 2 else np.ones(48)
        params = {"criterion": criterion, "categorical_features": [0], "max_depth": 1} | limit
        problem = Problem(codes[:, None], y, weights, params)

        lefts = subsets[:, codes]
        is_legal = np.minimum(lefts.sum(1), (~lefts).sum(1)) >= limit.get("min_samples_leaf", 1)
        shares = np.minimum(lefts @ weights, ~lefts @ weights) / weights.sum()
        is_legal &= shares >= limit.get("min_weight_fraction_leaf", 0)
        oracle, rows = problem.oracle(), np.arange(48)
        losses = oracle.losses(rows, lefts[is_legal]) + oracle.losses(rows, ~lefts[is_legal])
        left = problem.fit().apply(problem.X) == 1
        assert left.any() == np.isfinite(losses).any()
        if left.any():
            assert oracle.losses(rows, np.array([left, ~left])).sum() == pytest.approx(losses.min())


@pytest.mark.parametrize("criterion", CRITERIA)
@examples(12)
@given(data=st.data(), split=st.sampled_from(["subset", "one_vs_rest"]))
def test_random_subsets_are_legal_and_depend_on_the_seed_alone(criterion, data, split):
    problem = data.draw(with_categories(criterion, LIMITS, 20))
    oracle = problem.oracle()
    problem = problem.with_params(splitter="random", random_state=0, categorical_split=split)
    model = problem.fit()
    assert_same_splits(problem.take(slice(None, None, -1)).fit("auto", 3), model)
    reached = model.decision_path(problem.X).toarray().T.astype(bool) & (oracle.w > 0)
    assert model.tree_.n_node_samples.tolist() == reached.sum(axis=1).tolist()
    assert (reached[1:].sum(axis=1) >= oracle.min_samples_leaf).all()
    least_weight = oracle.min_weight_fraction_leaf * oracle.w.sum()
    assert (reached @ oracle.w >= least_weight * (1 - 1e-9)).all()


def test_random_subsets_reach_every_split_of_the_levels():
    X = np.arange(4)[:, None]
    params = {"criterion": "squared_error", "categorical_features": [0], "splitter": "random"}
    stump = Problem(X, X[:, 0], None, params | {"max_depth": 1})
    leaves = [stump.with_params(random_state=seed).fit().apply(X) for seed in range(80)]
    assert len({tuple(leaf == leaf[0]) for leaf in leaves}) == 7


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_a_level_of_weight_zero_is_absent(splitter):
    rng = np.random.default_rng(0)
    X, y = np.c_[rng.normal(size=100), np.arange(100) % 12 + 1], rng.normal(size=100)
    params = {"criterion": "squared_error", "categorical_features": [1], "max_depth": 3}
    params |= {"splitter": splitter, "random_state": 0}
    model = Problem(np.r_[X, [[0, 0]]], np.r_[y, 0], np.r_[np.ones(100), 0], params).fit()
    assert model.apply(X).tolist() == Problem(X, y, None, params).fit().apply(X).tolist()
