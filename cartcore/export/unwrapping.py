"""The tree to read inside a search or a pipeline, and the way that rows take to it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cartcore.estimators.base import BaseTree
from cartcore.export.fitted import Journey, fitted_tree, follow_row
from cartcore.tree.subject import Subject


class Unwrapped(NamedTuple):
    estimator: BaseTree
    subject: Subject
    transformers: list[Any]  # the steps that come before the tree

    def prepare(self, X: Any) -> Any:
        """The caller's rows as the tree gets them."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def follow(self, row: Any) -> Journey:
        if self.transformers and np.ndim(row) != 2:
            raise ValueError("A pipeline takes the row as a table of one row, such as X[:1].")
        journey = follow_row(self.estimator, self.prepare(row))
        if (names := self.subject.schema.names) is None:
            return journey
        return journey._replace(values=dict(zip(names, journey.values.values(), strict=True)))


def unwrap(model: Any) -> Unwrapped:
    """A tree that was fitted on a pipeline's bare array gets the pipeline's names for it."""
    transformers, names = [], None
    while hasattr(model, "best_estimator_") or hasattr(model, "steps"):
        if hasattr(model, "best_estimator_"):
            model = model.best_estimator_
            continue
        *earlier, (_, model) = model.steps
        for _, step in earlier:
            if hasattr(step, "transform"):  # a sampler acts in training alone
                transformers.append(step)
                names = _names_after(step, names)
    estimator = fitted_tree(model)
    subject = replace(Subject.of(estimator), is_preprocessed=bool(transformers))
    if subject.schema.names is None:
        subject = subject.renamed(feature_names=names)
    return Unwrapped(estimator, subject, transformers)


def named_subject(model: Any, feature_names: Any, class_names: Any) -> Subject:
    return unwrap(model).subject.renamed(feature_names, class_names)


def either(model: Any, decision_tree: Any) -> Any:
    """The model, which scikit-learn's functions call `decision_tree`."""
    if (model is None) == (decision_tree is None):
        raise TypeError("Give one fitted model, as the first argument.")
    return decision_tree if model is None else model


def _names_after(step: Any, names: Any) -> Any:
    try:
        return step.get_feature_names_out(names)
    except AttributeError:  # scikit-learn's way to say that a step cannot name its columns
        return None
