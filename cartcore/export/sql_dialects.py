"""How each database spells a name, a literal, and a column as the value that the tree sees.

In the templates, {0} is a quoted column. None depends on the session's zone or on a collation.
"""

import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from cartcore.tree.schema import Column

Check = tuple[str, str]  # a test of a row's value, and what is wrong with the column if it holds
Step = dict[str, str]  # expressions by name, which may use the names of the step before

_NO_ZONE = "has no time zone, but had one in training"


class Dialect:
    name_mark = '"'
    double_of = "NULLIF(CAST({0} AS DOUBLE), 'NaN')"  # NaN, which would sort last, becomes NULL
    boolean_as_number = "{0}"
    # A column of levels that are numbers, which may be an ENUM: as a float64, and with every digit.
    level_as_double, level_as_decimal = double_of, "{0}"
    text_of = 'CAST({0} AS TEXT) COLLATE "binary"'
    hex_of = "CASE WHEN {0} IS NOT NULL THEN hex({0}) END"
    padded = "substr({0} || substr('{1}', length({0}) + 1), 1, {2})"  # to look like {1}, {2} long
    true, false = "CAST(1 AS BOOLEAN)", "CAST(0 AS BOOLEAN)"  # SQLite may read TRUE as a column
    # NULL for a NULL message {0}; otherwise an error that quotes it. SQL has no RAISE.
    failure = "json_extract('{{}}', '$ ' || {0})"
    has_infinity = True
    compares_times_as_text = False
    most_forest_bytes = 64 * 10**6  # DuckDB and SQLite take many minutes to plan more
    # A step of a subquery, in a form that planners do not merge into the next one. Merging would
    # copy an expression to each use of its name.
    one_row = "SELECT DISTINCT {0}"

    def microseconds(self, name: str, column: Column) -> str:
        """An instant since 1970, or a duration, as any type of number."""
        raise NotImplementedError

    def checks(self, label: str, column: Column) -> Iterator[Check]:
        """For what `predict` would refuse, and the database would take without a word."""
        return iter(())

    def subquery(self, steps: list[Step], answer: str, prefix: str) -> str:
        """One value, for which the steps are worked out in turn. `prefix` starts their names."""
        tables, source = [], ""
        for at, step in enumerate(steps):
            listed = ",\n".join(f"{text} AS {name}" for name, text in step.items())
            tables.append(f"{prefix}{at} AS ({self.one_row.format(listed + source)})")
            source = f" FROM {prefix}{at}"
        return "(WITH " + ",\n".join(tables) + f"\nSELECT {answer}{source})"

    def identity(self, name: str) -> object:
        """What is left of a name when the database compares it with another."""
        return name.encode().lower()

    def name(self, name: str) -> str:
        return _quote(name, self.name_mark)

    def text(self, text: str) -> str:
        return _quote(text, "'")

    def double(self, number: float) -> str:
        """A literal that is read as this very float64.

        Without an exponent it would be a DECIMAL. SQLite misreads the last bit of some shortest
        spellings, and of numbers below about 1e-290 however they are spelled.
        """
        if math.isinf(number):
            return "1e999" if number > 0 else "-1e999"
        if 0 < abs(number) < 2.0**-900:
            return f"({self.double(number * 2.0**500)} * {self.double(2.0**-500)})"
        if Decimal(repr(number)) == number:
            return np.format_float_scientific(number, trim="-", exp_digits=1)
        return f"{number:.17e}"

    def literal(self, value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return self.true if value else self.false
        if isinstance(value, float | np.floating):
            return self.double(float(value))
        if isinstance(value, int | np.integer) and not isinstance(value, np.timedelta64):
            return str(value)
        return self.text(value.decode() if isinstance(value, bytes) else str(value))


class DuckDB(Dialect):
    """The default. SQLite runs it too, unless it reads a duration or a zoned time."""

    compares_times_as_text = True  # ISO text sorts as time does, and both databases know it

    def microseconds(self, name: str, column: Column) -> str:
        return f"epoch_us({name})"

    def checks(self, label: str, column: Column) -> Iterator[Check]:
        # SQLite reads a quoted name that is no column as a string. Only then does its case matter.
        name = self.name(label)
        if (swapped := name.encode().swapcase().decode()) != name:
            yield f"{name} <> {swapped}", "is not in the table"
        elif label not in column.levels:
            is_own_name = f"CAST({name} AS TEXT) = {self.text(label)}"
            yield f"typeof({name}) = 'text' AND {is_own_name}", "is not in the table"
        if column.zoned:
            yield f"typeof({name}) NOT LIKE '%TIME ZONE' AND {name} IS NOT NULL", _NO_ZONE
        elif column.holds_instants:
            text = f"CAST({name} AS TEXT)"
            is_plain = (
                f"{text} LIKE '____-__-__%' AND ltrim(substr({text}, 12), '0123456789:.') = ''"
            )
            yield f"NOT ({is_plain})", "must hold ISO 8601 times without a zone, as in training"


class SQLite(Dialect):
    name_mark = "`"  # a name in double quotes that is no column would be read as a string
    double_of = level_as_double = "CAST({0} AS DOUBLE)"

    def microseconds(self, name: str, column: Column) -> str:
        """The fraction and the offset are cut out: strftime rounds one and misreads the other."""
        if not column.holds_instants:
            return name
        clock, zone = _clock_and_zone(name)
        digits = f"replace({zone}, ':', '')"
        minutes_and_seconds = f"substr({digits}, 4, 2) * 60 + substr({digits}, 6, 2)"
        sign = f"(CASE substr({zone}, 1, 1) WHEN '-' THEN -1 ELSE 1 END)"
        offset = f"{sign} * (substr({digits}, 2, 2) * 3600 + {minutes_and_seconds})"
        decimals = 6 if column.levels else 9  # a level is cut off at the microsecond
        fraction = f"round(('0' || substr({clock}, 20, {decimals + 1})) * 1e9) / 1e3"
        return f"(strftime('%s', substr({clock}, 1, 19)) - {offset}) * 1000000 + {fraction}"

    def checks(self, label: str, column: Column) -> Iterator[Check]:
        name = self.name(label)
        if column.holds_instants:
            clock, zone = _clock_and_zone(name)
            is_time = f"{name} LIKE '____-__-__%' AND strftime('%s', {clock}) IS NOT NULL"
            is_zone = f"upper({zone}) IN ('', 'Z', 'UTC') OR {zone} GLOB '[+-][0-9][0-9]*'"
            yield (
                f"{name} IS NOT NULL AND NOT ({is_time} AND ({is_zone}))",
                "must hold ISO 8601 times",
            )
            if column.zoned:
                yield f"{zone} = ''", _NO_ZONE
        elif not column.levels:
            is_no_number = f"typeof({name}) = 'text' AND CAST({name} AS DOUBLE) <> {name}"
            yield is_no_number, "holds text, but held numbers in training"


def _clock_and_zone(name: str) -> tuple[str, str]:
    """ISO 8601 text in two parts: up to the last digit of the time, and what follows."""
    rest = f"ltrim(substr({name}, 12), '0123456789:.')"
    return f"substr({name}, 1, length({name}) - length({rest}))", f"trim({rest})"


class PostgreSQL(Dialect):
    double_of = "NULLIF(CAST({0} AS float8), 'NaN')"
    boolean_as_number = "CAST({0} AS integer)"
    # An ENUM has no cast but to text. The text of a real is too short to be read as a float8.
    level_as_double = (
        "NULLIF(CASE WHEN pg_typeof(COALESCE({0}, NULL)) = CAST('real' AS regtype) "
        "THEN CAST(CAST(CAST({0} AS text) AS real) AS float8) "
        "ELSE CAST(CAST({0} AS text) AS float8) END, 'NaN')"
    )
    level_as_decimal = "NULLIF(CAST(CAST({0} AS text) AS numeric), 'NaN')"
    # A cast to text would drop the blanks that pad a CHAR(n), which a client does read.
    text_of = '(CASE WHEN {0} IS NOT NULL THEN concat({0}) END COLLATE "C")'
    hex_of = "upper(encode({0}, 'hex'))"
    true, false = "TRUE", "FALSE"
    failure = "CAST({0} AS integer)"
    one_row = "SELECT {0} LIMIT 1 OFFSET 0"

    def microseconds(self, name: str, column: Column) -> str:
        return f"EXTRACT(EPOCH FROM {name}) * 1000000"

    def checks(self, label: str, column: Column) -> Iterator[Check]:
        if column.zoned:
            yield f"pg_typeof({self.name(label)}) <> CAST('timestamptz' AS regtype)", _NO_ZONE
        numbers = [level for level in column.levels if not isinstance(level, str)]
        for kind, width in ("real", np.float32), ("float8", np.float64):
            if any(_needs_extra_digits(number, width) for number in numbers):
                is_kind = f"pg_typeof({self.name(label)}) = CAST('{kind}' AS regtype)"
                is_rounded = "CAST(current_setting('extra_float_digits') AS integer) < 1"
                yield f"{is_kind} AND {is_rounded}", "needs SET extra_float_digits = 1"

    def subquery(self, steps: list[Step], answer: str, prefix: str) -> str:
        """The server would spend minutes compiling a query whose estimated cost is high.

        So a last step offers many rows and takes one, and the planner counts only that share.
        """
        last = {"answer": answer, "spare": "generate_series(1, 1000000000)"}
        return super().subquery([*steps, last], "answer", prefix)

    def identity(self, name: str) -> object:
        return name.encode()[:63].decode(errors="ignore")

    def text(self, text: str) -> str:
        """Only in an E string does a backslash mean the same under every setting."""
        quoted = super().text(text)
        return "E" + quoted.replace("\\", "\\\\") if "\\" in text else quoted

    def double(self, number: float) -> str:
        return f"float8 '{float(number)!r}'"


def _needs_extra_digits(number: float, width: type[np.floating]) -> bool:
    """Whether the number changes if written with only the digits that its type always keeps."""
    with np.errstate(over="ignore"):
        return bool(width(f"{number:.{np.finfo(width).precision}g}") != width(number))


class MySQL(Dialect):
    """MariaDB too."""

    name_mark = "`"
    # A cast reads an ENUM's position. COALESCE gives its text, and leaves a number as it is.
    double_of = "CAST(COALESCE({0}) AS DOUBLE)"
    # A label that is no number would be read as 0, so it becomes a number that is no level.
    _or_unseen = "IF(CONCAT({0}) NOT REGEXP '^[-+]?[.]?[0-9][0-9.]*([eE][-+]?[0-9]+)?$', "
    level_as_double = f"{_or_unseen}-1.2345e308, {double_of})"
    level_as_decimal = _or_unseen + "0.12345, CAST(COALESCE({0}) AS DECIMAL(65, 20)))"
    text_of = "CAST(CONVERT({0} USING utf8mb4) AS BINARY)"
    hex_of = "HEX({0})"
    padded = "SUBSTR(CONCAT({0}, SUBSTR('{1}', LENGTH({0}) + 1)), 1, {2})"
    true, false = "TRUE", "FALSE"
    has_infinity = False
    most_forest_bytes = 14 * 10**6  # by default, MariaDB takes a statement of 16 MiB

    def microseconds(self, name: str, column: Column) -> str:
        if column.zoned:
            return f"UNIX_TIMESTAMP({name}) * 1000000"
        instant = name if column.holds_instants else f"TIMESTAMP('1970-01-01', {name})"
        return f"TIMESTAMPDIFF(MICROSECOND, '1970-01-01', {instant})"

    def subquery(self, steps: list[Step], answer: str, prefix: str) -> str:
        """In MariaDB, JSON_TABLE is the only table that can read the columns of the outer query."""
        tables = []
        for at, step in enumerate(steps):
            values = ",\n".join(step.values())
            names = ", ".join(f"{name} DOUBLE PATH '$[{i}]'" for i, name in enumerate(step))
            table = f"JSON_TABLE(JSON_ARRAY({values}), '$' COLUMNS ({names}))"
            tables.append(f"{table} AS {prefix}{at}")
        # RAND keeps MariaDB from reusing the answer of a row whose text only collates alike.
        return f"(SELECT {answer} FROM " + ",\n".join(tables) + " WHERE RAND() < 1)"

    def identity(self, name: str) -> object:
        return name.lower()

    def text(self, text: str) -> str:
        """In hexadecimal where sql_mode or the connection's character set could change it."""
        if text.isascii() and text.isprintable() and "\\" not in text:
            return "_utf8mb4" + super().text(text)
        return f"_utf8mb4 X'{text.encode().hex()}'"


DIALECTS = {"duckdb": DuckDB(), "sqlite": SQLite(), "postgresql": PostgreSQL(), "mysql": MySQL()}


def _quote(text: str, mark: str) -> str:
    if "\0" in text:
        raise ValueError(f"SQL cannot hold the NUL character in {text!r}. Remove it and fit again.")
    return mark + text.replace(mark, mark * 2) + mark
