"""A fitted model to read: as an indented tree, as rules, or as the reason for one prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cartcore.estimators.base import BaseTree
from cartcore.export.fitted import as_list, fitted_tree, follow_row
from cartcore.tree.conditions import Condition, conditions_to, leaf_conditions
from cartcore.tree.notation import count_text, one_line
from cartcore.tree.text import Equation, Outline


@dataclass(frozen=True)
class Rule:
    """A row reaches `leaf` exactly when it passes every condition."""

    leaf: int  # as `apply` numbers it
    conditions: tuple[Condition, ...]  # one per column, in the order first asked
    prediction: Any  # a label or a number, a list of them for several outputs, or an Equation
    rows: int  # in training

    def __str__(self) -> str:
        asked = " and ".join(f"({ask})" if ask.footnote else str(ask) for ask in self.conditions)
        premise = f"if {asked} then" if asked else "always"
        return f"{premise} {one_line(self.prediction)}  [{count_text(self.rows, 'row')}]"


@dataclass(frozen=True)
class Explanation:
    """Why one row gets its prediction."""

    rule: Rule
    values: dict[str, Any]  # the row's own, for the columns that the rule reads
    prediction: Any  # as `predict` gives it

    def __str__(self) -> str:
        lines = [
            f"{condition}  (this row: {self._value_text(condition.name)})"
            for condition in self.rule.conditions
        ]
        answer = one_line(self.prediction)
        if isinstance(equation := self.rule.prediction, Equation) and equation.coef:
            terms = (f"{one_line(name)} = {self._value_text(name)}" for name in equation.coef)
            lines.append(f"{equation}  (this row: {', '.join(terms)})")
        return "\n".join([*lines, f"-> {answer}  [{count_text(self.rule.rows, 'row')}]"])

    def _value_text(self, name: str) -> str:
        value = self.values[name]
        if value is None:
            return "missing"
        return repr(value) if isinstance(value, str) else str(value)


def export_text(model: Any, max_depth: int | None = 10) -> str:
    """The tree with one indented line per node, down to `max_depth`; None shows all of it."""
    model = fitted_tree(model)
    return str(Outline(model.tree_, model.schema_, model._classes, max_depth))


def rules(model: Any) -> list[Rule]:
    """One rule per leaf, from left to right, with the exact thresholds."""
    model = fitted_tree(model)
    return _make_rules(model, dict(leaf_conditions(model.tree_, model.schema_)))


def explain(model: Any, row: Any) -> Explanation:
    """The rule that one row meets. The row is a sequence, a mapping or a table of one row."""
    model = fitted_tree(model)
    leaf, values, prediction = follow_row(model, row)
    [rule] = _make_rules(model, {leaf: conditions_to(model.tree_, model.schema_, leaf)})
    names = [condition.name for condition in rule.conditions]
    if isinstance(rule.prediction, Equation):
        names += rule.prediction.coef
    return Explanation(rule, {name: values[name] for name in names}, prediction)


def _make_rules(model: BaseTree, conditions: dict[int, tuple[Condition, ...]]) -> list[Rule]:
    tree, leaves = model.tree_, np.array(list(conditions))
    if tree.equations is None:
        predictions = as_list(model._predict_nodes(leaves))
    else:
        predictions = [Equation.of_node(tree, model.schema_, leaf) for leaf in conditions]
    rows = tree.n_node_samples[leaves].tolist()
    return list(map(Rule, conditions, conditions.values(), predictions, rows))
