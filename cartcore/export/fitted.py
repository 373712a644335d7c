"""From what the caller hands over, a model and perhaps a row, to what the exports read."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cartcore._data.rows import Features, as_dense, is_sparse
from cartcore.estimators.base import BaseTree
from cartcore.estimators.base_forest import BaseForest
from cartcore.estimators.fitted_tree import FittedTree
from cartcore.estimators.protocol import Estimator
from cartcore.inputs.arrays import as_array
from cartcore.inputs.features import encode_row
from cartcore.inputs.frames import as_narwhals, is_dask, is_frame
from cartcore.tree.conditions import feature_name
from cartcore.tree.schema import Schema


def fitted_model(model: Any) -> BaseTree | BaseForest:
    """The tree or forest, or the one that a search chose; safe from a refit."""
    while hasattr(model, "best_estimator_"):
        model = model.best_estimator_
    return model._snapshot() if isinstance(model, BaseForest) else fitted_tree(model)


def members(model: BaseTree | BaseForest) -> list[FittedTree]:
    """The trees that a model averages, which may be just one."""
    if isinstance(model, BaseTree):
        return [model._fitted()]
    fitted = model._fitted()
    return [FittedTree(tree, fitted.schema, fitted.classes) for tree in fitted.forest.trees]


def fitted_tree(model: Any) -> BaseTree:
    """The model, or the tree that a search such as PrunedTreeCV chose; safe from a refit."""
    while hasattr(model, "best_estimator_"):
        model = model.best_estimator_
    if isinstance(model, Estimator):
        model._check_fitted()
    if isinstance(model, BaseForest):
        raise TypeError(
            f"This needs one tree, but a {type(model).__name__} is a forest of {len(model):,}. "
            "Pass one of them, such as model.estimators_[0]."
        )
    if not isinstance(model, BaseTree):
        kind = type(model)
        raise TypeError(
            f"Expected a fitted cartcore tree, not {kind.__module__}.{kind.__name__}. "
            "Of a pipeline or an ensemble, pass the tree inside it."
        )
    return model._snapshot()


class Journey(NamedTuple):
    """What becomes of one row."""

    leaf: int
    values: dict[str, Any]  # the row's own, by feature name; None where missing
    prediction: Any


def follow_row(model: BaseTree, row: Any) -> Journey:
    """Send one row down the tree. It is a sequence, a mapping, a Series or a table of one row."""
    schema = model.schema_
    cells = _cells(row, schema)
    features = (
        model._encode(row) if is_frame(row) else encode_row(cells, schema, type(model).__name__)
    )
    leaves = model.tree_.apply(features)
    values = {}
    for at, number in enumerate(as_matrix(features)[0]):
        cell = cells[at].item() if isinstance(cells[at], np.str_) else cells[at]
        # An unseen level of an ordered column travels as a missing value, but is not one.
        is_missing = np.isnan(number) and not isinstance(cell, str | Integral)
        values[feature_name(schema, at)] = None if is_missing else cell
    return Journey(int(leaves[0]), values, as_list(model._predict_nodes(leaves, features))[0])


def as_list(predictions: np.ndarray) -> list[Any]:
    """Python values, except for times: `tolist` turns nanoseconds into bare integers."""
    return list(predictions) if predictions.dtype.kind in "Mm" else predictions.tolist()


def as_matrix(features: Features) -> np.ndarray:
    features = as_dense(features)
    return features if isinstance(features, np.ndarray) else np.column_stack(features)


def _cells(row: Any, schema: Schema) -> list[Any]:
    """The row's values in the order of the model's columns, by name where both have names."""
    if is_dask(row):
        raise ValueError("The row is a Dask collection. Call .compute() on it.")
    if is_frame(row):
        table = as_narwhals(row, "The row")
        _check_one_row(table.shape)
        # Of an Arrow table, `row` may give Arrow's own scalars, where `rows` gives Python values.
        values = table.rows()[0] if table.implementation.is_pyarrow() else table.row(0)
        items = list(zip(table.columns, values, strict=True))
        return _labelled_cells(items, schema, is_ordered=True)
    if is_sparse(row):
        _check_one_row(row.shape if row.ndim > 1 else (1, *row.shape))
        row = row.toarray()
    if not hasattr(row, "items"):
        cells = np.atleast_2d(as_array(row, "The row"))
        _check_one_row(cells.shape)
        return list(cells[0])
    return _labelled_cells(list(row.items()), schema, is_ordered=not isinstance(row, Mapping))


def _labelled_cells(items: list[tuple[Any, Any]], schema: Schema, is_ordered: bool) -> list[Any]:
    """A table or a Series is matched as `predict` matches it. A mapping is matched by its keys."""
    positions = list(range(len(schema.columns)))
    is_numbered = [label for label, _ in items] == positions
    if is_ordered and (is_numbered or not schema.names):
        return [value for _, value in items]
    named = {str(label): value for label, value in items}
    names = [feature_name(schema, at) for at in positions]
    for labels in [names] if is_ordered else [names, list(map(str, positions))]:
        if named.keys() >= set(labels):
            return [named[label] for label in labels]
    if schema.names:
        absent = [name for name in names if name not in named]
        raise ValueError(f"The row lacks the column(s) {absent}. Give None for a missing value.")
    return list(named.values())


def _check_one_row(shape: tuple[int, ...]) -> None:
    if shape[:-1] != (1,):
        raise ValueError(f"Expected one row, but got the shape {shape}. Pick one, as in X[:1].")
