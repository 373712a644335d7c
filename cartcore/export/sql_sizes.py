"""Refusing a model whose SQL no database would take, before any time goes into writing it."""

from itertools import islice

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.export.parts import link_and_costs
from cartcore.export.sizes import smaller_settings
from cartcore.export.sql_columns import SqlColumns
from cartcore.export.sql_forests import MOST_CLASSES, slot_case, slots
from cartcore.export.sql_trees import TreeCase, filled
from cartcore.tree import Tree

_MOST_TREE_BYTES = 10**9  # no setting lets SQLite, PostgreSQL or MySQL take a longer statement
_MOST_COLUMNS = 1600  # PostgreSQL selects at most 1,664
_SAMPLED_TREES, _SAMPLED_LINES = 7, 1000
_SLACK = 0.7  # another fit has other trees


def check_size(fitted: FittedModel, columns: SqlColumns, output: str) -> None:
    """The size is estimated from the first lines of a few trees."""
    trees = fitted.forest.trees
    if len(trees) > 1:
        _check_width(fitted, output)
    sampled = np.unique(np.linspace(0, len(trees) - 1, _SAMPLED_TREES).astype(int)).tolist()
    sizes = [_sizes(trees[at], fitted, columns, output) for at in sampled]
    size, bytes_per_leaf = len(trees) * np.mean(sizes, axis=0)
    limit = columns.dialect.most_forest_bytes if len(trees) > 1 else _MOST_TREE_BYTES
    if size > limit:
        room = _SLACK * limit
        settings = smaller_settings(fitted, room / bytes_per_leaf, room / size * len(trees))
        raise ValueError(
            f"In SQL this model would take about {size / 1e6:,.0f} MB, and the most for this "
            f"database is {limit / 1e6:,.0f} MB. Refit it with {settings}, or use ONNX."
        )


def _check_width(fitted: FittedModel, output: str) -> None:
    if output == "leaf" and len(fitted.forest.trees) > _MOST_COLUMNS:
        raise ValueError(
            "In SQL each tree's leaf takes a column, and this forest has too many. "
            f"Refit it with n_estimators={_MOST_COLUMNS}, or use ONNX."
        )
    if output != "leaf" and sum(map(len, fitted.classes)) > MOST_CLASSES:
        raise ValueError(f"In SQL a forest may have {MOST_CLASSES} classes. Use ONNX for this one.")


def _sizes(
    tree: Tree, fitted: FittedModel, columns: SqlColumns, output: str
) -> tuple[float, float]:
    """The bytes of one tree, and those that a leaf would add if it differed in every slot."""
    every_slot = [slot for own in slots(fitted) for slot in own]
    is_forest = len(fitted.forest.trees) > 1
    if output == "leaf" or not is_forest:
        n_copies = {"leaf": 1, "prediction": fitted.n_outputs, "proba": len(every_slot)}[output]
        n_written = n_copies * tree.n_leaves
    else:
        n_copies = len(every_slot)
        n_written = sum(int(slot_case(tree, slot, columns).n_leaves[0]) for slot in every_slot)
    n_repeats = len(every_slot) if output == "proba" and link_and_costs(fitted)[0] else 1
    lines = list(islice(TreeCase(tree, columns).lines(), _SAMPLED_LINES))
    text = filled(lines, lambda _: columns.dialect.double(1 / 3))
    per_leaf = n_repeats * len(text.encode()) / sum(line.leaf is not None for line in lines)
    return n_written * per_leaf, n_copies * per_leaf
