"""What a tree estimator does with rows that are on Dask workers, or in a large mapped file.

`cluster` is imported on first use, to keep `import cartcore` quick.
"""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data, columns_of
from cartcore._grow.builder import mapped_bytes
from cartcore.inputs.features import no_rows
from cartcore.inputs.parameters import resolve_max_features
from cartcore.tree import Tree
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes

if TYPE_CHECKING:
    from cartcore.estimators.base import BaseTree

MIN_BYTES_READ_IN_PASSES = 1 << 32  # a smaller mapped file is taken to stay in the page cache


def _option_needing_local_rows(model: "BaseTree", n_features: int) -> str | None:
    """The first setting that sums and open rows are not enough for, if any."""
    if model._has_equations:
        return type(model).__name__
    needs = {
        "criterion": model.criterion in ("poisson", "absolute_error"),
        "splitter": model.splitter == "random",
        "search": model.search == "sorted",
        "max_leaf_nodes": model.max_leaf_nodes is not None,
        "max_features": resolve_max_features(model.max_features, n_features) < n_features,
        "monotonic_cst": model.monotonic_cst is not None,
    }
    return next((f"{name}={getattr(model, name)!r}" for name in needs if needs[name]), None)


def is_read_in_passes(model: "BaseTree", data: Data) -> bool:
    return (
        mapped_bytes(data.X) >= MIN_BYTES_READ_IN_PASSES
        and data.y.shape[1] == 1
        and not _option_needing_local_rows(model, len(columns_of(data.X)))
    )


def grow_in_passes(model: "BaseTree", data: Data, limits: GrowthParameters) -> Tree:
    from cartcore.cluster import growth

    return growth.grow_in_passes(data, limits, model.n_jobs, bool(model.verbose))


def grow_on_workers(
    model: "BaseTree", X: Any, y: Any, sample_weight: Any
) -> tuple[Tree, Schema, Classes]:
    from cartcore.cluster import encoding, growth, loading, runners

    model._check_parameters()
    if option := _option_needing_local_rows(model, loading.by_rows(X).shape[1]):
        raise loading.unsupported(option)
    with runners.Workers() as workers:
        table = loading.load(workers, X, y, sample_weight)
        classifies = model._estimator_type == "classifier"
        schema, classes = encoding.learn(table, model.categorical_features, classifies)
        data = encoding.encode(table, schema, classes, model.class_weight, type(model).__name__)
        del table  # the workers need keep only the encoded rows
        return (
            growth.grow(data, model._growth_parameters(schema, data), bool(model.verbose)),
            schema,
            classes,
        )


@contextmanager
def held_out_on_workers(model: "BaseTree", X: Any, y: Any, sample_weight: Any) -> Iterator[Data]:
    from cartcore.cluster import encoding, loading, runners

    if model.n_outputs_ > 1:
        raise loading.unsupported("A model with several outputs")
    with runners.Workers() as workers:
        table = loading.load(workers, X, y, sample_weight)
        owner = type(model).__name__
        yield encoding.encode(table, model.schema_, model._classes, model.class_weight, owner)


def at_leaves_lazily(model: "BaseTree", X: Any, read: Callable[..., np.ndarray]) -> Any:
    from cartcore.cluster.predicting import map_rows

    model = copy.copy(model)
    model.n_jobs = 1  # Dask has given each of its threads a partition
    blank = read(np.empty(0, np.intp), None)
    return map_rows(lambda rows: model._at_leaves(rows, read), X, blank)


def computed(results: Any) -> np.ndarray:
    """One result per row, here. Only now does a Dask collection show whether it has any rows."""
    results = np.asarray(results)
    if not len(results):
        raise no_rows()
    return results
