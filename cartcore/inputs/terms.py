"""`linear_features` to the columns of a model tree's equations."""

from typing import Any

import numpy as np

from cartcore._data.rows import Data, column_of
from cartcore.inputs.features import listed_columns
from cartcore.tree.equations import MAX_TERMS
from cartcore.tree.schema import Schema


def choose_terms(linear_features: Any, schema: Schema, data: Data) -> np.ndarray:
    """The positions of the columns that the equations read, ascending."""
    columns = schema.columns
    numeric = {at for at, c in enumerate(columns) if not c.has_levels}
    chosen = sorted(
        numeric
        if linear_features is None
        else listed_columns("linear_features", linear_features, schema.names, len(columns))
    )
    if len(chosen) > MAX_TERMS:
        raise ValueError(
            f"The equations would have {len(chosen):,} terms, and a model tree takes {MAX_TERMS}. "
            "Narrow linear_features to the columns that matter most; the rest are still split on."
        )
    for at in chosen:
        label = columns[at].name if schema.names else at
        if at not in numeric:
            raise ValueError(
                f"linear_features lists column {label!r}, a category, which has no slope. "
                "Leave it out, or encode it as numbers."
            )
        if _has_infinity(column_of(data.X, at), data.weights):
            raise ValueError(
                f"Column {label!r} of X holds an infinity, which no equation can fit. "
                "Replace it with NaN, or leave the column out of linear_features."
            )
    return np.array(chosen, np.int32)


def _has_infinity(column: np.ndarray, weights: np.ndarray | None) -> bool:
    infinite = np.isinf(column)
    return bool((infinite if weights is None else weights[infinite]).any())
