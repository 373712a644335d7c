"""New rows for a fitted model: which column is which, and each read as it was in training."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from cartcore.cli import cells
from cartcore.cli.cells import Cells
from cartcore.cli.dialect import loosely
from cartcore.cli.messages import CommandError, listing, note
from cartcore.cli.rows import Sample, drop_totals, keep_labelled_rows
from cartcore.cli.tables import Table
from cartcore.cli.weighing import Weighing
from cartcore.tree.conditions import feature_name
from cartcore.tree.schema import Column, Level, Schema

TRUTH = {"true": True, "false": False, "1": True, "0": False, "1.0": True, "0.0": False}


def read_held_out(table: Table, schema: Schema, trained: Column, weighing: Weighing) -> Sample:
    """Labelled rows to prune or test with. `trained` describes the training target."""
    found = load_columns(table, schema, trained.name, [trained, *map(Column, weighing.columns)])
    target = table.find(trained.name or "")
    y = keep_labelled_rows(table, target, conform(table, target, trained))
    y, weights = weighing.as_in(table).apply(table, y)
    if trained.levels and not set(trained.levels).intersection(y.unique().to_pylist()):
        raise CommandError(f"{table.path} has none of the training classes in {target!r}")
    return Sample(conform_columns(table, found), y, weights)


def load_columns(
    table: Table, schema: Schema, target: str | None = None, others: Sequence[Column] = ()
) -> dict[str, Column]:
    """Load the table, and say which of its columns is which of the model's.

    `target` is the training file's. `others` are columns of that file, such as the target, which
    this table must have besides the features.
    """
    features = [feature_name(schema, at) for at in range(len(schema.columns))]
    extras = {str(column.name): column for column in others}
    both_have_names = schema.names and table.trained.header is not False
    if not (table.dialect.header and (both_have_names or set(features) <= set(table.names))):
        _name_by_position(table, features, target, {*features, *extras})
    found = dict(zip(map(table.find, features), schema.columns, strict=True))
    if len(found) < len(features):
        raise CommandError(f"{table.path} must spell its columns as the model does")
    used = {table.find(name): column for name, column in extras.items()} | found
    # Arrow would take the level 007 and the date 01022024 for numbers.
    dated = {name for name, form in table.trained.formats.items() if "%Y" in form}
    as_text = {name for name, column in used.items() if column.has_levels or column.name in dated}
    table.load(as_text, numeric=used.keys() - as_text)
    drop_totals(table, {level for column in used.values() for level in column.levels})
    return found


def _name_by_position(
    table: Table, features: list[str], target: str | None, needed: set[str]
) -> None:
    """The table is laid out as the training file was, less its target, or less all not `needed`."""
    trained = table.trained.names if target else features
    layouts = [trained, [name for name in trained if name in needed]]
    if "" not in trained:  # a file one column short may lack the row labels, and not the target
        layouts.append([name for name in trained if name != target])
    widths = {len(table.names), len(table.names) - table.ends_in_separator}
    fitting = [names for names in layouts if len(names) in widths and needed <= set(names)]
    placings = {tuple(map(names.index, needed)) for names in fitting}
    if len(placings) == 1:
        if table.trained.header:
            note(f"{table.path} has no header, so its columns are taken for {listing(fitting[0])}")
        supply = iter(fitting[0])
        table.name_columns([next(supply, "") if name else "" for name in table.dialect.names])
        return
    if target or not set(features) <= set(table.names):
        fault = f"{table.path} has {len(table.names)} columns to match by position"
        raise CommandError(f"{fault}; give it a header that names the model's {listing(features)}")
    note(f"{table.path} has no header, so {listing(features, 3)} are counted from its first column")


def conform_columns(table: Table, found: dict[str, Column]) -> pa.Table:
    """The model's columns, in its order and under its names."""
    columns = [conform(table, name, column) for name, column in found.items()]
    return pa.table(columns, [column.name or f"x{at}" for at, column in enumerate(found.values())])


def conform(table: Table, name: str, trained: Column) -> Cells:
    """A column of new rows, read as the kind that the model was trained on."""
    column = table[name]
    if trained.name and trained.name in table.trained.formats:  # the file may spell it otherwise
        table.trained.formats[name] = table.trained.formats[trained.name]
    if trained.omitted_levels:  # no split asks about it
        return pa.chunked_array([pa.nulls(len(column), pa.string())])
    is_dated = pa.types.is_date(column.type) or pa.types.is_timestamp(column.type)
    if trained.kind == "datetime":
        return column if is_dated else cells.dates(table, name)
    are_counts = (str(level).lstrip("-").isdigit() for level in trained.levels)
    if is_dated and (all(are_counts) or trained.level_type == "object"):
        fault = f"{table.path}: {name!r} holds dates or periods, where the model has none"
        raise CommandError(f"{fault}; save it as the numbers or labels of training, or fit again")
    if trained.has_levels:
        return _known_levels(table, name, trained.levels)
    if trained.kind == "duration" and not pa.types.is_duration(column.type):
        raise CommandError(f"{table.path}: {name!r} must hold durations, in a Parquet file")
    if trained.kind == "duration" or column.type == pa.bool_():
        return column
    if trained.kind == "boolean" and not cells.is_numeric(column):
        return _booleans(table, name)
    return cells.numbers(table, name)


def level_key(text: str) -> object:
    """What two spellings of one level share: 520 and 520.0, 9:30 and 09:30:00, Bonn and BONN."""
    if re.fullmatch(r"[-+]?\d+(\.\d*)?", text):
        return Decimal(text)
    if clock := re.fullmatch(r"(\d\d?)[:.](\d\d)(?:[:.](\d\d)(?:\.0+)?)?", text):
        return tuple(map(int, clock.groups("0")))
    return loosely(text)


def _known_levels(table: Table, name: str, known: tuple[Level, ...]) -> Cells:
    if known and all(isinstance(level, bool) for level in known):
        column = _booleans(table, name)
    elif known and not any(isinstance(level, str) for level in known):
        column = cells.numbers(table, name)
        with suppress(pa.ArrowInvalid):  # float64 would merge long codes
            column = cells.trimmed(table, name).cast(pa.int64())
    else:
        column = _spelled_as_trained(table, name, set(map(str, known)))
    seen = set(known)
    if unseen := [cell for cell in column.unique().drop_null().to_pylist() if cell not in seen]:
        place = table.locate(pc.index(column, unseen[0]).as_py(), name)
        note(f"{place}: training never saw {listing(unseen, 3)}; check the spelling")
    return column


def _spelled_as_trained(table: Table, name: str, known: set[str]) -> Cells:
    """Each cell as the level that it spells exactly, or else as the only one that is like it."""
    exact = {unicodedata.normalize("NFC", level.strip()): level for level in known}
    exact |= {level: level for level in known}
    column = cells.levels(table, name, real=known)
    strangers = [cell for cell in column.unique().drop_null().to_pylist() if cell not in exact]
    keys = Counter(map(level_key, known if strangers else ()))
    only = {key: level for level in known if strangers and keys[key := level_key(level)] == 1}
    alike = {cell: only[key] for cell in strangers if (key := level_key(cell)) in only}
    if cell := next(iter(alike), None):
        note(f"{table.path}, column {name!r}: {cell!r} is taken for training's {alike[cell]!r}")
    spelled = alike | exact
    return cells.map_distinct(column, lambda cell: spelled.get(cell, cell), pa.string())


def _booleans(table: Table, name: str) -> Cells:
    truths = cells.map_distinct(pc.utf8_lower(cells.trimmed(table, name)), TRUTH.get, pa.bool_())
    cells.choose(table, name, {"": truths}, "true or false")
    return truths
