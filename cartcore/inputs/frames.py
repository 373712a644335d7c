"""pandas, Polars and Arrow tables, read a column at a time and without copying their numbers.

narwhals gives one view of types and nulls. Category codes come from each library itself:
narwhals has no call for them, and its `get_categories` does not keep an Arrow column's order.
"""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, tzinfo
from typing import Any

import numpy as np

from cartcore.inputs.arrays import KERNEL_TYPES
from cartcore.inputs.vectors import Vector, read_array, unusable

_CHEAP_TO_COPY = 1 << 17  # cells: copying this many costs less than visiting each column
_WITHOUT_VIEWS = {"string_view": "large_string", "binary_view": "large_binary"}


def is_frame(table: Any) -> bool:
    return hasattr(type(table), "columns")


def is_series(column: Any) -> bool:
    return hasattr(column, "to_numpy") and not is_frame(column) and getattr(column, "ndim", 1) == 1


def is_dask(value: Any) -> bool:
    return type(value).__module__.startswith("dask.") and hasattr(value, "compute")


def _is_from(library: str, name: str, value: Any) -> bool:
    return library in sys.modules and isinstance(value, getattr(sys.modules[library], name))


class Frame:
    """A table's column labels, and its columns on demand."""

    def __init__(self, table: Any, what: str) -> None:
        self._what = what
        self._is_pandas = _is_from("pandas", "DataFrame", table)
        if self._is_pandas:  # wrapping it would take longer than predicting 10,000 rows
            self._table, labels = table, table.columns.tolist()
        else:
            self._table = as_narwhals(table, what)
            labels = self._table.columns
        self.shape: tuple[int, int] = self._table.shape
        self.labels = tuple(map(str, labels))
        self.is_named = labels != list(range(len(labels)))
        if len(set(self.labels)) < len(labels):
            repeated = [label for label, count in Counter(self.labels).items() if count > 1]
            raise ValueError(f"{what} has duplicate columns {repeated}. Rename or drop them.")

    def matrix(self) -> np.ndarray | None:
        """All the columns at once, if they have one numeric type and no large copy is needed."""
        table = self._table
        if not self._is_pandas:
            return None
        dtypes = set(table.dtypes.tolist())
        if len(dtypes) != 1 or not dtypes <= KERNEL_TYPES:
            return None
        if table.size > _CHEAP_TO_COPY:
            first_row, first_column = table.iloc[:1].to_numpy(), table.iloc[:, 0].to_numpy()
            if not np.may_share_memory(first_row, first_column):
                return None
        return table.to_numpy()

    def vectors(self, positions: Sequence[int]) -> list[Vector]:
        if self._is_pandas:
            columns = [column for _, column in self._table.items()]
        else:
            columns = [column.to_native() for column in self._table.iter_columns()]
            if _is_from("pyarrow", "Table", table := self._table.to_native()):
                for at in positions:
                    periods = pandas_periods(columns[at], table.field(at).metadata)
                    columns[at] = columns[at] if periods is None else periods
        return [
            read_series(columns[at], f"Column {self.labels[at]!r} of {self._what}")
            for at in positions
        ]


def as_narwhals(table: Any, what: str) -> Any:
    import narwhals.stable.v2 as nw

    if _is_from("pyarrow", "RecordBatch", table):
        table = sys.modules["pyarrow"].table(table)
    frame = nw.from_native(table, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        raise TypeError(
            f"{what} is a {type(table).__name__}, not a table in memory. "
            "Collect it into a pandas, Polars or Arrow table first."
        )
    return frame


def read_series(column: Any, what: str) -> Vector:
    """One column of any of the three libraries."""
    if _is_plain(column):
        return read_array(column.to_numpy(), what)

    column = _as_series(column)
    if (chunks := _arrow_dictionary_chunks(column)) is not None:
        return _read_arrow_dictionaries(chunks, what)

    import narwhals.stable.v2 as nw

    series = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return read_array(np.asarray(column), what)
    dtype = series.dtype
    if dtype.is_nested():
        raise unusable(what, dtype)
    is_text = isinstance(dtype, nw.String | nw.Categorical | nw.Enum)
    missing = None
    if series.null_count():
        missing = series.is_null().to_numpy().astype(bool, copy=False)
        series = series.drop_nulls()
    if is_text:
        codes, entries, ordered = _dictionary_of(series.to_native())
        dictionary = np.fromiter(entries, object, len(entries))
        if ordered:
            return Vector(what, "ordered", codes, missing, dictionary, (dictionary,))
        return Vector(what, "category", codes, missing, dictionary)
    if _is_from("pandas", "PeriodDtype", getattr(column, "dtype", None)) and len(series):
        codes, periods, _ = _dictionary_of(series.to_native())  # so that few are boxed
        return Vector(what, "datetime", codes, missing, np.array(periods, object))
    if isinstance(dtype, nw.Int128 | nw.UInt128):  # NumPy has no such type
        return read_array(np.array(series.to_list(), object), what, missing)
    vector = read_array(series.to_numpy(), what, missing)
    if getattr(dtype, "time_zone", None):
        return vector._replace(zone=_zone_of(series))
    return vector


def _zone_of(series: Any) -> tzinfo:
    try:
        return series[:1].to_list()[0].tzinfo
    except (IndexError, OverflowError):  # no time at all, or one outside Python's years 1 to 9999
        return UTC


def _is_plain(column: Any) -> bool:
    """Whether `to_numpy` alone is both faithful and fast."""
    if _is_from("pandas", "Series", column):
        return isinstance(column.dtype, np.dtype)
    if _is_from("polars", "Series", column):
        return column.dtype.is_float()
    if _is_from("pyarrow", "ChunkedArray", column):
        return sys.modules["pyarrow"].types.is_floating(column.type)
    return False


def _as_series(column: Any) -> Any:
    """A pandas or Arrow column in the form that narwhals can filter."""
    if _is_from("pandas", "Categorical", column) or _is_from("pandas", "Index", column):
        column = sys.modules["pandas"].Series(column)
    arrow_type = str(getattr(getattr(column, "dtype", None), "pyarrow_dtype", ""))
    if arrow_type in _WITHOUT_VIEWS or arrow_type.startswith("extension<pandas.period"):
        column = sys.modules["pandas"].array(column, copy=False).__arrow_array__()
    if _is_from("pyarrow", "Array", column):
        column = sys.modules["pyarrow"].chunked_array([column])
    if not _is_from("pyarrow", "ChunkedArray", column):
        return column
    return without_views(column) if (periods := pandas_periods(column)) is None else periods


def pandas_periods(column: Any, metadata: dict[bytes, bytes] | None = None) -> Any:
    """An Arrow column of periods as a pandas Series. None for any other.

    Arrow stores a period as a count since 1970. The unit is in the column's type once pandas has
    registered that with Arrow, and until then in the `metadata` of its field.
    """
    if getattr(column.type, "extension_name", None) == "pandas.period":
        freq = column.type.freq
    elif metadata and metadata.get(b"ARROW:extension:name") == b"pandas.period":
        freq = json.loads(metadata[b"ARROW:extension:metadata"])["freq"]
    else:
        return None
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError("A column holds pandas' periods. Install pandas to read it.") from error
    counts = column.cast("int64").fill_null(pd.NaT.value).to_numpy()
    return pd.Series(pd.arrays.PeriodArray(counts, dtype=pd.PeriodDtype(freq)))


def without_views(column: Any) -> Any:
    """Arrow cannot filter a column of its own views of text or bytes."""
    plain = _WITHOUT_VIEWS.get(str(column.type))
    return column.cast(plain) if plain else column


def _arrow_dictionary_chunks(column: Any) -> list[Any] | None:
    """The chunks of an Arrow dictionary column, bare or within pandas; None for any other."""
    if _is_from("pandas", "Series", column) and hasattr(column.dtype, "pyarrow_dtype"):
        column = column.array.__arrow_array__()
    if _is_from("pyarrow", "ChunkedArray", column) and hasattr(column.type, "index_type"):
        return _chunks_of(column)
    return None


def _chunks_of(column: Any) -> list[Any]:
    """At least one, since an empty Arrow column may have none."""
    return column.chunks or [sys.modules["pyarrow"].nulls(0, column.type)]


def _read_arrow_dictionaries(chunks: list[Any], what: str) -> Vector:
    """Each chunk may have a dictionary of its own. They are laid end to end, after one null.

    Arrow's own way to unify them loses their order, and fails on nulls and on narrow indices.
    """
    dictionaries, indices = [np.array([None])], []
    start, previous = 0, None
    for chunk in chunks:
        if previous is None or not chunk.dictionary.equals(previous):
            start, previous = start + len(dictionaries[-1]), chunk.dictionary
            # Only pandas knows its own bins and periods, which Arrow keeps as extension types.
            is_extension = isinstance(previous.type, sys.modules["pyarrow"].ExtensionType)
            entries = previous.to_pandas().tolist() if is_extension else previous.to_pylist()
            dictionaries.append(np.fromiter(entries, object, len(entries)))
        indices.append(chunk.indices.cast("int32").fill_null(-start).to_numpy() + start)
    dictionary, codes = np.concatenate(dictionaries), np.concatenate(indices)
    missing = np.array([entry is None for entry in dictionary])[codes]
    vector = Vector(what, "category", codes, dictionary=dictionary)
    if missing.any():
        vector = vector._replace(values=codes[~missing], missing=missing)
    if chunks[0].type.ordered:
        return vector._replace(kind="ordered", orders=tuple(dictionaries[1:]))
    return vector


def _dictionary_of(column: Any) -> tuple[np.ndarray, list[Any], bool]:
    """Codes, the values they stand for, and whether those are ordered. The column has no nulls."""
    if _is_from("polars", "Series", column):
        enum = sys.modules["polars"].Enum
        ordered = isinstance(column.dtype, enum)
        if not ordered:
            column = column.cast(enum(column.unique().cast(str)))
        return column.to_physical().to_numpy(), column.dtype.categories.to_list(), ordered
    if _is_from("pyarrow", "ChunkedArray", column):
        array = sys.modules["pyarrow"].concat_arrays(_chunks_of(column.dictionary_encode()))
        return array.indices.to_numpy(), array.dictionary.to_pylist(), False
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _dictionary_of(column.array.__arrow_array__())
    if hasattr(column.dtype, "categories"):
        return column.array.codes, column.dtype.categories.tolist(), bool(column.dtype.ordered)
    codes, distinct = column.array.factorize()
    return codes, distinct.tolist(), False
