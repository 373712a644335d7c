"""What the command says besides its result."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

LAYOUT_CURE = "pass --skip N for N lines above the header, --sep, or --no-header"
LONGEST_QUOTE = 100


class CommandError(ValueError):
    """A fault in the user's files or flags. The message gives the cause and the cure."""


class StrayCellError(CommandError):
    """A cell that is not of its column's kind."""


def note(text: str) -> None:
    """Tell the user of a decision, apart from the output that a pipe reads."""
    print(f"cartcore: {text}", file=sys.stderr)


def quoted(cell: object) -> str:
    """A cell may be as long as its file, where a quote or a separator is amiss."""
    if isinstance(cell, str) and len(cell) > LONGEST_QUOTE:
        return f"{cell[:LONGEST_QUOTE]!r}..."
    return repr(cell)


def listing(names: list[str], limit: int = 12) -> str:
    shown = ", ".join(map(quoted, names[:limit]))
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


@contextmanager
def blaming(fault: str) -> Iterator[None]:
    """Each library has errors of its own for a damaged file. Say `fault`, and then its words."""
    try:
        yield
    except (CommandError, MemoryError, KeyboardInterrupt):
        raise
    except BaseException as error:  # the panic of a library in Rust is no Exception
        raise CommandError(f"{fault} ({error})") from error


def stray_cell(place: str, cell: str, row: int, kind: str, other_cure: str) -> CommandError:
    """The error for a cell that is not of its column's `kind`, with the cures that may suit it."""
    if place.endswith(f"column {cell!r}"):
        cure = ", or delete the row if it repeats the header"
    elif "date" in kind and re.fullmatch(r"\d{5}(\.\d+)?", cell):
        cure = ", or format the column as dates if this is a spreadsheet's serial number"
    elif "date" in kind and re.search(r"\d\d", cell):
        cure = ", or pass --date-format such as %d/%m/%Y"
    elif "number" in kind and re.search(r"\d[.,]\d", cell) and not re.search("[A-Za-z]", cell):
        cure = ", or pass --decimal"
    elif len(cell) > LONGEST_QUOTE or (re.search(r"\d", cell) and not cell.startswith("#")):
        cure = ""  # to call $12 or <5 missing would throw a real value away
    else:
        cure = ", delete the row if it holds units" * (row == 0)
        cure += f", or pass --na={cell!r} if it means missing"
    return StrayCellError(f"{place}: {quoted(cell)} is not {kind}; mend it{cure}{other_cure}")
