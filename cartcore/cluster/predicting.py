"""A function of rows, applied lazily to each partition of a Dask collection."""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from cartcore.cluster.loading import by_rows, count_rows, is_array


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


def _call_unless_empty(function: Callable[[Any], Any], rows: Any, blank: np.ndarray) -> Any:
    return function(rows) if count_rows(rows) else blank
