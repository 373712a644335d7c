"""NumPy groundwork: reading array-likes, casting without loss, and numbering distinct values."""

from typing import Any

import numpy as np

from cartcore._data.rows import Features, as_dense

EXACT_INTEGERS = 2**53  # float64 holds every integer up to here
_NUMBER_CODES = "bBhHiIlLqQfd"
KERNEL_TYPES = frozenset(map(np.dtype, "?" + _NUMBER_CODES))  # read in place
_SAMPLE = 4096
_CHUNK = 1 << 15  # indexing widens int32 to 64 bits first: this many stay in cache


def as_array(values: Any, what: str) -> np.ndarray:
    """A plain array in which every value keeps its type. Masked values become missing ones."""
    if type(values) is np.ndarray:
        return values
    if isinstance(values, np.ndarray) and np.any(mask := getattr(values, "mask", False)):
        gap = np.array(None, values.dtype if values.dtype.kind in "fMm" else object)
        return np.where(mask, gap, values)
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{what} is ragged. Give every row the same number of values.") from error
    if not isinstance(values, list | tuple):
        return array
    # NumPy turns numbers among text into text, and rounds long integers among floats.
    if array.dtype.kind == "U":
        objects = np.array(values, object)
        return array if set(map(type, objects.flat)) <= {str, np.str_} else objects
    if array.dtype == np.float64 and np.count_nonzero(abs(array) >= EXACT_INTEGERS):
        return np.array(values, object)
    return array


def extremes(values: np.ndarray) -> tuple[Any, Any]:
    """The least and the greatest value, as Python numbers; NaN if there is one."""
    if values.size <= _SAMPLE:  # argmin starts up five times sooner than min, but may copy
        return values.item(values.argmin()), values.item(values.argmax())
    return values.min().item(), values.max().item()


def as_native(values: np.ndarray) -> np.ndarray:
    """The same values, aligned and in the plainest dtype that NumPy calls equal to theirs.

    NumPy also calls any byte but 0 true, where the kernels count on 1. Only bytes that are
    misplaced or wrong are copied: a byte order that is merely spelled out takes a view.
    """
    dtype = values.dtype
    if dtype.isbuiltin == 1 and dtype.char in _NUMBER_CODES and values.flags.aligned:
        return values
    if dtype.kind == "b" and values.view(np.uint8).max(initial=0) > 1:
        return values.view(np.uint8) != 0
    plain = np.dtype("=" + dtype.str[1:])
    if not (dtype.isnative and values.flags.aligned):
        return values.astype(plain)
    return values if dtype is plain else values.view(plain)


def as_kernel_type(numbers: np.ndarray) -> np.ndarray:
    """The same memory if the kernels can read it, and otherwise a copy that they can."""
    if numbers.dtype != object and (numbers := as_native(numbers)).dtype in KERNEL_TYPES:
        return numbers
    return numbers.astype(np.float32 if numbers.dtype == np.float16 else np.float64)


def fits_float64(numbers: np.ndarray) -> bool:
    """Whether float64 is sure to hold every value. Only 64-bit integers take a pass to tell."""
    kind, size = numbers.dtype.kind, numbers.dtype.itemsize
    if kind in "iu" and size == 8 and numbers.size:
        low, high = extremes(numbers)
        return max(-low, high) <= EXACT_INTEGERS
    return kind in "biuf" and size <= 8


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values of a vector without NaN, and each row's int32 index among them.

    They are ascending, except that Python objects stay in order of appearance.
    """
    kind = values.dtype.kind
    if kind == "O":
        items = values.tolist()
        index = dict(zip(dict.fromkeys(items), range(len(items)), strict=False))
        codes = np.fromiter(map(index.__getitem__, items), np.int32, len(items))
        return np.fromiter(index, object, len(index)), codes
    if kind in "biuf" and len(values) and (counted := _factorize_by_counting(values)):
        return counted
    distinct = np.unique(values)
    return distinct, distinct.searchsorted(values).astype(np.int32)


def _factorize_by_counting(values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Linear time, for whole numbers in a narrow range; None for any others."""
    low, high = extremes(values)
    if not -(2**30) < low <= high < min(2**30, low + max(len(values), _SAMPLE)):
        return None
    codes = values.astype(np.int32)
    if values.dtype.kind == "f" and (codes != values).any():
        return None
    low, span = int(low), int(high) - int(low) + 1
    if low:
        codes -= low
    # Both ends of the range occur. A sample nearly always shows that the rest does too.
    if span <= 2 or np.count_nonzero(np.bincount(codes[:: len(codes) // _SAMPLE + 1])) == span:
        return np.arange(low, low + span).astype(values.dtype, copy=False), codes
    chunks = [codes[start : start + _CHUNK] for start in range(0, len(codes), _CHUNK)]
    occurs = np.zeros(span, bool)
    for chunk in chunks:
        occurs[chunk.astype(np.intp)] = True
    distinct = (np.flatnonzero(occurs) + low).astype(values.dtype)
    rank = occurs.cumsum(dtype=np.int32) - 1
    for chunk in chunks if len(distinct) < span else ():
        rank.take(chunk, out=chunk, mode="clip")
    return distinct, codes


def as_matrix(features: Features) -> np.ndarray:
    features = as_dense(features)
    return features if isinstance(features, np.ndarray) else np.column_stack(features)
