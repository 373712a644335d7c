"""What every forest shares: its trees, the rows that they drew, and their out-of-bag score."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from cartcore.estimators import large
from cartcore.estimators.base import BaseTree, FitInputs
from cartcore.estimators.fitted_forest import (
    MAX_DRAWS,
    FittedForest,
    OutOfBag,
    unpack_forest,
)
from cartcore.estimators.forest_inputs import pose
from cartcore.estimators.model import Model
from cartcore.estimators.paths import forest_path_matrix
from cartcore.estimators.routing import leaves_in_memory
from cartcore.inputs.frames import is_dask
from cartcore.inputs.notices import warn
from cartcore.inputs.parameters import draw_seed, is_integer
from cartcore.tree.state import State, not_in_file

FEW_DRAWS = 10
_NOT_PASSED_ON = {"random_state", "class_weight", "verbose"}  # to the trees in estimators_


@dataclass(kw_only=True, eq=False, repr=False)
class BaseForest(Model):
    """Fitted state is one FittedForest, from which every attribute that ends in "_" derives."""

    n_estimators: int = field(default=100, kw_only=False)
    max_samples: int | float | None = None
    monotonic_cst: Any = None

    _tree_kind: ClassVar[type[BaseTree]]

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """A SciPy CSR matrix with 1 at each node that a row passes, and where each tree starts.

        The columns from starts[i] up to starts[i + 1] are the nodes of tree i. Parameters are as in
        `predict`.
        """
        fitted = self._fitted()
        return forest_path_matrix(fitted.forest.trees, leaves_in_memory(self, fitted, X))

    @property
    def estimators_(self) -> tuple[Any, ...]:
        """The trees, as fitted estimators. `len(forest)` and `forest[i]` read them too.

        Refitting one does not change the forest.
        """
        return self._fitted().estimators

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The numbers of the rows that each tree drew."""
        fitted = self._fitted()
        if any(batch.sampling.lacks_weights for batch in fitted.batches):
            raise not_in_file("estimators_samples_ under weights or groups")
        return [batch.sampling.rows(seed) for batch, seed in fitted.origins()]

    @property
    def estimator_(self) -> Any:
        """An unfitted tree with the parameters that the forest passes on."""
        return self._tree_kind(**self._tree_params())

    estimator = estimator_  # scikit-learn has both names

    @property
    def feature_importances_(self) -> np.ndarray:
        """The mean of the trees' own importances, scaled to add up to 1."""
        return self._fitted().forest.feature_importances()

    @property
    def oob_score_(self) -> float:
        """The score of the training rows, each predicted by the trees that did not draw it.

        Each row counts once, except those of weight 0 and those that every tree drew. It is
        NaN if weights keep so many rows from being scored that it would mislead.
        """
        return self._out_of_bag().score

    def __len__(self) -> int:
        return len(self._fitted().forest.trees)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def _out_of_bag(self) -> OutOfBag:
        if (scored := self._fitted().out_of_bag) is None:
            raise AttributeError("There are no out-of-bag results. Fit with oob_score=True.")
        return scored

    def _out_of_bag_values(self, name: str) -> np.ndarray:
        if (values := self._out_of_bag().values) is None:
            raise not_in_file(name)
        return values

    def _tree_params(self) -> dict[str, Any]:
        names = self._tree_kind().get_params().keys() - _NOT_PASSED_ON
        return {name: value for name, value in self.get_params(False).items() if name in names}

    def _loaded(self, X: Any, **columns: Any) -> AbstractContextManager[list[Any]]:
        """Gives X and the columns. A Dask X stays on the workers until the block ends."""
        if not is_dask(X):
            large.check_paired(X, **columns)
            return nullcontext([X, *columns.values()])
        has_weights = columns["sample_weight"] is not None or self.class_weight is not None
        is_share = not (self.max_samples is None or is_integer(self.max_samples))
        count = partial(count_draws, self.max_samples, weights=None)
        return large.loaded_for_forest(X, columns, None if has_weights and is_share else count)

    def _pose(
        self, template: BaseTree, earlier: FittedForest | None, X: Any, y: Any, sample_weight: Any
    ) -> FitInputs:
        return pose(template, earlier, X, y, sample_weight, type(self).__name__)

    def _template(self, class_weight: Any) -> BaseTree:
        """The tree that checks the rows and resolves the limits. It draws no seed of its own."""
        template = self.estimator_
        template.class_weight, template.random_state = class_weight, 0
        return template

    def _seeds(self) -> np.ndarray:
        """Tree i has the same seed however many trees there are, and whenever it is added."""
        stream = np.random.SeedSequence(draw_seed(self.random_state))
        return stream.generate_state(int(self.n_estimators))

    def _fitted(self) -> FittedForest:
        return super()._fitted()

    def _restore(self, saved: State) -> None:
        self._state = unpack_forest(saved, self._tree_kind)


def count_draws(max_samples: Any, n_rows: int, weights: np.ndarray | None) -> int:
    """As in scikit-learn, a fraction is of the total weight. Rows of weight zero never count."""
    if max_samples is None:
        return n_rows if weights is None else int(np.count_nonzero(weights))
    n_draws = max_samples
    if not is_integer(max_samples):
        with np.errstate(over="ignore"):
            n_draws = float(max_samples) * (n_rows if weights is None else weights.sum())
        if n_draws < min(FEW_DRAWS, float(max_samples) * n_rows):
            warn(
                f"max_samples={max_samples} is a share of the total weight, so each tree draws "
                f"only {max(1, int(n_draws))} row(s). Give a number of rows instead."
            )
    if n_draws > MAX_DRAWS:
        raise ValueError(
            f"max_samples={max_samples} asks for more than {MAX_DRAWS:,} rows a tree. "
            "Give a smaller number of rows."
        )
    return max(1, int(n_draws))
