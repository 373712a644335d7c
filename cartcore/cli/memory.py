"""What a model recalls of its training file, so that later files are read in the same way."""

from argparse import Namespace
from typing import Any, cast

from cartcore.cli.dialect import Dialect
from cartcore.cli.messages import CommandError
from cartcore.cli.tables import Table
from cartcore.export.files import Reading, reading_of, set_reading
from cartcore.tree.schema import Schema

REMEMBERED = ("names", "header", "sep", "decimal", "formats", "na", "not_na")  # of a Dialect
DECIMAL_BESIDE = {".": ",", ",": "."}  # the decimal mark that a thousands mark implies


def remember(model: Any, table: Table, target: str) -> None:
    remembered = {name: getattr(table.dialect, name) for name in REMEMBERED}
    set_reading(model, cast(Reading, remembered | {"target": target}))


def recall(model: Any, schema: Schema) -> tuple[Dialect, str | None]:
    """The training file's dialect and target. A model fitted in Python has only its names."""
    reading = reading_of(model)
    if reading is None or not schema.names or not set(schema.names) <= set(reading["names"]):
        return Dialect(names=list(schema.names or ())), None
    parts: dict[str, Any] = dict(reading)
    return Dialect(**{name: parts[name] for name in REMEMBERED}), reading["target"]


def stated_dialect(flags: Namespace, trained: Dialect | None = None) -> Dialect:
    """The reading flags, with the words for missing that training had and they do not overrule."""
    if flags.thousands and flags.thousands == flags.decimal:
        raise CommandError("--thousands and --decimal must differ")
    trained = trained or Dialect()
    stated = ("sep", "header", "skip", "sheet", "encoding", "date_format")
    return Dialect(
        **{name: getattr(flags, name) for name in stated},
        decimal=flags.decimal or DECIMAL_BESIDE.get(flags.thousands),
        na=[word for word in (*trained.na, *flags.na) if word not in flags.not_na],
        not_na=[*trained.not_na, *flags.not_na],
    )
