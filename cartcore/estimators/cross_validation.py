"""The right size of tree in one call: one fit per fold scores every alpha."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from cartcore._core.parameters import TIE_TOLERANCE, GrowthParameters
from cartcore._data.rows import Data
from cartcore.estimators.base import BaseTree, FitInputs
from cartcore.estimators.folds import Fold, make_folds
from cartcore.estimators.protocol import Estimator
from cartcore.inputs.parameters import REQUIREMENTS, check_parameters, is_integer, one_of
from cartcore.tree.pruning import Risk, WeakestLinks
from cartcore.tree.pruning_losses import HeldOut, Scale, take_rows

_REQUIREMENTS = REQUIREMENTS | {"rule": one_of("1se", "min")}

# What the chosen tree answers for, if its kind has it.
_CLASSIFIER_METHODS = ("predict_proba", "predict_log_proba")
_FITTED_ATTRIBUTES = (
    *("tree_", "schema_", "classes_", "n_classes_", "n_outputs_", "n_features_in_"),
    *("feature_names_in_", "feature_importances_", "coef_", "intercept_"),
)


class Choice(NamedTuple):
    """All that a PrunedTreeCV learns. The fields are its fitted attributes."""

    best_estimator_: BaseTree
    alpha_: float
    cv_table_: dict[str, np.ndarray]


@dataclass(eq=False, repr=False)
class PrunedTreeCV(Estimator):
    """Grow a tree, and prune it to the size that cross-validation favours.

    estimator: a cartcore tree estimator. It is copied, never changed.
    cv: a number of folds (shuffled; stratified for classes), a splitter, or (train, test) pairs.
    rule: "min" takes the least held-out risk; "1se" the smallest tree within one standard error.
    risk: "impurity", or for classes "error", which prunes and scores by misclassification.
    random_state: shuffles the rows when `cv` is a number.
    verbose: 1 draws a progress bar over the folds on standard error.

    `fit` sets `best_estimator_`, `alpha_` and `cv_table_`, whose arrays `alpha`, `n_leaves`,
    `train_risk`, `cv_risk` and `cv_se` describe each subtree, from the largest to the root.
    """

    estimator: BaseTree
    cv: Any = 10
    rule: Literal["1se", "min"] = "1se"
    risk: Risk = "impurity"
    random_state: Any = 0
    verbose: int = 0

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit once on all rows and once per fold, then keep the chosen subtree."""
        self._check_params()
        model = self.estimator._scratch_copy()
        inputs = model._pose(X, y, sample_weight)
        model._check_risk(self.risk)
        folds = make_folds(self.cv, X, y, inputs.data, self.random_state)
        links = self._grow_links(model, inputs.data, inputs.growth)
        path = links.path()

        # Each subtree is judged in the middle of its range of alphas, and the last as the root.
        roots = np.sqrt(path.ccp_alphas)
        alphas = np.append(roots[:-1] * roots[1:], np.inf)
        scale = Scale.of(inputs.data, links.tree)
        scaled = self._cross_validate(model, inputs, self._progress(folds), alphas, scale)
        with np.errstate(over="ignore"):
            cv_risk, cv_se = scaled / scale.y / scale.y

        alpha = float(path.ccp_alphas[_choose(scaled[0], scaled[1], self.rule)])
        model._adopt(links.tree, inputs.schema, inputs.classes)
        table = {
            "alpha": path.ccp_alphas,
            "n_leaves": path.n_leaves,
            "train_risk": path.impurities,
            "cv_risk": cv_risk,
            "cv_se": cv_se,
        }
        self._state = Choice(model._pruned_at(alpha, links, self.risk), alpha, table)
        return self

    def _check_params(self) -> None:
        if not isinstance(self.estimator, BaseTree):
            kind = type(self.estimator)
            raise TypeError(
                "estimator must be a cartcore tree such as DecisionTreeClassifier(), "
                f"but got a {kind.__module__}.{kind.__qualname__}."
            )
        check_parameters(vars(self), _REQUIREMENTS, type(self).__name__)

    def _grow_links(self, model: BaseTree, data: Data, growth: GrowthParameters) -> WeakestLinks:
        return WeakestLinks(model._apply_ccp_alpha(model._grow(data, growth)), self.risk)

    def _progress(self, folds: Iterable[Fold]) -> Iterable[Fold]:
        if not self.verbose:
            return folds
        from tqdm import tqdm

        total = int(self.cv) if is_integer(self.cv) else None
        return tqdm(folds, desc="Cross-validating", total=total, unit="fold")

    def _cross_validate(
        self,
        model: BaseTree,
        inputs: FitInputs,
        folds: Iterable[Fold],
        alphas: np.ndarray,
        scale: Scale,
    ) -> np.ndarray:
        """(2, alphas): the mean held-out loss of the scaled targets, and its standard error."""
        data = inputs.data
        totals, weight = np.zeros((len(alphas), 2)), 0.0
        judged = np.zeros(len(data.y), bool)  # a row held out twice is still one observation
        for train, test in folds:
            if not len(test):
                continue
            rows = take_rows(data, train)
            links = self._grow_links(model, rows, model._growth_parameters(inputs.schema, rows))
            rows = take_rows(data, test)
            held_out = HeldOut(links.tree, rows, model.n_jobs)
            sums = held_out.losses(links.tree, scale, count_misses=self.risk == "error")
            totals += links.total_over_leaves(sums, alphas)
            weight += len(test) if rows.weights is None else (rows.weights * scale.weight).sum()
            judged[test] = True
        if not judged.any():
            raise ValueError(
                "cv holds out no row of positive weight. If it is a generator, an earlier fit "
                "may have used it up: pass a list."
            )
        mean, mean_square = totals.T / weight
        with np.errstate(all="ignore"):  # an unclipped equation's loss may be infinite
            error = np.sqrt(np.fmax(mean_square - mean**2, 0) / judged.sum())
        return np.array([mean, error]) / data.y.shape[1]

    def predict(self, X: Any) -> np.ndarray:
        return self._best().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return self._best().score(X, y, sample_weight)

    def apply(self, X: Any) -> np.ndarray:
        return self._best().apply(X)

    def decision_path(self, X: Any) -> Any:
        return self._best().decision_path(X)

    def get_depth(self) -> int:
        return self._best().get_depth()

    def get_n_leaves(self) -> int:
        return self._best().get_n_leaves()

    def _best(self) -> Any:
        self._check_fitted()
        return self._state.best_estimator_

    def __getattr__(self, name: str) -> Any:
        if name in Choice._fields:
            self._check_fitted()
            return getattr(self._state, name)
        if name in _FITTED_ATTRIBUTES:
            return getattr(self._best(), name)
        if name in _CLASSIFIER_METHODS:
            # Before `fit`, a new estimator's method is there to raise NotFittedError.
            return getattr(self._best() if self._state else type(self.estimator)(), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __getstate__(self) -> dict[str, Any]:
        """Fitted attributes go by their public names, so that a pickle names no private class."""
        attributes = dict(vars(self))
        choice = attributes.pop("_state", None)
        return attributes | (choice._asdict() if choice else {})

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        fitted = {name: attributes[name] for name in Choice._fields if name in attributes}
        vars(self).update({name: attributes[name] for name in attributes if name not in fitted})
        if fitted:
            self._state = Choice(**fitted)

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        chosen = self._best()._repr_mimebundle_() if self.__sklearn_is_fitted__() else {}
        return {"text/plain": repr(self)} | chosen


def _choose(risk: np.ndarray, standard_error: np.ndarray, rule: str) -> int:
    """The position of the smallest tree that the rule accepts."""

    def last_within(limit: float) -> int:
        return int(np.flatnonzero(risk <= limit * (1 + TIE_TOLERANCE))[-1])

    best = last_within(risk.min())
    return best if rule == "min" else last_within(risk[best] + standard_error[best])
