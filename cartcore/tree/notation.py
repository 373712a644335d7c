"""How numbers, times and users' own words are spelled for a reader."""

import math
from collections.abc import Iterable
from decimal import Decimal

import numpy as np

DISPLAY_DIGITS = 6
EXACT_DIGITS = 17  # enough for any float64


def number_text(number: float, digits: int = DISPLAY_DIGITS) -> str:
    """Rounded to `digits` significant digits, but never coarser than tenths: 1234567.5 stays."""
    if 1 <= abs(number) < 1e15:
        digits = max(digits, len(str(int(abs(number)))) + 1)
    return repr(float(f"{number:.{digits}g}") + 0.0).removesuffix(".0")


def digits_to_tell_apart(numbers: Iterable[float], least: int = DISPLAY_DIGITS) -> int:
    """The fewest digits, from `least` up, at which no two different numbers print alike."""
    distinct = set(numbers)
    for digits in range(least, EXACT_DIGITS):
        if len({number_text(number, digits) for number in distinct}) == len(distinct):
            return digits
    return EXACT_DIGITS


def datetime_text(microseconds: float) -> str:
    """An instant since 1970, unrounded. Midnight is the date alone."""
    seconds, fraction = _split_seconds(microseconds)
    text = str(np.datetime64(seconds, "s")).replace("T", " ") + fraction
    return text.removesuffix(" 00:00:00")


def duration_text(microseconds: float) -> str:
    """A length of time, unrounded, such as `2 days 03:00:00.5`."""
    seconds, fraction = _split_seconds(abs(microseconds))
    days, seconds = divmod(seconds, 86400)
    text = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{fraction}"
    if days:
        text = f"{count_text(days, 'day')} {text}".removesuffix(" 00:00:00")
    return f"-({text})" if microseconds < 0 else text


def count_text(count: int, noun: str) -> str:
    plural = "leaves" if noun == "leaf" else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"


def one_line(words: object) -> str:
    """A name or a label as it stands, or quoted if it is blank or holds control characters."""
    text = str(words)
    return text if text.strip() and text.isprintable() else repr(text)


def _split_seconds(microseconds: float) -> tuple[int, str]:
    """Whole seconds, and the rest as `.5` or as nothing."""
    whole = math.floor(microseconds)
    seconds, rest = divmod(whole, 1_000_000)
    fraction = (rest + Decimal(repr(microseconds - whole))).scaleb(-6)
    return seconds, f"{fraction:f}"[1:].rstrip("0").rstrip(".")
