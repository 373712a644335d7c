"""What a saved state may hold for each kind of column."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from cartcore import DecisionTreeRegressor
from cartcore.estimators.unwrapping import unwrap
from cartcore.tree.state import unpack
from cartcore.tree.versions import upgrade
from specimens import fit_on_noise, mixed_table

DAYS = pd.date_range("2024-01-01", periods=2)


def state_of(values, threshold=None):
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": values}), [0, 1])
    tree = model.tree_
    if threshold is not None:
        tree = replace(tree, threshold=np.array([threshold, -2.0, -2.0]))
    return unwrap(model._with_tree(tree)).pack()


def as_first_released(state):
    del state["columns"][0]["level_type"], state["tree"]["saw_missing"]
    return upgrade(state | {"version": 1})


@pytest.mark.parametrize(
    ("values", "thresholds"),
    [
        (pd.Categorical(["S", "M"], ["S", "M"], ordered=True), [-0.5, 1, 90, -np.inf]),
        ([False, True], [-0.5, 1, 90]),
        (DAYS, [1e300, -1e300, -np.inf]),
        (DAYS - DAYS[0], [1e300]),
    ],
)
def test_a_cut_beyond_what_its_column_holds_is_refused(values, thresholds):
    assert unpack(state_of(values, np.inf))[0].threshold[0] == np.inf
    for threshold in thresholds:
        with pytest.raises(ValueError, match="invalid threshold"):
            unpack(state_of(values, threshold))


def test_a_first_release_cut_between_true_bytes_still_parts_false_from_true():
    tree, _, _ = unpack(as_first_released(state_of([False, True], 127.5)))
    assert tree.apply(np.array([[False], [True]])).tolist() == [1, 2]


@pytest.mark.parametrize(("levels", "level_type"), [(DAYS, "datetime"), (["a", "b"], "plain")])
def test_the_type_of_levels_is_saved_or_recovered(levels, level_type):
    for state in (
        state_of(pd.Categorical(levels)),
        as_first_released(state_of(pd.Categorical(levels))),
    ):
        assert unpack(state)[1].columns[0].level_type == level_type


def test_a_first_release_tree_claims_only_gaps_that_it_had():
    model = fit_on_noise("classes", mixed_table(0).assign(full=np.arange(300)))
    state = as_first_released(unwrap(model).pack())
    claimed = unpack(state)[0].saw_missing != 0
    assert claimed.any()
    assert model.tree_.saw_missing[claimed].all()


def test_a_split_on_a_column_without_its_levels_is_refused():
    state = state_of(pd.Categorical(["S", "M"], ["S", "M"], ordered=True), np.inf)
    state["columns"][0].update(levels=[], omitted_levels="text")
    with pytest.raises(ValueError, match="invalid feature"):
        unpack(state)


def test_columns_that_are_alike_are_saved_once():
    X = np.zeros((4, 5000), object)
    X[:, 1], X[:, 2] = [0, 1, 0, 1], [False, False, True, True]
    model = DecisionTreeRegressor(categorical_features=[1, 2]).fit(X, [0, 1, 2, 3])
    state = model.__getstate__()
    assert len(state["fitted"]["columns"]) == 3
    assert repr(pickle.loads(pickle.dumps(model)).schema_) == repr(model.schema_)
    state["fitted"]["column_order"][-1] = 3
    with pytest.raises(ValueError, match="invalid column_order"):
        model.__setstate__(state)
