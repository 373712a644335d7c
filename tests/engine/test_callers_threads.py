"""Many of the caller's threads on one table or one model, with or without the GIL."""

import pickle
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest
from numpy.testing import assert_equal

import cartcore
from comparing import assert_same_bits
from problems import CRITERIA, Problem, as_if_large, make_target

N_THREADS = 4


def at_once(*calls):
    ready = Barrier(len(calls))

    def run(call):
        ready.wait(60)
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def make_table(criterion):
    """Its last column holds categories."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=(200, 3)), rng.integers(0, 6, 200)]
    y = make_target(rng, criterion, X[:, 0] + X[:, 3] % 2, 3, rounded=False)
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


@pytest.mark.skipif(
    not sysconfig.get_config_var("Py_GIL_DISABLED") or sys.version_info < (3, 14),
    reason="needs free-threaded Python 3.14",
)
def test_no_kernel_turns_the_gil_back_on():
    assert not sys._is_gil_enabled()


@pytest.mark.parametrize("criterion", CRITERIA)
def test_fits_on_one_table_give_the_same_bits(criterion):
    params = {"criterion": criterion, "categorical_features": [3]}
    problem = Problem(*make_table(criterion), None, params)

    def fit(n_jobs=3):
        return problem.estimator(n_jobs=n_jobs).fit(problem.X, problem.y)

    with as_if_large(12):
        models, alone = at_once(*[fit] * N_THREADS), fit(1)
    for model in models:
        assert_same_bits(model, alone)


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        (cartcore.RandomForestClassifier, {"n_estimators": 8, "random_state": 0}),
        (cartcore.ExtraTreesRegressor, {"n_estimators": 8, "random_state": 0}),
        (cartcore.ModelTreeRegressor, {"max_depth": 3}),
    ],
)
def test_forests_and_model_trees_on_one_table_predict_alike(kind, params):
    X, y = make_table("gini")

    def fit_and_predict(n_jobs=3):
        return kind(n_jobs=n_jobs, **params).fit(X, y).predict(X)

    with as_if_large(2**30):
        assert_equal(at_once(*[fit_and_predict] * N_THREADS), [fit_and_predict(1)] * N_THREADS)


@pytest.mark.parametrize("is_forest", [False, True])
def test_a_model_may_be_used_for_the_first_time_by_many(is_forest):
    """It builds its predictor, its depths and its tables of levels when they are first needed."""
    X, y = make_table("gini")
    params = {"max_depth": 4, "categorical_features": [3], "random_state": 0}
    if is_forest:
        model = cartcore.RandomForestClassifier(4, **params).fit(X, y)
    else:
        model = cartcore.DecisionTreeClassifier(**params).fit(X, y)
    calls = [
        lambda: model.predict_proba(X),
        lambda: model.apply(X),
        lambda: model.feature_importances_,
        lambda: cartcore.shap_values(model, X[:8]),
        lambda: cartcore.export_text(model[0] if is_forest else model),
        lambda: pickle.loads(pickle.dumps(model)).predict(X),
    ]
    assert_equal(at_once(*calls, *calls), [call() for call in calls] * 2)
