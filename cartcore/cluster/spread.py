"""A forest's Dask collections: X stays on the workers, and what has an item per row comes here."""

import math
from functools import partial
from typing import Any

import numpy as np

from cartcore._data.rows import Data, as_dense
from cartcore.cluster import loading
from cartcore.cluster.blocks import Blocks
from cartcore.cluster.pairing import is_array, joined, pair
from cartcore.cluster.room import Room
from cartcore.cluster.runners import Workers
from cartcore.inputs.features import encode_features, no_rows, refuse_too_many_rows, relearn_levels
from cartcore.inputs.frames import is_dask
from cartcore.inputs.partitions import Survey, merge_surveys, survey_partition
from cartcore.tree.schema import Schema


def known_rows(X: Any) -> int | None:
    """The number of rows, if X tells its size without being computed."""
    X = loading.by_rows(X)
    return X.shape[0] if is_array(X) and not math.isnan(X.size) and X.size else None


def check_room(workers: Workers, X: Any, n_draws: int) -> None:
    """For an X of known size, before any of it is computed."""
    Room.of(workers.describe()).check(len(X), X.nbytes / len(X), n_draws)


def load(workers: Workers, X: Any, columns: dict[str, Any]) -> tuple["SpreadTable", list[Any]]:
    """X on the workers, and each of the columns in memory, all from one run of their graph."""
    for name, values in columns.items():
        if is_dask(values):
            loading.check_dimensions(values, name)
    graph, keys = pair({"X": loading.by_rows(X), **columns})
    futures = dict(zip(keys, workers.persist(graph, list(keys.values())), strict=True))
    table = SpreadTable(workers, futures.pop("X"))
    parts = dict(zip(futures, workers.gather(list(futures.values())), strict=True))
    return table, [joined(values, parts.get(name)) for name, values in columns.items()]


class SpreadTable:
    """The partitions of X that have rows, as the caller holds them."""

    def __init__(self, workers: Workers, partitions: list[Any]) -> None:
        lengths = workers.gather(workers.map(loading.count_rows, partitions))
        self.n_rows = sum(lengths)
        if self.n_rows == 0:
            raise no_rows()
        refuse_too_many_rows(self.n_rows)
        self._workers = workers
        self._partitions = [part for part, n in zip(partitions, lengths, strict=True) if n]

    def learn(self, categorical_features: Any) -> Schema:
        return self._merge(partial(survey_partition, categorical_features=categorical_features))

    def relearn(self, schema: Schema, owner: str) -> Schema:
        """As `relearn_levels` does in memory."""
        if not schema.omitted_columns:
            return schema
        return self._merge(partial(_survey_again, schema=schema, owner=owner))

    def encode(self, schema: Schema, owner: str) -> Blocks:
        """This lets go of the partitions, so that Dask can free each once it is encoded."""
        encoded = self._workers.map(partial(_encode, schema=schema, owner=owner), self._partitions)
        self._partitions.clear()
        return Blocks(self._workers, encoded)

    def _merge(self, survey: Any) -> Schema:
        return merge_surveys(self._workers.gather(self._workers.map(survey, self._partitions)))


def _survey_again(X: Any, schema: Schema, owner: str) -> Survey:
    return Survey(relearn_levels(X, schema, owner), frozenset())


def _encode(X: Any, schema: Schema, owner: str) -> Data:
    no_targets = np.empty((loading.count_rows(X), 0))
    return Data(as_dense(encode_features(X, schema, owner)), no_targets, n_levels=schema.n_levels)
