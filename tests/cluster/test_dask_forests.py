"""A forest that is fitted on Dask workers has the trees of the same rows in memory."""

import os
import re
import time
from collections import Counter

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import cartcore
from cartcore import (
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    TunedForestClassifier,
    TunedForestRegressor,
)
from cartcore._grow import batches
from cartcore.cluster import room
from cartcore.cluster.runners import Workers
from comparing import assert_same_bits, assert_same_tree

pytestmark = pytest.mark.filterwarnings("ignore:Some inputs do not have OOB scores")

ROWS, DRAWS = 6000, 200
CHUNKS = (0, 1, 4000, 0, 1992, 7)

rng = np.random.default_rng(0)
X = rng.normal(size=(ROWS, 4))
X = X[X[:, 0].argsort()]  # so that no partition is like another
Y = X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=ROWS)
X[rng.random(X.shape) < 0.05] = np.nan
LABELS = np.digitize(Y, [-1, 0.5])
WEIGHTS = rng.integers(0, 3, ROWS) * 0.7
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(
    town=[f"town {row // 200}" for row in range(ROWS)], name=[f"no. {row}" for row in range(ROWS)]
)


@pytest.fixture
def client(cluster):
    with Client(cluster) as client:
        client.wait_for_workers(2)
        yield client


def shrink_workers(client, monkeypatch):
    """Leave room for a few hundred drawn rows, and not for the table."""
    limit = min(worker["memory_limit"] for worker in client.scheduler_info()["workers"].values())
    monkeypatch.setattr(room, "MEMORY_SHARE", 200_000 / limit)


@pytest.fixture(params=["copies", "samples"])
def assert_same_trees(request, client, monkeypatch):
    """A tree that has only its own rows may add them up in another order."""
    if request.param == "samples":
        shrink_workers(client, monkeypatch)
    compare = assert_same_bits if request.param == "copies" else assert_same_tree

    def compare_each(forest, expected):
        for tree, wanted in zip(forest, expected, strict=True):
            compare(tree, wanted)

    return compare_each


def spread(array, rows=CHUNKS):
    return da.from_array(array, (rows, *array.shape[1:]))


def both(forest, y, **columns):
    """The forest from workers, and from memory."""
    forest.set_params(max_samples=DRAWS, random_state=0)
    lazy = {name: spread(column, 2500) for name, column in columns.items()}
    return clone(forest).fit(spread(X), spread(y, 3000), **lazy), forest.fit(X, y, **columns)


@pytest.mark.parametrize(
    ("forest", "y", "columns"),
    [
        (RandomForestClassifier(5, class_weight="balanced_subsample"), LABELS, {}),
        (RandomForestClassifier(5, min_samples_leaf=0.001), LABELS, {"sample_weight": WEIGHTS}),
        (ExtraTreesRegressor(5, bootstrap=True, ccp_alpha=0.01), np.column_stack([Y, LABELS]), {}),
        (RandomForestRegressor(5, criterion="absolute_error", monotonic_cst=[1, 0, 0, 0]), Y, {}),
    ],
)
def test_trees_and_out_of_bag_results_are_those_of_memory(assert_same_trees, forest, y, columns):
    fitted, expected = both(clone(forest).set_params(oob_score=True), y, **columns)
    assert_same_trees(fitted, expected)
    name = "oob_decision_function_" if y is LABELS else "oob_prediction_"
    assert_allclose(getattr(fitted, name), getattr(expected, name), atol=1e-12)
    assert fitted.oob_score_ == pytest.approx(expected.oob_score_)


@pytest.mark.parametrize(
    ("kind", "y", "columns"),
    [
        (TunedForestRegressor, Y, {}),
        (TunedForestClassifier, LABELS, {"sample_weight": WEIGHTS, "groups": np.arange(ROWS) // 7}),
    ],
)
def test_a_tuned_forest_makes_the_same_choices(assert_same_trees, monkeypatch, kind, y, columns):
    monkeypatch.setattr("cartcore.tuning.recipe.LEAST_TREES_FOR_RESIDUALS", 10)
    fitted, expected = both(kind(10), y, **columns)
    assert_same_trees(fitted, expected)
    assert fitted.tuning_ == expected.tuning_
    assert fitted.oob_score_ == pytest.approx(expected.oob_score_)


def test_quantiles_are_those_of_memory(assert_same_trees):
    fitted, expected = both(QuantileForestRegressor(4), Y)
    assert_same_trees(fitted, expected)
    assert_array_equal(*(each.predict_quantiles(X, [0.1, 0.9]) for each in (fitted, expected)))


def test_a_frame_and_a_warm_start_from_a_file(assert_same_trees, tmp_path):
    lazy = dd.from_pandas(FRAME, npartitions=3)
    forest = RandomForestRegressor(2, max_samples=DRAWS, oob_score=True, random_state=0)
    expected = clone(forest).set_params(n_estimators=4).fit(FRAME, Y, WEIGHTS)
    cartcore.save(forest.fit(lazy, Y, WEIGHTS), tmp_path / "forest.cart")
    forest = cartcore.load(tmp_path / "forest.cart").set_params(n_estimators=4, warm_start=True)
    with pytest.raises(ValueError, match="Column 4 of X has a level"):
        forest.fit(lazy.assign(town="Troy"), Y, WEIGHTS)
    forest.fit(lazy, Y, WEIGHTS)
    assert_same_trees(forest[2:], expected[2:])
    assert_allclose(forest.oob_prediction_, expected.oob_prediction_)


@pytest.mark.parametrize(
    "forest",
    [RandomForestRegressor(2, max_samples=0.5), ExtraTreesRegressor(2), TunedForestRegressor(2)],
)
def test_rows_that_fit_nowhere_are_refused_unread_with_a_setting_that_works(
    client, monkeypatch, forest
):
    shrink_workers(client, monkeypatch)
    unreadable = spread(X).map_blocks(lambda block: 1 / 0, meta=X[:0])
    with pytest.raises(ValueError, match=r"Set max_samples=\d+ or fewer") as refusal:
        forest.fit(unreadable, Y)
    advised = {"max_samples": int(re.search(r"max_samples=(\d+)", str(refusal.value))[1])}
    bootstrap = {"bootstrap": True} if "bootstrap" in forest.get_params() else {}
    assert len(clone(forest).set_params(**advised, **bootstrap).fit(spread(X), Y)) == 2


def test_a_frame_that_fits_nowhere_is_refused_and_leaves_nothing_behind(client, monkeypatch):
    shrink_workers(client, monkeypatch)
    monkeypatch.setattr(batches, "grow", None)
    with pytest.raises(ValueError, match="Set max_samples=") as refusal:
        RandomForestRegressor().fit(dd.from_pandas(FRAME, npartitions=3), Y)
    deadline = time.monotonic() + 30  # futures are released on the client's own thread
    while client.futures and time.monotonic() < deadline:
        time.sleep(0.01)
    assert refusal.tb is not None
    assert not client.futures


def test_groups_in_no_fixed_order_are_refused(client):
    groups = dd.from_pandas(FRAME, npartitions=3).shuffle("town")["town"]
    for rows in X, spread(X):
        with pytest.raises(ValueError, match="X and groups cannot be paired"):
            TunedForestRegressor().fit(rows, Y, groups=groups)


def test_each_worker_is_sent_the_table_once(client, monkeypatch):
    def grow(*arguments, grow=batches.grow):
        trees = grow(*arguments)
        client.amm.run_once()  # which drops the copies that no task waits for
        return trees

    def received(dask_worker):
        keys = [key for entry in dask_worker.transfer_incoming_log for key in entry["keys"]]
        dask_worker.transfer_incoming_log.clear()
        return [key for key in keys if "join" in key]

    client.run(received)
    monkeypatch.setattr(batches, "grow", grow)
    TunedForestRegressor(30, max_samples=DRAWS).fit(spread(X), Y)
    assert sorted(map(len, client.run(received).values())) == [0, 1]  # one of them joined it


def test_a_forest_too_large_for_a_worker_is_scored_in_parts(client, monkeypatch):
    shrink_workers(client, monkeypatch)
    monkeypatch.setattr(room, "BYTES_PER_SENT_NODE", 1000)
    fitted, expected = both(
        RandomForestRegressor(5, oob_score=True), Y, sample_weight=np.exp(3 * Y)
    )
    assert np.isnan(expected.oob_prediction_).any()
    assert_allclose(fitted.oob_prediction_, expected.oob_prediction_, atol=1e-12)


def test_a_killed_worker_costs_only_its_own_trees(assert_same_trees, client, monkeypatch, tmp_path):
    victim, arrived, log = min(client.run(os.getpid).values()), [], tmp_path / "grown"

    def name_of(tree):
        return str(hash(tuple(tree.forks.preorder()[2])))

    def logged(*arguments):
        from cartcore.estimators.plain_forest import _pack

        time.sleep(0.02)  # so that the kill finds trees still to grow
        tree = _pack(*arguments)
        with log.open("a") as file:
            print(os.getpid(), name_of(tree), file=file)
        return tree

    def as_finished(self, futures, as_finished=Workers.as_finished):
        for at, trees in as_finished(self, futures):
            arrived.extend(map(name_of, np.ravel(trees)))
            if len(arrived) == 6:
                psutil.Process(victim).kill()
            yield at, trees

    forest = RandomForestRegressor(24, max_samples=DRAWS, oob_score=True, random_state=0)
    expected = clone(forest).fit(X, Y)
    monkeypatch.setattr(Workers, "as_finished", as_finished)
    monkeypatch.setattr("cartcore.estimators.plain_forest._pack", logged)
    assert_same_trees(forest.fit(spread(X), spread(Y)), expected)
    assert_allclose(forest.oob_prediction_, expected.oob_prediction_)

    grown = [line.split() for line in log.read_text().splitlines()]
    by_survivors = Counter(name for pid, name in grown if int(pid) != victim)
    assert max(by_survivors.values()) == 1
    assert sum(name in arrived[:6] for _, name in grown) == 6  # what had arrived was kept
    assert victim not in client.run(os.getpid).values()
