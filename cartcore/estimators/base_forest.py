"""What every forest shares: draw the rows, grow a tree on each draw, and keep them together."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from cartcore._data.rows import Data, column_of
from cartcore._grow import builder
from cartcore.estimators.base import BaseTree, FitInputs
from cartcore.estimators.fitted_forest import (
    MAX_DRAWS,
    Batch,
    FittedForest,
    FittedMember,
    OutOfBag,
    unpack_forest,
)
from cartcore.estimators.model import Model
from cartcore.estimators.out_of_bag import matched_to_rows, score_out_of_bag
from cartcore.estimators.paths import forest_path_matrix
from cartcore.estimators.routing import leaves_in_memory
from cartcore.inputs.features import relearn_levels
from cartcore.inputs.frames import is_dask
from cartcore.inputs.notices import warn
from cartcore.inputs.parameters import draw_seed, is_integer
from cartcore.inputs.weights import balancing_weights
from cartcore.tree import Tree
from cartcore.tree.forest import Forest
from cartcore.tree.packing import PackedTree
from cartcore.tree.sampling import Sampling
from cartcore.tree.schema import UNSEEN
from cartcore.tree.state import State, not_in_file

FEW_DRAWS = 10
_NOT_PASSED_ON = {"random_state", "class_weight", "verbose"}  # to the trees in estimators_


@dataclass(kw_only=True, eq=False, repr=False)
class BaseForest(Model):
    """Fitted state is one FittedForest, from which every attribute that ends in "_" derives."""

    n_estimators: int = field(default=100, kw_only=False)
    bootstrap: bool = True
    max_samples: int | float | None = None
    oob_score: Any = False
    warm_start: bool = False
    monotonic_cst: Any = None

    _tree_kind: ClassVar[type[BaseTree]]

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, and return the estimator. If anything fails, it stays as it was.

        A Dask X is refused. Parameters are as in `DecisionTreeClassifier.fit`.
        """
        earlier = self._state if self.warm_start else None
        n_grown = len(earlier.forest.trees) if earlier else 0
        self._check_call(X, n_grown)
        template = self.estimator_  # it checks the rows, and draws no seed of its own
        template.class_weight, template.random_state = self._class_weight, 0
        inputs = self._pose(template, earlier, X, y, sample_weight)
        if earlier and self.oob_score:
            earlier = matched_to_rows(earlier, inputs.data, self.n_jobs)

        fitted = earlier
        if self.n_estimators > n_grown:
            fitted = self._add_trees(template, earlier, inputs)
        else:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        assert fitted is not None
        if self.oob_score:
            metric = self.oob_score if callable(self.oob_score) else None
            scored = score_out_of_bag(fitted, inputs.data, metric, self.n_jobs)
            fitted = replace(fitted, out_of_bag=scored)
        self._state = fitted
        return self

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
            raise not_in_file("a weighted forest's estimators_samples_")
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

    @property
    def _balances_each_draw(self) -> bool:
        choice = self.class_weight
        return isinstance(choice, str) and choice == "balanced_subsample" and bool(self.bootstrap)

    @property
    def _class_weight(self) -> Any:
        """The part of class_weight that is the same for every tree."""
        if not isinstance(self.class_weight, str):
            return self.class_weight
        return None if self._balances_each_draw else "balanced"

    def _check_call(self, X: Any, n_grown: int) -> None:
        """Where scikit-learn refuses too, in its words, which its users' programs may match."""
        self._check_parameters()
        if is_dask(X):
            raise ValueError(
                f"{type(self).__name__}.fit is not supported with Dask collections: each tree "
                "needs all the rows. Call .compute() on X, or write it to a memory map."
            )
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True.")
        if self.n_estimators < n_grown:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={n_grown} when warm_start==True."
            )

    def _pose(
        self, template: BaseTree, earlier: FittedForest | None, X: Any, y: Any, sample_weight: Any
    ) -> FitInputs:
        """The checked rows. More trees for an earlier forest must read them as its own do."""
        inputs = template._pose(X, y, sample_weight)
        if earlier is None:
            return inputs
        schema, classes = relearn_levels(X, earlier.schema, type(self).__name__), earlier.classes
        template._state = FittedMember(Forest(earlier.forest.trees[:1]), schema, classes)
        with template._held_out(X, y, sample_weight) as data:
            _refuse_novelties(data)
            return FitInputs(data, template._growth_parameters(schema, data), schema, classes)

    def _sampling(self, data: Data) -> Sampling:
        """Weights are the rows' chances to be drawn. They are copied, being the caller's."""
        n_rows, weights = len(data.y), data.weights
        if not self.bootstrap:
            return Sampling(n_rows)
        n_draws = _count_draws(self.max_samples, n_rows, weights)
        return Sampling(n_rows, n_draws, None if weights is None else weights.copy())

    def _add_trees(
        self, template: BaseTree, earlier: FittedForest | None, inputs: FitInputs
    ) -> FittedForest:
        data, growth, schema, classes = inputs
        grown, batches = (earlier.forest.packed, earlier.batches) if earlier else ((), ())
        # Tree i has the same seed however many trees there are, and whenever it is added.
        stream = np.random.SeedSequence(draw_seed(self.random_state))
        seeds = stream.generate_state(int(self.n_estimators))[len(grown) :]
        sampling, balances = self._sampling(data), self._balances_each_draw
        if self.bootstrap:
            data = data._replace(weights=None)
        criterion = None if any(growth.monotonic) else growth.criterion  # bounds change the means

        def plan(at: int) -> tuple[int, np.ndarray | None, np.ndarray | None]:
            seed = int(seeds[at])
            counts = sampling.counts(seed)
            return seed, counts, balancing_weights(data.y, classes, counts) if balances else None

        def finish(at: int, tree: Tree, counts: np.ndarray | None) -> PackedTree:
            if tree.observed_value is not None:  # it would double the size of the forest
                tree = replace(tree, observed_value=None)
            return PackedTree.of(template._finish(tree, classes), criterion)

        trees = builder.grow_many(
            data, growth, len(seeds), plan, finish, self.n_jobs, bool(self.verbose)
        )
        # A copy leaves the tables for drawing behind, and a like sampling is kept only once.
        kept = next((b.sampling for b in batches if b.sampling.is_like(sampling)), None)
        batch = Batch(self._tree_params(), kept or replace(sampling), seeds)
        forest = Forest.of([*grown, *trees])
        return FittedForest(forest, schema, classes, self._tree_kind, (*batches, batch))

    def _fitted(self) -> FittedForest:
        return super()._fitted()

    def _restore(self, saved: State) -> None:
        self._state = unpack_forest(saved, self._tree_kind)


def _count_draws(max_samples: Any, n_rows: int, weights: np.ndarray | None) -> int:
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


def _refuse_novelties(data: Data) -> None:
    """The trees of one forest number their classes and levels alike."""
    novelties = ["y has a class"] if data.n_classes and (data.y == UNSEEN).any() else []
    novelties += [
        f"Column {at} of X has a level"
        for at, n_levels in enumerate(data.n_levels)
        if n_levels and (column_of(data.X, at) == UNSEEN).any()
    ]
    if novelties:
        raise ValueError(
            f"{novelties[0]} that the forest's first fit did not see, so warm_start cannot add to "
            "it. Fit with warm_start=False."
        )
