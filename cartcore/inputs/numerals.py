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

_LEADING_ZERO = re.compile(r"0\d")


def warn_of_numbers_as_text(what: str, levels: Sequence[Level]) -> None:
    if len(levels) <= FEW_NUMBERS or not isinstance(levels[0], str):  # numbers are sorted first
        return
    most = int(MOST_WORDS * len(levels))
    words = list(islice(filterfalse(_is_number, levels), most + 1))
    if len(words) > most:
        return
    numbers = [str(level).strip() for level in set(levels).difference(words)]
    is_padded = any(map(_LEADING_ZERO.match, numbers))
    has_one_width = all(map(str.isdigit, numbers)) and len(set(map(len, numbers))) == 1
    if is_padded or (has_one_width and not words):  # postcodes and the like
        return
    beside = f", beside {', '.join(map(repr, words[:3]))}" if words else ""
    warn(
        f"{what} holds {len(numbers):,} different numbers as text{beside}. Text is read as "
        "categories, so their order is lost. Convert the column to numbers, as with "
        "pd.to_numeric(column, errors='coerce'), or if they are codes, name it in "
        "categorical_features."
    )


def _is_number(level: Level) -> bool:
    return bool(NUMBER.fullmatch(str(level).strip()))
