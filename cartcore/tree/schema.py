"""What each column of X was at fit time, and what the numbers in the tree stand for.

kind      the number that the tree sees                            split by
number    itself                                                   threshold
boolean   0 or 1                                                   threshold
category  its index in `levels`, which are sorted; -1 if unseen    subset
ordered   its index in `levels`, in their declared order           threshold
datetime  microseconds since 1970 in UTC; no zone is read as UTC   threshold
duration  microseconds                                             threshold
"""

import math
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from cartcore.tree.levels import Level, LevelIndex, LevelType, level_time

Kind: TypeAlias = Literal["number", "boolean", "category", "ordered", "datetime", "duration"]

UNSEEN = -1


class Column(NamedTuple):
    """What one column of X was in training.

    Attributes:
        name: Its name, or None.
        kind: "number", "boolean", "category", "ordered", "datetime" or "duration".
        levels: The levels of a category, sorted, or of an ordered column, in their order.
        zoned: Whether its times, or the times that are its levels, had a time zone.
        level_type: What the levels stand for, where they are not plain numbers or text.
        omitted_levels: None, unless a model file left the levels out, as no split asks about the
            column. Then it says whether they were "text" or "numbers".
    """

    name: str | None = None
    kind: Kind = "number"
    levels: tuple[Level, ...] = ()
    zoned: bool = False
    level_type: LevelType = "plain"
    omitted_levels: Literal["text", "numbers"] | None = None

    @property
    def has_levels(self) -> bool:
        """Whether it is of a kind that has levels, listed or not."""
        return self.kind in ("category", "ordered")

    @property
    def has_text_levels(self) -> bool:
        return self.omitted_levels == "text" or any(isinstance(x, str) for x in self.levels)

    def without_levels(self) -> "Column":
        if not self.levels:
            return self
        omitted: Literal["text", "numbers"] = "text" if self.has_text_levels else "numbers"
        return self._replace(levels=(), omitted_levels=omitted)

    @property
    def holds_instants(self) -> bool:
        return "datetime" in (self.kind, self.level_type)

    @property
    def holds_durations(self) -> bool:
        return "duration" in (self.kind, self.level_type)

    @property
    def mixes_types(self) -> bool:
        """Whether no typed column, such as a database's, could hold all its levels."""
        return self.level_type == "mixed" or len({isinstance(x, str) for x in self.levels}) > 1

    def level_microseconds(self) -> np.ndarray:
        """Levels that are instants or durations, as the numbers that such a column would hold."""
        return to_microseconds(np.array([level_time(x, self.level_type) for x in self.levels]))


@dataclass(frozen=True)
class Schema:
    """The columns in the order that `Tree.feature` counts them. All have a name, or none has."""

    columns: tuple[Column, ...]

    @staticmethod
    @lru_cache(maxsize=16)
    def of_numbers(n_features: int) -> "Schema":
        """The schema of a plain numeric matrix."""
        return Schema((Column(),) * n_features)

    @cached_property
    def distinct(self) -> tuple[tuple[Column, ...], np.ndarray]:
        """The different columns, and which of them each column is. A wide matrix has very few.

        Columns with levels all count as different, since the levels 1 and True are equal.
        """
        columns, first = self.columns, self.columns[0]
        if self.names is not None:
            return columns, np.arange(len(columns))
        if not first.levels and columns.count(first) == len(columns):
            return (first,), np.zeros(len(columns), np.uint8)
        places: dict[Column | int, int] = {}
        keys = (at if column.levels else column for at, column in enumerate(columns))
        order = np.array([places.setdefault(key, len(places)) for key in keys])
        return tuple(columns[key] if isinstance(key, int) else key for key in places), order

    def each(self, measure: Callable[[Column], object]) -> np.ndarray:
        """measure(column) for every column. It is called once for those that are alike."""
        columns, order = self.distinct
        return np.array([measure(column) for column in columns]).take(order, 0)

    def with_levels_only_of(self, features: Container[int]) -> "Schema":
        columns = list(self.columns)
        for at in self._positions(lambda column: bool(column.levels)):
            columns[at] = columns[at] if at in features else columns[at].without_levels()
        return Schema(tuple(columns))

    @cached_property
    def omitted_columns(self) -> tuple[int, ...]:
        """The positions of the columns whose levels a file left out."""
        return self._positions(lambda column: bool(column.omitted_levels))

    @cached_property
    def names(self) -> tuple[str, ...] | None:
        if self.columns[0].name is None:
            return None
        return tuple(column.name for column in self.columns if column.name is not None)

    @cached_property
    def n_levels(self) -> tuple[int, ...]:
        """As `Data.n_levels` wants it."""
        counts = self.each(lambda c: len(c.levels) if c.kind == "category" else 0)
        return tuple(counts.tolist()) if counts.any() else ()

    @cached_property
    def level_indices(self) -> tuple[LevelIndex, ...]:
        """Kept, so that predicting a few rows does not pay for every level."""
        return tuple(LevelIndex(column.levels, column.level_type) for column in self.columns)

    @cached_property
    def encoded_columns(self) -> tuple[int, ...]:
        """The positions of the columns that the tree does not read as they stand."""
        return self._positions(lambda column: column.kind not in ("number", "boolean"))

    @cached_property
    def is_numeric(self) -> bool:
        return not self.encoded_columns

    def _positions(self, holds: Callable[[Column], bool]) -> tuple[int, ...]:
        return tuple(np.flatnonzero(self.each(holds)).tolist())


def to_microseconds(times: np.ndarray) -> np.ndarray:
    """datetime64 or timedelta64 values as float64, NaT as NaN. The unit changes no bit."""
    unit, step = np.datetime_data(times.dtype)
    if unit in ("Y", "M", "generic") or step != 1:
        unit = "D" if unit in ("Y", "M", "generic") else unit
        times = times.astype(f"{times.dtype.kind}8[{unit}]")
    ticks = times.astype(np.int64)
    tick, microsecond = np.timedelta64(1, unit), np.timedelta64(1, "us")  # type: ignore[call-overload]
    if tick >= microsecond:
        numbers = ticks * float(tick // microsecond)
    else:
        whole, rest = np.divmod(ticks, microsecond // tick)
        numbers = whole + rest / (microsecond // tick)
    numbers[np.isnat(times)] = np.nan
    return numbers


def from_microseconds(number: float, kind: Kind) -> np.datetime64 | np.timedelta64:
    """The datetime or duration that a finite number stands for, rounded down to a microsecond."""
    whole = math.floor(number)
    return np.datetime64(whole, "us") if kind == "datetime" else np.timedelta64(whole, "us")
