"""A forest's answers as subqueries, which add up its trees in the order that `predict` does.

One long sum would pass every database's limit on the depth of an expression, and sums in brackets
would round otherwise. So a subquery is a chain of steps, each of which adds a few more trees.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.export.sql_columns import SqlColumns
from cartcore.export.sql_dialects import Step
from cartcore.export.sql_trees import MAX_NESTING, TreeCase, filled
from cartcore.tree import Tree

MOST_CLASSES = 400  # each is compared with all later ones, in one expression
_MAX_NESTING = MAX_NESTING - 2  # the subquery around a tree takes the rest
_TREES_PER_STEP = 10  # DuckDB's time to plan a sum grows with the cube of its length
_MOST_STEPS = 50  # MySQL joins at most 61 tables


class Slot(NamedTuple):
    """One number of a node's value."""

    output: int
    code: int  # of a class; 0 for regression


def slots(fitted: FittedModel) -> list[list[Slot]]:
    """Those of each output."""
    widths = [len(labels) for labels in fitted.classes] or [1] * fitted.n_outputs
    return [[Slot(output, code) for code in range(width)] for output, width in enumerate(widths)]


def slot_case(tree: Tree, slot: Slot, columns: SqlColumns) -> TreeCase:
    return TreeCase(tree, columns, tree.value[:, slot.output, slot.code], _MAX_NESTING)


def forest_columns(fitted: FittedModel, columns: SqlColumns, as_labels: bool) -> Iterator[str]:
    """A column for the label of each output, or else for the mean of each slot."""
    terms: dict[Slot, list[str]] = defaultdict(list)
    outputs = slots(fitted)
    for tree in fitted.forest.trees:
        for slot in (slot for own in outputs for slot in own):
            terms[slot].append(_term(tree, slot, columns))
    for output, own in enumerate(outputs):
        for group in [own] if as_labels else [[slot] for slot in own]:
            query = _Subquery(columns)
            means = query.means([terms[slot] for slot in group])
            yield query.select(
                _likeliest(means, fitted.classes[output], columns) if as_labels else means[0]
            )


def _term(tree: Tree, slot: Slot, columns: SqlColumns) -> str:
    values, double = tree.value[:, slot.output, slot.code], columns.dialect.double
    return filled(slot_case(tree, slot, columns).lines(), lambda leaf: double(float(values[leaf])))


class _Subquery:
    def __init__(self, columns: SqlColumns) -> None:
        self._columns = columns
        self._steps: list[Step] = []

    def step(self, expressions: Sequence[str]) -> list[str]:
        """Names for the expressions, by which the next step can read them."""
        stem = f"{self._columns.free_prefix}{len(self._steps)}"
        self._steps.append({f"{stem}_{at}": text for at, text in enumerate(expressions)})
        return list(self._steps[-1])

    def means(self, terms: list[list[str]]) -> list[str]:
        """The mean of each list of terms."""
        n_trees, double = len(terms[0]), self._columns.dialect.double
        stride = max(_TREES_PER_STEP, math.ceil(n_trees / _MOST_STEPS))
        totals = [double(0.0)] * len(terms)
        for start in range(0, n_trees, stride):
            pairs = zip(totals, terms, strict=True)
            totals = self.step([" + ".join([total, *own[start:][:stride]]) for total, own in pairs])
        return self.step([f"{total} / {n_trees}" for total in totals])

    def select(self, answer: str) -> str:
        if checks := self._columns.checks:
            answer = "\n".join(["CASE", *checks, f"  ELSE {answer}", "END"])
        return self._columns.dialect.subquery(self._steps, answer)


def _likeliest(shares: list[str], labels: np.ndarray, columns: SqlColumns) -> str:
    """The first label whose share no later one exceeds."""
    lines = []
    for code, label in enumerate(labels):
        tests = [f"{shares[code]} >= {other}" for other in shares[code + 1 :]] or ["1 = 1"]
        lines.append(f"  WHEN {' AND '.join(tests)} THEN {columns.dialect.literal(label)}")
    return "\n".join(["CASE", *lines, "END"])
