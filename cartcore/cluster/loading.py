"""Dask collections to shards: X, y and the weights cut at the same rows, where X lies."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from cartcore.cluster.pairing import is_array, pair
from cartcore.cluster.runners import Workers
from cartcore.cluster.shards import Shards
from cartcore.inputs.arrays import as_array
from cartcore.inputs.features import no_rows, refuse_too_many_rows
from cartcore.inputs.frames import is_dask
from cartcore.inputs.targets import no_target, unequal_lengths


class Partition(NamedTuple):
    """Some rows, as the caller holds them."""

    X: Any
    y: Any
    sample_weight: Any


class Table(NamedTuple):
    shards: Shards  # of `Partition`s, none of them empty
    n_rows: int


def load(workers: Workers, X: Any, y: Any, sample_weight: Any) -> Table:
    """y and the weights may be partitioned in another way than X, or be in memory."""
    if y is None:
        raise no_target()
    named = {"X": by_rows(X), "y": _as_collection(y, "y")}
    if not (sample_weight is None or isinstance(sample_weight, Real)):
        named["sample_weight"], sample_weight = _as_collection(sample_weight, "sample_weight"), None
    graph, keys = pair(named)
    futures = dict(zip(keys, workers.persist(graph, list(keys.values())), strict=True))
    lengths = workers.gather([workers.map(count_rows, futures[name]) for name in named])
    edges = {name: np.cumsum([0, *counts]) for name, counts in zip(named, lengths, strict=True)}

    n_rows = int(edges["X"][-1])
    for name in named:
        if edges[name][-1] != n_rows:
            raise unequal_lengths(name, n_rows, edges[name][-1])
    if n_rows == 0:
        raise no_rows()
    refuse_too_many_rows(n_rows)

    def sources(at: int) -> list[Any]:
        return [_overlaps(futures[name], edges[name], *edges["X"][at : at + 2]) for name in named]

    groups = group_by_thread(workers.client, futures["X"], np.flatnonzero(np.diff(edges["X"])))
    recipes = [[sources(at) for at in group] for group in groups]
    shards = workers.map(partial(_assemble, same_weight=sample_weight), recipes)
    return Table(Shards(workers, shards), n_rows)


def unsupported(what: str) -> ValueError:
    return ValueError(
        f"{what} is not supported with Dask collections. Do without it, or call .compute() on the "
        "rows and fit in memory."
    )


def count_rows(partition: Any) -> int:
    return partition.shape[0]  # a sparse matrix has no len


def by_rows(table: Any) -> Any:
    """The table with whole rows in each partition."""
    if _count_dimensions(table) != 2:
        raise ValueError(
            f"X must be a 2D array or a data frame, but is a Dask {type(table).__name__} of "
            f"{_count_dimensions(table)} dimension(s)."
        )
    return table.rechunk({1: -1}) if is_array(table) else table


def _count_dimensions(collection: Any) -> int:
    return collection.ndim if hasattr(type(collection), "ndim") else 0  # a Delayed has any name


def _as_collection(values: Any, what: str) -> Any:
    import dask.array

    if not is_dask(values):
        values = dask.array.from_array(as_array(values, what), -1, name=False)
    check_dimensions(values, what)
    if values.ndim == 2 and values.shape[1] != 1:
        raise unsupported(f"{what} with several {'outputs' if what == 'y' else 'columns'}")
    return values


def check_dimensions(values: Any, what: str) -> None:
    n_dimensions = _count_dimensions(values)
    if n_dimensions not in (1, 2):
        raise ValueError(f"{what} has {n_dimensions} dimensions. Give one entry for each row of X.")


def group_by_thread(
    client: Any, futures: list[Any], wanted: Iterable[int], most: float = math.inf
) -> list[list[int]]:
    """Deal each worker's partitions among its threads, with about `most` in a group at most."""
    holders, n_threads = client.who_has(futures), client.nthreads()
    held = defaultdict(list)
    for at in wanted:
        held[min(holders[futures[at].key], default="")].append(at)
    groups = []
    for worker, partitions in held.items():
        n = min(max(n_threads.get(worker, 1), math.ceil(len(partitions) / most)), len(partitions))
        groups += [partitions[thread::n] for thread in range(n)]
    return groups


def _overlaps(futures: list[Any], edges: np.ndarray, start: int, stop: int) -> list[list[Any]]:
    """The partitions that hold these rows, each with its slice of them."""
    first, last = edges.searchsorted(start, "right") - 1, edges.searchsorted(stop)
    return [
        [futures[at], slice(int(max(start - edges[at], 0)), int(stop - edges[at]))]
        for at in range(first, last)
        if edges[at] < edges[at + 1]
    ]


def _assemble(recipe: list[Any], same_weight: Any) -> list[Partition]:
    """`recipe` has the `_overlaps` of X, y and any weights, for each partition of a shard."""

    def joined(overlaps: list[Any]) -> Any:
        parts = [getattr(part, "iloc", part)[rows] for part, rows in overlaps]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return [
        Partition(joined(X), joined(y), joined(*weights) if weights else same_weight)
        for X, y, *weights in recipe
    ]
