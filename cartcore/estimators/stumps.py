"""The best split of each column alone, among the rows that reach one node of a fitted tree."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import (
    Data,
    Sparse,
    column_of,
    columns_of,
    count_rows,
    is_sparse,
    take_rows,
)
from cartcore.estimators.base import BaseTree
from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.zero_rows import ZeroRows
from cartcore.inputs.features import encode_features, relearn_levels
from cartcore.inputs.weights import read_weights, relative
from cartcore.tree import Tree
from cartcore.tree.schema import UNSEEN, Schema


class Stump(NamedTuple):
    """One column's best split of a node's rows."""

    tree: Tree  # of at most one split
    gain: float
    gain_share: float
    left_rows: int
    values: np.ndarray
    rows: np.ndarray | None = None  # those of the values, if the other rows hold 0

    @staticmethod
    def of(tree: Tree, values: np.ndarray) -> "Stump":
        if tree.node_count == 1:
            return Stump(tree, 0.0, 0.0, 0, values)
        share = float(tree.gain_share[0])
        return Stump(tree, _loss_of(tree) * share, share, int(tree.n_node_samples[1]), values)


class NodeRows(NamedTuple):
    """Labelled rows that reach a node."""

    estimator: BaseTree
    schema: Schema  # with the levels that a file left out learnt again from the rows
    data: Data
    growth: GrowthParameters  # the estimator's rules, for one split
    leaves: np.ndarray

    def stumps(self) -> Iterator[Stump]:
        """Per column, grown on that column alone."""
        if is_sparse(self.data.X):
            return self._sparse_stumps()
        return map(self._stump, itertools.count(), columns_of(self.data.X))

    def _stump(self, feature: int, values: np.ndarray) -> Stump:
        if self.data.n_levels and self.data.n_levels[feature]:
            # A tree sends a level that it never saw where it sends what it knows nothing of.
            values = np.where(values == UNSEEN, np.nan, values)
        return Stump.of(self._grow(feature, self.data._replace(X=[values])), values)

    def _sparse_stumps(self) -> Iterator[Stump]:
        data, growth = self.data, self.growth
        stored: Sparse = data.X
        X, root = stored.tocsc(), self._stump(0, np.zeros(len(data.y))).tree
        loss, zeros = _loss_of(root), ZeroRows(data, growth)
        for feature, (start, stop) in enumerate(itertools.pairwise(X.indptr.tolist())):
            values, rows = X.data[start:stop], X.indices[start:stop]
            if start == stop:
                yield Stump(root, 0.0, 0.0, 0, values, rows)
                continue
            is_numeric = not (data.n_levels and data.n_levels[feature])
            few = zeros.merged(values, rows) if is_numeric and 0 < loss < np.inf else None
            tree = None if few is None else self._grow(feature, few)
            if tree is None or tree.impurity[0] == 0:  # merging has hidden that the rows differ
                yield self._stump(feature, column_of(X, feature))
                continue
            stump = Stump.of(tree, values)
            n_merged = len(data.y) - int(tree.n_node_samples[0])
            left_rows = stump.left_rows + n_merged * bool(tree.threshold[0] >= 0)
            yield stump._replace(gain_share=stump.gain / loss, left_rows=left_rows, rows=rows)

    def _grow(self, feature: int, alone: Data) -> Tree:
        def own(settings: tuple[Any, ...]) -> tuple[Any, ...]:
            return settings[feature : feature + 1] if settings and settings[feature] else ()

        growth = self.growth._replace(
            monotonic=own(self.growth.monotonic),
            discounts_chance=own(self.growth.discounts_chance),
            are_names=own(self.growth.are_names),
        )
        return self.estimator._grow(alone._replace(n_levels=own(alone.n_levels)), growth)


def _loss_of(tree: Tree) -> float:
    return float(tree.impurity[0]) * float(tree.weighted_n_node_samples[0])


def rows_at(fitted: FittedModel, node: int, X: Any, y: Any, sample_weight: Any) -> NodeRows:
    estimator, tree = fitted.estimator, fitted.tree
    schema = relearn_levels(X, fitted.schema, fitted.owner)
    features = encode_features(X, schema, fitted.owner)
    n_rows = count_rows(features)
    y, weights, classes = estimator._learn_targets(y, read_weights(sample_weight, n_rows), n_rows)
    data = Data(features, y, weights, tuple(map(len, classes)), schema.n_levels)
    leaves = tree.apply(features, estimator.n_jobs)
    arrives = (node <= leaves) & (leaves < tree.subtree_ends(np.array([node])))
    counted = np.ones(n_rows) if (shares := relative(weights)) is None else shares
    rows = np.flatnonzero(arrives & (counted > 0))
    if not len(rows):
        raise ValueError(f"No row of X reaches node {node}. Pass the training rows.")
    growth = estimator._growth_parameters(schema, data)
    least_weight = growth.min_weight_fraction_leaf * counted.sum()
    growth = growth._replace(
        max_depth=1,
        min_samples_split=2,
        min_weight_fraction_leaf=least_weight / counted[rows].sum(),
        min_impurity_decrease=0.0,
        max_leaf_nodes=None,
        max_features=None,
        random_cuts=False,
    )
    return NodeRows(estimator, schema, take_rows(data, rows), growth, leaves[rows])
