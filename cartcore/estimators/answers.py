"""What nodes answer: labels, probabilities or numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from cartcore._data.rows import Features
from cartcore.tree import Tree
from cartcore.tree.decisions import choose_classes
from cartcore.tree.equations import evaluate
from cartcore.tree.state import Classes


@dataclass(frozen=True, eq=False)
class Answers:
    """What some nodes answer: those of a tree, or for a forest one per row, with its mean value.

    The methods read the numbered nodes. Only a model tree reads X, which has a row for each.
    """

    value: np.ndarray  # (nodes, outputs, classes)
    classes: Classes  # the labels of each output; empty for regression
    tree: Tree | None = None  # whose costs and equations apply
    costs: np.ndarray | None = None  # of a forest, which has no `tree`

    @staticmethod
    def of(tree: Tree, classes: Classes) -> "Answers":
        return Answers(tree.value, classes, tree)

    def predictions(self, nodes: np.ndarray, X: Features | None = None) -> np.ndarray:
        """Labels or numbers. Without rows to put into its equations, a model tree gives means."""
        if self.classes:
            return self._labels(nodes)
        if X is None or self.tree is None or self.tree.equations is None:
            value = self.value
            return value.take(nodes) if value.shape[1] == 1 else value[:, :, 0].take(nodes, 0)
        predictions = evaluate(self.tree.equations, X, nodes)
        if np.isnan(predictions).any():
            raise ValueError(
                f"Row {np.isnan(predictions).argmax()} of X has no prediction: its equation adds "
                "infinite terms of opposite signs. Replace the row's infinite or huge values."
            )
        return predictions

    def numbers(self, nodes: np.ndarray, X: Features | None = None) -> np.ndarray:
        """The nodes' own numbers."""
        return nodes

    def class_codes(self, nodes: np.ndarray, X: Features | None = None) -> np.ndarray:
        """(nodes, outputs): the position of each predicted label among its output's classes."""
        return np.column_stack([codes.take(nodes) for codes in self._winners])

    def shares(self, nodes: np.ndarray, X: Features | None = None) -> np.ndarray:
        """(nodes, outputs, classes): the probabilities."""
        return self.value.take(nodes, 0)

    def log_shares(self, nodes: np.ndarray, X: Features | None = None) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.shares(nodes))

    def _labels(self, nodes: np.ndarray) -> np.ndarray:
        classes, winners = self.classes, self._winners
        if len(classes) == 1:
            return classes[0].take(winners[0].take(nodes))
        same_kind = len({labels.dtype.kind for labels in classes}) == 1
        columns = [labels[codes[nodes]] for labels, codes in zip(classes, winners, strict=True)]
        return np.stack(columns, axis=1, dtype=None if same_kind else object)

    @cached_property
    def _winners(self) -> list[np.ndarray]:
        """Per output, the code of the class that each node predicts."""
        tree = self.tree
        codes = choose_classes(self.value, self.costs) if tree is None else tree.class_codes
        return list(np.ascontiguousarray(codes.T))


# A method of Answers.
Reader: TypeAlias = Callable[[Answers, np.ndarray, Features | None], np.ndarray]
