"""Cross-validation that also tells what each fold predicted, so that scoring needs no more fits."""

from typing import Any

import numpy as np

from cartcore.estimators.cross_validation import PrunedTreeCV
from cartcore.tree.path_scores import PathScores


class RecordingCV(PrunedTreeCV):
    """Keeps the folds' held-out rows."""

    def _add_folds(self, scores: PathScores, *arguments: Any) -> None:
        self.path_scores = scores
        super()._add_folds(scores, *arguments)

    @property
    def chosen(self) -> int:
        """The chosen tree's row of `cv_table_`."""
        return int(np.searchsorted(self.cv_table_["alpha"], self.alpha_))

    def to_save(self) -> PrunedTreeCV:
        """A plain PrunedTreeCV, since `save` takes no subclass."""
        plain = PrunedTreeCV(**self.get_params(deep=False))
        plain._state = self._state
        return plain
