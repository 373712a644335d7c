"""Dask collections to shards of `Data`, each partition checked and encoded where it lies."""

from collections import defaultdict
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from cartcore.cluster.rows import with_remote_rows
from cartcore.cluster.shards import Shards
from cartcore.inputs.arrays import as_array
from cartcore.inputs.features import encode_features, refuse_too_many_rows
from cartcore.inputs.frames import is_dask
from cartcore.inputs.partitions import learn_partition, merge_schemas
from cartcore.inputs.targets import encode_labels, learn_labels, read_numbers, unequal_lengths
from cartcore.inputs.weights import (
    WEIGHED,
    apply_class_factors,
    class_factors,
    no_weight,
    weight_numbers,
)
from cartcore.problem import Data
from cartcore.schema import Schema

Classes = tuple[np.ndarray, ...]


class Partition(NamedTuple):
    """Some rows, as the caller holds them."""

    X: Any
    y: Any
    sample_weight: Any


class Encoding(NamedTuple):
    schema: Schema
    classes: Classes
    factors: list[np.ndarray] | None  # of class_weight
    owner: str


class Table:
    """X, y and sample_weight on the current client, cut at the same rows."""

    def __init__(self, X: Any, y: Any, sample_weight: Any) -> None:
        client = _current_client()
        if y is None:
            read_numbers(y, 0)  # raises what a fit in memory does
        named = {"X": by_rows(X), "y": _as_collection(y, "y")}
        if not (sample_weight is None or isinstance(sample_weight, Real)):
            named["sample_weight"] = _as_collection(sample_weight, "sample_weight")
        # Persisted together, they share the work that they have in common, and so its row order.
        futures = dict(zip(named, map(_futures_of, client.persist([*named.values()])), strict=True))
        lengths = client.gather({k: client.map(len, v, pure=False) for k, v in futures.items()})
        edges = {name: np.cumsum([0, *counts]) for name, counts in lengths.items()}
        self.n_rows = int(edges["X"][-1])
        for name, cuts in edges.items():
            if cuts[-1] != self.n_rows:
                raise unequal_lengths(name, self.n_rows, cuts[-1])
        if self.n_rows == 0:
            raise ValueError("X is empty: it has 0 sample(s), while a minimum of 1 is required.")
        refuse_too_many_rows(self.n_rows)

        shards, for_all = [], None if "sample_weight" in named else sample_weight
        for group in _group_by_thread(client, futures["X"], np.flatnonzero(lengths["X"])):
            spans = [edges["X"][at : at + 2] for at in group]
            runs = [[_overlaps(futures[k], edges[k], *span) for k in named] for span in spans]
            shards.append(client.submit(_assemble, runs, for_all, pure=False))
        self._shards = Shards(client, shards)

    def learn(
        self, categorical_features: Any, classifies: bool, class_weight: Any, owner: str
    ) -> tuple[Data, Schema, Classes]:
        """Training rows."""
        found = self._shards.on_each_partition(
            _survey, categorical_features, classifies, class_weight
        )
        schemas, censuses = zip(*found, strict=True)
        schema = merge_schemas(schemas)
        classes: Classes = ()
        if classifies:
            labels = np.concatenate([labels for labels, _, _ in censuses])
            classes = learn_labels(labels, len(labels))[1]
        factors = _factors(class_weight, censuses, classes)
        return self._encode(Encoding(schema, classes, factors, owner)), schema, classes

    def encode(self, schema: Schema, classes: Classes, class_weight: Any, owner: str) -> Data:
        """Held-out rows."""
        censuses = class_weight and self._shards.on_each_partition(_take_census, class_weight)
        factors = _factors(class_weight, censuses, classes) if class_weight else None
        return self._encode(Encoding(schema, classes, factors, owner))

    def _encode(self, encoding: Encoding) -> Data:
        data = with_remote_rows(self._shards.transformed(_encode, encoding), self.n_rows)
        if data.remote.n_rows == 0:
            raise no_weight(WEIGHED if encoding.factors else "sample_weight")
        return data


def unsupported(what: str) -> ValueError:
    return ValueError(
        f"{what} is not supported with Dask collections. Do without it, or call .compute() on the "
        "rows and fit in memory."
    )


def by_rows(table: Any) -> Any:
    """The table with whole rows in each partition."""
    if table.ndim != 2:
        raise ValueError(
            f"X must be a 2D array or a data frame, but has {table.ndim} dimension(s)."
        )
    return table.rechunk({1: -1}) if hasattr(table, "chunks") else table


def _current_client() -> Any:
    try:
        from distributed import get_client
    except ImportError as error:
        raise ImportError('Dask collections need the dask extra: pip install ".[dask]"') from error
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "X is a Dask collection, but there is no dask.distributed client. "
            "Start one with Client(), or call .compute() on the rows and fit in memory."
        ) from None


def _as_collection(values: Any, what: str) -> Any:
    import dask.array

    if is_dask(values):
        collection = values
    else:
        collection = dask.array.from_array(as_array(values, what), -1, name=False)
    if collection.ndim != 1 and collection.shape[1:] != (1,):
        raise unsupported(f"{what} with several outputs, or anything but one entry per row,")
    return collection


def _futures_of(persisted: Any) -> list[Any]:
    """In the order of the rows."""
    from distributed import futures_of

    def index(future: Any) -> int:
        return future.key[1]

    return sorted(futures_of(persisted), key=index)


def _group_by_thread(client: Any, futures: list[Any], wanted: np.ndarray) -> list[list[int]]:
    """Deal each worker's partitions among its threads."""
    holders, n_threads = client.who_has(futures), client.nthreads()
    held = defaultdict(list)
    for at in wanted:
        held[min(holders[futures[at].key], default="")].append(at)
    groups = []
    for worker, partitions in held.items():
        n = min(n_threads.get(worker, 1), len(partitions))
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


def _assemble(runs: list[Any], sample_weight: Any) -> list[Partition]:
    def joined(pieces: list[Any]) -> Any:
        parts = [getattr(part, "iloc", part)[rows] for part, rows in pieces]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    return [
        Partition(joined(X), joined(y), joined(*weights) if weights else sample_weight)
        for X, y, *weights in runs
    ]


def _survey(
    rows: Partition, categorical_features: Any, classifies: bool, class_weight: Any
) -> tuple[Schema, Any]:
    census = _take_census(rows, class_weight) if classifies else None
    return learn_partition(rows.X, categorical_features), census


def _take_census(rows: Partition, class_weight: Any) -> tuple[np.ndarray, np.ndarray, float]:
    """The labels that occur; and if classes are weighed, their total weights in a unit."""
    codes, (labels,) = learn_labels(rows.y, len(rows.X))
    if class_weight is None:
        return labels, np.ones(len(labels)), 1.0
    given = 1.0 if rows.sample_weight is None else rows.sample_weight
    weights, _, unit = weight_numbers(given, len(codes))
    return labels, np.bincount(codes[:, 0], weights / (unit or 1)), unit


def _factors(class_weight: Any, censuses: Any, classes: Classes) -> list[np.ndarray] | None:
    """Each partition's class counts as one row of its total weight."""
    if class_weight is None:
        return None
    labels, totals, units = zip(*censuses, strict=True)
    if max(units) == 0:
        raise no_weight("sample_weight")
    weights = np.concatenate([t * (u / max(units)) for t, u in zip(totals, units, strict=True)])
    codes = encode_labels(np.concatenate(labels), len(weights), classes)
    return class_factors(class_weight, codes, classes, weights)


def _encode(rows: Partition, encoding: Encoding) -> Data:
    schema, classes, factors, owner = encoding
    n_rows = len(rows.X)
    y = encode_labels(rows.y, n_rows, classes) if classes else read_numbers(rows.y, n_rows)
    weights = None if rows.sample_weight is None else weight_numbers(rows.sample_weight, n_rows)[0]
    if factors is not None:
        weights = weight_numbers(apply_class_factors(factors, y, weights), n_rows, WEIGHED)[0]
    X = encode_features(rows.X, schema, owner)
    return Data(X, y, weights, tuple(map(len, classes)), schema.n_levels)
