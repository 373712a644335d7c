"""cartcore predict: one row of answers for each row of a table."""

import warnings
from argparse import Namespace
from typing import Any

import numpy as np
import pyarrow as pa

import cartcore
from cartcore.cli.answers import as_table, check_format, write_table
from cartcore.cli.matching import conform_columns, load_columns
from cartcore.cli.memory import recall, stated_dialect
from cartcore.cli.messages import CommandError, note
from cartcore.cli.outputs import check_outputs
from cartcore.cli.rows import drop_padding, filled_rows
from cartcore.cli.tables import Table
from cartcore.estimators.unwrapping import unwrap
from cartcore.export.parts import link_and_costs
from cartcore.reading.shap import attribute
from cartcore.tree.notation import count_text


def run(flags: Namespace) -> None:
    check_outputs([flags.output], [flags.model, flags.data])
    check_format(flags.output)
    model = cartcore.load(flags.model)
    if flags.proba and not hasattr(model, "classes_"):
        raise CommandError(f"--proba needs a classifier, and {flags.model} predicts numbers")
    if flags.quantiles and not hasattr(model, "predict_quantiles"):
        raise CommandError("--quantiles needs a quantile forest; fit one with --forest quantile")
    trained, target = recall(model, model.schema_)
    table = Table(flags.data, stated_dialect(flags, trained), trained)
    found = load_columns(table, model.schema_, target)
    _handle_empty_rows(table, flags.skip_empty_rows)
    if not len(table.rows):
        raise CommandError(f"{table.path} has no rows below its header")
    kept = list(dict.fromkeys(map(table.find, flags.keep)))
    X = conform_columns(table, found)
    with warnings.catch_warnings():  # an Arrow table has names, even for a model that has none
        warnings.filterwarnings("ignore", "X has feature names")
        answers = _answers(model, X, flags)
    if taken := [name for name, _ in answers if name in kept]:
        raise CommandError(f"--keep {taken[0]!r} would repeat a column of the answers; rename it")
    write_table(as_table([*zip(kept, table.as_written(kept), strict=True), *answers]), flags.output)


def _handle_empty_rows(table: Table, skip: bool) -> None:
    """A row of bare separators may be a record of unknowns, so by default it keeps its place."""
    filled = filled_rows(table.columns)
    if skip:
        table.keep(filled)
        return
    drop_padding(table, filled)
    if len(empty := np.flatnonzero(~filled[: len(table.rows)])):
        note(
            f"{table.locate(empty[0])}: {count_text(len(empty), 'row')} with no values predicted "
            "as if all were missing; --skip-empty-rows leaves such rows out"
        )


def _answers(model: Any, X: pa.Table, flags: Namespace) -> list[tuple[str, np.ndarray]]:
    columns = _numbered("prediction", model.predict(X).reshape(len(X), -1).T)
    if flags.proba:
        shares, classes = model.predict_proba(X), model.classes_
        if len(columns) == 1:
            shares, classes = [shares], [classes]
        for (prefix, output), labels in zip(_numbered("p", shares), classes, strict=True):
            columns += zip((f"{prefix}_{label}" for label in labels), output.T, strict=True)
    if flags.quantiles:
        names = (f"q_{np.format_float_positional(q, trim='-')}" for q in flags.quantiles)
        columns += zip(names, model.predict_quantiles(X, flags.quantiles).T, strict=True)
    if flags.leaf:
        columns += _numbered("leaf", model.apply(X).reshape(len(X), -1).T)
    if flags.shap:
        columns += _attributions(model, X)
    return columns


def _attributions(model: Any, X: pa.Table) -> list[tuple[str, np.ndarray]]:
    """For each class or output, its base and then each column's SHAP value."""
    fitted = unwrap(model, forests=True)
    values, base = attribute(fitted, fitted.encode(X))
    if link_and_costs(fitted)[0]:
        step = "calibrated" if fitted.classes else "raised to a positive floor"
        answers = "probabilities" if fitted.classes else "predictions"
        note(f"a tuned forest's SHAP values add up to its {answers} before they are {step}")
    columns = []
    for output in range(len(base)):
        number = f"_{output}" * (len(base) > 1)
        labels = [f"_{label}" for label in fitted.classes[output]] if fitted.classes else [""]
        for code, label in enumerate(labels):
            columns.append((f"base{number}{label}", np.full(len(X), base[output, code])))
            names = (f"shap{number}{label}_{name}" for name in X.column_names)
            columns += zip(names, values[:, :, output, code].T, strict=True)
    return columns


def _numbered(name: str, arrays: Any) -> list[tuple[str, np.ndarray]]:
    """Where there is an array for each output, or each tree, its name carries the number."""
    if len(arrays) == 1:
        return [(name, arrays[0])]
    return [(f"{name}_{at}", array) for at, array in enumerate(arrays)]
