"""Random forests and extremely randomised trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cartcore.estimators.base_forest import BaseForest
from cartcore.estimators.classifier import Classifier, DecisionTreeClassifier, ExtraTreeClassifier
from cartcore.estimators.regressor import DecisionTreeRegressor, ExtraTreeRegressor, Regressor
from cartcore.inputs.parameters import FOREST_REQUIREMENTS


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestClassifier(Classifier, BaseForest):
    """The mean probabilities of exact trees, each grown on its own draw of the rows.

    A parameter or attribute that scikit-learn's forest has means the same here. X, y and the
    parameters for categories are as for `DecisionTreeClassifier`. All usable CPUs are used unless
    `n_jobs` limits them, and a seed gives the same forest on any number. See docs/forests.md.
    """

    criterion: str = "gini"
    max_features: int | float | str | None = "sqrt"
    class_weight: Any = None

    _tree_kind = DecisionTreeClassifier
    _requirements = DecisionTreeClassifier._requirements | FOREST_REQUIREMENTS

    @property
    def oob_decision_function_(self) -> np.ndarray:
        """(rows, classes), with a last axis for several outputs. NaN if every tree drew the row."""
        shares = self._out_of_bag().values
        return shares[:, 0] if shares.shape[1] == 1 else shares.transpose(0, 2, 1)


@dataclass(kw_only=True, eq=False, repr=False)
class RandomForestRegressor(Regressor, BaseForest):
    """The mean prediction of exact trees, each grown on its own draw of the rows.

    A parameter or attribute that scikit-learn's forest has means the same here. X, y and the
    parameters for categories are as for `DecisionTreeRegressor`. All usable CPUs are used unless
    `n_jobs` limits them, and a seed gives the same forest on any number. See docs/forests.md.
    """

    criterion: str = "squared_error"
    max_features: int | float | str | None = 1.0

    _tree_kind = DecisionTreeRegressor
    _requirements = DecisionTreeRegressor._requirements | FOREST_REQUIREMENTS

    @property
    def oob_prediction_(self) -> np.ndarray:
        """(rows,), or (rows, outputs) for several. NaN if every tree drew the row."""
        means = self._out_of_bag().values[:, :, 0]
        return means[:, 0] if means.shape[1] == 1 else means


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesClassifier(RandomForestClassifier):
    """A forest whose trees try one random cut of each drawn feature, by default on all the rows."""

    bootstrap: bool = False

    _tree_kind = ExtraTreeClassifier


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreesRegressor(RandomForestRegressor):
    """A forest whose trees try one random cut of each drawn feature, by default on all the rows."""

    bootstrap: bool = False

    _tree_kind = ExtraTreeRegressor
