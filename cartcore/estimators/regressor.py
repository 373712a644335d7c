"""Regression trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cartcore._criteria import CRITERIA, REGRESSION_CRITERIA
from cartcore.estimators.answers import Answers
from cartcore.estimators.base import BaseTree
from cartcore.estimators.model import Model
from cartcore.estimators.routing import at_labelled_leaves
from cartcore.inputs.parameters import REQUIREMENTS, one_of
from cartcore.inputs.targets import read_numbers
from cartcore.inputs.weights import relative
from cartcore.tree.state import Classes


class Regressor(Model):
    """What is common to trees and forests that predict numbers, whatever their leaves hold."""

    _estimator_type = "regressor"

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the outputs. A constant y scores 1 if it is met exactly, else 0.

        Parameters are as in `predict` and `fit`.
        """
        fitted = self._fitted()
        predicted, y, weights = at_labelled_leaves(
            self, fitted, Answers.predictions, X, y, sample_weight
        )
        y, _ = fitted.encode_targets(y, len(predicted))
        return mean_r_squared(y, predicted.reshape(y.shape), weights)

    def _learn_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None, Classes]:
        y = read_numbers(y, n_rows)
        if check := CRITERIA[self._criterion].check_targets:
            check(y if weights is None or weights.all() else y[weights > 0])
        return y, weights, ()


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeRegressor(Regressor, BaseTree):
    """An exact CART regression tree. A leaf predicts its mean, or under absolute error its median.

    It takes arrays, sparse matrices and tables. Text, categories, dates and missing values need no
    encoding. Other parameters are as in `DecisionTreeClassifier`.

    Args:
        criterion: The loss that splits lower. "squared_error" (also called "friedman_mse") is least
            squares. "absolute_error" lets outliers in y count for less. "poisson" suits counts and
            rates, and needs y >= 0 and not all 0. "gamma" suits amounts whose spread grows with
            their size, and needs y > 0. docs/reference.md has the formulas.
    """

    criterion: str = "squared_error"
    splitter: str = "best"
    monotonic_cst: Any = None

    _requirements = REQUIREMENTS | {"criterion": one_of(*REGRESSION_CRITERIA, "friedman_mse")}


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeRegressor(DecisionTreeRegressor):
    """The tree of `ExtraTreesRegressor`: it tries one random cut of each drawn feature.

    Only the defaults of `splitter` and `max_features` are its own. Parameters are as in
    `DecisionTreeRegressor`.
    """

    splitter: str = "random"
    max_features: int | float | str | None = 1.0


def mean_r_squared(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> float:
    """Of (rows, outputs) arrays. One row has none."""
    if len(y) < 2:
        return float("nan")
    pairs = zip(y.T, predicted.T, strict=True)
    return float(np.mean([_r_squared(*pair, relative(weights)) for pair in pairs]))


def _r_squared(y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None) -> float:
    if weights is not None:
        y, predicted, weights = (column[weights > 0] for column in (y, predicted, weights))
    if y.min() == y.max():
        return float((predicted == y).all())
    exponent = np.frexp(abs(y).max())[1]  # rescale exactly, so that the squares stay in range
    y, predicted = np.ldexp(y, -exponent), np.ldexp(predicted, -exponent)
    spread = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
    return float(1 - np.average((y - predicted) ** 2, weights=weights) / spread)
