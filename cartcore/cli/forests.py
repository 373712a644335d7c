"""What the command prints of a forest, whose trees are too many to read."""

from typing import Any

import numpy as np

from cartcore.estimators.base_forest import BaseForest
from cartcore.tree.conditions import feature_name
from cartcore.tree.notation import count_text, one_line

MOST_COLUMNS = 20


def is_forest(model: Any) -> bool:
    return isinstance(model, BaseForest)


def describe_forest(forest: Any) -> str:
    """The most important columns, and the size."""
    importances = forest.feature_importances_
    order = np.argsort(-importances, kind="stable")
    shown, others = order[:MOST_COLUMNS], order[MOST_COLUMNS:]
    lines = ["Importance: each column's share of the drop in training loss"]
    for at in shown:
        lines.append(f"{importances[at]:7.1%}  {one_line(feature_name(forest.schema_, at))}")
    if len(others):
        lines.append(
            f"{importances[others].sum():7.1%}  ({count_text(len(others), 'more column')})"
        )
    sizes = [tree.get_n_leaves() for tree in forest.estimators_]
    trees, leaves = count_text(len(sizes), "tree"), count_text(round(np.mean(sizes)), "leaf")
    return "\n".join([*lines, "", f"{trees}, of {leaves} on average"])
