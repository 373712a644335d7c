"""A researcher's own splitter or library, from a file, and the judging of its split."""

import runpy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from contenders import training_loss
from generated import Table
from timing import Job


class Plugin:
    """A file with best_split(X, y, criterion), fit(X, y, criterion, max_depth), or both."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise ValueError(f"the plugin {path} is not a file")
        self.name = path.stem
        self._names = runpy.run_path(str(path))
        if not {"best_split", "fit"} & set(self._names):
            raise ValueError(
                f"{path} must define best_split(X, y, criterion) or fit(X, y, criterion, max_depth)"
            )

    def best_split(self, table: Table) -> Job | None:
        """A library that only fits is asked for a stump."""
        if "best_split" not in self._names:
            return self.fit(table, depth=1)
        return Job(self.name, self._call("best_split", table), partial(split_loss, table))

    def fit(self, table: Table, depth: int | None) -> Job | None:
        if "fit" not in self._names:
            return None
        return Job(self.name, self._call("fit", table, depth), partial(training_loss, table))

    def _call(self, function: str, table: Table, *more: Any) -> partial[Any]:
        X, y = table.X.copy("K"), table.y.copy()  # whatever it does to them, the judge's stay whole
        return partial(self._names[function], X, y, table.criterion, *more)


def node_loss(table: Table, rows: np.ndarray | slice = slice(None)) -> float:
    """The rows' squared error about their mean, or their number times their Gini impurity."""
    y = table.y[rows]
    if not len(y):
        return 0.0
    if table.classify:
        return float(len(y) - (np.bincount(y) ** 2).sum() / len(y))
    return float(y.var(dtype=float) * len(y))


def split_loss(table: Table, split: Any) -> float:
    """The loss per row of (feature, threshold), with missing values on their better side."""
    if split is None:
        return node_loss(table) / len(table.y)
    match split:
        case (int() | np.integer() as feature, threshold, *_) if 0 <= feature < table.X.shape[1]:
            x = table.X[:, feature].astype(float)
        case _:
            raise ValueError(
                f"best_split must return (feature, threshold), with a whole feature from 0 to "
                f"{table.X.shape[1] - 1}, or None. It returned {split!r}."
            )
    lefts = [x <= threshold, (x <= threshold) | np.isnan(x)]
    return min(node_loss(table, left) + node_loss(table, ~left) for left in lefts) / len(x)
