"""An out-of-bag score is given only where it can be trusted."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import balanced_accuracy_score

from cartcore import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
X, NOISE = rng.random((1000, 3)), rng.normal(size=1000)
RARE = np.arange(1000) < 30


@pytest.mark.parametrize(
    ("class_weight", "weights"), [("balanced", None), ({True: 30}, None), (None, 1 + 29 * RARE)]
)
def test_a_class_that_every_tree_draws_leaves_no_score_and_the_cures_work(class_weight, weights):
    forest = RandomForestClassifier(
        50, class_weight=class_weight, oob_score=balanced_accuracy_score, random_state=0
    )
    with pytest.warns(UserWarning, match="class_weight.*balanced_subsample") as told:
        assert np.isnan(forest.fit(X, RARE, weights).oob_score_)
    n_draws = int(re.search(r"max_samples=(\d+)", str(told[0].message))[1])
    forest.set_params(max_samples=n_draws).fit(X, RARE, weights)
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.15)
    forest.set_params(max_samples=None, class_weight="balanced_subsample").fit(X, RARE)
    assert forest.oob_score_ == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("n_heavy", "shift", "misleads"), [(5, 0, False), (5, 9, True), (50, 0, True)]
)
def test_heavy_rows_spoil_a_score_if_they_are_many_or_hold_the_variance(n_heavy, shift, misleads):
    is_heavy = np.arange(1000) < n_heavy
    forest = RandomForestRegressor(40, max_depth=3, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="sample_weight.*max_samples"):
        forest.fit(X, NOISE + shift * is_heavy, 1 + 20 * is_heavy)
    assert np.isnan(forest.oob_score_) == misleads


@pytest.mark.parametrize("weights", [None, rng.random(1000), np.arange(1000) % 2 * 1e300])
@pytest.mark.parametrize("n_trees", [3, 10])
def test_rows_that_few_trees_miss_by_chance_are_only_left_out(n_trees, weights):
    forest = RandomForestClassifier(n_trees, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="Use more trees"):
        assert forest.fit(X, NOISE > 0, weights).oob_score_ == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize(
    ("forest", "y"),
    [
        (RandomForestClassifier(), NOISE > 0),
        (RandomForestClassifier(max_depth=1, class_weight={True: 1.5}), NOISE > 0),
        (RandomForestClassifier(class_weight="balanced_subsample"), np.c_[RARE, NOISE.round()]),
        (RandomForestClassifier(monotonic_cst=[1, 0, -1], ccp_alpha=0.001), NOISE > 0),
        (RandomForestRegressor(monotonic_cst=[1, 0, -1]), NOISE + 1e6),
        (RandomForestRegressor(criterion="absolute_error", max_depth=3), np.c_[NOISE, RARE]),
        (RandomForestRegressor(criterion="poisson", max_samples=99), RARE * 1.0),
        (ExtraTreesRegressor(bootstrap=True, max_leaf_nodes=9), NOISE * 1e-100),
    ],
    ids=lambda case: repr(case) if hasattr(case, "fit") else "",
)
@pytest.mark.parametrize("rows", [X, X.round()], ids=["distinct", "repeated"])
def test_warm_start_scores_only_the_rows_of_the_earlier_fit(forest, y, rows):
    forest.set_params(n_estimators=30, oob_score=False, warm_start=False, random_state=0)
    forest.fit(rows, y).set_params(n_estimators=35, oob_score=True, warm_start=True)
    order = np.random.default_rng(1).permutation(1000)
    for changed in (rows[order], y[order]), (rows[order], y), (rows, y[order]):
        with pytest.raises(ValueError, match="same rows"):
            forest.fit(*changed)
    assert len(forest) == 30
    for same in rows, pd.DataFrame(rows), sparse.csr_array(rows):
        forest.set_params(n_estimators=len(forest) + 5).fit(same, y)
        assert np.isfinite(forest.oob_score_)


def test_rows_that_changed_between_unscored_fits_are_noticed_later():
    forest = RandomForestRegressor(5, warm_start=True, random_state=0).fit(X, NOISE)
    forest.set_params(n_estimators=10).fit(X[::-1], NOISE[::-1])
    for step in 1, -1:
        with pytest.raises(ValueError, match="same rows"):
            forest.set_params(n_estimators=15, oob_score=True).fit(X[::step], NOISE[::step])
