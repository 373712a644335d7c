"""Real tables, categories, data frames and model trees."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cartcore
from contenders import call_job, cartcore_fit, fit_job
from generated import FRAMES, as_frame, dense, stored_as
from session import DEPTHS, TREES, Session


def real(bench: Session) -> None:
    """real tables beside scikit-learn, with level codes taken as numbers"""
    for load, depth in bench.each(bench.tables, DEPTHS):
        table = load()
        bench.note(model=f"{TREES[depth]} on {bench.keys[0]}")
        bench.race([cartcore_fit(table, max_depth=depth), bench.peer("scikit-learn", table, depth)])


def categories(bench: Session) -> None:
    """categorical splits beside the same codes taken as numbers"""
    for load, depth in bench.each(bench.tables, DEPTHS):
        table = load()
        if table.categorical is None or not table.categorical.any():
            print("  skipped: no categorical column")
            continue
        as_levels = cartcore_fit(table, max_depth=depth, categorical_features=table.categorical)
        levels, numbers = bench.measure(
            as_levels._replace(name="categories"),
            cartcore_fit(table, max_depth=depth)._replace(name="numbers"),
        )
        bench.cost(levels, numbers)


def frames(bench: Session) -> None:
    """an all-numeric data frame beside the array, at depth 8"""
    libraries, steps = {name: name for name in FRAMES}, {"fit": False, "predict": True}
    for library, predict in bench.each(libraries, steps):
        array = dense(bench.rows(1_000_000), 2)
        tables = {library: stored_as(library, partial(as_frame, library), array), "array": array}
        jobs = []
        for name, table in tables.items():
            fit = cartcore_fit(table, max_depth=8)._replace(name=name)
            jobs.append(call_job(fit, "predict", table.X) if predict else fit)
        frame, plain = bench.measure(*jobs)
        bench.cost(frame, plain)


def model_trees(bench: Session) -> None:
    """a model tree of depth 5 beside scikit-learn's constant-leaf tree"""
    generated: dict[str, Callable[[], Any]] = {
        f"{rows}x10": partial(dense, bench.rows(rows), 0, 10) for rows in (20_000, 1_000_000)
    }
    for (load,) in bench.each(generated | bench.tables):
        table = load()
        if table.classify or table.X.shape[1] > 10:
            print("  skipped: not a regression on up to 10 features")
            continue
        ours, sklearn = bench.measure(
            fit_job(
                "cartcore model tree", cartcore.ModelTreeRegressor(max_depth=5, n_jobs=1), table
            ),
            bench.peer("scikit-learn", table, depth=5),
        )
        bench.speedups(ours, sklearn)
