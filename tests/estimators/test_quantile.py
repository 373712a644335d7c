"""The forest that predicts quantiles."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import cartcore
from cartcore import QuantileForestRegressor, RandomForestRegressor

rng = np.random.default_rng(0)
X, NEW = rng.random((2, 2000, 3))
Y, NEW_Y = (3 * x[:, 0] + (0.2 + 2 * x[:, 1]) * rng.normal(size=len(x)) for x in (X, NEW))
LEVELS = [0.95, 0, 0.013, 0.25, 0.5, 1]


@pytest.fixture(scope="module")
def forest():
    return QuantileForestRegressor(random_state=0).fit(X, Y)


@pytest.mark.parametrize("n_rows", [1, 2, 64, 300])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_quantiles_are_those_of_meinshausens_weights(n_rows, is_weighted, form):
    x, y = X[:n_rows], Y[:n_rows].round(1)
    weights = np.cos(np.arange(n_rows)).clip(0) if is_weighted else np.ones(n_rows)
    model = QuantileForestRegressor(7, random_state=0).fit(form(x), y, weights)
    shares = (model.apply(NEW[:40])[:, None] == model.apply(x)) * weights[:, None]
    shares = (shares / shares.sum(axis=1, keepdims=True)).mean(axis=2)
    below = shares @ (y[:, None] <= y)
    expected = [np.where((below >= q - 1e-12) & (below > 0), y, np.inf).min(1) for q in LEVELS]
    assert_array_equal(model.predict_quantiles(form(NEW[:40]), LEVELS).T, expected)


def test_intervals_hold_their_share_and_widen_with_the_noise(forest):
    low, high = forest.predict_quantiles(NEW, [0.05, 0.95]).T
    assert 0.86 < np.mean((low <= NEW_Y) & (high >= NEW_Y)) < 0.93
    assert (high - low)[NEW[:, 1] > 0.7].mean() > 2 * (high - low)[NEW[:, 1] < 0.3].mean()


def test_predict_is_the_mean_of_a_forest_whose_leaves_grow_with_the_rows(forest):
    assert forest[0].min_samples_leaf == 3
    twin = RandomForestRegressor(min_samples_leaf=3, max_features=0.7, random_state=0).fit(X, Y)
    assert_array_equal(forest.predict(NEW), twin.predict(NEW))


def test_threads_dask_files_and_pickles_change_no_bit(forest, tmp_path):
    expected = forest.predict_quantiles(NEW, LEVELS)
    cartcore.save(forest, tmp_path / "forest.cart")
    for twin in cartcore.load(tmp_path / "forest.cart"), pickle.loads(pickle.dumps(forest)):
        assert_array_equal(twin.set_params(n_jobs=3).predict_quantiles(NEW, LEVELS), expected)
    lazy = forest.predict_quantiles(da.from_array(NEW, (700, 3)), 0.95)
    assert_array_equal(lazy.compute(scheduler="sync"), expected[:, :1])


def test_a_warm_start_fills_all_the_trees_with_the_new_targets():
    model = QuantileForestRegressor(5, warm_start=True, random_state=0).fit(X, Y)
    model.set_params(n_estimators=6).fit(X[:30], Y[:30] + 100)
    assert model.predict_quantiles(NEW, LEVELS).min() > 90


@pytest.mark.parametrize("quantiles", [95, [-0.1], [np.nan], [], "median", [[0.5]], None])
def test_other_quantiles_are_refused(forest, quantiles):
    with pytest.raises(ValueError, match="from 0 to 1"):
        forest.predict_quantiles(NEW, quantiles)


def test_several_outputs_are_refused():
    with pytest.raises(ValueError, match="several outputs"):
        QuantileForestRegressor().fit(X, X)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("targets", np.flip),
        ("weights", np.zeros_like),
        ("sizes", np.ones_like),
        ("members", np.invert),
    ],
)
def test_damage_is_found(forest, name, change):
    state = forest.__getstate__()
    saved = state["fitted"]["leaf_targets"]
    saved[name] = change(saved[name])
    with pytest.raises(ValueError, match=f"damaged: invalid {name}"):
        QuantileForestRegressor().__setstate__(state)
