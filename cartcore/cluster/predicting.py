"""A function of rows, applied to each partition of a Dask collection."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cartcore.cluster.loading import by_rows, count_rows
from cartcore.cluster.pairing import is_array, joined, pair
from cartcore.inputs.features import no_rows


def map_rows(function: Callable[[Any], np.ndarray], X: Any, blank: np.ndarray) -> Any:
    """A Dask array of the function's results. `blank` is what it would give for no rows."""
    import cloudpickle
    import dask.array

    X = by_rows(X)
    if is_array(X):
        partitions, lengths = X.to_delayed().ravel(), X.chunks[0]
    else:
        partitions = X.to_delayed()
        lengths = [np.nan] * len(partitions)
    # Pickled now, so that refitting the model later does not change the result.
    frozen = dask.delayed(pickle.loads)(cloudpickle.dumps(function))
    call = dask.delayed(_call_unless_empty)
    blocks = [
        dask.array.from_delayed(call(frozen, rows, blank), (n, *blank.shape[1:]), meta=blank)
        for rows, n in zip(partitions, lengths, strict=True)
    ]
    return dask.array.concatenate(blocks)


def map_labelled_rows(
    function: Callable[[Any], np.ndarray], X: Any, y: Any, sample_weight: Any
) -> tuple[np.ndarray, Any, Any]:
    """The function's results, y and the weights: computed in one run, and brought here."""
    from dask.base import get_scheduler

    named = {"X": by_rows(X), "y": y, "sample_weight": sample_weight}
    graph, keys = pair(named).mapped("X", partial(_call_unless_empty, function, blank=None))
    run = get_scheduler(collections=[X])
    parts = dict(zip(keys, run(graph, list(keys.values())), strict=True))
    results = [part for part in parts["X"] if part is not None]
    if not results:
        raise no_rows()
    y, sample_weight = (joined(named[name], parts.get(name)) for name in ("y", "sample_weight"))
    return np.concatenate(results), y, sample_weight


def _call_unless_empty(function: Callable[[Any], Any], rows: Any, blank: Any) -> Any:
    return function(rows) if count_rows(rows) else blank
