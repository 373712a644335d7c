"""A forest is saved and checked when opened; what reads one tree says so."""

import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from stored_models import STORE

import cartcore
from cartcore import RandomForestClassifier
from cartcore.estimators.unwrapping import unwrap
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
        lambda saved: saved["trees"]["criteria"].pop(),
        lambda saved: saved["trees"]["criteria"].clear(),
        lambda saved: saved["trees"].update(criteria=["gamma"] * 20),
        lambda saved: saved["trees"].update(feature=saved["trees"]["feature"][::-1]),
        lambda saved: saved["trees"].update(number=saved["trees"]["number"] + 1e6),
        lambda saved: saved["trees"].update(flags=saved["trees"]["flags"] | 1),
        lambda saved: saved["trees"].update(sizes=saved["trees"]["sizes"][:, ::-1]),
        lambda saved: saved["trees"].update(counts=saved["trees"]["counts"] * 0),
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


@pytest.mark.parametrize("n_classes", [0, 2, 9])
@pytest.mark.parametrize("criterion", [None, "absolute_error"])
def test_altered_arrays_are_refused_or_safe_to_use(n_classes, criterion):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 70, (150, 2)), rng.integers(0, n_classes or 99, 150)
    model = RandomForestClassifier() if n_classes else cartcore.RandomForestRegressor()
    if criterion:  # then the splits keep their sums
        model, y = (
            cartcore.RandomForestRegressor(criterion=criterion),
            np.eye(99)[y, : n_classes + 1],
        )
    model.set_params(n_estimators=3, min_samples_leaf=3, random_state=0)
    model.set_params(categorical_features=[0], categorical_split="subset").fit(X, y)
    whole, n_refused = pickle.dumps(model.__getstate__()), 0
    for _ in range(150):
        state = pickle.loads(whole)
        trees = state["fitted"]["trees"]
        arrays = [each for each in trees.values() if isinstance(each, np.ndarray) and each.size]
        array = arrays[rng.integers(len(arrays))].reshape(-1)
        at, other = rng.integers(len(array), size=2)
        extremes = [np.nan, np.inf, 1e300] if array.dtype.kind == "f" else [2**31 - 1]
        array[at] = rng.choice([-2, -1, 0, int(other), array[other], *extremes]).astype(array.dtype)
        try:
            model.__setstate__(state)
        except ValueError as error:
            n_refused += "damaged" in str(error)
            continue
        assert np.isfinite(model.predict(X)).all()
        rows = unwrap(model, forests=True).encode(X)
        assert_array_equal(model.apply(X).T, [tree.tree_.apply(rows) for tree in model])
    assert n_refused > 40


@pytest.mark.parametrize("version", ["v1-0.2.0", "v2"])
@pytest.mark.parametrize("kind", ["RandomForestClassifier", "ExtraTreesRegressor"])
def test_the_trees_of_old_files_come_back_bit_for_bit(version, kind):
    path = STORE / version / f"{kind}.cart"
    forests = cartcore.load(path), pickle.loads(path.with_suffix(".pickle").read_bytes())
    with np.load(path) as members:
        names = [name.split("/") for name in members if name.startswith("trees/")]
        assert len(names) > 20
        for forest, name in itertools.product(forests, names):
            found = getattr(forest[int(name[1])].tree_, name[-1])
            assert_array_equal(found, members["/".join(name)], strict=True)


@pytest.mark.parametrize(
    "name", ["export_text", "export_html", "export_graphviz", "leaf_table", "rules"]
)
def test_what_needs_one_tree_says_so(forest, name):
    with pytest.raises(TypeError, match=r"needs one tree.*estimators_\[0\]"):
        getattr(cartcore, name)(forest)
    assert getattr(cartcore, name)(forest.estimators_[0])
