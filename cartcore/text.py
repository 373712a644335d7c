"""The top of a tree in words: the outline that text, notebooks and pictures all show."""

import html
import math
from collections import defaultdict
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from cartcore.conditions import Condition, branches, feature_name
from cartcore.notation import (
    DISPLAY_DIGITS,
    EXACT_DIGITS,
    count_text,
    digits_to_tell_apart,
    number_text,
    one_line,
)
from cartcore.schema import Schema
from cartcore.tree import NO_CHILD, Tree

NOTEBOOK_DEPTH = 5


@dataclass(frozen=True)
class Equation:
    """clip(intercept + sum of coef[name] * name, low, high); fill[name] stands in for NaN."""

    intercept: float
    coef: dict[str, float]  # without the terms that are zero
    fill: dict[str, float]
    low: float
    high: float

    @staticmethod
    def of_node(tree: Tree, schema: Schema, node: int) -> "Equation":
        equations = tree.equations
        assert equations is not None
        terms = np.flatnonzero(equations.coef[node])
        names = [feature_name(schema, feature) for feature in equations.features[terms]]
        return Equation(
            float(equations.intercept[node]),
            dict(zip(names, equations.coef[node, terms].tolist(), strict=True)),
            dict(zip(names, equations.fill[terms].tolist(), strict=True)),
            float(equations.low[node]),
            float(equations.high[node]),
        )

    def __str__(self) -> str:
        return " ".join(self.pieces(EXACT_DIGITS))

    def pieces(self, digits: int) -> list[str]:
        """The text, in the pieces between which a line may break."""
        pieces = [number_text(self.intercept, digits)]
        for name, coef in self.coef.items():
            sign = "-" if coef < 0 else "+"
            pieces.append(f"{sign} {number_text(abs(coef), digits)} * {one_line(name)}")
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
        stack: list[tuple[int, int, Condition | None, bool]] = [(0, 0, None, True)]
        while stack:
            node, depth, condition, is_last = stack.pop()
            children = [] if depth == max_depth else branches(tree, schema, node)
            self.entries.append(Entry(node, depth, condition, is_last, not children))
            stack += [(child, depth + 1, ask, child != node + 1) for child, ask in children[::-1]]
            if condition is not None and condition.low is not None:
                thresholds[condition.feature].append(condition.low)
        # Per feature, the digits at which its thresholds all print differently.
        self.digits = defaultdict(
            lambda: DISPLAY_DIGITS,
            {feature: digits_to_tell_apart(cuts) for feature, cuts in thresholds.items()},
        )

    def prediction(self, node: int, digits: int = DISPLAY_DIGITS) -> list[str]:
        """What the node predicts, in the pieces between which a line may break."""
        if self.tree.equations is not None:
            return Equation.of_node(self.tree, self.schema, node).pieces(digits)
        value = self.tree.value[node]
        if self.classes:
            outputs = [
                f"{one_line(labels[shares.argmax()])} ({_percent(shares.max())})"
                for labels, shares in zip(self.classes, value, strict=True)
            ]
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
        return "\n".join(filter(None, [*lines, self._fill_note(), self.cut_note()]))

    def _fill_note(self) -> str:
        equations = self.tree.equations
        if equations is None or not len(equations.features):
            return ""
        fills = (
            f"{one_line(feature_name(self.schema, feature))} = {number_text(fill)}"
            for feature, fill in zip(equations.features, equations.fill.tolist(), strict=True)
        )
        return f"In an equation, a missing value counts as: {', '.join(fills)}."


def notebook_bundle(
    heading: str, tree: Tree, schema: Schema, classes: tuple[np.ndarray, ...]
) -> dict[str, str]:
    """What a fitted model's `_repr_mimebundle_` returns: its repr, then the top of its tree."""
    text = f"{heading}\n{Outline(tree, schema, classes, NOTEBOOK_DEPTH)}"
    return {"text/plain": text, "text/html": f"<pre>{html.escape(text)}</pre>"}


def _percent(share: float) -> str:
    """Whole percents, where 100% is kept for a pure node."""
    return ">99%" if 0.99 < share < 1 else f"{share:.0%}"
