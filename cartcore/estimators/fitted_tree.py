"""All that a fit learns, in one immutable record.

An estimator replaces its record whole, and each of its methods reads the record once. So a thread
that predicts during a refit sees the old model or the new one, never parts of both.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cartcore._data.rows import Features
from cartcore.tree import Tree
from cartcore.tree.decisions import choose_classes
from cartcore.tree.equations import evaluate
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes


@dataclass(frozen=True, eq=False)
class FittedTree:
    """The methods read some nodes. Only a model tree reads X, which has a row for each node."""

    tree: Tree
    schema: Schema
    classes: Classes = ()  # the labels of each output; empty for regression

    def predictions(self, nodes: np.ndarray, X: Features | None = None) -> np.ndarray:
        """Labels or numbers. Without rows to put into its equations, a model tree gives means."""
        if self.classes:
            return self._labels(nodes)
        tree = self.tree
        if tree.equations is None or X is None:
            value = tree.value
            return value.take(nodes) if value.shape[1] == 1 else value[:, :, 0].take(nodes, 0)
        predictions = evaluate(tree.equations, X, nodes)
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
        return self.tree.value.take(nodes, 0)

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
        return list(np.ascontiguousarray(choose_classes(self.tree.value, self.tree.costs).T))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return FittedTree, (self.tree, self.schema, self.classes)
