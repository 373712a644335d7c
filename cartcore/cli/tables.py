"""A text file, a workbook or Parquet as named columns, which can say where each cell came from."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from cartcore.cli.delimited import DelimitedFile
from cartcore.cli.dialect import Dialect, decimal_mark, loosely
from cartcore.cli.messages import LAYOUT_CURE, CommandError, blaming, listing
from cartcore.cli.packed import is_hidden, unpack
from cartcore.inputs.frames import without_views
from cartcore.tree.notation import count_text

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NOT_READ = re.compile(r"(?i)\.(feather|arrow|pkl|np[yz]|mat|h5|rds|sav|dta|db|sqlite|xz|7z|tar)")


class Table:
    """Opened for its names first, so that `load` can be told which columns to keep as text."""

    def __init__(self, path: Path, flags: Dialect, trained: Dialect | None = None) -> None:
        self.path, self.trained = path, trained or Dialect()
        self.dialect = replace(flags, formats={})  # a copy, which gains what reading finds
        self.text: DelimitedFile | None = None
        self.row_labels: list[str] = []
        path, source = unpack(path)
        if NOT_READ.fullmatch(path.suffix) and not path.is_dir():
            raise CommandError(f"{path}: a {path.suffix} file is not read; save it as CSV")
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            source = self._sheet_as_csv(source)
            self.trained = replace(self.trained, decimal=None)  # a workbook's numbers have no mark
        if path.suffix.lower() in PARQUET_SUFFIXES or path.is_dir():
            self._read_parquet(source)
        else:
            self.text = DelimitedFile(path, source, self.dialect, self.trained)
        self.name_columns(self.dialect.names)
        if repeated := [name for name, times in Counter(self.names).items() if times > 1]:
            raise CommandError(f"{path}: the header repeats {listing(repeated)}; {LAYOUT_CURE}")

    def name_columns(self, names: list[str]) -> None:
        self.names = [name for name in names if name]
        self._position = {name: at for at, name in enumerate(names) if name}

    @property
    def ends_in_separator(self) -> bool:
        """With no header, a separator at the end of each line looks like one more column."""
        if self.text is None or self.dialect.header:
            return False
        return not any(row[-1] for row in self.text.head)

    def find(self, name: str) -> str:
        """The column called `name`, or else the only one that differs in case and spacing."""
        if name in self._position:
            return name
        if len(alike := [other for other in self.names if loosely(other) == loosely(name)]) == 1:
            return alike[0]
        fault = f"{self.path} has no column {name!r}, only {listing(self.names)}"
        raise CommandError(f"{fault}; if those are not its names, {LAYOUT_CURE}")

    def load(self, as_text: Collection[str], numeric: Collection[str]) -> None:
        """`numeric` are the columns that may hold numbers, and so show the decimal mark."""
        if self.text:
            dialect, wanted = self.dialect, {self._position[name] for name in numeric}
            cells = {cell for row in self.text.head for at, cell in enumerate(row) if at in wanted}
            dialect.decimal = dialect.decimal or decimal_mark(cells, dialect.sep, self.trained)
            self.columns = self.text.read({self._position[name] for name in as_text})
        self.rows = np.arange(len(self.columns[0]))

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        return self.columns[self._position[name]]

    def keep(self, mask: np.ndarray) -> None:
        self.rows, self.columns = self.rows[mask], [column.filter(mask) for column in self.columns]

    def locate(self, row: int, name: str = "") -> str:
        row, column = int(self.rows[row]), f", column {name!r}" if name else ""
        if self.text is None:
            return f"{self.path}, row {row + 1}{column}"
        line, _ = next(islice(self.text.body(), row, None))
        return f"{self.path}, line {line}{column}"

    def refuse(self, faulty: np.ndarray, name: str, fault: str) -> None:
        """Stop at the first row of the mask `faulty`, if it has any."""
        if len(rows := np.flatnonzero(faulty)):
            others = f" (and {count_text(len(rows) - 1, 'more row')})" if len(rows) > 1 else ""
            raise CommandError(f"{self.locate(rows[0], name)}{others}: {fault}")

    def as_written(self, names: list[str]) -> list[pa.ChunkedArray]:
        """These columns with no cell interpreted, so that 007 and NA stay what they are."""
        if self.text is None or not names:
            return [self[name] for name in names]
        positions = [self._position[name] for name in names]
        columns = self.text.read(set(positions))
        return [columns[at].take(self.rows) for at in positions]

    def _read_parquet(self, source: Path | pa.Buffer) -> None:
        from pyarrow.parquet import read_table

        files = [f.relative_to(self.path).as_posix() for f in self.path.rglob("*") if f.is_file()]
        files.sort(key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))  # 2 before 10
        with blaming(f"{self.path} is not Parquet, or a folder of it"):
            table = read_table([self.path / f for f in files if not is_hidden(f)] or source)
            table.validate(full=True)  # Arrow's kernels trust that text is UTF-8
            self.row_labels = [*(table.schema.pandas_metadata or {}).get("index_columns", [])]
            names = [n for n in table.column_names if not re.match("__(index_level|null_dask)_", n)]
            self.columns = list(map(without_views, table.select(names).columns))
        self.dialect.names, self.dialect.header = names, True

    def _sheet_as_csv(self, source: Path | pa.Buffer) -> pa.Buffer:
        from cartcore.cli.workbooks import sheet_as_csv

        dialect, content = self.dialect, pa.input_stream(source).read()
        dialect.sep, dialect.encoding = ",", "utf-8"
        with blaming(f"{self.path} cannot be read as a workbook"):
            return pa.py_buffer(sheet_as_csv(content, dialect.sheet, dialect.decimal or "."))
