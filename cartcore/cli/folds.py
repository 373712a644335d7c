"""Cross-validation that also tells what each fold predicted, so that scoring needs no more fits."""

from typing import Any

import numpy as np

from cartcore.estimators.cross_validation import PrunedTreeCV
from cartcore.tree.path_scores import PathScores


class RecordingCV(PrunedTreeCV):
    """Keeps the folds' held-out rows, which a model that is to be saved must not."""

    def _add_folds(self, scores: PathScores, *arguments: Any) -> None:
        self.path_scores = scores
        super()._add_folds(scores, *arguments)

    @property
    def chosen(self) -> int:
        """The chosen tree's row of `cv_table_`."""
        return int(np.searchsorted(self.cv_table_["alpha"], self.alpha_))

    def to_save(self) -> PrunedTreeCV:
        """Without the unpruned tree too, which would carry single training rows into the file."""
        plain = PrunedTreeCV(**self.get_params(deep=False))
        plain._state = self._state._replace(full_estimator_=None)
        return plain
