"""Forests of full trees with max_features="sqrt", and SHAP values."""

import pickle
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import cartcore
from contenders import cartcore_tree
from generated import Table, dense
from session import TASKS, Session
from timing import Job

ROWS = 200_000
PEER_MODULES = {
    "scikit-learn": "sklearn.ensemble",
    "onedal": "sklearnex.ensemble",
    "snapml": "snapml",
}
SCORE_TOLERANCE = 0.01


def random_forest_dense(bench: Session) -> None:
    """a random forest on 200,000 x 28 beside every peer: fit, predict, memory, size and score"""
    for (classes,) in bench.each(TASKS):
        train, test = (dense(bench.rows(ROWS), classes, seed=seed) for seed in (0, 1))
        _compare_predictions(bench, _compare_fits(bench, "RandomForest", train, test, 20), test)


def random_forest_real(bench: Session) -> None:
    """the same on real tables, with a fifth of the rows held out"""
    for (load,) in bench.each(bench.tables):
        train, test = hold_out(table := load())
        models = _compare_fits(bench, "RandomForest", train, test, 5 if table.large else None)
        _compare_predictions(bench, models, test)


def extra_trees(bench: Session) -> None:
    """extra trees on real tables beside scikit-learn's"""
    for (load,) in bench.each(bench.tables):
        _compare_fits(bench, "ExtraTrees", *hold_out(load()), target=None)


def threads(bench: Session) -> None:
    """a random forest on two threads beside one"""
    for (classes,) in bench.each(TASKS):
        table, size = dense(bench.rows(ROWS), classes), bench.ensemble_size()
        forests = {
            name: make_forest("cartcore", "RandomForest", table, size, n_jobs)
            for name, n_jobs in [("cartcore, 2 threads", 2), ("cartcore", 1)]
        }
        two, one = bench.measure(
            *(Job(n, partial(forests[n].fit, table.X, table.y)) for n in forests)
        )
        bench.speedup(two, [one], 1.85)


def shap_values(bench: Session) -> None:
    """shap_values beside shap.TreeExplainer on the very same trees, grown on 10,000 rows"""
    for is_forest, classes in bench.each({"tree": False, "forest": True}, TASKS):
        table = dense(bench.rows(10_000), classes)
        if is_forest:
            model = make_forest("cartcore", "RandomForest", table, bench.ensemble_size())
        else:
            model = cartcore_tree(table, max_depth=8)
        model.fit(table.X, table.y)
        X = dense(bench.rows(100 if is_forest else 10_000), classes, seed=1).X
        ours, theirs = bench.measure(
            Job("cartcore", partial(cartcore.shap_values, model, X)),
            tree_explainer(model, table, X) if "shap" in bench.peers else None,
        )
        bench.speedup(ours, [theirs], 3)


def tree_explainer(model: Any, table: Table, X: np.ndarray) -> Job:
    """The explainer is built before the clock starts, and is spared its own check of the sums."""
    import shap

    trees = [cartcore.to_sklearn(tree) for tree in getattr(model, "estimators_", [model])]
    forest = make_forest("scikit-learn", "RandomForest", table, len(trees))
    forest.estimators_ = trees
    return Job("shap", partial(shap.TreeExplainer(forest).shap_values, X, check_additivity=False))


def make_forest(library: str, kind: str, table: Table, size: int, n_jobs: int = 1) -> Any:
    module = import_module(PEER_MODULES.get(library, library))
    forest = getattr(module, kind + ("Classifier" if table.classify else "Regressor"))
    return forest(n_estimators=size, max_features="sqrt", n_jobs=n_jobs, random_state=0)


def hold_out(table: Table) -> tuple[Table, Table]:
    order = np.random.default_rng(0).permutation(len(table.y))
    test, train = np.split(order, [len(order) // 5])
    return table.take("train", train), table.take("test", test)


def _compare_fits(
    bench: Session, kind: str, train: Table, test: Table, target: float | None
) -> dict[str, Any]:
    """Returns the fitted forests, so that no peer is grown again to be measured further."""
    peers = [peer for peer in PEER_MODULES if peer in bench.peers]
    if kind != "RandomForest":
        peers = [peer for peer in peers if peer == "scikit-learn"]
    size = bench.ensemble_size()
    models = {name: make_forest(name, kind, train, size) for name in ["cartcore", *peers]}
    jobs = (Job(n, partial(models[n].fit, _input(n, train, train), train.y)) for n in models)
    timings = dict(zip(models, bench.measure(*jobs), strict=True))
    ours = timings["cartcore"]
    for peer in peers:
        bench.speedup(ours, [timings[peer]], target if peer == "scikit-learn" else None)
    scores = {n: _score(models[n].predict(_input(n, test, train)), test) for n in models}
    for name, score in scores.items():
        bench.add(f"{name}: held-out score", score, None)
    if sklearn := timings.get("scikit-learn"):
        shortfall = scores["scikit-learn"] - scores["cartcore"]
        bench.add("cartcore: score below scikit-learn's", shortfall, SCORE_TOLERANCE, at_most=True)
        if sklearn.peak_bytes:
            memory = ours.peak_bytes / sklearn.peak_bytes
            bench.add("cartcore: peak memory over scikit-learn's", memory, 1, at_most=True)
        our_size, their_size = (len(pickle.dumps(models[t.name])) for t in (ours, sklearn))
        bench.add("cartcore: pickled size over scikit-learn's", our_size / their_size, 1, True)
    return models


def _compare_predictions(bench: Session, models: dict[str, Any], test: Table) -> None:
    pair = {name: model for name, model in models.items() if name in ("cartcore", "scikit-learn")}
    bench.predictions(pair, test.X, bulk_target=5, row_target=30)


def _input(library: str, table: Table, train: Table) -> np.ndarray:
    """oneDAL and Snap ML have no rule for NaN, so they get a value below all others, untimed."""
    if library in ("onedal", "snapml") and np.isnan(table.X).any():
        return np.nan_to_num(table.X, nan=np.nanmin(train.X) - 1)
    return table.X


def _score(predicted: np.ndarray, test: Table) -> float:
    """Accuracy, or R squared."""
    if test.classify:
        return float((predicted == test.y).mean())
    return float(1 - ((predicted - test.y) ** 2).mean() / test.y.var())
