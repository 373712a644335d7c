"""The exported SQL is run in real databases, and must give the answers of `predict`."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from specimens import KINDS, chain, fit_on_noise, mixed_table

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, export_sql


def in_duckdb(sql, X):
    with duckdb.connect(config={"threads": 1}) as database:
        return database.from_arrow(pa.table(X)).query("t", f"SELECT {sql} FROM t").fetchall()


def in_sqlite(sql, X):
    def stored(value):
        if pd.isna(value):
            return None
        if isinstance(value, pd.Timedelta):
            return value // pd.Timedelta(1, "us")
        return value.isoformat() if isinstance(value, pd.Timestamp) else value

    names = ", ".join('"{}"'.format(name.replace('"', '""')) for name in X)
    rows = zip(*(map(stored, X[name].tolist()) for name in X), strict=True)
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({names})")
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * X.shape[1])})", rows)
        return database.execute(f"SELECT {sql} FROM t").fetchall()


@pytest.fixture(params=[("duckdb", in_duckdb), ("sqlite", in_sqlite)], ids=["duckdb", "sqlite"])
def answers(request):
    """answers(model, X): what the database says, and what `predict` says."""
    dialect, run = request.param

    def both(model, X):
        expected = model.predict(X).reshape(len(X), -1).tolist()
        return run(export_sql(model, dialect), X), list(map(tuple, expected))

    return both


def leaf_per_row(X):
    return DecisionTreeRegressor().fit(X, np.arange(len(X)) / 7)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_tree_on_every_kind_of_column(kind, answers):
    training = mixed_table(0, 100)
    model = fit_on_noise(kind, training)
    for X in training, mixed_table(1, unseen=True):
        got, expected = answers(model, X)
        assert got == expected


@pytest.mark.parametrize("name", mixed_table(0, 1).columns)
def test_each_column_alone(name, answers):
    got, expected = answers(leaf_per_row(mixed_table(2)[[name]]), mixed_table(3, unseen=True))
    assert got == expected


@pytest.mark.parametrize(("depth", "n_features"), [(50, 1), (50, 50), (1200, 1200)])
def test_deep_trees_stay_flat(depth, n_features, answers):
    model = chain(depth, n_features)
    x = np.append(np.linspace(-1, depth + 1, 60), np.nan)
    got, expected = answers(model, pd.DataFrame({f"x{at}": x for at in range(n_features)}))
    assert got == expected
    sql = export_sql(model)
    assert (sql.count("CASE"), sql.count("WHEN"), sql.count("AND")) == (1, depth + 1, 0)


def test_rows_on_and_beside_thresholds_of_any_size(answers):
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=400) * 10.0 ** rng.integers(-320, 307, 400))
    x = np.concatenate([[-np.inf], x, [np.inf]])
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": x}), np.arange(len(x)))
    cuts = model.tree_.threshold[model.tree_.feature >= 0]
    probes = np.concatenate([x, cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    got, expected = answers(model, pd.DataFrame({"x": probes}))
    assert got == expected


def test_a_float_column_is_compared_as_a_double(answers):
    model = leaf_per_row(pd.DataFrame({"x": [0.0, 0.2]}))
    got, expected = answers(model, pd.DataFrame({"x": np.float32([0.1])}))
    assert got == expected == [(1 / 7,)]  # float32(0.1) is above 0.1


def test_long_integer_levels_stay_apart(answers):
    X = pd.DataFrame({"id": pd.Categorical(2**60 + np.arange(4))})
    got, expected = answers(leaf_per_row(X), X)
    assert got == expected


def test_nanoseconds_beside_a_threshold(answers):
    start = pd.Timestamp("2020-01-01").as_unit("ns")
    model = leaf_per_row(pd.DataFrame({"t": start + pd.to_timedelta([0, 250, 500, 2000], "ns")}))
    got, expected = answers(model, pd.DataFrame({"t": start + pd.to_timedelta(range(1500), "ns")}))
    assert got == expected


def test_dates_need_no_dialect_and_may_be_of_any_type():
    days = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-04"])})
    model, X = leaf_per_row(days), pd.DataFrame({"day": pd.date_range("2020-01-01", periods=5)})
    sql, expected = export_sql(model), [(value,) for value in model.predict(X)]
    assert in_sqlite(sql, X) == in_sqlite(sql, X.astype(str)) == expected
    for kind in pa.date32(), pa.timestamp("s"), pa.timestamp("ms"):
        assert in_duckdb(sql, pa.table(X).cast(pa.schema({"day": kind}))) == expected


@pytest.mark.parametrize("categorical", [None, ["x"]])
def test_duckdb_nan_is_missing(categorical):
    X = pa.table({"x": [0.5, 1.5, 2.5, 3.5, np.nan]})
    for missing_like in range(4):
        y = [0, 1, 2, 3, missing_like]
        model = DecisionTreeClassifier(categorical_features=categorical).fit(X, y)
        assert in_duckdb(export_sql(model), X) == [(label,) for label in y]


def test_a_column_named_true_is_only_a_column(answers):
    X = pd.DataFrame({"true": [0, 0], "false": [1, 1], "x": pd.Categorical([False, True])})
    assert answers(DecisionTreeClassifier().fit(X, [False, True]), X)[0] == [(False,), (True,)]


def test_a_tree_of_one_leaf(answers):
    X = pd.DataFrame({"x": [1.0]})
    assert answers(DecisionTreeClassifier().fit(X, ["only"]), X)[0] == [("only",)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"a": [0, 1], "A": [0, 0]}, "letter case"), ({"": [0, 1]}, "empty"), ({"\0": [0, 1]}, "NUL")],
)
def test_names_that_sql_cannot_hold_are_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        export_sql(leaf_per_row(pd.DataFrame(columns)))


def test_an_unknown_dialect_is_refused():
    with pytest.raises(ValueError, match="'duckdb' or 'sqlite'"):
        export_sql(chain(1), "oracle")
