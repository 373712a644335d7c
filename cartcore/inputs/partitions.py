"""One `Schema` for a table that no process holds whole."""

from collections.abc import Sequence
from typing import Any

from cartcore.inputs.columns import sorted_levels
from cartcore.inputs.features import learn_features
from cartcore.schema import Column, Schema


def learn_partition(X: Any, categorical_features: Any) -> Schema:
    """Values that float64 rounds are refused: they might merge with another partition's."""
    return learn_features(X, categorical_features, allow_rounding=False)[1]


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    """What `learn_features` would find in the partitions' rows together."""
    if len({(schema.names, len(schema.columns)) for schema in schemas}) > 1:
        raise ValueError("The partitions of X have different columns. Give them all the same ones.")
    versions = zip(*(schema.columns for schema in set(schemas)), strict=True)
    return Schema(tuple(_merge_columns(at, set(each)) for at, each in enumerate(versions)))


def _merge_columns(at: int, versions: set[Column]) -> Column:
    # Objects that are all missing pass for numbers. Real numbers among text fail when encoded.
    first, *others = {column for column in versions if column.kind != "number"} or versions
    if first.kind == "category" and all(column.kind == "category" for column in others):
        levels = {level for column in versions for level in column.levels}
        return first._replace(levels=sorted_levels(levels))
    if others:
        raise ValueError(
            f"Column {at if first.name is None else first.name!r} of X differs between partitions "
            "in its type or its ordered categories. Convert it to one type with .astype()."
        )
    return first
