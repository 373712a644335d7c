"""How numbers, times and users' own words are spelled for a reader."""

import math
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cache
from typing import TypeAlias

import numpy as np

DISPLAY_DIGITS = 6
EXACT_DIGITS = 17  # enough for any float64

Spelling: TypeAlias = Callable[[float], str]


def number_text(number: float, digits: int = DISPLAY_DIGITS) -> str:
    """Rounded to `digits` significant digits, but never coarser than tenths: 1234567.5 stays."""
    if 1 <= abs(number) < 1e15:
        digits = max(digits, len(str(int(abs(number)))) + 1)
    return repr(float(f"{number:.{digits}g}") + 0.0).removesuffix(".0")


def exact_text(number: float) -> str:
    return number_text(number, EXACT_DIGITS)


def number_texts(
    numbers: np.ndarray, digits: int = DISPLAY_DIGITS, decimals: int | None = None
) -> list[str]:
    """`number_text` of each number, in bulk; or each with a fixed number of `decimals`."""
    pattern = f"%.{digits}g " if decimals is None else f"%.{decimals}f "
    texts = (pattern * len(numbers) % tuple(numbers.tolist())).split()
    if decimals is None:
        sizes = np.abs(numbers)
        is_plain = (sizes > 1e-300) & (sizes < 10.0 ** (digits - 1)) & (digits <= 15)
        for at in np.flatnonzero(~is_plain).tolist():
            texts[at] = number_text(float(numbers[at]), digits)
    return texts


def percent_text(share: float) -> str:
    """In tenths of a percent, or finer near the ends: only none is 0%, and only all is 100%."""
    distance = 100 * min(share, 1 - share)
    if distance <= 0:
        return f"{share:.0%}"
    if distance < 1e-6:
        return "<0.000001%" if share < 0.5 else ">99.999999%"
    return f"{share:.{max(1, 1 - math.floor(math.log10(distance) + 1e-9))}%}"


def percent_texts(shares: np.ndarray) -> list[str]:
    """`percent_text` of each share, in bulk."""
    texts = _permille_texts()[np.rint(shares.clip(0, 1) * 1000).astype(np.intp)].tolist()
    distances = np.minimum(shares, 1 - shares)
    for at in np.flatnonzero((distances > 0) & (distances < 0.01)).tolist():
        texts[at] = percent_text(float(shares[at]))
    return texts


@cache
def _permille_texts() -> np.ndarray:
    return np.array([percent_text(permille / 1000) for permille in range(1001)], object)


def digits_to_tell_apart(numbers: Iterable[float], least: int = DISPLAY_DIGITS) -> int:
    """The fewest digits, from `least` up, at which no two different numbers print alike."""
    distinct = np.fromiter(set(numbers), float)
    for digits in range(least, EXACT_DIGITS):
        if len(set(number_texts(distinct, digits))) == len(distinct):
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


def count_texts(counts: np.ndarray, noun: str) -> list[str]:
    """`count_text` of each count, in bulk."""
    texts = _small_count_texts(noun).take(counts, mode="clip").tolist()
    large = np.flatnonzero(counts >= 1000)
    for at, count in zip(large.tolist(), counts[large].tolist(), strict=True):
        texts[at] = count_text(count, noun)
    return texts


@cache
def _small_count_texts(noun: str) -> np.ndarray:
    return np.array([count_text(count, noun) for count in range(1000)], object)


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
