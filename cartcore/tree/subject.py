"""A fitted model as its readers see it: the tree, its names, and what its numbers are."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Protocol

import numpy as np

from cartcore.tree.nodes import Tree
from cartcore.tree.notation import one_line
from cartcore.tree.schema import Schema


class NodePredictor(Protocol):
    """The estimator's own word on what a node predicts, which costs may sway."""

    def predictions(self, nodes: np.ndarray) -> np.ndarray: ...
    def class_codes(self, nodes: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True)
class Subject:
    """What text, pictures and pages are made from."""

    tree: Tree
    schema: Schema
    classes: tuple[np.ndarray, ...]  # the labels of each output; empty for regression
    class_names: tuple[list[str], ...]  # the same, in words
    predictor: NodePredictor
    criterion: str
    # Each way in which `tree.value` departs from a plain count or average of the training rows.
    adjustments: tuple[str, ...]
    is_preprocessed: bool = False  # the tree is the last step of a pipeline

    @staticmethod
    def of(estimator: Any) -> "Subject":
        tree, classes = estimator.tree_, estimator._classes
        signs = estimator.monotonic_cst
        signs = signs.values() if isinstance(signs, Mapping) else signs
        applies = {
            "weighted": tree.is_weighted or estimator.class_weight is not None,
            "shrunk": tree.shrinkage > 0,
            "constrained": signs is not None and any(signs),
        }
        return Subject(
            tree,
            estimator.schema_,
            classes,
            tuple([one_line(label) for label in labels] for labels in classes),
            estimator._fitted(),
            estimator._criterion,
            tuple(adjustment for adjustment, holds in applies.items() if holds),
        )

    def renamed(self, feature_names: Any = None, class_names: Any = None) -> "Subject":
        """With the caller's names. As in scikit-learn, only a single output has `class_names`."""
        subject = self
        if feature_names is not None:
            names = _read_names("feature_names", feature_names, self.tree.n_features, "columns")
            if self.tree.equations is not None and len(set(names)) < len(names):
                raise ValueError("feature_names repeats a name, which an equation cannot do.")
            pairs = zip(self.schema.columns, names, strict=True)
            schema = Schema(tuple(column._replace(name=name) for column, name in pairs))
            subject = replace(subject, schema=schema)
        if not isinstance(class_names, bool | None) and len(self.classes) == 1:
            names = _read_names("class_names", class_names, len(self.classes[0]), "classes")
            subject = replace(subject, class_names=([one_line(name) for name in names],))
        return subject

    @property
    def observed_shares(self) -> np.ndarray | None:
        """Like `tree.value`, with each training row counted once; None if that is not known."""
        if not self.adjustments:
            return self.tree.value
        if self.adjustments == ("shrunk",):
            return self.tree.unshrunk_value
        return self.tree.observed_value

    @property
    def shown_value(self) -> np.ndarray:
        """The observed shares of the classes, where they are known; else the model's values."""
        observed = self.observed_shares if self.classes else None
        return self.tree.value if observed is None else observed

    @property
    def qualifier(self) -> str:
        """What must follow a number from `shown_value`, such as ` (weighted)`."""
        is_plain = self.observed_shares is not None if self.classes else not self.adjustments
        return "" if is_plain else f" ({', '.join(self.adjustments)})"

    def event(self, output: int = 0) -> int | None:
        """Of two classes, the one whose rate is shown: 1 or True, or else the rarer."""
        if not self.classes or len(self.classes[output]) != 2:
            return None
        if self.classes[output].tolist() == [0, 1]:
            return 1
        first, second = self.shown_value[0, output, :2]
        return 0 if first < second and not np.isclose(first, second) else 1

    def predicted_codes(self, nodes: np.ndarray) -> list[np.ndarray]:
        """Per output, the position of the class that each node predicts."""
        return list(self.predictor.class_codes(nodes).T)

    def check_node(self, node: Any) -> int:
        last = self.tree.node_count - 1
        if isinstance(node, bool) or not (isinstance(node, Integral) and 0 <= int(node) <= last):
            raise ValueError(f"node must be a node's number, from 0 to {last}, not {node!r}.")
        return int(node)


def _read_names(parameter: str, names: Any, count: int, things: str) -> list[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        raise TypeError(f"{parameter} must be a list of names, not {names!r}.")
    listed = [str(name) for name in names]
    if len(listed) != count:
        raise ValueError(
            f"{parameter} has {len(listed)} names, but the tree has {count} {things}. "
            "Give one for each, in the model's order."
        )
    return listed
