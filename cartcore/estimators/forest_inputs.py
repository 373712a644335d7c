"""A call to a forest's `fit`, checked and encoded. X is in memory, or else on Dask workers."""

from functools import partial
from typing import Any

import numpy as np

from cartcore._data.rows import Data, Features, column_of, count_rows
from cartcore._grow import batches
from cartcore.estimators import large
from cartcore.estimators.base import BaseTree, FitInputs
from cartcore.estimators.fitted_forest import FittedForest
from cartcore.inputs.features import encode_features, learn_features, relearn_levels
from cartcore.inputs.weights import read_weights
from cartcore.tree.schema import UNSEEN, Schema


def pose(
    template: BaseTree, earlier: FittedForest | None, X: Any, y: Any, sample_weight: Any, owner: str
) -> FitInputs:
    """More trees for an earlier forest must read the rows as its own do."""
    template._check_parameters()
    features, schema = _read_table(X, template.categorical_features, earlier, owner)
    n_rows = count_rows(features)
    given = read_weights(sample_weight, n_rows)
    targets, weights, classes = template._learn_targets(y, given, n_rows)
    if earlier:
        classes = earlier.classes
        targets, weights = earlier.encode_targets(y, n_rows, given, template.class_weight)
    remote = large.forest_rows(X, schema, weights, owner) if large.is_spread(X) else None
    data = Data(features, targets, weights, tuple(map(len, classes)), schema.n_levels, remote)
    if earlier:
        _refuse_novelties(data)
    return FitInputs(data, template._growth_parameters(schema, data), schema, classes)


def _read_table(
    X: Any, categorical_features: Any, earlier: FittedForest | None, owner: str
) -> tuple[Features, Schema]:
    """A table on workers gives a matrix of its shape, which takes no memory."""
    if large.is_spread(X):
        schema = X.relearn(earlier.schema, owner) if earlier else X.learn(categorical_features)
        return np.broadcast_to(np.nan, (X.n_rows, len(schema.columns))), schema
    if earlier is None:
        return learn_features(X, categorical_features)
    learn_features(X, categorical_features)  # for the checks that only training rows get
    schema = relearn_levels(X, earlier.schema, owner)
    return encode_features(X, schema, owner), schema


def _refuse_novelties(data: Data) -> None:
    """The trees of one forest number their classes and levels alike."""
    novelties = ["y has a class"] if data.n_classes and (data.y == UNSEEN).any() else []
    if categorical := np.flatnonzero(data.n_levels).tolist():
        columns = batches.map_rows(data, partial(_with_unseen_levels, categorical), 1)
        novelties += [f"Column {at} of X has a level" for at in sorted(columns)]
    if novelties:
        raise ValueError(
            f"{novelties[0]} that the forest's first fit did not see, so warm_start cannot add to "
            "it. Fit with warm_start=False."
        )


def _with_unseen_levels(columns: list[int], X: Features, *_: Any) -> np.ndarray:
    return np.array([at for at in columns if (column_of(X, at) == UNSEEN).any()], int)
