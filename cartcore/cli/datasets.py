"""From a table to the X and y that a model learns from."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cartcore.cli import cells
from cartcore.cli.cells import Cells
from cartcore.cli.matching import level_key
from cartcore.cli.messages import LAYOUT_CURE, CommandError, listing, note, quoted
from cartcore.cli.rows import Sample, drop_totals, filled_rows, keep_labelled_rows
from cartcore.cli.tables import Table
from cartcore.cli.weighing import UNWEIGHED, Weighing, read_groups
from cartcore.tree.notation import count_text

MAX_INFERRED_CLASSES = 10  # a target with more distinct whole numbers is a quantity
MIN_ROWS_OF_IDENTIFIER = 20
MIN_ROWS_OF_COUNTER = 5

SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|rownames|row\.names|\.\.\.1")  # of pandas and R
NAME_OF_ID = re.compile(r"(.*[\W_])?(?i:id)|.*[a-z]I[dD]|(?i:id[\W_].*|rowid)|编号|序号")
COUNTED = "index|idx|row|no|nr|num|obs|case|record|sample|serial"  # and X, R's unnamed column
NAME_OF_COUNTER = re.compile(rf"(?i:(.*[\W_])?({COUNTED})(.?(no|num|number))?\.?)|#|X")
NAME_OF_DATE = re.compile(r"(?i)(.*[\W_])?(date|day)([\W_].*)?")


class Training(NamedTuple):
    sample: Sample
    groups: Cells | None
    target: str
    task: str
    weighing: Weighing  # with its columns as the file spells them
    repeats: str | None = None  # how rows that are alike are held out; None lets the table tell


def read_training(
    table: Table,
    target: str | None = None,
    task: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    feature: Sequence[str] = (),
    weighing: Weighing = UNWEIGHED,
    group: str | None = None,
) -> Training:
    ignored, as_labels = set(map(table.find, ignore)), set(map(table.find, categorical))
    features, weighing = set(map(table.find, feature)), weighing.as_in(table)
    grouping = [] if group is None else [table.find(group)]
    set_aside, wanted = {*weighing.columns, *grouping}, as_labels | features
    ignored |= set_aside - features
    names = [name for name in table.names if name not in ignored]
    if len(names) < 2:
        fault = f"{table.path} needs a feature and a target, but has {listing(names) or 'neither'}"
        raise CommandError(f"{fault}; {LAYOUT_CURE}")
    if not table.dialect.header:
        note(f"{table.path} has no header, so its columns are x0 to {table.names[-1]}")
    if target is None:  # neither a saved index, nor what a separator at the end of a line makes
        passed_over = table.names[-1:] if table.ends_in_separator else table.row_labels
        target = ([name for name in names if name not in passed_over] or names)[-1]
    target = table.target = table.find(target)
    if target in set_aside:
        raise CommandError(f"the target {target!r} cannot be the --weight, --exposure or --group")
    table.load({target, *as_labels, *grouping}, numeric={*names, *weighing.columns} - as_labels)
    for at, name in enumerate(table.dialect.names):  # an unnamed first column is row labels
        if at and not name and filled_rows([table.columns[at]]).any():
            fault = f"{table.path}: column {at + 1} has values but no name"
            raise CommandError(f"{fault}; name it, or {LAYOUT_CURE}")
    drop_totals(table)
    y, task = _read_target(table, target, task, target in as_labels)
    y, weights = weighing.apply(table, y)
    groups = read_groups(table, grouping[0]) if grouping else None

    X = {}
    for name in (name for name in names if name != target):
        column = cells.levels(table, name) if name in as_labels else cells.infer(table, name)
        if column.null_count == len(column):
            note(f"left out {name!r}, which is empty")
        elif name not in wanted and (reason := _why_identifier(table, name, column)):
            note(f"left out {name!r}, {reason}; --feature {name!r} keeps it")
        else:
            X[name] = column
    if not X:
        raise CommandError(f"{table.path} has no column left to predict {target!r} from")
    _report_columns(table, X, wanted)
    return Training(Sample(pa.table(X), y, weights), groups, target, task, weighing)


def _read_target(table: Table, name: str, task: str | None, as_labels: bool) -> tuple[Cells, str]:
    if task in ("regression", "linear"):
        return keep_labelled_rows(table, name, cells.numbers(table, name)), task
    as_labels = as_labels or pa.types.is_dictionary(table[name].type)
    y = cells.levels(table, name) if as_labels else cells.infer(table, name)
    if pa.types.is_temporal(y.type):
        raise CommandError(f"the target {name!r} holds times; choose another with --target")
    if y.type == pa.bool_() and table[name].type != pa.bool_():  # TRUE keeps its spelling
        y = cells.levels(table, name)
    y = keep_labelled_rows(table, name, y)
    if task is None:
        task, reason = _infer_task(y)
        note(f"{task} of {name!r}, which has {reason}; --target and --task change this")
    if task == "classification" and cells.is_numeric(y):
        coded = pc.match_substring_regex(cells.trimmed(table, name).unique(), r"^0\d|[^-+.,\deE]")
        keeps_spelling = pc.any(coded).as_py() or not _is_whole(y)  # 007, 5 kg, or 1.10
        y = cells.levels(table, name) if keeps_spelling else y.cast(pa.int64())
    if y.type == pa.string():
        _report_two_spellings(table, name, y)
    return y, task


def _infer_task(y: Cells) -> tuple[str, str]:
    if not cells.is_numeric(y):
        return "classification", count_text(pc.count_distinct(y).as_py(), "label")
    if not _is_whole(y):
        return "regression", "continuous values"
    n_values = pc.count_distinct(y).as_py()
    few = n_values <= min(MAX_INFERRED_CLASSES, len(y) // 2)
    return "classification" if few else "regression", count_text(n_values, "distinct number")


def _is_whole(numbers: Cells) -> bool:
    values = numbers.to_numpy()
    return bool(((values == values.round()) & (abs(values) < 2**53)).all())


def _why_identifier(table: Table, name: str, column: Cells) -> str | None:
    """Such a column would fit the training rows perfectly, and say nothing of any other."""
    if name in table.row_labels or SAVED_INDEX.fullmatch(name):
        return "which is a saved index"
    values = column.drop_null()
    if column.type == pa.string() and len(values) >= MIN_ROWS_OF_IDENTIFIER:
        return "whose text never repeats" if len(values.unique()) == len(values) else None
    if not cells.is_numeric(column) or len(table.names) == 2:
        return None
    if NAME_OF_ID.fullmatch(name) and _is_whole(values) and len(values.unique()) == len(values):
        return "which is an identifier"
    is_counter = NAME_OF_COUNTER.fullmatch(name) and _counts_rows(table, column)
    return "which numbers the rows" if is_counter else None


def _counts_rows(table: Table, column: Cells) -> bool:
    """Whether it runs 0, 1, 2 or 1, 2, 3 down the table, with or without the rows left out."""
    if len(column) < MIN_ROWS_OF_COUNTER or column[0].as_py() not in (0, 1, table.rows[0] + 1):
        return False
    steps = np.diff(column.to_numpy())
    return bool(((steps == 1) | (steps == np.diff(table.rows))).all())


def _report_columns(table: Table, X: dict[str, Cells], wanted: set[str]) -> None:
    """Say what was decided about each column, and what looks wrong."""
    for name, column in X.items():
        if column.type == pa.string():
            _report_two_spellings(table, name, column)
        elif table[name].type == pa.string():
            row = pc.index(column.is_valid(), True).as_py()
            cell, value = table[name][row].as_py().strip(), column[row].cast(pa.string()).as_py()
            if cell != value:
                note(f"in {name!r}, {quoted(cell)} is read as {value.removesuffix('.000000')}")
        is_doubtful = cells.is_numeric(column) and name not in wanted
        if is_doubtful and len(X) > 1 and _counts_rows(table, column):
            note(f"{name!r} counts the rows; unless it stands for time, pass --ignore {name!r}")
        elif is_doubtful and NAME_OF_DATE.fullmatch(name) and 2e4 < np.nanmedian(column) < 6e4:
            note(f"{name!r} is read as numbers, but looks like a spreadsheet's serial dates")
    if labels := [name for name, column in X.items() if column.type == pa.string()]:
        note(f"categories: {listing(labels)}")


def _report_two_spellings(table: Table, name: str, column: Cells) -> None:
    """Levels that differ only in spelling stay apart, but the user is told."""
    first_spelling: dict[object, str] = {}
    for level in column.unique().drop_null().to_pylist():
        if (other := first_spelling.setdefault(level_key(level), level)) != level:
            found = f"{table.locate(pc.index(column, level).as_py(), name)} holds {level!r}"
            note(f"{found}, which is taken to differ from {other!r}; if not, spell them alike")
            return
