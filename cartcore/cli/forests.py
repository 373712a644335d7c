"""What the command prints of a forest, whose trees are too many to read."""

from typing import Any, NamedTuple

import numpy as np

import cartcore
from cartcore.estimators.base_forest import BaseForest
from cartcore.estimators.unwrapping import unwrap
from cartcore.export.files import reading_of
from cartcore.tree.conditions import feature_name
from cartcore.tree.notation import count_text, one_line

MOST_COLUMNS = 20
LOSS_NAMES = {"squared_error": "mean squared error", "absolute_error": "mean absolute error"}


class Importances(NamedTuple):
    """By column. A file keeps them, since it has no rows to shuffle."""

    rise: np.ndarray  # in the out-of-bag loss, when the column is shuffled
    se: np.ndarray


def is_forest(model: Any) -> bool:
    return isinstance(model, BaseForest)


def measure_importances(forest: Any, *training_rows: Any) -> Importances:
    with np.errstate(invalid="ignore"):  # a loss may be infinite
        found = cartcore.oob_importances(forest, *training_rows)
    return Importances(found["importance"], found["se"])


def keep_importances(forest: Any, importances: Importances) -> None:
    """Beside how the training file was read. The trees' own importances tell a later refit."""
    reading = reading_of(forest)
    assert reading is not None
    reading["importances"] = np.vstack([*importances, forest.feature_importances_])


def kept_importances(forest: Any) -> Importances | None:
    """None for a forest that the command did not fit, or that was since fitted again."""
    reading = reading_of(forest)
    kept = reading.get("importances") if reading else None
    if kept is None or kept.shape != (3, forest.n_features_in_):
        return None
    return Importances(*kept[:2]) if np.allclose(kept[2], forest.feature_importances_) else None


def describe_forest(forest: Any, importances: Importances | None) -> str:
    """The most important columns, and the size."""
    if importances is None:
        heading = "Share of the drop in training loss, which flatters columns of many values"
        values = forest.feature_importances_
        figures = [f"{share:.1%}" for share in values]
    else:
        loss, factor = _loss_of(forest)
        heading = f"Importance: the rise in out-of-bag {loss} when a column is shuffled"
        values, figures = importances.rise, _with_errors(*np.multiply(factor, importances))
    shown = np.argsort(-values, kind="stable")[:MOST_COLUMNS]
    width = max(len(figures[at]) for at in shown)
    lines = [
        f"  {figures[at]:>{width}}  {one_line(feature_name(forest.schema_, at))}" for at in shown
    ]
    if n_others := len(values) - len(shown):
        lines.append(f"  and {count_text(n_others, 'more column')}")
    sizes = [len(tree.sums.counts) for tree in unwrap(forest, forests=True).forest.packed]
    trees, leaves = count_text(len(sizes), "tree"), count_text(round(np.mean(sizes)), "leaf")
    size = f"{type(forest).__name__}: {trees}, of {leaves} on average"
    return "\n".join([heading, *lines, "", size])


def _loss_of(forest: Any) -> tuple[str, int]:
    """Its name, and what turns the criterion's loss into it."""
    if hasattr(forest, "classes_"):
        return "Brier score", 1
    if forest.criterion in LOSS_NAMES:
        return LOSS_NAMES[forest.criterion], 1
    return "mean deviance", 2


def _with_errors(values: np.ndarray, errors: np.ndarray) -> list[str]:
    """To the same number of decimals, which gives the greatest value four digits."""
    greatest = np.abs(values[np.isfinite(values)]).max(initial=0) or 1
    decimals = 3 - int(np.floor(np.log10(greatest)))
    form = f"z,.{max(decimals, 0)}f" if abs(decimals) < 10 else ".3e"
    spreads = [format(error, form) for error in errors]
    width = max(map(len, spreads))
    pairs = zip(values, spreads, strict=True)
    return ["unknown" if np.isnan(v) else f"{v:{form}} ± {spread:>{width}}" for v, spread in pairs]
