"""Groups of rows in PrunedTreeCV: they stay whole, and count once."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline

from cartcore import DecisionTreeRegressor, PrunedTreeCV
from cartcore._data.rows import Data
from cartcore.estimators.folds import make_folds

# Five copies each of rows that are pure noise: only a leak makes a split look good.
GROUPS = np.repeat(np.arange(60), 5)
X, Y = (np.random.default_rng(seed).random((60, n))[GROUPS] for seed, n in [(0, 2), (1, 1)])


@pytest.mark.parametrize("cv", [5, GroupKFold(5)], ids=str)
def test_groups_stop_copies_from_leaking(cv):
    assert PrunedTreeCV(DecisionTreeRegressor(), 5).fit(X, Y).get_n_leaves() > 30
    assert PrunedTreeCV(DecisionTreeRegressor(), cv).fit(X, Y, groups=GROUPS).get_n_leaves() < 5


def test_copies_in_a_group_add_no_certainty_and_labels_do_not_matter():
    model = PrunedTreeCV(DecisionTreeRegressor(), 5)
    expected = model.fit(X[::5], Y[::5], groups=np.arange(60)).cv_table_
    for groups in GROUPS, [f"g{g}" for g in GROUPS], pd.Series(-GROUPS / 7), pd.Categorical(GROUPS):
        found = model.fit(X, Y, groups=groups).cv_table_
        assert all(found[name] == pytest.approx(expected[name]) for name in expected)


def test_folds_of_groups_are_even_and_share_out_a_rare_class():
    groups = np.repeat(np.arange(40), np.arange(1, 41))
    y = (groups % 10 == 0).astype(np.int32)[:, None]
    tests = [test for _, test in make_folds(4, (), Data(y, y, n_classes=(2,)), groups, 0)]
    assert sorted(g for test in tests for g in set(groups[test])) == list(range(40))
    assert all(y[test].any() and abs(len(test) - 205) < 20 for test in tests)


@pytest.mark.parametrize(
    ("cv", "groups", "message"),
    [
        (5, GROUPS[1:], "X and groups have inconsistent"),
        (5, np.c_[GROUPS, GROUPS], "groups has several columns"),
        (5, np.where(GROUPS, GROUPS, np.nan), "groups has missing"),
        (5, [None, *map(str, GROUPS[1:])], "groups has missing"),
        (5, GROUPS % 4, "at least 5 groups, but groups has 4"),
        (5, "customer", "groups"),
        (KFold(5, shuffle=True, random_state=0), GROUPS, "one group on both sides"),
        (GroupKFold(), None, "groups"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_bad_groups_are_named(cv, groups, message):
    with pytest.raises(ValueError, match=message):
        PrunedTreeCV(DecisionTreeRegressor(), cv).fit(X, Y, groups=groups)


def test_groups_under_metadata_routing():
    model = PrunedTreeCV(DecisionTreeRegressor(), 3)
    expected = clone(model).fit(X, Y, groups=GROUPS).cv_table_["cv_risk"]
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            make_pipeline(model).fit(X, Y, groups=GROUPS)
        model.set_fit_request(groups="customer").set_fit_request(sample_weight=False)
        pipeline = clone(make_pipeline(model)).fit(X, Y, customer=GROUPS)
        assert np.array_equal(pipeline[-1].cv_table_["cv_risk"], expected)

        nested = PrunedTreeCV(DecisionTreeRegressor(), GroupKFold(3))  # asks for them by itself
        run = cross_validate(nested, X, Y, cv=GroupKFold(2), params={"groups": GROUPS})
        assert np.isfinite(run["test_score"]).all()
    with pytest.raises(TypeError, match="not 'groups'"):
        DecisionTreeRegressor().set_fit_request(groups=True)
