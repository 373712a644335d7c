"""How a table is written: as the flags state it, as a model recalls it, or as its rows show it."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

MISSING = frozenset({"NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"})
VALUE = re.compile(r"[-+\u2212($€£]*([.,]?\d[-+\d\s.,\uff0e:/'eETZ]*|inf)[%)€]?$")  # number, date
UNIT = re.compile(r"^[^\d.,]{1,2}|\D{1,5}$")  # or a sign, before or after a number

Row = list[str]


@dataclass
class Dialect:
    sep: str | None = None  # None, here and below: not known. " ": any run of blanks
    header: bool | None = None
    skip: int = 0
    sheet: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    date_format: str | None = None
    na: list[str] = field(default_factory=list)  # words for missing besides the usual ones
    not_na: list[str] = field(default_factory=list)
    names: Row = field(default_factory=list)  # of every column, in the file's order
    formats: dict[str, str] = field(default_factory=dict)  # a column's date format, or its unit


def common_width(rows: list[Row]) -> int:
    """The length of row that holds the most cells, so that many short titles do not outvote it."""
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width] > 1, width * counts[width]), default=0)


def count_titles(rows: list[Row], trained: Dialect) -> int:
    """The rows above the header, which is the first with a name over every column in use."""
    width, body = common_width(rows), rows[len(rows) // 2 :]
    in_use = {at for row in body for at, cell in enumerate(row[:width]) if at and cell}
    for at, row in enumerate(rows[:-1]):
        is_one_short = width > 1 and len(row) == width - 1 and all(row)
        if is_one_short and not holds_names(rows[at + 1], rows, trained):
            return at  # R puts no name above its row names
        filled = {column for column, cell in enumerate(row) if cell}
        if len(row) < width or max(filled) >= width or not in_use <= filled:
            continue
        if not holds_names(row, rows[at:], trained):
            # With no header, a short row above may be damaged data, which must not vanish.
            return at if all(_is_title(above, row) for above in rows[:at]) else 0
        if len({row[column] for column in filled}) == len(filled):
            return at  # a row that repeats a name only groups the names below it
    return 0


def _is_title(row: Row, data: Row) -> bool:
    """A comment, or words alone above a column of numbers."""
    is_words = row[0] not in MISSING and not VALUE.match(row[0]) and not any(row[1:])
    return row[0].startswith(("#", "```")) or (is_words and bool(VALUE.match(data[0])))


def holds_names(top: Row, rows: list[Row], trained: Dialect) -> bool | None:
    """Whether `top` is names or data, judged by the cells below it. None if it may be either."""
    known = set(map(loosely, trained.names))
    if known and 2 * len(known.intersection(map(loosely, top))) > min(len(known), len(top)):
        return True
    below = [row for row in rows if len(row) == len(top) and row is not top]
    # Each cell of `top`, with those under it.
    columns = {cell: [row[at] for row in below if row[at]] for at, cell in enumerate(top) if cell}
    values = {cell: under for cell, under in columns.items() if VALUE.match(cell)}
    words = {cell: columns[cell] for cell in columns.keys() - values.keys() - MISSING}
    word_over_values = any(map(_are_mostly_values, words.values()))
    if trained.header is False and not word_over_values:
        return False
    # Where labels repeat, a first row of data comes again, and a name does not.
    recurs = [word in under for word, under in words.items() if len({word, *under}) <= len(under)]
    if words and not values:
        share = sum(recurs) / max(1, len(recurs))
        return word_over_values or (None if share == 0.5 else share < 0.5)
    if _may_number_the_columns(top, below, values):
        return True if word_over_values or not top[0] else None
    return None if word_over_values or (words and not any(recurs)) else False


def _are_mostly_values(cells: list[str]) -> bool:
    return 2 * sum(1 for cell in cells if VALUE.match(cell)) > len(cells)


def _may_number_the_columns(top: Row, below: list[Row], values: dict[str, list[str]]) -> bool:
    """Rising whole numbers can be names: pandas' 0, 1, 2, or years, or a spectrum's wavelengths."""
    run = [int(cell) for cell in top if re.fullmatch(r"\d{1,9}", cell)]
    if len(run) < max(2, len(values)) or run != sorted(set(run)):
        return False
    under = [cell for column in values.values() for cell in column]
    are_over_fractions = len(under) > 2 * len(run) and not any(map(str.isdecimal, under))
    has_index = top[:2] == ["", "0"] and [row[0] for row in below[:2]] == ["0", "1"]
    are_years = run[0] > 1900 and run[-1] < 2100
    return are_over_fractions or has_index or are_years or run[:3] == [0, 1, 2]


def decimal_mark(cells: set[str], sep: str | None, trained: Dialect) -> str | None:
    """The mark that these cells prove, as 1,5 does and 1,500 does not. None leaves it open."""
    bare = {UNIT.sub("", " ".join(cell.split())) for cell in cells}
    fit_point = set(filter(re.compile(number_pattern(".")).match, bare))
    fit_comma = set(filter(re.compile(number_pattern(",")).match, bare))
    only_fit = {".": fit_point - fit_comma, ",": fit_comma - fit_point}
    proven = {mark for mark in only_fit if only_fit[mark]}
    if trained.decimal and trained.sep == sep:
        return trained.decimal if proven <= {trained.decimal} else None
    if proven:  # among commas, "1,2" may as well be a list
        return proven.pop() if len(proven) == 1 and sep not in proven else None
    return None if sep == ";" or any("," in cell for cell in fit_point) else "."


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark. Any other mark must group its digits, as in 1,234,567."""
    group = "[.,'\u2019_ ]".replace(decimal, "")
    whole = rf"(\d+|[1-9]\d?\d?({group}\d\d\d?)*{group}\d\d\d)"
    return rf"(?i)^[-+]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def loosely(text: str) -> str:
    """What is left of a name without its letter case, width, spacing and full stops."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(folded.replace("_", " ").split()).rstrip(".")
