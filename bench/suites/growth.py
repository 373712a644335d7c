"""Growing trees on generated tables."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

import numpy as np

from contenders import cartcore_best_split, cartcore_fit, lightgbm_on_bins
from generated import Table, dense, rare_positives, shuffled, stored_as
from serial import CAN_COUNT, serial_seconds
from session import DEPTHS, TASKS, Session
from timing import Job

ROWS = 1_000_000
SEARCHES = {"auto": "auto", "sorted": "sorted"}
DENSE_TARGETS = {(2, 8): 200, (0, 8): 150, (2, None): 75, (0, None): 50}  # by classes and depth
SERIAL_THREADS = 16
LONG_TABLES = ["flights", "flights_arr_delay", "births"]  # of 300,000 rows or more

SHAPES: dict[str, Callable[[int], Table]] = {
    "shuffled": lambda rows: shuffled(dense(rows, 2)),
    "weak-signal": lambda rows: dense(rows, 2, noise=20),
    "rare-positives": rare_positives,
    "100-classes": lambda rows: dense(rows, 100),
    "10000-columns": lambda rows: dense(max(20, rows // 100), 2, features=10_000),
    "few-values": lambda rows: stored_as("rounded", np.round, dense(rows, 2)),
    "float64": lambda rows: stored_as("float64", np.float64, dense(rows, 2)),
    "fortran": lambda rows: stored_as("fortran", np.asfortranarray, dense(rows, 2)),
}


def against_peers(bench: Session) -> None:
    """1,000,000 x 28: both searches beside every peer"""
    for classes, depth in bench.each(TASKS, DEPTHS):
        table = dense(bench.rows(ROWS), classes)
        bench.note(**table.shape)
        auto, by_sorting, on_bins, sklearn, *others = bench.measure(
            *(cartcore_fit(table, search, max_depth=depth) for search in SEARCHES),
            lightgbm_on_bins(table, depth) if depth and "lightgbm" in bench.peers else None,
            bench.peer("scikit-learn", table, depth),
            *(bench.peer(peer, table, depth) for peer in ("lightgbm", "xgboost", "ydf") if depth),
        )
        bench.speedup(auto, [sklearn], DENSE_TARGETS[classes, depth])
        bench.speedup(by_sorting, [sklearn], 20 if depth else 22)
        binned, exact = others[:1], others[1:]
        bench.speedup(auto, exact, 25)
        bench.speedup(by_sorting, exact, 5)
        bench.speedup(auto, binned, 8)
        bench.speedup(auto, [on_bins], 1)


def best_split(bench: Session) -> None:
    """best_split beside a scikit-learn stump"""
    for (classes,) in bench.each(TASKS):
        table = dense(bench.rows(ROWS), classes)
        auto, by_sorting, stump = bench.measure(
            *(cartcore_best_split(table, search) for search in SEARCHES),
            bench.peer("scikit-learn", table, depth=1),
        )
        bench.speedup(auto, [stump], 30)
        bench.speedup(by_sorting, [stump], 5)


def threads(bench: Session) -> None:
    """two threads beside one"""
    for classes, depth, search in bench.each(TASKS, DEPTHS, SEARCHES):
        table = dense(bench.rows(ROWS), classes)
        one, other, two = (cartcore_fit(table, search, n, max_depth=depth) for n in (1, 1, 2))
        pair = Job("two fits at once", partial(run_together, one, other))
        shared, alone, both = bench.measure(two, one, pair)
        bench.speedup(shared, [alone], 1.75 if depth and search == "auto" else 1.7)
        bench.add(
            "what the machine gives two separate fits", 2 * alone.seconds / both.seconds, None
        )


def run_together(*jobs: Job) -> list[object]:
    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(lambda job: job.run(), jobs))


def serial_share(bench: Session) -> None:
    """the share of a fit that is serial with 16 threads: counted, so it needs only two cores"""
    tables: dict[str, Callable[[], Table]] = {
        f"dense-{task}": partial(dense, bench.rows(ROWS), TASKS[task]) for task in TASKS
    }
    tables |= {name: bench.tables[name] for name in LONG_TABLES if name in bench.tables}
    for load, depth in bench.each(tables if CAN_COUNT else {}, DEPTHS):
        table = load()
        (alone,) = bench.measure(cartcore_fit(table, max_depth=depth))
        shared = cartcore_fit(table, n_jobs=SERIAL_THREADS, max_depth=depth)
        serial = median(serial_seconds(shared.run) for _ in alone.samples[:3])
        label = f"serial share with {SERIAL_THREADS} threads, counted, %"
        bench.add(label, 100 * serial / alone.seconds, 4, at_most=True)


def memory(bench: Session) -> None:
    """peak memory at depth 8, beside the size of X"""
    for classes, search in bench.each(TASKS, SEARCHES):
        table = dense(bench.rows(ROWS), classes)
        (fit,) = bench.measure(cartcore_fit(table, search, max_depth=8))
        if fit.peak_bytes is not None:
            limit = 0.8 if search == "auto" else 2.5
            bench.add(f"{fit.name}: memory over X", fit.peak_bytes / table.X.nbytes, limit, True)


def no_signal(bench: Session) -> None:
    """shuffled targets, where the screen can rule nothing out"""
    for classes, depth in bench.each(TASKS, DEPTHS):
        table = shuffled(dense(bench.rows(ROWS), classes))
        auto, by_sorting = bench.measure(
            *(cartcore_fit(table, s, max_depth=depth) for s in SEARCHES)
        )
        bench.speedup(auto, [by_sorting], 0.85)


def shapes(bench: Session) -> None:
    """awkward tables of 200,000 rows, at depth 8"""
    for (make,) in bench.each(SHAPES):
        table = make(bench.rows(200_000))
        auto, by_sorting, sklearn = bench.measure(
            *(cartcore_fit(table, search, max_depth=8) for search in SEARCHES),
            bench.peer("scikit-learn", table, depth=8),
        )
        bench.speedup(auto, [by_sorting], 0.85)
        bench.speedup(auto, [sklearn], 5)


def scaling(bench: Session) -> None:
    """10,000,000 rows beside 1,000,000, at depth 8"""
    for (classes,) in bench.each(TASKS):
        large, small = bench.measure(
            *(
                cartcore_fit(dense(rows, classes), max_depth=8)._replace(name=f"{rows:,} rows")
                for rows in (bench.rows(10 * ROWS), bench.rows(ROWS))
            )
        )
        bench.cost(large, [small], 13)
        if small.peak_bytes:
            growth = large.peak_bytes / small.peak_bytes
            bench.add(f"{large.name}: memory over {small.name}", growth, 11, at_most=True)


def tiny(bench: Session) -> None:
    """a full tree on 150 x 4"""
    for (classes,) in bench.each({"classification": 3, "regression": 0}):
        table = dense(150, classes, features=4)
        ours, sklearn = bench.measure(cartcore_fit(table), bench.peer("scikit-learn", table, None))
        bench.speedup(ours, [sklearn], 8)
