"""The best split of each column alone, among the rows that reach one node of a fitted tree."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data, columns_of, count_rows, take_rows
from cartcore.estimators.base import BaseTree
from cartcore.estimators.fitted import FittedModel
from cartcore.inputs.features import encode_features, relearn_levels
from cartcore.inputs.weights import read_weights, relative
from cartcore.tree import Tree
from cartcore.tree.schema import UNSEEN, Schema


class NodeRows(NamedTuple):
    """Labelled rows that reach a node."""

    estimator: BaseTree
    schema: Schema  # with the levels that a file left out learnt again from the rows
    data: Data
    growth: GrowthParameters  # the estimator's rules, for one split
    leaves: np.ndarray

    def stumps(self) -> Iterator[tuple[np.ndarray, Tree]]:
        """Per column: its values, and a tree of at most one split that is grown on them alone."""
        data, growth = self.data, self.growth
        for feature, values in enumerate(columns_of(data.X)):
            if n_levels := data.n_levels and data.n_levels[feature : feature + 1]:
                # A tree sends a level that it never saw where it sends what it knows nothing of.
                values = np.where(values == UNSEEN, np.nan, values) if n_levels[0] else values
            alone = data._replace(X=[values], n_levels=n_levels if any(n_levels) else ())
            signs = growth.monotonic[feature : feature + 1]
            limits = growth._replace(monotonic=signs if any(signs) else ())
            yield values, self.estimator._grow(alone, limits)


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
