"""The exported SQL is run in real databases, and must give the answers of `predict`."""

import datetime
import re
import sqlite3
from collections import Counter
from contextlib import closing

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from databases import DIALECTS, Database

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, export_sql
from specimens import AWKWARD, KINDS, chain, fit_on_noise, mixed_table

pytestmark = pytest.mark.filterwarnings("ignore:X has feature names")


@pytest.fixture(scope="module", params=DIALECTS)
def database(request):
    database = Database(request.param)
    with closing(database.connection):
        yield database


@pytest.fixture(params=["sqlite", "duckdb"])
def in_sqlite(request):
    """in_sqlite(model, X), by its own dialect and by the default one, which it runs too."""
    database = Database("sqlite")
    with closing(database.connection):
        yield lambda model, *table: database.store(*table).select(export_sql(model, request.param))


@pytest.fixture
def answers(database):
    """answers(model, X): what the database says, and what `predict` says."""

    def both(model, X, declared=None):
        got = database.store(X, declared).select(export_sql(model, database.dialect))
        return got, as_rows(model.predict(X))

    return both


def as_rows(answers):
    return list(map(tuple, answers.reshape(len(answers), -1).tolist()))


def only(database, *dialects):
    if database.dialect not in dialects:
        pytest.skip(f"{database.dialect} has no such column")


def leaf_per_row(X):
    return DecisionTreeRegressor().fit(X, np.arange(len(X)) / 7)


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_tree_on_every_kind_of_column(kind, database):
    training = mixed_table(0, 100)
    model = fit_on_noise(kind, training)
    X = pd.concat([training, mixed_table(1, unseen=True)], ignore_index=True)
    expected = {"prediction": model.predict(X), "leaf": model.apply(X)}
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(X)
        expected["proba"] = np.hstack(shares) if isinstance(shares, list) else shares
    database.store(X)
    for output, values in expected.items():
        assert database.select(export_sql(model, database.dialect, output)) == as_rows(values)


@pytest.mark.parametrize("name", mixed_table(0, 1).columns)
def test_each_column_alone(name, answers):
    got, expected = answers(leaf_per_row(mixed_table(2)[[name]]), mixed_table(3, unseen=True))
    assert got == expected


@pytest.mark.parametrize(("depth", "n_features"), [(50, 1), (50, 50), (1200, 900)])
def test_deep_trees_stay_flat(depth, n_features, answers):
    model = chain(depth, n_features)
    x = np.append(np.linspace(-1, depth + 1, 12), np.nan)
    got, expected = answers(model, pd.DataFrame({f"x{at}": x for at in range(n_features)}))
    assert got == expected
    assert export_sql(model, "mysql").count("CASE") == 1


def test_a_row_costs_its_depth():
    x, compared = np.arange(2.0**13), []
    model = DecisionTreeRegressor().fit(x[:, None], x)
    X = pd.DataFrame({"x0": x[::127]})
    database = Database("sqlite").store(X)
    with closing(database.connection):
        database.connection.create_function("counted", 1, lambda x: compared.append(x) or x)
        sql = export_sql(model, "sqlite").replace("CAST(`x0`", "CAST(counted(`x0`)")
        assert database.select(sql) == as_rows(model.predict(X))
    assert model.get_depth() <= len(compared) / len(X) < 2 * model.get_depth()


def test_times_in_a_large_balanced_tree_do_not_overflow_the_parser(in_sqlite):
    X = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=2**11, freq="h")})
    model = leaf_per_row(X)
    assert in_sqlite(model, X[::50]) == as_rows(model.predict(X[::50]))


@pytest.mark.parametrize("ordered", [False, True])
def test_the_sql_grows_with_the_levels_and_not_with_their_square(ordered):
    def size(n_levels):
        X = pd.DataFrame({"x": pd.Categorical(10**6 + np.arange(n_levels), ordered=ordered)})
        return len(export_sql(leaf_per_row(X)))

    assert size(1024) < 16 * size(128)


@pytest.mark.parametrize("n_chains", [2, 8])
def test_a_chain_does_not_repeat_the_levels_that_lead_to_it(n_chains, answers):
    codes = np.arange(1600)
    X = pd.DataFrame({"x": pd.Categorical(10**6 + codes, ordered=True)})
    model = DecisionTreeRegressor().fit(X, codes % 2 + 10 * (codes * n_chains // len(codes)))
    assert max(Counter(re.findall(r"\b100\d{4}\b", export_sql(model))).values()) < 50
    got, expected = answers(model, X[::9])
    assert got == expected


def test_rows_on_and_beside_thresholds_of_any_size(database, answers):
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(size=400) * 10.0 ** rng.integers(-320, 307, 400))
    x = np.concatenate([[-np.inf], x, [np.inf]])
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": x}), np.arange(len(x)))
    cuts = model.tree_.threshold[model.tree_.feature >= 0]
    probes = np.concatenate([x, cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    if database.dialect == "mysql":
        probes = probes[np.isfinite(probes)]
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


def test_nanoseconds_beside_a_threshold(database, answers):
    only(database, "duckdb", "sqlite")
    start = pd.Timestamp("2020-01-01").as_unit("ns")
    model = leaf_per_row(pd.DataFrame({"t": start + pd.to_timedelta([0, 250, 500, 2000], "ns")}))
    got, expected = answers(model, pd.DataFrame({"t": start + pd.to_timedelta(range(1500), "ns")}))
    assert got == expected


@pytest.mark.parametrize("categorical", [None, ["day"]])
def test_dates_may_be_of_any_type(categorical, database, in_sqlite):
    days = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-03", "2020-01-04"])})
    model = DecisionTreeRegressor(categorical_features=categorical).fit(days, [0, 1, 2])
    X = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=5)})
    expected = as_rows(model.predict(X))
    for stored in X, X.astype(str), X.day.dt.strftime("%Y-%m-%d %H:%M").to_frame():
        assert in_sqlite(model, stored) == expected
    for kind in pa.date32(), pa.timestamp("s"), pa.timestamp("ms"):
        database.store(pa.table(X).cast(pa.schema({"day": kind})))
        assert database.select(export_sql(model, database.dialect)) == expected


MOMENTS = pd.to_datetime([0, 1, 60_000_000, 86_400_000_000, 1_700_000_000_500_000], unit="us")


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "levels",
    [
        MOMENTS + pd.Timedelta(days=2),
        (MOMENTS + pd.Timedelta(days=2)).tz_localize("America/St_Johns"),
        MOMENTS.date[2:],
        MOMENTS[:4] - MOMENTS[2],
        np.unique(MOMENTS.time),
        [b"", b"a", b"A", b"\xff\x00", "é".encode(), b"\\x", b"\\xfe"],
        np.float32([0.1, 0.2, 1 / 3, 4]),
        [-1.5, 0.1, 0.2, 3],
        ["a", "A", "a ", "á", "ss", "ß", "😀", "😁", *AWKWARD],
    ],
    ids=["times", "zoned", "dates", "durations", "clocks", "bytes", "singles", "doubles", "text"],
)
def test_levels_of_any_type(levels, ordered, answers):
    X = pd.DataFrame({"x": pd.Categorical([*levels, None], levels, ordered=ordered)})
    training = X[1:].assign(x=X.x[1:].cat.remove_unused_categories())
    for rows in X, training:
        got, expected = answers(leaf_per_row(rows), X)
        assert got == expected


@pytest.mark.parametrize("types", [(np.float32, np.float64), (np.float64, np.float32)])
def test_levels_are_found_in_the_other_width_of_float(types, answers):
    training, X = (pd.DataFrame({"x": np.array([0.1, 1 / 3, 2, -7e-9], kind)}) for kind in types)
    model = DecisionTreeRegressor(categorical_features=["x"]).fit(training, range(4))
    assert answers(model, X)[0] == [(0,), (1,), (2,), (3,)]


@pytest.mark.parametrize("ordered", [False, True])
@pytest.mark.parametrize(
    "levels",
    [
        [36, 12, 2, 1, 0, -5],
        [2.5, 0.1, 1 / 3, 1e-7, 3.0],
        np.array([2.5, 0.1, 1 / 3], np.float32),
        [2**60 + 1, 2**60, 1],
        [True, False],
    ],
)
def test_an_enum_of_numbers_is_read_by_its_labels(levels, ordered, database):
    only(database, "duckdb", "postgresql", "mysql")
    X = pd.DataFrame({"x": pd.Categorical.from_codes([*range(len(levels)), -1], levels, ordered)})
    model, labels = leaf_per_row(X), list(map(str, levels))
    stored = pd.DataFrame({"x": [*labels, None]})
    database.store(stored, database.enum(labels[::-1]))
    assert database.select(export_sql(model, database.dialect)) == as_rows(model.predict(X))


def test_mysql_takes_a_label_that_is_no_number_for_an_unseen_level(database):
    only(database, "mysql")
    model = DecisionTreeRegressor().fit(pd.DataFrame({"x": pd.Categorical([0, 1, 1])}), [5, 7, 7])
    labels = ["0", "other", "0 or 1"]
    database.store(pd.DataFrame({"x": labels}), database.enum(labels))
    assert database.select(export_sql(model, "mysql")) == [(5,), (7,), (7,)]


def test_postgresql_stops_where_it_would_round_a_level(database):
    only(database, "postgresql")
    short, long = (pd.DataFrame({"x": pd.Categorical([x, 2])}) for x in (0.1, 1 / 3))
    database.execute("SET extra_float_digits = 0")
    try:
        sql = export_sql(leaf_per_row(short), "postgresql", "leaf")
        assert database.store(short).select(sql) == [(1,), (2,)]
        with pytest.raises(Exception, match="Column x needs SET extra_float_digits"):
            database.store(long).select(export_sql(leaf_per_row(long), "postgresql"))
    finally:
        database.execute("RESET extra_float_digits")


def test_levels_that_no_one_column_holds_are_refused():
    for levels in (
        [1, "a"],
        [datetime.date.min, "a"],
        [datetime.time(h, tzinfo=datetime.UTC) for h in (1, 2)],
    ):
        with pytest.raises(ValueError, match="SQL cannot test the column 'x'"):
            export_sql(leaf_per_row(pd.DataFrame({"x": pd.Categorical(levels)})))


def test_a_collation_merges_no_levels(database, answers, in_sqlite):
    X = pd.DataFrame({"x": ["a", "A", "á", "a ", "b"]})
    model = leaf_per_row(X)
    if database.dialect == "postgresql":
        database.execute(
            "CREATE COLLATION IF NOT EXISTS loose "
            "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
        )
    declared = {
        "duckdb": "TEXT COLLATE NOCASE.NOACCENT",
        "sqlite": "TEXT COLLATE RTRIM",
        "postgresql": "text COLLATE loose",
        "mysql": "VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_swedish_ci",
    }
    got, expected = answers(model, X, declared[database.dialect])
    assert got == expected == in_sqlite(model, X, "TEXT COLLATE NOCASE")


def test_the_blanks_that_pad_a_char_column_count(database, answers):
    only(database, "postgresql")
    X = pd.DataFrame({"x": ["a  ", "bb ", "ccc"]})
    got, expected = answers(leaf_per_row(X), X, "char(3)")
    assert got == expected


@pytest.mark.parametrize("categorical", [None, ["t"]])
@pytest.mark.parametrize(
    ("minutes", "offset"),
    [
        (0, "Z"),
        (0, " UTC"),
        (60, "+01"),
        (60, " +0100"),
        (345, "+05:45"),
        (-30, "-0030"),
        (-570, "-09:30"),
    ],
)
def test_sqlite_reads_any_offset(minutes, offset, categorical):
    times = pd.date_range("2024-01-01", periods=9, freq="15min", tz="UTC")
    model = DecisionTreeRegressor(categorical_features=categorical).fit(
        pd.DataFrame({"t": times}), range(9)
    )
    database = Database("sqlite")
    with closing(database.connection):
        for form in "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%f":
            text = (times + pd.Timedelta(minutes=minutes)).strftime(form) + offset
            got = database.store(pd.DataFrame({"t": text})).select(export_sql(model, "sqlite"))
            assert got == as_rows(np.arange(9))


def test_a_zone_on_one_side_only_gives_the_answer_in_utc_or_an_error(database):
    only(database, "duckdb", "sqlite", "postgresql")
    naive = pd.DataFrame({"t": pd.date_range("2024-01-01", periods=4, freq="h")})
    zoned = naive.assign(t=naive.t.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    with pytest.raises(Exception, match="Column t has no time zone"):
        database.store(naive).select(export_sql(leaf_per_row(zoned), database.dialect))
    sql = export_sql(leaf_per_row(naive), database.dialect)
    if database.dialect == "duckdb":
        with pytest.raises(Exception, match="Column t must hold ISO 8601 times without a zone"):
            database.store(zoned).select(sql)
    else:
        assert database.store(zoned).select(sql) == as_rows(np.arange(4) / 7)


@pytest.mark.parametrize("value", ["01/02/2024", "", 1_700_000_000, "2024-01-01 01:00 PM"])
def test_sqlite_stops_at_a_time_that_it_cannot_read(value, in_sqlite):
    model = leaf_per_row(pd.DataFrame({"t": MOMENTS}))
    with pytest.raises(sqlite3.OperationalError, match="Column t must hold ISO 8601"):
        in_sqlite(model, pd.DataFrame({"t": [value]}))


def test_sqlite_stops_at_text_among_numbers(database, answers):
    only(database, "sqlite")
    database.store(pd.DataFrame({"x0": ["1", ""]}))
    with pytest.raises(sqlite3.OperationalError, match="Column x0 holds text"):
        database.select(export_sql(chain(1), "sqlite"))


@pytest.mark.parametrize("name", ["age", "年齢", 'a "b" `c`'])
@pytest.mark.parametrize("values", [[1, 2], ["a", "age"]])
def test_a_column_that_sqlite_lacks_is_an_error(name, values, in_sqlite):
    X = pd.DataFrame({name: values})
    model = leaf_per_row(X)
    assert in_sqlite(model, X) == as_rows(model.predict(X))
    with pytest.raises(sqlite3.OperationalError, match=re.escape(name)):
        in_sqlite(model, pd.DataFrame({"other": values}))


def test_names_and_labels_stay_text(database, answers):
    names = [name + "." for name in AWKWARD] + ["`", "{0}", "?", "select", "年齢"]
    X = pd.DataFrame(np.eye(len(names)), columns=names)
    model = DecisionTreeClassifier().fit(X, names)
    got, expected = answers(model, X)
    assert got == expected
    assert database.select(export_sql(model, database.dialect, "proba")) == as_rows(
        model.predict_proba(X)
    )


@pytest.mark.parametrize(
    ("labels", "names"),
    [(["no", "yes"], ["proba_no", "proba_yes"]), (["A", "a"], ["proba_0", "proba_1"])],
)
def test_probabilities_are_named_after_their_classes(labels, names):
    sql = export_sql(DecisionTreeClassifier().fit([[0], [1]], labels), output="proba")
    assert re.findall('END AS "(.*)"', sql) == names


@pytest.mark.parametrize("categorical", [None, ["x"]])
def test_nan_is_missing(categorical, answers):
    X = pa.table({"x": [0.5, 1.5, 2.5, 3.5, np.nan]})
    for missing_like in range(4):
        y = [0, 1, 2, 3, missing_like]
        model = DecisionTreeClassifier(categorical_features=categorical).fit(X, y)
        assert answers(model, X)[0] == [(label,) for label in y]


def test_sqlite_asks_whether_a_time_is_present(in_sqlite):
    X = pd.DataFrame({"t": pd.to_datetime(["2020-01-01", None])})
    assert in_sqlite(DecisionTreeRegressor().fit(X, [1, 2]), X) == [(1,), (2,)]


def test_a_column_named_true_is_only_a_column(answers):
    X = pd.DataFrame({"true": [0, 0], "false": [1, 1], "x": pd.Categorical([False, True])})
    assert answers(DecisionTreeClassifier().fit(X, [False, True]), X)[0] == [(False,), (True,)]


def test_a_leaf_predicts_its_cheapest_class(answers):
    X = pd.DataFrame({"x": [0, 0, 0, 1]})
    model = DecisionTreeClassifier(costs={("bad", "good"): 5}).fit(
        X, ["bad", "good", "good", "good"]
    )
    assert answers(model, X)[0] == [("bad",)] * 3 + [("good",)]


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


def test_an_unknown_choice_is_refused():
    with pytest.raises(ValueError, match="dialect must be one of 'duckdb', 'sqlite'"):
        export_sql(chain(1), "oracle")
    with pytest.raises(ValueError, match="output must be one of 'prediction'"):
        export_sql(chain(1), output="score")
    with pytest.raises(ValueError, match="needs a classifier"):
        export_sql(chain(1), output="proba")
