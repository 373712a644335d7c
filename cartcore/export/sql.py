"""A fitted model as SQL that gives exactly the answers of `predict`, or fails loudly."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.fitted_forest import FittedForest
from cartcore.estimators.unwrapping import unwrap
from cartcore.export.parts import used_features
from cartcore.export.sql_columns import SqlColumns
from cartcore.export.sql_dialects import DIALECTS, Dialect
from cartcore.export.sql_forests import forest_columns, slots
from cartcore.export.sql_sizes import check_size
from cartcore.export.sql_trees import TreeCase, filled
from cartcore.tree.nodes import Equations

_OUTPUTS = ("prediction", "proba", "leaf")
_LONGEST_NAME = 63  # in bytes: PostgreSQL cuts off the rest


def export_sql(
    model: Any,
    dialect: Literal["duckdb", "sqlite", "postgresql", "mysql"] = "duckdb",
    output: Literal["prediction", "proba", "leaf"] = "prediction",
) -> str:
    """What to put after SELECT: an expression for each column of the answer.

    docs/deploying.md lists the column types that each database is expected to have.

    Args:
        model: A fitted tree or forest, a `PrunedTreeCV`, or a scikit-learn search over one.
        dialect: "duckdb", "sqlite", "postgresql", or "mysql", which also serves MariaDB.
        output: "prediction" gives a column per output. "proba" gives a column per class, named
            `proba_<label>`. "leaf" gives the node number, as `apply` does; for a forest, as
            `leaf_0`, `leaf_1` and so on.
    """
    fitted = unwrap(model, forests=True)
    for name, value, choices in ("dialect", dialect, DIALECTS), ("output", output, _OUTPUTS):
        if value not in choices:
            raise ValueError(
                f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}."
            )
    if output == "proba" and not fitted.classes:
        raise ValueError("output='proba' needs a classifier, and this model predicts numbers.")
    sql, trees = DIALECTS[dialect], fitted.forest.trees
    features = used_features(fitted) if output == "prediction" else fitted.asked_features
    columns = SqlColumns(fitted.schema, features, sql)
    check_size(fitted, columns, output)
    if output == "leaf":
        leaves = (filled(TreeCase(tree, columns).lines(columns.checks), str) for tree in trees)
        names = [f"leaf_{at}" for at in range(len(trees))]
        return _named(leaves, names, sql) if isinstance(fitted, FittedForest) else next(leaves)
    if isinstance(fitted, FittedForest):
        cases = forest_columns(fitted, columns, output == "prediction" and bool(fitted.classes))
    else:
        cases = _tree_columns(fitted, columns, output)
    return _named(cases, _proba_names(fitted, sql), sql) if output == "proba" else ",\n".join(cases)


def _named(cases: Iterator[str], names: list[str], sql: Dialect) -> str:
    return ",\n".join(map("{} AS {}".format, cases, map(sql.name, names)))


def _tree_columns(fitted: FittedModel, columns: SqlColumns, output: str) -> Iterator[str]:
    tree = fitted.tree
    lines = list(TreeCase(tree, columns).lines(columns.checks))
    if tree.equations is not None:
        yield filled(lines, partial(_equation, tree.equations, columns))
        return
    leaves = np.flatnonzero(tree.feature < 0)
    if output == "proba":
        shares = fitted.answers.shares(leaves)
        answers = [shares[:, slot.output, slot.code] for own in slots(fitted) for slot in own]
    else:
        answers = list(fitted.answers.predictions(leaves).reshape(len(leaves), -1).T)
    for column in answers:
        literals = dict(zip(leaves.tolist(), map(columns.dialect.literal, column), strict=True))
        yield filled(lines, literals.__getitem__)


def _proba_names(fitted: FittedModel, sql: Dialect) -> list[str]:
    """After the labels; or after their positions, if some label would not make a name."""
    tags = [""] if len(fitted.classes) == 1 else [f"_{at}" for at in range(len(fitted.classes))]
    outputs = list(zip(tags, fitted.classes, strict=True))
    names = [f"proba{tag}_{label}" for tag, labels in outputs for label in labels]
    are_plain = all(
        name.isprintable() and len(name.encode()) <= _LONGEST_NAME and max(name) <= "\uffff"
        for name in names
    )
    if are_plain and len({sql.identity(name.rstrip()) for name in names}) == len(names):
        return names
    return [f"proba{tag}_{code}" for tag, labels in outputs for code in range(len(labels))]


def _equation(equations: Equations, columns: SqlColumns, leaf: int) -> str:
    sql = columns.dialect
    total = sql.double(float(equations.intercept[leaf]))
    terms = equations.features.tolist(), equations.coef[leaf].tolist(), equations.fill.tolist()
    for feature, coef, fill in zip(*terms, strict=True):
        if coef:
            total += (
                f" + {sql.double(coef)} * COALESCE({columns[feature].number}, {sql.double(fill)})"
            )
    low, high = float(equations.low[leaf]), float(equations.high[leaf])
    if math.isinf(low) and math.isinf(high):
        return total
    # The databases share no name for the lesser of two values.
    least, most = sql.double(low), sql.double(high)
    return (
        f"CASE WHEN {total} < {least} THEN {least} WHEN {total} > {most} THEN {most} "
        f"ELSE {total} END"
    )
