"""A `Vector` to the numbers that the tree sees: learning its `Column`, or following one."""

import datetime
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from cartcore.inputs.vectors import Vector, as_numpy_time
from cartcore.tree.schema import UNSEEN, Column, Level

_CONTENTS = {
    "number": "numbers",
    "boolean": "numbers",
    "category": "text",
    "datetime": "dates",
    "duration": "durations",
}


def learn_column(vector: Vector, name: str | None, declared: bool) -> tuple[Column, np.ndarray]:
    """Describe and encode a training column. `declared`: categorical_features names it."""
    if not declared and vector.kind not in ("category", "ordered"):
        return Column(name, vector.kind, zoned=vector.zoned), vector.distinct_numbers()

    vector, distinct, codes = vector.factorize()
    seen = _as_levels(distinct)
    if not declared and vector.dictionary is None and not _is_text(distinct):
        raise TypeError(
            f"{vector.what} mixes text, numbers or dates. Convert it to one type, with None "
            "for missing values, or name it in categorical_features."
        )
    if vector.kind == "ordered" and not declared and vector.dictionary is not None:
        levels = [
            level for level in dict.fromkeys(_as_levels(vector.dictionary)) if level is not None
        ]
        column = Column(name, "ordered", tuple(levels))
    else:
        column = Column(name, "category", sorted_levels(set(seen) - {None}))
    return column, _recode(vector, seen, codes, column.level_codes(), np.nan)


def sorted_levels(levels: set[Level]) -> tuple[Level, ...]:
    """So that neither the order of the rows nor a frame's own codes matter."""
    return tuple(sorted(levels, key=lambda level: (isinstance(level, str), level)))


def encode_column(vector: Vector, column: Column, level_codes: Mapping[Level, int]) -> np.ndarray:
    """Encode new rows of a column as its training rows were."""
    if column.kind in ("category", "ordered"):
        vector, distinct, codes = vector.factorize()
        seen = _as_levels(distinct)
        refuse_other_sort(vector.what, seen, column.levels)
        unseen = UNSEEN if column.kind == "category" else np.nan  # it has no place in the order
        return _recode(vector, seen, codes, level_codes, unseen)

    vector = vector.decoded()
    if _CONTENTS[vector.kind] == _CONTENTS[column.kind]:
        return vector.numbers()
    if len(vector.without_nan().values) == 0:  # a column of nothing may be of any type
        return np.full(vector.n_rows, np.nan)
    raise _changed(vector.what, _CONTENTS[vector.kind], _CONTENTS[column.kind])


def refuse_other_sort(what: str, new: Iterable[Any], known: Iterable[Any]) -> None:
    """Text in place of numbers, or the reverse, would match nothing: a mistake, not a new level."""
    sorts = {isinstance(value, str) for value in new if value is not None}
    if len(sorts) == 1 and known and not any(isinstance(value, str) in sorts for value in known):
        raise _changed(what, *(("text", "numbers") if True in sorts else ("numbers", "text")))


def _changed(what: str, now: str, before: str) -> ValueError:
    return ValueError(
        f"{what} holds {now}, but held {before} when the model was fitted. Convert it to {before}."
    )


def _recode(
    vector: Vector,
    seen: list[Any],
    codes: np.ndarray,
    level_codes: Mapping[Level, int],
    unseen: float,
) -> np.ndarray:
    """From indices into `seen` to the column's own codes, for every row."""
    table = [np.nan if level is None else level_codes.get(level, unseen) for level in seen]
    if vector.missing is None and table == list(range(len(table))):
        return codes
    exact = np.float32 if len(level_codes) <= 2**24 else np.float64
    return vector.spread(np.array(table, exact).take(codes))


def _is_text(values: np.ndarray) -> bool:
    return all(issubclass(cls, str | bytes) for cls in set(map(type, values)))


def _as_levels(values: np.ndarray) -> list[Any]:
    """Each value as the `Level` that stands for it in any container, or None if it is missing."""
    items = list(values) if values.dtype.kind in "Mm" else values.tolist()
    if set(map(type, items)) <= {str, int, bool}:
        return items
    return [_as_level(value) for value in items]


def _as_level(value: Any) -> Level | None:
    if isinstance(value, datetime.date | np.datetime64):
        return str(np.datetime_as_string(as_numpy_time(value).astype("M8[us]"), "auto"))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(as_numpy_time(value).astype("m8[us]").item())
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or value != value:
        return None
    if type(value) in (str, int, bool):
        return value
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Real) or type(value).__name__ == "Decimal":
        return int(value) if float(value).is_integer() and value == int(value) else float(value)
    return str.__str__(value) if isinstance(value, str) else str(value)
