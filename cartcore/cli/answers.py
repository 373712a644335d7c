"""Writing predictions in the format that the file's name promises."""

import csv
import io
import re
import sys
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cartcore.cli.cells import Cells, map_distinct
from cartcore.cli.messages import CommandError
from cartcore.cli.tables import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES
from cartcore.export.atomic import replacing

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
NOT_WRITTEN = (*WORKBOOK_SUFFIXES, ".zip", ".xz", ".json", ".jsonl", ".feather", ".arrow", ".npy")
FORMULA = re.compile(r"\s*[-=+@].", re.DOTALL)  # what a spreadsheet would run
NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.ASCII)


def check_format(path: Path | None) -> None:
    if path and path.suffix.lower() in NOT_WRITTEN:
        raise CommandError(f"predict writes .csv, .tsv or .parquet, not {path.suffix}")


def write_answers(answers: pa.Table, path: Path | None) -> None:
    if path is None:
        _write_text(answers, sys.stdout.buffer, ",")
        return
    suffixes = [suffix.lower() for suffix in path.suffixes[-2:]]
    sep = "\t" if ".tsv" in suffixes else ","
    with replacing(path) as file:
        if path.suffix.lower() in PARQUET_SUFFIXES:
            from pyarrow.parquet import write_table

            write_table(answers, file)
        elif codec := CODECS.get(path.suffix.lower()):
            packed = pa.BufferOutputStream()
            with pa.CompressedOutputStream(packed, codec) as stream:
                _write_text(answers, stream, sep)
            file.write(packed.getvalue())
        else:
            _write_text(answers, file, sep)


def _write_text(answers: pa.Table, file: IO[bytes], sep: str) -> None:
    header = io.StringIO()
    csv.writer(header, delimiter=sep, lineterminator="\n").writerow(answers.column_names)
    file.write(header.getvalue().encode())
    columns = [_inert(c) if c.type == pa.string() else c for c in answers.columns]
    # Arrow quotes all text or none. Spreadsheets of some locales split at semicolons and tabs.
    texts = (column.unique() for column in columns if column.type == pa.string())
    quote = any(pc.any(pc.match_substring_regex(t, '[",;\t\r\n]|^$')).as_py() for t in texts)
    style = "needed" if quote else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=sep, quoting_style=style)
    pyarrow.csv.write_csv(pa.table(columns, answers.column_names), file, options)


def _inert(labels: Cells) -> Cells:
    """A leading apostrophe tells a spreadsheet that the cell is text."""

    def spelled(label: str) -> str:
        return "'" + label if FORMULA.match(label) and not NUMBER.fullmatch(label) else label

    return map_distinct(labels, spelled, pa.string())
