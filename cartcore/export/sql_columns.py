"""A model's columns in SQL: the value that a tree sees, and the test of a `Condition`."""

import math
import sys
from collections import Counter
from collections.abc import Iterable
from datetime import time
from fractions import Fraction
from functools import cached_property

import numpy as np

from cartcore.export.sql_dialects import Dialect
from cartcore.tree.conditions import Condition, feature_name
from cartcore.tree.levels import Level, level_bytes, level_time
from cartcore.tree.schema import Schema, to_microseconds

_FOUR_DIGIT_YEARS = to_microseconds(np.array(["0001-01-01", "9999-12-31"], "datetime64[D]"))
_FULL_TIME = "00:00:00.000000"
_FULL_INSTANT = f"0000-00-00 {_FULL_TIME}"
# As the databases write a boolean, and as the labels of an ENUM may.
_BOOLEAN_TEXTS: dict[bool, list[Level]] = {
    False: ["0", "0.0", "f", "false", "False", "FALSE"],
    True: ["1", "1.0", "t", "true", "True", "TRUE"],
}


class SqlColumn:
    """Whatever depends on all the levels is worked out once, not at every split."""

    def __init__(self, schema: Schema, feature: int, dialect: Dialect) -> None:
        self.column, self._index = schema.columns[feature], schema.level_indices[feature]
        self.label = feature_name(schema, feature)
        self.name = dialect.name(self.label)
        self._dialect = dialect

    @cached_property
    def number(self) -> str:
        """The column as a float64, or NULL where it is missing."""
        column, value = self.column, self.name
        if column.holds_instants or column.holds_durations:
            value = self._dialect.microseconds(value, column)
        elif column.kind == "boolean":
            value = self._dialect.boolean_as_number.format(value)
        return self._dialect.double_of.format(value)

    def test(self, condition: Condition) -> str:
        """Whether a value passes the condition of one branch; NULL or false if it is missing."""
        if self.column.kind in ("category", "ordered"):
            return self._among(condition.levels, condition.negated)
        sign, threshold = ("<=", condition.high) if condition.low is None else (">", condition.low)
        if threshold is None:
            return f"{self.name if self._is_iso_text else self.number} IS NOT NULL"
        if threshold == -math.inf:  # which not every database can write
            sign, threshold = "<" if sign == "<=" else ">=", -sys.float_info.max
        if self._is_iso_text and _FOUR_DIGIT_YEARS[0] < threshold < _FOUR_DIGIT_YEARS[1]:
            return f"{self._iso_text} {sign} '{_last_instant(threshold)}'"
        return f"{self.number} {sign} {self._dialect.double(threshold)}"

    def _among(self, levels: tuple[Level, ...], negated: bool) -> str:
        value, spellings = self._value_and_spellings
        literals = [self._dialect.literal(one) for level in levels for one in spellings[level]]
        if not literals:
            return f"{value} IS NOT NULL" if negated else "1 = 0"
        return f"{value} {'NOT IN' if negated else 'IN'} ({', '.join(literals)})"

    @property
    def _is_iso_text(self) -> bool:
        is_naive = self.column.holds_instants and not self.column.zoned
        return is_naive and self._dialect.compares_times_as_text

    @property
    def _iso_text(self) -> str:
        return f"REPLACE(CAST({self.name} AS TEXT), 'T', ' ')"

    @cached_property
    def _value_and_spellings(self) -> tuple[str, dict[Level, list[Level]]]:
        """An expression to compare, and the values of it that stand for each level."""
        dialect, levels, level_type = self._dialect, self.column.levels, self.column.level_type
        text = dialect.text_of.format(self.name)
        if self.column.mixes_types:
            raise self._refusal("its levels mix types, such as text and numbers")
        if self._is_iso_text:
            value = dialect.padded.format(self._iso_text, _FULL_INSTANT, len(_FULL_INSTANT))
            return value, {x: [str(level_time(x, level_type)).replace("T", " ")] for x in levels}
        if level_type in ("datetime", "duration"):
            times = self.column.level_microseconds()
            return self.number, {x: [number] for x, number in zip(levels, times, strict=True)}
        if level_type == "time":
            clocks = {level: time.fromisoformat(str(level)) for level in levels}
            if any(clock.tzinfo for clock in clocks.values()):
                raise self._refusal("its levels are times of day with a zone")
            value = dialect.padded.format(text, _FULL_TIME, len(_FULL_TIME))
            return value, {x: [clock.isoformat("microseconds")] for x, clock in clocks.items()}
        if level_type == "bytes":
            spellings = {x: [raw.hex().upper() for raw in level_bytes(x)] for x in levels}
            return dialect.hex_of.format(self.name), spellings  # type: ignore[return-value]
        if any(isinstance(level, str) for level in levels):
            return text, {level: [level] for level in levels}
        if all(isinstance(level, bool) for level in levels):
            return text, {level: _BOOLEAN_TEXTS[bool(level)] for level in levels}
        return self._number_and_spellings()

    def _number_and_spellings(self) -> tuple[str, dict[Level, list[Level]]]:
        index, levels = self._index, self.column.levels
        if any(isinstance(level, int) and abs(level) >= 2**53 for level in levels):
            decimal = self._dialect.level_as_decimal.format(self.name)  # a double would merge them
            return decimal, {level: [level] for level in levels}
        spellings: dict[Level, list[Level]] = {level: [] for level in levels}
        for number, level in index.numbers.items():
            if math.isfinite(number) or self._dialect.has_infinity:
                spellings[level].append(int(number) if isinstance(number, bool) else number)
        double = self._dialect.level_as_double.format(self.name)
        return _rounded_to_float32(double) if index.is_float32 else double, spellings

    def _refusal(self, reason: str) -> ValueError:
        return ValueError(
            f"SQL cannot test the column {self.label!r}: {reason}. Convert it to text and refit."
        )


class SqlColumns(dict[int, SqlColumn]):
    """The columns that the SQL reads, by feature."""

    def __init__(self, schema: Schema, features: Iterable[int], dialect: Dialect) -> None:
        super().__init__({at: SqlColumn(schema, at, dialect) for at in sorted(features)})
        self.schema, self.dialect = schema, dialect
        identities = Counter(map(dialect.identity, schema.names or ()))
        for column in self.values():
            if not column.label or identities[dialect.identity(column.label)] > 1:
                raise ValueError(
                    f"SQL cannot name the column {column.label!r}: it is empty, or differs from "
                    "another only in letter case or past the longest name. Rename it and refit."
                )

    @cached_property
    def checks(self) -> list[str]:
        """A WHEN that never holds, but stops the query at a column that cannot be trusted."""
        sql = self.dialect
        complaints = [
            f"\n    WHEN {test} THEN {sql.text(f'Column {column.label} {problem}')}"
            for column in self.values()
            for test, problem in sql.checks(column.label, column.column)
        ]
        message = f"CASE{''.join(complaints)}\n  END"
        return [f"  WHEN {sql.failure.format(message)} IS NOT NULL THEN NULL"] if complaints else []

    @cached_property
    def free_prefix(self) -> str:
        """For names of our own, which must hide none of these columns."""
        prefix = "v"
        while any(column.label.lower().startswith(prefix) for column in self.values()):
            prefix += "v"
        return prefix


def _rounded_to_float32(number: str) -> str:
    """By Veltkamp's splitting, which keeps the top 24 bits, since SQLite has no float32."""
    scaled = f"{number} * {2**29 + 1}"
    return (
        f"CASE WHEN ABS({number}) < 3.5e38 THEN {scaled} - ({scaled} - {number}) ELSE {number} END"
    )


def _last_instant(threshold: float) -> str:
    """The last nanosecond that goes left. Written in full, so that no shorter spelling is later."""
    halfway = (Fraction(threshold) + Fraction(math.nextafter(threshold, math.inf))) / 2
    whole, nanoseconds = divmod(math.floor(halfway * 1000), 1000)
    if whole + nanoseconds / 1000 > threshold:  # exactly halfway, and rounded up
        whole, nanoseconds = divmod(whole * 1000 + nanoseconds - 1, 1000)
    return f"{np.datetime64(whole, 'us')}{nanoseconds:03}".replace("T", " ")
