"""A fitted model to read: as an indented tree, as rules, or as the reason for one prediction."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from cartcore.estimators.base import BaseTree
from cartcore.export.fitted import as_list, fitted_tree, follow_row
from cartcore.tree.conditions import Condition, branches, path_to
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
    return _make_rules(model, dict(_leaf_conditions(model)))


def explain(model: Any, row: Any) -> Explanation:
    """The rule that one row meets. The row is a sequence, a mapping or a table of one row."""
    model = fitted_tree(model)
    leaf, values, prediction = follow_row(model, row)
    asked: dict[int, Condition] = {}
    for node, child in pairwise(path_to(model.tree_, leaf)):
        asked = _narrow(asked, dict(branches(model.tree_, model.schema_, node))[child])
    [rule] = _make_rules(model, {leaf: tuple(asked.values())})
    names = [condition.name for condition in rule.conditions]
    if isinstance(rule.prediction, Equation):
        names += rule.prediction.coef
    return Explanation(rule, {name: values[name] for name in names}, prediction)


def _leaf_conditions(model: BaseTree) -> Iterator[tuple[int, tuple[Condition, ...]]]:
    stack: list[tuple[int, dict[int, Condition]]] = [(0, {})]
    while stack:
        node, asked = stack.pop()
        children = branches(model.tree_, model.schema_, node)
        stack += [(child, _narrow(asked, condition)) for child, condition in reversed(children)]
        if not children:
            yield node, tuple(asked.values())


def _narrow(asked: dict[int, Condition], condition: Condition) -> dict[int, Condition]:
    """The conditions by feature, with one more merged in."""
    earlier = asked.get(condition.feature)
    return asked | {condition.feature: condition if earlier is None else earlier & condition}


def _make_rules(model: BaseTree, conditions: dict[int, tuple[Condition, ...]]) -> list[Rule]:
    tree, leaves = model.tree_, np.array(list(conditions))
    if tree.equations is None:
        predictions = as_list(model._predict_nodes(leaves))
    else:
        predictions = [Equation.of_node(tree, model.schema_, leaf) for leaf in conditions]
    rows = tree.n_node_samples[leaves].tolist()
    return list(map(Rule, conditions, conditions.values(), predictions, rows))
