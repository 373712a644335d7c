"""What a column's cells mean: numbers, dates or levels. A cell that does not fit is an error."""

import re
import unicodedata
from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import datetime
from functools import partial
from statistics import mode
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cartcore.cli.dialect import MISSING, number_pattern
from cartcore.cli.messages import CommandError, blaming, quoted, stray_cell
from cartcore.cli.tables import Table

Cells: TypeAlias = pa.ChunkedArray

# What a person would take for a number or a date, whether or not it can be read as one:
# 1,5  1 234  $12  (3.50)  40%  7 kg  and  2024-01-31  31/01/24  31 Jan 2024  Jan 31, 2024.
DIGITS = r"[-+\x{2212}(]?\pZ?[.,]?\p{Nd}[\p{Nd}.,\x{ff0e}'\x{2019}\pZ]*(?i:e[-+]?\d+)?[-)]?"
LIKE_A_NUMBER = rf"^[-(]?\p{{Sc}}?{DIGITS}([%\p{{Sc}}]|\pZ[\pL°/²³]{{1,4}}|[ckm]?[gm])?\)?$"
LIKE_A_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    r"|\d\d?[- ]\pL{3,9}[- ](\d\d){1,2}|\pL{3,9} \d\d?, \d{4})([T ]\d.*)?$"
)
# True of all that is LIKE_A_DATE, whose letters take Arrow milliseconds to compile at every call.
MAY_BE_A_DATE = r"^\d|, \d{4}"
NEGATIVE = r"^\((.*)\)$|^(.*)-$|^\x{2212}(.*)"  # in brackets, or with a last or a long minus
CURRENCIES = frozenset("$€£¥")
DAYS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"),
    *("%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d-%b-%y"),
)
CLOCKS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S%z")
SAMPLE_CELLS = 2000


def infer(table: Table, name: str) -> Cells:
    """A training column. Text is taken as levels only if most of it is not numbers or dates."""
    column, stated = table[name], table.dialect.date_format
    if is_numeric(column):
        return numbers(table, name)
    if is_dated(column) or pa.types.is_boolean(column.type) or pa.types.is_duration(column.type):
        return column
    if pa.types.is_dictionary(column.type):
        return pc.if_else(trimmed(table, name, MISSING).is_null(), None, column)
    cure = f"; --categorical {name!r} takes the column as labels, and --ignore {name!r} omits it"
    sample = _sample(trimmed(table, name))
    has_stated_format = stated and any(_date(stated, cell) for cell in sample.to_pylist())
    if has_stated_format or (_mostly(sample, MAY_BE_A_DATE) and _mostly(sample, LIKE_A_DATE)):
        return dates(table, name, cure)
    if _mostly(sample, LIKE_A_NUMBER):
        return numbers(table, name, cure)
    with suppress(pa.ArrowInvalid):
        if _mostly(sample, "(?i)^(true|false)$"):
            return trimmed(table, name).cast(pa.bool_())
    return levels(table, name)


def levels(table: Table, name: str, real: Collection[str] = ()) -> Cells:
    """Text labels. Parquet has nulls of its own, so there NA and its like are labels too."""
    text = trimmed(table, name, real if table.text else {*real, *MISSING})
    return map_distinct(text, partial(unicodedata.normalize, "NFC"), pa.string())


def numbers(table: Table, name: str, cure: str = "") -> Cells:
    column = table[name]
    if pa.types.is_decimal(column.type):  # Arrow rounds it rightly only by way of its text
        column = column.cast(pa.string()).cast(pa.float64())
    elif not is_numeric(column):
        column = _parse_numbers(table, name, cure)
    for code in filter(re.compile(number_pattern(".")).match, table.dialect.na):
        with suppress(ValueError):
            column = pc.if_else(column.to_numpy() == float(code), None, column)
    return column


def _parse_numbers(table: Table, name: str, cure: str) -> Cells:
    """Take off the column's unit, put the signs in front, and try each possible decimal mark."""
    text, marks = trimmed(table, name), table.dialect.decimal or ".,"
    if marks == "." or not (table.text or table.dialect.decimal):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
    unit = table.dialect.formats[name] = _unit(table, name, text)
    plain = _without_unit(text, unit)
    plain = pc.replace_substring_regex(plain, NEGATIVE, r"-\1\2\3")
    # Wide digits become plain ones. So would the ² of 10², were it not made unreadable first.
    plain = pc.utf8_normalize(pc.replace_substring_regex(plain, r"\p{No}", "?"), "NFKC")
    readings = {f"--decimal {mark}": _with_decimal_mark(plain, mark) for mark in marks}
    kind = f"a number in {unit}" if unit else "a number"
    return readings[choose(table, name, text, readings, kind, cure)]


def _unit(table: Table, name: str, text: Cells) -> str:
    """What most numbers have beside them. In new rows, it must not change the model's scale."""
    sample = _sample(text)
    numerals = sample.filter(pc.match_substring_regex(sample, r"\p{Nd}"))
    beside = pc.replace_substring_regex(numerals, rf"{DIGITS}|[-()\pZ]", "")
    found, trained = mode(beside.to_pylist() or [""]), table.trained.formats.get(name, "")
    if not table.trained.names:
        return found
    if not found:  # bare numbers are in the model's unit, but 0.4 may well mean 40%
        return "%" if trained == "%" else ""
    return found if found in CURRENCIES and not trained else trained


def _without_unit(text: Cells, unit: str) -> Cells:
    """Null where a cell lacks the unit. Only a currency may be left off."""
    if not unit:
        return text
    if unit not in CURRENCIES:
        text = pc.if_else(pc.match_substring(text, unit), text, None)
    return pc.replace_substring_regex(text, rf"\pZ*{re.escape(unit)}\pZ*", "")


def _with_decimal_mark(text: Cells, mark: str) -> Cells:
    """Null where a cell is no number under this mark."""
    readable = pc.if_else(pc.match_substring_regex(text, number_pattern(mark)), text, None)
    ungrouped = pc.replace_substring_regex(readable, rf"[^-+{mark}\pL\d]", "")
    return pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())


def dates(table: Table, name: str, cure: str = "") -> Cells:
    """In ISO 8601, or the stated format, or training's, or else any usual one that fits."""
    text = trimmed(table, name)
    sample = _sample(text)[:20].to_pylist()
    known = table.dialect.date_format or table.trained.formats.get(name, "")
    forms = [known] if table.dialect.date_format else _likely_formats(sample, known)
    first = _date(forms[0], sample[0]) if sample else None
    kind = pa.timestamp("us", "UTC" if first and first.tzinfo else None)
    form_of = {f"--date-format '{form}'": form for form in forms}
    readings = {flag: map_distinct(text, partial(_date, form_of[flag]), kind) for flag in form_of}
    flag = choose(table, name, text, readings, "a date", cure)
    table.dialect.formats[name] = form_of[flag]
    return readings[flag]


def _likely_formats(sample: list[str], known: str) -> list[str]:
    """The known format if it fits a cell that is not in ISO 8601, or else each one that does."""
    local = [cell for cell in sample if not _date("", cell)]
    if any(_date(known, cell) for cell in local):
        return [known]
    usual = (day + clock for day in DAYS for clock in CLOCKS)
    return [form for form in usual if any(_date(form, cell) for cell in local)] or [known]


def _date(form: str, cell: str) -> datetime | None:
    """The cell in this format, or else in ISO 8601."""
    with suppress(ValueError, re.error):
        return datetime.strptime(cell, form)
    with suppress(ValueError):
        return datetime.fromisoformat(cell) if re.match(r"\d{4}-|\d{8}(T|$)", cell) else None
    return None


def choose(
    table: Table, name: str, text: Cells, readings: dict[str, Cells], kind: str, cure: str
) -> str:
    """The flag of the reading that fits every cell. Any other that fits must agree with it."""
    flag, *others = sorted(readings, key=lambda flag: readings[flag].null_count)
    best = readings[flag]
    if (row := _first(pc.and_(text.is_valid(), best.is_null()))) is not None:
        raise stray_cell(table.locate(row, name), text[row].as_py(), row, kind, cure)
    for other in others:
        rival = readings[other]
        fits = rival.null_count == best.null_count
        if fits and (row := _first(pc.not_equal(best, rival))) is not None:
            values = f"{value_text(best[row])} or {value_text(rival[row])}"
            fault = f"{quoted(text[row].as_py())} may be {values}"
            raise CommandError(f"{table.locate(row, name)}: {fault}; pass {flag} or {other}")
    return flag


def value_text(value: pa.Scalar) -> str:
    try:
        return str(value)
    except OverflowError:  # an offset has moved a time out of Python's years 1 to 9999
        return str(value.cast(pa.string()))


def _first(mask: Cells) -> int | None:
    row = pc.index(mask, True).as_py()
    return None if row < 0 else row


def trimmed(table: Table, name: str, real: Collection[str] = ()) -> Cells:
    """The cells without the spaces around them, and null where one says that it is missing."""
    with blaming(f"{table.path}: a tree cannot split {name!r}; pass --ignore {name!r}"):
        text = pc.utf8_trim_whitespace(table[name].cast(pa.string()))
    markers = {"", *MISSING}.difference(real, table.dialect.not_na).union(table.dialect.na)
    missing = pc.is_in(text, pa.array(markers, pa.string()))
    return pc.if_else(missing, None, text) if pc.any(missing).as_py() else text


def map_distinct(text: Cells, convert: Callable[[str], Any], to: pa.DataType) -> Cells:
    distinct = text.unique().drop_null()
    converted = pa.array(map(convert, distinct.to_pylist()), to)
    return text if converted.equals(distinct) else converted.take(pc.index_in(text, distinct))


def _sample(text: Cells) -> Cells:
    """Evenly spread cells. They only choose the kind: every cell is then checked against it."""
    present = text.drop_null()
    return present.take(np.arange(0, len(present), 1 + len(present) // SAMPLE_CELLS))


def _mostly(text: Cells, pattern: str) -> bool:
    """Half the cells match, or most distinct ones do: a word for "missing" may outnumber them."""
    values = text.unique()
    distinct = pc.match_substring_regex(values, pattern)
    each = distinct.take(pc.index_in(text, values))
    return bool(len(text)) and (pc.mean(each).as_py() >= 0.5 or pc.mean(distinct).as_py() >= 0.8)


def is_numeric(column: Cells) -> bool:
    kind = column.type
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def is_dated(column: Cells) -> bool:
    return pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)
