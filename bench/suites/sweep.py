"""The open comparison: the user picks the data and may add contenders."""

from functools import partial
from itertools import product

from contenders import call_job, cartcore_best_split, cartcore_fit
from generated import Table, dense
from plugins import node_loss
from real_tables import Loaders
from session import Session
from timing import Job

SEARCHES = ["auto", "sorted"]


def sweep(bench: Session) -> None:
    """best_split, fit and predict beside every peer and --plugin, on --tables or generated data"""
    options = bench.options
    threads = {f"threads-{count}": count for count in options.threads}
    depths = {f"depth-{depth}" if depth else "full": depth or None for depth in options.depths}
    steps = {"best-split": ("best-split", "best-split", 1)} | {
        f"{step}-{name}": (f"{step}-{name}", step, depths[name])
        for name in depths
        for step in ("fit", "predict")
    }
    tables = bench.tables if options.tables else _generated(bench)
    for load, n_jobs, (title, step, depth) in bench.each(tables, threads, steps):
        table = load()
        bench.note(step=f"{title}, threads-{n_jobs}", **table.shape)
        exact, *others = bench.race(_jobs(bench, table, step, depth, n_jobs))
        if step != "predict" and (gain := node_loss(table) / len(table.y) - exact.loss) > 0:
            for other in others:
                share = round(100 * (other.loss - exact.loss) / gain, 9) + 0.0  # never -0.0
                bench.add(f"{other.name}: loss given up, % of the exact gain", share)


def _generated(bench: Session) -> Loaders:
    """Every combination of the axes. For curves, all but one keep their first values."""
    options = bench.options
    axes = [[*map(bench.rows, options.rows)], options.features, options.classes]
    shapes = list(product(*axes))
    if options.curves:
        first = shapes[0]
        shapes = [s for s in shapes if sum(a != b for a, b in zip(s, first, strict=True)) <= 1]
    return {
        f"{rows}x{features}-{f'{classes}-classes' if classes else 'regression'}": partial(
            dense, rows, classes, features
        )
        for rows, features, classes in shapes
    }


def _jobs(bench: Session, table: Table, step: str, depth: int | None, n_jobs: int) -> list[Job]:
    peers = [bench.peer(peer, table, depth, n_jobs) for peer in bench.peers]
    if step == "best-split":
        ours = [cartcore_best_split(table, search, n_jobs) for search in SEARCHES]
        plugins = [plugin.best_split(table) for plugin in bench.plugins]
    else:
        ours = [cartcore_fit(table, search, n_jobs, max_depth=depth) for search in SEARCHES]
        plugins = [plugin.fit(table, depth) for plugin in bench.plugins]
    rivals = [job for job in peers + plugins if job]
    if step == "predict":
        return [call_job(fit, "predict", table.X) for fit in (ours[0], *rivals)]
    return ours + rivals
