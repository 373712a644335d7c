"""X to `Features`: learning a `Schema` at fit time, and holding new rows to it afterwards."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from cartcore._data.rows import MAX_ROWS, Features, Sparse, column_of, is_sparse
from cartcore.inputs.arrays import KERNEL_TYPES, as_array, as_kernel_type, as_native, fits_float64
from cartcore.inputs.columns import encode_column, learn_column
from cartcore.inputs.frames import Frame, is_dask, is_frame
from cartcore.inputs.notices import warn
from cartcore.inputs.sparse import canonical_rows, columns_beyond_float64, recode_columns
from cartcore.inputs.vectors import Vector, read_array
from cartcore.tree.schema import Column, Kind, Schema


def as_one_column(x: Any) -> Any:
    """A vector as a table of one column. A table stays as it is."""
    if hasattr(x, "to_frame"):
        return x.to_frame()
    if is_frame(x) or is_sparse(x):
        return x
    x = as_array(x, "x")
    return x[:, None] if x.ndim == 1 else x


def no_rows() -> ValueError:
    return ValueError("X is empty: it has 0 sample(s), while a minimum of 1 is required.")


def refuse_too_many_rows(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, and a tree takes {MAX_ROWS:,}. Fit on a sample.")


def learn_features(
    X: Any, categorical_features: Any, allow_rounding: bool = True
) -> tuple[Features, Schema]:
    """Training rows. Numbers stay where they are, and floats are not even read."""
    table = _open(X)
    n_rows, n_features = table.shape
    refuse_too_many_rows(n_rows)
    names = table.labels if isinstance(table, Frame) and table.is_named else None
    by_dtype = isinstance(categorical_features, str)
    declared: set[int] = set()
    if not by_dtype and categorical_features is not None:
        declared = listed_columns("categorical_features", categorical_features, names, n_features)

    if is_sparse(table):
        return _learn_sparse(canonical_rows(table), declared, allow_rounding)
    if not declared and (matrix := _numeric_matrix(table)) is not None and fits_float64(matrix):
        if names is None and matrix.dtype.kind != "b":
            return matrix, Schema.of_numbers(n_features)
        kind: Kind = "boolean" if matrix.dtype.kind == "b" else "number"
        return matrix, Schema(tuple(Column(name, kind) for name in names or [None] * n_features))

    columns, features = [], []
    for at, vector in enumerate(_vectors(table, range(n_features))):
        if not by_dtype and at not in declared and vector.kind == "category":
            vector = _undeclared(vector, text_allowed=categorical_features is not None)
        name = names[at] if names else None
        column, numbers = _learn_column(vector, name, at in declared, allow_rounding)
        columns.append(column)
        features.append(numbers)
    return features, Schema(tuple(columns))


def _learn_column(
    vector: Vector, name: str | None, declared: bool, allow_rounding: bool
) -> tuple[Column, np.ndarray]:
    column, numbers = learn_column(vector, name, declared)
    if not allow_rounding and not column.has_levels:
        vector.refuse_rounding(numbers)
    return column, numbers


def _learn_sparse(X: Sparse, declared: set[int], allow_rounding: bool) -> tuple[Sparse, Schema]:
    positions = sorted(declared | columns_beyond_float64(X))
    columns = [Column(None, "boolean" if X.dtype.kind == "b" else "number")] * X.shape[1]

    def learn(at: int, values: np.ndarray) -> np.ndarray:
        columns[at], numbers = _learn_column(
            _column_vector(values, at), None, at in declared, allow_rounding
        )
        return numbers

    X = recode_columns(X, positions, learn)
    return X, Schema(tuple(columns))


def _encode_sparse(X: Sparse, schema: Schema) -> Sparse:
    def encode(at: int, values: np.ndarray) -> np.ndarray:
        vector = _column_vector(values, at)
        return encode_column(vector, schema.columns[at], schema.level_indices[at])

    return recode_columns(X, schema.encoded_columns, encode)


def encode_features(X: Any, schema: Schema, owner: str) -> Features:
    """New rows, with columns matched by name where both sides have names."""
    n_features = len(schema.columns)
    if (  # the common case, kept short because one-row prediction pays for every step
        type(X) is np.ndarray
        and X.ndim == 2
        and X.shape[1] == n_features
        and X.dtype in KERNEL_TYPES
        and schema.is_numeric
        and schema.names is None
        and X.size
    ):
        return as_native(X)

    table = _open(X)
    positions = _match_by_name(table, schema) if isinstance(table, Frame) else None
    if positions is None:
        _check_width(table.shape[1], schema, owner)
        _warn_of_names_on_one_side(table, schema, owner)
        if is_sparse(table):
            return _encode_sparse(canonical_rows(table), schema)
        if schema.is_numeric and (matrix := _numeric_matrix(table)) is not None:
            return matrix
    vectors = _vectors(table, positions or range(n_features))
    return list(map(encode_column, vectors, schema.columns, schema.level_indices))


def relearn_levels(X: Any, schema: Schema, owner: str) -> Schema:
    """The schema, with the levels that a file left out taken from X, so that new splits can ask."""
    if not schema.omitted_columns:
        return schema
    table, columns = _open(X), list(schema.columns)
    positions = _match_by_name(table, schema) if isinstance(table, Frame) else None
    if positions is None:
        _check_width(table.shape[1], schema, owner)
    for at in schema.omitted_columns:
        if is_sparse(table):
            vector = _column_vector(column_of(canonical_rows(table), at), at)
        else:
            (vector,) = _vectors(table, [positions[at] if positions else at])
        is_ordered = columns[at].kind == vector.kind == "ordered"
        columns[at] = learn_column(vector, columns[at].name, declared=not is_ordered)[0]
    return Schema(tuple(columns))


def encode_row(cells: Sequence[Any], schema: Schema, owner: str) -> Features:
    """One row, whose values are already in the order of the model's columns."""
    _check_width(len(cells), schema, owner)
    vectors = _vectors(np.fromiter(cells, object)[None], range(len(cells)))
    return list(map(encode_column, vectors, schema.columns, schema.level_indices))


def _check_width(width: int, schema: Schema, owner: str) -> None:
    if width != len(schema.columns):
        raise ValueError(
            f"X has {width} features, but {owner} is expecting {len(schema.columns)} features "
            "as input. Pass the columns that it was fitted on."
        )


def _warn_of_names_on_one_side(table: np.ndarray | Frame, schema: Schema, owner: str) -> None:
    """In scikit-learn's words, so that the filters in its users' programs still match."""
    if schema.names is None:
        if isinstance(table, Frame) and table.is_named:
            warn(f"X has feature names, but {owner} was fitted without feature names")
    elif not isinstance(table, Frame) or table.labels != schema.names:
        warn(f"X does not have valid feature names, but {owner} was fitted with feature names")


def _open(X: Any) -> np.ndarray | Frame:
    """X with a checked shape. A sparse matrix stays as it is."""
    table: np.ndarray | Frame
    if type(X) is np.ndarray:
        table = X
    elif is_dask(X):
        raise ValueError(
            "PrunedTreeCV.fit and functions such as oob_importances, shap_values and best_split "
            "are not supported with Dask collections. Call .compute() on X."
        )
    elif is_frame(X):
        table = Frame(X, "X")
    else:
        table = X if is_sparse(X) else as_array(X, "X")
    shape = table.shape
    if len(shape) != 2:
        found = f"shape {shape}" if shape else f"type {type(X).__name__}"
        raise ValueError(
            f"X must be a 2D array or a data frame, but has {found}. Reshape your data with "
            "X.reshape(-1, 1) if it is one feature, or X.reshape(1, -1) if it is one row."
        )
    if 0 in shape:
        raise ValueError(
            f"X is empty: it has 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) "
            "while a minimum of 1 is required."
        )
    return table


def _numeric_matrix(table: np.ndarray | Frame) -> np.ndarray | None:
    """The table as one matrix, if no column needs a look of its own."""
    matrix = table if isinstance(table, np.ndarray) else table.matrix()
    if matrix is None or matrix.dtype.kind not in "biuf" or matrix.itemsize > 8:
        return None
    return as_kernel_type(matrix)


def _vectors(table: np.ndarray | Frame, positions: Sequence[int]) -> list[Vector]:
    if isinstance(table, Frame):
        return table.vectors(positions)
    return [_column_vector(table[:, at], at) for at in positions]


def _column_vector(values: np.ndarray, at: int) -> Vector:
    return read_array(values, f"Column {at} of X")


def _match_by_name(frame: Frame, schema: Schema) -> list[int] | None:
    """Where each fitted column is in the frame; None if they are to be taken as they come."""
    if schema.names is None or frame.labels == schema.names:
        return None
    position = {label: at for at, label in enumerate(frame.labels)}
    absent = [name for name in schema.names if name not in position]
    # The labels 0, 1, ... are no names, except to pick a model's columns out of a wider frame.
    if not frame.is_named and (absent or len(position) == len(schema.names)):
        return None
    if absent:
        raise ValueError(
            f"X is missing the column(s) {absent}, which the model was fitted on. "
            "Add them, or rename the columns that hold them."
        )
    return [position[name] for name in schema.names]


def listed_columns(
    parameter: str, choice: Any, names: tuple[str, ...] | None, n_features: int
) -> set[int]:
    """The positions of the columns that a parameter gives as names, indices or a mask."""
    items = [i.item() if isinstance(i, np.generic) else i for i in choice]
    if items and all(isinstance(item, bool) for item in items):
        if len(items) != n_features:
            raise ValueError(
                f"{parameter} is a mask of {len(items)} entries, but X has {n_features} "
                "columns. Give one entry per column."
            )
        return {at for at, chosen in enumerate(items) if chosen}
    position = {name: at for at, name in enumerate(names or ())}
    for item in items:
        if not (0 <= item < n_features if type(item) is int else str(item) in position):
            raise ValueError(
                f"{parameter} lists {item!r}, which is not a column of X. "
                f"Give {'column names or ' if names else ''}indices from 0 to {n_features - 1}."
            )
    return {item if type(item) is int else position[str(item)] for item in items}


def _undeclared(vector: Vector, text_allowed: bool) -> Vector:
    """A category that `categorical_features` leaves out is numeric, if its values are."""
    if vector.dictionary is not None and all(
        entry is None or isinstance(entry, Real) for entry in vector.dictionary
    ):
        return vector.decoded()
    if not text_allowed:
        raise ValueError(
            f"{vector.what} holds text, but categorical_features is None. "
            "Convert it to numbers, or use categorical_features='from_dtype'."
        )
    return vector
