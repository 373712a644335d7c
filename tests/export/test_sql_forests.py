"""A forest's SQL gives the answers of `predict`, to the bit, in real databases."""

import re
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from databases import DIALECTS, Database

from cartcore import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    TunedForestClassifier,
    export_sql,
)
from cartcore.export import sql_dialects, sql_sizes
from specimens import AWKWARD, TUNED, mixed_table, tuned, tuned_table

RNG = np.random.default_rng(0)
NUMBERS, LABELS = RNG.normal(size=(40, 2)), RNG.choice(AWKWARD[:4], (40, 2))
PLAIN = pd.DataFrame(NUMBERS, columns=["v0_0", "V1_0"])  # named as a subquery's own values might be


@pytest.fixture(
    scope="module", params=[*zip(DIALECTS, DIALECTS, strict=True), ("sqlite", "duckdb")]
)
def agrees(request):
    """agrees(model, X, output) asserts it. SQLite runs the default dialect too."""
    database, dialect = Database(request.param[0]), request.param[1]

    def check(model, X, output="prediction", declared=None):
        method = {"prediction": "predict", "proba": "predict_proba", "leaf": "apply"}[output]
        expected = getattr(model, method)(X)
        expected = np.hstack(expected) if isinstance(expected, list) else expected
        database.store(X, declared and declared[database.dialect])
        got = database.select(export_sql(model, dialect, output))
        if isinstance(model, TunedForestClassifier) and output == "proba":
            assert np.array(got) == pytest.approx(expected, rel=1e-12, abs=0)
        else:
            assert got == list(map(tuple, expected.reshape(len(X), -1).tolist()))

    with closing(database.connection):
        yield check


def table(seed, n, unseen=False):
    return mixed_table(seed, n, unseen).drop(columns=["zoned", "wait"])


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (RandomForestClassifier(12, min_samples_leaf=3), LABELS[:, 0]),
        (RandomForestClassifier(2), NUMBERS[:, 0] > 0),  # many ties
        (RandomForestClassifier(2), ["only"] * 40),
        (ExtraTreesClassifier(3, max_depth=3), LABELS),
        (RandomForestRegressor(1), NUMBERS[:, 0]),
        (ExtraTreesRegressor(12, max_depth=3), NUMBERS * [1e-300, 1e300]),
    ],
)
def test_every_kind_of_forest_on_every_kind_of_column(model, y, agrees):
    model.set_params(random_state=0).fit(table(0, 40), y)
    for output in "prediction", "leaf", *["proba"] * hasattr(model, "classes_"):
        agrees(model, table(1, 60, unseen=True), output)


@pytest.mark.parametrize("kind", TUNED)
def test_a_tuned_forest(kind, agrees):
    model, X = tuned(kind), tuned_table(1)[0]
    for output in "prediction", *["proba"] * hasattr(model, "classes_"):
        agrees(model, X, output)


def test_more_trees_than_an_expression_may_be_deep(agrees):
    agrees(
        RandomForestRegressor(1100, max_depth=1, random_state=0).fit(PLAIN, NUMBERS[:, 0]), PLAIN
    )


@pytest.mark.parametrize("names", [("step0", "step1"), ("v0", "VV1"), ("answer", "spare")])
def test_no_name_in_a_subquery_hides_a_column(names, agrees):
    X = pd.DataFrame(NUMBERS, columns=names)
    agrees(RandomForestRegressor(25, max_depth=2, random_state=0).fit(X, NUMBERS.sum(axis=1)), X)


@pytest.mark.parametrize("ordered", [False, True])
def test_times_in_large_trees_do_not_overflow_sqlites_parser(ordered):
    times = pd.date_range("2020-01-01", periods=2**8, freq="h", tz="UTC").insert(0, pd.NaT)
    X = pd.DataFrame({"t": pd.Categorical(times, ordered=True) if ordered else times})
    model = RandomForestRegressor(11, bootstrap=False).fit(X, np.arange(len(X)))
    database = Database("sqlite").store(X[::99])
    with closing(database.connection):
        assert database.select(export_sql(model, "sqlite")) == [(0,), (99,), (198,)]


def test_rows_whose_text_collates_alike_get_their_own_answers(agrees):
    X = pd.DataFrame({"x": ["a", "A", "a ", "b"]})
    declared = dict.fromkeys(DIALECTS, "TEXT COLLATE NOCASE")
    declared |= {"postgresql": "text", "mysql": "VARCHAR(9)"}
    agrees(RandomForestRegressor(2, bootstrap=False).fit(X, range(4)), X, declared=declared)


def test_a_column_that_cannot_be_trusted_stops_the_query():
    model = RandomForestRegressor(2, random_state=0).fit(PLAIN, NUMBERS[:, 0])
    database = Database("sqlite").store(PLAIN.assign(v0_0="text"))
    with closing(database.connection), pytest.raises(Exception, match="Column v0_0 holds text"):
        database.select(export_sql(model, "sqlite"))


def test_many_classes_do_not_each_repeat_the_whole_tree():
    x = np.arange(200)
    model = RandomForestClassifier(2, criterion="entropy", bootstrap=False).fit(x[:, None], x // 5)
    whole_trees = sum(len(export_sql(tree, output="proba")) for tree in model)
    assert len(export_sql(model, output="proba")) < whole_trees / 3


@pytest.mark.parametrize("y", [NUMBERS[:, 0], LABELS[:, 0]])
def test_a_forest_too_large_is_refused_with_settings_that_fit(y, monkeypatch):
    X, limit = table(0, 40), 100_000
    monkeypatch.setattr(sql_dialects.MySQL, "most_forest_bytes", limit)
    kind = RandomForestRegressor if y.dtype.kind == "f" else RandomForestClassifier
    with pytest.raises(ValueError, match="In SQL this model would take") as refusal:
        export_sql(kind(50, random_state=0).fit(X, y), "mysql")
    settings = re.findall(r"(\w+)=(\d+)", str(refusal.value))
    assert [name for name, _ in settings] == ["max_leaf_nodes", "n_estimators"]
    for name, value in settings:
        model = kind(50, random_state=1).set_params(**{name: int(value)})
        assert limit / 4 < len(export_sql(model.fit(X, y), "mysql")) < limit


def test_more_columns_than_a_database_selects_are_refused(monkeypatch):
    model = RandomForestClassifier(3).fit(PLAIN, LABELS[:, 0])
    monkeypatch.setattr(sql_sizes, "_MOST_COLUMNS", 2)
    monkeypatch.setattr(sql_sizes, "MOST_CLASSES", 3)
    with pytest.raises(ValueError, match="n_estimators=2"):
        export_sql(model, output="leaf")
    with pytest.raises(ValueError, match="may have 3 classes"):
        export_sql(model)


def test_postgresql_does_not_compile_a_forest():
    model = RandomForestRegressor(200, random_state=0).fit(PLAIN, NUMBERS[:, 0])
    database = Database("postgresql").store(pd.concat([PLAIN] * 100, ignore_index=True))
    with closing(database.connection):
        plan = database.execute(f"EXPLAIN SELECT {export_sql(model, 'postgresql')} FROM t")
        assert ("JIT:",) not in plan.fetchall()


def test_a_quantile_forest_gives_its_mean(agrees):
    agrees(QuantileForestRegressor(3, random_state=0).fit(PLAIN, NUMBERS[:, 0]), PLAIN)
