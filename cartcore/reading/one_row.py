"""One row, in any form that a caller may give it."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from cartcore._data.rows import Features, is_sparse
from cartcore.estimators.fitted import FittedModel
from cartcore.inputs.arrays import as_array, as_matrix
from cartcore.inputs.features import encode_row
from cartcore.inputs.frames import as_narwhals, is_dask, is_frame
from cartcore.tree.conditions import feature_name
from cartcore.tree.schema import Schema


class Row(NamedTuple):
    features: Features
    values: dict[str, Any]  # the row's own, by feature name; None where missing


def is_lone_row(X: Any) -> bool:
    """Whether X is one row that is not a table."""
    if isinstance(X, list | tuple):  # np.ndim would copy a list of rows
        return len(X) > 0 and np.ndim(X[0]) == 0
    return isinstance(X, Mapping) or len(getattr(X, "shape", ())) == 1


def read_row(fitted: FittedModel, row: Any) -> Row:
    """The row is a sequence, a mapping, a Series or a table of one row."""
    if fitted.transformers and is_lone_row(row):
        raise ValueError("A pipeline takes the row as a table of one row, such as X[:1].")
    row = fitted.transform(row)
    cells = _cells(row, fitted.schema)
    features = (
        fitted.encode(row) if is_frame(row) else encode_row(cells, fitted.schema, fitted.owner)
    )
    values = {}
    for at, number in enumerate(as_matrix(features)[0]):
        cell = cells[at].item() if isinstance(cells[at], np.str_) else cells[at]
        # An unseen level of an ordered column travels as a missing value, but is not one.
        is_missing = np.isnan(number) and not isinstance(cell, str | Integral)
        values[feature_name(fitted.shown_schema, at)] = None if is_missing else cell
    return Row(features, values)


def cell_text(value: Any) -> str:
    """One of a `Row`'s values, for a reader."""
    if value is None:
        return "missing"
    return repr(value) if isinstance(value, str) else str(value)


def as_list(predictions: np.ndarray) -> list[Any]:
    """Python values, except for times: `tolist` turns nanoseconds into bare integers."""
    return list(predictions) if predictions.dtype.kind in "Mm" else predictions.tolist()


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
