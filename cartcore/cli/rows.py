"""The rows to learn from, without those that have no values or no target, or hold totals."""

from collections.abc import Collection
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cartcore.cli import cells
from cartcore.cli.cells import Cells
from cartcore.cli.dialect import MISSING, loosely
from cartcore.cli.messages import CommandError, listing, note
from cartcore.cli.tables import Table
from cartcore.tree.notation import count_text

TOTALS = ("total", "totals", "grandtotal", "sum")
LAST_ROWS = 20  # in which to look for totals, since empty rows may follow them
ROUNDING_OF_TOTALS = 1e-3


class Sample(NamedTuple):
    """Labelled rows, in the order of the arguments of `fit`."""

    X: pa.Table
    y: Cells
    weights: np.ndarray | None

    def take(self, rows: np.ndarray) -> "Sample":
        weights = None if self.weights is None else self.weights[rows]
        return Sample(self.X.take(rows), self.y.take(rows), weights)


def filled_rows(columns: list[Cells]) -> np.ndarray:
    """A mask of the rows that hold any value."""
    texts = [pc.match_substring_regex(c, r"\S") for c in columns if c.type == pa.string()]
    others = [c.is_valid() for c in columns if c.type != pa.string()]
    return reduce(pc.or_kleene, texts + others).fill_null(False).to_numpy()


def drop_padding(table: Table, filled: np.ndarray) -> None:
    """Spreadsheets leave rows of bare separators below a table. A row of NA is a real one."""
    if table.text and len(table.columns) > 1 and not filled[-1:].all():
        last = max((row for row, (_, raw) in enumerate(table.text.body()) if any(raw)), default=-1)
        if padding := int((table.rows > last).sum()):
            note(f"{table.path}: left out {count_text(padding, 'empty row')} below the table")
            table.keep(table.rows <= last)


def keep_labelled_rows(table: Table, target: str, y: Cells) -> Cells:
    """Drop the rows that have no `y`, from both."""
    unlabelled = y.is_null(nan_is_null=True).to_numpy()
    if unlabelled.all():
        raise CommandError(f"{table.path} has no rows with a value of {target!r}")
    if pa.types.is_floating(y.type):
        table.refuse(np.isinf(y.to_numpy()), target, "a target cannot be infinite; mend it")
    if not unlabelled.any():
        return y
    if lost := int((unlabelled & filled_rows(table.columns)).sum()):
        said = f"{table.path}: left out {count_text(lost, 'row')} with no {target!r}"
        spelled = cells.trimmed(table, target, MISSING).filter(unlabelled).unique().to_pylist()
        if not cells.is_numeric(y) and (words := [word for word in spelled if word in MISSING]):
            said += f"; if {listing(words)} is a class, pass --not-na {words[0]!r}"
        note(said)
    table.keep(~unlabelled)
    return y.filter(~unlabelled)


def drop_totals(table: Table, levels: Collection[object] = ()) -> None:
    """A last line of sums would pass for one enormous observation. `levels` are real labels."""
    for column in (column for column in table.columns if column.type == pa.string()):
        words = column[-LAST_ROWS:].drop_null().to_pylist()
        for word in (word for word in words if loosely(word) in TOTALS and word not in levels):
            row = pc.index(column, word).as_py()
            if filled_rows(table.columns)[row + 1 :].any():
                continue
            if not any(_adds_up(table, name, row) for name in table.names):
                fault = f"{table.locate(row)} reads {word!r}, like a row of totals"
                raise CommandError(f"{fault}; delete it, or move it up if it is data")
            note(f"{table.locate(row)}: left out the row of totals")
            return table.keep(np.arange(len(table.rows)) < row)


def _adds_up(table: Table, name: str, row: int) -> bool:
    with suppress(CommandError):
        values = cells.numbers(table, name).to_numpy()
        above = np.nansum(values[:row])
        return bool(above and np.isclose(above, values[row], rtol=ROUNDING_OF_TOTALS, atol=0))
    return False
