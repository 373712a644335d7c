"""A forest's predictions for its own training rows, each by the trees that did not draw it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cartcore._core.threads import over_row_blocks
from cartcore._data.rows import Data
from cartcore.estimators.fitted_forest import FittedForest, OutOfBag
from cartcore.estimators.fitted_tree import Answers
from cartcore.estimators.regressor import mean_r_squared
from cartcore.inputs.notices import warn

DRAWS_PER_BLOCK = 1 << 20  # a few milliseconds


def score_out_of_bag(
    fitted: FittedForest, data: Data, metric: Callable[[Any, Any], float] | None, n_jobs: int | None
) -> OutOfBag:
    """The score leaves out rows of weight zero, and rows that every tree drew."""
    values = fitted.forest.average(data.X, n_jobs, _in_bag(fitted, len(data.y), n_jobs))
    is_scored = ~np.isnan(values[:, 0, 0])
    if n_missed := len(values) - np.count_nonzero(is_scored):
        warn(
            f"Some inputs do not have OOB scores: every tree drew {n_missed:,} of the rows. Their "
            "predictions are NaN, and oob_score_ leaves them out. Use more trees."
        )
    if data.weights is not None:
        is_scored &= data.weights > 0
    if not is_scored.any():
        return OutOfBag(np.nan, values)
    return OutOfBag(_score(fitted, data.y[is_scored], values[is_scored], metric), values)


def _in_bag(fitted: FittedForest, n_rows: int, n_jobs: int | None) -> np.ndarray:
    origins = list(fitted.origins())
    in_bag = np.empty((len(origins), (n_rows + 7) // 8), np.uint8)

    def draw_again(start: int, stop: int) -> None:
        for at, (batch, seed) in enumerate(origins[start:stop], start):
            in_bag[at] = batch.sampling.in_bag(seed)

    over_row_blocks(draw_again, len(origins), n_jobs, block_rows=1 + DRAWS_PER_BLOCK // n_rows)
    return in_bag


def _score(
    fitted: FittedForest,
    y: np.ndarray,
    values: np.ndarray,
    metric: Callable[[Any, Any], float] | None,
) -> float:
    """As in scikit-learn, a metric gets the classes as their positions in `classes_`."""
    predicted = fitted.answer(Answers.class_codes, values) if fitted.classes else values[:, :, 0]
    if metric is not None:
        return float(metric(y[:, 0], predicted[:, 0]) if y.shape[1] == 1 else metric(y, predicted))
    if fitted.classes:
        return float((predicted == y).all(axis=1).mean())
    return mean_r_squared(y, predicted, None)
