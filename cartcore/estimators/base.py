"""What every tree estimator shares: check the inputs, grow the tree, send rows down it."""

import copy
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data, Features, count_rows
from cartcore._grow import builder
from cartcore.estimators import large
from cartcore.estimators.paths import path_matrix
from cartcore.estimators.protocol import Estimator
from cartcore.estimators.pruning import PruningMixin
from cartcore.inputs import parameters
from cartcore.inputs.features import encode_features, learn_features
from cartcore.inputs.frames import is_dask
from cartcore.inputs.sparse import dense_blocks, is_sparse
from cartcore.inputs.weights import read_weights
from cartcore.tree import Tree
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes, VersionedPickle


class FitInputs(NamedTuple):
    """A call to `fit`, checked and encoded."""

    data: Data  # its weights include class_weight
    growth: GrowthParameters
    schema: Schema
    classes: Classes  # the labels of each output; empty for regression


@dataclass(kw_only=True, eq=False, repr=False)
class BaseTree(PruningMixin, VersionedPickle, Estimator):
    """Fitted state is `tree_`, `schema_` and `classes_`. Other attributes derive from them.

    `check_input` is accepted wherever scikit-learn accepts it. Input is checked all the same.
    """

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
    categorical_split: str = "subset"
    search: str = "auto"
    n_jobs: int | None = None
    verbose: int = 0

    # These are fixed, until a subclass makes one a parameter by annotating it.
    criterion = "squared_error"
    splitter = "best"
    monotonic_cst = None  # type: Any
    class_weight = None  # type: Any

    _requirements: ClassVar[dict[str, parameters.Requirement]] = parameters.REQUIREMENTS
    _estimator_type: ClassVar[str]  # "classifier" or "regressor"
    _has_equations: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. If anything fails, the estimator stays as it was."""
        if is_dask(X):
            tree, schema, classes = large.grow_on_workers(self, X, y, sample_weight)
        else:
            data, growth, schema, classes = self._pose(X, y, sample_weight)
            tree = self._grow(data, growth)
        return self._adopt(self._apply_ccp_alpha(tree), schema, classes)

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The prediction of the leaf that each row reaches."""
        return self._at_leaves(X, self._predict_nodes)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The node number of the leaf that each row reaches."""
        return self._at_leaves(X, lambda leaves, _: leaves)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A SciPy CSR matrix (rows, nodes), with 1 at each node that a row passes."""
        leaves = large.computed(self.apply(X))
        return path_matrix(self.tree_, leaves)

    def get_depth(self) -> int:
        """The greatest number of splits above a leaf."""
        return self._fitted_tree().max_depth

    def get_n_leaves(self) -> int:
        return self._fitted_tree().n_leaves

    @property
    def n_features_in_(self) -> int:
        return self._fitted_tree().n_features

    @property
    def n_outputs_(self) -> int:
        return self._fitted_tree().n_outputs

    @property
    def max_features_(self) -> int:
        return parameters.resolve_max_features(self.max_features, self.n_features_in_)

    @property
    def feature_names_in_(self) -> np.ndarray:
        self._check_fitted()
        if self.schema_.names is None:
            raise AttributeError("There is no feature_names_in_: X had no column names.")
        return np.array(self.schema_.names, object)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total drop in loss."""
        return self._fitted_tree().feature_importances()

    def _check_parameters(self) -> None:
        parameters.check_parameters(vars(self), self._requirements, type(self).__name__)

    def _pose(self, X: Any, y: Any, sample_weight: Any) -> FitInputs:
        """Check the parameters and the training rows. The estimator is not changed."""
        self._check_parameters()
        features, schema = learn_features(X, self.categorical_features)
        n_rows = count_rows(features)
        y, weights, classes = self._learn_targets(y, read_weights(sample_weight, n_rows), n_rows)
        data = Data(features, y, weights, tuple(map(len, classes)), schema.n_levels)
        return FitInputs(data, self._growth_parameters(schema, data), schema, classes)

    def _growth_parameters(self, schema: Schema, data: Data) -> GrowthParameters:
        """The parameters, with fractions resolved against the rows of `data`."""
        n_features = len(schema.columns)
        n_tried = parameters.resolve_max_features(self.max_features, n_features)
        random_cuts = self.splitter == "random"
        is_random = random_cuts or n_tried < n_features
        growth = GrowthParameters(
            # scikit-learn's older name: Friedman's score ranks the splits alike.
            "squared_error" if self.criterion == "friedman_mse" else self.criterion,
            self.max_depth and int(self.max_depth),
            parameters.resolve_rows(self.min_samples_split, data, 2),
            parameters.resolve_rows(self.min_samples_leaf, data, 1),
            float(self.min_weight_fraction_leaf),
            float(self.min_impurity_decrease),
            self.max_leaf_nodes and int(self.max_leaf_nodes),
            n_tried if n_tried < n_features else None,
            parameters.draw_seed(self.random_state) if is_random else 0,
            random_cuts,
            self.categorical_split == "one_vs_rest",
            parameters.resolve_monotonic(self.monotonic_cst, n_features, data),
            self.search == "auto",
        )
        if schema.n_levels:
            parameters.check_categories_allowed(growth, schema)
        return growth

    def _grow(self, data: Data, growth: GrowthParameters) -> Tree:
        """The tree before `ccp_alpha` prunes it."""
        if large.is_read_in_passes(self, data):
            return large.grow_in_passes(self, data, growth)
        return builder.grow(data, growth, self.n_jobs, bool(self.verbose))

    def _adopt(self, tree: Tree, schema: Schema, classes: Classes = ()) -> Self:
        """Become the fitted model of this tree."""
        self.tree_, self.schema_ = tree, schema
        return self

    def _with_tree(self, tree: Tree) -> Self:
        """A fitted copy that predicts with another tree over the same columns and classes."""
        return copy.copy(self)._adopt(tree, self.schema_, self._classes)

    @property
    def _classes(self) -> Classes:
        """The labels of each output; empty for regression."""
        return ()

    def _fitted_tree(self) -> Tree:
        try:
            return self.tree_
        except AttributeError:
            raise self._not_fitted() from None

    def _encode(self, X: Any) -> Features:
        """New rows as `Tree.apply` reads them. Raises if the model is not fitted."""
        self._check_fitted()
        return encode_features(X, self.schema_, type(self).__name__)

    def _held_out(self, X: Any, y: Any, sample_weight: Any) -> AbstractContextManager[Data]:
        """Labelled new rows. An unseen class has the code -1; weights include class_weight."""
        if is_dask(X):
            return large.held_out_on_workers(self, X, y, sample_weight)
        features = self._encode(X)
        n_rows = count_rows(features)
        y, weights = self._encode_targets(y, read_weights(sample_weight, n_rows), n_rows)
        n_classes = tuple(map(len, self._classes))
        return nullcontext(Data(features, y, weights, n_classes, self.schema_.n_levels))

    def _at_leaves(self, X: Any, read: Callable[[np.ndarray, Features], np.ndarray]) -> np.ndarray:
        """read(leaves, features) for the rows of X. If they are many, each node is read once."""
        tree = self._fitted_tree()
        if type(X) is not np.ndarray:
            if is_sparse(X):
                return np.concatenate([self._at_leaves(block, read) for block in dense_blocks(X)])
            if is_dask(X):
                return large.at_leaves_lazily(self, X, read)
        features = encode_features(X, self.schema_, type(self).__name__)
        if count_rows(features) > 4 * len(tree.feature) + 1000 and tree.equations is None:
            return tree.look_up(read(np.arange(tree.node_count), features), features, self.n_jobs)
        return read(tree.apply(features, self.n_jobs), features)

    def _learn_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None, Classes]:
        """Training targets and weights as `Data` holds them, and the classes."""
        raise NotImplementedError

    def _encode_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Held-out targets and weights as `Data` holds them."""
        raise NotImplementedError

    def _predict_nodes(self, nodes: np.ndarray, X: Features | None = None) -> np.ndarray:
        """What these nodes predict. Only a model tree reads X, which has a row for each."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "tree_")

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

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        if not self.__sklearn_is_fitted__():
            return {"text/plain": repr(self)}
        from cartcore.tree.text import notebook_bundle

        return notebook_bundle(repr(self), self.tree_, self.schema_, self._classes)
