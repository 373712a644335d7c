"""Seeded synthetic tables."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from importlib import import_module
from typing import Any, NamedTuple, Self

import numpy as np

FRAMES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
SIZE = "{rows:,} rows of {features:,} features"
WEAK = 50  # the noise, where the signal is to be a fiftieth as strong
NUMBERS = ["price", "items", "age", "rating"]  # the numeric features of `orders`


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

    def take(self, name: str, rows: np.ndarray) -> Self:
        return self.variant(name, X=self.X[rows], y=self.y[rows])

    @property
    def criterion(self) -> str:
        return "gini" if self.classify else "squared_error"

    @property
    def size(self) -> str:
        return SIZE.format(**self.shape)

    @property
    def shape(self) -> dict[str, int]:
        classes = int(self.y.max()) + 1 if self.classify else 0
        return {"rows": len(self.y), "features": self.X.shape[1], "classes": classes}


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


def rare_events(rows: int, seed: int = 0, share: float = 0.02, noise: float = WEAK) -> Table:
    """The events are the rows with the greatest targets."""
    table = dense(rows, 0, noise=noise, seed=seed)
    events = table.y > np.quantile(table.y, 1 - share)
    return table.variant(f"{share} events", y=events.astype(int), classify=True)


def heavy_tails(rows: int, seed: int = 0) -> Table:
    """Lognormal columns, and noise from Student's t with three degrees of freedom."""
    table = dense(rows, 0, noise=0, seed=seed)
    noise = WEAK * np.random.default_rng([seed, 1]).standard_t(3, rows)
    return table.variant("heavy tails", X=np.exp(2 * table.X), y=table.y + noise)


def repeats_and_gaps(rows: int, seed: int = 0) -> Table:
    """A third of the columns are rounded, a third are half zeros, and a tenth of X is missing."""
    table = rare_events(rows, seed)
    X = table.X.copy()
    X[:, 0::3], X[:, 1::3] = X[:, 0::3].round(2), X[:, 1::3].clip(0)
    X[np.random.default_rng([seed, 1]).random(X.shape, np.float32) < 0.1] = np.nan
    return table.variant("repeats and gaps", X=X)


class Kind(NamedTuple):
    title: str
    make: Callable[..., Table]  # from the number of rows, and `seed`


KINDS = {
    "classification": Kind("classes, strong signal", partial(dense, classes=2)),
    "regression": Kind("numbers, strong signal", partial(dense, classes=0)),
    "weak-classification": Kind("classes, weak signal", partial(dense, classes=2, noise=WEAK)),
    "weak-regression": Kind("numbers, weak signal", partial(dense, classes=0, noise=WEAK)),
    "rare-events": Kind("2% events, weak signal", rare_events),
    "heavy-tails": Kind("numbers, weak signal, heavy tails", heavy_tails),
    "repeats-and-gaps": Kind("2% events, weak signal, repeats and gaps", repeats_and_gaps),
}


def orders(rows: int, seed: int = 0) -> Any:
    """A pandas frame of mixed columns, with three noisy targets: amount, grade and late.

    There are 200 shops at any size, but a customer for every ten rows.
    """
    import pandas as pd

    rng = np.random.default_rng(seed)
    price, items = rng.lognormal(3, 1, rows).round(2), rng.geometric(0.3, rows)
    age, rating = rng.integers(18, 90, rows), rng.beta(5, 2, rows).round(3)
    region, shop = rng.integers(0, 5, rows), (200 * rng.random(rows) ** 2).astype(int)
    day = rng.integers(0, 1500, rows)
    signal = np.log(price * items) / 2 + rating * (age > 40) + np.sin(shop) / 2 + region % 2
    signal += np.sin(day / 58) / 3 + rng.normal(0, 0.4, rows)
    columns = {
        "price": price,
        "items": items,
        "age": age,
        "rating": np.where(rng.random(rows) < 0.15, np.nan, rating),
        "region": pd.Categorical.from_codes(region, ["north", "east", "south", "west", "centre"]),
        "shop": pd.Series(np.char.add("shop ", shop.astype(str))).mask(rng.random(rows) < 0.02),
        "day": np.datetime64("2020-01-01") + day,
        "customer": rng.integers(0, rows // 10, rows),
        "weight": rng.uniform(0.1, 2, rows).round(2),
        "amount": np.exp(signal).round(2),
        "grade": np.array(["low", "middle", "high"])[np.searchsorted([2.5, 3.5], signal)],
        "late": signal > 3.7,
    }
    return pd.DataFrame(columns)


def word_counts(rows: int, words: int = 60_000, topics: int = 4) -> Table:
    """Documents of about 90 different words by Zipf's law. A tenth lean to the document's topic."""
    rng = np.random.default_rng(0)
    topic = rng.integers(0, topics, rows)
    frequency = 1 / (np.arange(words) + 3)
    drawn = rng.choice(words, (rows, 100), p=frequency / frequency.sum())
    drawn[:, :10] += topic[:, None] - drawn[:, :10] % topics  # word w leans to topic w % topics
    return Table(
        f"word counts {rows, words}", _csr(drawn, np.ones(drawn.shape), words), topic, True
    )


def five_a_row(rows: int, features: int = 20_000) -> Table:
    """The labels are random, so the tree is nearly a chain: a split peels off a row or two."""
    rng = np.random.default_rng(0)
    X = _csr(rng.integers(0, features, (rows, 5)), rng.random((rows, 5)), features)
    return Table(f"five a row {rows}", X, rng.integers(0, 2, rows), classify=True)


def _csr(columns: np.ndarray, values: np.ndarray, width: int) -> Any:
    """Row i holds values[i] at columns[i]. Values in the same place add up."""
    from scipy.sparse import csr_matrix

    places = np.indices(columns.shape)[0].ravel(), columns.ravel()
    return csr_matrix((values.ravel(), places), (len(columns), width), np.float32)


def weighted(table: Table) -> Table:
    return table.variant("weighted", weights=np.random.default_rng(0).lognormal(size=len(table.y)))


def shuffled(table: Table) -> Table:
    return table.variant("shuffled", y=np.random.default_rng(0).permutation(table.y))


def stored_as(name: str, convert: Callable[[np.ndarray], Any], table: Table) -> Table:
    return table.variant(name, X=convert(table.X))


def as_frame(library: str, X: np.ndarray) -> Any:
    make = getattr(import_module(library), FRAMES[library])
    return make({f"x{j}": np.ascontiguousarray(column) for j, column in enumerate(X.T)})
