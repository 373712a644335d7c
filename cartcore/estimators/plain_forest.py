"""The fit of a forest that tunes nothing: draw the rows, and grow a tree on each draw."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from cartcore._data.rows import Data
from cartcore._grow import batches
from cartcore.estimators.base import BaseTree, FitInputs
from cartcore.estimators.base_forest import BaseForest, count_draws
from cartcore.estimators.fitted_forest import Batch, FittedForest
from cartcore.estimators.model import GrowthOptions
from cartcore.estimators.out_of_bag import matched_to_rows, score_out_of_bag
from cartcore.inputs.notices import warn
from cartcore.inputs.weights import balancing_weights
from cartcore.tree import Tree
from cartcore.tree.forest import Forest
from cartcore.tree.packing import PackedTree
from cartcore.tree.sampling import Sampling
from cartcore.tree.state import Classes


@dataclass(kw_only=True, eq=False, repr=False)
class PlainForest(BaseForest, GrowthOptions):
    """RandomForestClassifier describes these parameters."""

    bootstrap: bool = True
    oob_score: Any = False
    warm_start: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees, and return the estimator. If anything fails, it stays as it was.

        Parameters are as in `DecisionTreeClassifier.fit`.
        """
        earlier = self._state if self.warm_start else None
        self._check_parameters()
        self._check_options(_count_trees(earlier))
        template = self._template(self._class_weight)
        with self._loaded(X, y=y, sample_weight=sample_weight) as rows:
            self._state = self._fit(template, earlier, self._pose(template, earlier, *rows))
        return self

    def _fit(
        self, template: BaseTree, earlier: FittedForest | None, inputs: FitInputs
    ) -> FittedForest:
        if earlier and self.oob_score:
            earlier = matched_to_rows(earlier, inputs.data, self.n_jobs)
            if earlier is None:
                raise ValueError(
                    "oob_score needs all the trees to draw from the same rows, but warm_start was "
                    "given other rows, targets or weights, or the same in another order. So it "
                    "cannot tell which rows the earlier trees drew. Pass those of the earlier fit, "
                    "or set oob_score=False."
                )

        fitted = earlier
        if self.n_estimators > _count_trees(earlier):
            fitted = self._add_trees(template, earlier, inputs)
        else:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        assert fitted is not None
        if self.oob_score:
            metric = self.oob_score if callable(self.oob_score) else None
            scored = score_out_of_bag(fitted, inputs.data, metric, self.n_jobs)
            fitted = replace(fitted, out_of_bag=scored)
        return fitted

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

    def _check_options(self, n_grown: int) -> None:
        """Where scikit-learn refuses too, in its words, which its users' programs may match."""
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

    def _sampling(self, data: Data) -> Sampling:
        """Weights are the rows' chances to be drawn. They are copied, being the caller's."""
        n_rows, weights = len(data.y), data.weights
        if not self.bootstrap:
            return Sampling(n_rows)
        n_draws = count_draws(self.max_samples, n_rows, weights)
        return Sampling(n_rows, n_draws, None if weights is None else weights.copy())

    def _add_trees(
        self, template: BaseTree, earlier: FittedForest | None, inputs: FitInputs
    ) -> FittedForest:
        data, growth, schema, classes = inputs
        grown, older = (earlier.forest.packed, earlier.batches) if earlier else ((), ())
        seeds, sampling = self._seeds()[len(grown) :], self._sampling(data)
        if self.bootstrap:
            data = data._replace(weights=None)
        criterion = None if any(growth.monotonic) else growth.criterion  # bounds change the means
        balance = partial(balancing_weights, classes=classes) if self._balances_each_draw else None
        plan = batches.Plan(growth, sampling, partial(_pack, template, classes, criterion), balance)
        data = batches.prepare(data, plan, len(seeds), self.n_jobs)
        with batches.progress(len(seeds), bool(self.verbose)) as on_tree:
            trees = batches.grow(data, plan, seeds.tolist(), self.n_jobs, on_tree)

        # A copy leaves the tables for drawing behind, and a like sampling is kept only once.
        kept = next((b.sampling for b in older if b.sampling.is_like(sampling)), None)
        params = {name: getattr(template, name) for name in self._tree_params()}
        batch = Batch(params, kept or replace(sampling), seeds)
        forest = Forest.of([*grown, *trees])
        return FittedForest(forest, schema, classes, self._tree_kind, (*older, batch))


def _count_trees(fitted: FittedForest | None) -> int:
    return len(fitted.forest.trees) if fitted else 0


def _pack(template: BaseTree, classes: Classes, criterion: str | None, tree: Tree) -> PackedTree:
    if tree.observed_value is not None:  # it would double the size of the forest
        tree = replace(tree, observed_value=None)
    return PackedTree.of(template._finish(tree, classes), criterion)
