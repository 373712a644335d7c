"""A tree as one rule per leaf, and the rule that one row meets."""

import html
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.fitted_forest import FittedForest
from cartcore.estimators.unwrapping import unwrap
from cartcore.reading.equation_text import Equation
from cartcore.reading.one_row import as_list, cell_text, read_row
from cartcore.reading.reasons import Reasons, forest_reasons
from cartcore.reading.shares import (
    qualifier_of,
)
from cartcore.reading.summaries import Detail, basis_notes, summary_texts
from cartcore.tree.conditions import Condition, conditions_to, conjunction, leaf_conditions
from cartcore.tree.notation import one_line

NOTEBOOK_RULES = 200


@dataclass(frozen=True, repr=False)
class Rule:
    """A row reaches `leaf` exactly when it passes every condition.

    Attributes:
        leaf: The node, as `apply` numbers it.
        conditions: One `cartcore.tree.conditions.Condition` per column, in the order first asked.
        prediction: A label or a number, or a list of them for several outputs. In a model tree it
            is a `cartcore.reading.equation_text.Equation`.
        rows: The number of training rows in the leaf.
        probabilities: A dict from label to what `predict_proba` gives. It is a list of these for
            several outputs, and None for regression.
        summary: The rows and the rate among them, in words.
        qualifier: Words that say that a predicted number is weighted or shrunk, if it is.
    """

    leaf: int
    conditions: tuple[Condition, ...]
    prediction: Any
    rows: int
    probabilities: Any = field(hash=False)
    summary: str
    qualifier: str = ""

    def __repr__(self) -> str:
        premise = f"if {conjunction(self.conditions)} then" if self.conditions else "always"
        return f"{premise} {one_line(self.prediction)}{self.qualifier}  [{self.summary}]"


class Rules(list[Rule]):
    """A list that prints as a rule per line, and shows as a table in a notebook."""

    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return "\n".join([*map(str, self), *self.notes])

    def _repr_html_(self) -> str:
        def row(tag: str, *cells: object) -> str:
            start = f'<{tag} style="text-align: left; padding: 4px 8px; white-space: pre-line">'
            return "".join(f"{start}{html.escape(str(cell))}</{tag}>" for cell in cells)

        rows = [row("th", "leaf", "if", "then", "in training")]
        for rule in self[:NOTEBOOK_RULES]:
            premise = "\n".join(map(str, rule.conditions)) or "always"
            conclusion = one_line(rule.prediction) + rule.qualifier
            rows.append(row("td", rule.leaf, premise, conclusion, rule.summary))
        notes = list(self.notes)
        if len(self) > NOTEBOOK_RULES:
            notes.append(f"These are the first {NOTEBOOK_RULES} of {len(self):,} rules.")
        table = "".join(f"<tr>{cells}</tr>" for cells in rows)
        return f"<table>{table}</table>" + "".join(f"<p>{note}</p>" for note in notes)


@dataclass(frozen=True, repr=False)
class Explanation:
    """Why one row gets its prediction.

    Attributes:
        rule: The `Rule` that the row meets.
        values: The row's own values, by name, in the columns that the rule reads.
        prediction: What `predict` gives for the row.
    """

    rule: Rule
    values: dict[str, Any]
    prediction: Any

    def __repr__(self) -> str:
        rule = self.rule
        lines = [
            f"{condition}  (this row: {cell_text(self.values[condition.name])})"
            for condition in rule.conditions
        ]
        if isinstance(equation := rule.prediction, Equation) and equation.coef:
            terms = (f"{one_line(name)} = {cell_text(self.values[name])}" for name in equation.coef)
            lines.append(f"{equation}  (this row: {', '.join(terms)})")
        lines.append(f"-> {one_line(self.prediction)}{rule.qualifier}  [{rule.summary}]")
        return "\n".join(lines)


def rules(model: Any) -> Rules:
    """A list with one `cartcore.reading.rules.Rule` per leaf, from left to right.

    Thresholds are exact, and every row meets exactly one rule.

    Args:
        model: A fitted tree, a `PrunedTreeCV`, a scikit-learn search over a tree, or a pipeline
            that ends in one. In a pipeline, the columns are those that the earlier steps produce,
            under the names that they give. Of a forest, pass one of its `estimators_`.
    """
    fitted = unwrap(model, pipelines=True)
    found = Rules(_make_rules(fitted, dict(leaf_conditions(fitted.tree, fitted.shown_schema))))
    found.notes = tuple(basis_notes(fitted))
    return found


def explain(model: Any, row: Any) -> Explanation | Reasons:
    """Why one row gets its prediction.

    A tree gives the rule that the row meets, as a `cartcore.reading.rules.Explanation`. A forest
    gives the columns that moved it most, as `cartcore.reading.reasons.Reasons`. Other parameters
    are as in `shap_values`.

    Args:
        row: A list, an array, a dict, a Series or a table of one row. A pipeline takes only a table
            of one row.
    """
    fitted = unwrap(model, pipelines=True, forests=True)
    features, values = row = read_row(fitted, row)
    if isinstance(fitted, FittedForest):
        return forest_reasons(fitted, row)
    leaves = fitted.tree.apply(features)
    leaf, [prediction] = leaves.item(), as_list(fitted.answers.predictions(leaves, features))
    [rule] = _make_rules(fitted, {leaf: conditions_to(fitted.tree, fitted.shown_schema, leaf)})
    names = [condition.name for condition in rule.conditions]
    if isinstance(rule.prediction, Equation):
        names += rule.prediction.coef
    return Explanation(rule, {name: values[name] for name in names}, prediction)


def _make_rules(fitted: FittedModel, conditions: dict[int, tuple[Condition, ...]]) -> list[Rule]:
    tree, leaves = fitted.tree, np.array(list(conditions))
    if tree.equations is None:
        predictions = as_list(fitted.answers.predictions(leaves))
    else:
        predictions = [Equation.of_node(tree, fitted.shown_schema, leaf) for leaf in conditions]
    columns = (
        conditions,
        conditions.values(),
        predictions,
        tree.n_node_samples[leaves].tolist(),
        _probabilities(fitted, leaves),
        summary_texts(fitted, leaves, np.ones(len(leaves), bool), Detail()),
        ["" if fitted.classes else qualifier_of(fitted)] * len(leaves),
    )
    return list(map(Rule, *columns))


def _probabilities(fitted: FittedModel, leaves: np.ndarray) -> list[Any]:
    outputs = []
    for output, labels in enumerate(map(as_list, fitted.classes)):
        shares = fitted.tree.value[leaves, output, : len(labels)].tolist()
        outputs.append([dict(zip(labels, leaf, strict=True)) for leaf in shares])
    if not outputs:
        return [None] * len(leaves)
    return outputs[0] if len(outputs) == 1 else list(map(list, zip(*outputs, strict=True)))
