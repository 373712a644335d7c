"""What else a node could have asked: rpart's competitors and surrogates."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cartcore._core.tuning import TIE_TOLERANCE
from cartcore.estimators.stumps import Stump, rows_at
from cartcore.estimators.unwrapping import unwrap
from cartcore.inputs.weights import relative
from cartcore.reading.arguments import check_node
from cartcore.reading.surrogates import best_surrogate
from cartcore.tree.conditions import Condition, branches, feature_name
from cartcore.tree.notation import number_text
from cartcore.tree.schema import Schema


class Competitor(NamedTuple):
    split: str | None = None
    gain: float = 0.0
    gain_share: float = 0.0
    left_rows: int = 0


class Surrogate(NamedTuple):
    surrogate: str | None = None
    agreement: float = math.nan
    adjusted_agreement: float = math.nan


def alternatives(
    model: Any, X: Any, y: Any, node: int = 0, sample_weight: Any = None
) -> dict[str, Any]:
    """A table of every column's best split of the rows that reach a node, greatest gain first.

    It also says how well each column can imitate the split that the node took. Pass the training
    rows. The result is a dict of columns, which docs/segments.md lists. Model trees are refused.

    Other parameters are as in `rules` and `DecisionTreeClassifier.fit`.

    Args:
        node: The number of the node to look at. The root is 0.
    """
    fitted = unwrap(model, pipelines=True)
    tree, schema, node = fitted.tree, fitted.shown_schema, check_node(fitted.tree, node)
    if tree.equations is not None:
        raise ValueError(
            f"alternatives does not support {fitted.owner}: "
            "its gains depend on all the columns of its equations."
        )
    rows = rows_at(fitted, node, fitted.transform(X), y, sample_weight)
    pull = np.where(rows.leaves < tree.children_right[node], 1.0, -1.0)
    if (weights := relative(rows.data.weights)) is not None:
        pull *= weights
    sides = float(pull[pull > 0].sum()), float(-pull[pull < 0].sum())

    competitors, surrogates = [], []
    for feature, stump in enumerate(rows.stumps()):
        blank = Condition(
            feature, feature_name(schema, feature), rows.schema.columns[feature], False
        )
        competitors.append(_competitor(stump, blank))
        is_leaf = tree.feature[node] < 0
        surrogates.append(Surrogate() if is_leaf else _surrogate(blank, stump, pull, *sides))

    is_taken = np.arange(tree.n_features) == tree.feature[node]
    shares = np.array([competitor.gain_share for competitor in competitors])
    order = np.argsort(-(shares + TIE_TOLERANCE * is_taken), kind="stable")
    table: dict[str, Any] = {
        "column": [feature_name(schema, feature) for feature in order],
        "taken": is_taken[order],
    }
    for records in competitors, surrogates:
        for at, name in enumerate(records[0]._fields):
            cells = [records[feature][at] for feature in order]
            table[name] = cells if name in ("split", "surrogate") else np.array(cells)
    return table


def _competitor(stump: Stump, blank: Condition) -> Competitor:
    if stump.tree.node_count == 1:
        return Competitor()
    (_, left), _ = branches(stump.tree, Schema((blank.column,)), 0, brief=True)
    words = _words(replace(left, name=blank.name))
    return Competitor(words, stump.gain, stump.gain_share, stump.left_rows)


def _surrogate(
    blank: Condition, stump: Stump, pull: np.ndarray, left: float, right: float
) -> Surrogate:
    """Adjusted agreement is the share made good of what the majority's way would get wrong."""
    values = stump.values.astype(float)
    if stump.rows is not None:  # one 0 stands for all
        pull = pull[stump.rows]
        values, pull = np.append(values, 0), np.append(pull, left - right - pull.sum())
    condition, passed = best_surrogate(blank, values, pull)
    agreed, majority = right + passed, max(left, right)
    if agreed <= majority * (1 + TIE_TOLERANCE):
        return Surrogate(None, majority / (left + right), 0.0)
    adjusted = (agreed - majority) / min(left, right)
    return Surrogate(_words(condition), min(agreed / (left + right), 1.0), min(adjusted, 1.0))


def _words(condition: Condition) -> str:
    return condition.shorter_side().text(number_text)
