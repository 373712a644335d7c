"""All that a fit learns, in one immutable record.

An estimator replaces its record whole, and each of its methods reads the record once. So a thread
that predicts during a refit sees the old model or the new one, never parts of both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from cartcore._data.rows import Features, count_rows
from cartcore.tree import Equations, Tree
from cartcore.tree.decisions import choose_classes
from cartcore.tree.equations import evaluate
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes, State, pack


@dataclass(frozen=True, eq=False)
class Answers:
    """What some nodes answer: those of a tree, or for a forest one per row, with its mean value.

    The methods read the numbered nodes. Only a model tree reads X, which has a row for each.
    """

    value: np.ndarray  # (nodes, outputs, classes)
    classes: Classes  # the labels of each output; empty for regression
    costs: np.ndarray | None = None
    equations: Equations | None = None

    def predictions(self, nodes: np.ndarray, X: Features | None = None) -> np.ndarray:
        """Labels or numbers. Without rows to put into its equations, a model tree gives means."""
        if self.classes:
            return self._labels(nodes)
        if self.equations is None or X is None:
            value = self.value
            return value.take(nodes) if value.shape[1] == 1 else value[:, :, 0].take(nodes, 0)
        predictions = evaluate(self.equations, X, nodes)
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
        return list(np.ascontiguousarray(choose_classes(self.value, self.costs).T))


# A method of Answers.
Reader: TypeAlias = Callable[[Answers, np.ndarray, Features | None], np.ndarray]


class FittedTree(Answers):
    tree: Tree
    schema: Schema

    def __init__(self, tree: Tree, schema: Schema, classes: Classes = ()) -> None:
        super().__init__(tree.value, classes, tree.costs, tree.equations)
        vars(self).update(tree=tree, schema=schema)

    @property
    def n_outputs(self) -> int:
        return self.tree.n_outputs

    def read(self, read: Reader, X: Features, n_jobs: int | None) -> np.ndarray:
        """What `read` gives for the leaf of each row. For many rows, it reads each node once."""
        tree = self.tree
        if count_rows(X) > 4 * len(tree.feature) + 1000 and tree.equations is None:
            return tree.look_up(read(self, np.arange(tree.node_count), None), X, n_jobs)
        return read(self, tree.apply(X, n_jobs), X)

    def blank(self, read: Reader) -> np.ndarray:
        """What `self.read` would give for no rows."""
        return read(self, np.empty(0, np.intp), None)

    def for_file(self) -> "FittedTree":
        """The same model, without the levels of columns that no split asks about."""
        schema = self.schema.with_levels_only_of(set(np.unique(self.tree.feature).tolist()))
        return FittedTree(self.tree, schema, self.classes)

    def pack(self) -> State:
        return pack(self.tree, self.schema, self.classes)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return FittedTree, (self.tree, self.schema, self.classes)
