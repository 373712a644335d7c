"""How a table is written: as the flags state it, as a model recalls it, or as its rows show it."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

MISSING = frozenset({"NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"})
VALUE = re.compile(r"[-+\u2212($€£]*([.,]?\d[-+\d\s.,\uff0e:/'eETZ]*|inf)[%)€]?$")  # number, date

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
    na: tuple[str, ...] = ()  # words for missing besides the usual ones
    not_na: tuple[str, ...] = ()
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
        if len(row) == width - 1 > 0 and all(row) and not holds_names(rows[at + 1], rows, trained):
            return at  # R puts no name above its row names
        filled = {column for column, cell in enumerate(row) if cell}
        if max(filled) < width <= len(row) and in_use <= filled:
            names = holds_names(row, rows[at:], trained)
            if not names or len({*row} - {""}) == len(row) - row.count(""):  # groups repeat a name
                return at if names or all(_is_title(above, row) for above in rows[:at]) else 0
    return 0


def _is_title(row: Row, data: Row) -> bool:
    is_words = row[0] not in MISSING and not VALUE.match(row[0]) and not any(row[1:])
    return row[0].startswith(("#", "```")) or (is_words and bool(VALUE.match(data[0])))


def holds_names(top: Row, rows: list[Row], trained: Dialect) -> bool | None:
    """Whether `top` is names or data, judged by the cells below it. None if it may be either."""
    known = set(map(loosely, trained.names))
    if known and 2 * len(known.intersection(map(loosely, top))) > min(len(known), len(top)):
        return True
    below = [row for row in rows if len(row) == len(top) and row is not top]
    columns = {cell: [row[at] for row in below if row[at]] for at, cell in enumerate(top) if cell}
    values = {cell: cells for cell, cells in columns.items() if VALUE.match(cell)}
    words = {cell: columns[cell] for cell in columns.keys() - values.keys() - MISSING}
    titled = any(2 * len([*filter(VALUE.match, cells)]) > len(cells) for cells in words.values())
    if trained.header is False and not titled:
        return False
    # Where labels repeat, a first row of data comes again, and a name does not.
    recurs = [word in cells for word, cells in words.items() if len({word, *cells}) <= len(cells)]
    if words and not values:
        share = sum(recurs) / max(1, len(recurs))
        return titled or (None if share == 0.5 else share < 0.5)
    run = [int(cell) for cell in top if re.fullmatch(r"\d{1,9}", cell)]
    if len(run) >= max(2, len(values)) and run == sorted(set(run)):  # pandas' 0, 1, 2, or years
        cells = [cell for column in values.values() for cell in column]
        over_fractions = len(cells) > 2 * len(run) and not any(map(str.isdecimal, cells))
        indexed = top[:2] == ["", "0"] and [row[0] for row in below[:2]] == ["0", "1"]
        if over_fractions or indexed or run[:3] == [0, 1, 2] or 1900 < run[0] < run[-1] < 2100:
            return True if titled or not top[0] else None
    return None if titled or (words and not any(recurs)) else False


def decimal_mark(cells: set[str], sep: str | None, trained: Dialect) -> str | None:
    """The mark that these cells prove, as 1,5 does and 1,500 does not. None leaves it open."""
    bare = {re.sub(r"^[^\d.,]{1,2}|\D{1,5}$", "", " ".join(cell.split())) for cell in cells}
    point, comma = (set(filter(re.compile(number_pattern(mark)).match, bare)) for mark in ".,")
    proven = {mark for mark, only in ((".", point - comma), (",", comma - point)) if only}
    if trained.decimal and trained.sep == sep:
        return trained.decimal if proven <= {trained.decimal} else None
    if proven:  # among commas, "1,2" may as well be a list
        return proven.pop() if len(proven) == 1 and sep not in proven else None
    return None if sep == ";" or any("," in cell for cell in point) else "."


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark. Any other mark must group its digits, as in 1,234,567."""
    group = "[.,'\u2019_ ]".replace(decimal, "")
    whole = rf"(\d+|[1-9]\d?\d?({group}\d\d\d?)*{group}\d\d\d)"
    return rf"(?i)^[-+]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def loosely(text: str) -> str:
    """What is left of a name without its letter case, width, spacing and full stops."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(folded.replace("_", " ").split()).rstrip(".")
