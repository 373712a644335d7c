"""A level that training saw is found again, in whatever type and container it comes."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from cartcore import DecisionTreeRegressor
from cartcore.inputs.features import encode_features, learn_features
from cartcore.tree.schema import UNSEEN


def table(values):
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pa.table({"x": values})
    return pd.DataFrame({"x": pd.Series(values, dtype=object if type(values) is list else None)})


def codes(training, new):
    schema = learn_features(table(training), ["x"])[1]
    return [np.ravel(encode_features(table(x), schema, "model")).tolist() for x in (training, new)]


def bins(*edges):
    return pd.cut([1, 20, 70], edges)


def chunks(*dictionaries, ordered=False, index="int8"):
    return pa.chunked_array(
        pa.DictionaryArray.from_arrays(pa.array(range(len(d)), index), d, ordered=ordered)
        for d in dictionaries
    )


HOURS = pd.date_range("2024-01-01", periods=3, freq="90min")
TIMES = [datetime.time(9, 30), datetime.time(22, 0, 0, 500_000)]
FRACTIONS = np.array([0.1, 1 / 3, 2.0, 1e-20])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (["1", "2", "X"], [1, 2.0, "X"]),
        (["01", "2.50", "-1e3", "X"], [1, 2.5, -1000, "X"]),
        (["True", "FALSE", "X"], [True, False, "X"]),
        (bins(0, 18, 65, 99), bins(0.0, 18.0, 65.0, 99.0)),
        (bins(0, 18, 65, 99), bins(0.0, 18.0, 65.0, 99.0).tolist()),
        (bins(0, 18, 65, 99), bins(0.0, 18.0, 65.0, 99.0).astype(str)),
        (bins(0, 18, 65, 99), pa.array(bins(0.0, 18.0, 65.0, 99.0))),
        (FRACTIONS, FRACTIONS.astype(np.float32)),
        (pd.Categorical(FRACTIONS), pd.Categorical(FRACTIONS.astype(np.float32))),
        (HOURS, HOURS.astype(str)),
        (HOURS.tz_localize("Asia/Tokyo"), HOURS.tz_localize("Asia/Tokyo").astype(str)),
        (pd.Categorical(TIMES), ["09:30", "22:00:00.5"]),
        (["a", "b", "c", "a"], chunks(["a", "b"], ["c", "a"])),
    ],
    ids=range(13),
)
def test_equal_values_are_one_level(one, other):
    for training, new in (one, other), (other, one):
        expected, got = codes(training, new)
        assert got == expected


@pytest.mark.parametrize(
    ("training", "new"),
    [
        (["2", "1.10", "2024-01-01"], ["02", "2.0", "1.1", "2024-01-01 00:00"]),
        (np.array([0.1, 0.2]), np.array([0.1 + 1e-12])),
        (np.array([2**24 + 1]), np.array([2**24])),
        (bins(0, 18, 65, 99), pd.cut([1], [0, 18], right=False)),
    ],
)
def test_different_values_stay_unseen(training, new):
    assert set(codes(training, new)[1]) == {UNSEEN}


def test_a_long_code_is_found_after_float32_rounded_it():
    assert codes(np.array([5, 20240101]), np.float32([5, 20240101])) == [[0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("training", "new"),
    [(["01", "001", "X"], [1, "X"]), (np.array([0.1, 0.1 + 1e-12]), np.float32([0.1]))],
)
def test_a_value_that_could_be_either_of_two_levels_is_refused(training, new):
    with pytest.raises(ValueError, match=r"'x' of X holds .* could be any of the levels"):
        codes(training, new)


def test_a_number_goes_to_its_own_spelling_first():
    assert codes(["01", "1", "X"], [1, "X"])[1] == [1, 2]


@pytest.mark.parametrize("wrap", [table, lambda x: table(x).to_pandas(types_mapper=pd.ArrowDtype)])
def test_ordered_chunks_keep_the_order_that_they_agree_on(wrap):
    X = wrap(chunks(["low", "high"], ["low", "mid"], ["mid", "high"], ordered=True))
    (numbers,), schema = learn_features(X, "from_dtype")
    assert schema.columns[0].levels == ("low", "mid", "high")
    assert numbers.tolist() == [0, 2, 0, 1, 1, 2]


@pytest.mark.parametrize("second", [["b", "a"], ["a", "c"]])
def test_chunks_without_one_order_are_refused_only_for_fitting(second):
    X = table(chunks(["a", "b"], second, ordered=True))
    with pytest.raises(ValueError, match="do not declare one order"):
        DecisionTreeRegressor().fit(X, range(4))
    model = DecisionTreeRegressor().fit(table(chunks(list("abc"), ordered=True)), range(3))
    assert model.predict(X).tolist() == [0, 1, *map("abc".index, second)]


def test_chunks_may_hold_nulls_and_more_levels_than_their_indices_count():
    names = [f"level {at:03}" for at in range(200)]
    X = table(chunks([None, *names[:100]], [*names[100:], None]))
    (numbers,), _ = learn_features(X, "from_dtype")
    np.testing.assert_array_equal(numbers, [np.nan, *range(200), np.nan])


def test_a_batch_of_null_categories_is_predicted():
    X = pa.table(pl.DataFrame({"x": pl.Series(["a", "b", None], dtype=pl.Categorical)}))
    assert DecisionTreeRegressor().fit(X, [0, 1, 2]).predict(X[2:]).tolist() == [2]
