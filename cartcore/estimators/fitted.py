"""The one record of a fitted model: what an estimator keeps, and what readers and exports take.

An estimator replaces its record whole, and each of its methods reads the record once. So a thread
that predicts during a refit sees the old model or the new one, never parts of both.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from cartcore._data.rows import Features, count_rows
from cartcore.estimators.answers import Answers, Reader
from cartcore.inputs.features import encode_features
from cartcore.inputs.parameters import criterion_name, listed_signs
from cartcore.inputs.targets import check_outputs, encode_labels, read_numbers
from cartcore.inputs.weights import weigh_classes
from cartcore.tree import UNDEFINED, Tree
from cartcore.tree.forest import Forest
from cartcore.tree.schema import Schema
from cartcore.tree.state import Classes, State, pack_labels, pack_tree

# A table of every node's answer repays its making from about so many rows for each node, and more.
ROWS_PER_NODE, LEAST_TABLED_ROWS = 4, 1000


@dataclass(frozen=True, eq=False)
class FittedModel:
    """All that a fit learns. A lone tree is a forest of one; FittedForest adds what many need."""

    forest: Forest
    schema: Schema
    classes: Classes  # the labels of each output; empty for regression

    # `unwrap` adds these to the record that it hands out.
    estimator: Any = field(default=None, kw_only=True)  # a copy, which no refit changes
    transformers: tuple[Any, ...] = field(default=(), kw_only=True)  # before it, in a pipeline
    # Names to show in place of the model's own: one per column, and one per class of each output.
    feature_names: tuple[str, ...] = field(default=(), kw_only=True)
    class_names: tuple[list[str], ...] = field(default=(), kw_only=True)

    @staticmethod
    def of(tree: Tree, schema: Schema, classes: Classes) -> "FittedModel":
        return FittedModel(Forest((tree,)), schema, classes)

    @cached_property
    def tree(self) -> Tree:
        """The only tree."""
        [tree] = self.forest.trees
        return tree

    @cached_property
    def answers(self) -> Answers:
        """Those of the only tree's nodes."""
        return Answers.of(self.tree, self.classes)

    @property
    def n_outputs(self) -> int:
        return self.forest.trees[0].n_outputs

    @property
    def asked_features(self) -> set[int]:
        """Those that some split asks about."""
        asked = (np.unique(tree.feature).tolist() for tree in self.forest.trees)
        return set().union(*asked) - {UNDEFINED}

    def read(self, read: Reader, X: Features, n_jobs: int | None) -> np.ndarray:
        """What `read` gives for the leaf of each row. For many rows, it reads each node once."""
        tree, answers = self.tree, self.answers
        has_many_rows = count_rows(X) > ROWS_PER_NODE * len(tree.feature) + LEAST_TABLED_ROWS
        if has_many_rows and tree.equations is None:
            return tree.look_up(read(answers, np.arange(tree.node_count), None), X, n_jobs)
        return read(answers, tree.apply(X, n_jobs), X)

    def blank(self, read: Reader) -> np.ndarray:
        """What `self.read` would give for no rows."""
        return read(self.answers, np.empty(0, np.intp), None)

    def encode_targets(
        self, y: Any, n_rows: int, weights: np.ndarray | None = None, class_weight: Any = None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Held-out targets and weights as `Data` holds them. An unseen class has the code -1."""
        if self.classes:
            codes = encode_labels(y, n_rows, self.classes)
            return codes, weigh_classes(class_weight, codes, self.classes, weights)
        numbers = read_numbers(y, n_rows)
        check_outputs(numbers, self.n_outputs)
        return numbers, weights

    def for_file(self) -> Self:
        """The same model, without the levels of columns that no split asks about."""
        return replace(self, schema=self.schema.with_levels_only_of(self.asked_features))

    def pack(self) -> State:
        """The versioned state. It shares the tree's arrays."""
        return pack_labels(self.schema, self.classes) | pack_tree(self.tree)

    def __getstate__(self) -> State:
        """Dask sends the record to its workers, which have no use for what is cached."""
        return {each.name: getattr(self, each.name) for each in fields(self)}

    # The rest is for a record that `unwrap` has handed out.

    @property
    def owner(self) -> str:
        """The estimator's class, as a message names it."""
        return type(self.estimator).__name__

    @property
    def criterion(self) -> str:
        return criterion_name(self.estimator.criterion)

    @cached_property
    def shown_schema(self) -> Schema:
        """`schema`, under `feature_names` if there are any."""
        if not self.feature_names:
            return self.schema
        pairs = zip(self.schema.columns, self.feature_names, strict=True)
        return Schema(tuple(column._replace(name=name) for column, name in pairs))

    @cached_property
    def adjustments(self) -> tuple[str, ...]:
        """Each way in which `tree.value` departs from a plain count or average of the rows."""
        applies = {
            "weighted": self.tree.is_weighted or self.estimator.class_weight is not None,
            "shrunk": self.tree.shrinkage > 0,
            "constrained": any(listed_signs(self.estimator.monotonic_cst)),
        }
        return tuple(adjustment for adjustment, holds in applies.items() if holds)

    def renamed(self, feature_names: Any = None, class_names: Any = None) -> Self:
        """With the caller's names. As in scikit-learn, only a single output has `class_names`."""
        fitted = self
        if feature_names is not None:
            names = _read_names("feature_names", feature_names, self.tree.n_features, "columns")
            if self.tree.equations is not None and len(set(names)) < len(names):
                raise ValueError("feature_names repeats a name, which an equation cannot do.")
            fitted = replace(fitted, feature_names=tuple(names))
        if not isinstance(class_names, bool | None) and len(self.classes) == 1:
            names = _read_names("class_names", class_names, len(self.classes[0]), "classes")
            fitted = replace(fitted, class_names=(names,))
        return fitted

    def transform(self, X: Any) -> Any:
        """The caller's rows as a pipeline hands them to the estimator."""
        for transformer in self.transformers:
            X = transformer.transform(X)
        return X

    def encode(self, X: Any) -> Features:
        """The estimator's rows as `Tree.apply` reads them."""
        return encode_features(X, self.schema, self.owner)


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
