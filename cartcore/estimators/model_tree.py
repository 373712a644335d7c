"""Model trees: a linear equation in every leaf."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data
from cartcore.estimators.base import BaseTree
from cartcore.estimators.regressor import Regressor
from cartcore.inputs.parameters import (
    REQUIREMENTS,
    TRUE_OR_FALSE,
    Requirement,
    is_list,
    is_number,
    or_none,
)
from cartcore.inputs.targets import require_one_output
from cartcore.inputs.terms import choose_terms
from cartcore.tree import Equations, Tree
from cartcore.tree.equations import describe_terms
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes

ROWS_PER_COEFFICIENT = 10


@dataclass(kw_only=True, eq=False, repr=False)
class ModelTreeRegressor(Regressor, BaseTree):
    """A regression tree whose leaves are linear equations, split exactly by least squares.

    It predicts one output. `ridge` and `clip` shape the equations and never move a split. With
    `clip=False` and no ridge it is the textbook algorithm. See docs/model-trees.md.

    Other parameters are as in `DecisionTreeRegressor`.

    Args:
        linear_features: The terms, which are the columns in the equations, as names, indices or a
            boolean mask. None takes numbers, booleans, dates and durations. A category, ordered or
            not, cannot be a term, but any column can be split on.
        clip: Whether a leaf's predictions stay within the range of its training targets.
        ridge: Shrinks an equation's slopes, the more the worse it fits. It has no units, and 0 is
            plain least squares.
        min_samples_leaf: Beside a count or a fraction, it may be None. That asks for ten rows per
            coefficient, the intercept included.
    """

    max_depth: int | None = 6
    min_samples_leaf: Any = None
    ridge: float = 0.0
    clip: bool = True
    linear_features: Any = None

    _has_equations = True
    _requirements = REQUIREMENTS | {
        "min_samples_leaf": or_none(REQUIREMENTS["min_samples_leaf"]),
        "ridge": Requirement(0.0, lambda v: is_number(v) and v < math.inf, "a finite number >= 0"),
        "clip": TRUE_OR_FALSE,
        "linear_features": Requirement(
            None, is_list, "None, or a list of column names, indices or booleans"
        ),
    }

    @property
    def coef_(self) -> np.ndarray:
        """The slopes, shaped (nodes, features), and 0 for a column that is no term.

        They are in the units of X and y. Dates and durations count in microseconds, dates from 1970
        in UTC.
        """
        tree = self.tree_
        equations = _equations_of(tree)
        coef = np.zeros((tree.node_count, tree.n_features))
        coef[:, equations.features] = equations.coef
        coef.setflags(write=False)  # writing to this copy would change no prediction
        return coef

    @property
    def intercept_(self) -> np.ndarray:
        """Each node's constant term. Nodes are numbered as `apply` numbers them."""
        return _equations_of(self.tree_).intercept

    def _learn_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None, Classes]:
        targets, weights, classes = super()._learn_targets(y, weights, n_rows)
        require_one_output(y, targets, type(self).__name__)
        return targets, weights, classes

    def _growth_parameters(self, schema: Schema, data: Data) -> GrowthParameters:
        features = choose_terms(self.linear_features, schema, data)
        terms = describe_terms(data, features, float(self.ridge), bool(self.clip))
        growth = super()._growth_parameters(schema, data)._replace(terms=terms)
        if self.min_samples_leaf is None:
            return growth._replace(min_samples_leaf=ROWS_PER_COEFFICIENT * (len(features) + 1))
        return growth

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _equations_of(tree: Tree) -> Equations:
    assert tree.equations is not None
    return tree.equations
