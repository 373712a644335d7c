"""Choosing by out-of-bag loss, in a way that leaves an honest score.

A choice flatters the rows that it was made on. So the rows are dealt into folds, and each choice is
also made without each fold. The forest takes the choice of all the rows, but a row's out-of-bag
prediction takes the one that was made without it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from cartcore._data.rows import Data
from cartcore.inputs.weights import relative
from cartcore.tree.sampling import Sampling

N_FOLDS = 10
Option = TypeVar("Option")


@dataclass(frozen=True)
class Choice(Generic[Option]):
    best: Option
    without_fold: list[Option]
    folds: np.ndarray  # per row

    def crossed(self, outcome: Callable[[Option], np.ndarray]) -> np.ndarray:
        """Each row of `outcome(option)`, for the option that was chosen without that row."""
        crossed = outcome(self.best).copy("K")
        for fold, option in enumerate(self.without_fold):
            if option != self.best:
                crossed[self.folds == fold] = outcome(option)[self.folds == fold]
        return crossed


class Chooser:
    def __init__(self, data: Data, sampling: Sampling, seed: int) -> None:
        self._folds = sampling.deal(N_FOLDS, np.random.default_rng(seed))
        self._weights = relative(data.weights)

    def choose(
        self, options: Sequence[Option], row_losses: Callable[[Option], np.ndarray]
    ) -> Choice[Option]:
        """The first of the options whose weighted loss is least."""
        by_fold = np.array([self._total(row_losses(option)) for option in options])
        others = (np.delete(by_fold, fold, axis=1).sum(axis=1) for fold in range(N_FOLDS))
        best = options[by_fold.sum(axis=1).argmin()]
        return Choice(best, [options[losses.argmin()] for losses in others], self._folds)

    def _total(self, losses: np.ndarray) -> np.ndarray:
        if self._weights is not None:  # a row of weight 0 may have no finite loss
            losses = np.where(self._weights > 0, losses, 0) * self._weights
        return np.bincount(self._folds, losses, N_FOLDS)
