"""A text file, a workbook or Parquet as named columns, which can say where each cell came from."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa

from cartcore.cli.delimited import DelimitedFile, as_csv
from cartcore.cli.dialect import Dialect, decimal_mark, loosely
from cartcore.cli.messages import LAYOUT_CURE, CommandError, blaming, listing

PARQUET_SUFFIXES = (".parquet", ".pq")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NOT_READ = re.compile(r"(?i)\.(feather|arrow|pkl|np[yz]|mat|h5|rds|sav|dta|db|sqlite|xz|7z|tar)")
HIDDEN = re.compile(r"(^|/)[._]|/$").search  # such as _SUCCESS and __MACOSX/


class Table:
    """Opened for its names first, so that `load` can be told which columns to keep as text."""

    def __init__(self, path: Path, flags: Dialect, trained: Dialect | None = None) -> None:
        self.path, self.trained = path, trained or Dialect()
        self.dialect = replace(flags, formats={})  # a copy, which gains what reading finds
        self.text: DelimitedFile | None = None
        self.row_labels: list[str] = []
        source = path if path.is_file() or path.is_dir() else pa.py_buffer(path.read_bytes())
        if path.suffix.lower() == ".zip":
            with blaming(f"{path} is not a zip of one table"), zipfile.ZipFile(path) as archive:
                (member,) = (name for name in archive.namelist() if not HIDDEN(name))
                path, source = path / member, pa.py_buffer(archive.read(member))
        if NOT_READ.fullmatch(path.suffix) and not path.is_dir():
            raise CommandError(f"{path}: a {path.suffix} file is not read; save it as CSV")
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            source, self.trained = self._sheet_as_csv(source), replace(self.trained, decimal=None)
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
        return f"{self.path}, line {next(islice(self.text.body(), row, None))[0]}{column}"

    def _read_parquet(self, source: Path | pa.Buffer) -> None:
        from pyarrow.parquet import read_table

        files = [f.relative_to(self.path).as_posix() for f in self.path.rglob("*") if f.is_file()]
        files.sort(key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))  # 2 before 10
        with blaming(f"{self.path} is not Parquet, or a folder of it"):
            table = read_table([self.path / f for f in files if not HIDDEN(f)] or source)
            self.row_labels = (table.schema.pandas_metadata or {}).get("index_columns", [])
            names = [n for n in table.column_names if not re.match("__(index_level|null_dask)_", n)]
            self.columns = table.select(names).columns
        self.dialect.names, self.dialect.header = names, True

    def _sheet_as_csv(self, source: Path | pa.Buffer) -> pa.Buffer:
        """The stated sheet, or the only one that is more than a column or a row of notes."""
        from python_calamine import load_workbook

        def spelled(cell: object) -> str:
            if isinstance(cell, float):
                return repr(cell).removesuffix(".0").replace(".", self.dialect.decimal or ".")
            return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value

        self.dialect.sep, self.dialect.encoding, stated = ",", "utf-8", self.dialect.sheet
        with blaming(f"{self.path} cannot be read as a workbook"):
            book = load_workbook(io.BytesIO(pa.input_stream(source).read()))
            names = [stated] if stated else book.sheet_names
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
            if len(tables := [s for s in sheets if s.width > 1 < s.height] or sheets[:1]) > 1:
                raise LookupError(f"choose among {listing(names)} with --sheet")
            rows = tables[0].to_python(skip_empty_area=False, preserve_errors=True)
        return as_csv(map(spelled, row) for row in rows)
