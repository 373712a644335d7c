"""Delimited text. Arrow parses the body; `csv` reads the first rows, and what Arrow cannot."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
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
BLANK_OR_COMMENT = re.compile("$|# |```")

Records = Iterator[tuple[int, Row]]  # each row's first line, and its trimmed cells


class DelimitedFile:
    """Fills in `dialect` and `head` from the first rows at once, and reads the body on request."""

    def __init__(self, path: Path, source: Path | pa.Buffer, dialect: Dialect, trained: Dialect):
        self._path, self._source, self._dialect = path, source, dialect
        with self._opened(dialect.skip) as text:  # a few lines however long, and then some more
            head = [*islice(text, 4), *text.readlines(HEAD_CHARACTERS)] or [""]
            if "\0" in head[0]:
                raise UnicodeError
        head[0] = head[0].lstrip("\ufeff")
        if other := OTHER_FORMAT.match("".join(head)):
            raise CommandError(f"{path} is {other.lastgroup}, which is not read; save it as CSV")
        if stated := re.match('"?sep=(.)', head[0]):  # Excel's convention
            dialect.sep, head[0] = dialect.sep or stated[1], "\n"
        self._sep = dialect.sep = dialect.sep or self._find_separator(head, trained)
        self._find_header(head, trained)

    def _find_header(self, lines: list[str], trained: Dialect) -> None:
        """Set the names, the first rows of the body, and the number of lines above it."""
        path, dialect = self._path, self._dialect
        records = dict(self._records(lines, self._sep, dialect.skip))
        starts = [line for line, row in records.items() if any(row)]
        if not (rows := [records[line] for line in starts]):
            raise CommandError(f"{path} is empty")
        titles = 0 if dialect.header is False else count_titles(rows, trained)
        start, top, below = starts[titles], rows[titles], rows[titles + 1 :]
        if titles:
            note(f"{path}: the table starts at line {start}")
        if dialect.header is None:
            dialect.header = holds_names(top, below, trained)
        if dialect.header is None:
            fault = f"{path}, line {start}: cannot tell whether {listing(top, 6)} are names or data"
            raise CommandError(f"{fault}; pass --header or --no-header")
        if not dialect.header:
            dialect.names = [f"x{at}" for at in range(len(top))]
            self.head, self._above = rows[titles:], start - 1
            return
        ends = (line - 1 for line in records if line > start)  # a quoted name may hold line ends
        dialect.names, self.head, self._above = top, below, next(ends, dialect.skip + len(lines))
        # Among commas, one cell too many may come of a decimal comma. R would quote its row names.
        row_names = {row[0] for row in below if len(row) == len(top) + 1 and row[-1]}
        if 2 * len(row_names) > len(below) and (self._sep != "," or lines[-1].startswith('"')):
            note(f"{path}: the header is one cell short, so column 1 is taken for row names")
            dialect.names = ["", *top]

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
        reading.block_size = min(max(BLOCK_BYTES, 256 * len(keys)), MAX_ROW_BYTES)  # holds a row
        with suppress(pa.ArrowInvalid, UnicodeError, OSError):
            columns = read_csv(pa.input_stream(self._source), reading, parsing, converting).columns
            if not any(map(_may_be_misread, columns)):
                return columns
        # The slow way either names the line at fault, or rewrites the rows as Arrow needs them.
        text = io.StringIO()
        csv.writer(text, delimiter=self._sep).writerows(row for _, row in self.body(strict=True))
        if not (tidy := pa.py_buffer(text.getvalue().encode())).size:
            raise CommandError(f"{self._path} has no rows below its header")
        reading = ReadOptions(column_names=keys, block_size=min(tidy.size, MAX_ROW_BYTES))
        return read_csv(tidy, reading, parsing, converting).columns

    def body(self, strict: bool = False) -> Records:
        """Each row's line and cells. With one column, a blank line is an empty cell."""
        skip, width = self._above, len(self._dialect.names)
        with self._opened(skip) as text:
            for line, cells in self._records(text, self._sep, skip, strict):
                if width > 1 and len(cells) <= 1 and BLANK_OR_COMMENT.match("".join(cells)):
                    continue
                if any(cells[width:]) or 0 < len(cells) < width:
                    fault = f"{self._path}, line {line} has {len(cells)} cells for {width} columns"
                    raise CommandError(f"{fault}; mend or delete it, or {LAYOUT_CURE}")
                yield line, cells[:width] or [""]

    def _find_separator(self, head: list[str], trained: Dialect) -> str:
        """The one that gives the most rows of one width. A comma is likeliest inside a cell."""
        lines = list(filter(str.strip, head)) or [""]
        if lines[0].strip('" \n').lower() in map(str.lower, trained.names):
            # The first line names one column, whose cells must not be split at commas or spaces.
            return trained.sep if trained.sep and trained.sep != " " else ";"
        if " " in lines[0].strip() and re.fullmatch(r"[-+.\deE\s]+", lines[0]):
            return " "
        even_rows = {}
        for sep in "\t;|," + (trained.sep or "").strip():
            rows = [row for _, row in self._records(lines, sep, 0)]
            width = common_width(rows)
            even_rows[sep] = sum(len(row) == width > 1 for row in rows)
        even_rows[" "] = 1 if re.search(r'[\d"] | [\d"]', lines[-1]) else 0  # the last resort
        return max(even_rows, key=even_rows.__getitem__)

    def _records(self, lines: Iterable[str], sep: str, above: int, strict: bool = False) -> Records:
        """`above` counts the lines that come before these."""
        csv.field_size_limit(MAX_ROW_BYTES)
        if sep == " ":
            lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
        padded_quote = re.compile(rf'" +(?=[{re.escape(sep)}\n]|$)')
        lines = (padded_quote.sub('"', line.lstrip("\ufeff")) for line in lines)
        reader = csv.reader(lines, delimiter=sep, skipinitialspace=True, strict=strict)
        start = above + 1
        try:
            for cells in reader:
                yield start, list(map(str.strip, cells))
                start = above + reader.line_num + 1
        except csv.Error as error:
            raise CommandError(f"{self._path}, line {start}: a quote is not closed") from error

    @contextmanager
    def _opened(self, skip: int) -> Iterator[io.TextIOWrapper]:
        try:
            with io.TextIOWrapper(pa.input_stream(self._source), self._dialect.encoding) as text:
                list(islice(text, skip))
                yield text
        except UnicodeError as error:
            raise CommandError(
                f"{self._path} is not {self._dialect.encoding} text; save it as CSV in UTF-8, or "
                "pass its --encoding: cp1252 (Western), gb18030 (Chinese), cp932, utf-16, ..."
            ) from error
        except OSError as error:  # such as a cut .gz file
            raise CommandError(f"{self._path}: {error}") from error


def _may_be_misread(column: pa.ChunkedArray) -> bool:
    """Arrow is silent on bad bytes, on a quote that is never closed, and on one after a space."""
    if column.type != pa.string():
        return column.type == pa.binary()
    return any(pc.any(pc.match_substring(column, mark)).as_py() for mark in ("\n", ' "'))
