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
from cartcore.cli.rows import Sample, drop_totals, is_filled, keep_labelled_rows
from cartcore.cli.tables import Table
from cartcore.cli.weighing import UNWEIGHED, Weighing, read_groups
from cartcore.tree.notation import count_text

MAX_INFERRED_CLASSES = 10  # a target with more distinct whole numbers is a quantity
MIN_ROWS_OF_IDENTIFIER = 20
MIN_ROWS_OF_COUNTER = 5
SERIAL_DAYS = (20_000, 60_000)  # 1954 to 2064, as spreadsheets count them

SAVED_INDEX = re.compile(r"Unnamed: \d+(\.\d+)?|rownames|row\.names|\.\.\.1")  # of pandas and R
NAME_OF_ID = re.compile(r"(.*[\W_])?(?i:id)|.*[a-z]I[dD]|(?i:id[\W_].*|rowid)|编号|序号")
NAME_OF_COUNTER = re.compile(
    r"(?i:(.*[\W_])?(index|idx|row|no|nr|num|obs|case|record|sample|serial)(.?(no|num|number))?\.?)"
    r"|#|X"  # R calls an unnamed column X
)
NAME_OF_DATE = re.compile(r"(?i)(.*[\W_])?(date|day)([\W_].*)?")


class Training(NamedTuple):
    sample: Sample
    groups: Cells | None
    target: str
    task: str
    weighing: Weighing  # with its columns as the file spells them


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
        raise CommandError(
            f"{table.path} needs a feature and a target, but has only {listing(names) or 'none'}; "
            + LAYOUT_CURE
        )
    if not table.dialect.header:
        note(f"{table.path} has no header, so its columns are x0 to {table.names[-1]}")
    target = _last_column(table, names) if target is None else table.find(target)
    if target in set_aside:
        raise CommandError(f"the target {target!r} cannot be the --weight, --exposure or --group")
    numeric = {*names, *weighing.columns} - as_labels
    table.load({target, *as_labels, *grouping}, numeric)
    _refuse_unnamed_columns(table)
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


def _last_column(table: Table, names: list[str]) -> str:
    """Neither a saved index, nor what a separator at the end of each line makes."""
    passed_over = table.names[-1:] if table.ends_in_separator else table.row_labels
    return ([name for name in names if name not in passed_over] or names)[-1]


def _refuse_unnamed_columns(table: Table) -> None:
    for at, (name, column) in enumerate(zip(table.dialect.names, table.columns, strict=True)):
        # An unnamed first column is the row labels of pandas and R.
        if at and not name and pc.any(is_filled(column)).as_py():
            raise CommandError(
                f"{table.path}: column {at + 1} has values but no name; name it, or {LAYOUT_CURE}"
            )


def _read_target(table: Table, name: str, task: str | None, as_labels: bool) -> tuple[Cells, str]:
    if task in ("regression", "linear"):
        return keep_labelled_rows(table, name, cells.numbers(table, name)), task
    as_labels = as_labels or pa.types.is_dictionary(table[name].type)
    y = cells.levels(table, name) if as_labels else cells.infer(table, name)
    if cells.is_dated(y) or pa.types.is_duration(y.type):
        raise CommandError(f"the target {name!r} holds times; choose another with --target")
    if y.type == pa.bool_() and table[name].type != pa.bool_():  # TRUE keeps its spelling
        y = cells.levels(table, name)
    elif y.type == pa.string() and y.null_count and _has_class_named_na(table, name):
        note(f"'NA' is taken for a class of {name!r}; pass --na NA if it means missing")
        y = cells.levels(table, name, real={"NA"})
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


def _has_class_named_na(table: Table, name: str) -> bool:
    """Beside EU and APAC, NA is one more code. Beside yes and no, it is R's word for missing."""
    labels = set(cells.trimmed(table, name, {"NA"}).unique().drop_null().to_pylist())
    are_codes = all(re.fullmatch("(?!(YES|NO|TRUE|FALSE)$)[A-Z]{2,5}", label) for label in labels)
    return "NA" in labels and are_codes and len(labels) > 1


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
    present = len(column) - column.null_count
    if column.type == pa.string():
        unique = present >= MIN_ROWS_OF_IDENTIFIER and pc.count_distinct(column).as_py() == present
        return "whose text never repeats" if unique else None
    if not cells.is_numeric(column) or len(table.names) == 2:
        return None
    if NAME_OF_COUNTER.fullmatch(name) and _counts_rows(table, column):
        return "which numbers the rows"
    named = NAME_OF_ID.fullmatch(name) and _is_whole(column.drop_null())
    return (
        "which is an identifier" if named and pc.count_distinct(column).as_py() == present else None
    )


def _counts_rows(table: Table, column: Cells) -> bool:
    """Whether it runs 0, 1, 2 or 1, 2, 3 down the table, with or without the rows left out."""
    if len(column) < MIN_ROWS_OF_COUNTER or column[0].as_py() not in (0, 1, table.rows[0] + 1):
        return False
    if column[-1].as_py() not in range(len(column) - 1, table.rows[-1] + 2):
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
            cell, value = table[name][row].as_py().strip(), cells.value_text(column[row])
            if cell != value:
                note(f"in {name!r}, {quoted(cell)} is read as {value}")
        if not cells.is_numeric(column) or name in wanted:
            continue
        if len(X) > 1 and _counts_rows(table, column):
            note(f"{name!r} counts the rows; unless it stands for time, pass --ignore {name!r}")
        elif NAME_OF_DATE.fullmatch(name):
            low, high = pc.min_max(column).as_py().values()
            if SERIAL_DAYS[0] < low and high < SERIAL_DAYS[1]:
                note(f"{name!r} is read as numbers, but looks like a spreadsheet's serial dates")
    if labels := [name for name, column in X.items() if column.type == pa.string()]:
        note(f"categories: {listing(labels)}")


def _report_two_spellings(table: Table, name: str, column: Cells) -> None:
    """Levels that differ only in spelling stay apart, but the user is told."""
    first_spelling: dict[object, str] = {}
    for level in column.unique().drop_null().to_pylist():
        if (other := first_spelling.setdefault(level_key(level), level)) != level:
            note(
                f"{table.locate(pc.index(column, level).as_py(), name)} holds {level!r}, which is "
                f"taken to differ from {other!r}; if they are one level, spell them alike"
            )
            return
