"""A forest is saved and checked when opened; what reads one tree says so."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import ensemble

import cartcore
from cartcore import RandomForestClassifier
from specimens import mixed_table

TABLE = mixed_table(0)
rng = np.random.default_rng(0)
X, Y = rng.normal(size=(len(TABLE), 4)), rng.integers(0, 3, len(TABLE))


@pytest.fixture(scope="module")
def forest():
    model = RandomForestClassifier(
        15, max_depth=4, max_samples=40, class_weight={0: 2}, random_state=0, warm_start=True
    )
    model.fit(TABLE, Y).set_params(n_estimators=20, max_depth=2, oob_score=True)
    return model.fit(TABLE, Y)


def test_a_file_keeps_the_model_and_a_pickle_everything(forest, tmp_path):
    cartcore.save(forest, tmp_path / "forest.cart")
    for twin in cartcore.load(tmp_path / "forest.cart"), pickle.loads(pickle.dumps(forest)):
        assert repr(twin) == repr(forest)
        assert list(map(repr, twin.estimators_)) == list(map(repr, forest.estimators_))
        assert_array_equal(twin.predict_proba(TABLE), forest.predict_proba(TABLE))
        assert twin.oob_score_ == forest.oob_score_
    assert_array_equal(twin.oob_decision_function_, forest.oob_decision_function_)
    assert_array_equal(twin.estimators_samples_, forest.estimators_samples_)


@pytest.mark.parametrize(
    "name",
    ["RandomForestRegressor", "ExtraTreesClassifier", "ExtraTreesRegressor", "ExtraTreeClassifier"],
)
def test_every_kind_is_saved(name, tmp_path):
    model = getattr(cartcore, name)(max_depth=1).fit(X, Y)
    cartcore.save(model, tmp_path / "model.cart")
    twin = cartcore.load(tmp_path / "model.cart")
    assert type(twin) is type(model)
    assert_array_equal(twin.predict(X), model.predict(X))


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["trees"].pop(),
        lambda saved: saved["trees"].clear(),
        lambda saved: saved["trees"][3]["tree"].update(value=np.zeros((1, 1, 3))),
        lambda saved: (tree := saved["trees"][3]["tree"]).update(feature=tree["feature"] + 99),
        lambda saved: saved["samplings"][0].update(n_draws=-1),
        lambda saved: saved["samplings"][0].update(weights=np.zeros(len(Y))),
        lambda saved: saved["batches"][0].update(params={"colour": 1}),
        lambda saved: saved["out_of_bag"].update(values=np.zeros((2, 1, 3))),
    ],
)
def test_damage_is_found(forest, damage):
    state = forest.__getstate__()
    damage(state["fitted"])
    with pytest.raises(ValueError, match="damaged"):
        RandomForestClassifier().__setstate__(state)


def test_a_node_takes_less_room_than_in_scikit_learn():
    def bytes_per_node(kind):
        model = kind(3, random_state=0).fit(X, X[:, 0])
        return len(pickle.dumps(model)) / sum(tree.tree_.node_count for tree in model)

    ours, theirs = cartcore.RandomForestRegressor, ensemble.RandomForestRegressor
    assert bytes_per_node(ours) < bytes_per_node(theirs)


@pytest.mark.parametrize(
    "name", ["export_text", "export_sql", "export_html", "export_graphviz", "leaf_table", "rules"]
)
def test_what_needs_one_tree_says_so(forest, name):
    with pytest.raises(TypeError, match=r"needs one tree.*estimators_\[0\]"):
        getattr(cartcore, name)(forest)
    assert getattr(cartcore, name)(forest.estimators_[0])
