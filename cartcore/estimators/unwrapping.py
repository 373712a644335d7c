"""From what the caller hands over, which may be a search or a pipeline, to its FittedModel."""

from dataclasses import replace
from typing import Any

from cartcore.estimators.base_forest import BaseForest
from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.model import Model
from cartcore.estimators.protocol import Estimator


def unwrap(model: Any, *, pipelines: bool = False, forests: bool = False) -> FittedModel:
    """The record of a tree, or of the one that a search chose. The flags admit more kinds of model.

    A tree that was fitted on a pipeline's bare array gets the pipeline's names for its columns.
    """
    transformers, names = [], None
    while hasattr(model, "best_estimator_") or (pipelines and hasattr(model, "steps")):
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
            continue
        *earlier, (_, model) = model.steps
        for _, step in earlier:
            if hasattr(step, "transform"):  # a sampler acts in training alone
                transformers.append(step)
                names = _names_after(step, names)
    if isinstance(model, Estimator):
        model._check_fitted()
    if isinstance(model, BaseForest) and not forests:
        raise TypeError(
            f"This needs one tree, but a {type(model).__name__} is a forest of {len(model):,}. "
            "Pass one of them, such as model.estimators_[0]."
        )
    if not isinstance(model, Model):
        kind = type(model)
        raise TypeError(
            f"Expected a fitted cartcore tree, not {kind.__module__}.{kind.__name__}. "
            "Of a pipeline or an ensemble, pass the tree inside it."
        )
    estimator = model._snapshot()
    fitted = replace(estimator._fitted(), estimator=estimator, transformers=tuple(transformers))
    if fitted.schema.names or names is None:
        return fitted
    return replace(fitted, feature_names=tuple(map(str, names)))


def _names_after(step: Any, names: Any) -> Any:
    try:
        return step.get_feature_names_out(names)
    except AttributeError:  # scikit-learn's way to say that a step cannot name its columns
        return None
