"""A `Vector` to the numbers that the tree sees: learning its `Column`, or following one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from cartcore.inputs.levels import as_levels, level_type_of, ordered_levels, sorted_levels
from cartcore.inputs.notices import warn
from cartcore.inputs.numerals import warn_of_numbers_as_text
from cartcore.inputs.vectors import Vector
from cartcore.tree.levels import LevelIndex
from cartcore.tree.schema import UNSEEN, Column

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
        vector = vector.decoded()
        return Column(name, vector.kind, zoned=vector.zone is not None), vector.distinct_numbers()

    vector, distinct, codes = vector.factorize()
    seen, level_type = as_levels(distinct), level_type_of(distinct)
    is_uniform = level_type == "object" or _is_text(distinct)
    if not declared and vector.dictionary is None and not is_uniform:
        examples = {type(value): value for value in distinct[::-1]}.values()
        raise TypeError(
            f"{vector.what} mixes text, numbers or dates, such as {list(examples)}. Convert it to "
            "one type, with None for missing values, or name it in categorical_features."
        )
    if vector.kind == "ordered" and not declared and vector.dictionary is not None:
        column = Column(name, "ordered", ordered_levels(vector.orders, vector.what))
        distinct, level_type = vector.dictionary, level_type_of(vector.dictionary)
    else:
        column = Column(name, "category", sorted_levels(set(seen) - {None}))
        if not declared:
            warn_of_numbers_as_text(vector.what, column.levels)
    zoned = level_type == "datetime" and _is_zoned(vector, distinct)
    level_codes = LevelIndex(column.levels).codes
    table = [level_codes.get(level, np.nan) for level in seen]
    numbers = _recode(vector, codes, table, len(level_codes))
    return column._replace(zoned=zoned, level_type=level_type), numbers


def encode_column(vector: Vector, column: Column, index: LevelIndex) -> np.ndarray:
    """Encode new rows of a column as its training rows were."""
    if column.omitted_levels:  # no split asks about it
        return np.full(vector.n_rows, np.nan, np.float32)
    if column.has_levels:
        return _encode_levels(vector, column, index)

    vector = vector.decoded()
    is_same_kind = _CONTENTS[vector.kind] == _CONTENTS[column.kind]
    if is_same_kind and (vector.zone is not None) == column.zoned:
        return vector.numbers()
    if len(vector.without_nan().values) == 0:  # a column of nothing may be of any type
        return np.full(vector.n_rows, np.nan)
    if not is_same_kind:
        raise _changed(vector.what, _CONTENTS[vector.kind], _CONTENTS[column.kind])
    check_zone(vector.what, vector.zone is not None, column.zoned)
    return vector.numbers()


def _encode_levels(vector: Vector, column: Column, index: LevelIndex) -> np.ndarray:
    vector, distinct, codes = vector.factorize()
    seen = as_levels(distinct)
    refuse_other_sort(vector.what, seen, column.levels)
    if column.level_type == "datetime" == level_type_of(distinct) and seen:
        check_zone(vector.what, _is_zoned(vector, distinct), column.zoned)

    table: list[Any] = [np.nan if level is None else index.codes.get(level) for level in seen]
    for at in [at for at, code in enumerate(table) if code is None]:
        is_text, is_float32 = isinstance(distinct[at], str | bytes), distinct.dtype == np.float32
        equivalents = index.equivalents(seen[at], is_text, is_float32)
        if len(equivalents) > 1:
            raise ValueError(
                f"{vector.what} holds {seen[at]!r}, which could be any of the levels "
                f"{equivalents}. Convert it to the type that it had when the model was fitted."
            )
        if equivalents:
            table[at] = index.codes[equivalents[0]]
    unseen = UNSEEN if column.kind == "category" else np.nan  # it has no place in the order
    table = [unseen if code is None else code for code in table]
    return _recode(vector, codes, table, len(column.levels))


def check_zone(what: str, is_zoned: bool, was_zoned: bool) -> None:
    """A time without a zone is no instant, so it cannot be compared with one that has a zone."""
    if was_zoned and not is_zoned:
        raise ValueError(
            f"{what} has no time zone, but had one when the model was fitted. "
            "Say which zone its times are in, as with .dt.tz_localize('UTC')."
        )
    if is_zoned and not was_zoned:
        warn(
            f"{what} has a time zone, but had none when the model was fitted. The training times "
            "are read as UTC. If they were local, drop the zone, as with .dt.tz_localize(None)."
        )


def refuse_other_sort(what: str, new: Iterable[Any], known: Iterable[Any]) -> None:
    """Text in place of numbers, or the reverse, would match nothing: a mistake, not a new level."""
    sorts = {isinstance(value, str) for value in new if value is not None}
    if len(sorts) == 1 and known and not any(isinstance(value, str) in sorts for value in known):
        raise _changed(what, *(("text", "numbers") if True in sorts else ("numbers", "text")))


def _changed(what: str, now: str, before: str) -> ValueError:
    return ValueError(
        f"{what} holds {now}, but held {before} when the model was fitted. Convert it to {before}."
    )


def _recode(vector: Vector, codes: np.ndarray, table: list[Any], n_levels: int) -> np.ndarray:
    """From indices into `table` to the column's own codes, for every row."""
    if vector.missing is None and table == list(range(len(table))):
        return codes
    exact = np.float32 if n_levels <= 2**24 else np.float64
    return vector.spread(np.array(table, exact).take(codes))


def _is_text(values: np.ndarray) -> bool:
    return all(issubclass(cls, str | bytes) for cls in set(map(type, values)))


def _is_zoned(vector: Vector, times: np.ndarray) -> bool:
    return vector.zone is not None or any(getattr(time, "tzinfo", None) for time in times)
