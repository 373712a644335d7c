"""Writing a table of answers in the format that the file's name promises."""

import csv
import io
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cartcore.atomic import replacing
from cartcore.cli.cells import Cells, is_numeric, map_distinct
from cartcore.cli.messages import CommandError, blaming
from cartcore.cli.tables import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
NOT_WRITTEN = (*WORKBOOK_SUFFIXES, ".zip", ".xz", ".json", ".jsonl", ".feather", ".arrow", ".npy")
FORMULA = re.compile(r"\s*[-=+@].", re.DOTALL)  # what a spreadsheet would run
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def check_format(path: Path | None) -> None:
    if path and path.suffix.lower() in NOT_WRITTEN:
        raise CommandError(f"a table is written as .csv, .tsv or .parquet, not {path.suffix}")


def as_table(columns: Iterable[tuple[str, Any]]) -> pa.Table:
    names, values = zip(*columns, strict=True)
    return pa.table(list(map(_as_cells, values)), list(names))


def _as_cells(values: Any) -> Any:
    """A model's labels become text, unless they are numbers."""
    if not isinstance(values, np.ndarray) or values.dtype.kind in "biuf":
        return values
    return pa.array(values if values.dtype.kind == "O" else values.astype(str)).cast(pa.string())


def write_table(answers: pa.Table, path: Path | None) -> None:
    if path is None:
        _write_text(answers, sys.stdout.buffer, ",")
        return
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    sep = "\t" if ".tsv" in suffixes else ","
    with replacing(path) as file:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            from pyarrow import parquet

            parquet.write_table(answers, file)
        elif codec := CODECS.get(path.suffix.lower()):
            packed = pa.BufferOutputStream()
            with pa.CompressedOutputStream(packed, codec) as stream:
                _write_text(answers, stream, sep)
            file.write(packed.getvalue())
        else:
            _write_text(answers, file, sep)


def _write_text(answers: pa.Table, file: IO[bytes], sep: str) -> None:
    columns = list(map(_for_text, answers.column_names, answers.columns))
    header = io.StringIO()
    csv.writer(header, delimiter=sep, lineterminator="\n").writerow(
        map(_inert, answers.column_names)
    )
    file.write(header.getvalue().encode())
    # Arrow quotes all text or none. Spreadsheets of some locales split at semicolons and tabs.
    texts = (column.unique() for column in columns if column.type == pa.string())
    quote = any(pc.any(pc.match_substring_regex(t, '[",;\t\r\n]|^$')).as_py() for t in texts)
    style = "needed" if quote else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=sep, quoting_style=style)
    pyarrow.csv.write_csv(pa.table(columns, answers.column_names), file, options)


def _for_text(name: str, column: Cells) -> Cells:
    if is_numeric(column) or column.type == pa.bool_():
        return column
    with blaming(f"{name!r} cannot be written as text; pass -o FILE.parquet"):
        text = column.cast(pa.string())
    return map_distinct(text, _inert, pa.string())


def _inert(text: str) -> str:
    """A leading apostrophe tells a spreadsheet that the cell is text."""
    return "'" + text if FORMULA.match(text) and not NUMBER.fullmatch(text) else text
