"""An estimator's new rows, in memory or on Dask workers, to what their leaves answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cartcore.estimators import large
from cartcore.estimators.answers import Answers, Reader
from cartcore.estimators.fitted import FittedModel
from cartcore.inputs.features import encode_features, no_rows
from cartcore.inputs.frames import is_dask
from cartcore.inputs.weights import read_weights


def at_leaves(estimator: Any, fitted: FittedModel, read: Reader, X: Any) -> np.ndarray:
    """What `read` gives for each row's leaf. For a Dask collection, the result is lazy."""
    if type(X) is not np.ndarray and is_dask(X):
        return large.map_rows(_partition_reader(estimator, fitted, read), X, fitted.blank(read))
    return _read_leaves(fitted, read, type(estimator).__name__, estimator.n_jobs, X)


def at_labelled_leaves(
    estimator: Any, fitted: FittedModel, read: Reader, X: Any, y: Any, sample_weight: Any
) -> tuple[np.ndarray, Any, np.ndarray | None]:
    """`at_leaves` in memory, with the targets and the checked weights of the same rows."""
    if is_dask(X):
        reader = _partition_reader(estimator, fitted, read)
        results, y, sample_weight = large.map_labelled_rows(reader, X, y, sample_weight)
    else:
        results = at_leaves(estimator, fitted, read, X)
        large.check_paired(X, y=y, sample_weight=sample_weight)
    return results, y, read_weights(sample_weight, len(results))


def leaves_in_memory(estimator: Any, fitted: FittedModel, X: Any) -> np.ndarray:
    leaves = np.asarray(at_leaves(estimator, fitted, Answers.numbers, X))
    if not len(leaves):  # only once computed does a Dask collection show this
        raise no_rows()
    return leaves


def _partition_reader(
    estimator: Any, fitted: FittedModel, read: Reader
) -> Callable[[Any], np.ndarray]:
    """On one thread, since Dask has given each of its threads a partition."""
    fitted = replace(fitted, estimator=None, transformers=())  # the workers need neither
    return partial(_read_leaves, fitted, read, type(estimator).__name__, 1)


def _read_leaves(
    fitted: FittedModel, read: Reader, owner: str, n_jobs: int | None, X: Any
) -> np.ndarray:
    return fitted.read(read, encode_features(X, fitted.schema, owner), n_jobs)
