"""A category's levels, and finding the one that a new value stands for.

The same value reaches us in many types: 2 or "2", 0.1 in float32 or in float64, a date or its
text. Two different texts, such as "2" and "02", are always two levels.
"""

import re
from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, time, timedelta
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

Level: TypeAlias = str | int | float | bool
# Any other value is kept as its text, and its column remembers what it was.
LevelType: TypeAlias = Literal["plain", "datetime", "duration", "time", "bytes", "object", "mixed"]

NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[-+]?inf")
_INTERVAL = re.compile(r"([(\[])([^,]+), ?([^,]+)([)\]])")
_BOOLEANS = {"false": False, "true": True}
_FLOAT32_MAX = float(np.finfo(np.float32).max)


class LevelIndex:
    """The codes of one column's levels. The tables for other types are made when first needed."""

    def __init__(self, levels: tuple[Level, ...], level_type: LevelType = "plain") -> None:
        self.codes = {level: code for code, level in enumerate(levels)}
        self._level_type = level_type

    def equivalents(self, value: Level, is_text: bool, is_float32: bool) -> list[Level]:
        """The levels that a value may stand for, when it equals none of them.

        `is_text` is False for the text that stands in for a date, an interval or the like.
        """
        if is_text and self._level_type in ("plain", "bytes"):
            if not self._numbers:
                return []
            value = _meaning(value)  # type: ignore[assignment]
            if value in self.codes:
                return [value]
        elif not isinstance(value, str) and str(value) in self.codes:
            return [str(value)]
        elif same := self._by_meaning.get(_meaning(value)):
            return same
        if not isinstance(value, int | float):
            return []
        rounded = to_float32(value)
        if self.is_float32:
            return [rounded] if rounded in self.codes else []
        # Every small whole number fits float32, so only its type can show that one was rounded.
        if rounded == value and (is_float32 or isinstance(value, float)):
            return self._by_float32.get(rounded, [])
        return []

    @cached_property
    def is_float32(self) -> bool:
        """Whether the levels came from float32, as 0.10000000149011612 did."""
        fractions = [level for level in self._numbers if isinstance(level, float)]
        return all(to_float32(level) == level for level in self._numbers) and any(
            float(str(np.float32(level))) != level for level in fractions
        )

    @cached_property
    def numbers(self) -> dict[float, Level]:
        """Each numeric level by its own value and, if that is a fraction, by its float32 too.

        If `is_float32`, a value is rounded to float32 before it is looked up.
        """
        rounded = (to_float32(level) for level in self._numbers)
        fractions = [number for number in rounded if isinstance(number, float) and number % 1 > 0]
        groups = ((number, self._by_float32[number]) for number in fractions)
        aliases = {number: levels[0] for number, levels in groups if len(levels) == 1}
        return aliases | {level: level for level in self._numbers}

    @cached_property
    def _by_float32(self) -> dict[Hashable, list[Level]]:
        """The numeric levels that round to each float32."""
        return _grouped((to_float32(level), level) for level in self._numbers)

    @cached_property
    def _numbers(self) -> list[float]:
        return [level for level in self.codes if not isinstance(level, str)]

    @cached_property
    def _by_meaning(self) -> dict[Hashable, list[Level]]:
        return _grouped((_meaning(level), level) for level in self.codes if isinstance(level, str))


def level_time(level: Level, level_type: LevelType) -> np.datetime64 | np.timedelta64:
    """The instant or the duration that a level is the text of, in microseconds."""
    if level_type == "datetime":
        return np.datetime64(str(level), "us")
    days, _, clock = str(level).rpartition(", ")  # as in "-1 day, 23:59:59.500000"
    hours, minutes, seconds = map(float, clock.split(":"))
    whole_days = int(days.partition(" ")[0] or 0)
    return np.timedelta64(timedelta(whole_days, seconds, minutes=minutes, hours=hours), "us")


def level_bytes(level: Level) -> list[bytes]:
    r"""The bytes behind a level, in which `\xff` is one undecodable byte or four plain ones."""
    plain = str(level).encode()
    raw = re.sub(rb"\\x([89a-f][0-9a-f])", lambda match: bytes.fromhex(match[1].decode()), plain)
    return (
        [plain, raw] if raw != plain and raw.decode(errors="backslashreplace") == level else [plain]
    )


def to_float32(number: float) -> float:
    """The nearest float32. A number beyond its range stays as it is."""
    return float(np.float32(number)) if abs(number) <= _FLOAT32_MAX else number


def _grouped(pairs: Iterable[tuple[Hashable, Level]]) -> dict[Hashable, list[Level]]:
    groups: dict[Hashable, list[Level]] = {}
    for key, level in pairs:
        groups.setdefault(key, []).append(level)
    return groups


def _meaning(level: Level) -> Hashable:
    """The number, boolean, interval or time that a text spells; otherwise the level itself."""
    if not isinstance(level, str):
        return level
    if NUMBER.fullmatch(level):
        with suppress(ValueError):
            return int(level)
        return float(level)
    if interval := _INTERVAL.fullmatch(level):
        return tuple(map(_meaning, interval.groups()))
    with suppress(ValueError, OverflowError):
        instant = datetime.fromisoformat(level)
        return instant.astimezone(UTC).replace(tzinfo=None) if instant.tzinfo else instant
    with suppress(ValueError):
        return time.fromisoformat(level)
    return _BOOLEANS.get(level.lower(), level)
