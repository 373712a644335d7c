"""Seeded synthetic tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import import_module
from typing import Any, Self

import numpy as np

FRAMES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}


@dataclass(frozen=True, eq=False)
class Table:
    name: str  # equal names mean equal contents, so that timings can be shared
    X: Any
    y: np.ndarray
    classify: bool
    categorical: np.ndarray | None = None  # a mask of the columns that hold level codes
    weights: np.ndarray | None = None

    def variant(self, name: str, **changes: Any) -> Self:
        return replace(self, name=f"{self.name} {name}", **changes)


@lru_cache(maxsize=2)
def dense(rows: int, classes: int, features: int = 28, noise: float = 1, seed: int = 0) -> Table:
    """Normal float32 columns, of which the first ten matter. No classes means regression."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features), np.float32)
    x = X[:, np.arange(10) % features].astype(float)
    f = np.sin(2 * x[:, 0]) * x[:, 1] + x[:, 2] ** 2 / 2 + x[:, 3:] @ np.linspace(1, 0.2, 7)
    f += rng.normal(0, noise, rows)
    edges = [0.5] if classes == 2 else np.quantile(f, np.linspace(0, 1, classes + 1)[1:-1])
    y = np.searchsorted(edges, f) if classes else f
    return Table(f"dense{rows, classes, features, noise, seed}", X, y, classify=classes > 0)


def shuffled(table: Table) -> Table:
    return table.variant("shuffled", y=np.random.default_rng(0).permutation(table.y))


def rare_positives(rows: int) -> Table:
    table = dense(rows, 0)
    return table.variant("rare", y=(table.y > np.quantile(table.y, 0.995)) * 1, classify=True)


def stored_as(name: str, convert: Callable[[np.ndarray], Any], table: Table) -> Table:
    return table.variant(name, X=convert(table.X))


def as_frame(library: str, X: np.ndarray) -> Any:
    make = getattr(import_module(library), FRAMES[library])
    return make({f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)})
