"""What a tree and a forest share: the limits of growth, and the way that rows get answers."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Protocol, Self

import numpy as np

from cartcore._data.rows import Features
from cartcore.estimators import large
from cartcore.estimators.fitted_tree import Answers, Reader
from cartcore.estimators.protocol import Estimator
from cartcore.inputs import parameters
from cartcore.inputs.features import encode_features, no_rows
from cartcore.inputs.frames import is_dask
from cartcore.inputs.weights import read_weights
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes, State
from cartcore.tree.versions import VersionedPickle


class Fitted(Protocol):
    """The record of a fit: a FittedTree or a FittedForest."""

    @property
    def schema(self) -> Schema: ...
    @property
    def classes(self) -> Classes: ...
    @property
    def n_outputs(self) -> int: ...
    def read(self, read: Reader, X: Features, n_jobs: int | None) -> np.ndarray: ...
    def blank(self, read: Reader) -> np.ndarray: ...


@dataclass(kw_only=True, eq=False, repr=False)
class Model(VersionedPickle, Estimator):
    """The base of every tree and forest. DecisionTreeClassifier describes these parameters."""

    max_depth: int | None = None
    min_samples_split: int | float = 2
    min_samples_leaf: int | float = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: int | float | str | None = None
    random_state: Any = None
    ccp_alpha: float = 0.0
    categorical_features: Any = "from_dtype"
    categorical_split: str = "auto"
    search: str = "auto"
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
        return self._at_leaves(self._fitted(), Answers.predictions, X)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node number of the leaf that each row reaches; in a forest, a column per tree.

        Parameters are as in `predict`.
        """
        return self._at_leaves(self._fitted(), Answers.numbers, X)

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
        """Without scikit-learn's older name: Friedman's score ranks the splits alike."""
        return "squared_error" if self.criterion == "friedman_mse" else self.criterion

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

    @property
    def _classes(self) -> Classes:
        """The labels of each output; empty for regression."""
        return self._fitted().classes

    def _encode(self, X: Any) -> Features:
        """New rows as `Tree.apply` reads them. Raises if the model is not fitted."""
        return encode_features(X, self.schema_, type(self).__name__)

    def _leaves_in_memory(self, fitted: Fitted, X: Any) -> np.ndarray:
        leaves = np.asarray(self._at_leaves(fitted, Answers.numbers, X))
        if not len(leaves):  # only once computed does a Dask collection show this
            raise no_rows()
        return leaves

    def _at_leaves(self, fitted: Fitted, read: Reader, X: Any) -> np.ndarray:
        """What `read` gives for each row's leaf. For a Dask collection, the result is lazy."""
        if type(X) is not np.ndarray and is_dask(X):
            return large.map_rows(self._partition_reader(fitted, read), X, fitted.blank(read))
        return _read_leaves(fitted, read, type(self).__name__, self.n_jobs, X)

    def _at_labelled_leaves(
        self, fitted: Fitted, read: Reader, X: Any, y: Any, sample_weight: Any
    ) -> tuple[np.ndarray, Any, np.ndarray | None]:
        """`_at_leaves` in memory, with the targets and the checked weights of the same rows."""
        if is_dask(X):
            reader = self._partition_reader(fitted, read)
            results, y, sample_weight = large.map_labelled_rows(reader, X, y, sample_weight)
        else:
            results = self._at_leaves(fitted, read, X)
            large.check_paired(X, y=y, sample_weight=sample_weight)
        return results, y, read_weights(sample_weight, len(results))

    def _partition_reader(self, fitted: Fitted, read: Reader) -> Callable[[Any], np.ndarray]:
        """On one thread, since Dask has given each of its threads a partition."""
        return partial(_read_leaves, fitted, read, type(self).__name__, 1)

    def _learn_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None, Classes]:
        """Training targets and weights as `Data` holds them, and the classes."""
        raise NotImplementedError

    def _encode_targets(
        self, fitted: Fitted, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Held-out targets and weights as `Data` holds them."""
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


def _read_leaves(
    fitted: Fitted, read: Reader, owner: str, n_jobs: int | None, X: Any
) -> np.ndarray:
    return fitted.read(read, encode_features(X, fitted.schema, owner), n_jobs)
