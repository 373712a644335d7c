"""How a table is written: as the flags state it, as a model recalls it, or as its rows show it."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

MISSING = frozenset({"NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"})
FRACTION = "% as a fraction"  # the unit of a workbook's percentages: 80% is stored as 0.8
CURRENCY = "[$¢-¥฿₠-₿]"
MONEY = rf"[A-Z]?[A-Z]?{CURRENCY}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD"
EURO = r"(€|EUR|R\$)"  # and the real: both are often written with a decimal comma
VALUE = re.compile(rf"([-+\u2212(]|{CURRENCY})*([.,]?\d[-+\d\s.,\uff0e:/'eETZ]*|inf)[%)€]?$")
UNIT = re.compile(r"^[^\d.,]{1,4}|\D{1,12}$")  # or a sign, before or after a number
# Amounts whose last three digits are no fraction. Those of 1,459 € may be: it is a price of fuel.
WHOLE_DOLLARS = re.compile(r"(?<!R)([$£₹]|USD|GBP|INR)\s?\d\d+,\d{3}")
WHOLE_EUROS = re.compile(rf"{EURO}\s?\d\d+\.\d{{3}}(?!\d)|\d\d\.\d{{3}}\s?{EURO}")
WHOLE_AMONG_COMMAS = re.compile(rf"({MONEY})\s?\d+,\d{{3}}|\d\d,\d{{3}}\s?({CURRENCY}|[A-Za-z])")
MAY_GROUP_BY_POINTS = re.compile(rf"{EURO}|({MONEY}|Rp)\s?\d\d+\.|\.\d{{3}}\s?({MONEY}|kr|zł)")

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
            # With no header, a title is a comment, or lone words above numbers. Data must stay.
            others = [above for above in rows[:at] if not above[0].startswith(("#", "```"))]
            is_data = any(any(r[1:]) or VALUE.match(r[0]) or r[0] in MISSING for r in others)
            return 0 if is_data or (others and not VALUE.match(row[0])) else at
        # A row that repeats a name only groups those below it. Merged names fill several rows.
        if len({row[column] for column in filled}) == len(filled) and row != rows[at + 1]:
            return at
    return 0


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
    word_over_values = any(2 * len([*filter(VALUE.match, c)]) > len(c) for c in words.values())
    if trained.header is False and not word_over_values:
        return False
    # Where labels repeat, a first row of data comes again, and a name does not.
    recurs = [word in under for word, under in words.items() if len({word, *under}) <= len(under)]
    if words and not values:
        share = sum(recurs) / max(1, len(recurs))
        return word_over_values or (None if share == 0.5 else share < 0.5)
    if _may_number_the_columns(top, values):
        return True if word_over_values or not top[0] else None
    return None if word_over_values or (words and not any(recurs)) else False


def _may_number_the_columns(top: Row, values: dict[str, list[str]]) -> bool:
    """Rising whole numbers can be names: pandas' 0, 1, 2, or years, or a spectrum's wavelengths."""
    run = [int(cell) for cell in top if re.fullmatch(r"\d{1,9}", cell)]
    if len(run) < max(2, len(values)) or run != sorted(set(run)):
        return False
    under = [cell for column in values.values() for cell in column]
    are_over_fractions = len(under) > 2 * len(run) and not any(map(str.isdecimal, under))
    are_pandas = run[:3] == [0, 1, 2] or top[:3] == ["", "0", "1"]
    return are_over_fractions or are_pandas or (run[0] > 1900 and run[-1] < 2100)


def decimal_mark(cells: set[str], sep: str | None, trained: Dialect) -> str | None:
    """The mark that these cells prove, as 1,5 does and 1,500 does not. None leaves it open."""
    bare = {UNIT.sub("", " ".join(cell.split())) for cell in cells}
    fit_point, fit_comma = ({*filter(re.compile(number_pattern(m)).match, bare)} for m in ".,")
    proven = {"." if cell in fit_point else "," for cell in fit_point ^ fit_comma}
    if trained.decimal and trained.sep == sep:
        return trained.decimal if proven <= {trained.decimal} else None
    if any(map(WHOLE_EUROS.search, cells)):  # unless other cells may hold decimal points
        has_points = sep != ";" and any("." in cell for cell in cells & fit_point)
        return None if has_points or "." in proven else ","
    if proven:  # among commas, "1,2" may as well be a list
        return proven.pop() if len(proven) == 1 and sep not in proven else None
    if any(map((WHOLE_AMONG_COMMAS if sep == "," else WHOLE_DOLLARS).search, cells)):
        return "."
    is_open = sep == ";" or any("," in cell for cell in fit_point)
    return None if is_open or any(map(MAY_GROUP_BY_POINTS.search, cells)) else "."


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark. Any other mark must group its digits, as in 1,234,567."""
    group = "[.,'\u2019_ ]".replace(decimal, "")
    whole = rf"(\d+|[1-9]\d?\d?({group}\d\d\d?)*{group}\d\d\d)"
    return rf"(?i)^[-+]?(({whole}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+]?\d+)?|inf|infinity)$"


def loosely(text: str) -> str:
    """What is left of a name without its letter case, width, spacing and full stops."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(folded.replace("_", " ").split()).rstrip(".")
