"""Random forests and extremely randomised trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cartcore.estimators.classifier import Classifier, DecisionTreeClassifier, ExtraTreeClassifier
from cartcore.estimators.plain_forest import PlainForest
from cartcore.estimators.regressor import DecisionTreeRegressor, ExtraTreeRegressor, Regressor
from cartcore.inputs.parameters import FOREST_REQUIREMENTS


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(Classifier, PlainForest):
    """The mean probabilities of exact trees, each grown on its own draw of the rows.

    It predicts the class of greatest mean probability. docs/forests.md has examples. Other
    parameters are as in `DecisionTreeClassifier`, and apply to each tree.

    Args:
        n_estimators: The number of trees.
        bootstrap: Whether each tree draws its rows, with replacement. A row's weight, times that of
            its class, is its chance to be drawn. Without a bootstrap, every tree gets all the rows
            with their weights.
        max_samples: How many rows a tree draws. It is a count, or a float that multiplies the total
            weight. None is the number of rows.
        oob_score: True scores the training rows out of bag, by accuracy or R², as `oob_score_`. A
            function of (y, predicted) is used in their place, and gets classes as positions in
            `classes_`.
        warm_start: True makes `fit` keep the trees and add more, up to `n_estimators`. The new rows
            may have no new class or level, and with `oob_score` must be the same rows in the same
            order.
        class_weight: Beside what a tree takes, it may be "balanced_subsample", which balances each
            tree's own draw.
        random_state: Seeds all the draws. An int gives the same forest, bit for bit, on any number
            of threads, and with or without `warm_start`.
    """

    criterion: str = "gini"
    max_features: int | float | str | None = "sqrt"
    class_weight: Any = None

    _tree_kind = DecisionTreeClassifier
    _requirements = DecisionTreeClassifier._requirements | FOREST_REQUIREMENTS

    @property
    def oob_decision_function_(self) -> np.ndarray:
        """Each training row's probabilities, by the trees that did not draw it; NaN if all did.

        The shape is (rows, classes), with a last axis for several outputs.
        """
        shares = self._out_of_bag_values("oob_decision_function_")
        return shares[:, 0] if shares.shape[1] == 1 else shares.transpose(0, 2, 1)


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(Regressor, PlainForest):
    """The mean prediction of exact trees, each grown on its own draw of the rows.

    By default each node tries every feature. docs/forests.md has examples. Parameters are as in
    `RandomForestClassifier` and `DecisionTreeRegressor`, which has the criteria.
    """

    criterion: str = "squared_error"
    max_features: int | float | str | None = 1.0

    _tree_kind = DecisionTreeRegressor
    _requirements = DecisionTreeRegressor._requirements | FOREST_REQUIREMENTS

    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each training row's prediction, by the trees that did not draw it; NaN if all did."""
        means = self._out_of_bag_values("oob_prediction_")[:, :, 0]
        return means[:, 0] if means.shape[1] == 1 else means


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesClassifier(RandomForestClassifier):
    """A forest whose trees try one random cut of each drawn feature, by default on all the rows.

    Parameters are as in `RandomForestClassifier`.
    """

    bootstrap: bool = False

    _tree_kind = ExtraTreeClassifier


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesRegressor(RandomForestRegressor):
    """A forest whose trees try one random cut of each drawn feature, by default on all the rows.

    Parameters are as in `RandomForestRegressor`.
    """

    bootstrap: bool = False

    _tree_kind = ExtraTreeRegressor
