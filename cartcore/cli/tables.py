"""A CSV or Parquet file as named columns, which can say where each cell came from."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cartcore.cli.delimited import DelimitedFile
from cartcore.cli.dialect import Dialect
from cartcore.cli.messages import CommandError, listing

PARQUET_SUFFIXES = (".parquet", ".pq")


class ParquetFile:
    """The same face as DelimitedFile."""

    has_header = True

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        try:
            self._table = pyarrow.parquet.ParquetFile(path).read()
        except pa.ArrowInvalid as error:
            raise CommandError(f"{path}: {error}") from error
        # pandas stores its row labels as columns.
        self.names = [n for n in self._table.column_names if not n.startswith("__index_level_")]

    def read(self, as_text: Collection[int]) -> list[pa.ChunkedArray]:
        return self._table.select(self.names).columns

    def locate(self, row: int) -> str:
        return f"row {row + 1}"


class Table:
    """Opened for its names first, so that `load` can be told which columns to keep as text."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path, self.dialect = path, dialect
        is_parquet = path.suffix.lower() in PARQUET_SUFFIXES
        self._file = ParquetFile(path) if is_parquet else DelimitedFile(path, dialect)
        self.has_header = self._file.has_header
        self.names = [name for name in self._file.names if name]
        self._position = {name: at for at, name in enumerate(self._file.names)}
        self._columns: list[pa.ChunkedArray] = []
        self._kept_rows: np.ndarray | None = None
        if repeated := [name for name, times in Counter(self.names).items() if times > 1]:
            raise self._header_error(f"the header repeats {listing(repeated)}")

    def find(self, name: str) -> str:
        """The column called `name`, or else the only one that differs in case and spacing."""
        if name and name in self._position:
            return name
        alike = [other for other in self.names if loosely(other) == loosely(name)]
        if len(alike) == 1:
            return alike[0]
        raise CommandError(
            f"{self.path} has no column {name!r}, only {listing(self.names)}; if those are not "
            "its column names, pass --skip N for N lines above the header, or --sep"
        )

    def load(self, as_text: Collection[str] = ()) -> None:
        self._columns = self._file.read([self._position[name] for name in as_text])
        for at, name in enumerate(self._file.names):
            # An unnamed first column is the row labels of pandas and R.
            if at and not name and pc.any(_is_filled(self._columns[at])).as_py():
                raise self._header_error(f"column {at + 1} has values but no name")

    def __len__(self) -> int:
        return len(self._columns[0])

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self._columns[self._position[name]]

    def filled_rows(self) -> pa.ChunkedArray:
        """A mask of the rows that hold any value."""
        return reduce(pc.or_, map(_is_filled, self._columns))

    def keep(self, mask: pa.ChunkedArray) -> None:
        rows = np.arange(len(self)) if self._kept_rows is None else self._kept_rows
        self._kept_rows = rows[mask.to_numpy()]
        self._columns = [column.filter(mask) for column in self._columns]

    def locate(self, row: int) -> str:
        row = row if self._kept_rows is None else int(self._kept_rows[row])
        return f"{self.path}, {self._file.locate(row)}"

    def _header_error(self, fault: str) -> CommandError:
        return CommandError(
            f"{self.path}: {fault}; give each column its own name, or pass --skip N for N lines "
            "above the header, or --no-header"
        )


def loosely(text: str) -> str:
    """What is left of a name without its letter case, width, spacing and full stops."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    return "".join(folded.replace("_", " ").split()).rstrip(".")


def _is_filled(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type == pa.string():
        return pc.match_substring_regex(column, r"\S").fill_null(False)
    return column.is_valid()
