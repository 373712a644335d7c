"""The caller's distinct values as levels, which do not depend on the container they came in."""

import datetime
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np

from cartcore.inputs.vectors import as_numpy_time, kind_of_time
from cartcore.tree.levels import Level, LevelType


def as_levels(values: np.ndarray) -> list[Any]:
    """Each value as the `Level` that stands for it, or None if it is missing."""
    items = list(values) if values.dtype.kind in "Mm" else values.tolist()
    if set(map(type, items)) <= {str, int, bool}:
        return items
    return [_as_level(value) for value in items]


def _as_level(value: Any) -> Level | None:
    if value is None or value != value:
        return None
    if isinstance(value, datetime.date | np.datetime64):
        return str(np.datetime_as_string(as_numpy_time(value).astype("M8[us]"), "auto"))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(as_numpy_time(value).astype("m8[us]").item())
    if isinstance(value, np.generic):
        value = value.item()
    if type(value) in (str, int, bool):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if _is_number(type(value)):
        return int(value) if float(value).is_integer() and value == int(value) else float(value)
    return str.__str__(value) if isinstance(value, str) else str(value)


def _is_number(cls: type) -> bool:
    return issubclass(cls, Real | np.bool_) or cls.__name__ == "Decimal"


def level_type_of(values: np.ndarray) -> LevelType:
    """What the levels of these values stand for."""
    types = set(map(type, values)) if values.dtype == object else {values.dtype.type}
    return common_level_type(map(_level_type, types - {type(None)}))


def common_level_type(level_types: Iterable[LevelType]) -> LevelType:
    distinct = set(level_types)
    return "mixed" if len(distinct) > 1 else next(iter(distinct), "plain")


def _level_type(cls: type) -> LevelType:
    if kind := kind_of_time(cls):
        return kind
    if issubclass(cls, datetime.time):
        return "time"
    if issubclass(cls, bytes):
        return "bytes"
    return "plain" if issubclass(cls, str) or _is_number(cls) else "object"


def sorted_levels(levels: set[Level]) -> tuple[Level, ...]:
    """So that neither the order of the rows nor a frame's own codes matter."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def ordered_levels(orders: Sequence[np.ndarray], what: str) -> tuple[Level, ...]:
    """The one order that agrees with those that the chunks of a column declare."""
    sorter: TopologicalSorter[Level] = TopologicalSorter()
    neighbours: set[tuple[Level, Level]] = set()
    for order in orders:
        levels = [level for level in dict.fromkeys(as_levels(order)) if level is not None]
        if len(orders) == 1:
            return tuple(levels)
        neighbours.update(pairwise(levels))
        for at, level in enumerate(levels):
            sorter.add(level, *levels[max(at - 1, 0) : at])
    try:
        merged = tuple(sorter.static_order())
        if neighbours.issuperset(pairwise(merged)):  # or two levels could change places
            return merged
    except CycleError:
        pass
    raise ValueError(
        f"{what} is ordered, but its chunks do not declare one order of its levels. "
        "Give them all the same categories, or name it in categorical_features."
    )
