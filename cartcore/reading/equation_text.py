"""A model tree's equations, by column name and in words."""

import math
from dataclasses import dataclass

import numpy as np

from cartcore.tree.conditions import feature_name, quantity_text
from cartcore.tree.nodes import Tree
from cartcore.tree.notation import EXACT_DIGITS, number_text, one_line
from cartcore.tree.schema import Column, Schema


@dataclass(frozen=True)
class Equation:
    """A leaf's prediction: `intercept + sum(coef[name] * row[name])`, clipped to a range.

    Attributes:
        intercept: The constant term.
        coef: The slopes by column name, without those that are 0.
        fill: By column name, the number that stands in for a missing value.
        low: The least prediction.
        high: The greatest prediction.
        times: The names of the terms that count microseconds.
    """

    intercept: float
    coef: dict[str, float]
    fill: dict[str, float]
    low: float
    high: float
    times: frozenset[str] = frozenset()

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


def equation_pieces(tree: Tree, schema: Schema, node: int, digits: int) -> list[str]:
    """A node's equation, with the digits that make `digits` of its predictions right."""
    equation = Equation.of_node(tree, schema, node)
    residual = math.sqrt(abs(tree.impurity[node]))
    sizes = tree.value[node].item(), residual, equation.low, equation.high
    return equation.pieces(digits, max(abs(size) for size in sizes if math.isfinite(size)))


def equation_notes(tree: Tree, schema: Schema, nodes: np.ndarray) -> list[str]:
    """What a reader needs to work out the equations of these nodes."""
    equations = tree.equations
    if equations is None:
        return []
    shown = equations.coef[nodes].any(axis=0)
    features, fills = equations.features[shown], equations.fill[shown].tolist()
    columns = {feature_name(schema, at): schema.columns[at] for at in features}
    stand_ins = ", ".join(
        f"{one_line(name)} = {quantity_text(fill // 1 if _is_time(column) else fill, column)}"
        for (name, column), fill in zip(columns.items(), fills, strict=True)
    )
    notes = [f"In an equation, a missing value counts as: {stand_ins}."] if columns else []
    if any(column.kind == "datetime" for column in columns.values()):
        notes.append("microseconds() counts a date from 1970-01-01 UTC.")
    return notes


def _is_time(column: Column) -> bool:
    return column.kind in ("datetime", "duration")
