import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import shap
import sklearn.ensemble
import sklearn.tree
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import cartcore
from cartcore import DecisionTreeRegressor, to_sklearn
from specimens import KINDS, fit_on_noise, tuned


def numbers(seed, dtype=np.float64):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(200, 3)).astype(dtype), columns=["a", "b", "c"])
    return X.mask(rng.random(X.shape) < 0.1)


def leaf_per_row(x):
    X = np.reshape(x, (-1, 1))
    return DecisionTreeRegressor().fit(X, np.arange(len(X))), X


def test_constraints_by_name_become_a_list_that_the_twin_can_refit():
    X = numbers(0).fillna(0)
    twin = to_sklearn(DecisionTreeRegressor(monotonic_cst={"b": -1}).fit(X, X["a"]))
    assert twin.fit(X, X["a"]).monotonic_cst == [0, -1, 0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "equations"])
def test_the_twin_predicts_alike(kind, dtype):
    model, X = fit_on_noise(kind, numbers(0, dtype)), numbers(1, dtype)
    twin = pickle.loads(pickle.dumps(to_sklearn(model)))
    assert type(twin).__module__.startswith("sklearn.tree")
    assert np.array_equal(twin.apply(X), model.apply(X))
    assert np.array_equal(twin.predict(X), model.predict(X))
    assert twin.feature_importances_ == pytest.approx(model.feature_importances_)
    if hasattr(model, "predict_proba"):
        assert np.array_equal(twin.predict_proba(X), model.predict_proba(X))


def test_rows_equal_to_a_threshold_still_go_left():
    model, _ = leaf_per_row(np.sort(np.random.default_rng(0).normal(size=200)))
    X = model.tree_.threshold[model.tree_.feature >= 0, None]
    assert np.array_equal(to_sklearn(model).apply(X), model.apply(X))


@pytest.mark.parametrize("start", [-1.0, 1.0, 1e9])
def test_adjacent_float32_values_stay_apart(start):
    model, X = leaf_per_row(
        (np.float32(start).view(np.int32) + np.arange(9, dtype="i4")).view("f4")
    )
    assert to_sklearn(model).predict(X).tolist() == list(range(9))


def test_shap_values_add_up_to_the_prediction():
    X = numbers(0)
    regressor, classifier = fit_on_noise("regression", X), fit_on_noise("classes", X)
    for model, expected in (
        (regressor, regressor.predict(X)),
        (classifier, classifier.predict_proba(X)),
    ):
        explainer = shap.TreeExplainer(to_sklearn(model))
        totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
        assert totals == pytest.approx(expected)


def test_scikit_learn_draws_the_twin():
    model, _ = leaf_per_row([0.0, 1.0])
    ax = FigureCanvasAgg(Figure()).figure.subplots()
    root = sklearn.tree.plot_tree(to_sklearn(model), ax=ax)[0]
    assert root.get_text() == "x[0] <= 0.5\nsquared_error = 0.25\nsamples = 2\nvalue = 0.5"


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (["a", "b"], "of kind 'category'"),
        (np.array([0, 1], "M8[D]"), "of kind 'datetime'"),
        ([1e100, 2e100], "cannot hold the cut"),
        ([1, 1 + 1e-12, 1 + 2e-12], "cannot hold the cut"),
        ([1_700_000_000, 1_700_000_001], "cannot hold the cut.*pass the training rows"),
        ([1_700_000_000.25, 1_700_000_000.5], "cannot hold the cut.*pass the training rows"),
        ([40.7127761, 40.7127762], "cannot hold the cut.*pass the training rows"),
        ([1, 1 + 1e-12], "cannot hold the cut.*pass the training rows"),
    ],
)
def test_a_tree_that_scikit_learn_cannot_hold_is_refused(x, message):
    with pytest.raises(ValueError, match=message):
        to_sklearn(leaf_per_row(x)[0])


@pytest.mark.parametrize("offset", [0, 1e3, 1e5, 1e7])
@pytest.mark.parametrize("decimals", [0, 2, 5, 9, 17])
def test_without_rows_the_twin_is_refused_or_agrees_on_the_training_rows(offset, decimals):
    rng = np.random.default_rng(0)
    X = (offset + rng.normal(size=(500, 2))).round(decimals)
    model = DecisionTreeRegressor().fit(X, rng.normal(size=len(X)))
    try:
        twin = to_sklearn(model)
    except ValueError:
        assert offset > 0
        assert decimals > 0 or offset > 2**22
    else:
        assert np.array_equal(twin.apply(X), model.apply(X))


def test_the_twin_can_be_fitted_again():
    model, X = leaf_per_row([0.0, 1.0])
    assert to_sklearn(model).fit(X, [5, 7]).predict(X).tolist() == [5, 7]


def test_a_model_tree_is_refused():
    with pytest.raises(ValueError, match="equations"):
        to_sklearn(fit_on_noise("equations", numbers(0)))


def test_a_tuned_forest_is_refused():
    with pytest.raises(ValueError, match="nothing like a TunedForestRegressor"):
        to_sklearn(tuned("numbers"))


def test_cuts_that_round_alike_in_different_branches_are_fine():
    X = np.array([[0, 0], [0, 0.2], [1, 0], [1, 0.2 + 1e-12]])
    y = [0, 1, 10, 11]
    assert to_sklearn(DecisionTreeRegressor().fit(X, y)).predict(X).tolist() == y


def test_given_rows_settle_whether_float32_is_enough():
    with pytest.raises(ValueError, match="1 of the rows of X would reach another leaf"):
        to_sklearn(*leaf_per_row([1, 1 + 1e-12]))
    model, X = leaf_per_row([1_700_000_000, 1_800_000_001])
    assert to_sklearn(model, X).predict(X).tolist() == [0, 1]


def test_an_unknown_layout_is_refused(monkeypatch):
    layout = [(name, "f8") for name in (*sklearn.tree._tree.NODE_DTYPE.names, "new_field")]
    monkeypatch.setattr(sklearn.tree._tree, "NODE_DTYPE", np.dtype(layout))
    with pytest.raises(RuntimeError, match="does not know how scikit-learn"):
        to_sklearn(leaf_per_row([0, 1])[0])


@pytest.mark.parametrize("gaps_in_training", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {"criterion": "absolute_error"},
        {"criterion": "gamma"},
        {"monotonic_cst": [1]},
        {"splitter": "random"},
    ],
)
def test_the_twin_predicts_gaps_whatever_grew_the_tree(parameters, gaps_in_training):
    X = np.array([[0], [1], [np.nan]])
    training = X if gaps_in_training else np.nan_to_num(X, nan=2)
    model = DecisionTreeRegressor(**parameters).fit(training, [1, 2, 3])
    twin = to_sklearn(model, None if gaps_in_training else X)
    assert np.array_equal(twin.predict(X), model.predict(X))


def test_rows_that_scikit_learn_would_not_take_are_refused():
    with pytest.raises(ValueError, match="holds an infinity"):
        to_sklearn(leaf_per_row([0, 1])[0], [[np.inf]])


def test_only_the_columns_that_splits_use_are_checked():
    X = pd.DataFrame({"x": [0, 1], "job": "a", "day": pd.Timestamp(0), "far": np.inf})
    twin = to_sklearn(DecisionTreeRegressor().fit(X, [5, 7]), X)
    assert twin.predict(X.assign(job=0, day=0, far=0)).tolist() == [5, 7]


def test_a_decimal_a_hair_above_a_cut_still_goes_right():
    model, _ = leaf_per_row([0.1, 0.7])
    assert to_sklearn(model).predict([[0.4]]) == model.predict([[0.4]]) == 1


@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array, scipy.sparse.csr_matrix])
def test_thresholds_are_moved_to_suit_the_given_rows(form):
    X = form([[0], [0.5 + 1e-12], [1]])
    assert to_sklearn(leaf_per_row([0, 1])[0], X).predict(X).tolist() == [0, 1, 1]


FORESTS = [f"{a}{b}" for a in ("RandomForest", "ExtraTrees") for b in ("Classifier", "Regressor")]


def forest(name, X, n_outputs=1, **parameters):
    y = np.random.default_rng(0).integers(1, 4, (len(X), n_outputs)).squeeze()
    return getattr(cartcore, name)(5, random_state=0, **parameters).fit(X, y)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("name", FORESTS)
def test_a_forests_twin_predicts_alike(name, n_outputs):
    model, X = forest(name, numbers(0).round(1), n_outputs), numbers(1).round(1)
    twin = pickle.loads(pickle.dumps(to_sklearn(model)))
    assert type(twin) is getattr(sklearn.ensemble, name)
    assert np.array_equal(twin.apply(X), model.apply(X))
    assert twin.predict(X) == pytest.approx(model.predict(X))
    assert twin.feature_importances_ == pytest.approx(model.feature_importances_)
    assert len(twin.fit(X, range(len(X))).estimators_) == 5


@pytest.mark.parametrize("name", FORESTS)
def test_one_tree_of_a_forest_has_a_twin(name):
    tree = forest(name, X := numbers(0)).estimators_[1]
    assert np.array_equal(to_sklearn(tree, X).apply(X), tree.apply(X))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_forest_of_standardised_counts_is_routed_alike_or_asks_for_its_rows(dtype):
    counts = np.random.default_rng(0).poisson(20, (400, 3))
    X = ((counts - counts.mean()) / counts.std()).astype(dtype)
    model = forest("RandomForestRegressor", X)
    if dtype is np.float32:
        assert np.array_equal(to_sklearn(model).apply(X), model.apply(X))
    else:
        with pytest.raises(ValueError, match=r"may lie on its cuts.*Pass the training rows"):
            to_sklearn(model)
    assert np.array_equal(to_sklearn(model, X).apply(X), model.apply(X))


@pytest.mark.parametrize("parameters", [{"criterion": "gamma"}, {"monotonic_cst": {"a": 1}}])
def test_a_forests_twin_predicts_gaps_whatever_grew_it(parameters):
    model = forest("RandomForestRegressor", X := numbers(0), **parameters)
    assert to_sklearn(model, X).predict(X) == pytest.approx(model.predict(X))


@pytest.mark.parametrize("name", FORESTS)
def test_shap_explains_a_forests_twin(name):
    model = forest(name, X := numbers(0))
    found = shap.TreeExplainer(to_sklearn(model, X)).shap_values(X[:9])
    assert found == pytest.approx(cartcore.shap_values(model, X[:9])[0])


@pytest.mark.parametrize("name", FORESTS)
def test_treelite_runs_a_forests_twin(name):
    treelite = pytest.importorskip("treelite")
    model = forest(name, X := numbers(0, np.float32).to_numpy())
    found = treelite.gtil.predict(treelite.sklearn.import_model(to_sklearn(model, X)), X)
    expected = getattr(model, "predict_proba", model.predict)(X)
    assert found.squeeze() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", FORESTS)
def test_skl2onnx_converts_a_forests_twin(name):
    skl2onnx, runtime = pytest.importorskip("skl2onnx"), pytest.importorskip("onnxruntime")
    model = forest(name, X := numbers(0, np.float32).fillna(0).to_numpy())
    converted = skl2onnx.to_onnx(to_sklearn(model, X), X[:1]).SerializeToString()
    found = runtime.InferenceSession(converted).run(None, {"X": X})[0]
    assert found.squeeze() == pytest.approx(model.predict(X), abs=1e-5)
