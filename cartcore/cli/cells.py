"""What a column's cells mean: numbers, dates or levels. A cell that does not fit is an error."""

import unicodedata
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cartcore.cli.dialect import NUMBER
from cartcore.cli.messages import CommandError, listing, note
from cartcore.cli.tables import Table, loosely
from cartcore.tree.notation import count_text
from cartcore.tree.schema import Column, Level

# What a person would take for a number or a date, whether or not it can be read as one:
# 1,5  1 234  $12  (3.50)  40%  7 kg  and  2024-01-31  31/01/24  31 Jan 2024  Jan 31, 2024.
LIKE_A_NUMBER = (
    rf"{NUMBER}|^[-+\x{{2212}}(]?\p{{Sc}}?\pZ?[.,]?\p{{Nd}}[\p{{Nd}}.,'\x{{2019}}\pZ]*"
    r"(e[-+]?\d+)?([-%\p{Sc})]|\pZ[\pL°/²³]{1,4})?$"
)
LIKE_A_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    r"|\d\d?[- ]\pL{3,9}[- ](\d\d){1,2}|\pL{3,9} \d\d?, \d{4})([T ]\d.*)?$"
)
SAMPLE_CELLS = 2000
TRUTH = {"true": True, "false": False, "1": True, "0": False}


def infer(table: Table, name: str) -> pa.ChunkedArray:
    """A training column. Text is taken as levels only if most of it is not numbers or dates."""
    column = table[name]
    if is_numeric(column) or is_dated(column) or _is_declared(column):
        return column
    cure = f", or --categorical {name!r} to take the column as labels"
    sample = _sample(trimmed(table, name).drop_null())
    if _mostly(sample, LIKE_A_DATE) or _has_date_format(sample, table.dialect.date_format):
        return _dates(table, name, cure)
    if _mostly(sample, LIKE_A_NUMBER):
        return _numbers(table, name, cure)
    return levels(table, name)


def conform(table: Table, name: str, trained: Column) -> pa.ChunkedArray:
    """A column of new rows, read as the kind that the model was trained on."""
    column = table[name]
    if trained.kind in ("category", "ordered"):
        return _known_levels(table, name, trained.levels)
    if trained.kind == "datetime":
        return column if is_dated(column) else _dates(table, name)
    if trained.kind == "duration":
        if not pa.types.is_duration(column.type):
            raise CommandError(f"{table.path}: {name!r} must hold durations, in a Parquet file")
        return column
    if is_numeric(column) or column.type == pa.bool_():
        return column
    return _booleans(table, name) if trained.kind == "boolean" else _numbers(table, name)


def levels(table: Table, name: str) -> pa.ChunkedArray:
    """Text labels. Those that differ only in spelling stay apart, but the user is told."""
    column = _map_distinct(trimmed(table, name), _composed, pa.string())
    first_spelling: dict[str, str] = {}
    for level in column.unique().drop_null().to_pylist():
        if (other := first_spelling.setdefault(loosely(level), level)) != level:
            note(
                f"{_cell(table, name, pc.index(column, level).as_py())} holds {level!r}, which is "
                f"taken to differ from {other!r}; if they are one level, spell them alike"
            )
            break
    return column


def is_missing(table: Table, name: str) -> pa.ChunkedArray:
    column = table[name] if is_numeric(table[name]) else trimmed(table, name)
    return column.is_null(nan_is_null=True)


def _known_levels(table: Table, name: str, known: tuple[Level, ...]) -> pa.ChunkedArray:
    if known and all(isinstance(level, bool) for level in known):
        column = _booleans(table, name)
    elif known and not any(isinstance(level, str) for level in known):
        column = table[name] if is_numeric(table[name]) else _numbers(table, name)
    else:
        exact = {str(level) for level in known}
        spelled = {_composed(level.strip()): level for level in exact}
        spelled |= {level: level for level in exact}
        text = trimmed(table, name, not_missing=frozenset(exact))
        column = _map_distinct(text, lambda cell: spelled.get(_composed(cell), cell), pa.string())
    seen = set(known)
    if unseen := [cell for cell in column.unique().drop_null().to_pylist() if cell not in seen]:
        note(
            f"{_cell(table, name, pc.index(column, unseen[0]).as_py())}: training never saw "
            f"{listing(unseen, 3)}; check the spelling"
        )
    return column


def _numbers(table: Table, name: str, other_cure: str = "") -> pa.ChunkedArray:
    text = trimmed(table, name)
    plain = pc.replace_substring(text, "\N{MINUS SIGN}", "-")
    if table.dialect.thousands:
        plain = pc.replace_substring(plain, table.dialect.thousands, "")
    if table.dialect.decimal == ",":
        # A point left in the cell may mark thousands, so it is made unreadable.
        for old, new in ((".", "?"), (",", ".")):
            plain = pc.replace_substring(plain, old, new)
    try:
        return plain.cast(pa.float64())
    except pa.ArrowInvalid:
        readable = pc.match_substring_regex(plain, NUMBER)
        cure = "--decimal or --thousands for other notations" + other_cure
        _refuse_strays(table, name, text, readable, "a number", cure)
        raise


def _dates(table: Table, name: str, other_cure: str = "") -> pa.ChunkedArray:
    text, pattern = trimmed(table, name), table.dialect.date_format
    dates = _map_distinct(text, lambda cell: _parse_date(cell, pattern), pa.timestamp("us"))
    cure = "--date-format such as %d/%m/%Y" + other_cure
    _refuse_strays(table, name, text, dates.is_valid(), f"a {pattern or 'YYYY-MM-DD'} date", cure)
    return dates


def _parse_date(cell: str, pattern: str | None) -> datetime | None:
    try:
        moment = datetime.strptime(cell, pattern) if pattern else datetime.fromisoformat(cell)
    except ValueError:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else moment


def _has_date_format(sample: pa.ChunkedArray, pattern: str | None) -> bool:
    return bool(pattern) and any(_parse_date(cell, pattern) for cell in sample.to_pylist())


def _booleans(table: Table, name: str) -> pa.ChunkedArray:
    text = trimmed(table, name)
    truths = _map_distinct(text, lambda cell: TRUTH.get(cell.lower()), pa.bool_())
    _refuse_strays(table, name, text, truths.is_valid(), "true or false", "")
    return truths


def _refuse_strays(
    table: Table, name: str, text: pa.ChunkedArray, readable: pa.ChunkedArray, kind: str, cure: str
) -> None:
    strays = pc.and_kleene(text.is_valid(), pc.invert(readable))
    if total := pc.sum(strays).as_py():
        row = pc.index(strays, True).as_py()
        cell = text[row].as_py()
        others = f" (nor {count_text(total - 1, 'other')})" if total > 1 else ""
        cures = [cure] if cure else []
        # Calling 1,5 or $12 missing would throw a real value away.
        if not (cure and pc.match_substring_regex(text[row], LIKE_A_NUMBER).as_py()):
            if row == 0:
                cures.insert(0, "--skip N if it is the header under N lines of title")
            cures.insert(0, f"--na {cell!r} if it means missing")
        raise CommandError(
            f"{_cell(table, name, row)}: {cell!r} is not {kind}{others}; mend it, or pass "
            + ", ".join(cures)
        )


def trimmed(table: Table, name: str, not_missing: frozenset[str] = frozenset()) -> pa.ChunkedArray:
    """The cells without the spaces around them, and null where one says that it is missing."""
    try:
        text = pc.utf8_trim_whitespace(table[name].cast(pa.string()))
    except pa.ArrowException as error:
        raise CommandError(
            f"{table.path}: a tree cannot split {name!r}, of type {table[name].type}; "
            f"pass --ignore {name!r}"
        ) from error
    markers = {"", *table.dialect.missing} - not_missing
    missing = pc.is_in(text, pa.array(markers, pa.string()))
    return pc.if_else(missing, None, text) if pc.any(missing).as_py() else text


def _map_distinct(
    text: pa.ChunkedArray, convert: Callable[[str], Any], to: pa.DataType
) -> pa.ChunkedArray:
    distinct = text.unique().drop_null()
    converted = pa.array([convert(cell) for cell in distinct.to_pylist()], to)
    return converted.take(pc.index_in(text, distinct))


def _sample(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Evenly spread cells. They only choose the kind: every cell is then checked against it."""
    return text.take(np.arange(0, len(text), 1 + len(text) // SAMPLE_CELLS))


def _mostly(text: pa.ChunkedArray, pattern: str) -> bool:
    """Half the cells match, or most distinct ones do: a word for "missing" may outnumber them."""

    def share(cells: pa.ChunkedArray) -> float:
        return pc.mean(pc.match_substring_regex(cells, pattern)).as_py() or 0

    return share(text) >= 0.5 or share(text.unique()) >= 0.8


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _cell(table: Table, name: str, row: int) -> str:
    return f"{table.locate(row)}, column {name!r}"


def is_numeric(column: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)


def is_dated(column: pa.ChunkedArray) -> bool:
    return pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)


def _is_declared(column: pa.ChunkedArray) -> bool:
    checks = (pa.types.is_boolean, pa.types.is_duration, pa.types.is_dictionary)
    return any(check(column.type) for check in checks)
