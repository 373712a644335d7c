"""What every tree estimator shares: check the inputs, grow the tree, send rows down it."""

import copy
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._criteria import CRITERIA
from cartcore._data.rows import Data, count_features, count_rows
from cartcore._grow import builder
from cartcore.estimators import large
from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.model import GrowthOptions, Model
from cartcore.estimators.paths import path_matrix
from cartcore.estimators.pruning import PruningMixin
from cartcore.estimators.routing import leaves_in_memory
from cartcore.inputs import parameters
from cartcore.inputs.costs import cost_matrix
from cartcore.inputs.features import encode_features, learn_features
from cartcore.inputs.frames import is_dask
from cartcore.inputs.many_levels import judge_levels
from cartcore.inputs.weights import read_weights
from cartcore.pruning.cost_complexity import WeakestLinks
from cartcore.tree import Tree
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes, State, unpack


class FitInputs(NamedTuple):
    """A call to `fit`, checked and encoded."""

    data: Data  # its weights include class_weight
    growth: GrowthParameters
    schema: Schema
    classes: Classes  # the labels of each output; empty for regression


@dataclass(kw_only=True, eq=False, repr=False)
class BaseTree(Model, PruningMixin, GrowthOptions):
    """Fitted state is one FittedModel, from which every attribute that ends in "_" derives."""

    # These are fixed, until a subclass makes one a parameter by annotating it.
    splitter = "best"
    monotonic_cst = None  # type: Any
    costs = None  # type: Any

    _has_equations: ClassVar[bool] = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree, and return the estimator. If anything fails, it stays as it was.

        Args:
            X: The rows. It is a 2D array, a list of rows, a pandas, Polars or Arrow table, a SciPy
                sparse matrix, a memory map or a Dask collection. NaN, None, null and masked values
                are missing. Infinities are ordinary values.
            y: The targets, as a vector or a column per output, with nothing missing or infinite.
                Labels are text, booleans, whole numbers or dates.
            sample_weight: A number, or one per row. Weights are finite, not negative and not all 0.
                A row of weight 0 is absent.
            check_input: Accepted as in scikit-learn. The input is checked all the same.
        """
        if is_dask(X):
            grown = self._grow_on_workers(X, y, sample_weight)
        else:
            data, growth, schema, classes = self._pose(X, y, sample_weight)
            grown = FittedModel.of(self._grow(data, growth), schema, classes)
        return self._adopt(self._finish(grown.tree, grown.classes), grown.schema, grown.classes)

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A SciPy CSR matrix (rows, nodes), with 1 at each node that a row passes.

        Parameters are as in `predict`.
        """
        fitted = self._fitted()
        return path_matrix(fitted.tree, leaves_in_memory(self, fitted, X))

    def get_depth(self) -> int:
        """The greatest number of splits above a leaf."""
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        """The number of leaves."""
        return self.tree_.n_leaves

    @property
    def tree_(self) -> Tree:
        """The nodes, as the read-only arrays of a `cartcore.tree.Tree`."""
        return self._fitted().tree

    @property
    def max_features_(self) -> int:
        """The number of features that each node tries."""
        return parameters.resolve_max_features(self.max_features, self.n_features_in_)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the total gain; all 0 if nothing was gained."""
        return self.tree_.feature_importances()

    @property
    def shrinkage_(self) -> float:
        """The strength that `PrunedTreeCV` shrank the values with; 0 if they are as observed."""
        return self.tree_.shrinkage

    def _pose(self, X: Any, y: Any, sample_weight: Any) -> FitInputs:
        """Check the parameters and the training rows. The estimator is not changed."""
        self._check_parameters()
        features, schema = learn_features(X, self.categorical_features)
        large.check_paired(X, y=y, sample_weight=sample_weight)
        n_rows = count_rows(features)
        y, weights, classes = self._learn_targets(y, read_weights(sample_weight, n_rows), n_rows)
        data = Data(features, y, weights, tuple(map(len, classes)), schema.n_levels)
        return FitInputs(data, self._growth_parameters(schema, data), schema, classes)

    def _growth_parameters(self, schema: Schema, data: Data) -> GrowthParameters:
        """The parameters, with fractions resolved against the rows of `data`."""
        n_features = len(schema.columns)
        n_tried = parameters.resolve_max_features(self.max_features, n_features)
        random_cuts = self.splitter == "random"
        are_many, are_names = judge_levels(data) if self.categorical_split == "auto" else ((), ())
        is_random = random_cuts or n_tried < n_features
        growth = GrowthParameters(
            self._criterion,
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
            parameters.resolve_monotonic(self.monotonic_cst, schema, data),
            self.search == "auto",
            discounts_chance=() if random_cuts else are_many,
            are_names=are_names,
            records_shares=bool(data.n_classes) and data.weights is not None,
        )
        if schema.n_levels:
            parameters.check_monotonic_order(growth, schema)
        return growth

    def _grow(self, data: Data, growth: GrowthParameters) -> Tree:
        """The tree before `ccp_alpha` prunes it."""
        if large.is_worth_passes(data) and not self._needs_local_rows(count_features(data.X)):
            return large.grow_in_passes(data, growth, self.n_jobs, bool(self.verbose))
        return builder.grow(data, growth, self.n_jobs, bool(self.verbose))

    def _finish(self, tree: Tree, classes: Classes) -> Tree:
        """What `fit` keeps of a grown tree. At ccp_alpha=0, even a useless split stays."""
        if self.costs:
            tree = replace(tree, costs=cost_matrix(self.costs, classes))
        return WeakestLinks(tree).prune(float(self.ccp_alpha)) if self.ccp_alpha else tree

    def _grow_on_workers(self, X: Any, y: Any, sample_weight: Any) -> FittedModel:
        self._check_parameters()
        large.refuse_on_workers(X, self._needs_local_rows)
        return large.grow_on_workers(
            X,
            y,
            sample_weight,
            classifies=self._classifies,
            categorical_features=self.categorical_features,
            class_weight=self.class_weight,
            limits_for=self._growth_parameters,
            verbose=bool(self.verbose),
            owner=type(self).__name__,
        )

    def _needs_local_rows(self, n_features: int) -> str | None:
        """The first setting that rules out growth in passes or on workers, if any."""
        if self._has_equations:
            return type(self).__name__
        n_tried = parameters.resolve_max_features(self.max_features, n_features)
        needs = {
            "criterion": not CRITERIA[self._criterion].needs_only_sums,
            "splitter": self.splitter == "random",
            "search": self.search == "sorted",
            "max_leaf_nodes": self.max_leaf_nodes is not None,
            "max_features": n_tried < n_features,
            "monotonic_cst": self.monotonic_cst is not None,
        }
        return next((f"{name}={getattr(self, name)!r}" for name in needs if needs[name]), None)

    def _fitted(self) -> FittedModel:
        return super()._fitted()

    def _restore(self, saved: State) -> None:
        self._adopt(*unpack(saved))

    def _adopt(self, tree: Tree, schema: Schema, classes: Classes = ()) -> Self:
        """Become the fitted model of this tree, in one assignment."""
        self._state = FittedModel.of(tree, schema, classes)
        return self

    def _with_tree(self, tree: Tree) -> Self:
        """A fitted copy that predicts with another tree over the same columns and classes."""
        twin = copy.copy(self)
        return twin._adopt(tree, twin.schema_, twin._fitted().classes)

    def _held_out(self, X: Any, y: Any, sample_weight: Any) -> AbstractContextManager[Data]:
        """Labelled new rows. An unseen class has the code -1; weights include class_weight."""
        fitted, owner = self._fitted(), type(self).__name__
        if is_dask(X):
            return large.held_out_on_workers(fitted, X, y, sample_weight, self.class_weight, owner)
        features = encode_features(X, fitted.schema, owner)
        large.check_paired(X, y=y, sample_weight=sample_weight)
        n_rows = count_rows(features)
        weights = read_weights(sample_weight, n_rows)
        y, weights = fitted.encode_targets(y, n_rows, weights, self.class_weight)
        n_classes = tuple(map(len, fitted.classes))
        return nullcontext(Data(features, y, weights, n_classes, fitted.schema.n_levels))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return notebook_views(self) if self.__sklearn_is_fitted__() else {"text/plain": repr(self)}


@singledispatch
def notebook_views(estimator: Any) -> dict[str, str]:
    """What a notebook shows, by MIME type. From above, reading/explorer.py registers a tree's."""
    return {"text/plain": repr(estimator)}
