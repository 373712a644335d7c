"""Dask collections on a real cluster of worker processes give the tree of the rows in memory."""

import os
import time

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
import pytest
import scipy.sparse
from distributed import Client
from numpy.testing import assert_allclose, assert_array_equal

import cartcore
from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, ModelTreeRegressor, PrunedTreeCV
from cartcore.cluster import growth
from cartcore.cluster.pairing import pair
from cartcore.cluster.rows import RemoteRows
from comparing import assert_same_splits

ROWS = 6000
PARTITIONS = {
    "one": (ROWS,),
    "even": (ROWS // 4,) * 4,
    "uneven and empty": (0, 1, 4000, 0, 1992, 7, 0),
}
MODELS = {
    "gini": lambda **params: DecisionTreeClassifier(**params),
    "entropy": lambda **params: DecisionTreeClassifier(criterion="entropy", **params),
    "squared_error": lambda **params: DecisionTreeRegressor(**params),
}


@pytest.fixture
def client(cluster, monkeypatch):
    """Only small nodes are gathered, so that both ways of growing are used."""
    monkeypatch.setattr(growth, "GATHERED_BYTES", (20_000, 20_000))
    with Client(cluster) as client:
        yield client


def table(seed=0):
    """Sorted by class, so that most partitions lack some."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROWS, 4)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2] + rng.normal(size=ROWS), [-1, 0.5])
    X[rng.random(X.shape) < 0.1] = np.nan
    order = np.argsort(y)
    return X[order], y[order]


def spread(array, rows=PARTITIONS["even"]):
    return da.from_array(array, (rows, *array.shape[1:]))


@pytest.mark.parametrize("partitions", PARTITIONS)
@pytest.mark.parametrize("criterion", MODELS)
def test_any_partitions_give_the_same_tree(client, criterion, partitions):
    X, y = table()
    rows = PARTITIONS[partitions]
    model = MODELS[criterion](max_depth=5).fit(spread(X, rows), spread(y, rows))
    expected = MODELS[criterion](max_depth=5).fit(X, y)
    assert_same_splits(model, expected)
    assert_allclose(model.tree_.value, expected.tree_.value, atol=1e-12)
    assert_allclose(model.feature_importances_, expected.feature_importances_)


@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_weights_may_be_cut_elsewhere_than_X_and_y_may_be_in_memory(client, class_weight):
    X, y = table()
    weights = np.random.default_rng(0).integers(0, 3, ROWS) * 0.7
    weights[:1500] = 0
    params = {"class_weight": class_weight, "min_samples_leaf": 0.01, "ccp_alpha": 1e-3}
    model = DecisionTreeClassifier(**params).fit(
        da.from_array(X, (1500, 3)), y, spread(weights, PARTITIONS["uneven and empty"])
    )
    assert_same_splits(model, DecisionTreeClassifier(**params).fit(X, y, weights))


@pytest.mark.parametrize("criterion", MODELS)
def test_a_frame_whose_partitions_have_different_levels(client, criterion):
    X, y = table()
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(
        word=[None if n % 11 == 0 else f"w{n}" for n in y + rng.integers(0, 9, ROWS)],
        shop=pd.Categorical(y * 20 + rng.integers(0, 300, ROWS)),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(y + rng.integers(0, 9, ROWS), "D"),
        y=y if criterion == "squared_error" else np.array(["low", "mid", "high"])[y],
    )
    lazy = dd.from_pandas(frame, npartitions=5)
    model = MODELS[criterion](max_depth=4).fit(lazy.drop(columns="y"), lazy["y"])
    expected = MODELS[criterion](max_depth=4).fit(frame.drop(columns="y"), frame["y"])
    assert cartcore.export_text(model) == cartcore.export_text(expected)
    predicted = model.predict(lazy.drop(columns="y")).compute()
    assert_array_equal(predicted, model.predict(frame.drop(columns="y")))


@pytest.mark.parametrize(("most_bytes", "is_gathered"), [(10**6, True), (10**3, False)])
def test_a_chain_is_gathered_if_it_fits_in_a_task(client, monkeypatch, most_bytes, is_gathered):
    trips, exchange = [], RemoteRows.exchange
    monkeypatch.setattr(RemoteRows, "exchange", lambda *call: trips.append(1) or exchange(*call))
    monkeypatch.setattr(growth, "GATHERED_BYTES", (1, most_bytes))
    X = np.arange(ROWS)[:, None] // 300.0
    model = DecisionTreeClassifier().fit(spread(X), X[:, 0] % 2)
    assert_same_splits(model, DecisionTreeClassifier().fit(X, X[:, 0] % 2))
    assert model.get_depth() == 19
    assert len(trips) < 8 if is_gathered else len(trips) > 19


def test_slices_of_one_lazy_array_serve_in_turn(client):
    for seed in range(4):
        X = da.random.default_rng(seed).normal(size=(2000, 8), chunks=(500, 8))
        y = X[:, 0] * X[:, 1] + X[:, 2]
        model = DecisionTreeRegressor(max_depth=2).fit(X[:1500], y[:1500])
        pruned = model.prune_reduced_error(X[1500:], y[1500:])
        X, y = da.compute(X, y, scheduler="synchronous")
        expected = DecisionTreeRegressor(max_depth=2).fit(X[:1500], y[:1500])
        assert_same_splits(pruned, expected.prune_reduced_error(X[1500:], y[1500:]))


@pytest.mark.parametrize("at_trip", [2, 9])
def test_a_worker_killed_mid_fit_changes_nothing(client, monkeypatch, at_trip):
    X, y = table()
    client.wait_for_workers(2)
    victim, trips = min(client.run(os.getpid).values()), []

    def exchange(self, letters, exchange=RemoteRows.exchange):
        trips.append(letters)
        if len(trips) == at_trip:
            psutil.Process(victim).kill()
        return exchange(self, letters)

    monkeypatch.setattr(RemoteRows, "exchange", exchange)
    model = DecisionTreeRegressor(max_depth=6).fit(spread(X), spread(y))
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()
    assert_same_splits(model, DecisionTreeRegressor(max_depth=6).fit(X, y))


@pytest.mark.parametrize("method", ["predict", "predict_proba", "predict_log_proba", "apply"])
def test_predictions_are_lazy_and_outlive_a_refit(client, method):
    X, y = table()
    model = DecisionTreeClassifier(max_depth=4).fit(X, np.array(["a", "bb", "c"])[y])
    expected = getattr(model, method)(X)
    lazy = getattr(model, method)(spread(X, PARTITIONS["uneven and empty"]))
    model.fit(X, y == 0)
    assert isinstance(lazy, da.Array)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_array_equal(lazy.compute(), expected)


@pytest.mark.parametrize(
    "model",
    [DecisionTreeClassifier(), ModelTreeRegressor(), PrunedTreeCV(DecisionTreeRegressor(), cv=2)],
    ids=lambda model: type(model).__name__,
)
def test_every_estimator_predicts_and_scores(client, model):
    X, y = table()
    model.fit(X, y)
    assert_array_equal(model.predict(spread(X)).compute(), model.predict(X))
    assert model.score(spread(X), spread(y)) == model.score(X, y)


@pytest.mark.parametrize(
    ("criterion", "method"),
    [("gini", "subtree"), ("squared_error", "subtree"), ("squared_error", "merge_leaves")],
)
def test_reduced_error_pruning_takes_a_collection(client, criterion, method):
    model, (X, y) = MODELS[criterion]().fit(*table()), table(seed=1)
    rows = PARTITIONS["uneven and empty"]
    pruned = model.prune_reduced_error(spread(X, rows), spread(y, rows), method=method)
    assert pruned.get_n_leaves() < model.get_n_leaves()
    assert_same_splits(pruned, model.prune_reduced_error(X, y, method=method))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (DecisionTreeRegressor(criterion="poisson"), "criterion='poisson'"),
        (DecisionTreeRegressor(criterion="absolute_error"), "criterion='absolute_error'"),
        (DecisionTreeRegressor(splitter="random"), "splitter='random'"),
        (DecisionTreeRegressor(search="sorted"), "search='sorted'"),
        (DecisionTreeRegressor(max_leaf_nodes=5), "max_leaf_nodes=5"),
        (DecisionTreeRegressor(max_features=2), "max_features=2"),
        (DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0]), "monotonic_cst"),
        (ModelTreeRegressor(), "ModelTreeRegressor"),
        (PrunedTreeCV(DecisionTreeRegressor()), "PrunedTreeCV"),
    ],
)
def test_what_is_not_supported_is_named_before_any_work(client, model, name):
    X, y = table()
    explosive = spread(X).map_blocks(lambda block: 1 / 0, meta=X[:0])
    with pytest.raises(ValueError, match=f"{name}.* not supported with Dask"):
        model.fit(explosive, spread(y))


def test_bad_rows_are_named_and_leave_the_old_model(client):
    X, y = table()
    model = DecisionTreeRegressor().fit([[0], [1]], [5, 6])
    for message, arguments in {
        "y contains NaN": (spread(X), spread(np.where(y == 2, np.nan, y))),
        "5999": (spread(X), y[1:]),
        "several outputs": (spread(X), spread(np.c_[y, y])),
        "sample_weight": (spread(X), spread(y), spread(y * 0.0)),
        "y has 0 dimensions": (spread(X), spread(y).sum()),
        "y has values that float64 may round": (spread(X), 2**60 + np.arange(ROWS) // 1500),
        "Dask DelayedLeaf": (dask.delayed(X), y),
        "0 sample": (spread(X)[:0], spread(y)[:0]),
    }.items():
        with pytest.raises(ValueError, match=message):
            model.fit(*arguments)
    assert model.get_n_leaves() == 2


def test_no_rows_have_no_score(client):
    X, y = table()
    for make in MODELS.values():
        with pytest.raises(ValueError, match="0 sample"):
            make(max_depth=1).fit(X, y).score(spread(X)[:0], spread(y)[:0])


@pytest.mark.parametrize(
    ("first", "second"),
    [([None, None], ["a", "b"]), ([None, None], [True, False]), ([True, False], [2, 3])],
)
def test_a_column_has_the_kind_of_all_its_partitions(client, first, second):
    frame, y = pd.DataFrame({"x": pd.Series(first + second, dtype=object)}), [0, 1, 2, 3]
    with dask.config.set({"dataframe.convert-string": False}):
        model = DecisionTreeClassifier().fit(dd.from_pandas(frame, npartitions=2), y)
    assert model.schema_ == DecisionTreeClassifier().fit(frame, y).schema_


def test_numbers_in_one_partition_and_text_in_another_are_refused(client):
    frame = pd.DataFrame({"x": [1, 2, "a", "b"]})
    with dask.config.set({"dataframe.convert-string": False}):
        X = dd.from_pandas(frame, npartitions=2)
    with pytest.raises(ValueError, match="'x' of X differs between partitions"):
        DecisionTreeClassifier().fit(X, [0, 1, 0, 1])


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_filtered_frame_from_parquet_with_y_in_memory(client, tmp_path):
    X, y = table()
    frame = pd.DataFrame(X, columns=["a", "b", "c", "chunks"]).assign(y=y)
    dd.from_pandas(frame, npartitions=6).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    lazy, kept = lazy[lazy["y"] != 1].drop(columns="y"), y != 1
    model = DecisionTreeClassifier(max_depth=3).fit(lazy, y[kept])
    assert_same_splits(model, DecisionTreeClassifier(max_depth=3).fit(X[kept], y[kept]))
    assert_array_equal(model.predict(lazy).compute(), model.predict(frame[kept]))


@pytest.fixture(params=["set_index", "merge", "disk", "random"])
def reordered(client, request, tmp_path):
    """Rows that come in another order each time they are computed, and whose y is a > 0."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 6)), columns=list("abcdef"))
    frame = frame.assign(key=rng.integers(0, 50, 2000), y=frame.a > 0, weight=1.0 * (frame.b > 0))
    frame["y"] ^= frame.weight == 0  # so that weights out of order would show too
    dd.from_pandas(frame, npartitions=4).to_parquet(tmp_path, write_index=False)
    lazy, keys = dd.read_parquet(tmp_path), dd.from_dict({"key": range(50)}, npartitions=2)
    return {
        "set_index": lambda: lazy.set_index("key"),
        "merge": lambda: lazy.merge(keys, on="key", broadcast=False),
        "disk": lambda: lazy.shuffle("key", shuffle_method="disk"),
        "random": lambda: lazy.map_partitions(lambda rows: rows.sample(frac=1)),
    }[request.param]()


def test_reordered_rows_keep_their_own_targets_and_weights(reordered):
    rows = reordered[["a", "c"]], reordered["y"], reordered["weight"]
    model = DecisionTreeClassifier().fit(*rows)
    assert model.get_n_leaves() == 2
    assert model.score(*rows) == 1
    assert model.prune_reduced_error(*rows).get_n_leaves() == 2


@pytest.mark.parametrize("reordered", ["random"], indirect=True)
def test_rows_still_held_from_one_call_are_not_paired_with_the_next(client, reordered):
    X, y, weight = reordered[["a", "c"]], reordered["y"], reordered["weight"]
    graph, keys = pair({"X": X, "y": y, "sample_weight": weight})
    held = client.get(graph, keys["y"], sync=False)
    client.gather(held)
    assert DecisionTreeClassifier().fit(X, y, weight).get_n_leaves() == 2


@pytest.mark.parametrize("reordered", ["set_index", "merge", "disk"], indirect=True)
def test_rows_that_do_not_share_a_shuffle_are_refused(reordered):
    X, y = reordered[["a", "b"]], reordered["y"]
    X_here, y_here = pd.DataFrame(np.zeros((2000, 2)), columns=["a", "b"]), np.zeros(2000, bool)
    model = DecisionTreeClassifier().fit(X_here, y_here)
    for rows in (X, y_here), (X_here, y), (X.values, y), (X.values, y.values), (X, y, y_here + 1):
        for method in model.fit, model.score, model.prune_reduced_error:
            with pytest.raises(ValueError, match=r"cannot be paired.*\.persist"):
                method(*rows)
    kept = reordered.persist()
    assert model.fit(kept[["a", "b"]], kept["y"].compute()).get_n_leaves() < 50


def test_sparse_partitions(client):
    X, y = table()
    sparse = spread(X).map_blocks(scipy.sparse.csr_matrix)
    model = DecisionTreeClassifier(max_depth=3).fit(sparse, y)
    assert_same_splits(model, DecisionTreeClassifier(max_depth=3).fit(X, y))
    assert_array_equal(model.predict(sparse).compute(), model.predict(X))


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("cause", [ValueError, ZeroDivisionError, KeyboardInterrupt])
def test_a_failed_fit_leaves_only_the_callers_rows_on_the_cluster(client, monkeypatch, cause):
    X, y = table()
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=3).persist()
    targets = {
        ValueError: spread(y * np.nan),
        ZeroDivisionError: spread(y).map_blocks(lambda block: 1 / 0, meta=y[:0]),
        KeyboardInterrupt: spread(y),
    }
    monkeypatch.setattr(growth, "_finish", interrupt)
    keys = set(client.futures)
    with pytest.raises(cause) as failure:
        DecisionTreeRegressor(max_depth=3).fit(frame, targets[cause])
    deadline = time.monotonic() + 30  # futures are released on the client's own thread
    while set(client.futures) != keys and time.monotonic() < deadline:
        time.sleep(0.01)
    assert failure.tb is not None  # as a notebook keeps it
    assert set(client.futures) == keys
    assert_array_equal(frame.compute(), X)


def test_the_search_on_its_own_refuses_a_collection(client):
    X, y = table()
    with pytest.raises(ValueError, match="not supported with Dask"):
        cartcore.best_split(spread(X), spread(y), criterion="gini")


def test_explain_asks_for_a_row_in_memory():
    row = pd.DataFrame({"x": [0.0]})
    with pytest.raises(ValueError, match=r"Dask collection. Call \.compute"):
        cartcore.explain(DecisionTreeRegressor().fit(row, [1]), dd.from_pandas(row))


def test_without_a_client_the_error_says_to_start_one():
    X, y = table()
    with pytest.raises(ValueError, match=r"no dask\.distributed client"):
        DecisionTreeRegressor().fit(spread(X), spread(y))
