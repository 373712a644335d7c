"""What predictions lose under the criterion, and how they may be stretched and linked.

Predictions before the link are called sums. They are (rows, columns), with a column for a number,
for each class, or for the second of two classes alone.
"""

from typing import NamedTuple

import numpy as np

from cartcore._data.rows import Data
from cartcore.pruning.losses import inverse_magnitude, row_losses
from cartcore.tree import Tree
from cartcore.tree.packing import Statistics
from cartcore.tuning.links import Calibration, Floor, Link

# An average of shrunk trees is timid. Numbers are scaled about their centre, and probabilities are
# raised to a power, which cannot take them below 0.
SCALES = (0.5, 0.8, 1.0, 1.02, 1.05, 1.1, 1.2, 1.35, 1.5)
POWERS = (0.6, 0.8, 1.0, 1.15, 1.3, 1.5, 1.75, 2.0, 2.5)


class Stretch(NamedTuple):
    scale: float = 1.0  # multiplies what a round adds to the sums
    power: float = 1.0  # of the link


def sums_of(tree: Tree | Statistics) -> np.ndarray:
    """(nodes, columns). A tree of residuals has an output for each column."""
    return _narrow(tree.value.reshape(len(tree.value), -1))


def _narrow(values: np.ndarray) -> np.ndarray:
    return values[..., 1:] if values.shape[-1] == 2 else values


class Judge:
    """What is common to numbers and classes."""

    stretches: tuple[Stretch, ...]  # of the first round
    residual_criterion = "squared_error"

    def __init__(self, data: Data, criterion: str, root: np.ndarray) -> None:
        """`root` is what a tree of one leaf predicts, with an item for each class."""
        self._y, self._criterion, self._root = data.y[:, 0], criterion, root
        self._present_y = self._y if data.weights is None else self._y[data.weights > 0]
        self.centre = _narrow(root)

    def link(self, power: float, floor: float = 0.0) -> Link:
        """No prediction falls below about `floor` times the centre."""
        raise NotImplementedError

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        """Each row's loss."""
        raise NotImplementedError

    def floor_losses(self, predicted: np.ndarray) -> np.ndarray:
        """Those by which the floor is chosen."""
        return self.losses(predicted)

    def residuals(self, predicted: np.ndarray) -> np.ndarray:
        """What the predictions miss, in the shape of sums."""
        return self._y[:, None] - predicted

    def predict(self, sums: np.ndarray, link: Link) -> np.ndarray:
        """With a column for every class. Columns stay in one piece, to be added up quickly."""
        means = np.array([1 - sums[:, 0], sums[:, 0]]).T if len(self._root) == 2 else sums
        return link(means) if link else means


class NumberJudge(Judge):
    stretches = tuple(Stretch(scale) for scale in SCALES)

    def __init__(self, data: Data, criterion: str, root: np.ndarray) -> None:
        super().__init__(data, criterion, root)
        self._unit = inverse_magnitude(self._present_y)
        self._needs_positive = np.isinf(row_losses(np.ones(1), np.zeros(1), criterion)).item()
        if not self._needs_positive:  # or else it could not take negative residuals
            self.residual_criterion = criterion

    def link(self, power: float, floor: float = 0.0) -> Link:
        if not self._needs_positive:
            return None
        centre, y = self._root.item(), self._present_y
        return Floor(max(floor * centre, y.min().item() or centre / (len(y) + 1)))

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        return row_losses(self._y, predicted[:, 0], self._criterion, self._unit)


class ClassJudge(Judge):
    """Judges probabilities: by the Brier score under Gini, whose loss that is, or else log-loss."""

    stretches = tuple(Stretch(power=power) for power in POWERS)

    def link(self, power: float, floor: float = 0.0) -> Link:
        least = 1 / (len(self._root) * (len(self._present_y) + 1))  # as if one more row were unsure
        shares = np.maximum(self._root, least)
        return Calibration(power, shares ** (1 - power), np.maximum(floor * shares, least))

    def losses(self, predicted: np.ndarray) -> np.ndarray:
        if self._criterion != "gini":
            return self.floor_losses(predicted)
        return (predicted**2).sum(axis=1) - 2 * self._of_own_class(predicted) + 1

    def floor_losses(self, predicted: np.ndarray) -> np.ndarray:
        """Log-loss, since the Brier score hardly tells one small probability from another."""
        return -np.log(self._of_own_class(predicted))

    def residuals(self, predicted: np.ndarray) -> np.ndarray:
        return _narrow((self._y[:, None] == np.arange(len(self._root))) - predicted)

    def _of_own_class(self, shares: np.ndarray) -> np.ndarray:
        return shares[np.arange(len(shares)), self._y]
