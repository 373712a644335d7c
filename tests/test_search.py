"""best_split and split_profile."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from cartcore import best_split, split_profile

x = np.array([1.0, 2, 3, 4])


@pytest.mark.parametrize(
    ("criterion", "y", "losses", "before"),
    [
        ("squared_error", [0, 2, 10, 10], [128 / 3, 2, 56], 83),
        ("absolute_error", [0, 2, 10, 10], [8, 2, 10], 18),
        ("gini", list("aabb"), [4 / 3, 0, 4 / 3], 2),
        ("entropy", list("aabb"), [np.log2(6.75), 0, np.log2(6.75)], 4),
    ],
)
def test_losses_are_totals_over_both_sides(criterion, y, losses, before):
    assert_allclose(split_profile(x, y, criterion=criterion), [[1.5, 2.5, 3.5], losses], atol=1e-12)
    split = best_split(np.c_[np.ones(4), x], y, criterion=criterion)
    assert (split.feature, split.threshold, split.n_left) == (1, 2.5, 2)
    assert (split.loss, split.gain) == pytest.approx((losses[1], before - losses[1]))


def test_weights_limits_and_missing_values():
    X, y = np.array([[1.0], [2], [3], [np.nan], [4]]), [0, 5, 5, 0, 99]
    split = best_split(X, y, criterion="squared_error", sample_weight=[3, 1, 1, 1, 0])
    assert (split.threshold, split.missing_go_to_left, split.n_left) == (1.5, True, 2)
    assert split.gain == pytest.approx(100 / 3)
    assert best_split(X, y, criterion="squared_error", min_samples_leaf=3) is None
    assert best_split(X, [1] * 5, criterion="gini") is None


@pytest.mark.parametrize("y", [[0, 1, 0, 0], [1, 0, 1, 1]])
def test_a_categorical_split_lists_the_levels_that_go_left(y):
    X = pd.DataFrame({"town": list("abcc")})
    split = best_split(X, y, criterion="gini")
    assert split.left_levels in [("b",), ("a", "c")]
    assert split.n_left == X["town"].isin(split.left_levels).sum()


@pytest.mark.parametrize(
    ("weights", "thresholds"), [([1, 1, 1, 0], [1.5, 2.5]), ([1, 0, 1, 0], [2]), ([0, 0, 0, 1], [])]
)
def test_every_cut_of_a_pure_target_loses_nothing(weights, thresholds):
    cuts, losses = split_profile(x, list("aaab"), criterion="gini", sample_weight=weights)
    assert (cuts.tolist(), losses.tolist()) == (thresholds, [0] * len(thresholds))


def test_a_profile_puts_missing_rows_on_their_better_side():
    cuts, losses = split_profile([1, 2, 3, np.nan], [0, 0, 6, 0], criterion="squared_error")
    assert_allclose([cuts, losses], [[1.5, 2.5, np.inf], [18, 0, 24]], atol=1e-12)


def test_a_profile_takes_one_ordered_column():
    for column in x[:, None], pd.Series(x), pd.DataFrame({"x": x}), list(x):
        assert split_profile(column, x, criterion="squared_error")[0].tolist() == [1.5, 2.5, 3.5]
    with pytest.raises(ValueError, match="x has 2 columns"):
        split_profile(np.c_[x, x], x, criterion="squared_error")
    with pytest.raises(ValueError, match="x is categorical"):
        split_profile(list("abcd"), x, criterion="squared_error")
    with pytest.raises(ValueError, match="'criterion' parameter of split_profile"):
        split_profile(x, x, criterion="mse")
