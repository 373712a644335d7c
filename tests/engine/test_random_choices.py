"""max_features and splitter="random": what holds whatever is drawn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from comparing import assert_same_splits, assert_sums_match, gain_taken, nodes_as_routed
from problems import CRITERIA, Problem, examples, problems

RANDOM_CHOICES = [
    {"max_features": 1},
    {"splitter": "random"},
    {"splitter": "random", "max_features": 1},
]
seeds = st.integers(0, 2**32 - 1)


def any_problem(**options):
    return st.sampled_from(CRITERIA).flatmap(lambda criterion: problems(criterion, **options))


def noise(rows=200, columns=4, **params):
    rng = np.random.default_rng(0)
    X, y = rng.random((rows, columns)), rng.normal(size=rows)
    return Problem(X, y, None, {"criterion": "squared_error"} | params)


def roots(problem, count):
    """The root's feature and threshold under `count` seeds."""
    stumps = (problem.with_params(max_depth=1, random_state=seed) for seed in range(count))
    trees = [stump.fit().tree_ for stump in stumps]
    return np.array([t.feature[0] for t in trees]), np.array([t.threshold[0] for t in trees])


@pytest.mark.parametrize("choice", RANDOM_CHOICES, ids=str)
@examples(20)
@given(any_problem(max_rows=200), seeds)
def test_a_seed_fixes_the_tree_for_any_search_threads_and_row_order(choice, problem, seed):
    problem = problem.with_params(random_state=seed, **choice)
    expected = problem.fit()
    for model in problem.take(slice(None, None, -1)).fit_every_way():
        assert_same_splits(model, expected)


@pytest.mark.parametrize("choice", RANDOM_CHOICES, ids=str)
def test_draws_depend_on_the_path_and_not_on_the_order_of_growth(choice):
    problem = noise(random_state=1, **choice)
    assert_same_splits(problem.with_params(max_leaf_nodes=200).fit(), problem.fit())


@pytest.mark.parametrize("choice", RANDOM_CHOICES, ids=str)
def test_growth_goes_on_past_constant_features(choice):
    problem = noise(random_state=1, **choice)
    problem.X[:, :3] = [1, np.nan, 2]
    assert (problem.fit().predict(problem.X) == problem.y).all()


@examples(40)
@given(any_problem(), seeds)
def test_max_features_takes_the_best_cut_of_the_feature_it_takes(problem, seed):
    model = problem.with_params(max_features=1, random_state=seed).fit()
    nodes = nodes_as_routed(model, problem.oracle())
    for index in np.flatnonzero(model.tree_.children_left >= 0):
        alone = problem._replace(X=problem.X[:, [model.tree_.feature[index]]]).oracle()
        assert alone.node(nodes[index].rows).cut.threshold == model.tree_.threshold[index]


def test_max_features_of_all_is_no_limit():
    assert_same_splits(noise(max_features=4, random_state=0).fit(), noise().fit())


@pytest.mark.parametrize(("drawn", "shares"), [(1, [1 / 4] * 4), (2, [1 / 2, 1 / 3, 1 / 6, 0])])
def test_max_features_draws_evenly_without_replacement(drawn, shares):
    problem = noise(rows=20, max_features=drawn)
    problem.X[:] = problem.X[:, :1]  # all tie, so the lowest one drawn wins
    features, _ = roots(problem, 400)
    np.testing.assert_allclose(np.bincount(features, minlength=4) / 400, shares, atol=0.08)


def test_each_node_draws_its_own_features():
    tree = noise(max_features=1, random_state=0).fit().tree_
    assert set(tree.feature[tree.children_left >= 0]) == {0, 1, 2, 3}


@examples(40)
@given(any_problem(), seeds)
def test_random_cuts_are_legal(problem, seed):
    model = problem.with_params(splitter="random", random_state=seed).fit()
    oracle, tree = problem.oracle(), model.tree_
    nodes = nodes_as_routed(model, oracle)
    assert_sums_match(model, oracle, nodes)
    for index in np.flatnonzero(tree.children_left >= 0):
        node = nodes[index]
        taken = node.cut._replace(left=np.isin(node.rows, nodes[index + 1].rows))
        least_gain = oracle.min_impurity_decrease * oracle.w.sum()
        assert oracle.is_legal(node, taken)
        assert gain_taken(model, nodes, index) >= least_gain - 1e-11 * node.loss


@pytest.mark.parametrize("criterion", CRITERIA)
def test_counting_and_constant_columns_change_no_random_cut(criterion):
    rng = np.random.default_rng(0)
    X = rng.choice([np.nan, -np.inf, np.inf, *rng.normal(size=12)], (300, 3))
    y, weights = rng.integers(1, 4, 300), rng.uniform(0.1, 1, 300)
    params = {"criterion": criterion, "splitter": "random", "max_features": 3, "random_state": 0}
    expected = Problem(X, y, weights, params).fit()
    for model in Problem(np.c_[X, np.zeros((300, 20))], y, weights, params).fit_every_way():
        assert_same_splits(model, expected)


def test_random_thresholds_are_uniform_between_the_extremes():
    x = np.array([[10.0], [10.1], [10.2], [20.0]])
    problem = Problem(x, x[:, 0], None, {"criterion": "squared_error", "splitter": "random"})
    _, thresholds = roots(problem, 400)
    assert 10 <= thresholds.min() <= thresholds.max() < 20
    np.testing.assert_allclose(np.sort(thresholds), np.linspace(10, 20, 400), atol=1)


@pytest.mark.parametrize("n_values", [5, 300])
@pytest.mark.parametrize("matrix", [np.array, sparse.csr_array])
def test_random_cuts_fall_among_the_finite_values_or_beside_an_infinity(n_values, matrix):
    x = np.arange(300.0) % n_values
    params = {"criterion": "squared_error", "splitter": "random", "max_depth": 1}
    X = matrix(np.r_[x, np.inf, -np.inf][:, None])
    _, thresholds = roots(Problem(X, np.r_[x, 0, 0], None, params), 300)
    inside = thresholds[(thresholds > -np.inf) & (thresholds < x.max())]
    shares = np.mean([thresholds == -np.inf, thresholds == x.max()], axis=1)
    np.testing.assert_allclose(shares, 1 / 6, atol=0.06)
    np.testing.assert_allclose(np.sort(inside) / x.max(), np.linspace(0, 1, len(inside)), atol=0.12)


def test_the_best_of_the_random_cuts_is_taken():
    problem = noise(splitter="random")
    problem.X[:, 2] = problem.y > 0
    features, _ = roots(problem, 20)
    assert set(features) == {2}


@pytest.mark.parametrize("x", [[-np.inf, 0, np.inf], [-1.7e308, 1.7e308], [0, 5e-324], [1, np.nan]])
def test_random_cuts_split_any_two_values(x):
    X, y = np.array(x)[:, None], np.arange(len(x)) * 1.0
    for seed in range(10):
        params = {"criterion": "squared_error", "splitter": "random", "random_state": seed}
        assert (Problem(X, y, None, params).fit().predict(X) == y).all()
