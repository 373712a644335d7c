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

from cartcore.cli.dialect import CURRENCY, FRACTION, MISSING, MONEY, number_pattern
from cartcore.cli.messages import CommandError, StrayCellError, blaming, note, quoted, stray_cell
from cartcore.cli.tables import Table

Cells: TypeAlias = pa.ChunkedArray

# What a person would take for a number or a date, whether or not it can be read as one:
# 1,5  1 234  $12  (3.50)  40%  7 kg  and  2024-01-31  31/01/24  31 Jan 2024  20240131T0930.
DIGITS = r"[-+\x{2212}(]?\pZ?[.,]?\p{Nd}[\p{Nd}.,\x{ff0e}'\x{2019}\pZ]*(?i:e[-+]?\d+)?[-)]?"
LIKE_A_NUMBER = rf"^[-(]?({MONEY})?{DIGITS}(%|{CURRENCY}|\pZ[\pL°/²³]{{1,4}}|[ckm]?[gm])?\)?$"
LIKE_A_DATE = (
    r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d{4}-?W\d\d(-?\d)?"
    r"|\d\d?[- ][^ -@]{3,9}[- ](\d\d){1,2}|[^ -@]{3,9} \d\d?, \d{4})([T ]\d.*)?$"
    r"|^[12]\d{3}[01]\d[0-3]\d(T\d\d| \d\d:?\d\d)"
)
NEGATIVE = r"^\((.*)\)$|^(.*)-$|^\x{2212}(.*)"  # in brackets, or with a last or a long minus
DAYS = (
    *("%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y"),
    *("%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d-%b-%y", "%d %b %y"),
)
CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S%z", "%H.%M.%S", "%I:%M %p", "%I:%M:%S %p")
# Words for missing that are also codes of countries or regions, each with the form of such codes.
CODES = {"NA": "^[A-Z]{2,5}$", "na": "^[a-z]{2}$"}
LIKE_A_GAP = r"(?i)^([^\pL\pN]+|#.*|tb[acd]|unknown|missing|n\W?[ad]\.?)$"
SAMPLE_CELLS = 2000
FEW_LABELS = 20
NUMBERS_PER_LABEL = 5  # 1 to 5 beside 6+ are labels, and more numbers than that are a quantity
NEAR_YEARS = 10


class FewLabelsError(CommandError):
    """A stray cell of a column that may as well be labels."""


def infer(table: Table, name: str) -> Cells:
    """A training column. Text is taken as levels only if it is not numbers or dates."""
    column, kind, stated = table[name], table[name].type, table.dialect.date_format
    if is_numeric(column):
        return numbers(table, name)
    if kind == pa.bool_() or (pa.types.is_temporal(kind) and not pa.types.is_time(kind)):
        return column
    if pa.types.is_dictionary(kind):
        return pc.if_else(trimmed(table, name, MISSING).is_null(), None, column)
    cure = f"; --categorical {name!r} takes the column as labels, and --ignore {name!r} omits it"
    text = trimmed(table, name)
    sample = _sample(text)
    has_stated_format = stated and any(_date(stated, cell) for cell in sample.to_pylist())
    with suppress(FewLabelsError):
        if has_stated_format or _mostly(sample, LIKE_A_DATE):
            return dates(table, name, cure)
        if _mostly(sample, LIKE_A_NUMBER):
            return numbers(table, name, cure)
    with suppress(pa.ArrowInvalid, StrayCellError, FewLabelsError):
        if _mostly(sample, "(?i)^(true|false)$"):
            return text.cast(pa.bool_())
        if len(sample.unique()) > FEW_LABELS and _mostly(sample, r"^[\d.,]+ ?[A-Za-z/]{2,}$"):
            return numbers(table, name)  # a longer word is a unit only if every cell has it
    return levels(table, name)


def _are_labels(text: Cells, read: Cells, name: str) -> bool:
    """Times such as 18.00.00, or a few values that recur, such as 3+ beside 1 and 2."""
    if _matches(text.unique().drop_null(), r"^([01]?\d|2[0-4])\.[0-5]\d\.[0-5]\d$").all():
        return True
    strays, counts = text.filter(read.is_null()).drop_null().value_counts().flatten()
    n_labels = (~_matches(strays, LIKE_A_GAP) & (counts.to_numpy() > 1)).sum()
    n_values = pc.count_distinct(read).as_py()
    most_values = NUMBERS_PER_LABEL * n_labels if is_numeric(read) else 0
    are_few = n_labels and n_values <= most_values and n_values + len(strays) <= FEW_LABELS
    return are_few and name not in strays.to_pylist()


def levels(table: Table, name: str, real: Collection[str] | None = None) -> Cells:
    """Text labels. Parquet has nulls of its own, so there NA and its like are labels too."""
    text = trimmed(table, name, (real or ()) if table.text else MISSING)
    labels = text.unique().drop_null()
    if real is None and table.text and not _matches(labels, "(?i)^(yes|no|true|false)$").all():
        written = trimmed(table, name, MISSING).unique().to_pylist()
        is_apart = None in written and name != table.target  # the gaps are spelled otherwise
        codes = [c for c in CODES if is_apart or _matches(labels, CODES[c]).mean() > 0.5]
        if codes := [code for code in codes if code in written]:
            note(f"{codes[0]!r} is a label of {name!r}; pass --na {codes[0]} if it means missing")
            text = trimmed(table, name, codes)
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
    # 80% is 80 in text and 0.8 in a workbook. A model keeps to the scale that it was fitted on.
    units = table.dialect.formats.get(name, ""), table.trained.formats.get(name, "")
    if factor := {(FRACTION, "%"): 100.0, ("%", FRACTION): 0.01}.get(units):
        return pc.round(pc.multiply(column, factor), 12)  # 0.07 * 100 is not quite 7
    if units == ("", "%") and table.percentages is not None:
        doubt = "in a workbook, 0.8 may mean 80% or 0.8%; format it as a percentage, in an .xlsx"
        size = abs(column.to_numpy())  # beside a bare 10 or more, 0.8 is no fraction
        table.refuse((size > 0) & (size < 1) & ~(size >= 10).any(), name, doubt)
    if table.trained.names and "" in units and "%" in "".join(units):
        note(f"{table.path}: {name!r} has % here or in training, not both; it is not rescaled")
    return column


def _parse_numbers(table: Table, name: str, cure: str) -> Cells:
    """Take off the column's unit, put the signs in front, and try each possible decimal mark."""
    text, marks = trimmed(table, name), table.dialect.decimal or ".,"
    if marks == "." or not (table.text or table.dialect.decimal):
        with suppress(pa.ArrowInvalid):
            return text.cast(pa.float64())
    plain, unit = text, _unit(table, name, text)
    if unit and not re.fullmatch(MONEY, unit):  # only a currency may be left off, or a zero's unit
        fits = pc.match_substring_regex(text, rf"{re.escape(unit)}|^0+([.,]0+)?$")
        plain = pc.if_else(fits, text, None)
    if unit:
        table.dialect.formats[name] = unit
        plain = pc.replace_substring_regex(plain, rf"\pZ*{re.escape(unit)}\pZ*", "")
    plain = pc.replace_substring_regex(plain, NEGATIVE, r"-\1\2\3")
    # Wide digits become plain ones. So would the ² of 10², were it not made unreadable first.
    plain = pc.utf8_normalize(pc.replace_substring_regex(plain, r"\p{No}", "?"), "NFKC")
    readings = {f"--decimal {mark}": _with_decimal_mark(plain, mark) for mark in marks}
    kind = f"a number in {unit}" if unit else "a number"
    return readings[choose(table, name, readings, kind, cure)]


def _unit(table: Table, name: str, text: Cells) -> str:
    """What most numbers have beside them. In new rows, it must not change the model's scale."""
    numerals = _sample(text.filter(pc.match_substring_regex(text, r"[^\P{Nd}0]|0.*[^0.,]")))
    beside = pc.replace_substring_regex(numerals, rf"{DIGITS}|[-()\pZ]", "")
    found, trained = mode(beside.to_pylist() or [""]), table.trained.formats.get(name, "")
    is_free = not table.trained.names or not found or (not trained and re.fullmatch(MONEY, found))
    return found if is_free else trained.replace(FRACTION, "%")


def _with_decimal_mark(text: Cells, mark: str) -> Cells:
    """Null where a cell is no number under this mark."""
    readable = pc.if_else(pc.match_substring_regex(text, number_pattern(mark)), text, None)
    ungrouped = pc.replace_substring_regex(readable, rf"[^-+{mark}\pL\d]", "")
    return pc.replace_substring(ungrouped, ",", ".").cast(pa.float64())


def dates(table: Table, name: str, cure: str = "") -> Cells:
    """In ISO 8601, or the stated format, or training's, or else any usual one that fits."""
    text, trained = trimmed(table, name), table.trained.formats.get(name, "")
    sample, known = _sample(text)[:20].to_pylist(), table.dialect.date_format or trained
    forms = [trained if trained.startswith(f"{known} from ") else known]
    local = [cell for cell in sample if not _date("", cell)]
    if not table.dialect.date_format and not any(_date(known, cell) for cell in local):
        usual = (f"{day} {clock}".strip() for day in DAYS for clock in ("", *CLOCKS))
        forms = [form for form in usual if any(_date(form, cell) for cell in local)] or forms
    first = _date(forms[0], sample[0]) if sample else None
    kind = pa.timestamp("us", "UTC" if first and first.tzinfo else None)
    form_of = {f"--date-format '{form}'": form for form in forms}
    readings = {flag: map_distinct(text, partial(_date, form_of[flag]), kind) for flag in form_of}
    flag = choose(table, name, readings, "a date", cure)
    form, column = form_of[flag], readings[flag]
    if "%y" in form and " from " not in form and form != trained and sample:
        form += f" from {_first_year(table, name, column, form)}"
        column = map_distinct(text, partial(_date, form), kind)
    table.dialect.formats[name] = form
    return column


def _first_year(table: Table, name: str, column: Cells, form: str) -> int:
    """Of the century that holds the column's two-digit years. strptime put them in 1969 to 2068."""
    years, now = pc.year(column.drop_null()).to_numpy(), datetime.now().year
    first, last, latest = years.min(), years.max(), years[years <= now].max(initial=0)
    # The century ends in the clearly wider of two stretches with no dates: now, or after the last.
    gap_now, gap_after = years[years > now].min(initial=9999) - latest, first + 100 - last
    is_old, is_current = first < 2000, latest >= now - NEAR_YEARS
    if last <= now or (is_old and gap_now >= max(NEAR_YEARS, gap_after * (1 + is_current))):
        return min(first, latest + gap_now - 100, max(now + 2, latest + NEAR_YEARS) - 99)
    is_near = last <= now + NEAR_YEARS and (is_current or not is_old)
    if not (is_near or (is_old and is_current and gap_after >= 2 * max(NEAR_YEARS, gap_now))):
        cure = f"name the earliest, as in --date-format '{form} from {now - 99}'"
        fault = f"the year {last % 100} may be in either century; {cure}"
        table.refuse(pc.year(column).to_numpy() == last, name, fault)
    return (first + last) // 2 - 49


def _date(form: str, cell: str) -> datetime | None:
    """The cell in this format, or else in ISO 8601. "%y from 1930" reads 1930 to 2029."""
    layout, _, first_year = form.partition(" from ")
    with suppress(ValueError, OverflowError, re.error):
        day = datetime.strptime(cell, layout)
        start = int(first_year or day.year)
        return day.replace(year=start + (day.year - start) % 100)
    with suppress(ValueError):
        return datetime.fromisoformat(cell) if re.match(r"\d{4}[-W]|\d{8}([T ]|$)", cell) else None
    return None


def choose(table: Table, name: str, readings: dict[str, Cells], kind: str, cure: str = "") -> str:
    """The flag of the reading that fits every cell. Any other that fits must agree with it."""
    flag, *others = sorted(readings, key=lambda flag: readings[flag].null_count)
    text, best = trimmed(table, name), readings[flag]
    if (row := pc.index(pc.and_(text.is_valid(), best.is_null()), True).as_py()) >= 0:
        stray = stray_cell(table.locate(row, name), text[row].as_py(), row, kind, cure)
        raise FewLabelsError(stray) if _are_labels(text, best, name) else stray
    for other in (other for other in others if readings[other].null_count == best.null_count):
        if (row := pc.index(pc.not_equal(best, readings[other]), True).as_py()) >= 0:
            values = " or ".join(str(readings[f][row].cast(pa.string())) for f in (flag, other))
            fault = f"{quoted(text[row].as_py())} may be {values}"
            raise CommandError(f"{table.locate(row, name)}: {fault}; pass {flag} or {other}")
    return flag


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
    return text.drop_null()[:: 1 + (len(text) - text.null_count) // SAMPLE_CELLS]


def _matches(text: Cells, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, pattern))


def _mostly(text: Cells, pattern: str) -> bool:
    """Half the cells match, or most distinct ones do: a word for "missing" may outnumber them."""
    values, counts = text.value_counts().flatten()
    fit = _matches(values, pattern)
    return bool(fit.any() and (np.average(fit, weights=counts) >= 0.5 or fit.mean() >= 0.8))


def is_numeric(column: Cells) -> bool:
    kind = column.type
    return pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
