"""The tuned and the quantile forest with their defaults, beside the peers' defaults."""

from functools import partial
from typing import Any

import numpy as np

import cartcore
from generated import Table
from session import Session
from suites.accuracy import NUMBER_TABLES, TABLES, default_forest, small_tables
from suites.forests import hold_out
from timing import Job

QUANTILES = [0.05, 0.5, 0.95]


def tuned_forest(bench: Session) -> None:
    """the time of a tuned forest over that of scikit-learn's default forest"""
    for (load,) in bench.each(small_tables(bench, TABLES)):
        table = load()
        models = {"cartcore": default_forest("cartcore", table)}
        if "scikit-learn" in bench.peers:
            models["scikit-learn"] = default_forest("scikit-learn", table)
        ours, *peers = bench.measure(
            *(Job(name, partial(model.fit, table.X, table.y)) for name, model in models.items())
        )
        for peer in peers:
            bench.cost(ours, peer)


def quantile_forest(bench: Session) -> None:
    """a quantile forest's fit and quantiles beside quantile-forest's: time, coverage and loss"""
    for (load,) in bench.each(small_tables(bench, NUMBER_TABLES)):
        train, test = hold_out(load())
        runs = {"cartcore": partial(_our_quantiles, train, test)}
        if "quantile-forest" in bench.peers:
            runs["quantile-forest"] = partial(_their_quantiles, train, test)
        bench.race(Job(name, run) for name, run in runs.items())
        losses = {}
        for name, run in runs.items():
            misses = test.y[:, None] - run()
            is_held = (misses[:, 0] >= 0) & (misses[:, -1] <= 0)
            bench.add(f"{name}: held by a 90% interval, %", 100 * is_held.mean())
            losses[name] = (misses * (QUANTILES - (misses < 0).astype(float))).mean()
        if theirs := losses.get("quantile-forest"):
            bench.add("cartcore: pinball loss over quantile-forest's", losses["cartcore"] / theirs)


def _our_quantiles(train: Table, test: Table) -> np.ndarray:
    options: dict[str, Any] = {"categorical_features": train.categorical, "random_state": 0}
    model = cartcore.QuantileForestRegressor(n_jobs=1, **options).fit(train.X, train.y)
    return model.predict_quantiles(test.X, QUANTILES)


def _their_quantiles(train: Table, test: Table) -> np.ndarray:
    from quantile_forest import RandomForestQuantileRegressor

    model = RandomForestQuantileRegressor(random_state=0).fit(train.X, train.y)
    return model.predict(test.X, QUANTILES)
