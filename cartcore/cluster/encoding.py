"""A loaded table to `Data`: each partition is checked and encoded where it lies, and all alike."""

from typing import Any, NamedTuple

import numpy as np

from cartcore._data.rows import Data, as_dense
from cartcore.cluster.loading import Partition, Table, count_rows
from cartcore.cluster.rows import with_remote_rows
from cartcore.inputs.features import encode_features
from cartcore.inputs.partitions import Survey, exact_numbers, merge_surveys, survey_partition
from cartcore.inputs.targets import encode_labels, learn_labels
from cartcore.inputs.weights import (
    WEIGHED,
    apply_class_factors,
    class_factors,
    no_weight,
    weight_numbers,
)
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes


def learn(table: Table, categorical_features: Any, classifies: bool) -> tuple[Schema, Classes]:
    """The columns and the classes of all the partitions together."""
    found = table.shards.on_each_partition(_survey, categorical_features, classifies)
    surveys, labels = zip(*found, strict=True)
    schema = merge_surveys(surveys)
    if not classifies:
        return schema, ()
    all_labels = np.concatenate(labels)
    return schema, learn_labels(all_labels, len(all_labels))[1]


def _survey(rows: Partition, categorical_features: Any, classifies: bool) -> tuple[Survey, Any]:
    labels = learn_labels(rows.y, count_rows(rows.X))[1][0] if classifies else None
    return survey_partition(rows.X, categorical_features), labels


def encode(table: Table, schema: Schema, classes: Classes, class_weight: Any, owner: str) -> Data:
    """A sample of the encoded rows, whose `remote` reaches them all."""
    factors = None if class_weight is None else _class_factors(table, classes, class_weight)
    shards = table.shards.transformed(_encode, schema, classes, factors, owner)
    data = with_remote_rows(shards, table.n_rows)
    if data.remote.n_rows == 0:
        raise no_weight(WEIGHED if factors else "sample_weight")
    return data


def _encode(
    rows: Partition, schema: Schema, classes: Classes, factors: list[np.ndarray] | None, owner: str
) -> Data:
    n_rows = count_rows(rows.X)
    y = encode_labels(rows.y, n_rows, classes) if classes else exact_numbers(rows.y, n_rows)
    weights = None if rows.sample_weight is None else weight_numbers(rows.sample_weight, n_rows)[0]
    if factors is not None:
        weights = weight_numbers(apply_class_factors(factors, y, weights), n_rows, WEIGHED)[0]
    X = as_dense(encode_features(rows.X, schema, owner))
    return Data(X, y, weights, tuple(map(len, classes)), schema.n_levels)


class _Census(NamedTuple):
    """The labels of a partition, and the total weight of each."""

    labels: np.ndarray
    totals: np.ndarray
    unit: float  # of the totals: the greatest weight, so that no sum overflows


def _take_census(rows: Partition) -> _Census:
    codes, (labels,) = learn_labels(rows.y, count_rows(rows.X))
    given = 1.0 if rows.sample_weight is None else rows.sample_weight
    weights, _, unit = weight_numbers(given, len(codes))
    return _Census(labels, np.bincount(codes[:, 0], weights / (unit or 1)), unit)


def _class_factors(table: Table, classes: Classes, class_weight: Any) -> list[np.ndarray]:
    """Each partition's class counts as one row of its total weight."""
    censuses: list[_Census] = table.shards.on_each_partition(_take_census)
    unit = max(census.unit for census in censuses)
    if unit == 0:
        raise no_weight("sample_weight")
    weights = np.concatenate([census.totals * (census.unit / unit) for census in censuses])
    labels = np.concatenate([census.labels for census in censuses])
    return class_factors(
        class_weight, encode_labels(labels, len(labels), classes), classes, weights
    )
