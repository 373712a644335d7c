"""One column of the caller's data, in a form that no longer depends on its container."""

import datetime
from collections.abc import Iterable
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np

from cartcore.inputs.arrays import (
    EXACT_INTEGERS,
    as_kernel_type,
    as_native,
    factorize,
    fits_float64,
)
from cartcore.tree.schema import Kind, to_microseconds

_MISSING_TYPES = ("NoneType", "NAType", "NaTType")  # by name, so that pandas is not imported
_KIND_OF_DTYPE: dict[str, Kind] = {
    "b": "boolean",
    "i": "number",
    "u": "number",
    "f": "number",
    "U": "category",
    "S": "category",
    "M": "datetime",
    "m": "duration",
}


class Vector(NamedTuple):
    what: str  # how a message names it
    kind: Kind
    values: np.ndarray  # of the rows that `missing` does not mark; may still hold NaN or NaT
    missing: np.ndarray | None = None
    dictionary: np.ndarray | None = None  # if given, `values` are indices into it
    orders: tuple[np.ndarray, ...] = ()  # if ordered: the values as each chunk declares them
    zone: datetime.tzinfo | None = None  # the one that times were given in; `values` are in UTC

    @property
    def n_rows(self) -> int:
        return len(self.values if self.missing is None else self.missing)

    def without_nan(self) -> "Vector":
        """The same column with NaN and NaT marked in `missing` too."""
        if self.values.dtype.kind not in "fMm" or not (nan := np.isnan(self.values)).any():
            return self
        return self._replace(values=self.values[~nan], missing=_widen(self.missing, nan))

    def decoded(self) -> "Vector":
        """The values themselves in place of a dictionary's indices. A period is its start."""
        if self.dictionary is None:
            return self
        if self.kind == "datetime":
            starts = _unbox_times(self.dictionary)
            return self._replace(values=starts[self.values], dictionary=None)
        return read_array(self.dictionary[self.values], self.what, self.missing).decoded()

    def factorize(self) -> tuple["Vector", np.ndarray, np.ndarray]:
        """The column without NaN, its distinct values, and the index of each value among them."""
        vector = self
        if not self.values.flags.contiguous:  # a column of a matrix is slow to read repeatedly
            vector = self._replace(values=self.values.copy())
        vector = vector.without_nan()
        distinct, codes = factorize(vector.values)
        return vector, distinct if self.dictionary is None else self.dictionary[distinct], codes

    def spread(self, numbers: np.ndarray) -> np.ndarray:
        """One number per row, from one per value: NaN where the row is missing."""
        if self.missing is None:
            return numbers
        filled = np.full(len(self.missing), np.nan, np.result_type(numbers, np.float32))
        filled[~self.missing] = numbers
        return filled

    def numbers(self) -> np.ndarray:
        """A column of numbers, booleans or times as the kernels read it."""
        is_time = self.values.dtype.kind in "Mm"
        try:
            return self.spread((to_microseconds if is_time else as_kernel_type)(self.values))
        except OverflowError:
            raise ValueError(
                f"{self.what} has a value too large for float64. Rescale it."
            ) from None

    def is_held_by(self, numbers: np.ndarray) -> bool:
        """Whether its `numbers` are sure to be exact."""
        return fits_float64(self.values) or _is_whole_microseconds(self.values, numbers)

    def refuse_rounding(self, numbers: np.ndarray) -> None:
        """For a part of a column, which cannot tell whether rounding would merge two values."""
        if not self.is_held_by(numbers):
            raise ValueError(
                f"{self.what} has values that float64 may round, so that different ones could "
                "become equal. Convert it to float64, or round times to microseconds."
            )

    def distinct_numbers(self) -> np.ndarray:
        """`numbers`, refused if float64 would make two different values equal."""
        numbers = self.numbers()
        if self.is_held_by(numbers):
            return numbers
        values = self.without_nan().values
        n_values = len(set(values.tolist()) if values.dtype == object else np.unique(values))
        if len(np.unique(numbers[numbers == numbers].astype(np.float64))) < n_values:
            raise ValueError(
                f"{self.what} has different values that float64 cannot tell apart. "
                "Subtract an offset such as their minimum, or round them."
            )
        return numbers


def _is_whole_microseconds(values: np.ndarray, numbers: np.ndarray) -> bool:
    """Whether these are times that float64 holds exactly, which saves sorting them to find out."""
    if values.dtype.kind not in "Mm":
        return False
    rounded = values.astype(f"{values.dtype.kind}8[us]").astype(values.dtype)
    return not ((rounded < values).any() or (abs(numbers) >= EXACT_INTEGERS).any())


def read_array(values: np.ndarray, what: str, missing: np.ndarray | None = None) -> Vector:
    """A NumPy vector of any type. With `missing`, it holds the other rows only."""
    kind = _KIND_OF_DTYPE.get(values.dtype.kind)
    if kind is not None:
        return Vector(what, kind, as_native(values), missing)
    if values.dtype.kind in "OT":
        return _read_objects(values.astype(object, copy=False), what, missing)
    if values.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {what} must be real. Use .real or abs().")
    raise unusable(what, values.dtype)


def unusable(what: str, found: object) -> TypeError:
    return TypeError(
        f"{what} holds values of type {found}, but the argument must be made of strings, "
        "numbers, booleans, dates or durations. Convert it or leave it out."
    )


def _read_objects(values: np.ndarray, what: str, missing: np.ndarray | None) -> Vector:
    """Python objects are of the kind that their types agree on. A mixture is a category."""
    types = set(map(type, values))
    blanks = {cls for cls in types if cls.__name__ in _MISSING_TYPES}
    if blanks or any(map(_may_be_nan, types)):
        absent = np.fromiter(map(blanks.__contains__, map(type, values)), bool, len(values))
        np.not_equal(values, values, out=absent, where=~absent)
        if absent.any():
            values, missing = values[~absent], _widen(missing, absent)
            types = set(map(type, values))

    if {cls.__name__ for cls in types} == {"Period"}:  # as labels or levels, they stay periods
        periods, codes = factorize(values)
        return Vector(what, "datetime", codes, missing, periods)
    kinds = {_kind_of_type(cls, what) for cls in types} or {"number"}
    if kinds == {"boolean"}:
        return Vector(what, "boolean", values.astype(bool), missing)
    if kinds <= {"boolean", "number"}:
        return Vector(what, "number", _unbox(values, types), missing)
    if kinds in ({"datetime"}, {"duration"}):
        return _read_times(values, kinds.pop(), what, missing)
    return Vector(what, "category", values, missing)


def _may_be_nan(cls: type) -> bool:
    nullable = float | np.floating | np.datetime64 | np.timedelta64
    return issubclass(cls, nullable) or cls.__name__ == "Decimal"


def _read_times(values: np.ndarray, kind: Kind, what: str, missing: np.ndarray | None) -> Vector:
    # Python calls the two readings of a clock that was set back equal, so those go one by one.
    has_fold = any(getattr(value, "fold", 0) for value in values)
    distinct, codes = (values, slice(None)) if has_fold else factorize(values)
    zones = [getattr(value, "tzinfo", None) for value in distinct]
    if any(zones) and not all(zones):
        raise ValueError(f"{what} mixes times with and without a time zone. Give them all one.")
    return Vector(what, kind, _unbox_times(distinct)[codes], missing, zone=zones[0])


def _widen(missing: np.ndarray | None, also: np.ndarray) -> np.ndarray:
    """Mark more rows as missing; `also` has an entry for each row not yet marked."""
    if missing is None:
        return also
    wider = missing.copy()
    wider[~missing] = also
    return wider


def kind_of_time(cls: type) -> Literal["datetime", "duration"] | None:
    if issubclass(cls, datetime.date | np.datetime64):
        return "datetime"
    return "duration" if issubclass(cls, datetime.timedelta | np.timedelta64) else None


def _kind_of_type(cls: type, what: str) -> Kind:
    if issubclass(cls, str | bytes) or cls.__name__ == "Interval":  # a bin of pd.cut
        return "category"
    if issubclass(cls, bool | np.bool_):
        return "boolean"
    if kind := kind_of_time(cls):
        return kind
    if issubclass(cls, Real) or cls.__name__ == "Decimal":
        return "number"
    raise unusable(what, cls.__name__)


def _unbox(numbers: np.ndarray, types: Iterable[type]) -> np.ndarray:
    """Boxed numbers in a NumPy type, if one holds them all exactly."""
    whole = all(issubclass(cls, int | np.integer | np.bool_) for cls in types)
    try:
        unboxed = numbers.astype(np.int64 if whole else np.float64)
    except OverflowError:
        return numbers
    return unboxed if whole or (unboxed == numbers).all() else numbers


def _unbox_times(values: np.ndarray) -> np.ndarray:
    """In the finest unit among them, unless a far date would overflow that: then microseconds."""
    times = [as_numpy_time(value) for value in values]
    finest = np.array(times)
    coarse = np.array(times, f"{finest.dtype.kind}8[us]")
    return finest if (finest.astype(coarse.dtype) == coarse).all() else coarse


def as_numpy_time(value: Any) -> np.datetime64 | np.timedelta64:
    """A date or duration of Python, pandas or NumPy. One with a time zone is moved to UTC."""
    if isinstance(value, np.generic):
        return value  # type: ignore[return-value]
    if type(value).__name__ == "Period":
        value = value.start_time
    if hasattr(value, "to_numpy"):  # pandas, which may hold nanoseconds
        return value.to_numpy()
    if isinstance(value, datetime.timedelta):
        return np.timedelta64(value)
    if getattr(value, "tzinfo", None):
        value = value.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(value)
