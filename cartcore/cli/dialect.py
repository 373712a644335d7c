"""How the user's files are written, as the reading flags state it."""

import re
from argparse import Namespace
from dataclasses import dataclass, fields

from cartcore.cli.messages import CommandError

MISSING = frozenset({"NA", "na", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?"})

NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


@dataclass(frozen=True)
class Dialect:
    sep: str | None = None  # None: the one that the first lines use. " ": any run of blanks
    header: bool | None = None  # None: the first row is data if it holds only numbers
    skip: int = 0
    encoding: str = "utf-8"
    decimal: str = "."
    thousands: str | None = None
    date_format: str | None = None
    missing: frozenset[str] = MISSING

    def __post_init__(self) -> None:
        if self.thousands == self.decimal:
            raise CommandError("--thousands and --decimal must differ; pass both")

    @classmethod
    def from_flags(cls, flags: Namespace) -> "Dialect":
        stated = {f.name: getattr(flags, f.name) for f in fields(cls) if f.name != "missing"}
        return cls(**stated, missing=MISSING.union(flags.na).difference(flags.not_na))

    def is_number(self, cell: str) -> bool:
        return bool(re.match(NUMBER, cell.replace(self.decimal, ".")))

    def is_numeric_row(self, cells: list[str]) -> bool:
        present = [cell for cell in cells if cell and cell not in self.missing]
        return bool(present) and all(map(self.is_number, present))
