"""Shrunk values against their formula, and what shrinkage must preserve."""

import pickle

import numpy as np
import pytest

import cartcore
from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, ModelTreeRegressor, PrunedTreeCV
from cartcore.estimators.unwrapping import unwrap


def noisy(seed, rows=300):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 3))
    return X, np.sin(6 * X[:, 0]) + X[:, 1] + rng.normal(0, 0.7, rows), rng.random(rows)


@pytest.mark.parametrize(
    "model", [DecisionTreeRegressor(), ModelTreeRegressor(max_depth=2, clip=False)], ids=str
)
def test_each_step_is_damped_by_the_parents_weight(model):
    X, y, weights = noisy(0)
    shrunk = PrunedTreeCV(model, 2, shrinkage=7).fit(X, y, weights).full_estimator_
    tree, paths = model.fit(X, y, weights).tree_, model.decision_path(X)
    for row in range(20):
        nodes = paths[row].indices
        values = unwrap(model).answers.predictions(nodes, X[[row] * len(nodes)])
        steps = np.diff(values) / (1 + 7 / tree.weighted_n_node_samples[nodes[:-1]])
        assert shrunk.predict(X[[row]]) == pytest.approx(values[0] + steps.sum())
    assert (shrunk.shrinkage_, model.shrinkage_) == (7, 0)


@pytest.mark.parametrize("strength", [1e-18, 1e-14, 0.5, 30, 1e16, 1e300])
@pytest.mark.parametrize("seed", range(4))
def test_constraints_and_probabilities_hold(seed, strength):
    X, y, weights = noisy(seed)
    model = DecisionTreeClassifier(monotonic_cst=[-1, 1, 0])
    full = PrunedTreeCV(model, 2, shrinkage=strength).fit(X, y > 0.5, weights**4).full_estimator_
    shares = full.predict_proba(X)
    assert shares.min() >= 0
    assert shares.sum(axis=1) == pytest.approx(1)
    for step in [-0.1, 0, 0], [0, 0.02, 0], [-0.01, 0.3, 0]:
        assert (full.predict_proba(X + step)[:, 1] >= shares[:, 1]).all()


def test_the_chosen_strength_has_the_least_risk_and_no_units():
    X, y, weights = noisy(0)

    def fitted(shrinkage, weights):
        return PrunedTreeCV(DecisionTreeRegressor(), 3, shrinkage=shrinkage).fit(X, y, weights)

    chosen = fitted("cv", weights)
    for factor in 0, 10**-0.5, 10**0.5:
        other = fitted(chosen.shrinkage_ * factor, weights)
        assert chosen.cv_table_["cv_risk"].min() < other.cv_table_["cv_risk"].min()
    assert np.array_equal(fitted(chosen.shrinkage_, weights).predict(X), chosen.predict(X))
    assert fitted("cv", weights * 2.0**600).predict(X) == pytest.approx(chosen.predict(X))


def test_a_clean_signal_is_not_shrunk():
    X = np.arange(100)[:, None] % 4
    assert PrunedTreeCV(DecisionTreeRegressor(), shrinkage="cv").fit(X, X[:, 0]).shrinkage_ == 0


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), ModelTreeRegressor()], ids=str)
def test_a_shrunk_model_is_saved_whole(model, tmp_path):
    X, y, _ = noisy(0)
    cv = PrunedTreeCV(model, 2, shrinkage=5).fit(X, y.round())
    cartcore.save(cv, tmp_path / "model")
    for twin in cartcore.load(tmp_path / "model"), pickle.loads(pickle.dumps(cv)):
        assert twin.shrinkage_ == twin.best_estimator_.shrinkage_ == 5
        assert np.array_equal(twin.predict(X), cv.predict(X))
        assert np.array_equal(twin.cv_table_["paired_se"], cv.cv_table_["paired_se"])
    assert np.array_equal(twin.full_estimator_.predict(X), cv.full_estimator_.predict(X))
    assert cv.best_estimator_.fit(X, y.round()).shrinkage_ == 0
