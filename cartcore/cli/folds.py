"""Cross-validation that also tells what each fold predicted, so that scoring needs no more fits."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from cartcore.estimators.cross_validation import PrunedTreeCV
from cartcore.tree.path_scores import PathScores


class RecordingCV(PrunedTreeCV):
    """Keeps the folds' held-out rows, which a model that is to be saved must not."""

    def _add_folds(self, scores: PathScores, *arguments: Any) -> None:
        self._scores = scores
        super()._add_folds(scores, *arguments)

    @property
    def chosen(self) -> int:
        """The chosen tree's row of `cv_table_`."""
        return int(np.searchsorted(self.cv_table_["alpha"], self.alpha_))

    def held_out_shares(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Per fold: its rows, and their probabilities under its tree at the chosen alpha."""
        for held_out, ranges, _ in self._scores._folds:
            leaves = (ranges[:, 0] <= self.chosen) & (self.chosen < ranges[:, 1])
            shares = held_out.models.shrunk(self.shrinkage_).value[leaves, 0]
            yield held_out.rows, shares.repeat(held_out.counts[leaves], axis=0)

    def to_save(self) -> PrunedTreeCV:
        """Without the unpruned tree too, which would carry single training rows into the file."""
        plain = PrunedTreeCV(**self.get_params(deep=False))
        plain._state = self._state._replace(full_estimator_=None)
        return plain
