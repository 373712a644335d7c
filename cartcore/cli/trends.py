"""--monotonic, which speaks of the class whose rate the printed tree shows."""

from typing import Any

import pyarrow as pa

from cartcore.cli.datasets import Training
from cartcore.cli.flags import StatedTrend
from cartcore.cli.messages import CommandError, note
from cartcore.cli.tables import Table
from cartcore.estimators.unwrapping import unwrap
from cartcore.reading.shares import class_texts, event_of
from cartcore.reading.summaries import trend_notes


def monotonic_signs(
    stated: list[StatedTrend], guess: Any, training: Training, table: Table
) -> dict[str, int]:
    """`monotonic_cst`, whose signs are those of the second class. `guess` is a tree of one leaf."""
    root = unwrap(guess)
    if root.classes and (n_classes := len(root.classes[0])) > 2:
        raise CommandError(
            f"--monotonic needs numbers or two classes, and {training.target!r} has {n_classes}"
        )
    rises: dict[str, bool] = {}
    for trend in stated:
        name = _ordered_feature(table.find(trend.column), training.sample.X)
        if rises.setdefault(name, trend.rises) != trend.rises:
            raise CommandError(f"--monotonic gives {name!r} both up and down")
    event = event_of(root)
    rising, falling = ([name for name in rises if rises[name] == way] for way in (True, False))
    for text in trend_notes(None if event is None else class_texts(root)[event], rising, falling):
        note(text)
    return {name: 1 if up != (event == 0) else -1 for name, up in rises.items()}


def _ordered_feature(name: str, X: pa.Table) -> str:
    if name not in X.column_names:
        raise CommandError(f"--monotonic names {name!r}, which the model does not learn from")
    if X[name].type == pa.string():
        raise CommandError(f"--monotonic needs a column with an order, and {name!r} is a category")
    return name
