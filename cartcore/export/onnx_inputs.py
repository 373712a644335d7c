"""The inputs of an ONNX model, and the operators that encode them as the tree's numbers."""

from collections.abc import Collection, Sequence

import numpy as np

from cartcore.export.onnx_graph import Graph
from cartcore.inputs.notices import warn
from cartcore.tree.conditions import feature_name
from cartcore.tree.schema import UNSEEN, Column, Schema

# ONNX has no missing text. onnxruntime turns Python's NaN, None and pandas' NA into these.
_CONVERTED_GAPS = ("nan", "None", "<NA>")
_MISSING_TEXTS = ("", *_CONVERTED_GAPS)
_COLUMN_BYTES = 500  # at most, for declaring a column and for the operators that encode it


def set_members(codes: np.ndarray) -> np.ndarray:
    """The numbers that stand for a category's codes in the graph.

    They are negative. To the reference evaluator a 0 ends a set, and older releases of onnxruntime
    take quadratic time to pack the numbers 1 to 64 into bit masks.
    """
    return -1 - codes


def read_inputs(graph: Graph, schema: Schema, used: Sequence[int], outputs: Sequence[str]) -> str:
    """Declare the inputs, and return the float64 matrix of the `used` features, which ascend."""
    if _is_one_matrix(schema):
        matrix = graph.input("X", float, len(schema.columns), "NaN is missing.")
        if schema.is_numeric:
            is_whole = len(used) == len(schema.columns)
            return matrix if is_whole else graph.apply("Gather", matrix, list(used), axis=1)
        values = [graph.apply("Gather", matrix, [feature], axis=1) for feature in used]
    else:
        values = _declare_columns(graph, schema, set(used), outputs)
    encoded = (_encoded(graph, value, schema, at) for at, value in zip(used, values, strict=True))
    return graph.apply("Concat", *encoded, axis=1)


def _declare_columns(
    graph: Graph, schema: Schema, used: Collection[int], outputs: Sequence[str]
) -> list[str]:
    """The names of those that are used. A caller may give the others too, or leave them out."""
    required = []
    for feature, column in enumerate(schema.columns):
        name, dtype = feature_name(schema, feature), object if _is_text(column) else float
        if not name or "\0" in name or name in outputs:
            if feature in used:
                raise ValueError(
                    f"ONNX cannot name an input {name!r}: it is empty, holds a NUL character or is "
                    "the name of an output. Rename the column and refit."
                )
        elif feature in used:
            required.append(graph.input(name, dtype, 1, _describe(column)))
        else:
            graph.ignored_input(name, dtype)
    return required


def _encoded(graph: Graph, value: str, schema: Schema, feature: int) -> str:
    name, column = feature_name(schema, feature), schema.columns[feature]
    if column.levels:
        _check_levels(name, column)
        _warn_of_levels_like_gaps(name, column)
        return _codes(graph, value, schema, feature)
    if _is_text(column):  # it only gives the number of rows
        return graph.apply("ConstantOfShape", graph.apply("Shape", value), value=np.zeros(1))
    return value


def input_bytes(schema: Schema, used: Collection[int]) -> int:
    """An upper bound on what `read_inputs` adds to the model."""
    if _is_one_matrix(schema) and schema.is_numeric:
        return _COLUMN_BYTES + 8 * len(used)
    total = 0
    for feature, column in enumerate(schema.columns):
        total += _COLUMN_BYTES + 4 * len(feature_name(schema, feature).encode())
        if feature in used:  # a numeric level may have two keys and two codes, of 8 bytes each
            total += sum(len(str(level).encode()) + 32 for level in column.levels)
    return total


def _is_one_matrix(schema: Schema) -> bool:
    return schema.names is None and not any(map(_is_text, schema.columns))


def _is_time(column: Column) -> bool:
    return column.holds_instants or column.holds_durations


def _is_text(column: Column) -> bool:
    return not _is_time(column) and column.has_text_levels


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


def _warn_of_levels_like_gaps(name: str, column: Column) -> None:
    """The graph gets the same text for both, so only the caller can keep them apart."""
    if clashes := [text for text in _CONVERTED_GAPS if text in column.levels]:
        warn(
            f"The column {name!r} has the level {clashes[0]!r}, and onnxruntime turns Python's "
            f"{clashes[0]} into that same text. Give the exported model this column's gaps as "
            f"{_missing_texts(column)[0]!r}, or rename the level and refit."
        )


def _codes(graph: Graph, value: str, schema: Schema, feature: int) -> str:
    column, index = schema.columns[feature], schema.level_indices[feature]
    codes: list[float] = list(index.codes.values())
    if _is_text(column):
        gaps = _missing_texts(column)
        keys = np.array([*column.levels, *gaps], object)
        text = graph.cast(value, object)  # the reference evaluator leaves None and NaN as they are
        return _look_up(graph, text, column, keys, codes + [np.nan] * len(gaps))
    if _is_time(column):
        keys = column.level_microseconds()
    else:
        keys = np.array(list(index.numbers), float)
        codes = [index.codes[level] for level in index.numbers.values()]
        if index.is_float32:
            value = graph.cast(graph.cast(value, np.float32), float)
    found = _look_up(graph, value, column, keys, codes)
    # The reference evaluator would not find NaN among the keys.
    return graph.apply("Where", graph.apply("IsNaN", value), value, found)


def _look_up(graph: Graph, value: str, column: Column, keys: np.ndarray, codes: list[float]) -> str:
    numbers, unseen = np.array(codes, float), np.array([np.nan])
    if column.kind == "category":
        numbers, unseen = set_members(numbers), set_members(np.array([UNSEEN], float))
    return graph.apply(
        "LabelEncoder", value, keys_tensor=keys, values_tensor=numbers, default_tensor=unseen
    )
