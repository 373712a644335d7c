"""A fitted model as SQL that gives exactly the answers of `predict`, or fails loudly."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.estimators.unwrapping import unwrap
from cartcore.export.sql_columns import SqlColumn
from cartcore.export.sql_dialects import DIALECTS, Dialect
from cartcore.tree.conditions import Condition, branches, narrowed
from cartcore.tree.nodes import Equations

_OUTPUTS = ("prediction", "proba", "leaf")
_MAX_NESTING = 7  # of CASE within CASE: at 9, SQLite's parser overflows on a time's expression
_MAX_REPEATS = 16  # of a test, before it is worth a CASE of its own: it may list many levels
_LONGEST_NAME = 63  # in bytes: PostgreSQL cuts off the rest


def export_sql(
    model: Any,
    dialect: Literal["duckdb", "sqlite", "postgresql", "mysql"] = "duckdb",
    output: Literal["prediction", "proba", "leaf"] = "prediction",
) -> str:
    """What to put after SELECT: a CASE over the feature names for each column of the answer.

    docs/deploying.md lists the column types that each database is expected to have.

    Args:
        model: A fitted tree, a `PrunedTreeCV`, or a scikit-learn search over a tree.
        dialect: "duckdb", "sqlite", "postgresql", or "mysql", which also serves MariaDB.
        output: "prediction" gives a column per output. "proba" gives a column per class, named
            `proba_<label>`. "leaf" gives the node number, as `apply` does.
    """
    fitted = unwrap(model)
    for name, value, choices in ("dialect", dialect, DIALECTS), ("output", output, _OUTPUTS):
        if value not in choices:
            raise ValueError(
                f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}."
            )
    if output == "proba" and not fitted.classes:
        raise ValueError("output='proba' needs a classifier, and this model predicts numbers.")
    sql = DIALECTS[dialect]
    columns = _read_columns(fitted, sql, with_equations=output == "prediction")
    lines = list(_lines(fitted, columns, sql))
    leaves = np.array([line.leaf for line in lines if line.leaf is not None])

    def case(answers: list[str]) -> str:
        answer_of = dict(zip(leaves.tolist(), answers, strict=True))
        return "\n".join(text if leaf is None else text + answer_of[leaf] for text, leaf in lines)

    if output == "leaf":
        return case(list(map(str, leaves)))
    if output == "proba":
        shares = fitted.answers.shares(leaves)
        cases = (
            case(list(map(sql.double, shares[:, at, code].tolist())))
            for at, labels in enumerate(fitted.classes)
            for code in range(len(labels))
        )
        return ",\n".join(map("{} AS {}".format, cases, map(sql.name, _proba_names(fitted, sql))))
    if (equations := fitted.tree.equations) is not None:
        return case([_equation(equations, leaf, columns, sql) for leaf in leaves])
    predictions = fitted.answers.predictions(leaves).reshape(len(leaves), -1)
    return ",\n".join(case(list(map(sql.literal, answers))) for answers in predictions.T)


def _read_columns(fitted: FittedModel, sql: Dialect, with_equations: bool) -> dict[int, SqlColumn]:
    """The columns that the SQL reads, by feature."""
    tree, schema = fitted.tree, fitted.schema
    features = fitted.asked_features
    if with_equations and tree.equations is not None:
        is_used = tree.equations.coef[tree.feature < 0].any(axis=0)
        features.update(tree.equations.features[is_used].tolist())
    columns = {feature: SqlColumn(schema, feature, sql) for feature in sorted(features)}
    identities = Counter(map(sql.identity, schema.names or ()))
    for column in columns.values():
        if not column.label or identities[sql.identity(column.label)] > 1:
            raise ValueError(
                f"SQL cannot name the column {column.label!r}: it is empty, or differs from "
                "another only in letter case or past the longest name. Rename it and refit."
            )
    return columns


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


class _Line(NamedTuple):
    text: str
    leaf: int | None = None  # the one whose answer ends the line


class _Subtree(NamedTuple):
    node: int
    n_nodes: int
    nesting: int  # the number of CASEs around it
    tests: tuple[str, ...]  # what leads to it within the innermost one
    n_repeats: int  # the splits below the first of those tests, which each write it again
    ranges: dict[int, Condition]  # what is left of each ordered column

    @property
    def is_worth_a_case(self) -> bool:
        """Until there is nesting to spare for the whole subtree, tests are joined with AND."""
        spare = _MAX_NESTING - self.nesting
        is_long_chain = spare > 0 and self.n_repeats >= _MAX_REPEATS
        return is_long_chain or len(self.tests) * spare >= math.log2(self.n_nodes / 2)


def _lines(fitted: FittedModel, columns: dict[int, SqlColumn], sql: Dialect) -> Iterator[_Line]:
    """Nested CASEs, in which a row takes about one test for each split above its leaf.

    The first WHEN that holds wins, so the larger child of a split needs no test and no CASE of its
    own. Only the smaller child nests, and that happens at most log2(leaves) times on a path.
    """
    tree, checks = fitted.tree, list(_checks(columns, sql))
    yield from map(_Line, ["CASE", *checks])
    if tree.node_count == 1:
        yield from (_Line("  WHEN 1 = 1 THEN ", 0), _Line("END"))
        return
    stack: list[_Subtree | _Line] = [_Line("END"), _Subtree(0, tree.node_count, 1, (), 0, {})]
    while stack:
        if isinstance(top := stack.pop(), _Line):
            yield top
            continue
        indent = "  " * top.nesting
        opening = f"{indent}WHEN {' AND '.join(top.tests)} THEN " if top.tests else f"{indent}ELSE "
        if top.n_nodes == 1:
            yield _Line(opening, top.node)
        elif top.is_worth_a_case:
            yield _Line(opening + "CASE")
            nested = top._replace(nesting=top.nesting + 1, tests=(), n_repeats=0)
            stack += [_Line(indent + "END"), nested]
        else:
            stack += _larger_and_smaller(fitted, top, columns)


def _larger_and_smaller(
    fitted: FittedModel, parent: _Subtree, columns: dict[int, SqlColumn]
) -> tuple[_Subtree, _Subtree]:
    children = branches(fitted.tree, fitted.schema, parent.node)
    left_size = children[1].child - children[0].child
    n_repeats = parent.n_repeats + bool(parent.tests)
    sides = []
    for (child, condition), size in zip(
        children, (left_size, parent.n_nodes - 1 - left_size), strict=True
    ):
        ranges = parent.ranges
        if condition.column.kind == "ordered":  # list only the levels that can come this far
            ranges = narrowed(ranges, condition)
        subtree = parent._replace(node=child, n_nodes=size, n_repeats=n_repeats, ranges=ranges)
        sides.append((subtree, ranges.get(condition.feature, condition), condition.missing))
    (small, asked, takes_missing), (large, otherwise, _) = sorted(sides, key=lambda s: s[0].n_nodes)
    column = columns[asked.feature]
    # A test is NULL or false for a missing value, so it is put to the side that does not take one.
    test = f"NOT COALESCE({column.test(otherwise)}, 1 = 0)" if takes_missing else column.test(asked)
    return large, small._replace(tests=(*parent.tests, test))


def _checks(columns: dict[int, SqlColumn], sql: Dialect) -> Iterator[str]:
    """A first WHEN that never holds, but stops the query where a column cannot be trusted."""
    complaints = [
        f"\n    WHEN {test} THEN {sql.text(f'Column {column.label} {problem}')}"
        for column in columns.values()
        for test, problem in sql.checks(column.label, column.column)
    ]
    if complaints:
        message = f"CASE{''.join(complaints)}\n  END"
        yield f"  WHEN {sql.failure.format(message)} IS NOT NULL THEN NULL"


def _equation(equations: Equations, leaf: int, columns: dict[int, SqlColumn], sql: Dialect) -> str:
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
