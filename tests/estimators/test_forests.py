"""A forest is the mean of ordinary trees, each grown on the rows that it drew."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.base import clone

import cartcore
from cartcore import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from cartcore.tree import blocks
from problems import as_if_large, refit_as_in_a_forest

KINDS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 6))
Y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=300) / 2, [-0.5, 1])
X[rng.random(X.shape) < 0.05] = np.nan
WEIGHTS = rng.uniform(0.5, 2, 300) * (rng.random(300) < 0.9)
TABLE = pd.DataFrame(
    {"a": X[:, 0], "few": np.array(list("xyz"))[Y], "many": rng.integers(0, 90, 300)}
)
TABLE["many"] = "m" + TABLE["many"].astype(str)


def numbers(model, rows):
    return getattr(model, "predict_proba", model.predict)(rows)


def counts_of(forest):
    return [np.bincount(rows, minlength=len(X)) for rows in forest.estimators_samples_]


def assert_same_tree(ours, theirs):
    for name in "feature", "threshold", "n_node_samples", "missing_go_to_left":
        assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name))
    assert_allclose(ours.tree_.value, theirs.tree_.value, atol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [{}, {"min_samples_leaf": 4, "ccp_alpha": 0.01}, {"bootstrap": True, "max_samples": 50}],
)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_each_tree_is_the_single_tree_of_its_counts_and_seed(kind, options, weights):
    forest = kind(3, random_state=0, **options).fit(X, Y, weights)
    for tree, counts in zip(forest.estimators_, counts_of(forest), strict=True):
        own = counts if forest.bootstrap else weights
        assert_same_tree(tree, refit_as_in_a_forest(tree, X, Y, own))
    assert len({tree.random_state for tree in forest}) == len(forest) == 3


@pytest.mark.parametrize("kind", KINDS)
def test_answers_are_those_of_the_trees(kind):
    forest = kind(7, min_samples_split=6, random_state=0).fit(X[:200], Y[:200])
    assert_array_equal(numbers(forest, X), sum(numbers(tree, X) for tree in forest) / 7)
    assert_array_equal(numbers(forest, X[5:6]), numbers(forest, X)[5:6])
    assert_array_equal(forest.apply(X).T, [tree.apply(X) for tree in forest])
    assert_allclose(forest.feature_importances_, sum(t.feature_importances_ for t in forest) / 7)
    paths, starts = forest.decision_path(X)
    assert not (paths[:, starts[2] : starts[3]] != forest[2].decision_path(X)).nnz
    values, base = cartcore.shap_values(forest, X)
    assert_allclose(base + values.sum(axis=1), numbers(forest, X), atol=1e-12)
    assert forest.score(X[200:], Y[200:]) > 0.2


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_features", [None, 20])
@pytest.mark.parametrize("matrix", [np.array, sparse.csr_array])
def test_equal_columns_are_used_alike_wherever_they_stand(kind, max_features, matrix):
    twins = np.zeros((300, 40))
    twins[:, [0, 1, 2, 39]] = np.nan_to_num(X[:, :1])
    forest = kind(20, max_features=max_features, random_state=0).fit(matrix(twins), Y)
    used = np.concatenate([tree.tree_.feature for tree in forest])
    shares = np.bincount(used[used >= 0]) / (used >= 0).sum()
    assert_allclose(shares[[0, 1, 2, 39]], 0.25, atol=0.04)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("max_features", [None, 0.5])
def test_ties_go_the_same_way_in_every_search(kind, max_features):
    rng = np.random.default_rng(0)
    few, many = rng.integers(0, 3, (600, 4)), rng.normal(size=(600, 2)).round(1)
    X, y = np.c_[few, many, -few, many], few[:, 0] + rng.integers(0, 2, 600)
    forest = kind(8, max_features=max_features, random_state=0)
    expected = clone(forest).set_params(search="sorted").fit(X, y)
    others = [clone(forest).fit(sparse.csr_array(X), y)]
    for max_sorted_rows in 0, 12, 2**30:
        with as_if_large(max_sorted_rows):
            others.append(clone(forest).fit(X, y))
    for other in others:
        for ours, theirs in zip(other, expected, strict=True):
            assert_same_tree(ours, theirs)


def test_several_outputs_of_text():
    y = np.column_stack([np.array(list("abc"))[Y], np.where(Y > 0, "yes", "no")])
    forest = RandomForestClassifier(30, oob_score=True, random_state=0).fit(TABLE, y)
    assert_array_equal(forest.predict(TABLE), y)
    assert [shares.shape for shares in forest.predict_proba(TABLE)] == [(300, 3), (300, 2)]
    assert forest.oob_decision_function_.shape == (300, 3, 2)


@pytest.mark.parametrize("kind", KINDS)
def test_threads_change_no_bit(kind, monkeypatch):
    options = {"bootstrap": True, "oob_score": True, "random_state": 1}
    one = kind(25, n_jobs=1, **options).fit(X, Y, WEIGHTS + 1)
    expected = numbers(one, X)
    monkeypatch.setattr(blocks, "LEAST_SHARED_STEPS", 1)
    three = kind(25, n_jobs=3, **options).fit(X, Y, WEIGHTS + 1)
    assert_array_equal(numbers(three, X), expected)
    assert three.oob_score_ == one.oob_score_


@pytest.mark.parametrize("kind", KINDS)
def test_out_of_bag_results_are_a_plain_recomputation(kind):
    forest = kind(4, bootstrap=True, oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest.fit(X, Y, WEIGHTS)
    is_out = np.array(counts_of(forest)) == 0
    with np.errstate(invalid="ignore"):
        totals = sum(numbers(tree, X).T * out for tree, out in zip(forest, is_out, strict=True))
        expected = (totals / is_out.sum(axis=0)).T
    scored = is_out.any(axis=0) & (WEIGHTS > 0)
    if hasattr(forest, "classes_"):
        assert_array_equal(forest.oob_decision_function_, expected)
        assert forest.oob_score_ == np.mean(expected.argmax(axis=1)[scored] == Y[scored])
    else:
        assert_array_equal(forest.oob_prediction_, expected)
        assert forest.oob_score_ == pytest.approx(metrics.r2_score(Y[scored], expected[scored]))


def test_out_of_bag_by_a_metric_and_only_when_asked():
    forest = RandomForestRegressor(30, oob_score=metrics.max_error, random_state=0).fit(X, Y)
    assert forest.oob_score_ == abs(forest.oob_prediction_ - Y).max()
    assert not hasattr(forest.set_params(oob_score=False).fit(X, Y), "oob_score_")


def test_rows_of_weight_zero_are_absent():
    kept = WEIGHTS > 0
    weighted = RandomForestRegressor(3, random_state=0).fit(X, Y, 4 * kept)
    plain = RandomForestRegressor(3, random_state=0).fit(X[kept], Y[kept])
    assert_array_equal(weighted.predict(X), plain.predict(X))


def test_class_weights():
    def fit(weights=None, **options):
        return RandomForestClassifier(20, max_depth=2, random_state=0, **options).fit(X, Y, weights)

    listed, by_row = fit(class_weight={0: 1, 1: 2, 2: 5}), fit(np.array([1, 2, 5])[Y])
    assert_array_equal(listed.predict_proba(X), by_row.predict_proba(X))
    roots = [tree.tree_.value[0, 0] for tree in fit(class_weight="balanced")]
    assert_allclose(np.mean(roots, axis=0), 1 / 3, atol=0.02)
    for bootstrap in True, False:
        for tree in fit(class_weight="balanced_subsample", bootstrap=bootstrap):
            assert_allclose(tree.tree_.value[0, 0], 1 / 3)


@pytest.mark.parametrize("kind", KINDS)
def test_monotonic_constraints_hold(kind):
    forest = kind(5, monotonic_cst={0: -1}, random_state=0).fit(X, Y > 0)
    grid = np.zeros((50, 6))
    grid[:, 0] = np.linspace(-3, 3, 50)
    assert (np.diff(numbers(forest, grid).reshape(50, -1)[:, -1]) <= 0).all()


def test_huge_targets_do_not_overflow():
    forest = RandomForestRegressor(8, bootstrap=False).fit([[0], [1]], [1.5e308, -1.5e308])
    assert_allclose(forest.predict([[0], [1]]), [1.5e308, -1.5e308])


def test_a_draw_may_miss_every_event():
    y = np.column_stack([np.arange(300) == 0, Y])
    forest = RandomForestRegressor(9, criterion="poisson", random_state=0).fit(X, y)
    assert min(tree.tree_.value[0, 0, 0] for tree in forest) == 0
    assert np.isfinite(forest.predict(X)).all()


def test_warm_start_gives_the_forest_of_one_fit():
    cold = RandomForestClassifier(30, oob_score=True, random_state=3).fit(TABLE, Y)
    warm = RandomForestClassifier(12, warm_start=True, random_state=3).fit(TABLE, Y)
    warm = pickle.loads(pickle.dumps(warm)).set_params(n_estimators=30).fit(TABLE, Y)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        warm.set_params(oob_score=True).fit(TABLE, Y)
    assert_array_equal(warm.oob_decision_function_, cold.oob_decision_function_)
    with pytest.raises(ValueError, match="larger or equal"):
        warm.set_params(n_estimators=2).fit(TABLE, Y)


def test_warm_start_on_other_rows_keeps_the_classes_and_levels():
    forest = RandomForestClassifier(2, warm_start=True, max_features=None).fit(TABLE, Y)
    forest.set_params(n_estimators=4, max_depth=1).fit(TABLE[Y > 0], Y[Y > 0])
    assert [tree.max_depth for tree in forest] == [None, None, 1, 1]
    assert_array_equal(forest[3].predict(TABLE[Y > 0]), Y[Y > 0])
    forest.set_params(n_estimators=5)
    with pytest.raises(ValueError, match="y has a class"):
        forest.fit(TABLE, Y + 1)
    with pytest.raises(ValueError, match="Column 1 of X has a level"):
        forest.fit(TABLE.assign(few="new"), Y)
    with pytest.raises(ValueError, match="same rows"):
        forest.set_params(oob_score=True).fit(TABLE, Y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_estimators": 0}, "'n_estimators' parameter of RandomForestClassifier"),
        ({"max_depth": 0}, "'max_depth' parameter of RandomForestClassifier"),
        ({"criterion": "poisson"}, "'criterion' parameter"),
        ({"bootstrap": "no"}, "True or False"),
        ({"class_weight": "even"}, "balanced_subsample"),
        ({"max_samples": 0.0}, "'max_samples' parameter"),
        ({"max_samples": 1e30}, "asks for more"),
        ({"max_samples": 5, "bootstrap": False}, "cannot be set"),
        ({"oob_score": True, "bootstrap": False}, "only available if bootstrap"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(**options).fit(X, Y)


def test_a_fraction_of_tiny_weights_is_pointed_out():
    with pytest.warns(UserWarning, match="draws only 1 row"):
        RandomForestRegressor(2, max_samples=0.5).fit(X, Y, WEIGHTS / 1000)


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_a_failed_refit_changes_nothing(error, monkeypatch):
    forest = RandomForestRegressor(4, n_jobs=2, random_state=0).fit(X, Y)
    expected = forest.predict(X)

    def fail(*_):
        raise error

    monkeypatch.setattr(cartcore.DecisionTreeRegressor, "_finish", fail)
    with pytest.raises(error):
        forest.fit(X[:, :2], -Y)
    assert_array_equal(forest.predict(X), expected)


def test_memory_map_and_progress_bar(tmp_path, capsys):
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    forest = RandomForestRegressor(3, random_state=0, verbose=1).fit(mapped, Y)
    assert "100%" in capsys.readouterr().err
    assert_array_equal(forest.predict(mapped), clone(forest).fit(X, Y).predict(X))


def test_dask_rows_are_predicted_lazily():
    import dask.array

    forest, lazy = RandomForestClassifier(3).fit(X, Y), dask.array.from_array(X, (100, 6))
    for method in forest.predict, forest.predict_proba, forest.apply:
        assert method(lazy).shape == method(X).shape
        assert_array_equal(method(lazy).compute(scheduler="sync"), method(X))
