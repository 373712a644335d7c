"""What a tree and a forest share: the limits of growth, and the way that rows get answers."""

import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from cartcore.estimators.answers import Answers
from cartcore.estimators.protocol import Estimator
from cartcore.estimators.routing import at_leaves
from cartcore.inputs import parameters
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes, State
from cartcore.tree.versions import VersionedPickle


@dataclass(kw_only=True, eq=False, repr=False)
class GrowthOptions:
    """The parameters of all but the tuned forests. DecisionTreeClassifier describes them."""

    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | float | str | None = None
    ccp_alpha: float = 0.0
    categorical_split: str = "auto"
    search: str = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class Model(VersionedPickle, Estimator):
    """The base of every tree and forest. DecisionTreeClassifier describes these parameters."""

    random_state: Any = None
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    verbose: int = 0

    # These are fixed, until a subclass makes one a parameter by annotating it.
    criterion = "squared_error"
    class_weight = None  # type: Any

    _requirements: ClassVar[dict[str, parameters.Requirement]] = parameters.REQUIREMENTS
    _estimator_type: ClassVar[str]  # "classifier" or "regressor"

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The prediction of the leaf that each row reaches; in a forest, of their mean.

        The result is (rows,), or (rows, outputs) for several outputs. For a Dask X it is a lazy
        Dask array. Other parameters are as in `DecisionTreeClassifier.fit`.

        Args:
            X: New rows, in any form that `fit` takes. Columns are matched by name if both sides
                have names, and otherwise by position.
        """
        return at_leaves(self, self._fitted(), Answers.predictions, X)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node number of the leaf that each row reaches; in a forest, a column per tree.

        Parameters are as in `predict`.
        """
        return at_leaves(self, self._fitted(), Answers.numbers, X)

    @property
    def schema_(self) -> Schema:
        """How X was read. Its `columns` hold a `cartcore.tree.schema.Column` for each column."""
        return self._fitted().schema

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return len(self.schema_.columns)

    @property
    def n_outputs_(self) -> int:
        """The number of columns of y."""
        return self._fitted().n_outputs

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns of X. The attribute is absent if they had none."""
        names = self.schema_.names
        if names is None:
            raise AttributeError("There is no feature_names_in_: X had no column names.")
        return np.array(names, object)

    @property
    def _criterion(self) -> str:
        return parameters.criterion_name(self.criterion)

    def _check_parameters(self) -> None:
        parameters.check_parameters(vars(self), self._requirements, type(self).__name__)

    def _fitted(self) -> Any:
        """The fitted state. A method asks once, since another thread may refit at any time."""
        state = self._state
        if state is None:
            raise self._not_fitted()
        return state

    def _restore(self, saved: State) -> None:
        """Become the fitted model whose record was packed into this state."""
        raise NotImplementedError

    def _snapshot(self) -> Self:
        """A fitted copy, which no refit of this estimator changes."""
        self._check_fitted()
        return copy.copy(self)

    def _learn_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None, Classes]:
        """Training targets and weights as `Data` holds them, and the classes."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, RegressorTags, Tags, TargetTags

        classifies = self._estimator_type == "classifier"
        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=True, multi_output=True),
            classifier_tags=ClassifierTags(multi_label=True) if classifies else None,
            regressor_tags=None if classifies else RegressorTags(),
            input_tags=InputTags(sparse=True, allow_nan=True),
        )
