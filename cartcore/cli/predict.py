"""cartcore predict: one CSV row for each row of a table."""

import csv
import io
import re
import sys
from argparse import Namespace
from contextlib import nullcontext
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

import cartcore
from cartcore.cli.datasets import conform_columns, load_columns
from cartcore.cli.dialect import NUMBER, Dialect
from cartcore.cli.messages import CommandError, note
from cartcore.cli.outputs import check_outputs
from cartcore.cli.tables import Table
from cartcore.export.atomic import replacing
from cartcore.export.fitted import fitted_tree
from cartcore.tree.notation import count_text

FORMULA = re.compile(r"\s*[-=+@].", re.DOTALL)  # what a spreadsheet would run


def run(flags: Namespace) -> None:
    check_outputs([flags.output], [flags.model, flags.data])
    model = fitted_tree(cartcore.load(flags.model))
    if flags.proba and not model._classes:
        raise CommandError(f"--proba needs a classifier, and {flags.model} predicts numbers")
    table = Table(flags.data, Dialect.from_flags(flags))
    found = load_columns(table, model.schema_)
    _handle_empty_rows(table, flags.skip_empty_rows)
    if not len(table):
        raise CommandError(f"{table.path} has no rows below its header")
    columns = _answers(model, conform_columns(table, found), flags.proba)
    with replacing(flags.output) if flags.output else nullcontext(sys.stdout.buffer) as file:
        _write_csv(columns, file)


def _handle_empty_rows(table: Table, skip: bool) -> None:
    """A row of bare separators may be a record of unknowns, so by default it keeps its place."""
    filled = table.filled_rows()
    if skip:
        table.keep(filled)
    elif (first := pc.index(filled, False).as_py()) >= 0:
        rows = count_text(len(table) - pc.sum(filled).as_py(), "row")
        note(
            f"{table.locate(first)}: {rows} with no values predicted as if all were missing; "
            "--skip-empty-rows leaves such rows out"
        )


def _answers(model: Any, X: pa.Table, with_probabilities: bool) -> list[tuple[str, pa.Array]]:
    """Named columns. With several outputs, the names carry the output's number."""
    predictions = model.predict(X).reshape(len(X), -1).T
    single = len(predictions) == 1
    tags = [""] if single else [f"_{at}" for at in range(len(predictions))]
    columns = [(f"prediction{t}", _as_cells(p)) for t, p in zip(tags, predictions, strict=True)]
    if with_probabilities:
        outputs = [model.predict_proba(X)] if single else model.predict_proba(X)
        for tag, labels, shares in zip(tags, model._classes, outputs, strict=True):
            names = [f"p{tag}_{label}" for label in labels]
            columns += zip(names, map(pa.array, shares.T), strict=True)
    return columns


def _as_cells(values: np.ndarray) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values)
    labels = pa.array(values.astype(str) if values.dtype.kind != "O" else values)
    labels = labels.cast(pa.string()).dictionary_encode()
    return pa.array(map(_inert, labels.dictionary.to_pylist())).take(labels.indices)


def _inert(label: str) -> str:
    """A leading apostrophe tells a spreadsheet that the cell is text."""
    return "'" + label if FORMULA.match(label) and not re.match(NUMBER, label) else label


def _write_csv(columns: list[tuple[str, pa.Array]], file: IO[bytes]) -> None:
    names, cells = map(list, zip(*columns, strict=True))
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(names)
    file.write(header.getvalue().encode())
    # Arrow quotes all text or none. Spreadsheets of some locales split at semicolons and tabs.
    texts = (column.unique() for column in cells if column.type == pa.string())
    quote = any(pc.any(pc.match_substring_regex(t, '[",;\t\r\n]|^$')).as_py() for t in texts)
    style = "needed" if quote else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=style)
    pyarrow.csv.write_csv(pa.table(cells, names), file, options)
