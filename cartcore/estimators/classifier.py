"""Classification trees."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cartcore._criteria import CLASSIFICATION_CRITERIA
from cartcore.estimators.answers import Answers, Reader
from cartcore.estimators.base import BaseTree
from cartcore.estimators.model import Model
from cartcore.estimators.routing import at_labelled_leaves, at_leaves
from cartcore.inputs.costs import cost_matrix
from cartcore.inputs.parameters import REQUIREMENTS, one_of
from cartcore.inputs.targets import encode_labels, learn_labels
from cartcore.inputs.weights import relative, weigh_classes
from cartcore.tree.state import Classes, State

_PAIRS = "dict as pairs"  # marks one among a pickle's attributes


class Classifier(Model):
    """What is common to trees and forests that predict classes."""

    _estimator_type = "classifier"

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Each class's share of the weight in a row's leaf; in a forest, the mean over the trees.

        The result is (rows, classes), or a list of such arrays if y has several outputs.
        Parameters are as in `predict`.
        """
        return self._per_output(Answers.shares, X)

    def predict_log_proba(self, X: Any) -> Any:
        """The natural logarithm of `predict_proba`: -inf for a class that the leaf lacks.

        Parameters are as in `predict`.
        """
        return self._per_output(Answers.log_shares, X)

    def _per_output(self, read: Reader, X: Any) -> Any:
        fitted = self._fitted()
        shares = at_leaves(self, fitted, read, X)
        if shares.shape[1] == 1:
            return shares[:, 0]
        return [shares[:, output, : len(labels)] for output, labels in enumerate(fitted.classes)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. With several outputs, a row is right only if all of them are.

        Parameters are as in `predict` and `fit`.
        """
        fitted = self._fitted()
        predicted, y, weights = at_labelled_leaves(
            self, fitted, Answers.class_codes, X, y, sample_weight
        )
        right = (predicted == encode_labels(y, len(predicted), fitted.classes)).all(axis=1)
        return float(np.average(right, weights=relative(weights)))

    @property
    def classes_(self) -> Any:
        """The sorted labels; a list of such arrays if y has several outputs."""
        classes = self._fitted().classes
        return classes[0] if len(classes) == 1 else list(classes)

    @property
    def n_classes_(self) -> Any:
        """The number of labels; an array of such numbers if y has several outputs."""
        counts = [len(labels) for labels in self._fitted().classes]
        return counts[0] if len(counts) == 1 else np.array(counts)

    def __getstate__(self) -> State:
        return _with_label_dicts(super().__getstate__(), _as_pairs)

    def __setstate__(self, state: State) -> None:
        super().__setstate__(_with_label_dicts(state, _as_dict))


def _with_label_dicts(state: State, convert: Callable[[Any], Any]) -> State:
    """A pickle's state, with the parameters that are keyed by labels converted.

    skops writes a dict's keys as JSON text. It refuses a tuple, and reads False back as True.
    """
    attributes = dict(state["attributes"])
    for name in attributes.keys() & {"class_weight", "costs"}:
        value = attributes[name]
        attributes[name] = list(map(convert, value)) if type(value) is list else convert(value)
    return state | {"attributes": attributes}


def _as_pairs(value: Any) -> Any:
    return (_PAIRS, list(value.items())) if type(value) is dict else value


def _as_dict(value: Any) -> Any:
    return dict(value[1]) if type(value) is tuple and value[:1] == (_PAIRS,) else value


@dataclass(kw_only=True, eq=False, repr=False)
class DecisionTreeClassifier(Classifier, BaseTree):
    """An exact CART classification tree. A leaf predicts its class of greatest weight.

    It takes arrays, sparse matrices and tables. Text, categories, dates and missing values need no
    encoding. Parameters are keyword-only, and `fit` checks them. docs/guide.md has examples.

    Args:
        criterion: The loss that splits lower: "gini", or "entropy" (also called "log_loss").
            docs/reference.md has the formulas.
        max_depth: The most splits above a leaf. None sets no limit.
        min_samples_split: The fewest rows that a node needs to be split. A float is a fraction of
            the rows, rounded up.
        min_samples_leaf: The fewest rows in a leaf. A float is a fraction of the rows, rounded up.
        min_weight_fraction_leaf: The least share of the total weight in a leaf, at most 0.5.
        min_impurity_decrease: The least gain of a split, divided by the total weight.
        max_leaf_nodes: The most leaves, at least 2. The leaf that gains most is split first.
        ccp_alpha: The cost of a leaf, by which the grown tree is pruned. 0 prunes nothing.
        class_weight: Multiplies each row's weight by a factor for its class. It is a dict from
            label to factor, a list of these for several outputs, or "balanced", which gives every
            class the same total weight.
        costs: A dict from (true label, predicted label) to the cost of that mistake. Other mistakes
            cost 1. A leaf then predicts its cheapest class, and no split or probability changes. It
            needs y to have one output.
        monotonic_cst: Per feature, 1 if the prediction may only rise with it, -1 if it may only
            fall, and 0 if it is free. It may also be a dict by column name or index. For a
            classifier, the prediction is the probability of `classes_[1]`, the label that sorts
            last. A printed tree may show the rate of the other class, which moves the opposite way,
            and says so in a note. It is refused with several outputs, with more than two classes,
            and on an unordered category.
        categorical_features: The columns whose levels are split into sets. "from_dtype" takes text
            and unordered categoricals. A list of names or indices, or a boolean mask, takes those
            columns and all text. A listed column loses any order that it had, and an unlisted
            categorical of numbers is read as numbers. None takes no column, and refuses text.
        categorical_split: "subset" divides a column's levels into the two sets that gain most.
            "auto" does too, but a column of more than 12 levels must gain more than chance would
            give it. "one_vs_rest" asks only `x == a`. See docs/tables.md.
        max_features: How many features each node tries: a count, a fraction, "sqrt" or "log2". They
            are drawn from those that vary in the node. None tries all.
        splitter: "best" tries every cut of a feature, and "random" tries one drawn at random.
        random_state: Seeds the draws of `max_features` and `splitter`, and nothing else. It is an
            int, a NumPy RandomState or a Generator. None uses NumPy's global generator.
        n_jobs: The number of threads, which never changes the tree. None uses the CPUs that the
            process may use, within its cgroup's quota, and at most OMP_NUM_THREADS if that is set.
            -1 uses all, and -2 all but one. Small work stays on one thread, and a Dask X uses
            Dask's own threads.
        search: "auto" rules most cuts out before it sorts. "sorted" sorts every column, and gives
            the same tree. It is meant for benchmarks and tests: see docs/search.md.
        verbose: 1 shows a progress bar on standard error.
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
    """The tree of `ExtraTreesClassifier`: it tries one random cut of each drawn feature.

    Only the defaults of `splitter` and `max_features` are its own. Parameters are as in
    `DecisionTreeClassifier`.
    """

    splitter: str = "random"
    max_features: int | float | str | None = "sqrt"
