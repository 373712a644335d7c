"""A sparse column's zeros, merged into a few rows that give each of its cuts the same gain."""

import numpy as np

from cartcore._core.parameters import GrowthParameters
from cartcore._data.rows import Data
from cartcore.tree._inner_nodes import LOSSES


class ZeroRows:
    """No cut parts the zeros. So rows with equal targets can be one row of their total weight.

    Where a side's mean gives its gain, all of them can be one row with their mean.
    """

    def __init__(self, data: Data, growth: GrowthParameters) -> None:
        self._data, self._min_rows = data, growth.min_samples_leaf
        self._weights = np.ones(len(data.y)) if data.weights is None else data.weights
        self._by_mean = not data.n_classes and growth.criterion in LOSSES
        with np.errstate(over="ignore", invalid="ignore"):  # then `merged` gives None
            # Centred targets lose no digits in their sums.
            self._y = data.y - data.y[0] if growth.criterion == "squared_error" else data.y
            if self._by_mean:
                self._targets, self._groups = self._y[:1], np.zeros(len(data.y), np.intp)
            else:
                self._targets, groups = np.unique(data.y, axis=0, return_inverse=True)
                self._groups = groups.ravel()
            self._totals = self._sums(slice(None))

    def merged(self, values: np.ndarray, rows: np.ndarray) -> Data | None:
        """The stored rows, and then the zeros. None if subtracting would not sum them precisely."""
        with np.errstate(over="ignore", invalid="ignore"):
            counts, weights, moments, sizes = map(np.subtract, self._totals, self._sums(rows))
        _, all_weights, _, all_sizes = self._totals
        is_left = counts > 0
        has_cancelled = (weights < all_weights / 16)[is_left].any()
        if has_cancelled or not (is_left.any() and (sizes >= all_sizes / 16).all()):
            return None
        weights = weights[is_left]
        targets = moments / weights[:, None] if self._by_mean else self._targets[is_left]
        # The zeros must still be rows enough for a leaf, if the stored rows are.
        n_rows = min(int(counts.sum()), self._min_rows, 1 + len(rows))
        copies = np.ones(len(weights), np.intp)
        copies[0] += max(0, n_rows - len(weights))
        return self._data._replace(
            X=[np.append(values, np.zeros(copies.sum()))],
            y=np.concatenate([self._y[rows], targets.repeat(copies, axis=0)]),
            weights=np.append(self._weights[rows], (weights / copies).repeat(copies)),
        )

    def _sums(self, rows: np.ndarray | slice) -> tuple[np.ndarray, ...]:
        """Per group, its rows and their weight. For a mean, the sums of w y and of w |y|."""
        groups, weights, n_groups = self._groups[rows], self._weights[rows], len(self._targets)
        weighted = weights[:, None] * self._y[rows] if self._by_mean else np.zeros((0, 1))
        counts, totals = (np.bincount(groups, each, n_groups) for each in (None, weights))
        return counts, totals, weighted.sum(axis=0), abs(weighted).sum(axis=0)
