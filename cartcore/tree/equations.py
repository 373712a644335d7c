"""A model tree's linear equations: what the engine needs to fit them, and their predictions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cartcore._core.parameters import Terms
from cartcore._data.rows import Data, Features, column_of
from cartcore.tree._prediction import evaluate_rows
from cartcore.tree.nodes import Equations

MAX_TERMS = 50  # a cut costs the cube of this to score


def describe_terms(data: Data, features: np.ndarray, ridge: float, clip: bool) -> Terms:
    columns = [column_of(data.X, j) for j in features]
    fill, size = (
        np.array([_fill_and_size(x, data.weights) for x in columns]).reshape(-1, 2).T.copy()
    )
    with np.errstate(over="ignore"):  # a slope goes as the reciprocal, and must not vanish
        _check_in_range(size / (_fill_and_size(data.y[:, 0], data.weights)[1] or 1.0))
    return Terms(np.ascontiguousarray(features, np.int32), columns, fill, ridge, clip)


def _fill_and_size(column: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    """The number that stands in for NaN, and the size of the largest value.

    That number is the mean; or the median, if wild values drag the mean past nearly all the rest.
    """
    present = ~np.isnan(column) if weights is None else ~np.isnan(column) & (weights > 0)
    values = column[present].astype(np.float64, copy=False)
    if not len(values):
        return 0.0, 0.0
    size = np.abs(values).max()
    unit = np.ldexp(0.5, np.frexp(size)[1])  # keeps the sum in range
    shares = None if weights is None else weights[present] / weights[present].max()
    origin = values[0] / unit
    mean = (origin + np.average(values / unit - origin, weights=shares)) * unit
    if (
        0
        < min(np.average(beyond, weights=shares) for beyond in (values > mean, values < mean))
        < 0.05
    ):
        low, middle, high = np.quantile(
            values, [0.05, 0.5, 0.95], method="inverted_cdf", weights=shares
        )
        if abs(mean / 2 - middle / 2) > high / 2 - low / 2:
            return middle, size
    return mean, size


def from_records(terms: Terms, values: np.ndarray) -> Equations:
    """From the engine's values per node: mean, least y, greatest y, intercept, coefficients."""
    _check_in_range(values)
    low, high, intercept = values[:, 1:4].T.copy()
    if not terms.clip:
        low[:], high[:] = -np.inf, np.inf
    return Equations(terms.features, terms.fill, values[:, 4:].copy(), intercept, low, high)


def _check_in_range(numbers: np.ndarray) -> None:
    if not np.isfinite(numbers).all():
        raise ValueError(
            "The equations' coefficients would leave the range of float64. "
            "Rescale y or the columns of X, so that their units are less far apart."
        )


def map_nodes(equations: Equations, change: Callable[[np.ndarray], np.ndarray]) -> Equations:
    """The equations, with each array that has an item per node changed alike."""
    per_node = "coef", "intercept", "low", "high"
    return replace(equations, **{name: change(getattr(equations, name)) for name in per_node})


def evaluate(equations: Equations, X: Features, nodes: np.ndarray) -> np.ndarray:
    """The prediction for row i by the equation of nodes[i]."""
    predictions = np.empty(len(nodes))
    evaluate_rows(equations, X, np.ascontiguousarray(nodes, np.intp), predictions)
    return predictions
