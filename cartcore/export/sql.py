"""A fitted model as one flat SQL CASE that gives exactly the answers of `predict`."""

import math
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Any, Literal

import numpy as np

from cartcore.estimators.base import BaseTree
from cartcore.export.fitted import fitted_tree
from cartcore.tree.conditions import Condition, branches, feature_name
from cartcore.tree.schema import Column, to_microseconds
from cartcore.tree.text import Equation

# A time as microseconds. SQLite keeps instants as ISO text and its date functions round to
# milliseconds, so the fraction of a second is cut out of the text and added on its own.
_MICROSECONDS = {
    "duckdb": {"datetime": "epoch_us({0})", "duration": "epoch_us({0})"},
    "sqlite": {
        "datetime": "strftime('%s', substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789'))"
        " * 1000000 + round(CAST('0' || substr({0}, 20) AS DOUBLE) * 1e9) / 1e3",
        "duration": "{0}",
    },
}
_FOUR_DIGIT_YEARS = to_microseconds(np.array(["0001-01-01", "9999-12-31"], "datetime64[D]"))


def export_sql(model: Any, dialect: Literal["duckdb", "sqlite"] = "duckdb") -> str:
    """A CASE expression over the feature names; for several outputs, one each, with commas between.

    It runs in both DuckDB and SQLite. `dialect` matters only to durations and zoned datetimes.
    """
    model = fitted_tree(model)
    if dialect not in _MICROSECONDS:
        raise ValueError(f"dialect must be 'duckdb' or 'sqlite', not {dialect!r}.")
    _check_names(model)
    tests = dict(_leaf_tests(model, dialect))
    outputs: list[Iterator[str]]
    if model.tree_.equations is None:
        predictions = model._predict_nodes(np.array(list(tests))).reshape(len(tests), -1)
        outputs = [map(_literal, output) for output in predictions.T]
    else:
        outputs = [_equations(model, list(tests), dialect)]
    cases = ("".join(map("  WHEN {} THEN {}\n".format, tests.values(), out)) for out in outputs)
    return ",\n".join(f"CASE\n{case}END" for case in cases)


def _check_names(model: BaseTree) -> None:
    tree, names = model.tree_, model.schema_.names or ()
    read = set(tree.feature.tolist()).union(tree.equations.features if tree.equations else ())
    spellings = Counter(name.encode().lower() for name in names)  # SQL folds ASCII letters only
    for feature, name in enumerate(names):
        if feature in read and (not name or spellings[name.encode().lower()] > 1):
            raise ValueError(
                f"SQL cannot name the column {name!r}: it is empty, or differs from another only "
                "in letter case. Rename it and fit again."
            )


def _leaf_tests(model: BaseTree, dialect: str) -> Iterator[tuple[int, str]]:
    """Each leaf with its WHEN, in the order in which they must be tried.

    The first WHEN that holds wins, so the branch that comes second needs no test. The smaller
    subtree comes first: then no WHEN has more than log2(leaves) tests, however deep the tree is.
    """
    stack: list[tuple[int, int, tuple[str, ...]]] = [(0, model.tree_.node_count, ())]
    while stack:
        node, size, tests = stack.pop()
        children = branches(model.tree_, model.schema_, node)
        if not children:
            yield node, " AND ".join(tests) or "1 = 1"
            continue
        left_size = children[1][0] - children[0][0]
        sized = zip((left_size, size - 1 - left_size), children, strict=True)
        (small_size, (small, condition)), (large_size, (large, _)) = sorted(sized)
        stack.append((large, large_size, tests))
        stack.append((small, small_size, (*tests, _test(condition, dialect))))


def _test(condition: Condition, dialect: str) -> str:
    """True for the rows that take one branch of a split; false or NULL for the others."""
    column, name = condition.column, _quote(condition.name, '"')
    has_levels = column.kind in ("category", "ordered")
    if has_levels and not all(_is_small_number(level) for level in column.levels):
        value = name
    else:
        value = _number(name, column, dialect)
    if column.kind == "ordered":
        # A level that training never saw has no place in the order, and counts as missing.
        listed = set(condition.levels)
        levels = [level for level in column.levels if (level in listed) != condition.missing]
        test = _among(value, levels, negated=condition.missing)
    elif condition.passes_no_value:
        return f"{value} IS NULL"
    elif condition.passes_every_value:
        test = f"{value} IS NOT NULL"
    elif column.kind == "category":
        test = _among(value, list(condition.levels), condition.negated)
    else:
        sign, threshold = ("<=", condition.high) if condition.low is None else (">", condition.low)
        assert threshold is not None
        first, last = _FOUR_DIGIT_YEARS
        if column.kind == "datetime" and not column.zoned and first < threshold < last:
            # ISO text sorts as time does, and it is the one form that both databases know.
            test = f"REPLACE(CAST({name} AS VARCHAR), 'T', ' ') {sign} '{_last_instant(threshold)}'"
        else:
            test = f"{value} {sign} {_double(threshold)}"
    return f"({test} OR {value} IS NULL)" if condition.missing else test


def _among(value: str, levels: list[Any], negated: bool) -> str:
    return f"{value} {'NOT IN' if negated else 'IN'} ({', '.join(map(_literal, levels))})"


def _is_small_number(level: object) -> bool:
    """Whether the level is a number that no other number becomes when cast to a double."""
    return isinstance(level, float) or (isinstance(level, int) and abs(level) < 2**53)


def _number(name: str, column: Column, dialect: str) -> str:
    """The column as the float64 that the tree sees. NaN, which DuckDB sorts last, becomes NULL."""
    value = _MICROSECONDS[dialect].get(column.kind, "{0}").format(name)
    return f"NULLIF(CAST({value} AS DOUBLE), 'NaN')"


def _last_instant(threshold: float) -> str:
    """The last nanosecond that goes left. Written in full, so that no shorter spelling is later."""
    halfway = (Fraction(threshold) + Fraction(math.nextafter(threshold, math.inf))) / 2
    whole, nanoseconds = divmod(math.floor(halfway * 1000), 1000)
    if whole + nanoseconds / 1000 > threshold:  # exactly halfway, and rounded up
        whole, nanoseconds = divmod(whole * 1000 + nanoseconds - 1, 1000)
    return f"{np.datetime64(whole, 'us')}{nanoseconds:03}".replace("T", " ")


def _equations(model: BaseTree, leaves: list[int], dialect: str) -> Iterator[str]:
    schema = model.schema_
    columns = {feature_name(schema, at): column for at, column in enumerate(schema.columns)}
    for leaf in leaves:
        equation = Equation.of_node(model.tree_, schema, leaf)
        total = _double(equation.intercept)
        for name, coef in equation.coef.items():
            value = _number(_quote(name, '"'), columns[name], dialect)
            total += f" + {_double(coef)} * COALESCE({value}, {_double(equation.fill[name])})"
        if math.isfinite(equation.low) or math.isfinite(equation.high):
            # The databases share no name for the lesser of two values.
            low, high = _double(equation.low), _double(equation.high)
            total = (
                f"CASE WHEN {total} < {low} THEN {low} WHEN {total} > {high} THEN {high} "
                f"ELSE {total} END"
            )
        yield total


def _literal(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return f"CAST({int(value)} AS BOOLEAN)"  # SQLite reads TRUE as a column, if one is so named
    if isinstance(value, float | np.floating):
        return _double(float(value))
    if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
        return str(value)
    return _quote(value.decode() if isinstance(value, bytes) else str(value), "'")


def _double(number: float) -> str:
    """A literal that both databases read as this very float64.

    Without an exponent DuckDB reads a DECIMAL. SQLite misreads the last bit of some shortest
    spellings, and of numbers below about 1e-290 however they are spelled.
    """
    if math.isinf(number):
        return "1e999" if number > 0 else "-1e999"
    if 0 < abs(number) < 2.0**-900:
        return f"({_double(number * 2.0**500)} * {_double(2.0**-500)})"
    if Decimal(repr(number)) == number:
        return np.format_float_scientific(number, trim="-", exp_digits=1)
    return f"{number:.17e}"


def _quote(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Remove it and fit again.")
    return mark + text.replace(mark, mark * 2) + mark
