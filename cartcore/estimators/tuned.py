"""Forests that tune themselves. cartcore/tuning has the recipe."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from cartcore._data.rows import Data
from cartcore._grow import batches
from cartcore.estimators.answers import Answers
from cartcore.estimators.base import BaseTree, FitInputs
from cartcore.estimators.base_forest import BaseForest, count_draws
from cartcore.estimators.classifier import Classifier, DecisionTreeClassifier
from cartcore.estimators.fitted_forest import Batch, OutOfBag
from cartcore.estimators.fitted_tuned import FittedTunedForest, unpack_tuned_forest
from cartcore.estimators.folds import number_groups
from cartcore.estimators.regressor import DecisionTreeRegressor, Regressor, mean_r_squared
from cartcore.estimators.routing import at_leaves
from cartcore.inputs.costs import cost_matrix
from cartcore.inputs.notices import warn
from cartcore.inputs.parameters import FOREST_REQUIREMENTS, REQUIREMENTS
from cartcore.inputs.targets import require_one_output
from cartcore.inputs.weights import read_weights, relative
from cartcore.tree.decisions import choose_classes
from cartcore.tree.sampling import Sampling
from cartcore.tree.state import State
from cartcore.tuning.growing import Grower
from cartcore.tuning.links import Calibration
from cartcore.tuning.recipe import Tuned, Tuner

FEATURE_SHARES = {"best": 1 / 3, "random": 0.7}  # that a node tries, by splitter
LEAST_UNITS = 20  # rows or groups. Among fewer, a choice would follow the noise
MOST_DRAWS_PER_ROW = 2  # a row is then out of bag in one tree of seven
MOST_TOTAL_WEIGHT = 1e300  # shrinkage adds weights up


@dataclass(kw_only=True, eq=False, repr=False)
class BaseTunedForest(BaseForest):
    """Fitted state is one FittedTunedForest."""

    n_estimators: int = field(default=250, kw_only=False)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow and tune the forest, and return it. If anything fails, it stays as it was.

        A y of several columns is refused. Other parameters are as in `DecisionTreeClassifier.fit`.

        Args:
            sample_weight: How much each row counts, in the trees and in every choice. It is no
                chance to be drawn, so a heavy row is out of bag as often as a light one.
            groups: A label for each row, such as its customer. A tree draws a group whole, so no
                row is scored by a tree that saw its group.
        """
        self._check_parameters()
        with self._loaded(X, y=y, sample_weight=sample_weight, groups=groups) as rows:
            self._state = self._fit(*rows)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> FittedTunedForest:
        template = self._template(self.class_weight)
        inputs = self._pose(template, None, X, y, sample_weight)
        data, _, schema, classes = inputs
        require_one_output(y, data.y, type(self).__name__)
        sampling = self._sampling_of_groups(data, number_groups(groups, len(data.y)))
        weights = read_weights(sample_weight, len(data.y))  # without class_weight
        units = "rows" if groups is None else "groups"
        chooses = _has_enough_to_choose(sampling, weights, units)
        tuned = self._tune(template, inputs, sampling, chooses)

        costs = cost_matrix(template.costs, classes)
        return FittedTunedForest(
            tuned.forest,
            schema,
            classes,
            self._tree_kind,
            self._batches(tuned, replace(sampling)),
            _score(data, tuned.out_of_bag[:, None], weights, costs),
            link=tuned.link,
            costs=costs,
            tuning=_describe(tuned, chooses),
        )

    @property
    def oob_score_(self) -> float:
        """What `score` gives for the out-of-bag predictions, under `sample_weight`.

        It leaves out any row that every tree drew.
        """
        return self._out_of_bag().score

    @property
    def tuning_(self) -> dict[str, Any]:
        """What was chosen. docs/forests.md explains the keys."""
        return copy.deepcopy(self._fitted().tuning)

    def _sampling_of_groups(self, data: Data, groups: np.ndarray | None) -> Sampling:
        """Every row of positive weight, or every group, is as likely to be drawn."""
        n_rows = len(data.y)
        is_present = np.ones(n_rows, bool) if data.weights is None else data.weights > 0
        n_present = int(is_present.sum())
        n_draws = count_draws(self.max_samples, n_present, None)
        if n_draws > MOST_DRAWS_PER_ROW * n_present:
            raise ValueError(
                f"max_samples={self.max_samples} leaves too few rows out of bag to tune by. Draw "
                f"at most {MOST_DRAWS_PER_ROW} times the {n_present:,} rows."
            )
        if groups is None and n_present == n_rows:
            return Sampling(n_rows, n_draws)
        labels = (np.arange(n_rows) if groups is None else groups)[is_present]
        # Groups go by their first row, so that renaming them changes nothing.
        _, firsts, codes = np.unique(labels, return_index=True, return_inverse=True)
        numbers = np.full(n_rows, -1, np.int32)
        numbers[is_present] = firsts.argsort().argsort()[codes]
        return Sampling(n_rows, max(1, round(n_draws * len(firsts) / n_present)), groups=numbers)

    def _tune(
        self, template: BaseTree, inputs: FitInputs, sampling: Sampling, chooses: bool
    ) -> Tuned:
        data, _, schema, _ = inputs
        if data.weights is not None and data.weights.max() > MOST_TOTAL_WEIGHT / len(data.y):
            raise ValueError("The weights are too large to add up. Rescale sample_weight.")
        growths = [
            template.set_params(
                splitter=splitter, max_features=max(1, round(share * len(schema.columns)))
            )._growth_parameters(schema, data)
            for splitter, share in FEATURE_SHARES.items()
        ]
        seeds = self._seeds().tolist()
        data = batches.prepare(data, batches.Plan(growths[0], sampling), len(seeds), self.n_jobs)
        with batches.progress(len(seeds), bool(self.verbose)) as on_tree:
            tuner = Tuner(data, growths, Grower(sampling, self.n_jobs, on_tree), seeds)
            return tuner.tuned() if chooses else tuner.fixed()

    def _batches(self, tuned: Tuned, sampling: Sampling) -> tuple[Batch, ...]:
        return tuple(
            Batch(
                self._tree_params()
                | {
                    "splitter": "random" if part.growth.random_cuts else "best",
                    "max_features": part.growth.max_features,
                },
                sampling,
                np.array(part.seeds, np.uint32),
            )
            for part in tuned.parts
        )

    def _fitted(self) -> FittedTunedForest:
        fitted = super()._fitted()
        assert isinstance(fitted, FittedTunedForest)
        return fitted

    def _restore(self, saved: State) -> None:
        self._state = unpack_tuned_forest(saved, self._tree_kind)

    def _default_requests(self) -> dict[str, dict[str, bool | None]]:
        return super()._default_requests() | {"fit": {"sample_weight": None, "groups": None}}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags


def _has_enough_to_choose(sampling: Sampling, weights: np.ndarray | None, units: str) -> bool:
    """Units of unequal weight count as sum(w)² / sum(w²) equal ones, whose mean varies as much."""
    shares = np.ones(sampling.n_rows) if weights is None else weights / weights.max()
    if sampling.groups is not None:
        shares = np.bincount(sampling.groups + 1, shares)[1:]
    n_units = round(shares.sum() ** 2 / (shares**2).sum())
    if n_units < LEAST_UNITS:
        unequal = f", so unequal that they count as {n_units}" * (n_units < len(shares))
        warn(
            f"Too few {units} to tune by: {len(shares):,}{unequal}, where {LEAST_UNITS} are "
            "needed. The forest falls back to fixed settings, an even blend of unshrunk random and "
            "extra trees."
        )
    return n_units >= LEAST_UNITS


def _score(
    data: Data, values: np.ndarray, weights: np.ndarray | None, costs: np.ndarray | None
) -> OutOfBag:
    is_scored = ~np.isnan(values[:, 0, 0])
    if weights is not None:
        is_scored &= weights > 0
        weights = weights[is_scored]
    y, scored = data.y[is_scored], values[is_scored]
    if not len(y):
        return OutOfBag(np.nan, values)
    if not data.n_classes:
        return OutOfBag(mean_r_squared(y, scored[:, :, 0], weights), values)
    is_right = (choose_classes(scored, costs) == y)[:, 0]
    return OutOfBag(float(np.average(is_right, weights=relative(weights))), values)


def _describe(tuned: Tuned, chooses: bool) -> dict[str, Any]:
    parts = {
        "residual_" * part.fits_residuals + ("extra" if part.growth.random_cuts else "random"): part
        for part in tuned.parts
    }
    described = {
        "is_tuned": chooses,
        "n_trees": {name: len(part.seeds) for name, part in parts.items()},
        "shrinkage": {name: part.strength for name, part in parts.items()},
        "weight": {name: part.weight for name, part in parts.items()},
    }
    if isinstance(link := tuned.link, Calibration):
        return described | {"temperature": 1 / link.power, "floor": link.floors.tolist()}
    return described | {"floor": link and link.least}


@dataclass(kw_only=True, eq=False, repr=False)
class TunedForestClassifier(Classifier, BaseTunedForest):
    """A forest that chooses its own shrinkage, blend and calibration on out-of-bag rows.

    It blends random trees with extra trees, and then fits what they miss with more of both.
    docs/forests.md has examples. Other parameters are as in `RandomForestClassifier`.

    Args:
        n_estimators: The number of all its trees together.
        criterion: The loss that the splits and the choices lower. "gini" judges probabilities by
            the Brier score, and "entropy" by log-loss.
        max_samples: How many rows a tree draws, with replacement: a count, or a float of at
            most 2 that multiplies their number. None is 1.0. Groups are drawn in that proportion.
        class_weight: As for a tree. It tilts the probabilities too, so to catch more of a rare
            class while they stay true, use `costs`.
        costs: As for a tree. The forest predicts the class that is cheapest under `predict_proba`.
    """

    criterion: str = "gini"
    class_weight: Any = None
    costs: Any = None

    _tree_kind = DecisionTreeClassifier
    _requirements = (
        DecisionTreeClassifier._requirements
        | FOREST_REQUIREMENTS
        | {"class_weight": REQUIREMENTS["class_weight"]}
    )

    def predict_proba(self, X: Any, calibrated: bool = True) -> Any:
        """Each class's probability, as (rows, classes). None is 0 or 1, unless there is one class.

        Other parameters are as in `predict`.

        Args:
            calibrated: False gives the plain mean of the trees, which `shap_values` add up to. Its
                rows add up to 1 too, but an item may lie a little outside 0 to 1.
        """
        fitted = self._fitted()
        fitted = fitted if calibrated else replace(fitted, link=None)
        return at_leaves(self, fitted, Answers.shares, X)[:, 0]

    @property
    def oob_decision_function_(self) -> np.ndarray:
        """Each training row's probabilities, by the trees that did not draw it; NaN if all did."""
        return self._out_of_bag_values("oob_decision_function_")[:, 0]


@dataclass(kw_only=True, eq=False, repr=False)
class TunedForestRegressor(Regressor, BaseTunedForest):
    """A forest that chooses its own shrinkage, blend and scale on out-of-bag rows.

    Every choice is judged by the criterion's own loss. Under "poisson" and "gamma" the predictions
    are positive. docs/forests.md has examples. Parameters are as in `TunedForestClassifier` and
    `DecisionTreeRegressor`, which has the criteria.
    """

    criterion: str = "squared_error"

    _tree_kind = DecisionTreeRegressor
    _requirements = DecisionTreeRegressor._requirements | FOREST_REQUIREMENTS

    @property
    def oob_prediction_(self) -> np.ndarray:
        """Each training row's prediction, by the trees that did not draw it; NaN if all did."""
        return self._out_of_bag_values("oob_prediction_")[:, 0, 0]
