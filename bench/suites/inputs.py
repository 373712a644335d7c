"""Weights, sparse tables and very wide ones."""

from collections.abc import Callable
from functools import partial

import numpy as np

from contenders import cartcore_fit, fit_job
from generated import Table, dense, five_a_row, weighted, word_counts
from session import DEPTHS, TASKS, Session


def weights(bench: Session) -> None:
    """class weights, whole weights and other weights beside none, on dense and on real tables"""
    generated: dict[str, Callable[[], Table]] = {
        f"dense-{task}": partial(dense, bench.rows(1_000_000), TASKS[task]) for task in TASKS
    }
    for load, depth in bench.each(generated | bench.few_tables, DEPTHS):
        table = load()
        counts = np.random.default_rng(0).integers(1, 6, len(table.y)).astype(float)
        fit = partial(cartcore_fit, max_depth=depth)
        jobs = {
            "no weights": fit(table),
            "whole weights": fit(table.variant("whole", weights=counts)),
            "other weights": fit(weighted(table)),
        }
        if table.classify:
            jobs["class weights"] = fit(table, class_weight="balanced")
        plain, *others = bench.measure(*(job._replace(name=name) for name, job in jobs.items()))
        for timing in others:
            bench.cost(timing, plain)


def sparse(bench: Session) -> None:
    """fit and predict on word counts of 30,000 x 60,000, and on 2,000 x 20,000 with five a row"""
    cases = {"word-counts": (word_counts, 30_000), "five-a-row": (five_a_row, 2000)}
    for ((make, rows),) in bench.each(cases):
        table = make(bench.rows(rows))
        trees = bench.trees(table)
        bench.note(model=f"a full tree on a sparse table of {table.size}")
        ours, *_ = bench.race(fit_job(name, trees[name], table) for name in trees)
        if ours.peak_bytes is not None:
            per_value = ours.peak_bytes / table.X.nnz
            bench.add("cartcore: bytes per stored value", per_value)
        bench.predictions(trees, table.X)


def wide(bench: Session) -> None:
    """a full tree with max_features="log2" on 1,000 x 100,000"""
    for (classes,) in bench.each(TASKS):
        table = dense(bench.rows(1000), classes, features=100_000)
        tree = f'a full tree for {bench.keys[0]} with `max_features="log2"`'
        bench.note(model=f"{tree}, on {table.size}")
        bench.race(bench.fits(table, max_features="log2"))
