"""The top of a tree in words: the outline that text, notebooks and pictures all show."""

import html
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from numbers import Integral
from typing import NamedTuple

import numpy as np

from cartcore.tree.conditions import Condition, branches, feature_name, quantity_text
from cartcore.tree.nodes import NO_CHILD, Tree
from cartcore.tree.notation import (
    DISPLAY_DIGITS,
    EXACT_DIGITS,
    count_text,
    digits_to_tell_apart,
    number_text,
    one_line,
)
from cartcore.tree.schema import Column, Schema

NOTEBOOK_DEPTH = 5


@dataclass(frozen=True)
class Equation:
    """clip(intercept + sum of coef[name] * name, low, high); fill[name] stands in for NaN."""

    intercept: float
    coef: dict[str, float]  # without the terms that are zero
    fill: dict[str, float]
    low: float
    high: float
    times: frozenset[str] = frozenset()  # the terms that count microseconds

    @staticmethod
    def of_node(tree: Tree, schema: Schema, node: int) -> "Equation":
        equations = tree.equations
        assert equations is not None
        terms = np.flatnonzero(equations.coef[node])
        columns = {feature_name(schema, at): schema.columns[at] for at in equations.features[terms]}
        return Equation(
            float(equations.intercept[node]),
            dict(zip(columns, equations.coef[node, terms].tolist(), strict=True)),
            dict(zip(columns, equations.fill[terms].tolist(), strict=True)),
            float(equations.low[node]),
            float(equations.high[node]),
            frozenset(name for name, column in columns.items() if _is_time(column)),
        )

    def __str__(self) -> str:
        return " ".join(self.pieces(EXACT_DIGITS))

    def pieces(self, digits: int, typical: float = math.inf) -> list[str]:
        """The text, in the pieces between which a line may break.

        Terms far larger than a `typical` prediction cancel, as a timestamp does against the
        intercept. They get the further digits that leave `digits` of the sum right.
        """
        terms = (coef * self.fill[name] for name, coef in self.coef.items())
        excess = max(map(abs, [self.intercept, *terms])) / typical if typical else math.inf
        term_digits = int(min(digits + math.log10(max(1, excess)), EXACT_DIGITS))
        pieces = [number_text(self.intercept, term_digits)]
        for name, coef in self.coef.items():
            sign = "-" if coef < 0 else "+"
            term = f"microseconds({one_line(name)})" if name in self.times else one_line(name)
            pieces.append(f"{sign} {number_text(abs(coef), term_digits)} * {term}")
        if self.coef and (math.isfinite(self.low) or math.isfinite(self.high)):
            pieces.append(
                f"within [{number_text(self.low, digits)}, {number_text(self.high, digits)}]"
            )
        return pieces


class Entry(NamedTuple):
    """One node of an outline."""

    node: int
    depth: int
    condition: Condition | None  # what leads here from the parent; None at the root
    is_last: bool  # of its siblings
    is_end: bool  # a leaf, or a node whose subtree is cut off


class Outline:
    """The nodes down to `max_depth` in preorder, and the words for them.

    `classes` holds the labels of each output, and is empty for regression.
    """

    def __init__(
        self, tree: Tree, schema: Schema, classes: tuple[np.ndarray, ...], max_depth: int | None
    ) -> None:
        if max_depth is not None and not (isinstance(max_depth, Integral) and max_depth >= 0):
            raise ValueError(f"max_depth must be None or an integer >= 0, not {max_depth!r}.")
        self.tree, self.schema, self.classes, self.max_depth = tree, schema, classes, max_depth
        self.entries: list[Entry] = []
        thresholds: dict[int, list[float]] = defaultdict(list)
        # Each entry comes with the features whose missing values have gone another way.
        stack: list[tuple[int, int, Condition | None, bool, frozenset[int]]]
        stack = [(0, 0, None, True, frozenset())]
        while stack:
            node, depth, condition, is_last, present = stack.pop()
            if condition is not None and condition.feature in present:
                condition = replace(condition, missing=False)
            elif condition is not None and not condition.missing:
                present |= {condition.feature}
            children = [] if depth == max_depth else branches(tree, schema, node)
            self.entries.append(Entry(node, depth, condition, is_last, not children))
            for child, ask in reversed(children):
                stack.append((child, depth + 1, ask, child != node + 1, present))
            if condition is not None and condition.low is not None:
                thresholds[condition.feature].append(condition.low)
        # Per feature, the digits at which its thresholds all print differently.
        self.digits = defaultdict(
            lambda: DISPLAY_DIGITS,
            {feature: digits_to_tell_apart(cuts) for feature, cuts in thresholds.items()},
        )

    def prediction(self, node: int, digits: int = DISPLAY_DIGITS) -> list[str]:
        """What the node predicts, in the pieces between which a line may break."""
        value = self.tree.value[node]
        if self.tree.equations is not None:
            equation = Equation.of_node(self.tree, self.schema, node)
            residual = math.sqrt(abs(self.tree.impurity[node]))
            sizes = value.item(), residual, equation.low, equation.high
            return equation.pieces(digits, max(abs(size) for size in sizes if math.isfinite(size)))
        if self.classes:
            outputs = list(map(_likeliest, self.classes, value.tolist()))
        else:
            outputs = [number_text(mean, digits) for mean in value[:, 0].tolist()]
        return [f"{output}," for output in outputs[:-1]] + outputs[-1:]

    def size(self, entry: Entry) -> str:
        """The node's training rows, and how many leaves are cut off below it."""
        rows = count_text(int(self.tree.n_node_samples[entry.node]), "row")
        if not (entry.is_end and self.is_split(entry.node)):
            return rows
        last = entry.node
        while self.is_split(last):
            last = int(self.tree.children_right[last])
        return f"{rows}, {count_text((last - entry.node) // 2 + 1, 'leaf')} not shown"

    def is_split(self, node: int) -> bool:
        return bool(self.tree.children_left[node] != NO_CHILD)

    def cut_note(self) -> str:
        """A sentence if part of the tree is left out, else nothing."""
        if len(self.entries) == self.tree.node_count:
            return ""
        return (
            f"Cut at depth {self.max_depth}: the whole tree has depth {self.tree.max_depth:,} "
            f"and {count_text(self.tree.n_leaves, 'leaf')}."
        )

    def __str__(self) -> str:
        """One indented line per node."""
        lines = []
        margins: list[str] = []  # what each open ancestor adds to the indent
        for entry in self.entries:
            line = "all"
            if entry.condition is not None:
                del margins[entry.depth - 1 :]
                line = "".join(margins) + ("`- " if entry.is_last else "|- ")
                line += entry.condition.text(self.digits[entry.condition.feature])
                margins.append("   " if entry.is_last else "|  ")
            if entry.is_end:
                line += f" -> {' '.join(self.prediction(entry.node))}"
            lines.append(f"{line}  [{self.size(entry)}]")
        return "\n".join(filter(None, [*lines, *self._equation_notes(), self.cut_note()]))

    def _equation_notes(self) -> list[str]:
        equations = self.tree.equations
        if equations is None:
            return []
        ends = [entry.node for entry in self.entries if entry.is_end]
        shown = equations.coef[ends].any(axis=0)
        features, fills = equations.features[shown], equations.fill[shown].tolist()
        columns = {feature_name(self.schema, at): self.schema.columns[at] for at in features}
        stand_ins = ", ".join(
            f"{one_line(name)} = {quantity_text(fill // 1 if _is_time(column) else fill, column)}"
            for (name, column), fill in zip(columns.items(), fills, strict=True)
        )
        notes = [f"In an equation, a missing value counts as: {stand_ins}."] if columns else []
        if any(column.kind == "datetime" for column in columns.values()):
            notes.append("microseconds() counts a date from 1970-01-01 UTC.")
        return notes


def notebook_bundle(
    heading: str, tree: Tree, schema: Schema, classes: tuple[np.ndarray, ...]
) -> dict[str, str]:
    """What a fitted model's `_repr_mimebundle_` returns: its repr, then the top of its tree."""
    text = f"{heading}\n{Outline(tree, schema, classes, NOTEBOOK_DEPTH)}"
    return {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>"}


def _is_time(column: Column) -> bool:
    return column.kind in ("datetime", "duration")


def _likeliest(labels: np.ndarray, shares: list[float]) -> str:
    """The label of greatest share, in whole percents, where 100% is kept for a pure node."""
    share = max(shares)
    percent = ">99%" if 0.99 < share < 1 else f"{share:.0%}"
    return f"{one_line(labels[shares.index(share)])} ({percent})"
