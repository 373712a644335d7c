"""Text columns that were probably meant as numbers.

They stay categories: codes look just the same, and exported SQL and ONNX must read the column as
the caller's tables hold it. So the caller is told, and chooses.
"""

import re
from collections.abc import Sequence
from itertools import filterfalse, islice

from cartcore.inputs.notices import warn
from cartcore.tree.levels import NUMBER, Level

FEW_NUMBERS = 50  # so few serve a tree about as well in sets as in order
MOST_WORDS = 0.1  # the share of the levels that may be no numbers
MOST_PADDED = 0.05  # the share of them that may start with a zero, as codes do

_LEADING_ZERO = re.compile(r"0\d")
# As people write them: 1,234.56  1234,56  1 234  $1234.56  USD 12  (3.50)  12.34%  12 €
_MONEY = r"[A-Z]{0,2}[$¢-¥฿₠-₿]|USD|EUR|GBP|CHF"
_DIGITS = r"(\d+|\d{1,3}(,\d\d)*([.,'\u2019\s]\d{3})+)([.,]\d+)?"
_AMOUNT = re.compile(rf"[-+\u2212(]?({_MONEY})?\s?-?{_DIGITS}\s?(%|{_MONEY})?\)?")


def warn_of_numbers_as_text(what: str, levels: Sequence[Level]) -> None:
    if len(levels) <= FEW_NUMBERS or not isinstance(levels[0], str):  # numbers are sorted first
        return
    most = int(MOST_WORDS * len(levels))
    words = list(islice(filterfalse(_is_number, levels), most + 1))
    if len(words) > most:
        return
    numbers = [str(level).strip() for level in set(levels).difference(words)]
    padded = sum(map(bool, map(_LEADING_ZERO.match, numbers))) / len(numbers)
    has_one_width = all(map(str.isdigit, numbers)) and len(set(map(len, numbers))) == 1
    if padded > MOST_PADDED or (has_one_width and (padded or not words)):  # such as postcodes
        return
    odd = words or [number for number in numbers if not NUMBER.fullmatch(number)]
    examples = ", ".join(map(repr, sorted(map(str, odd))[:3]))
    beside = f", {'beside' if words else 'such as'} {examples}" if odd else ""
    warn(
        f"{what} holds {len(numbers):,} different numbers as text{beside}. Text is read as "
        "categories, so their order is lost. Convert the column to numbers, as with "
        "pd.to_numeric(column, errors='coerce') once it has no units, thousands marks or decimal "
        "commas. If they are codes, name it in categorical_features."
    )


def _is_number(level: Level) -> bool:
    text = str(level).strip()
    return bool(NUMBER.fullmatch(text) or _AMOUNT.fullmatch(text))
