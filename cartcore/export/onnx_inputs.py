"""The inputs of an ONNX model, and the operators that encode them as the tree's numbers."""

from collections.abc import Collection

import numpy as np

from cartcore.export.onnx_graph import Graph
from cartcore.tree.conditions import feature_name
from cartcore.tree.schema import UNSEEN, Column, Schema

# ONNX has no missing text. onnxruntime turns NaN, None and pandas' NA into the last three.
_MISSING_TEXTS = ("", "nan", "None", "<NA>")


def input_names(schema: Schema) -> list[str]:
    if _is_one_matrix(schema):
        return ["X"]
    return [feature_name(schema, feature) for feature in range(len(schema.columns))]


def read_inputs(graph: Graph, schema: Schema, used: Collection[int]) -> str:
    """Declare the inputs, and return the float64 matrix of features. Only `used` ones are right."""
    columns = schema.columns
    if _is_one_matrix(schema):
        matrix = graph.input("X", float, len(columns), "NaN is missing.")
        if schema.is_numeric:
            return matrix
        values = [graph.apply("Gather", matrix, [at], axis=1) for at in range(len(columns))]
    else:
        values = [
            graph.input(name, object if _is_text(column) else float, 1, _describe(column))
            for name, column in zip(input_names(schema), columns, strict=True)
        ]
    for feature, column in enumerate(columns):
        if column.levels and feature in used:
            _check_levels(feature_name(schema, feature), column)
            values[feature] = _codes(graph, values[feature], schema, feature)
        elif _is_text(column):  # any number will do
            values[feature] = _look_up(graph, values[feature], np.array([""], object), [0], 0)
    return graph.apply("Concat", *values, axis=1)


def _is_one_matrix(schema: Schema) -> bool:
    return schema.names is None and not any(map(_is_text, schema.columns))


def _is_time(column: Column) -> bool:
    return column.holds_instants or column.holds_durations


def _is_text(column: Column) -> bool:
    return not _is_time(column) and any(isinstance(level, str) for level in column.levels)


def _missing_texts(column: Column) -> list[str]:
    return [text for text in _MISSING_TEXTS if text not in column.levels]


def _describe(column: Column) -> str:
    if _is_text(column):
        return f"Any of {_missing_texts(column)} is missing."
    unit = "Microseconds since 1970 in UTC. " if column.holds_instants else "Microseconds. "
    return f"{unit if _is_time(column) else ''}NaN is missing."


def _check_levels(name: str, column: Column) -> None:
    if column.mixes_types:
        reason = "its levels mix types, such as text and numbers"
    elif any(isinstance(level, int) and abs(level) >= 2**53 for level in column.levels):
        reason = "its levels are too long for float64"
    elif _is_text(column) and not _missing_texts(column):
        reason = f"its levels include all of {_MISSING_TEXTS}, so no text is left for a gap"
    else:
        return
    raise ValueError(
        f"ONNX cannot read the column {name!r}: {reason}. Recode it as text and refit."
    )


def _codes(graph: Graph, value: str, schema: Schema, feature: int) -> str:
    column, index = schema.columns[feature], schema.level_indices[feature]
    unseen = UNSEEN if column.kind == "category" else np.nan
    codes: list[float] = list(index.codes.values())
    if _is_text(column):
        gaps = _missing_texts(column)
        keys = np.array([*column.levels, *gaps], object)
        return _look_up(graph, value, keys, codes + [np.nan] * len(gaps), unseen)
    if _is_time(column):
        keys = column.level_microseconds()
    else:
        keys = np.array(list(index.numbers), float)
        codes = [index.codes[level] for level in index.numbers.values()]
        if index.is_float32:
            value = graph.cast(graph.cast(value, np.float32), float)
    return _look_up(graph, value, np.append(keys, np.nan), [*codes, np.nan], unseen)


def _look_up(graph: Graph, value: str, keys: np.ndarray, codes: list[float], other: float) -> str:
    return graph.apply(
        "LabelEncoder",
        value,
        keys_tensor=keys,
        values_tensor=np.array(codes, float),
        default_tensor=np.array([other], float),
    )
