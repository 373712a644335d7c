"""cartcore predict: one row of answers for each row of a table."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

import cartcore
from cartcore.cli.answers import check_format, write_answers
from cartcore.cli.matching import conform_columns, load_columns
from cartcore.cli.memory import recall, stated_dialect
from cartcore.cli.messages import CommandError, note
from cartcore.cli.outputs import check_outputs
from cartcore.cli.rows import drop_padding, filled_rows
from cartcore.cli.tables import Table
from cartcore.export.fitted import fitted_tree
from cartcore.tree.notation import count_text


def run(flags: Namespace) -> None:
    check_outputs([flags.output], [flags.model, flags.data])
    check_format(flags.output)
    saved = cartcore.load(flags.model)
    model = fitted_tree(saved)
    if flags.proba and not model._classes:
        raise CommandError(f"--proba needs a classifier, and {flags.model} predicts numbers")
    trained, target = recall(saved, model.schema_)
    table = Table(flags.data, stated_dialect(flags, trained), trained)
    found = load_columns(table, model.schema_, target)
    _handle_empty_rows(table, flags.skip_empty_rows)
    if not len(table.rows):
        raise CommandError(f"{table.path} has no rows below its header")
    X = conform_columns(table, found)
    with warnings.catch_warnings():  # an Arrow table has names, even for a model that has none
        warnings.filterwarnings("ignore", "X has feature names")
        answers = _answers(model, X, flags.proba)
    write_answers(answers, flags.output)


def _handle_empty_rows(table: Table, skip: bool) -> None:
    """A row of bare separators may be a record of unknowns, so by default it keeps its place."""
    filled = filled_rows(table)
    if skip:
        table.keep(filled)
        return
    drop_padding(table, filled)
    if len(empty := np.flatnonzero(~filled[: len(table.rows)])):
        note(
            f"{table.locate(empty[0])}: {count_text(len(empty), 'row')} with no values predicted "
            "as if all were missing; --skip-empty-rows leaves such rows out"
        )


def _answers(model: Any, X: pa.Table, with_probabilities: bool) -> pa.Table:
    """Named columns. With several outputs, the names carry the output's number."""
    predictions = model.predict(X).reshape(len(X), -1).T
    single = len(predictions) == 1
    tags = [""] if single else [f"_{at}" for at in range(len(predictions))]
    columns = [(f"prediction{t}", _as_cells(p)) for t, p in zip(tags, predictions, strict=True)]
    if with_probabilities:
        outputs = [model.predict_proba(X)] if single else model.predict_proba(X)
        for tag, labels, shares in zip(tags, model._classes, outputs, strict=True):
            headings = [f"p{tag}_{label}" for label in labels]
            columns += zip(headings, map(pa.array, shares.T), strict=True)
    names, cells = map(list, zip(*columns, strict=True))
    return pa.table(cells, names)


def _as_cells(values: np.ndarray) -> pa.Array:
    if values.dtype.kind in "biuf":
        return pa.array(values)
    return pa.array(values.astype(str) if values.dtype.kind != "O" else values).cast(pa.string())
