"""The columns that say how much a row counts, and which rows belong together."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cartcore.cli import cells
from cartcore.cli.cells import Cells
from cartcore.cli.messages import CommandError, note
from cartcore.cli.tables import Table
from cartcore.tree.notation import count_text


class Weighing(NamedTuple):
    """The columns that --weight and --exposure name."""

    weight: str | None = None
    exposure: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in self if name is not None]

    def as_in(self, table: Table) -> "Weighing":
        """With the names as this table spells them."""
        return Weighing(*(None if name is None else table.find(name) for name in self))

    def apply(self, table: Table, y: Cells) -> tuple[Cells, np.ndarray | None]:
        """Each row's target and weight. Rows of weight zero leave the table.

        A total y over the exposure e becomes the rate y / e, with the weight e.
        """
        if not self.columns:
            return y, None
        weights = np.ones(len(y))
        if self.weight is not None:
            weights = _amounts(table, self.weight, "a weight")
        if self.exposure is not None:
            name, totals = self.exposure, y.to_numpy()
            exposures = _amounts(table, name, "an exposure")
            unexposed = (exposures == 0) & (totals != 0) & (weights > 0)
            table.refuse(unexposed, name, "an exposure of 0 needs a target of 0; mend or delete it")
            y = pa.chunked_array([totals / np.where(exposures > 0, exposures, 1)])
            weights = weights * exposures
        counts, whose = weights > 0, f"whose {' or '.join(map(repr, self.columns))} is 0"
        if not counts.any():
            raise CommandError(f"{table.path} has only rows {whose}")
        if not counts.all():
            note(f"{table.path}: left out {count_text(int((~counts).sum()), 'row')} {whose}")
            table.keep(counts)
        return y.filter(counts), weights[counts]


UNWEIGHED = Weighing()


def _amounts(table: Table, name: str, what: str) -> np.ndarray:
    amounts = cells.numbers(table, name).to_numpy().astype(float)
    table.refuse(np.isnan(amounts), name, f"{what} cannot be missing; give a number, or 0")
    table.refuse((amounts < 0) | np.isinf(amounts), name, f"{what} must be finite and at least 0")
    return amounts


def read_groups(table: Table, name: str) -> Cells:
    groups = cells.levels(table, name)
    table.refuse(groups.is_null().to_numpy(), name, "a group cannot be missing; give it a label")
    return groups
