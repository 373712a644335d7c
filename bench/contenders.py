"""One tree from each library, set up to minimise the same loss."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import numpy as np

import cartcore
from generated import Table
from timing import Job

PEERS = {  # each with its module
    "scikit-learn": "sklearn",
    "xgboost": "xgboost",
    "ydf": "ydf",
    "lightgbm": "lightgbm",
    "onedal": "sklearnex",
    "snapml": "snapml",
    "shap": "shap",
    "catboost": "catboost",
    "quantile-forest": "quantile_forest",
}


def training_loss(table: Table, model: Any) -> float:
    """The mean squared error of numbers, or of one-hot classes: for a tree, its Gini impurity."""
    Y = table.y.reshape(len(table.y), -1)
    if table.classify and hasattr(model, "predict_proba"):
        shares = model.predict_proba(table.X)
        outputs = zip(shares if isinstance(shares, list) else [shares], Y.T, strict=True)
        errors = np.mean([((p - (y[:, None] == np.unique(y))) ** 2).sum(1) for p, y in outputs], 0)
    else:
        errors = ((model.predict(table.X).reshape(Y.shape) - Y) ** 2).mean(axis=1)
        errors *= 2 if table.classify else 1  # the other class's share is off by as much
    return float(np.average(errors, weights=table.weights))


def fit_job(name: str, estimator: Any, table: Table) -> Job:
    run = partial(estimator.fit, table.X, table.y, sample_weight=table.weights)
    return Job(name, run, partial(training_loss, table))


def cartcore_tree(table: Table, n_jobs: int = 1, **params: Any) -> Any:
    kind = cartcore.DecisionTreeClassifier if table.classify else cartcore.DecisionTreeRegressor
    return kind(n_jobs=n_jobs, random_state=0, **params)


def sklearn_tree(table: Table, **params: Any) -> Any:
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    kind = DecisionTreeClassifier if table.classify else DecisionTreeRegressor
    return kind(random_state=0, **params)


def cartcore_fit(table: Table, search: str = "auto", n_jobs: int = 1, **params: Any) -> Job:
    name = f"cartcore {search}" + (f", {n_jobs} threads" if n_jobs > 1 else "")
    return fit_job(name, cartcore_tree(table, n_jobs, search=search, **params), table)


def cartcore_best_split(table: Table, search: str, n_jobs: int = 1) -> Job:
    options: dict[str, Any] = {"criterion": table.criterion, "search": search, "n_jobs": n_jobs}
    run = partial(cartcore.best_split, table.X, table.y, **options)
    return Job(f"cartcore {search}", run, lambda split: split.loss / len(table.y) if split else 0)


def peer_fit(peer: str, table: Table, depth: int | None, threads: int = 1) -> Job | None:
    """None where the library has no such tree. Least squares on 0 and 1 grows the Gini tree."""
    key = f"{peer} {depth} {table.name}"
    if peer == "scikit-learn":
        return fit_job(peer, sklearn_tree(table, max_depth=depth), table)._replace(key=key)
    if peer not in TRAINERS:
        return None
    if (table.classify and table.y.max() > 1) or (peer == "lightgbm" and depth is None):
        return None
    run = partial(TRAINERS[peer], import_module(PEERS[peer]), table, depth, threads)
    return Job(peer, run, partial(training_loss, table), f"{key} {threads}")


def train_xgboost(xgboost: Any, table: Table, depth: int | None, threads: int) -> Any:
    params = {"tree_method": "exact", "max_depth": depth or 1000, "nthread": threads}
    plain_cart = {"eta": 1, "lambda": 0, "min_child_weight": 0}
    rows = xgboost.DMatrix(table.X, table.y, nthread=threads)
    booster = xgboost.train(params | plain_cart, rows, num_boost_round=1)
    return SimpleNamespace(predict=booster.inplace_predict)


def train_ydf(ydf: Any, table: Table, depth: int | None, threads: int) -> Any:
    def columns(X: np.ndarray) -> dict[str, np.ndarray]:
        return {f"x{j}": column for j, column in enumerate(X.T)}

    learner = ydf.CartLearner(
        label="y",
        task=ydf.Task.REGRESSION,
        max_depth=depth + 1 if depth else -1,  # it counts the root
        min_examples=1,
        validation_ratio=0.0,  # no pruning
        num_threads=threads,
    )
    model = learner.train(columns(table.X) | {"y": table.y.astype(np.float32)}, verbose=0)
    return SimpleNamespace(predict=lambda X: model.predict(columns(X), num_threads=threads))


def train_lightgbm(lightgbm: Any, table: Table, depth: int, threads: int, rows: Any = None) -> Any:
    params = {"max_depth": depth, "num_leaves": 2 ** min(depth, 17), "num_threads": threads}
    plain_cart = {"learning_rate": 1, "min_data_in_leaf": 1, "verbose": -1}
    rows = rows or lightgbm.Dataset(table.X, table.y.astype(np.float32))
    # Left to itself, it would time both of its layouts first, and copy the model through text.
    params |= plain_cart | {"force_col_wise": True}
    booster = lightgbm.train(params, rows, num_boost_round=1, keep_training_booster=True)
    return SimpleNamespace(predict=partial(booster.predict, num_threads=threads))


def lightgbm_on_bins(table: Table, depth: int) -> Job:
    """The tree alone: the rows are binned before the clock starts."""
    lightgbm = import_module("lightgbm")
    options = {"feature_pre_filter": False, "force_col_wise": True, "verbose": -1}
    rows = lightgbm.Dataset(table.X, table.y.astype(np.float32), params=options).construct()
    run = partial(train_lightgbm, lightgbm, table, depth, 1, rows)
    return Job("lightgbm, bins made", run, partial(training_loss, table))


TRAINERS: dict[str, Callable[..., Any]] = {
    "xgboost": train_xgboost,
    "ydf": train_ydf,
    "lightgbm": train_lightgbm,
}


def call_job(fit: Job, method: str, *arguments: Any) -> Job:
    """Fit now, and time only a method of the model."""
    return Job(fit.name, partial(getattr(fit.run(), method), *arguments))
