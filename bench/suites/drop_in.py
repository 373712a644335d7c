"""Whatever else scikit-learn's trees do, alone and inside its ensembles."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from contenders import call_job, fit_job
from generated import Table, dense, weighted
from session import Session

SIZES = {"small": (1000, None), "large": (100_000, 8)}  # rows and depth


class Feature(NamedTuple):
    classes: int
    params: dict[str, Any]
    prepare: Callable[[Table], Table] = lambda table: table
    method: str | None = None  # timed in place of the fit


def two_outputs(table: Table) -> Table:
    second = table.X[:, 10] + table.X[:, 11]
    return table.variant("outputs", y=np.c_[table.y, second > 0 if table.classify else second])


def counts(table: Table) -> Table:
    return table.variant("counts", y=np.random.default_rng(0).poisson(np.exp(table.y / 3)))


def gaps(table: Table) -> Table:
    missing = np.random.default_rng(0).random(table.X.shape) < 0.1
    return table.variant("gaps", X=np.where(missing, np.nan, table.X))


def one_hot(table: Table) -> Table:
    from sklearn.preprocessing import OneHotEncoder

    return table.variant("one-hot", X=OneHotEncoder().fit_transform(np.round(table.X[:, :10])))


FEATURES = {
    "outputs-regression": Feature(0, {}, two_outputs),
    "outputs-classification": Feature(2, {}, two_outputs),
    "poisson": Feature(0, {"criterion": "poisson"}, counts),
    "absolute-error": Feature(0, {"criterion": "absolute_error"}),
    "monotonic": Feature(0, {"monotonic_cst": [0] * 3 + [1] * 7 + [0] * 18}),
    "random-splitter": Feature(2, {"splitter": "random"}),
    "extra-tree": Feature(2, {"splitter": "random", "max_features": "sqrt"}),
    "decision-path": Feature(2, {}, method="decision_path"),
    "log-proba": Feature(2, {}, method="predict_log_proba"),
    "sparse": Feature(2, {}, one_hot),
    "entropy": Feature(2, {"criterion": "entropy"}),
    "weights": Feature(2, {}, weighted),
    "missing": Feature(2, {}, gaps),
    "max-features": Feature(2, {"max_features": "sqrt"}),
    "best-first": Feature(2, {"max_leaf_nodes": 64}),
}


def features(bench: Session) -> None:
    """each further scikit-learn feature: 1,000 rows fully grown, and 100,000 at depth 8"""
    for feature, (rows, depth) in bench.each(FEATURES, SIZES):
        table = feature.prepare(dense(bench.rows(rows), feature.classes))
        jobs = bench.fits(table, max_depth=depth, **feature.params)
        if feature.method:
            jobs = [call_job(fit, feature.method, table.X) for fit in jobs]
        with np.errstate(divide="ignore"):  # the logarithm of a share of 0
            bench.race(jobs)


def random_choices(bench: Session) -> None:
    """full trees with drawn features, random cuts or both, on real tables"""
    drawn, cuts = {"max_features": "sqrt"}, {"splitter": "random"}
    choices = {"sqrt": drawn, "random-cuts": cuts, "both": drawn | cuts}
    for load, params in bench.each(bench.few_tables, choices):
        options = " and ".join(f'`{name}="{value}"`' for name, value in params.items())
        bench.note(model=f"a full tree with {options}, on {bench.keys[0]}")
        bench.race(bench.fits(load(), **params))


def ensembles(bench: Session) -> None:
    """bagged full trees and AdaBoost stumps, on 100,000 rows"""
    kinds = {"bagging": ("BaggingClassifier", None), "adaboost": ("AdaBoostClassifier", 1)}
    for ((kind, depth),) in bench.each(kinds):
        from sklearn import ensemble

        table, size = dense(bench.rows(100_000), 2), bench.ensemble_size()
        ensemble_of = partial(getattr(ensemble, kind), n_estimators=size, random_state=0)
        trees = bench.trees(table, max_depth=depth)
        bench.race(fit_job(name, ensemble_of(tree), table) for name, tree in trees.items())
