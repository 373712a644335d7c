"""Rows that are on Dask workers, or in a large mapped file.

`cluster` is imported on first use, to keep `import cartcore` quick.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data, mapped_bytes
from cartcore.estimators.fitted import FittedModel
from cartcore.inputs.frames import is_dask
from cartcore.tree import Tree
from cartcore.tree.schema import Schema

MIN_BYTES_READ_IN_PASSES = 1 << 32  # a smaller mapped file is taken to stay in the page cache


def is_worth_passes(data: Data) -> bool:
    is_large = mapped_bytes(data.X) >= MIN_BYTES_READ_IN_PASSES
    return is_large and data.y.shape[1] == 1 and data.dataset is None


def grow_in_passes(data: Data, limits: GrowthParameters, n_jobs: int | None, verbose: bool) -> Tree:
    from cartcore.cluster import growth

    return growth.grow_in_passes(data, limits, n_jobs, verbose)


def refuse_on_workers(X: Any, unsupported_option: Callable[[int], str | None]) -> None:
    """Raise if unsupported_option(the number of columns) names a setting."""
    from cartcore.cluster import loading

    if option := unsupported_option(loading.by_rows(X).shape[1]):
        raise loading.unsupported(option)


def grow_on_workers(
    X: Any,
    y: Any,
    sample_weight: Any,
    *,
    classifies: bool,
    categorical_features: Any,
    class_weight: Any,
    limits_for: Callable[[Schema, Data], GrowthParameters],
    verbose: bool,
    owner: str,
) -> FittedModel:
    from cartcore.cluster import encoding, growth, loading, runners

    with runners.Workers() as workers:
        table = loading.load(workers, X, y, sample_weight)
        schema, classes = encoding.learn(table, categorical_features, classifies)
        data = encoding.encode(table, schema, classes, class_weight, owner)
        del table  # the workers need keep only the encoded rows
        return FittedModel.of(growth.grow(data, limits_for(schema, data), verbose), schema, classes)


@contextmanager
def held_out_on_workers(
    fitted: FittedModel, X: Any, y: Any, sample_weight: Any, class_weight: Any, owner: str
) -> Iterator[Data]:
    from cartcore.cluster import encoding, loading, runners

    if fitted.tree.n_outputs > 1:
        raise loading.unsupported("A model with several outputs")
    with runners.Workers() as workers:
        table = loading.load(workers, X, y, sample_weight)
        yield encoding.encode(table, fitted.schema, fitted.classes, class_weight, owner)


@contextmanager
def loaded_for_forest(
    X: Any, columns: dict[str, Any], count_draws: Callable[[int], int] | None
) -> Iterator[list[Any]]:
    """Gives X as a `SpreadTable`, and then the columns in memory.

    `count_draws` gives a tree's rows from the table's, if it takes no look at the weights to tell.
    """
    from cartcore.cluster import runners, spread

    with runners.Workers() as workers:
        if count_draws and (n_rows := spread.known_rows(X)):
            spread.check_room(workers, X, count_draws(n_rows))
        table, in_memory = spread.load(workers, X, columns)
        yield [table, *in_memory]


def is_spread(X: Any) -> bool:
    spread = sys.modules.get("cartcore.cluster.spread")
    return spread is not None and isinstance(X, spread.SpreadTable)


def forest_rows(table: Any, schema: Schema, weights: np.ndarray | None, owner: str) -> Any:
    from cartcore.cluster.forest_rows import ForestRows

    return ForestRows(table.encode(schema, owner), weights)


def map_rows(function: Callable[[Any], np.ndarray], X: Any, blank: np.ndarray) -> Any:
    from cartcore.cluster import predicting

    return predicting.map_rows(function, X, blank)


def map_labelled_rows(
    function: Callable[[Any], np.ndarray], X: Any, y: Any, sample_weight: Any
) -> tuple[np.ndarray, Any, Any]:
    from cartcore.cluster import predicting

    return predicting.map_labelled_rows(function, X, y, sample_weight)


def check_paired(X: Any, **columns: Any) -> None:
    """For an X in memory: refuse a Dask column whose rows have no fixed order."""
    if any(map(is_dask, columns.values())):
        from cartcore.cluster import pairing

        pairing.pair({"X": X, **columns})
