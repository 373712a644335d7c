import pickle

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn.tree
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from cartcore import DecisionTreeRegressor, to_sklearn
from specimens import KINDS, fit_on_noise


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
