"""Forests of full trees with max_features="sqrt", and SHAP values."""

import copy
import pickle
import tracemalloc
from collections.abc import Callable
from functools import partial
from importlib import import_module
from operator import methodcaller
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import cartcore
from contenders import cartcore_tree
from generated import KINDS, Table, dense, five_a_row, stored_as, word_counts
from session import TASKS, Session
from timing import Job

ROWS = 200_000
PEER_MODULES = {
    "scikit-learn": "sklearn.ensemble",
    "onedal": "sklearnex.ensemble",
    "snapml": "snapml",
}


def random_forest_dense(bench: Session) -> None:
    """a random forest on 200,000 x 28 beside every peer: fit, predict, memory, size and score"""
    for (kind,) in bench.each(KINDS):
        train, test = (kind.make(bench.rows(ROWS), seed=seed) for seed in (0, 1))
        bench.note(model=f"a random forest on {len(train.y):,} rows: {kind.title}", **train.shape)
        _compare_predictions(bench, _compare_fits(bench, "RandomForest", train, test), test)


def random_forest_real(bench: Session) -> None:
    """the same on real tables, with a fifth of the rows held out"""
    for (load,) in bench.each(bench.tables):
        train, test = hold_out(load())
        bench.note(model=f"a random forest on {bench.keys[0]}")
        _compare_predictions(bench, _compare_fits(bench, "RandomForest", train, test), test)


def extra_trees(bench: Session) -> None:
    """extra trees on real tables beside scikit-learn's"""
    for (load,) in bench.each(bench.tables):
        bench.note(model=f"extra trees on {bench.keys[0]}")
        _compare_fits(bench, "ExtraTrees", *hold_out(load()))


def awkward(bench: Session) -> None:
    """random forests whose trees each read little of the table, beside scikit-learn's"""
    sparse = "sparse word counts", word_counts, 3000
    cases: dict[str, tuple[str, Callable[[int], Table], int, dict[str, Any]]] = {
        "wide": ("numbers", partial(dense, classes=2, features=100_000), 100, {}),
        "sparse": (*sparse, {"max_features": "log2"}),
        "sparse-shallow": (*sparse, {"max_depth": 10}),
        "dense-words": ("word counts held dense", _dense_word_counts, 3000, {}),
        "few-samples": ("numbers", partial(dense, classes=2), 500_000, {"max_samples": 0.002}),
    }
    for ((content, make, rows, params),) in bench.each(cases):
        table = make(bench.rows(rows))
        options = "".join(f", `{name}={value!r}`" for name, value in params.items())
        bench.note(model=f"a random forest on {content} in {table.size}{options}")
        models = race_forests(bench, table, bench.ensemble_size(), **params)
        bench.predictions(models, table.X)


def _dense_word_counts(rows: int) -> Table:
    return stored_as("dense", methodcaller("toarray"), word_counts(rows, 5000))


def warm_start(bench: Session) -> None:
    """one more tree for a forest of 1,000, beside scikit-learn's"""
    for (classes,) in bench.each(TASKS):
        table, size = dense(100, classes, 4), bench.rows(1000)
        model = f"a random forest of {size:,} {bench.keys[0]} trees on {table.size}"
        bench.note(action="adding a tree by `warm_start` to", model=model)
        forests = _pair(bench, table, size, warm_start=True)
        for forest in forests.values():
            forest.fit(table.X, table.y)
        bench.race(Job(name, partial(_add_tree, forests[name], table)) for name in forests)


def _add_tree(forest: Any, table: Table) -> None:
    """To a copy, so that each call starts from the same size."""
    twin = copy.copy(forest)
    if "estimators_" in vars(forest):  # scikit-learn extends this list in place
        twin.estimators_ = forest.estimators_.copy()
    twin.set_params(n_estimators=forest.n_estimators + 1).fit(table.X, table.y)


def sparse_predictions(bench: Session) -> None:
    """a random forest's predictions on very wide sparse rows, beside scikit-learn's"""
    cases = {"words": partial(word_counts, words=2**18), "five-a-row": five_a_row}
    for (make,) in bench.each(cases):
        table = make(bench.rows(2000))
        bench.note(model=f"a random forest on a sparse table of {table.size}")
        forests = _pair(bench, table, bench.ensemble_size())
        bench.predictions({n: forests[n].fit(table.X, table.y) for n in forests}, table.X)


def bytes_a_node(bench: Session) -> None:
    """a random forest's bytes a node in memory and saved, and scikit-learn's"""
    for classes, min_rows in bench.each(TASKS | {"30-classes": 30}, {"full": 1, "leaves-of-5": 5}):
        table = dense(bench.rows(10_000), classes)
        bench.note(**table.shape, min_rows=min_rows)
        forests = _pair(bench, table, bench.ensemble_size(), min_samples_leaf=min_rows)
        for name, forest in forests.items():
            pickled = pickle.dumps(forest.fit(table.X, table.y))
            n_nodes = sum(tree.tree_.node_count for tree in forest.estimators_)
            bench.add(f"{name}: bytes a node, pickled", len(pickled) / n_nodes)
            if name == "cartcore":
                bench.add("cartcore: bytes a node, in memory", _held(pickled, table) / n_nodes)
                bench.add("cartcore: bytes a node, saved", _saved(forest) / n_nodes)


def _held(pickled: bytes, table: Table) -> int:
    """The bytes that a model takes once it has predicted."""
    tracemalloc.start()
    try:
        model = pickle.loads(pickled)
        model.predict(table.X)
        return tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()


def _saved(model: Any) -> int:
    with TemporaryDirectory() as folder:
        cartcore.save(model, path := Path(folder) / "forest.cart")
        return path.stat().st_size


def _pair(bench: Session, table: Table, size: int, **params: Any) -> dict[str, Any]:
    """cartcore's random forest, then scikit-learn's if it takes part."""
    names = ["cartcore", *{"scikit-learn"}.intersection(bench.peers)]
    return {n: make_forest(n, "RandomForest", table, size).set_params(**params) for n in names}


def race_forests(bench: Session, table: Table, size: int, **params: Any) -> dict[str, Any]:
    """Time the fit of cartcore's random forest beside scikit-learn's, and return the forests."""
    models = _pair(bench, table, size, **params)
    bench.race(Job(name, partial(models[name].fit, table.X, table.y)) for name in models)
    return models


def threads(bench: Session) -> None:
    """a random forest on two threads beside one"""
    for (classes,) in bench.each(TASKS):
        table, size = dense(bench.rows(ROWS), classes), bench.ensemble_size()
        forests = {
            name: make_forest("cartcore", "RandomForest", table, size, n_jobs)
            for name, n_jobs in [("cartcore, 2 threads", 2), ("cartcore", 1)]
        }
        bench.race(Job(name, partial(forests[name].fit, table.X, table.y)) for name in forests)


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
            tree_explainer(model, X) if "shap" in bench.peers else None,
        )
        bench.speedups(ours, theirs)


def tree_explainer(model: Any, X: np.ndarray) -> Job:
    """The explainer is built before the clock starts, and is spared its own check of the sums."""
    import shap

    explainer = shap.TreeExplainer(cartcore.to_sklearn(model, X))
    return Job("shap", partial(explainer.shap_values, X, check_additivity=False))


def make_forest(library: str, kind: str, table: Table, size: int, n_jobs: int = 1) -> Any:
    module = import_module(PEER_MODULES.get(library, library))
    forest = getattr(module, kind + ("Classifier" if table.classify else "Regressor"))
    return forest(n_estimators=size, max_features="sqrt", n_jobs=n_jobs, random_state=0)


def hold_out(table: Table) -> tuple[Table, Table]:
    order = np.random.default_rng(0).permutation(len(table.y))
    test, train = np.split(order, [len(order) // 5])
    return table.take("train", train), table.take("test", test)


def _compare_fits(bench: Session, kind: str, train: Table, test: Table) -> dict[str, Any]:
    """Returns the fitted forests, so that no peer is grown again to be measured further."""
    peers = [peer for peer in PEER_MODULES if peer in bench.peers]
    if kind != "RandomForest":
        peers = [peer for peer in peers if peer == "scikit-learn"]
    size = bench.ensemble_size()
    models = {name: make_forest(name, kind, train, size) for name in ["cartcore", *peers]}
    jobs = (Job(n, partial(models[n].fit, _input(n, train, train), train.y)) for n in models)
    timings = dict(zip(models, bench.race(jobs), strict=True))
    ours = timings["cartcore"]
    scores = {n: _score(models[n].predict(_input(n, test, train)), test) for n in models}
    for name, score in scores.items():
        bench.add(f"{name}: held-out score", score)
    if sklearn := timings.get("scikit-learn"):
        if sklearn.peak_bytes:
            memory = ours.peak_bytes / sklearn.peak_bytes
            bench.add("cartcore: peak memory over scikit-learn's", memory)
        our_size, their_size = (len(pickle.dumps(models[t.name])) for t in (ours, sklearn))
        bench.add("cartcore: pickled size over scikit-learn's", our_size / their_size)
    return models


def _compare_predictions(bench: Session, models: dict[str, Any], test: Table) -> None:
    pair = {name: model for name, model in models.items() if name in ("cartcore", "scikit-learn")}
    bench.predictions(pair, test.X)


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
