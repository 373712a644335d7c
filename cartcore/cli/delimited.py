"""Delimited text. Arrow parses the body; `csv` reads the first row and finds lines for messages."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from cartcore.cli.dialect import Dialect
from cartcore.cli.messages import CommandError, listing
from cartcore.tree.notation import count_text

SEPARATORS = "\t;|,"  # a comma is the likeliest to be part of a cell, so it comes last
SAMPLE_LINES = 10
SAMPLE_WIDTH = 2000  # csv.Sniffer's patterns are quadratic in the length of a line
BYTES_PER_COLUMN = 256  # a row must fit in one of Arrow's blocks
MIN_BLOCK_BYTES = 1 << 20  # larger blocks leave the cache, and parse a quarter slower
PADDED_QUOTES = r'^[ \t]+"(.*)"\s*$'  # to both parsers, a quote after a space is plain text


class DelimitedFile:
    """A text file's column names, at once, and its cells, on request."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        self.path, self.dialect = path, dialect
        # A pipe can be read only once.
        self._source = path if path.is_file() else pa.py_buffer(path.read_bytes())
        self._encoding = dialect.encoding
        self._separator = dialect.sep or self._find_separator()
        if self._separator == " ":
            self._squeeze_blanks()
        first = next((record for record in self._records(dialect.skip) if any(record[2])), None)
        if first is None:
            raise CommandError(f"{path} is empty")
        start, end, cells = first
        self.has_header = self._is_header(start, cells)
        self.names = cells if self.has_header else [f"x{at}" for at in range(len(cells))]
        self._lines_above_body = end if self.has_header else start - 1

    def read(self, as_text: Collection[int]) -> list[pa.ChunkedArray]:
        """Every column. Arrow types one only if all its cells agree; the others stay text."""
        if next(self._records(self._lines_above_body), None) is None:
            return [pa.chunked_array([], pa.string()) for _ in self.names]
        try:
            columns = self._parse(as_text, skip_blanks=False)
        except (pa.ArrowInvalid, UnicodeError):
            self._check_every_record()  # if it passes, the ragged rows are lines of spaces
            columns = self._parse(as_text, skip_blanks=True)
        # Arrow is silent on two faults: bad bytes make a column binary, and a quote that is never
        # closed makes one cell of the lines below it.
        if any(column.type == pa.binary() or _holds(column, "\n") for column in columns):
            self._check_every_record()
        return list(map(_without_padded_quotes, columns))

    def locate(self, row: int) -> str:
        line, _, _ = next(islice(self._body(), row, None))
        return f"line {line}"

    def _parse(self, as_text: Collection[int], skip_blanks: bool) -> list[pa.ChunkedArray]:
        keys = [str(at) for at in range(len(self.names))]
        reading = pyarrow.csv.ReadOptions(
            column_names=keys,
            skip_rows=self._lines_above_body,
            encoding=self._encoding,
            block_size=max(MIN_BLOCK_BYTES, BYTES_PER_COLUMN * len(keys)),
        )
        parsing = pyarrow.csv.ParseOptions(
            delimiter=self._separator,
            newlines_in_values=True,
            ignore_empty_lines=len(keys) > 1,
            invalid_row_handler=_skip_if_blank if skip_blanks else None,
        )
        converting = pyarrow.csv.ConvertOptions(
            column_types={keys[at]: pa.string() for at in as_text},
            null_values=["", *self.dialect.missing],
            true_values=["true", "True", "TRUE"],
            false_values=["false", "False", "FALSE"],
            decimal_point=self.dialect.decimal,
        )
        stream = pa.input_stream(self._source)
        return pyarrow.csv.read_csv(stream, reading, parsing, converting).columns

    def _find_separator(self) -> str:
        lines = islice(filter(str.strip, self._lines(self.dialect.skip)), SAMPLE_LINES)
        sample = [line.strip(" \r\n") for line in lines]
        if sample and " " in sample[0] and self.dialect.is_numeric_row(sample[0].split()):
            return " "
        sniffer = csv.Sniffer()
        sniffer.preferred = list(SEPARATORS)
        # The first line alone still settles it when the rows are ragged or very long.
        for lines_seen in (sample, sample[:1]):
            with suppress(csv.Error):
                text = "\n".join(line[:SAMPLE_WIDTH] for line in lines_seen)
                return sniffer.sniff(text, SEPARATORS.replace(self.dialect.decimal, "")).delimiter
        return "," if self.dialect.decimal == "." else ";"

    def _squeeze_blanks(self) -> None:
        """Arrow splits at single characters, so make each run of blanks one space."""
        text = re.sub("  +", " ", "".join(self._lines(0)).replace("\t", " "))
        text = text.replace(" \n", "\n").replace("\n ", "\n").strip(" ")
        self._source, self._encoding = pa.py_buffer(text.encode()), "utf-8"

    def _is_header(self, line: int, cells: list[str]) -> bool:
        if self.dialect.header is not None:
            return self.dialect.header
        counts_columns = len(cells) > 2 and cells == [str(at) for at in range(len(cells))]
        if self.dialect.is_numeric_row(cells) and not counts_columns:
            return False
        if any(map(self.dialect.is_number, cells)):
            raise CommandError(
                f"{self.path}, line {line}: cannot tell whether {listing(cells, 6)} are names or "
                "data; pass --header or --no-header, or --skip N if the table starts N lines down"
            )
        return True

    def _check_every_record(self) -> None:
        """Slow, so run only once a fault is suspected: find it, and name its line."""
        for line, _, cells in self._body(strict=True):
            if cells and len(cells) != len(self.names):
                raise CommandError(
                    f"{self.path}, line {line} has {count_text(len(cells), 'cell')} but the first "
                    f"row has {len(self.names)}; mend the line, or pass --skip N for N lines above "
                    f"the header, or --sep if the separator is not {self._separator!r}"
                )

    def _body(self, strict: bool = False) -> Iterator[tuple[int, int, list[str]]]:
        """The records that Arrow makes rows of. With one column, a blank line is an empty cell."""
        for record in self._records(self._lines_above_body, strict):
            if len(self.names) == 1 or record[2] not in ([], [""]):
                yield record

    def _records(self, skip: int, strict: bool = False) -> Iterator[tuple[int, int, list[str]]]:
        """Each record's first line, last line and trimmed cells."""
        csv.field_size_limit(MIN_BLOCK_BYTES)
        reader = csv.reader(self._lines(skip), delimiter=self._separator, strict=strict)
        start = skip + 1
        try:
            for cells in reader:
                yield start, skip + reader.line_num, [_unquoted(cell).strip() for cell in cells]
                start = skip + reader.line_num + 1
        except csv.Error as error:
            raise CommandError(
                f"{self.path}, line {start}: a quote is not closed where its cell ends ({error})"
            ) from error

    def _lines(self, skip: int) -> Iterator[str]:
        try:
            with io.TextIOWrapper(pa.input_stream(self._source), self._encoding) as text:
                yield from (line.removeprefix("\ufeff") for line in islice(text, skip, None))
        except UnicodeError as error:
            raise CommandError(
                f"{self.path} is not {self._encoding} text; save it as CSV in UTF-8, or pass "
                "--encoding (cp1252 and utf-16 are common on Windows)"
            ) from error


def _skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip() else "skip"


def _unquoted(cell: str) -> str:
    match = re.match(PADDED_QUOTES, cell)
    return match[1].replace('""', '"') if match else cell


def _without_padded_quotes(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not _holds(column, '"'):
        return column
    distinct = column.unique()
    cells = pa.array(map(_unquoted, distinct.to_pylist()), pa.string())
    return cells.take(pc.index_in(column, distinct))


def _holds(column: pa.ChunkedArray, mark: str) -> bool:
    return column.type == pa.string() and bool(pc.any(pc.match_substring(column, mark)).as_py())
