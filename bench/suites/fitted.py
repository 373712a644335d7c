"""What is done with a tree once it has grown: predicting, pruning, saving, the command line."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import cartcore
from contenders import cartcore_fit, cartcore_tree, fit_job, training_loss
from generated import as_frame, dense
from session import DEPTHS, TASKS, TREES, Session
from timing import Job

ROWS = 1_000_000  # and as many leaves, in a full regression tree


def predict(bench: Session) -> None:
    """1,000,000 new rows, and one, through trees grown on 200,000"""
    for classes, depth in bench.each(TASKS, DEPTHS):
        table = dense(bench.rows(200_000), classes)
        X = dense(bench.rows(ROWS), classes, seed=1).X
        fits = [cartcore_fit(table, max_depth=depth), bench.peer("scikit-learn", table, depth)]
        models = {fit.name: fit.run() for fit in fits if fit}
        bench.note(model=f"{TREES[depth]} for {bench.keys[0]}, on a table of {len(X):,} rows")
        bench.predictions(models, X)


def pruning(bench: Session) -> None:
    """the pruning path, pruning 1,000,000 leaves, and PrunedTreeCV"""
    for _ in bench.each({"path": None}):
        table = dense(bench.rows(40_000), 0)
        trees = bench.trees(table)
        paths = {name: tree.cost_complexity_pruning_path for name, tree in trees.items()}
        bench.race(Job(name, partial(paths[name], table.X, table.y)) for name in paths)

    for _ in bench.each({"million-leaves": None}):
        table, held_out = dense(bench.rows(ROWS), 0), dense(bench.rows(ROWS // 4), 0, seed=1)
        fit = cartcore_fit(table)._replace(name="fit")
        model, loss = fit.run(), partial(training_loss, table)
        alpha = np.median(model.pruning_path().ccp_alphas)
        reduced_error = partial(model.prune_reduced_error, held_out.X, held_out.y)
        growth, *steps = bench.measure(
            fit,
            Job("pruning_path", model.pruning_path),
            Job("prune", partial(model.prune, alpha), loss),
            Job("prune_reduced_error", reduced_error, loss),
        )
        for step in steps:
            bench.cost(step, growth)

    for _, classes, depth in bench.each({"cv": None}, TASKS, DEPTHS):
        table = dense(bench.rows(100_000), classes)
        search = cartcore.PrunedTreeCV(cartcore_tree(table, max_depth=depth), cv=10)
        ten_folds, one_fit = bench.measure(
            fit_job("PrunedTreeCV", search, table), cartcore_fit(table, max_depth=depth)
        )
        bench.cost(ten_folds, one_fit)
        if depth and one_fit.peak_bytes is not None:  # full trees would outweigh a copy of X
            added = (ten_folds.peak_bytes - one_fit.peak_bytes) / table.X.nbytes
            bench.add("PrunedTreeCV: memory added to a fit, over X", added)


def files(bench: Session) -> None:
    """saving and loading 1,000,000 leaves, beside the fit"""
    for _ in bench.each():
        table = dense(bench.rows(ROWS), 0)
        fit = cartcore_fit(table)._replace(name="fit")
        with TemporaryDirectory() as folder:
            path = Path(folder, "model")
            growth, saving, loading = bench.measure(
                fit,
                Job("save", partial(cartcore.save, fit.run(), path)),
                Job("load", partial(cartcore.load, path), fit.loss),
            )
        share = (saving.seconds + loading.seconds) / growth.seconds
        bench.add("save + load: time over fit", share)


def command_job(*arguments: str) -> Job:
    command = [sys.executable, "-P", "-m", "cartcore.cli", *arguments]  # -P: not the source folder
    run = partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL)
    return Job(f"cartcore {arguments[0]}", run)


def command_line(bench: Session) -> None:
    """cartcore --help, and cartcore fit on a CSV of 1,000,000 rows"""
    for _ in bench.each({"help": None}):
        (timing,) = bench.measure(command_job("--help"))
        bench.add("seconds", timing.seconds)

    for _ in bench.each({"fit": None}):
        import pyarrow.csv

        table = dense(bench.rows(ROWS), 2)
        with TemporaryDirectory() as folder:
            path = f"{folder}/dense.csv"
            pyarrow.csv.write_csv(as_frame("pyarrow", table.X).append_column("y", [table.y]), path)
            command, *parts = bench.measure(
                command_job("fit", path, "--prune", "none", "--max-depth", "8"),
                Job("reading", partial(pyarrow.csv.read_csv, path)),
                fit_job("fit", cartcore_tree(table, n_jobs=-1, max_depth=8), table),
            )
        bench.cost(command, *parts)
