"""A workbook's table as CSV.

The reader is written in Rust, where a lack of memory ends the process, and two far cells in a tiny
file can ask for gigabytes. So this file runs as a script of its own, and imports nothing of ours.
"""

import csv
import io
import re
import subprocess
import sys
from contextlib import suppress
from itertools import product
from typing import Any
from zipfile import ZipFile

import openpyxl
from python_calamine import CalamineSheet, load_workbook

# A filled cell takes some bytes of the file, so a sheet with far more cells than that is all gaps.
MAX_CELLS_PER_BYTE = 16
CELLS_ALWAYS_READ = 1 << 23
FAR_CELLS_CURE = "delete any cells far from the table, or save it as CSV"
MERGED_ROWS = re.compile(rb'number-rows-spanned="(?!1")')
PERCENT_FORMAT = re.compile(r'("[^"]*"|\\.|[^"\\])*%')  # and not a % that is quoted as text
PERCENT_STYLE = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')


def read_sheet(content: bytes, *options: str) -> tuple[bytes, list[int]]:
    """The CSV, and the columns that show percentages. `options` are those of `_convert`."""
    script = [sys.executable, "-P", __file__, *options]
    run = subprocess.run(script, input=content, capture_output=True, check=False)
    if run.returncode == 1:
        raise ValueError(run.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    if run.returncode:
        raise ValueError(f"out of memory; {FAR_CELLS_CURE}")
    percentages, _, text = run.stdout.partition(b"\n")
    return text, list(map(int, percentages.split()))


def _find_sheet(content: bytes, stated: str, with_merges: bool) -> CalamineSheet:
    """The stated sheet, or the only one that is more than a column or a row of notes."""
    book = load_workbook(io.BytesIO(content))
    choice = f"choose among {', '.join(map(repr, book.sheet_names))} with --sheet"
    names = [name for name in book.sheet_names if stated in ("", name)]
    sheets = [book.get_sheet_by_name(name, load_merged_cells=with_merges) for name in names]
    tables = [sheet for sheet in sheets if min(sheet.width, sheet.height) > 1] or sheets[:1]
    if len(tables) != 1:
        raise LookupError(choice if tables else f"it has no sheet {stated!r}; {choice}")
    height, width = (last + 1 for last in tables[0].end or (0, 0))
    if height * width > max(CELLS_ALWAYS_READ, MAX_CELLS_PER_BYTE * len(content)):
        raise ValueError(f"it reaches to row {height:,} and column {width:,}; {FAR_CELLS_CURE}")
    return tables[0]


def _fill_merges(rows: list[Any], ranges: Any) -> None:
    """A merged cell fills its range, but not an empty column, nor the whole width as a title."""
    used = {at for row in rows for at, cell in enumerate(row) if cell != ""}
    for (top, left), (bottom, right) in ranges or ():
        columns = used.intersection(range(left, right + 1))
        is_title = len(columns) == len(used) > 1
        for row, at in product(rows[top : bottom + 1], () if is_title else columns):
            row[at] = rows[top][left]


def _percentages(content: bytes, name: str, rows: list[Any]) -> set[int]:
    """The columns that show only percentages. Beside bare numbers, one is rewritten as it shows."""
    cells = []
    with suppress(Exception):  # calamine tells no formats, and openpyxl only those of .xlsx files
        if PERCENT_STYLE.search(ZipFile(io.BytesIO(content)).read("xl/styles.xml")):
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            grid = book[name].iter_rows(max_row=len(rows), max_col=len(rows[0]))
            cells = [cell for row in grid for cell in row if type(cell.value) in (int, float)]
    shown = {(c.row - 1, c.column - 1) for c in cells if PERCENT_FORMAT.match(c.number_format)}
    bare = {at for _, at in {(c.row - 1, c.column - 1) for c in cells if c.value} - shown}
    for row, at in (place for place in shown if place[1] in bare):
        rows[row][at] = f"{100 * rows[row][at]:.12g}%"
    return {at for _, at in shown} - bare


def _convert(stated_sheet: str, decimal: str, dates: str) -> None:
    def spelled(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        if dates == "compact" and hasattr(cell, "year"):
            return f"{cell:%Y%m%dT%H%M%S.%f}"
        return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value

    content = sys.stdin.buffer.read()
    is_ods = b"META-INF/manifest.xml" in content  # calamine does not tell such a file's merges
    if is_ods and MERGED_ROWS.search(ZipFile(io.BytesIO(content)).read("content.xml")):
        raise ValueError("it has merged rows; unmerge them, or save it as .xlsx")
    sheet = _find_sheet(content, stated_sheet, with_merges=not is_ods)
    rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    print(*_percentages(content, sheet.name, rows))
    _fill_merges(rows, () if is_ods else sheet.merged_cell_ranges)
    csv.writer(sys.stdout).writerows(map(spelled, row) for row in rows)


if __name__ == "__main__":
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    try:
        _convert(*sys.argv[1:])
    except BaseException as error:  # the panic of a library in Rust is no Exception
        sys.exit(" ".join(str(error).splitlines()) or type(error).__name__)
