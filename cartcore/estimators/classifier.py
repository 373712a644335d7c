"""Classification trees."""

from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from cartcore._core.parameters import CLASSIFICATION_CRITERIA
from cartcore._data.rows import Features
from cartcore.estimators.base import BaseTree
from cartcore.estimators.large import computed
from cartcore.inputs.parameters import REQUIREMENTS, one_of
from cartcore.inputs.targets import encode_labels, learn_labels
from cartcore.inputs.weights import read_weights, relative, weigh_classes
from cartcore.tree import Tree
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(BaseTree):
    """An exact CART classification tree. A leaf predicts its class of greatest weight.

    X is an array, a pandas, Polars or Arrow table, or a sparse matrix. Text, categories, dates
    and missing values need no encoding. y holds labels of any one type, a column per output.

    `criterion` is "gini", or "entropy" (also called "log_loss"). A parameter that scikit-learn's
    tree has means the same here. `categorical_features` names columns of codes to treat as
    categories, `categorical_split="one_vs_rest"` asks only `x == a`, and `n_jobs` limits the
    threads. docs/reference.md describes every parameter.
    """

    criterion: str = "gini"
    splitter: str = "best"
    class_weight: Any = None
    monotonic_cst: Any = None

    _requirements = REQUIREMENTS | {"criterion": one_of(*CLASSIFICATION_CRITERIA)}
    _estimator_type = "classifier"

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Each class's share of the weight in a row's leaf; a list if y has several outputs."""
        return self._per_output(self._at_leaves(X, self._shares))

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`: -inf for a class that the leaf lacks."""
        return self._per_output(self._at_leaves(X, self._log_shares))

    def _shares(self, nodes: np.ndarray, _: Features) -> np.ndarray:
        return self.tree_.value.take(nodes, 0)

    def _log_shares(self, nodes: np.ndarray, X: Features) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self._shares(nodes, X))

    def _per_output(self, shares: np.ndarray) -> Any:
        if shares.shape[1] == 1:
            return shares[:, 0]
        return [shares[:, output, : len(labels)] for output, labels in enumerate(self.classes_)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. With several outputs, a row is right only if all of them are."""
        leaves = computed(self.apply(X))
        n_rows = len(leaves)
        predicted = np.column_stack([codes.take(leaves) for codes in _winners(self.tree_)])
        right = (predicted == encode_labels(y, n_rows, self._classes)).all(axis=1)
        return float(np.average(right, weights=relative(read_weights(sample_weight, n_rows))))

    @property
    def n_classes_(self) -> Any:
        self._check_fitted()
        counts = [len(labels) for labels in self._classes]
        return counts[0] if len(counts) == 1 else np.array(counts)

    def _learn_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None, Classes]:
        codes, classes = learn_labels(y, n_rows)
        return codes, weigh_classes(self.class_weight, codes, classes, weights), classes

    def _encode_targets(
        self, y: Any, weights: np.ndarray | None, n_rows: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        codes = encode_labels(y, n_rows, self._classes)
        return codes, weigh_classes(self.class_weight, codes, self._classes, weights)

    def _adopt(self, tree: Tree, schema: Schema, classes: Classes = ()) -> Self:
        labels: Any = classes[0] if len(classes) == 1 else list(classes)
        self.tree_, self.schema_, self.classes_ = tree, schema, labels
        return self

    @property
    def _classes(self) -> Classes:
        return tuple(self.classes_) if isinstance(self.classes_, list) else (self.classes_,)

    def _predict_nodes(self, nodes: np.ndarray, X: Features | None = None) -> np.ndarray:
        winners, classes = _winners(self.tree_), self.classes_
        if isinstance(classes, list):
            same_kind = len({labels.dtype.kind for labels in classes}) == 1
            columns = [labels[codes[nodes]] for labels, codes in zip(classes, winners, strict=True)]
            return np.stack(columns, axis=1, dtype=None if same_kind else object)
        (codes,) = winners
        return classes.take(codes.take(nodes))


_WINNERS: WeakKeyDictionary[Tree, list[np.ndarray]] = WeakKeyDictionary()


def _winners(tree: Tree) -> list[np.ndarray]:
    """Per output, the code of each node's heaviest class, the first on a tie. Found once a tree."""
    winners = _WINNERS.get(tree)
    if winners is None:
        winners = _WINNERS[tree] = list(np.ascontiguousarray(tree.value.argmax(axis=2).T))
    return winners
