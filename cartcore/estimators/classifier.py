"""Classification trees."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cartcore._criteria import CLASSIFICATION_CRITERIA
from cartcore.estimators.base import BaseTree
from cartcore.estimators.fitted_tree import Answers, Reader
from cartcore.estimators.model import Fitted, Model
from cartcore.inputs.costs import cost_matrix
from cartcore.inputs.parameters import REQUIREMENTS, one_of
from cartcore.inputs.targets import encode_labels, learn_labels
from cartcore.inputs.weights import relative, weigh_classes
from cartcore.tree.state import Classes


class Classifier(Model):
    """What is common to trees and forests that predict classes."""

    _estimator_type = "classifier"

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Each class's share of the weight in a row's leaves; a list if y has several outputs."""
        return self._per_output(Answers.shares, X)

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`: -inf for a class that the leaf lacks."""
        return self._per_output(Answers.log_shares, X)

    def _per_output(self, read: Reader, X: Any) -> Any:
        fitted = self._fitted()
        shares = self._at_leaves(fitted, read, X)
        if shares.shape[1] == 1:
            return shares[:, 0]
        return [shares[:, output, : len(labels)] for output, labels in enumerate(fitted.classes)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. With several outputs, a row is right only if all of them are."""
        fitted = self._fitted()
        predicted, y, weights = self._at_labelled_leaves(
            fitted, Answers.class_codes, X, y, sample_weight
        )
        right = (predicted == encode_labels(y, len(predicted), fitted.classes)).all(axis=1)
        return float(np.average(right, weights=relative(weights)))

    @property
    def classes_(self) -> Any:
        """The sorted labels; a list of such arrays if y has several outputs."""
        classes = self._classes
        return classes[0] if len(classes) == 1 else list(classes)

    @property
    def n_classes_(self) -> Any:
        counts = [len(labels) for labels in self._classes]
        return counts[0] if len(counts) == 1 else np.array(counts)

    def _encode_targets(
        self, fitted: Fitted, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        codes = encode_labels(y, n_rows, fitted.classes)
        return codes, weigh_classes(self.class_weight, codes, fitted.classes, weights)


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(Classifier, BaseTree):
    """An exact CART classification tree. A leaf predicts its class of greatest weight.

    X is an array, a pandas, Polars or Arrow table, or a sparse matrix. Text, categories, dates
    and missing values need no encoding. y holds labels of any one type, a column per output.

    `criterion` is "gini", or "entropy" (also called "log_loss"). A parameter that scikit-learn's
    tree has means the same here. `categorical_features` names columns of codes to treat as
    categories, `categorical_split="one_vs_rest"` asks only `x == a`, and `n_jobs` limits the
    threads. With `costs`, a dict from (true label, predicted label) to the cost of that mistake,
    a leaf predicts its cheapest class. docs/reference.md describes every parameter.
    """

    criterion: str = "gini"
    splitter: str = "best"
    class_weight: Any = None
    monotonic_cst: Any = None
    costs: Any = None

    _requirements = REQUIREMENTS | {"criterion": one_of(*CLASSIFICATION_CRITERIA)}

    def _learn_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None, Classes]:
        codes, classes = learn_labels(y, n_rows)
        cost_matrix(self.costs, classes)  # so that bad costs are refused before the tree is grown
        return codes, weigh_classes(self.class_weight, codes, classes, weights), classes


@dataclass(kw_only=True, eq=False, repr=False)
class ExtraTreeClassifier(DecisionTreeClassifier):
    """The tree of `ExtraTreesClassifier`: it tries one random cut of each drawn feature."""

    splitter: str = "random"
    max_features: int | float | str | None = "sqrt"
