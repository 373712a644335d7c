"""The open comparison: the user picks the data, and there are no targets."""

from collections.abc import Callable
from functools import partial
from itertools import product

from contenders import call_job, cartcore_best_split, cartcore_fit
from generated import Table, dense
from session import Session


def sweep(bench: Session) -> None:
    """best_split, fit and predict beside every peer, on --tables or on generated data"""
    options = bench.options
    shapes = product(map(bench.rows, options.rows), options.features, options.classes)
    generated: dict[str, Callable[[], Table]] = {
        f"{rows}x{features}-{f'{classes}-classes' if classes else 'regression'}": partial(
            dense, rows, classes, features
        )
        for rows, features, classes in shapes
    }
    threads = {f"threads-{count}": count for count in options.threads}
    depths = {f"depth-{depth}" if depth else "full": depth or None for depth in options.depths}
    steps = {"best-split": ("best_split", 1)} | {
        f"{step}-{name}": (step, depths[name]) for name in depths for step in ("fit", "predict")
    }
    tables = bench.tables if options.tables else generated
    for load, n_jobs, (step, depth) in bench.each(tables, threads, steps):
        table = load()
        peers = [job for peer in bench.peers if (job := bench.peer(peer, table, depth, n_jobs))]
        ours = [cartcore_fit(table, how, n_jobs, max_depth=depth) for how in ("auto", "sorted")]
        if step == "best_split":
            ours = [cartcore_best_split(table, how, n_jobs) for how in ("auto", "sorted")]
        jobs = ours + peers
        if step == "predict":
            jobs = [call_job(fit, "predict", table.X) for fit in (ours[0], *peers)]
        first, *others = bench.measure(*jobs)
        for other in others:
            bench.speedup(first, [other], None)
