"""pandas, Polars and Arrow tables."""

import datetime
import warnings
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor
from cartcore.inputs.features import encode_features, learn_features

NAN = np.nan
DAY = 86_400e6
NOON = datetime.datetime(1970, 1, 2, 12)


@pytest.fixture(
    params=[
        lambda table: table.to_pandas(),
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
        lambda table: table.to_pandas().convert_dtypes(),
        lambda table: table.to_pandas().astype(object),
        pl.from_arrow,
        lambda table: table,
        lambda table: pa.table(pl.from_arrow(table)),
        lambda table: pa.concat_tables([table[:1], table[1:]]),
        lambda table: table.to_batches()[0],
    ],
    ids=[
        "pandas",
        "arrow-backed",
        "nullable",
        "object",
        "polars",
        "arrow",
        "views",
        "chunks",
        "batch",
    ],
)
def frame(request):
    return lambda **columns: request.param(pa.table(columns))


def encoded(X, categorical_features="from_dtype"):
    """The only column's description and numbers, which must be the same at predict time."""
    features, schema = learn_features(X, categorical_features)
    assert_array_equal(np.ravel(encode_features(X, schema, "model")), np.ravel(features))
    return schema.columns[0], np.ravel(features)


@pytest.mark.parametrize(
    ("values", "kind", "numbers"),
    [
        ([3, None, -1], "number", [3, NAN, -1]),
        ([0.1, None, NAN], "number", [0.1, NAN, NAN]),
        ([Decimal("0.1"), None, Decimal(2)], "number", [0.1, NAN, 2]),
        ([True, None, False], "boolean", [1, NAN, 0]),
        ([True, True, False], "boolean", [1, 1, 0]),
        (["b", None, "a"], "category", [1, NAN, 0]),
        ([b"b", None, b"a"], "category", [1, NAN, 0]),
        (pa.array(["b", None, "a"]).dictionary_encode(), "category", [1, NAN, 0]),
        ([NOON.date(), None], "datetime", [DAY, NAN]),
        ([NOON, None], "datetime", [1.5 * DAY, NAN]),
        (pa.array([NOON, None], pa.timestamp("ns", "Asia/Tokyo")), "datetime", [1.5 * DAY, NAN]),
        (pa.array([2, None], pa.duration("ms")), "duration", [2000, NAN]),
    ],
    ids=range(12),
)
def test_every_library_gives_the_same_numbers(frame, values, kind, numbers):
    column, got = encoded(frame(x=values))
    assert (column.name, column.kind) == ("x", kind)
    assert column.zoned == bool(getattr(getattr(values, "type", None), "tz", None))
    assert_array_equal(got, numbers)


def test_columns_match_by_name_and_levels_by_value(frame):
    train = frame(size=[1, 2, 3, 4, 5], town=pa.array(list("bacab")).dictionary_encode())
    model = DecisionTreeClassifier().fit(train, ["y", "n", "n", "n", "y"])
    new = frame(
        unused=[[1], [2], [3]], town=pa.array(list("zcb")).dictionary_encode(), size=[0] * 3
    )
    assert model.feature_names_in_.tolist() == ["size", "town"]
    assert model.predict(new).tolist() == ["n", "n", "y"]


def test_a_column_of_nulls_may_have_any_type(frame):
    model = DecisionTreeClassifier().fit(frame(x=[1, None], t=["a", None]), [0, 1])
    for kind in pa.null(), pa.string(), pa.float64(), pa.timestamp("s"):
        assert model.predict(frame(x=pa.nulls(1, kind), t=pa.nulls(1, kind))).tolist() == [1]


SIZES = ["small", "medium", "large"]
ARROW_SIZES = pa.DictionaryArray.from_arrays(pa.array([2, None, 0]), SIZES, ordered=True)


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"x": pd.Categorical(["large", None, "small"], SIZES, ordered=True)}),
        pd.DataFrame({"x": pd.arrays.ArrowExtensionArray(ARROW_SIZES)}),
        pl.DataFrame({"x": pl.Series(["large", None, "small"], dtype=pl.Enum(SIZES))}),
        pa.table({"x": ARROW_SIZES}),
    ],
)
def test_ordered_categories_keep_their_declared_order(X):
    column, numbers = encoded(X)
    assert (column.kind, column.levels) == ("ordered", tuple(SIZES))
    assert_array_equal(numbers, [2, NAN, 0])
    assert encoded(X, ["x"])[0].kind == "category"


def test_intervals_and_dates_can_be_levels():
    assert encoded(pd.DataFrame({"x": pd.cut([1, 9], [0, 5, 10])}))[0].levels == (
        "(0, 5]",
        "(5, 10]",
    )
    days = pd.DataFrame({"x": pd.to_datetime(["2020-01-02", "2020-01-01"])})
    model = DecisionTreeClassifier().fit(days.astype("category"), [0, 1])
    assert model.schema_.columns[0].levels == ("2020-01-01", "2020-01-02")
    assert model.predict(days.astype("M8[s]")).tolist() == [0, 1]


def test_dates_predict_alike_in_any_unit_and_zone():
    hours = pd.Series(pd.date_range("2024-03-30", periods=48, freq="h", tz="UTC"))
    model = DecisionTreeRegressor().fit(hours.to_frame("t"), np.arange(48))
    for other in hours.dt.tz_convert("Europe/Paris"), hours.dt.as_unit("s"), hours.dt.as_unit("ns"):
        assert_array_equal(model.predict(other.to_frame("t")), np.arange(48))


@pytest.mark.parametrize("categorical", [None, ["t"]])
def test_a_zone_on_one_side_only_is_refused_or_reported(frame, categorical):
    naive, zoned = (frame(t=pa.array([0, 1], pa.timestamp("s", tz))) for tz in (None, "+09:00"))
    model = DecisionTreeClassifier(categorical_features=categorical)
    with pytest.raises(ValueError, match="'t' of X has no time zone, but had one"):
        model.fit(zoned, [0, 1]).predict(naive)
    assert len(model.predict(frame(t=pa.nulls(1, pa.timestamp("s"))))) == 1
    with pytest.warns(UserWarning, match="'t' of X has a time zone, but had none"):
        assert model.fit(naive, [0, 1]).predict(zoned).tolist() == [0, 1]


def test_times_with_and_without_a_zone_do_not_mix():
    with pytest.raises(ValueError, match="mixes times with and without a time zone"):
        encoded([[NOON], [NOON.replace(tzinfo=datetime.UTC)]])


def test_the_hour_that_comes_twice_is_two_instants():
    first = datetime.datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Paris"))
    assert np.diff(encoded([[first], [first.replace(fold=1)]])[1]) == [3600e6]


def test_categorical_features_decides_for_numbers_and_text_stays_text():
    X = pd.DataFrame({"zip": [10, 30], "grade": pd.Categorical([5, 1]), "town": ["a", "b"]})

    def kinds(X, choice):
        return [column.kind for column in learn_features(X, choice)[1].columns]

    assert kinds(X, "from_dtype") == ["number", "category", "category"]
    assert kinds(X, ["zip"]) == ["category", "number", "category"]
    assert kinds(X[["zip", "grade"]], None) == ["number", "number"]
    with pytest.raises(
        ValueError, match="'town' of X holds text, but categorical_features is None"
    ):
        kinds(X, None)
    for wrong in ["zap"], [3], [-1], [True], [0.5]:
        with pytest.raises(ValueError, match="categorical_features"):
            kinds(X, wrong)


def test_numeric_frames_are_not_copied():
    X = np.random.default_rng(0).random((3, 50_000))
    named = dict(zip("abc", X, strict=True))
    assert np.shares_memory(learn_features(pd.DataFrame(X.T, copy=False), None)[0], X)
    for table in pd.DataFrame(named, copy=False), pl.DataFrame(named), pa.table(named):
        assert all(map(np.shares_memory, learn_features(table, None)[0], X))


def test_default_labels_are_no_names():
    X = pd.DataFrame([[0, 1], [1, 0]])
    model = DecisionTreeClassifier().fit(X, [0, 1])
    assert not hasattr(model, "feature_names_in_")
    with warnings.catch_warnings(action="error"):
        assert model.predict(X).tolist() == model.predict(X.to_numpy()).tolist() == [0, 1]


@pytest.mark.parametrize("labels", [[2, 0, 1], ["2", "0", "1"], ["c", "a", "b"]])
def test_names_on_one_side_give_way_to_positions_with_a_warning(labels):
    values, y = np.eye(3), [0, 1, 2]
    named = pd.DataFrame(values, columns=labels)
    for unnamed in values, values.tolist(), pd.DataFrame(values):
        with pytest.warns(UserWarning, match="X has feature names, but DecisionTreeClassifier was"):
            assert DecisionTreeClassifier().fit(unnamed, y).predict(named).tolist() == y
        with pytest.warns(UserWarning, match="X does not have valid feature names, but") as caught:
            assert DecisionTreeClassifier().fit(named, y).predict(unnamed).tolist() == y
        assert caught[0].filename == __file__


def test_numbered_columns_are_picked_out_of_a_wider_frame():
    X = pd.DataFrame(np.eye(3))
    assert DecisionTreeClassifier().fit(X[[2, 0]], [0, 1, 2]).predict(X).tolist() == [0, 1, 2]


def test_errors_name_the_column(frame):
    model = DecisionTreeClassifier().fit(frame(a=[1, 2], b=[1, 2]), [0, 1])
    with pytest.raises(ValueError, match=r"missing the column\(s\) \['b'\]"):
        model.predict(frame(a=[1], c=[1]))
    with pytest.raises(ValueError, match="Column 'b' of X holds text, but held numbers"):
        model.predict(frame(a=[1], b=["1"]))
    for unusable in [[1], [2]], [datetime.time(1), datetime.time(2)]:
        with pytest.raises(TypeError, match="Column 'b' of X holds values of type"):
            model.fit(frame(a=[1, 2], b=unusable), [0, 1])


def test_nullable_long_integers_are_not_merged():
    values = [2**60, None, 2**60 + 1]
    for X in pd.DataFrame({"id": pd.array(values)}), pl.DataFrame({"id": values}):
        with pytest.raises(ValueError, match="'id' of X has different values that float64"):
            encoded(X)
        assert encoded(X, ["id"])[0].levels == (2**60, 2**60 + 1)


def test_duplicate_columns_and_lazy_frames_are_refused():
    for X in pd.DataFrame([[1, 2]], columns=["a", "a"]), pa.table([[1], [2]], names=["a", "a"]):
        with pytest.raises(ValueError, match="'a'"):
            encoded(X)
    with pytest.raises(TypeError, match="Collect it"):
        encoded(pl.LazyFrame({"a": [1]}))


def test_targets_and_weights_may_be_columns(frame):
    table = frame(
        label=pa.array(["b", "a", "a"]).dictionary_encode(), w=[6, 1, 1], gap=["a", None, "b"]
    )
    X = np.zeros((3, 1))
    model = DecisionTreeClassifier().fit(X, table["label"], table["w"])
    assert model.classes_.tolist() == ["a", "b"]
    assert model.predict_proba(X[:1]).tolist() == [[0.25, 0.75]]
    with pytest.raises(ValueError, match="y contains NaN"):
        model.fit(X, table["gap"])
    assert DecisionTreeRegressor().fit(X, frame(a=[1, 2, 3], b=[0, 0, 3])).n_outputs_ == 2


@pytest.mark.parametrize("view", [pa.string_view(), pa.binary_view()])
@pytest.mark.parametrize("last", ["c", None])
def test_pandas_may_hold_arrow_views(view, last):
    X = pa.table({"x": pa.array(["a", "b", last], view)}).to_pandas(types_mapper=pd.ArrowDtype)
    assert_array_equal(DecisionTreeRegressor().fit(X, [0, 1, 2]).predict(X), [0, 1, 2])
    for y in X["x"][:2], X["x"][:2].array, pd.Index(X["x"][:2]):
        assert DecisionTreeClassifier().fit([[0], [1]], y).n_classes_ == 2
