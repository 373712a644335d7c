"""The forest that predicts quantiles."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cartcore._data.rows import Features
from cartcore.estimators.answers import Answers, Reader
from cartcore.estimators.base import BaseTree, FitInputs
from cartcore.estimators.fitted_forest import FittedForest, unpack_forest
from cartcore.estimators.forests import RandomForestRegressor
from cartcore.estimators.leaf_targets import LeafTargets
from cartcore.estimators.routing import at_leaves
from cartcore.inputs.parameters import REQUIREMENTS, is_list, is_number, or_none, resolve_rows
from cartcore.inputs.targets import require_one_output
from cartcore.tree.state import State, require

LEAST_LEAF = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedQuantileForest(FittedForest):
    targets: LeafTargets
    levels: np.ndarray | None = None  # if set, rows are answered by these quantiles, not the mean

    def read(self, read: Reader, X: Features, n_jobs: int | None) -> np.ndarray:
        if self.levels is None:
            return super().read(read, X, n_jobs)
        return self.targets.quantiles(self.forest, X, self.levels, n_jobs)

    def blank(self, read: Reader) -> np.ndarray:
        return super().blank(read) if self.levels is None else np.empty((0, len(self.levels)))

    def pack(self) -> State:
        return super().pack() | {"leaf_targets": self.targets.pack()}


@dataclass(kw_only=True, eq=False, repr=False)
class QuantileForestRegressor(RandomForestRegressor):
    """A random forest that keeps the targets in its leaves, and so gives quantiles and intervals.

    `predict` gives the mean, and y has one column. docs/forests.md has examples. Other parameters
    are as in `RandomForestRegressor`.

    Args:
        min_samples_leaf: As for a tree. None is a quarter of the cube root of the rows, and at
            least 2. Smaller leaves give intervals that hold too few new rows.
    """

    max_features: int | float | str | None = 0.7
    min_samples_leaf: Any = None

    _requirements = RandomForestRegressor._requirements | {
        "min_samples_leaf": or_none(REQUIREMENTS["min_samples_leaf"])
    }

    def predict_quantiles(self, X: Any, quantiles: Any) -> np.ndarray:
        """(rows, quantiles): of the training targets that share a leaf with each row.

        Each tree counts alike, and within a leaf each target by its weight. A quantile is always
        one of the targets. Other parameters are as in `predict`.

        Args:
            quantiles: A number from 0 to 1, or a list of them. [0.05, 0.95] is a 90% interval.
        """
        levels = list(quantiles) if is_list(quantiles) else [quantiles]
        if not (levels and all(is_number(level, 0, 1) for level in levels)):
            raise ValueError(
                "quantiles must be one or more numbers from 0 to 1, such as [0.05, 0.95]. "
                f"Got {quantiles!r} instead."
            )
        fitted: Any = self._fitted()
        fitted = replace(fitted, levels=np.array(levels, float))
        return at_leaves(self, fitted, Answers.predictions, X)

    def _pose(
        self, template: BaseTree, earlier: FittedForest | None, X: Any, y: Any, sample_weight: Any
    ) -> FitInputs:
        inputs = super()._pose(template, earlier, X, y, sample_weight)
        require_one_output(y, inputs.data.y, type(self).__name__)
        if self.min_samples_leaf is not None:
            return inputs
        n_rows = resolve_rows(1.0, inputs.data, 1)
        template.min_samples_leaf = least = max(LEAST_LEAF, round(n_rows ** (1 / 3) / 4))
        return inputs._replace(growth=inputs.growth._replace(min_samples_leaf=least))

    def _tree_params(self) -> dict[str, Any]:
        return super()._tree_params() | {"min_samples_leaf": self.min_samples_leaf or LEAST_LEAF}

    def _add_trees(
        self, template: BaseTree, earlier: FittedForest | None, inputs: FitInputs
    ) -> FittedForest:
        """After a warm start, the earlier trees hold the new targets too, in place of their own."""
        fitted = super()._add_trees(template, earlier, inputs)
        targets = LeafTargets.of(fitted.forest, inputs.data, self.n_jobs)
        return FittedQuantileForest(**fitted.__getstate__(), targets=targets)

    def _restore(self, saved: State) -> None:
        fitted = unpack_forest(saved, self._tree_kind)
        require(fitted.n_outputs == 1, "n_outputs")
        targets = LeafTargets.unpack(saved["leaf_targets"], fitted.forest)
        self._state = FittedQuantileForest(**fitted.__getstate__(), targets=targets)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
