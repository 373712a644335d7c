"""One reading of a table that no process holds whole.

Values that float64 rounds are refused: they might merge with another partition's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cartcore._data.rows import columns_of
from cartcore.inputs.features import learn_features
from cartcore.inputs.levels import common_level_type, sorted_levels
from cartcore.inputs.targets import finite_numbers, read_outputs
from cartcore.tree.schema import Column, Schema


class Survey(NamedTuple):
    """What one partition shows of the columns."""

    schema: Schema
    blank: frozenset[int]  # columns with no value here, which pass for numbers whatever they are


def survey_partition(X: Any, categorical_features: Any) -> Survey:
    features, schema = learn_features(X, categorical_features, allow_rounding=False)
    blank = (
        at
        for at, values in enumerate(columns_of(features))
        if schema.columns[at].kind == "number" and np.isnan(values[0]) and np.isnan(values).all()
    )
    return Survey(schema, frozenset(blank))


def merge_surveys(surveys: Sequence[Survey]) -> Schema:
    """What `learn_features` would find in the partitions' rows together."""
    distinct = set(surveys)
    if len({(schema.names, len(schema.columns)) for schema, _ in distinct}) > 1:
        raise ValueError("The partitions of X have different columns. Give them all the same ones.")
    columns = []
    for at, column in enumerate(surveys[0].schema.columns):
        versions = {schema.columns[at] for schema, blank in distinct if at not in blank}
        columns.append(_merge_columns(at, versions or {column}))
    return Schema(tuple(columns))


def _merge_columns(at: int, versions: set[Column]) -> Column:
    first, *others = versions
    kinds = {column.kind for column in versions}
    zoned = {column.zoned for column in versions if column.levels}
    if kinds == {"category"} and len(zoned) <= 1:
        levels = {level for column in versions for level in column.levels}
        level_type = common_level_type(column.level_type for column in versions if column.levels)
        return Column(first.name, "category", sorted_levels(levels), any(zoned), level_type)
    if kinds == {"boolean", "number"}:
        return first._replace(kind="number")
    if others:
        raise ValueError(
            f"Column {at if first.name is None else first.name!r} of X differs between partitions "
            "in its type or its ordered categories. Convert it to one type with .astype()."
        )
    return first


def exact_numbers(y: Any, n_rows: int) -> np.ndarray:
    """One partition's targets of a regression with one output."""
    (output,) = read_outputs(y, "y", n_rows)
    numbers = finite_numbers(output, keep_distinct=True)[0]
    output.decoded().refuse_rounding(numbers)
    return numbers[:, None]
