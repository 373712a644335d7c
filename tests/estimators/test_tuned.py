"""The forests that tune themselves."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics

import cartcore
from cartcore import RandomForestRegressor, TunedForestClassifier, TunedForestRegressor
from specimens import mixed_table

rng = np.random.default_rng(0)
X, NEW = rng.random((600, 4)), rng.random((2000, 4))
NOISE, WEIGHTS = rng.normal(size=600), rng.uniform(0.2, 3, 600)


def signal(X):
    return 2 * X[:, 0] + np.sin(6 * X[:, 1]) + X[:, 2] * X[:, 3]


Y = signal(X) + 0.2 * NOISE
TARGETS = {"numbers": Y, "two": Y > 1.5, "three": np.digitize(Y, [0.8, 1.8])}
each_target = pytest.mark.parametrize("name", TARGETS)


def tuned(name="numbers", n_estimators=50, **params):
    kind = TunedForestRegressor if name == "numbers" else TunedForestClassifier
    return kind(n_estimators, **{"random_state": 0} | params)


def values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def count_nodes(model):
    return sum(tree.tree_.node_count for tree in model)


@pytest.mark.parametrize("noise", [0.1, 2.0])
def test_it_is_nearer_the_truth_than_a_plain_forest(noise):
    y = signal(X) + noise * NOISE
    errors = [
        metrics.mean_squared_error(signal(NEW), model.fit(X, y).predict(NEW))
        for model in (tuned(n_estimators=100), RandomForestRegressor(random_state=0))
    ]
    assert errors[0] < 0.6 * errors[1]


def test_a_noisy_table_gives_a_small_model_and_little_memory():
    X, y = np.random.default_rng(1).random((5000, 2)), np.random.default_rng(2).normal(size=5000)
    peaks = []
    for n_estimators in 50, 200:
        tracemalloc.start()
        model = tuned(n_estimators=n_estimators, n_jobs=1).fit(X, y)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(model) == 200
    assert count_nodes(model) < 200 * 50
    assert peaks[1] < 1.5 * peaks[0]


@each_target
def test_the_sum_is_the_mean_of_the_trees_and_of_the_shap_values(name):
    model, rows = tuned(name).fit(X, TARGETS[name]), NEW[:20]
    plain = model.predict(rows) if name == "numbers" else model.predict_proba(rows, False)
    assert_allclose(np.mean([values(tree, rows) for tree in model], axis=0), plain, atol=1e-12)
    shap, base = cartcore.shap_values(model, rows)
    assert_allclose(base + shap.sum(axis=1), plain, atol=1e-12)


def test_the_weights_that_were_folded_in_give_the_out_of_bag_sums(monkeypatch):
    monkeypatch.setattr("cartcore.tuning.choosing.Choice.crossed", lambda c, of: of(c.best) + 0)
    model = tuned(n_estimators=200).fit(X, Y)
    sizes = list(model.tuning_["n_trees"].values())
    assert model.tuning_["weight"]["residual_random"] + model.tuning_["weight"]["residual_extra"]
    is_out = np.array([np.bincount(rows, None, 600) == 0 for rows in model.estimators_samples_])
    each = np.ma.array([tree.predict(X) for tree in model], mask=~is_out)
    parts = [each[end - n : end].mean(0) for n, end in zip(sizes, np.cumsum(sizes), strict=True)]
    assert_allclose(np.average(parts, 0, sizes), model.oob_prediction_)


@each_target
def test_threads_files_and_pickles_change_no_bit(name, tmp_path):
    table, y = mixed_table(0), TARGETS[name]
    y, groups = y[: len(table)], np.arange(len(table)) // 2
    params = {"costs": {(1, 0): 9}} if name != "numbers" else {}
    model, twin = (tuned(name, n_jobs=n, **params).fit(table, y, groups=groups) for n in (1, 3))
    cartcore.save(model, tmp_path / "model.cart")
    loaded, unpickled = cartcore.load(tmp_path / "model.cart"), pickle.loads(pickle.dumps(model))
    for other in twin, loaded, unpickled:
        assert_array_equal(values(other, table), values(model, table))
        assert_array_equal(other.predict(table), model.predict(table))
        assert (other.tuning_, other.oob_score_) == (model.tuning_, model.oob_score_)
    assert repr(loaded) == repr(model)
    assert_array_equal(unpickled.estimators_samples_[3], model.estimators_samples_[3])
    with pytest.raises(AttributeError, match="came from a file"):
        _ = loaded.estimators_samples_


@pytest.mark.parametrize(
    "damage",
    [
        lambda saved: saved["link"].update(power=np.nan),
        lambda saved: saved["link"].update(floors=np.zeros(3)),
        lambda saved: saved["link"].update(factors=np.ones(2)),
        lambda saved: saved.update(costs=np.ones((2, 2))),
        lambda saved: saved["samplings"][0].update(groups=np.full(600, 600, np.int32)),
    ],
)
def test_damage_is_found(damage):
    state = tuned("three", 4).fit(X, TARGETS["three"]).__getstate__()
    damage(state["fitted"])
    with pytest.raises(ValueError, match="damaged"):
        TunedForestClassifier().__setstate__(state)


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
def test_probabilities_are_never_0_or_1(criterion):
    y = X[:, 0] > 0.99
    model = tuned("two", criterion=criterion).fit(np.column_stack([y, y]), y)
    for shares in model.predict_proba([[0, 0], [1, 1]]), model.oob_decision_function_:
        assert 0 < shares.min() < 0.01
        assert 0.9 < shares.max() < 1
        assert_allclose(shares.sum(axis=1), 1)


def test_a_rare_class_gets_probabilities_that_beat_guessing():
    chances, truth = 0.08 * X[:, 0] ** 2, 0.08 * NEW[:, 0] ** 2
    y = np.random.default_rng(3).random(600) < chances
    shares = tuned("two").fit(X, y).predict_proba(NEW)[:, 1]
    assert np.mean((shares - truth) ** 2) < np.mean((y.mean() - truth) ** 2)


def test_costs_change_the_class_and_not_the_probabilities():
    plain, costly = (
        tuned("two", costs=c).fit(X, NOISE + Y > 3) for c in (None, {(True, False): 9})
    )
    shares = costly.predict_proba(NEW)
    assert_array_equal(shares, plain.predict_proba(NEW))
    assert_array_equal(costly.predict(NEW), shares[:, 1] > 0.1)
    assert costly.oob_score_ == np.mean(
        (costly.oob_decision_function_[:, 1] > 0.1) == (NOISE + Y > 3)
    )


@pytest.mark.parametrize(("criterion", "power"), [("poisson", 1), ("gamma", 2)])
def test_rates_and_amounts_stay_positive_and_near_the_truth(criterion, power):
    def mean(X):
        return np.exp(6 * X[:, 0] - 3)

    rng = np.random.default_rng(4)
    y = rng.poisson(mean(X) * WEIGHTS) / WEIGHTS if power == 1 else rng.gamma(2, mean(X) / 2)
    model = tuned(criterion=criterion).fit(X, y, WEIGHTS)
    assert min(model.predict(NEW).min(), model.oob_prediction_.min()) > 0
    assert metrics.d2_tweedie_score(mean(NEW), model.predict(NEW), power=power) > 0.93


def test_absolute_error_passes_over_outliers():
    y = np.where(np.arange(600) % 25, Y, 1e4)
    model = tuned(criterion="absolute_error").fit(X, y)
    assert np.median(abs(model.predict(NEW) - signal(NEW))) < 0.4


@pytest.mark.parametrize("name", ["numbers", "two"])
def test_monotonic_constraints_hold(name):
    model = tuned(name, monotonic_cst=[1, -1, 0, 0]).fit(X, TARGETS[name])
    for column, sign in (0, 1), (1, -1):
        grid = NEW[:30, None].repeat(40, axis=1)
        grid[:, :, column] = np.linspace(0, 1, 40)
        curves = values(model, grid.reshape(-1, 4)).reshape(30, 40, -1)[:, :, -1]
        assert (sign * np.diff(curves)).min() > -1e-12
        assert np.ptp(curves, axis=1).max() > 0.2


def test_a_heavy_row_counts_for_more_and_is_still_out_of_bag():
    y = np.arange(600) < 12
    model = tuned("two", class_weight="balanced").fit(X, y)
    assert not np.isnan(model.oob_decision_function_).any()
    assert model.predict_proba(NEW)[:, 1].mean() > 0.2


@each_target
def test_rows_of_weight_zero_are_absent_and_units_do_not_matter(name):
    y, is_kept = TARGETS[name], np.arange(600) % 3 > 0
    some = tuned(name).fit(X[is_kept], y[is_kept], WEIGHTS[is_kept])
    padded = tuned(name).fit(X, y, WEIGHTS * is_kept * 2.0**40)
    assert_allclose(values(padded, NEW), values(some, NEW))
    assert padded.oob_score_ == pytest.approx(some.oob_score_)


@pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
def test_the_units_of_y_do_not_matter(unit):
    assert_allclose(tuned().fit(X, Y * unit).predict(NEW) / unit, tuned().fit(X, Y).predict(NEW))


def test_groups_are_drawn_whole_so_copies_of_noise_score_nothing():
    groups = np.arange(600) % 100
    model = tuned(max_samples=0.5).fit(X[groups], NOISE[groups], groups=groups.astype(str))
    counts = np.bincount(model.estimators_samples_[0], minlength=600)
    assert (counts.sum(), counts.tolist()) == (300, counts[groups].tolist())
    assert model.oob_score_ < 0.05 < 0.9 < tuned().fit(X[groups], NOISE[groups]).oob_score_


def test_the_choosing_does_not_flatter_the_score():
    tables = zip(X.reshape(15, 40, 4), NOISE.reshape(15, 40), strict=True)
    assert np.mean([tuned().fit(*table).oob_score_ for table in tables]) < 0


@pytest.mark.parametrize(("n_rows", "groups"), [(1, None), (19, None), (600, np.arange(600) % 3)])
def test_too_few_rows_or_groups_give_fixed_settings(n_rows, groups):
    with pytest.warns(UserWarning, match="Too few (rows|groups) .* fixed settings"):
        model = tuned().fit(X[:n_rows], Y[:n_rows], groups=groups)
    assert not model.tuning_["is_tuned"]
    assert model.tuning_["shrinkage"] == {"random": 0, "extra": 0}
    assert model.tuning_["weight"] == {"random": 0.5, "extra": 0.5}
    assert np.isnan(model.oob_prediction_).all() == (n_rows == 1)
    assert Y[:n_rows].min() - 1e-12 <= model.predict(NEW).min()


def test_one_row_that_outweighs_the_rest_leaves_too_few():
    with pytest.warns(UserWarning, match="600, so unequal that they count as 1,"):
        model = tuned().fit(X, Y, np.append(1e9, WEIGHTS[1:]))
    assert model.score(NEW, signal(NEW)) > 0.8


@pytest.mark.parametrize("n_estimators", [1, 2, 41])
def test_any_number_of_trees_on_sparse_rows(n_estimators):
    model = tuned("three", n_estimators).fit(sparse.csr_array(X), TARGETS["three"])
    assert len(model) == sum(model.tuning_["n_trees"].values()) == n_estimators
    assert model.oob_score_ > 0.55


def test_one_bar_shows_the_progress(capsys):
    tuned(verbose=1).fit(X, Y)
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(
    ("params", "arguments", "message"),
    [
        ({}, {"y": X}, "several outputs"),
        ({}, {"groups": [1, 2]}, "groups"),
        ({}, {"sample_weight": 1e305}, "too large"),
        ({"max_samples": 5.0}, {}, "too few rows out of bag"),
        ({"n_estimators": 0}, {}, "'n_estimators' parameter of TunedForestRegressor"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_bad_input_is_named(params, arguments, message):
    with pytest.raises(ValueError, match=message):
        tuned(**params).fit(X, **{"y": Y} | arguments)
