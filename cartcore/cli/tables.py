"""A text file, a workbook or Parquet as named columns, which can say where each cell came from."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from cartcore.cli.delimited import DelimitedFile
from cartcore.cli.dialect import FRACTION, Dialect, decimal_mark, loosely
from cartcore.cli.messages import LAYOUT_CURE, CommandError, blaming, listing
from cartcore.cli.packed import is_hidden, unpack
from cartcore.inputs.frames import pandas_periods, without_views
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
        self.target: str | None = None
        self.percentages: list[int] | None = None  # of a workbook: the columns that show them
        path, source = unpack(path)
        if NOT_READ.fullmatch(path.suffix) and not path.is_dir():
            raise CommandError(f"{path}: a {path.suffix} file is not read; save it as CSV")
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            source = self._sheet_as_csv(pa.input_stream(source).read())
            self.trained = replace(self.trained, decimal=None)  # a workbook's numbers have no mark
        if path.suffix.lower() in PARQUET_SUFFIXES or path.is_dir():
            self._read_parquet(source)
        else:
            self.text = DelimitedFile(path, source, self.dialect, self.trained)
        self.name_columns(self.dialect.names)
        if twice := [name for name, times in Counter(self.names).items() if times > 1]:
            fault = f"{path} repeats {listing(twice)}"
            raise CommandError(f"{fault}; rename a column, or {LAYOUT_CURE}")

    def name_columns(self, names: list[str]) -> None:
        self.names = [name for name in names if name]
        self._position = {name: at for at, name in enumerate(names) if name}

    @property
    def ends_in_separator(self) -> bool:
        """With no header, a separator at the end of each line looks like one more column."""
        rows = self.text.head if self.text and not self.dialect.header else []
        return bool(rows) and not any(row[-1] for row in rows)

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
        shown = (name for name, at in self._position.items() if at in (self.percentages or ()))
        self.dialect.formats = dict.fromkeys(shown, FRACTION)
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
        columns = self.text.read({self._position[name] for name in names})
        return [columns[self._position[name]].take(self.rows) for name in names]

    def _read_parquet(self, source: Path | pa.Buffer) -> None:
        with blaming(f"{self.path} is not Parquet, or a folder of it"):
            table = _read_parts(self.path) if self.path.is_dir() else _read_part(source)
            table.validate(full=True)  # Arrow's kernels trust that text is UTF-8
            self.row_labels = [*(table.schema.pandas_metadata or {}).get("index_columns", [])]
            names = [n for n in table.column_names if not re.match("__(index_level|null_dask)_", n)]
            self.columns = list(map(without_views, table.select(names).columns))
        self.dialect.names, self.dialect.header = names, True

    def _sheet_as_csv(self, content: bytes) -> pa.Buffer:
        from cartcore.cli.workbooks import read_sheet

        dialect, decimal = self.dialect, self.dialect.decimal or "."
        dialect.sep, dialect.encoding = ",", "utf-8"
        # A format with the day second would fit 2024-02-01, so stored dates are then compact.
        forms = [dialect.date_format or "", *self.trained.formats.values()]
        spelling = "compact" if any("%Y-%d" in form for form in forms) else "plain"
        with blaming(f"{self.path} cannot be read as a workbook"):
            text, self.percentages = read_sheet(content, dialect.sheet or "", decimal, spelling)
        return pa.py_buffer(text)


def _read_part(source: Path | pa.Buffer, path_in_folder: str = "") -> pa.Table:
    """A period is its start. Each key=value folder adds a column of text, so 007 stays 007."""
    from pyarrow.parquet import ParquetFile

    part = ParquetFile(source).read()
    for at, field in enumerate(part.schema):
        if (periods := pandas_periods(part[at], field.metadata)) is not None:
            part = part.set_column(at, field.name, pa.array(periods.dt.start_time))
    for key, value in re.findall("([^/=]+)=([^/]*)/", path_in_folder):
        if unquote(key) not in part.column_names:
            cell = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            part = part.append_column(unquote(key), pa.repeat(cell, len(part)))
    return part


def _read_parts(folder: Path) -> pa.Table:
    """Every column of any part."""
    names = [f.relative_to(folder).as_posix() for f in folder.rglob("*") if f.is_file()]
    names.sort(key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))  # 2 before 10
    parts = [_read_part(folder / name, name) for name in names if not is_hidden(name)]
    types: dict[str, pa.DataType] = {}
    for field in dict.fromkeys(field for part in parts for field in part.schema):
        both = pa.schema([field]), pa.schema({field.name: types.get(field.name, pa.null())})
        try:
            types[field.name] = pa.unify_schemas(both, promote_options="permissive").types[0]
        except (pa.ArrowTypeError, pa.ArrowInvalid):  # such as numbers in one, and text in another
            types[field.name] = pa.string()
    alike = [p.cast(pa.schema({name: types[name] for name in p.column_names})) for p in parts]
    names = sorted(types, key=parts[0].column_names[-1].__eq__)  # the default target stays last
    table = pa.concat_tables(alike, promote_options="default").select(names)
    return table.replace_schema_metadata(parts[0].schema.metadata)
