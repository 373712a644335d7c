"""A model tree's linear equations: what the engine needs to fit them, and their predictions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cartcore._core.parameters import Terms
from cartcore._data.rows import Data, Features, column_of
from cartcore.tree._predictor import evaluate_rows
from cartcore.tree.nodes import Equations

MAX_TERMS = 50  # a cut costs the cube of this to score


def describe_terms(data: Data, features: np.ndarray, ridge: float, clip: bool) -> Terms:
    """The training means that stand in for NaN, and the ridge penalty of each coefficient.

    A node with squared error L adds ridge * L * (coefficient * std(x) / std(y))^2 per term, with
    deviations taken over all the training rows. So the penalty has no units, and spares exact fits.
    """
    described = [_mean_and_spread(column_of(data.X, j), data.weights) for j in features]
    fill, spread = np.array(described).reshape(-1, 2).T.copy()
    target_spread = _mean_and_spread(data.y[:, 0], data.weights)[1] or 1.0
    with np.errstate(over="ignore"):  # the engine caps each penalty
        ratios = spread / target_spread
        _check_in_range(ratios)  # or the slopes, which go as the reciprocals, would vanish
        penalties = np.sqrt(ridge) * ratios
    return Terms(np.ascontiguousarray(features, np.int32), fill, penalties, clip)


def _mean_and_spread(column: np.ndarray, weights: np.ndarray | None) -> tuple[float, float]:
    present = ~np.isnan(column) if weights is None else ~np.isnan(column) & (weights > 0)
    values = column[present].astype(np.float64, copy=False)
    if not len(values):
        return 0.0, 0.0
    unit = np.ldexp(0.5, np.frexp(np.abs(values).max())[1])  # keeps the squares in range
    shares = None if weights is None else weights[present] / weights[present].max()
    origin = values[0] / unit
    values = values / unit - origin
    mean = np.average(values, weights=shares)
    return (origin + mean) * unit, np.sqrt(np.average((values - mean) ** 2, weights=shares)) * unit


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
