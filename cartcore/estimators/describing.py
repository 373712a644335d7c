"""A fitted estimator as the plain values and arrays that a model file holds, and back."""

import copy
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from cartcore.estimators.base import BaseTree
from cartcore.estimators.classifier import DecisionTreeClassifier, ExtraTreeClassifier
from cartcore.estimators.cross_validation import Choice, PrunedTreeCV
from cartcore.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from cartcore.estimators.model import Model
from cartcore.estimators.model_tree import ModelTreeRegressor
from cartcore.estimators.quantile import QuantileForestRegressor
from cartcore.estimators.regressor import DecisionTreeRegressor, ExtraTreeRegressor
from cartcore.estimators.tuned import TunedForestClassifier, TunedForestRegressor
from cartcore.inputs.parameters import is_integer
from cartcore.tree.state import State, require, take_array

NOT_SAVED = "<not saved: set it again to refit>"
_KINDS: dict[str, type[Model]] = {
    kind.__name__: kind
    for kind in (
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreeClassifier,
        ExtraTreeRegressor,
        ModelTreeRegressor,
        RandomForestClassifier,
        RandomForestRegressor,
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        QuantileForestRegressor,
        TunedForestClassifier,
        TunedForestRegressor,
    )
}
_CV_COLUMNS = {
    "alpha": np.float64,
    "n_leaves": np.int64,
    "train_risk": np.float64,
    "cv_risk": np.float64,
    "cv_se": np.float64,
    "paired_se": np.float64,
}


def describe(model: Any, plain: Callable[[State], State]) -> State:
    """`plain` turns parameters into those that the file can hold."""
    described = _describe_params(model, plain)
    model._check_fitted()
    model = copy.copy(model)  # another thread may refit the original
    if isinstance(model, PrunedTreeCV):
        return described | {
            "estimator": _describe_params(model.estimator, plain),
            "best_estimator": describe(model.best_estimator_, plain),
            "full_estimator": None,
            "alpha": model.alpha_,
            "cv_table": model.cv_table_,
        }
    packed = model._fitted().for_file().pack()
    for batch in packed.get("batches", ()):  # of a forest
        batch["params"] = plain(batch["params"])
    return described | packed


def _describe_params(model: Any, plain: Callable[[State], State]) -> State:
    kind = type(model).__name__
    if type(model) not in (*_KINDS.values(), PrunedTreeCV):
        raise TypeError(
            f"save takes one of cartcore's own estimators, but got a {type(model).__module__}."
            f"{kind}. Use pickle for pipelines and subclasses."
        )
    params = model.get_params(deep=False)
    params.pop("estimator", None)
    if "cv" in params and not is_integer(params["cv"]):  # folds list the rows
        params["cv"] = NOT_SAVED
    return {"kind": kind, "params": plain(params)}


def restore(saved: State) -> Model | PrunedTreeCV:
    """The estimator that was described. Damaged state raises an error."""
    return _restore_cv(saved) if saved["kind"] == "PrunedTreeCV" else _restore(saved)


def _construct(saved: State) -> Model:
    require(saved["kind"] in _KINDS, "kind of estimator")
    return _KINDS[saved["kind"]](**saved["params"])


def _restore(saved: State) -> Model:
    model = _construct(saved)
    model._restore(saved)
    require(bool(model._fitted().classes) == (model._estimator_type == "classifier"), "classes")
    require(bool(saved.get("equations")) == isinstance(model, ModelTreeRegressor), "equations")
    return model


def _one_tree(model: Model) -> BaseTree:
    require(isinstance(model, BaseTree), "kind of estimator")
    return cast(BaseTree, model)


def _restore_cv(saved: State) -> PrunedTreeCV:
    model = PrunedTreeCV(_one_tree(_construct(saved["estimator"])), **saved["params"])
    table = saved["cv_table"]
    columns = {
        name: take_array(table, name, dtype, len(table["alpha"])).copy()
        for name, dtype in _CV_COLUMNS.items()
        if name in table or name != "paired_se"  # it is optional
    }
    require(isinstance(saved["alpha"], float) and saved["alpha"] in table["alpha"], "alpha")
    full = _one_tree(_restore(saved["full_estimator"])) if saved["full_estimator"] else None
    model._state = Choice(
        _one_tree(_restore(saved["best_estimator"])), saved["alpha"], columns, full
    )
    return model
