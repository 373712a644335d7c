"""A packed tree is small, predicts as the tree does, and gives its arrays back."""

import gc
import pickle
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cartcore
from cartcore import DecisionTreeClassifier, DecisionTreeRegressor
from cartcore.pruning.shrinkage import shrink
from cartcore.tree.forest import Forest
from cartcore.tree.nodes import ARRAYS
from cartcore.tree.packing import PackedTree

rng = np.random.default_rng(0)
X = np.c_[rng.normal(size=(600, 2)), rng.integers(0, 5, 600), rng.integers(0, 90, 600)]
Y = np.exp(X[:, 0] + X[:, 2] % 2 + X[:, 3] % 3 + rng.normal(size=600))
X[rng.random(X.shape) < 0.1] = np.nan
CLASSES = Y.argsort().argsort() // 50
TARGETS = {
    "one": Y,
    "two": np.c_[Y, Y**0.5],
    "mostly zeros": np.eye(12)[CLASSES, 3:] * 3,
    "one class": CLASSES * 0,
    "two classes": CLASSES // 7,
    "many classes": CLASSES,
    "uneven outputs": np.c_[CLASSES // 7, CLASSES % 5],
}
CASES = [(DecisionTreeRegressor, name, "one") for name in ("poisson", "gamma")]
CASES += [(DecisionTreeRegressor, "squared_error", target) for target in list(TARGETS)[:3]]
CASES += [(DecisionTreeRegressor, "poisson", "mostly zeros")]
CASES += [(DecisionTreeClassifier, c, t) for c in ("gini", "entropy") for t in list(TARGETS)[3:]]
ROUNDED = "value", "impurity", "weighted_n_node_samples", "gain_share"


def grow(kind, y, weights=None, **params):
    model = kind(categorical_features=[2, 3], categorical_split="subset", **params)
    return replace(model.fit(X, y, weights).tree_, observed_value=None)


def assert_same_arrays(found, tree, rounded=()):
    for name in ARRAYS:
        ours, theirs = getattr(found, name), getattr(tree, name)
        if name in rounded:
            assert_allclose(ours, theirs, rtol=1e-10, atol=1e-14, err_msg=name)
        else:
            assert_array_equal(ours, theirs, name, strict=True)


@pytest.mark.parametrize(("kind", "criterion", "target"), CASES)
@pytest.mark.parametrize("min_samples_leaf", [1, 9])
@pytest.mark.parametrize("weights", [None, rng.integers(1, 300, 600), rng.random(600)])
def test_splits_follow_from_leaves(kind, criterion, target, min_samples_leaf, weights):
    params = {"criterion": criterion, "min_samples_leaf": min_samples_leaf}
    tree = grow(kind, TARGETS[target], weights, **params)
    packed = pickle.loads(pickle.dumps(PackedTree.of(tree, criterion)))
    assert packed.criterion == criterion or tree.node_count == 1
    found, leaves = packed.unpack(), tree.feature < 0
    assert_same_arrays(found, tree, ROUNDED)
    assert_array_equal(found.value[leaves], tree.value[leaves])
    assert_array_equal(found.gain_share == 0, tree.gain_share == 0)
    assert_array_equal(found.class_codes, tree.class_codes)
    assert_array_equal(Forest.of([packed]).average(X), tree.value[tree.apply(X)])
    assert_same_arrays(PackedTree.of(tree).unpack(), tree)


def test_counts_of_classes_give_exact_shares():
    tree = grow(DecisionTreeClassifier, CLASSES, min_samples_leaf=7)
    assert_array_equal(PackedTree.of(tree, "gini").unpack().value, tree.value)


@pytest.mark.parametrize(
    ("y", "weight"), [(Y * 1e200, 1), (Y * 1e-200, 1), (Y + 1e12, 1), (Y, 1e250), (Y, 1e-300)]
)
def test_sums_that_float64_cannot_redo_are_kept(y, weight):
    tree = grow(DecisionTreeRegressor, y, weight, max_depth=5)
    assert_same_arrays(PackedTree.of(tree, "squared_error").unpack(), tree)


def test_values_that_are_no_means_are_kept():
    shrunk = shrink(grow(DecisionTreeRegressor, Y), 5.0)
    found = PackedTree.of(shrunk, "squared_error").unpack()
    assert_same_arrays(found, shrunk)
    assert found.shrinkage == 5
    for params in {"criterion": "absolute_error"}, {"monotonic_cst": [-1]}:
        forest = cartcore.RandomForestRegressor(1, bootstrap=False, **params).fit(X[:, :1], Y)
        assert_same_arrays(forest[0].tree_, DecisionTreeRegressor(**params).fit(X[:, :1], Y).tree_)


@pytest.mark.parametrize("threshold", [-np.inf, -5e-324, 0.0, 5e-324, np.finfo(float).max, np.inf])
@pytest.mark.parametrize("missing_left", [0, 1])
def test_every_threshold_comes_back(threshold, missing_left):
    tree = replace(
        DecisionTreeRegressor().fit([[0], [1]], [0, 1]).tree_,
        threshold=np.array([threshold, -2, -2]),
        missing_go_to_left=np.array([missing_left, 0, 0], np.uint8),
    )
    assert_same_arrays(PackedTree.of(tree).unpack(), tree)
    x = np.array([-np.inf, -5e-324, -0.0, 0, 5e-324, np.finfo(float).max, np.inf, np.nan])
    goes_left = np.where(np.isnan(x), missing_left, x <= threshold)
    assert_array_equal(Forest.of([tree]).apply(x[:, None])[:, 0], 2 - goes_left)


@pytest.mark.parametrize(
    ("kind", "n_classes", "min_samples_leaf"),
    [
        ("Regressor", 0, 1),
        ("Regressor", 0, 3),
        ("Classifier", 2, 1),
        ("Classifier", 2, 3),
        ("Classifier", 40, 1),
    ],
)
def test_a_node_takes_at_most_24_bytes(kind, n_classes, min_samples_leaf, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.random((6000, 3)), rng.integers(n_classes or 10**6, size=6000)
    forest = getattr(cartcore, f"RandomForest{kind}")(8, min_samples_leaf=min_samples_leaf)
    forest.set_params(random_state=0).fit(X[:99], y[:99]).predict(X[:9])  # which imports things
    tracemalloc.start()
    try:
        forest.fit(X, y).predict(X)
        assert forest.feature_importances_.all()
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
        n_nodes = sum(tree.tree_.node_count for tree in forest)
        held_after_reading = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    cartcore.save(forest, tmp_path / "forest")
    sizes = held, len(pickle.dumps(forest)), (tmp_path / "forest").stat().st_size
    assert max(sizes) <= 24 * n_nodes
    one_tree = len(pickle.dumps(forest[0].tree_))
    assert held_after_reading < held + 2 * one_tree


def test_a_tuned_forest_that_needs_no_shrinkage_is_as_small(monkeypatch, tmp_path):
    monkeypatch.setattr("cartcore.tuning.recipe.candidate_strengths", lambda *_: np.zeros(1))
    X = np.random.default_rng(0).random((2000, 3))
    forest = cartcore.TunedForestRegressor(10, random_state=0).fit(X, X.sum(axis=1))
    cartcore.save(forest, tmp_path / "forest")
    n_nodes = sum(tree.tree_.node_count for tree in forest)
    assert max(len(pickle.dumps(forest)), (tmp_path / "forest").stat().st_size) <= 24 * n_nodes

    loaded = cartcore.load(tmp_path / "forest")
    assert_array_equal(loaded.predict(X), forest.predict(X))
    monkeypatch.setattr("cartcore.tree.packing._follows_from_leaves", lambda *_: False)
    whole = cartcore.TunedForestRegressor(10, random_state=0).fit(X, X.sum(axis=1))
    for tree, expected in zip(loaded, whole, strict=True):
        assert_allclose(tree.tree_.value, expected.tree_.value, atol=1e-12)


def test_a_tuned_forests_tree_with_a_negative_share_can_be_pickled():
    X = np.random.default_rng(0).random((800, 3))
    forest = cartcore.TunedForestClassifier(60, random_state=0).fit(X, X[:, 0] > X[:, 1])
    tree = next(tree for tree in forest if tree.tree_.value.min() < 0)
    assert_array_equal(pickle.loads(pickle.dumps(tree)).tree_.value, tree.tree_.value)
