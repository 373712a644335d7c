"""From a table to X and y: the training rows, and new rows that must match a model."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from cartcore.cli import cells
from cartcore.cli.messages import CommandError, listing, note
from cartcore.cli.tables import Table, loosely
from cartcore.tree.conditions import feature_name
from cartcore.tree.notation import count_text
from cartcore.tree.schema import Column, Schema

MAX_INFERRED_CLASSES = 10  # a target with more distinct whole numbers is a quantity
MIN_ROWS_OF_IDENTIFIER = 20
WORDS_FOR_TOTAL = ("total", "totals", "grandtotal", "sum")


class Training(NamedTuple):
    X: pa.Table
    y: pa.ChunkedArray
    target: str
    task: str


def read_training(
    table: Table,
    target: str | None = None,
    task: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> Training:
    ignored, as_labels = set(map(table.find, ignore)), set(map(table.find, categorical))
    names = [name for name in table.names if name not in ignored]
    if len(names) < 2:
        raise CommandError(
            f"{table.path} needs a feature and a target, but has only {listing(names) or 'none'}; "
            "pass --sep for another separator, or --skip N for N lines above the header"
        )
    if not table.has_header:
        note(f"{table.path} has no header, so its columns are x0 to {table.names[-1]}")
    target = names[-1] if target is None else table.find(target)
    table.load(as_text={target, *as_labels})
    keep_labelled_rows(table, target)
    y, task = _read_target(table, target, task, target in as_labels)

    X = {}
    for name in names:
        if name == target:
            continue
        column = cells.levels(table, name) if name in as_labels else cells.infer(table, name)
        if column.null_count == len(column):
            note(f"left out {name!r}, which is empty")
        elif name not in as_labels and _is_identifier(column):
            note(f"left out {name!r}, whose text never repeats; --categorical {name!r} keeps it")
        else:
            X[name] = column
    if not X:
        raise CommandError(f"{table.path} has no column left to predict {target!r} from")
    if labels := [name for name, column in X.items() if column.type == pa.string()]:
        note(f"categories: {listing(labels)}")
    return Training(pa.table(X), y, target, task)


def keep_labelled_rows(table: Table, target: str) -> None:
    unlabelled = cells.is_missing(table, target)
    if pc.any(unlabelled).as_py():
        if lost := pc.sum(pc.and_(unlabelled, table.filled_rows())).as_py():
            note(f"{table.path}: left out {count_text(lost, 'row')} with no {target!r}")
        table.keep(pc.invert(unlabelled))
    if not len(table):
        raise CommandError(f"{table.path} has no rows with a value of {target!r}")
    _refuse_totals(table)


def read_held_out(
    table: Table, schema: Schema, target: str, trained: Column
) -> tuple[pa.Table, pa.ChunkedArray]:
    """Labelled rows to prune or test with. `trained` describes the training target."""
    target = table.find(target)
    found = load_columns(table, schema, target)
    keep_labelled_rows(table, target)
    return conform_columns(table, found), cells.conform(table, target, trained)


def load_columns(table: Table, schema: Schema, target: str | None = None) -> dict[str, Column]:
    """Load the table, and say which of its columns is which of the model's."""
    targets = [] if target is None else [target]
    names = [name for name in table.names if name != target]
    if (table.has_header and schema.names) or len(names) != len(schema.columns):
        names = [table.find(feature_name(schema, at)) for at in range(len(schema.columns))]
    if len(set(names)) < len(names):
        raise CommandError(f"{table.path} must spell its columns as the model does")
    found = dict(zip(names, schema.columns, strict=True))
    table.load(as_text=targets + [name for name, column in found.items() if column.levels])
    return found


def conform_columns(table: Table, found: dict[str, Column]) -> pa.Table:
    """The model's columns, in its order and under its names."""
    columns = [cells.conform(table, name, column) for name, column in found.items()]
    return pa.table(columns, [column.name or f"x{at}" for at, column in enumerate(found.values())])


def _refuse_totals(table: Table) -> None:
    """A spreadsheet's last line of sums would pass for one enormous observation."""
    for column in (table[name] for name in table.names if table[name].type == pa.string()):
        last = column[-1].as_py() or ""
        if loosely(last) in WORDS_FOR_TOTAL and pc.index(column, last).as_py() == len(table) - 1:
            raise CommandError(
                f"{table.locate(len(table) - 1)} reads {last!r}, like a row of totals; delete it, "
                "or move it up if it is data"
            )


def _read_target(
    table: Table, name: str, task: str | None, as_labels: bool
) -> tuple[pa.ChunkedArray, str]:
    if task in ("regression", "linear"):
        return cells.conform(table, name, Column()), task
    as_labels = as_labels or pa.types.is_dictionary(table[name].type)
    y = cells.levels(table, name) if as_labels else cells.infer(table, name)
    if cells.is_dated(y) or pa.types.is_duration(y.type):
        raise CommandError(f"the target {name!r} holds times; choose another with --target")
    if task is None:
        task, reason = _infer_task(y)
        note(f"{task} of {name!r}, which has {reason}; --target and --task change this")
    if task == "classification" and cells.is_numeric(y):
        padded = pc.match_substring_regex(cells.trimmed(table, name).unique(), r"^0\d")
        keeps_spelling = pc.any(padded).as_py() or not _is_whole(y)  # 007, or 1.10
        y = cells.levels(table, name) if keeps_spelling else y.cast(pa.int64())
    return y, task


def _infer_task(y: pa.ChunkedArray) -> tuple[str, str]:
    if not cells.is_numeric(y):
        return "classification", count_text(pc.count_distinct(y).as_py(), "label")
    if not _is_whole(y):
        return "regression", "continuous values"
    n_values = pc.count_distinct(y).as_py()
    few = n_values <= min(MAX_INFERRED_CLASSES, len(y) // 2)
    return "classification" if few else "regression", count_text(n_values, "distinct number")


def _is_whole(numbers: pa.ChunkedArray) -> bool:
    values = numbers.to_numpy()
    return bool(((values == values.round()) & (abs(values) < 2**53)).all())


def _is_identifier(column: pa.ChunkedArray) -> bool:
    """Such a column would fit the training rows perfectly, and say nothing of any other."""
    present = len(column) - column.null_count
    is_text = column.type == pa.string() and present >= MIN_ROWS_OF_IDENTIFIER
    return is_text and pc.count_distinct(column).as_py() == present
