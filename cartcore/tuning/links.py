"""The last step of a tuned forest, from the plain mean of its trees to its prediction.

The trees are scaled, and some of them fit residuals, so their mean can be any number. A link brings
it back into the range that the criterion allows. It never reverses the order of two predictions.
"""

from typing import NamedTuple, TypeAlias

import numpy as np


class Floor(NamedTuple):
    """Keeps a rate or an amount positive: max(mean, least)."""

    least: float

    def __call__(self, means: np.ndarray) -> np.ndarray:
        return np.maximum(means, self.least)


class Calibration(NamedTuple):
    """Gives probabilities that are neither 0 nor 1. The classes are on the last axis.

    shares = normalised(factors * max(means, 0) ** power)
    probabilities = normalised(max(shares, floors))
    """

    power: float  # 1 / temperature
    factors: np.ndarray  # per class. They keep the classes' overall shares as they are
    floors: np.ndarray  # per class

    def __call__(self, means: np.ndarray) -> np.ndarray:
        shares = _normalised(self.factors * np.maximum(means, 0) ** self.power)
        return _normalised(np.maximum(shares, self.floors))


Link: TypeAlias = Floor | Calibration | None  # None leaves the mean as it is


def _normalised(amounts: np.ndarray) -> np.ndarray:
    return amounts / amounts.sum(axis=-1, keepdims=True)
