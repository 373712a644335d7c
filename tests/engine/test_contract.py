"""Thresholds, ties, stopping and missing values, each on the smallest input that shows the rule."""

import numpy as np
import pytest

from problems import CRITERIA, Problem

NAN, INF, LARGEST = np.nan, np.inf, np.finfo(float).max


def fits(X, y, criterion="squared_error", weights=None, **params):
    X = np.asarray(X).reshape(len(y), -1)
    weights = None if weights is None else np.array(weights, float)
    return Problem(X, np.array(y), weights, {"criterion": criterion} | params).fit_every_way()


def root(model):
    tree = model.tree_
    return tree.feature[0], tree.threshold[0], bool(tree.missing_go_to_left[0])


@pytest.mark.parametrize(
    ("low", "high"),
    [
        (1.0, np.nextafter(1.0, 2)),
        (np.nextafter(1.0, 0), 1.0),
        (np.float32(1), np.nextafter(np.float32(1), np.float32(2))),
        (0.0, 5e-324),
        (-5e-324, -0.0),
        (1.2e308, LARGEST),
        (-LARGEST, LARGEST),
        (LARGEST, INF),
        (-INF, -LARGEST),
        (-INF, INF),
        (2**53 - 1, 2**53),
        (np.uint8(254), np.uint8(255)),
        (False, True),
    ],
)
def test_any_two_values_can_be_split(low, high):
    x = np.array([high, low])
    for model in fits(x, [1.0, 0.0]):
        assert float(low) <= model.tree_.threshold[0] < float(high)
        assert model.predict(x[:, None]).tolist() == [1, 0]


def test_the_threshold_is_the_float64_midpoint_of_the_nodes_own_neighbours():
    X = np.array([[0, 0.1], [0, 0.7], [1, 0.2], [1, 0.3]], np.float32)
    for model in fits(X, [0.0, 1.0, 9.0, 9.0]):
        assert model.tree_.threshold[1] == (float(X[0, 1]) + float(X[1, 1])) / 2


def test_a_value_on_the_threshold_goes_left():
    for model in fits([1.0, 2.0], [0.0, 1.0]):
        assert model.predict([[1.5], [np.nextafter(1.5, 2)]]).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_two_zeros_are_one_value(dtype):
    for model in fits(np.array([-0.0, -0.0, 0.0, 0.0], dtype), [0.0, 0.0, 1.0, 1.0]):
        assert model.get_n_leaves() == 1


@pytest.mark.parametrize("criterion", CRITERIA)
def test_ties_go_to_the_lowest_feature_then_the_lowest_threshold(criterion):
    x = np.arange(4.0)
    for model in fits(np.c_[np.zeros(4), -x, x], [1, 2, 2, 1], criterion):
        assert root(model)[:2] == (1, -2.5)


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_missing_going_right_comes_before_the_lowest_threshold(criterion):
    for model in fits([0, 1, 2, NAN], [0, 1, 0, 1], criterion, min_samples_leaf=2):
        assert root(model) == (0, 1.5, False)


@pytest.mark.parametrize(("lead", "threshold"), [(1e-13, 0.5), (1e-10, 1.5)])
def test_a_lead_within_the_tolerance_is_a_tie(lead, threshold):
    for model in fits([0.0, 1.0, 2.0], [-1, 0, 1 + lead]):
        assert root(model)[1] == threshold


def test_ties_are_measured_from_the_greatest_gain_and_do_not_chain():
    # Feature j isolates row j. Each gains 0.7 tolerances more than the one before.
    y = np.array([1, 1 + 1.6e-12, 1 + 3.2e-12, *[-0.75] * 4])
    oracle = Problem(np.eye(7)[:, :3], y, None, {"criterion": "squared_error"}).oracle()
    node = oracle.node(np.arange(7))
    leads = np.diff(oracle.gains(node, np.eye(7, dtype=bool)[:3])) / node.loss
    assert 0.5e-12 < leads.min() <= leads.max() < 1e-12
    for model in fits(oracle.X, y):
        assert root(model)[0] == 1


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error"])
def test_mirrored_columns_still_tie_after_many_rows_of_rounding(criterion):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200_000)
    y = x + rng.normal(size=len(x))
    y = y if criterion == "squared_error" else y > 0
    weights = np.full(len(x), 0.1)
    for X in np.c_[x, -x], np.c_[-x, x]:
        for model in fits(X, y, criterion, weights, max_depth=2):
            assert model.tree_.feature.max() == 0


def test_best_first_growth_takes_the_leftmost_of_tied_leaves():
    for model in fits(np.arange(4.0), [0, 1, 8, 9 + 1e-13], max_leaf_nodes=3):
        assert model.tree_.n_node_samples.tolist() == [4, 2, 1, 1, 2]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_split_of_zero_gain_is_taken(criterion):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [1, 2, 2, 1]
    for model in fits(X, y, criterion, weights=[0.1] * 4):
        assert model.predict(X).tolist() == y


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "absolute_error"])
def test_purity_is_tested_exactly(criterion):
    x, y = np.arange(100.0), np.full(100, 894.82)
    for model in fits(x, y, criterion, weights=x + 0.1):
        assert model.get_n_leaves() == 1
    y[60:] = np.nextafter(y[0], INF)
    for model in fits(x, y, criterion):
        assert model.predict(x[:, None]).tolist() == y.tolist()


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_feather_of_a_row_makes_a_node_impure(criterion):
    for model in fits([0.0, 1.0, 2.0], [1, 1, 2], criterion, weights=[1, 1, 1e-30]):
        assert model.predict([[0.0], [1.0], [2.0]]).tolist() == [1, 1, 2]
        assert root(model)[1] == 1.5


def test_rows_of_weight_zero_are_absent():
    for model in fits([0, 1, 4, NAN], [0.0, 7.0, 1.0, 0.0], weights=[1, 0, 2, 0]):
        assert root(model) == (0, 2.0, False)
        assert model.tree_.n_node_samples.tolist() == [2, 1, 1]


@pytest.mark.parametrize("weight", [1.0, 0.1, 0.3, 0.7, 1e-170, 1e160])
def test_half_of_equal_weights_is_half_of_the_weight(weight):
    x = np.arange(20.0)
    for model in fits(x, x, weights=[weight] * 20, min_weight_fraction_leaf=0.5):
        assert root(model) == (0, 9.5, False)


@pytest.mark.parametrize(("decrease", "leaves"), [(0.25, 2), (0.2500001, 1)])
def test_a_gain_equal_to_min_impurity_decrease_is_enough(decrease, leaves):
    for model in fits([0.0, 1.0], [0.0, 1.0], min_impurity_decrease=decrease):
        assert model.get_n_leaves() == leaves


def test_poisson_leaves_no_side_with_only_zeros():
    for model in fits(np.arange(4.0), [0, 0, 3, 3], "poisson"):
        assert model.predict(np.arange(4.0)[:, None]).tolist() == [1, 1, 1, 3]


@pytest.mark.parametrize(
    ("y", "weights"),
    [
        ([0, 1], [1e10, 1e-298]),
        ([0, 1e20], [1e20, 1e-290]),
        ([1e-20, 0, 1], [1e-30, 1, 1e-38]),
        ([1e-20, 1e-40, 1], [1e-30, 1, 1e-38]),
    ],
)
def test_poisson_keeps_a_mean_far_below_the_spread(y, weights):
    mean = np.average(y, weights=weights)
    terms = [count * (np.log(count) - np.log(mean)) if count else 0 for count in y]
    deviance = np.average(terms, weights=weights)
    for model in fits(np.arange(len(y)), y, "poisson", weights):
        assert model.tree_.value[0].item() == pytest.approx(mean, rel=1e-12, abs=0)
        assert model.tree_.impurity[0] == pytest.approx(deviance, rel=0.01, abs=0)


@pytest.mark.parametrize(("y_of_missing", "goes_left"), [(0.0, True), (1.0, False)])
def test_missing_values_join_the_side_they_suit(y_of_missing, goes_left):
    for model in fits([1, 2, 3, 4, NAN], [0, 0, 1, 1, y_of_missing]):
        assert root(model) == (0, 2.5, goes_left)
        assert model.predict([[NAN]]) == y_of_missing


def test_missing_against_present_is_a_candidate():
    x = np.array([-INF, 4, INF, NAN, -NAN])
    for model in fits(x, [0.0, 0.0, 0.0, 1.0, 1.0]):
        assert root(model) == (0, INF, False)
        assert model.predict(x[:, None]).tolist() == [0, 0, 0, 1, 1]


@pytest.mark.parametrize(("weights", "heavier"), [([3, 1, 1], 0), ([1, 1, 1], 1)])
def test_what_training_never_saw_follows_the_heavier_child(weights, heavier):
    x, y = [0, 1, 1], [0.0, 1.0, 1.0]
    for model in fits(x, y, weights=weights):
        assert model.predict([[NAN]]) == heavier
    for model in fits(x, y, weights=weights, categorical_features=[0]):
        assert model.predict([[NAN], [7]]).tolist() == [heavier, heavier]


@pytest.mark.parametrize(("categorical", "unseen"), [(None, NAN), ([0], NAN), ([0], 7)])
def test_what_training_never_saw_goes_right_between_equal_children(categorical, unseen):
    for model in fits(
        [0, 1, 1], [0.0, 1.0, 1.0], weights=[2, 1, 1], categorical_features=categorical
    ):
        assert model.apply([[unseen]]) == model.tree_.children_right[0]
