"""The estimators inside scikit-learn's own machinery."""

import numpy as np
import pytest
import sklearn
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, metrics, model_selection, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.metadata_routing import UNCHANGED

from cartcore import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreeClassifier,
    ExtraTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    ModelTreeRegressor,
    PrunedTreeCV,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    TunedForestClassifier,
    TunedForestRegressor,
)

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
X, Y = make_classification(300, 5, random_state=0)
X = X.astype(np.float32)
WEIGHTS = np.random.default_rng(0).uniform(0.1, 3, 300)


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
@pytest.mark.parametrize(
    "kind", [DecisionTreeClassifier, DecisionTreeRegressor, ModelTreeRegressor]
)
def test_check_estimator(kind):
    results = check_estimator(kind(min_samples_leaf=1), on_skip=None, on_fail=None)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


@pytest.mark.filterwarnings("ignore:Estimator .* does not inherit")
@pytest.mark.filterwarnings("ignore:Too few rows")
@pytest.mark.parametrize(
    "kind", [*FORESTS, QuantileForestRegressor, TunedForestClassifier, TunedForestRegressor]
)
def test_check_estimator_on_forests(kind):
    """A bootstrap draws among rows, so a repeated row is not one row of more weight."""
    results = check_estimator(kind(5), on_skip=None, on_fail=None)
    assert len(results) > 45
    failed = {r["check_name"] for r in results if r["status"] == "failed"}
    repeats = {f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse")}
    assert failed == (repeats if getattr(kind(), "bootstrap", True) else set())


@pytest.mark.parametrize(
    "kind",
    [
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreeClassifier,
        ExtraTreeRegressor,
        *FORESTS,
    ],
)
def test_parameters_and_defaults_are_scikit_learns(kind):
    theirs = getattr(ensemble if kind in FORESTS else tree, kind.__name__)().get_params()
    theirs.pop("categorical_features", None)  # None in 1.10, which refuses text
    assert theirs.items() <= kind().get_params().items()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda stump: make_pipeline(StandardScaler(), stump),
        lambda stump: ensemble.BaggingClassifier(stump, 5, max_features=1, random_state=0),
        lambda stump: ensemble.AdaBoostClassifier(stump, n_estimators=5, random_state=0),
        lambda stump: CalibratedClassifierCV(stump, cv=3),
    ],
    ids=["pipeline", "bagging", "adaboost", "calibration"],
)
def test_changing_the_import_changes_no_answer(wrap):
    ours = wrap(DecisionTreeClassifier(max_depth=1)).fit(X, Y)
    theirs = wrap(tree.DecisionTreeClassifier(max_depth=1)).fit(X, Y)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-6)


def test_grid_search_in_processes():
    def scores(n_jobs):
        grid = {"max_depth": [1, 3]}
        search = model_selection.GridSearchCV(DecisionTreeClassifier(), grid, cv=2, n_jobs=n_jobs)
        return search.fit(X, Y).cv_results_["mean_test_score"]

    assert_array_equal(scores(2), scores(1))


def test_one_hot_pipeline():
    towns = np.array(list("abcd") * 5)[:, None]
    model = make_pipeline(OneHotEncoder(), DecisionTreeClassifier())
    assert model.fit(towns, towns[:, 0] == "c").predict([["c"], ["d"]]).tolist() == [True, False]


def test_importances_in_the_units_of_the_loss():
    ours, theirs = (
        kind(max_depth=2).fit(X, Y, WEIGHTS).tree_.compute_feature_importances(normalize=False)
        for kind in (DecisionTreeRegressor, tree.DecisionTreeRegressor)
    )
    assert_allclose(ours, theirs)


def test_partial_dependence():
    ours, theirs = (
        partial_dependence(kind(max_depth=1).fit(X, Y), X, [0, 1], grid_resolution=4)["average"]
        for kind in (DecisionTreeRegressor, tree.DecisionTreeRegressor)
    )
    assert_allclose(ours, theirs)


def test_weights_under_metadata_routing():
    model = DecisionTreeClassifier(max_depth=2)
    expected = clone(model).fit(X, Y, WEIGHTS).predict_proba(X)
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(UnsetMetadataPassedError):
            make_pipeline(model).fit(X, Y, sample_weight=WEIGHTS)
        model.set_fit_request(sample_weight="w").set_score_request(sample_weight=True)
        search = model_selection.GridSearchCV(make_pipeline(model), {}, cv=2).fit(X, Y, w=WEIGHTS)
    assert_array_equal(search.predict_proba(X), expected)
    assert search.best_score_ > 0.8


def test_a_request_may_be_left_unchanged():
    model = DecisionTreeClassifier().set_fit_request(sample_weight="w")
    model.set_fit_request(sample_weight=UNCHANGED).set_score_request(sample_weight=UNCHANGED)
    routing = model.get_metadata_routing()
    assert routing.fit.requests == {"sample_weight": "w"}
    assert routing.score.requests == {"sample_weight": None}


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (DecisionTreeClassifier(costs={(1, 0): 5}), Y),
        (DecisionTreeClassifier(class_weight=[{False: 1, True: 5}] * 2), X[:, :2] > 0),
        (RandomForestClassifier(2, class_weight={False: 1, True: 5}), Y > 0),
        (PrunedTreeCV(DecisionTreeClassifier(costs={(1, 0): 5}), cv=2), Y),
    ],
)
def test_skops_keeps_parameters_that_are_keyed_by_labels(model, y):
    content = skops.io.dumps(model.fit(X, y))
    loaded = skops.io.loads(content, trusted=skops.io.get_untrusted_types(data=content))
    assert repr(loaded) == repr(model)
    assert_array_equal(loaded.predict(X), model.predict(X))


def test_scores_are_scikit_learns():
    classifier = DecisionTreeClassifier(max_depth=1, class_weight={0: 3}).fit(X, Y)
    expected = metrics.accuracy_score(Y, classifier.predict(X), sample_weight=WEIGHTS)
    assert classifier.score(X, Y, WEIGHTS) == pytest.approx(expected)
    regressor = DecisionTreeRegressor(max_depth=2).fit(X, X[:, :2])
    expected = metrics.r2_score(X[:, :2], regressor.predict(X), sample_weight=WEIGHTS)
    assert regressor.score(X, X[:, :2], WEIGHTS) == pytest.approx(expected)
