"""The right size of tree in one call: one fit per fold scores every alpha."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from cartcore._core.tuning import TIE_TOLERANCE
from cartcore._grow import builder
from cartcore.estimators import large
from cartcore.estimators.base import BaseTree, FitInputs
from cartcore.estimators.folds import Fold, make_folds, number_groups
from cartcore.estimators.protocol import Estimator
from cartcore.inputs import parameters
from cartcore.pruning.cost_complexity import Risk, WeakestLinks
from cartcore.pruning.losses import Scale, held_out_loss
from cartcore.pruning.path_scores import PathScores
from cartcore.pruning.shrinkage import candidate_strengths, shrink
from cartcore.tree import Tree
from cartcore.tree.state import State, not_in_file
from cartcore.tree.versions import VersionedPickle

_REQUIREMENTS = parameters.REQUIREMENTS | {
    "rule": parameters.one_of("paired", "1se", "min"),
    "shrinkage": parameters.Requirement(
        0.0,
        lambda v: v == "cv" if isinstance(v, str) else parameters.is_number(v) and v < math.inf,
        "a finite number >= 0, or 'cv'",
    ),
}

# What the chosen tree answers for, if its kind has it.
_CLASSIFIER_METHODS = ("predict_proba", "predict_log_proba")
_FITTED_ATTRIBUTES = (
    *("tree_", "schema_", "classes_", "n_classes_", "n_outputs_", "n_features_in_"),
    *("feature_names_in_", "feature_importances_", "coef_", "intercept_", "shrinkage_"),
)


class Choice(NamedTuple):
    """All that a PrunedTreeCV learns. The fields are its fitted attributes."""

    best_estimator_: BaseTree
    alpha_: float
    cv_table_: dict[str, np.ndarray]
    full_estimator_: BaseTree | None  # a file leaves it out

    def pack(self) -> State:
        return {name.removesuffix("_"): value for name, value in self._asdict().items()}


@dataclass(eq=False, repr=False)
class PrunedTreeCV(VersionedPickle, Estimator):
    """Grow a tree, and prune it to the size that cross-validation favours.

    Once fitted, it predicts and exports as its `best_estimator_` does, and has that tree's
    `predict_proba` and fitted attributes. docs/pruning.md explains the method.

    Args:
        estimator: Any cartcore tree. It is copied and never changed. Its limits, `ccp_alpha`
            included, apply to every fit.
        cv: A number of folds, a scikit-learn splitter, or (train, test) pairs of row numbers. With
            a number, the rows are shuffled, and stratified for classes.
        rule: Which subtree to keep. "min" keeps the one of least `cv_risk`. "paired" prunes on from
            there, for as long as the next subtree exceeds that least by at most its own
            `paired_se`. "1se", the rule of Breiman and rpart, keeps the smallest subtree that
            exceeds the least by at most the `cv_se` there.
        risk: "impurity" prunes by the criterion. For classes, "error" prunes and scores by
            mistakes, or by their `costs`, as rpart does.
        shrinkage: How strongly each node's value is drawn towards its ancestors'. It is a number in
            the units of weight, or "cv" to choose it along with alpha.
        random_state: Seeds the shuffle when `cv` is a number.
        verbose: 1 shows a progress bar over the folds on standard error.

    Attributes:
        best_estimator_: The chosen subtree, as a fitted estimator.
        full_estimator_: The unpruned tree, from which any other subtree comes without a refit. A
            pickle keeps it, and `save` does not.
        alpha_: The chosen cost of a leaf.
        shrinkage_: The strength of shrinkage that was used.
        cv_table_: A dict of arrays with an entry per subtree, largest first. `alpha`, `n_leaves`
            and `train_risk` are the pruning path. `cv_risk` is the weighted mean loss of the
            held-out rows, and `cv_se` its standard error. `paired_se` is the standard error of the
            subtree's excess over the least `cv_risk`, taken row by row.
    """

    estimator: BaseTree
    cv: Any = 10
    rule: Literal["paired", "1se", "min"] = "paired"
    risk: Risk = "impurity"
    random_state: Any = 0
    verbose: int = 0
    shrinkage: float | Literal["cv"] = 0.0

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit once on all rows and once per fold, then keep the chosen subtree.

        A Dask X is refused. Other parameters are as in `DecisionTreeClassifier.fit`.

        Args:
            groups: A label per row. Rows with the same label stay in one fold, and count as one
                observation in the standard errors.
        """
        self._fit(X, y, sample_weight, groups)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any, groups: Any) -> PathScores:
        self._check_params()
        model = self.estimator._scratch_copy()
        inputs = model._pose(X, y, sample_weight)
        model._check_risk(self.risk)
        n_fits = 1 + (int(self.cv) if parameters.is_integer(self.cv) else 1)
        data = builder.prepare(inputs.data, inputs.growth, model.n_jobs, n_fits)
        inputs = inputs._replace(data=data)
        large.check_paired(X, groups=groups)
        group_numbers = number_groups(groups, len(data.y))
        given = (X, y) if groups is None else (X, y, groups)
        folds = make_folds(self.cv, given, data, group_numbers, self.random_state)

        full = model._finish(model._grow(data, inputs.growth), inputs.classes)
        links = WeakestLinks(full, self.risk)
        path = links.path()
        loss = held_out_loss(model._criterion, bool(inputs.classes), self.risk)
        scale = Scale.of(data, full)
        scores = PathScores(data, _middle_alphas(path.ccp_alphas), loss, scale)
        self._add_folds(scores, model, inputs, folds)

        strengths = self._strengths(inputs)
        risks = scores.risks(strengths)
        at = _first_least(risks.min(axis=0))  # on a tie, the weakest shrinkage
        risks, strength = risks[:, at], float(strengths[at])
        best = _last_within(risks, risks.min())
        errors = scores.standard_errors(risks, strength, best, group_numbers)
        alpha = float(path.ccp_alphas[self._choose(risks, best, *errors)])

        cv_risk, cv_se, paired_se = scale.undo(np.vstack([risks, errors]) / full.n_outputs, loss)
        table = {
            "alpha": path.ccp_alphas,
            "n_leaves": path.n_leaves,
            "train_risk": path.impurities,
            "cv_risk": cv_risk,
            "cv_se": cv_se,
            "paired_se": paired_se,
        }
        model._adopt(shrink(full, strength), inputs.schema, inputs.classes)
        self._state = Choice(model._pruned_at(alpha, links, self.risk), alpha, table, model)
        return scores

    def _check_params(self) -> None:
        if not isinstance(self.estimator, BaseTree):
            kind = type(self.estimator)
            raise TypeError(
                "estimator must be a cartcore tree such as DecisionTreeClassifier(), "
                f"but got a {kind.__module__}.{kind.__qualname__}."
            )
        parameters.check_parameters(vars(self), _REQUIREMENTS, type(self).__name__)

    def _strengths(self, inputs: FitInputs) -> np.ndarray:
        if self.shrinkage == "cv":
            return candidate_strengths(inputs.data.weights, len(inputs.data.y))
        return np.array([float(self.shrinkage)])

    def _choose(self, risks: np.ndarray, best: int, se: np.ndarray, paired_se: np.ndarray) -> int:
        """The position on the path that the rule picks, given that of the least risk."""
        if self.rule == "min":
            return best
        if self.rule == "1se":
            return _last_within(risks, risks[best] + se[best])
        # The paired error grows as the trees differ more, so a far smaller tree can pass on noise
        # alone. Testing in order, up to the first failure, gives it no such second chance.
        passes = _is_within(risks, risks[best] + paired_se)[best + 1 :]
        return best + int(np.logical_and.accumulate(passes).sum())

    def _progress(self, folds: Iterable[Fold]) -> Iterable[Fold]:
        if not self.verbose:
            return folds
        from tqdm import tqdm

        total = int(self.cv) if parameters.is_integer(self.cv) else None
        return tqdm(folds, desc="Cross-validating", total=total, unit="fold")

    def _add_folds(
        self, scores: PathScores, model: BaseTree, inputs: FitInputs, folds: Iterable[Fold]
    ) -> None:
        for train, test in self._progress(folds):
            if len(test):
                links = WeakestLinks(_grow_fold(model, inputs, train), self.risk)
                scores.add_fold(links, test, model.n_jobs)
                del links  # before the next tree takes its memory
        if not scores:
            raise ValueError(
                "cv holds out no row of positive weight that a fold's tree can score. If it is a "
                "generator, an earlier fit may have used it up: pass a list."
            )

    def predict(self, X: Any) -> np.ndarray:
        """The chosen tree's predictions. Parameters are as in `DecisionTreeClassifier.predict`."""
        return self._best().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The chosen tree's accuracy or R². Parameters are as in `predict` and `fit`."""
        return self._best().score(X, y, sample_weight)

    def apply(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches in the chosen tree. Parameters are as in `predict`."""
        return self._best().apply(X)

    def decision_path(self, X: Any) -> Any:
        """The nodes that each row passes in the chosen tree. Parameters are as in `predict`."""
        return self._best().decision_path(X)

    def get_depth(self) -> int:
        """The depth of the chosen tree."""
        return self._best().get_depth()

    def get_n_leaves(self) -> int:
        """The number of leaves of the chosen tree."""
        return self._best().get_n_leaves()

    def _best(self) -> Any:
        self._check_fitted()
        return self._state.best_estimator_

    def __getattr__(self, name: str) -> Any:
        if name in Choice._fields:
            self._check_fitted()
            if (value := getattr(self._state, name)) is None:
                raise not_in_file(name)
            return value
        if name in _FITTED_ATTRIBUTES:
            return getattr(self._best(), name)
        if name in _CLASSIFIER_METHODS:
            # Before `fit`, a new estimator's method is there to raise NotFittedError.
            return getattr(self._best() if self._state else type(self.estimator)(), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def _restore(self, saved: State) -> None:
        self._state = Choice(*(saved[name.removesuffix("_")] for name in Choice._fields))

    def _default_requests(self) -> dict[str, dict[str, bool | None]]:
        """A splitter such as GroupKFold asks for groups by itself, as it does in scikit-learn."""
        routing = getattr(self.cv, "get_metadata_routing", None)
        wants_groups = routing is not None and routing().consumes("split", ["groups"])
        requests = super()._default_requests()
        requests["fit"]["groups"] = True if wants_groups else None
        return requests

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        chosen = self._best()._repr_mimebundle_() if self.__sklearn_is_fitted__() else {}
        return {"text/plain": repr(self)} | chosen


def fit_and_keep_folds(
    search: PrunedTreeCV, X: Any, y: Any, sample_weight: Any, groups: Any
) -> PathScores:
    """`search.fit`, which also gives what the folds' trees predict for their held-out rows."""
    return search._fit(X, y, sample_weight, groups)


def _grow_fold(model: BaseTree, inputs: FitInputs, train: np.ndarray) -> Tree:
    """The tree that `fit` would keep for the numbered rows, grown on the dataset of them all."""
    data = inputs.data
    counts = np.bincount(train, minlength=len(data.y))
    # Fractions of the rows, and a model tree's stand-ins for NaN, refer to the fold's rows alone.
    in_fold = data._replace(weights=counts if data.weights is None else counts * data.weights)
    growth = model._growth_parameters(inputs.schema, in_fold)._replace(records_shares=False)
    tree = builder.grow(data, growth, model.n_jobs, counts=counts)
    return model._finish(tree, inputs.classes)


def _middle_alphas(alphas: np.ndarray) -> np.ndarray:
    """Each subtree is judged in the middle of its range of alphas, and the last as the root."""
    roots = np.sqrt(alphas)
    return np.append(roots[:-1] * roots[1:], np.inf)


def _is_within(risks: np.ndarray, limits: float | np.ndarray) -> np.ndarray:
    return risks <= limits * (1 + TIE_TOLERANCE)


def _first_least(risks: np.ndarray) -> int:
    return int(_is_within(risks, risks.min()).argmax())


def _last_within(risks: np.ndarray, limit: float) -> int:
    """The position of the smallest tree whose risk is within the limit."""
    return int(np.flatnonzero(_is_within(risks, limit))[-1])
