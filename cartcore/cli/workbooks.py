"""A workbook's table as CSV.

The reader is written in Rust, where a lack of memory ends the process, and two far cells in a tiny
file can ask for gigabytes. So this file runs as a script of its own, and imports nothing of ours.
"""

import csv
import io
import subprocess
import sys
from collections.abc import Iterator

from python_calamine import load_workbook

# A filled cell takes some bytes of the file, so a sheet with far more cells than that is all gaps.
MAX_CELLS_PER_BYTE = 16
CELLS_ALWAYS_READ = 1 << 23
FAR_CELLS_CURE = "delete any cells far from the table, or save it as CSV"


def sheet_as_csv(content: bytes, sheet: str | None, decimal: str) -> bytes:
    script = [sys.executable, "-P", __file__, sheet or "", decimal]
    run = subprocess.run(script, input=content, capture_output=True, check=False)
    if run.returncode == 1:
        raise ValueError(run.stderr.decode(errors="replace").strip().rpartition("\n")[2])
    if run.returncode:
        raise ValueError(f"out of memory; {FAR_CELLS_CURE}")
    return run.stdout


def _rows(content: bytes, stated: str, decimal: str) -> Iterator[Iterator[str]]:
    """Of the stated sheet, or the only one that is more than a column or a row of notes."""

    def spelled(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal)
        return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!, has a value

    book = load_workbook(io.BytesIO(content))
    choice = f"choose among {', '.join(map(repr, book.sheet_names))} with --sheet"
    if stated and stated not in book.sheet_names:
        raise LookupError(f"it has no sheet {stated!r}; {choice}")
    names = [stated] if stated else book.sheet_names
    sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    tables = [sheet for sheet in sheets if min(sheet.width, sheet.height) > 1] or sheets[:1]
    if len(tables) > 1:
        raise LookupError(choice)
    if not tables:
        raise LookupError("it has no sheet")
    height, width = (last + 1 for last in tables[0].end or (0, 0))
    if height * width > max(CELLS_ALWAYS_READ, MAX_CELLS_PER_BYTE * len(content)):
        raise ValueError(f"it reaches to row {height:,} and column {width:,}; {FAR_CELLS_CURE}")
    for row in tables[0].to_python(skip_empty_area=False, preserve_errors=True):
        yield map(spelled, row)


def _convert() -> None:
    for stream in sys.stdout, sys.stderr:
        stream.reconfigure(encoding="utf-8", newline="")  # type: ignore[union-attr]
    try:
        csv.writer(sys.stdout).writerows(_rows(sys.stdin.buffer.read(), *sys.argv[1:]))
    except BaseException as error:  # the panic of a library in Rust is no Exception
        sys.exit(" ".join(str(error).splitlines()) or type(error).__name__)


if __name__ == "__main__":
    _convert()
