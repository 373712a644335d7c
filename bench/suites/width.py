"""More calls that scikit-learn has too, and kinds of table that the other suites lack."""

import pickle
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import cartcore
from generated import Table, dense
from session import Session
from timing import Job

SIZES = {"small": 2000, "large": 50_000}

Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]


def chain(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Alternating labels: each split peels off one row. The work is quadratic, so use fewer."""
    return np.arange(n / 5)[:, None], np.arange(np.ceil(n / 5), dtype=int) % 2


def heavy_tails(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.lognormal(0, 3, (n, 12))
    return X, np.sqrt(X[:, 0] * X[:, 1]) + rng.pareto(1.5, n)


def checkerboard(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.uniform(0, 6, (n, 5))
    return X, X[:, :2].astype(int).sum(axis=1) % 2


def word_counts(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.poisson(3 / np.arange(1, 201), (n, 200))
    return X, (X @ rng.normal(size=(200, 4))).argmax(axis=1)


def time_series(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    walks = rng.normal(size=(n, 9)).cumsum(axis=0)
    return np.c_[1.7e9 + 600 * np.arange(n), walks], walks[:, :3].sum(axis=1) + rng.normal(size=n)


def many_classes(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    y = rng.integers(0, 300, n)
    return rng.normal(size=(300, 16))[y] + rng.normal(0, 0.5, (n, 16)), y


def many_outputs(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    X = rng.normal(size=(n, 10))
    return X, np.tanh(X @ rng.normal(size=(10, 10)))


def hundreds_of_outputs(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row is 300 times the work, so use fewer."""
    X = rng.normal(size=(n // 5, 10))
    return X, np.tanh(X @ rng.normal(size=(10, 300)))


def hundreds_of_labels(rng: np.random.Generator, n: int) -> tuple[np.ndarray, np.ndarray]:
    X, Y = hundreds_of_outputs(rng, n)
    return X, (Y > 0.5).astype(int)


DRAWS: list[Draw] = [
    chain,
    heavy_tails,
    checkerboard,
    word_counts,
    time_series,
    many_classes,
    many_outputs,
    hundreds_of_outputs,
    hundreds_of_labels,
]


def kinds(bench: Session) -> None:
    """full trees on other kinds of table, of 2,000 rows and of 50,000"""
    for draw, rows in bench.each({draw.__name__.replace("_", "-"): draw for draw in DRAWS}, SIZES):
        X, y = draw(np.random.default_rng(0), bench.rows(rows))
        table = Table(f"{draw.__name__} {rows}", X, y, classify=y.dtype.kind == "i")
        bench.note(model=f"a full tree on {table.size}: {bench.keys[0].replace('-', ' ')}")
        bench.race(bench.fits(table))


def text_of(model: Any, table: Table) -> str:
    if isinstance(model, cartcore.DecisionTreeClassifier):
        return cartcore.export_text(model, max_depth=10)
    from sklearn.tree import export_text

    return export_text(model, max_depth=10)


CALLS: dict[str, Callable[[Any, Table], Any]] = {
    "apply": lambda model, table: model.apply(table.X),
    "predict-proba": lambda model, table: model.predict_proba(table.X),
    "score": lambda model, table: model.score(table.X, table.y),
    "importances": lambda model, table: model.feature_importances_,
    "export-text": text_of,
    "pickle": lambda model, table: pickle.loads(pickle.dumps(model)),
}


def calls(bench: Session) -> None:
    """other calls on a full tree, beside scikit-learn's"""
    for call, rows in bench.each(CALLS, SIZES):
        table = dense(bench.rows(rows), 2)
        models = {name: tree.fit(table.X, table.y) for name, tree in bench.trees(table).items()}
        bench.note(action=f"`{bench.keys[0]}` of", model=f"a full tree grown on {table.size}")
        bench.race(Job(name, partial(call, model, table)) for name, model in models.items())
