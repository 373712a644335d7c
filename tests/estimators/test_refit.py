"""A thread that uses a model during a refit sees the old model or the new one."""

import itertools
import pickle
import sys

import numpy as np
import pytest

import cartcore
from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, ModelTreeRegressor, PrunedTreeCV

X = np.random.default_rng(0).random((60, 2))
TARGETS = (X[:, 0] * 4).astype(int), (X[:, 1] > 0.5) + 7
MODELS = {
    "classifier": DecisionTreeClassifier,
    "regressor": DecisionTreeRegressor,
    "model tree": lambda: ModelTreeRegressor(min_samples_leaf=8),
    "cross-validated": lambda: PrunedTreeCV(DecisionTreeClassifier(), cv=2),
}
USES = {
    "predict": lambda model: model.predict(X).tolist(),
    "predict_proba": lambda model: model.predict_proba(X).tolist(),
    "score": lambda model: model.score(X, TARGETS[0]),
    "decision_path": lambda model: model.decision_path(X).toarray().tolist(),
    "prune": lambda model: model.prune(0.01).predict(X).tolist(),
    "prune_reduced_error": lambda model: model.prune_reduced_error(X, TARGETS[0]).get_n_leaves(),
    "__getstate__": lambda model: pickle.loads(pickle.dumps(model)).predict(X).tolist(),
    "__repr__": lambda model: cartcore.export_text(model),
}


def with_refit_at(call, use, model, new_state):
    """use(model), where a refit ends just before Python function call number `call`."""
    calls = itertools.count()

    def refit(*_):
        if next(calls) == call:
            model._state = new_state

    previous = sys.gettrace()
    sys.settrace(refit)
    try:
        return use(model)
    finally:
        sys.settrace(previous)


@pytest.mark.parametrize(
    ("kind", "use"),
    [(kind, use) for kind in MODELS for use in USES if hasattr(MODELS[kind](), use)],
)
def test_a_refit_at_any_moment_gives_the_old_or_the_new_answer(kind, use):
    old, new = (MODELS[kind]().fit(X, y) for y in TARGETS)
    answers, old_state = [USES[use](old), USES[use](new)], old._state
    assert answers[0] != answers[1]
    for call in range(60):
        old._state = old_state
        assert with_refit_at(call, USES[use], old, new._state) in answers


@pytest.mark.parametrize("kind", MODELS)
def test_a_refit_changes_one_attribute(kind):
    model = MODELS[kind]().fit(X, TARGETS[0])
    before = dict(vars(model))
    model.fit(X, TARGETS[1])
    assert [name for name, value in vars(model).items() if value is not before[name]] == ["_state"]
