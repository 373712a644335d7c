"""Delimited text. Arrow parses the body; `csv` reads the first rows, and what Arrow cannot."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from cartcore.cli.dialect import MISSING, Dialect, Row, common_width, count_titles, holds_names
from cartcore.cli.messages import LAYOUT_CURE, CommandError, listing, note

HEAD_CHARACTERS = 1 << 15
BLOCK_BYTES = 1 << 20  # larger blocks leave the cache, and parse a quarter slower
MAX_ROW_BYTES = 1 << 28
OTHER_FORMAT = re.compile(
    r"(?i)(?P<ARFF>\s*(%.*\n\s*)*@relation\s)|(?P<LIBSVM>[-+.\d]+( \w+:[-+.\de]+)*( \d+:\S+) *\n)"
    r'|(?P<JSON>[\s\[]*\{\s*"|\[\s*\[)|(?P<XML>\s*<\?xml)|(?P<HTML>\s*<(!doctype|html|table))'
)


class DelimitedFile:
    """Fills in `dialect` and `head` from the first rows at once, and reads the body on request."""

    def __init__(self, path: Path, source: Path | pa.Buffer, dialect: Dialect, trained: Dialect):
        self._path, self._source, self._dialect = path, source, dialect
        lines = list(self._lines(dialect.skip, head_only=True)) or [""]
        if other := OTHER_FORMAT.match("".join(lines)):
            raise CommandError(f"{path} is {other.lastgroup}, which is not read; save it as CSV")
        if stated := re.match('"?sep=(.)', lines[0]):  # Excel's convention
            dialect.sep, lines[0] = dialect.sep or stated[1], "\n"
        self._sep = dialect.sep = dialect.sep or self._find_separator(lines, trained)
        records = [record for record in self._records(lines, dialect.skip) if any(record[2])]
        if not (rows := [cells for _, _, cells in records]):
            raise CommandError(f"{path} is empty")
        titles = 0 if dialect.header is False else count_titles(rows, trained)
        (start, end, top), self.head = records[titles], rows[titles + 1 :]
        if titles:
            note(f"{path}: the table starts at line {start}")
        if dialect.header is None:
            dialect.header = holds_names(top, self.head, trained)
        if dialect.header is None:
            fault = f"cannot tell whether {listing(top, 6)} are names or data"
            raise CommandError(f"{path}, line {start}: {fault}; pass --header or --no-header")
        labelled = {row[0] for row in self.head if len(row) == len(top) + 1 and row[-1]}
        if not dialect.header:
            top, end, self.head = [f"x{at}" for at in range(len(top))], start - 1, rows[titles:]
        elif 2 * len(labelled) > len(self.head) and (self._sep != "," or lines[-1][0] == '"'):
            note(f"{path}: the header is one cell short, so column 1 is taken for row names")
            top = ["", *top]
        dialect.names, self._above = top, end  # the lines above the body

    def read(self, as_text: set[int]) -> list[pa.ChunkedArray]:
        """Every column. Arrow types one only if all its cells agree; the others stay text."""
        dialect, keys = self._dialect, [str(at) for at in range(len(self._dialect.names))]
        # Arrow would respell 09:30, and type 2024-01-02 and 01022024 whatever format is stated.
        fragile = re.compile(r"\d\d:|\d{4}-|\d{8}$" if dialect.date_format else r"\d\d:").match
        as_text |= {at for row in self.head for at, cell in enumerate(row) if fragile(cell)}
        converting = ConvertOptions(
            column_types={str(at): pa.string() for at in as_text},
            null_values=["", *MISSING.difference(dialect.not_na), *dialect.na],
            decimal_point=dialect.decimal or "\x7f",  # while the mark is open, 1.030 stays text
        )
        parsing = ParseOptions(delimiter=self._sep, newlines_in_values=True)
        parsing.ignore_empty_lines = len(keys) > 1
        reading = ReadOptions(column_names=keys, skip_rows=self._above, encoding=dialect.encoding)
        reading.block_size = max(BLOCK_BYTES, 256 * len(keys))  # a row must fit in a block
        with suppress(pa.ArrowInvalid, UnicodeError, OSError):
            columns = read_csv(pa.input_stream(self._source), reading, parsing, converting).columns
            if not any(map(_may_be_misread, columns)):
                return columns
        # The slow way either names the line at fault, or rewrites the rows as Arrow needs them.
        if not (tidy := as_csv((cells for _, cells in self.body(strict=True)), self._sep)).size:
            raise CommandError(f"{self._path} has no rows below its header")
        reading = ReadOptions(column_names=keys, block_size=min(tidy.size, MAX_ROW_BYTES))
        return read_csv(tidy, reading, parsing, converting).columns

    def body(self, strict: bool = False) -> Iterator[tuple[int, Row]]:
        """Each row's line and cells. With one column, a blank line is an empty cell."""
        skip, width = self._above, len(self._dialect.names)
        for line, _, cells in self._records(self._lines(skip), skip, strict):
            if len(cells) < 2 <= width and re.match("$|# |```", "".join(cells)):
                continue
            if any(cells[width:]) or 0 < len(cells) < width:
                fault = f"line {line} has {len(cells)} cells for {width} columns"
                raise CommandError(f"{self._path}, {fault}; mend or delete it, or {LAYOUT_CURE}")
            yield line, cells[:width] or [""]

    def _find_separator(self, head: list[str], trained: Dialect) -> str:
        """The one that gives the most rows of one width. A comma is likeliest inside a cell."""
        lines = list(filter(str.strip, head)) or [""]
        if lines[0].strip('" \n').lower() in map(str.lower, trained.names):  # only one column
            return (trained.sep or ";").replace(" ", ";")
        if " " in lines[0].strip() and re.fullmatch(r"[-+.\deE\s]+", lines[0]):
            return " "
        even_rows = {}
        for self._sep in "\t;|," + (trained.sep or "").strip():
            rows = [cells for _, _, cells in self._records(lines, 0)]
            width = common_width(rows)
            even_rows[self._sep] = sum(len(row) == width > 1 for row in rows)
        even_rows[" "] = 1 if re.search(r'[\d"] | [\d"]', lines[-1]) else 0  # the last resort
        return max(even_rows, key=even_rows.__getitem__)

    def _records(
        self, lines: Iterable[str], above: int, strict: bool = False
    ) -> Iterator[tuple[int, int, Row]]:
        """Each record's first line, last line and trimmed cells."""
        csv.field_size_limit(MAX_ROW_BYTES)
        padding = re.compile(rf'" +(?=[{re.escape(self._sep)}\n]|$)')
        if self._sep == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        lines = (padding.sub('"', line) for line in lines)
        reader = csv.reader(lines, delimiter=self._sep, skipinitialspace=True, strict=strict)
        end = above
        try:
            for cells in reader:
                yield end + 1, (end := above + reader.line_num), list(map(str.strip, cells))
        except csv.Error as error:
            raise CommandError(f"{self._path}, line {end + 1}: a quote is not closed") from error

    def _lines(self, skip: int, head_only: bool = False) -> Iterator[str]:
        try:
            with io.TextIOWrapper(pa.input_stream(self._source), self._dialect.encoding) as text:
                head = [*islice(text, skip, skip + 4), *text.readlines(HEAD_CHARACTERS)]
                if head_only and "\0" in "".join(head[:1]):
                    raise UnicodeError
                yield from chain(
                    (line.lstrip("\ufeff") for line in head), () if head_only else text
                )
        except UnicodeError as error:
            raise CommandError(
                f"{self._path} is not {self._dialect.encoding} text; save it as CSV in UTF-8, or "
                "pass its --encoding: cp1252 (Western), gb18030 (Chinese), cp932, utf-16, ..."
            ) from error
        except OSError as error:  # such as a cut .gz file
            raise CommandError(f"{self._path}: {error}") from error


def as_csv(rows: Iterable[Iterable[str]], sep: str = ",") -> pa.Buffer:
    csv.writer(text := io.StringIO(), delimiter=sep).writerows(rows)
    return pa.py_buffer(text.getvalue().encode())


def _may_be_misread(column: pa.ChunkedArray) -> bool:
    """Arrow is silent on bad bytes, on a quote that is never closed, and on one after a space."""
    if column.type != pa.string():
        return column.type == pa.binary()
    return any(pc.any(pc.match_substring(column, mark)).as_py() for mark in ("\n", ' "'))
