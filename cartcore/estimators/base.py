"""What every tree estimator shares: pose the problem, grow the tree, send rows down it."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cartcore.estimators.protocol import Estimator
from cartcore.problem import Data, Features, Rules
from cartcore.schema import Schema
from cartcore.tree import Tree


class Problem(NamedTuple):
    """A call to `fit`, checked and encoded."""

    data: Data  # its weights include class_weight
    rules: Rules
    schema: Schema
    classes: tuple[np.ndarray, ...]  # the labels of each output; empty for regression


@dataclass(kw_only=True, eq=False, repr=False)
class BaseTree(Estimator):
    """Fitted state is `tree_`, `schema_` and `classes_`. Other attributes derive from them."""

    _criteria: ClassVar[tuple[str, ...]]
    _estimator_type: ClassVar[str]  # "classifier" or "regressor"

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        problem = self._pose(X, y, sample_weight)
        tree = self._grow(problem.data, problem.rules)
        return self._adopt(tree, problem.schema, problem.classes)

    def _pose(self, X: Any, y: Any, sample_weight: Any) -> Problem:
        """Check the parameters and the training rows. The estimator is not changed."""
        raise NotImplementedError

    def _rules(self, schema: Schema, data: Data) -> Rules:
        """The checked parameters, with fractions resolved against the rows of `data`."""
        raise NotImplementedError

    def _grow(self, data: Data, rules: Rules) -> Tree:
        """The tree before `ccp_alpha` prunes it."""
        raise NotImplementedError

    def _adopt(self, tree: Tree, schema: Schema, classes: tuple[np.ndarray, ...] = ()) -> Self:
        """Become the fitted model of this tree."""
        self.tree_, self.schema_ = tree, schema
        return self

    def _with_tree(self, tree: Tree) -> Self:
        """A fitted copy that predicts with another tree over the same columns and classes."""
        return copy.copy(self)._adopt(tree, self.schema_, self._classes)

    @property
    def _classes(self) -> tuple[np.ndarray, ...]:
        """The labels of each output; empty for regression."""
        return ()

    def _encode(self, X: Any) -> Features:
        """New rows as `Tree.apply` reads them. Raises if the model is not fitted."""
        raise NotImplementedError

    def _encode_held_out(self, X: Any, y: Any, sample_weight: Any = None) -> Data:
        """Labelled new rows. An unseen class has the code -1; weights include class_weight."""
        raise NotImplementedError
