"""Growing trees on generated tables."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from contenders import cartcore_best_split, cartcore_fit, lightgbm_on_bins
from generated import KINDS, Table, dense, rare_events, shuffled, stored_as
from session import DEPTHS, TASKS, TREES, Session
from timing import Job

ROWS = 1_000_000
SEARCHES = {"auto": "auto", "sorted": "sorted"}

SHAPES: dict[str, Callable[[int], Table]] = {
    "shuffled": lambda rows: shuffled(dense(rows, 2)),
    "rare-positives": partial(rare_events, share=0.005, noise=1),
    "100-classes": lambda rows: dense(rows, 100),
    "10000-columns": lambda rows: dense(max(20, rows // 100), 2, features=10_000),
    "few-values": lambda rows: stored_as("rounded", np.round, dense(rows, 2)),
    "float64": lambda rows: stored_as("float64", np.float64, dense(rows, 2)),
    "fortran": lambda rows: stored_as("fortran", np.asfortranarray, dense(rows, 2)),
}


def against_peers(bench: Session) -> None:
    """1,000,000 x 28, with strong and weak signal: both searches beside the peers"""
    for kind, depth in bench.each(KINDS, DEPTHS):
        table = kind.make(bench.rows(ROWS))
        bench.note(model=f"{TREES[depth]} on {len(table.y):,} rows: {kind.title}", **table.shape)
        # XGBoost and YDF are slow, and read every value whatever the signal.
        others = ["lightgbm", "xgboost", "ydf"] if bench.keys[0] in TASKS else ["lightgbm"]
        bench.race(
            [
                *(cartcore_fit(table, search, max_depth=depth) for search in SEARCHES),
                lightgbm_on_bins(table, depth) if depth and "lightgbm" in bench.peers else None,
                bench.peer("scikit-learn", table, depth),
                *(bench.peer(p, table, depth) for p in others if depth),
            ]
        )


def best_split(bench: Session) -> None:
    """best_split beside a scikit-learn stump"""
    for (classes,) in bench.each(TASKS):
        table = dense(bench.rows(ROWS), classes)
        auto, by_sorting, stump = bench.measure(
            *(cartcore_best_split(table, search) for search in SEARCHES),
            bench.peer("scikit-learn", table, depth=1),
        )
        bench.speedups(auto, stump)
        bench.speedups(by_sorting, stump)


def threads(bench: Session) -> None:
    """two threads beside one"""
    for classes, depth, search in bench.each(TASKS, DEPTHS, SEARCHES):
        table = dense(bench.rows(ROWS), classes)
        one, other, two = (cartcore_fit(table, search, n, max_depth=depth) for n in (1, 1, 2))
        pair = Job("two fits at once", partial(run_together, one, other))
        shared, alone, both = bench.measure(two, one, pair)
        bench.speedups(shared, alone)
        bench.add("what the machine gives two separate fits", 2 * alone.seconds / both.seconds)


def run_together(*jobs: Job) -> list[object]:
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: job.run(), jobs))


def memory(bench: Session) -> None:
    """peak memory at depth 8, beside the size of X"""
    for classes, search in bench.each(TASKS, SEARCHES):
        table = dense(bench.rows(ROWS), classes)
        (fit,) = bench.measure(cartcore_fit(table, search, max_depth=8))
        if fit.peak_bytes is not None:
            bench.add(f"{fit.name}: memory over X", fit.peak_bytes / table.X.nbytes)


def no_signal(bench: Session) -> None:
    """shuffled targets, where the screen can rule nothing out"""
    for classes, depth in bench.each(TASKS, DEPTHS):
        table = shuffled(dense(bench.rows(ROWS), classes))
        bench.race(cartcore_fit(table, search, max_depth=depth) for search in SEARCHES)


def shapes(bench: Session) -> None:
    """awkward tables of 200,000 rows, at depth 8"""
    for (make,) in bench.each(SHAPES):
        table = make(bench.rows(200_000))
        auto, by_sorting, sklearn = bench.measure(
            *(cartcore_fit(table, search, max_depth=8) for search in SEARCHES),
            bench.peer("scikit-learn", table, depth=8),
        )
        bench.speedups(auto, by_sorting, sklearn)


def tiny(bench: Session) -> None:
    """a full tree on 150 x 4"""
    for (classes,) in bench.each({"classification": 3, "regression": 0}):
        table = dense(150, classes, features=4)
        bench.race([cartcore_fit(table), bench.peer("scikit-learn", table, None)])
