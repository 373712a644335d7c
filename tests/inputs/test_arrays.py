"""NumPy input: what is read in place, what is converted, and what is refused."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor
from cartcore._data.rows import MAX_ROWS, mapped_bytes
from cartcore.inputs.arrays import factorize
from cartcore.inputs.features import encode_features, learn_features
from cartcore.tree.schema import from_microseconds, to_microseconds

GRID = np.random.default_rng(0).integers(0, 9, (40, 3))
TARGET = GRID @ [1.0, -2.0, 0.5]


def column(values, dtype=None):
    return np.array(values, dtype)[:, None]


@pytest.mark.parametrize("dtype", "?bBhHiIqQfd")
@pytest.mark.parametrize("view", [np.asarray, np.asfortranarray, lambda X: X[::-2, ::2]])
def test_numbers_are_read_in_place(dtype, view):
    X = view(GRID.astype(dtype))
    features, schema = learn_features(X, "from_dtype")
    assert features is X
    assert encode_features(X, schema, "model") is X


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def in_a_packed_record(array):
    records = np.zeros(array.shape, [("pad", "u1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


def with_order_spelled_out(array):  # as scipy.io.loadmat gives it
    return array.view(array.dtype.newbyteorder("S").newbyteorder("S"))


def with_any_true_byte(array):  # as Pillow gives a mask
    odd_bytes = np.resize(np.uint8([255, 2, 1, 128, 7]), array.shape)
    return (array * odd_bytes).view(bool) if array.dtype == bool else array


@pytest.mark.parametrize("dtype", "?bBhHiIlLqQefdg")
@pytest.mark.parametrize(
    "disguise",
    [
        unaligned,
        in_a_packed_record,
        with_order_spelled_out,
        with_any_true_byte,
        lambda array: array.astype(array.dtype.newbyteorder("S")),
        lambda array: array.view(np.dtype(array.dtype, metadata={"unit": "m"})),
    ],
)
def test_arrays_that_numpy_calls_equal_give_one_model(dtype, disguise):
    plain = (GRID % 4).astype(dtype)
    odd = disguise(plain)
    assert_array_equal(odd, plain)
    for model in DecisionTreeClassifier, DecisionTreeRegressor:
        for choice in None, [0]:
            got, expected = (
                model(categorical_features=choice).fit(rows[:, :2], rows[:, 2], rows[:, 1])
                for rows in (odd, plain)
            )
            assert got.schema_ == expected.schema_
            assert_array_equal(got.tree_.threshold, expected.tree_.threshold)
            assert_array_equal(got.tree_.value, expected.tree_.value)
            assert_array_equal(got.apply(odd[:, :2]), expected.apply(plain[:, :2]))


def test_a_true_byte_is_one_for_a_model_of_numbers():
    model = DecisionTreeRegressor().fit(column([0, 1, 2]), [0, 1, 2])
    assert model.predict(column([0, 255], np.uint8).view(bool)).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", "?hqfd")
def test_a_byte_order_that_is_only_spelled_out_costs_no_copy(dtype):
    X = with_order_spelled_out(GRID.astype(dtype))
    features, schema = learn_features(X, "from_dtype")
    assert np.shares_memory(features, X)
    assert np.shares_memory(encode_features(X, schema, "model"), X)


def test_a_memory_map_reaches_the_engine_as_one(tmp_path):
    np.save(tmp_path / "X.npy", GRID)
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert mapped_bytes(learn_features(X, "from_dtype")[0]) == X.nbytes


@pytest.mark.parametrize(
    "X",
    [
        GRID.tolist(),
        GRID.astype(object),
        GRID.astype(np.float16),
        GRID.astype(np.longdouble),
        GRID.astype(">i4"),
        np.frombuffer(b"\0" + GRID.astype(float).tobytes(), offset=1).reshape(GRID.shape),
        np.ma.masked_array(GRID),
        [[Decimal(int(value)) for value in row] for row in GRID],
    ],
    ids=["list", "object", "half", "long", "swapped", "unaligned", "masked", "decimal"],
)
def test_every_container_of_numbers_gives_one_tree(X):
    expected = DecisionTreeRegressor(max_depth=3).fit(GRID, TARGET)
    model = DecisionTreeRegressor(max_depth=3).fit(X, TARGET)
    assert_array_equal(model.tree_.threshold, expected.tree_.threshold)
    assert_array_equal(expected.predict(X), expected.predict(GRID))


@pytest.mark.parametrize(
    "X",
    [
        [[1], [None], [2], [None]],
        [["a"], [np.nan], ["b"], [None]],
        [[Decimal(1)], [Decimal("NaN")], [Decimal("0.1")], [None]],
        [["a"], [Decimal("NaN")], ["b"], [np.datetime64("NaT", "s")]],
        np.ma.masked_array(column([1, 1, 2, 2]), column([0, 1, 0, 1])),
        np.ma.masked_array(column([1.0, 1, 2, 2]), column([0, 1, 0, 1])),
        np.ma.masked_array(column([1, 1, 2, 2], "M8[ns]"), column([0, 1, 0, 1])),
        column(["2020", "NaT", "2021", "NaT"], "M8[D]"),
        column(["a", None, "b", None], np.dtypes.StringDType(na_object=None)),
    ],
)
def test_gaps_are_missing_values(X):
    (encoded,) = np.reshape(learn_features(X, "from_dtype")[0], (1, 4))
    assert np.isnan(encoded).tolist() == [False, True, False, True]


def test_a_list_of_rows_keeps_the_type_of_each_column():
    rows = [[1.5, "a", True, datetime.date(2020, 1, 1)], [2, "b", False, datetime.date(2021, 1, 1)]]
    kinds = [c.kind for c in learn_features(rows, "from_dtype")[1].columns]
    assert kinds == ["number", "category", "boolean", "datetime"]


@pytest.mark.parametrize("dtype", ["U", "S", "O", "T"])
def test_text_is_categorical_in_any_dtype(dtype):
    model = DecisionTreeClassifier().fit(column(["b", "a", "c", "c"], dtype), [1, 0, 0, 0])
    assert model.schema_.columns[0].levels == ("a", "b", "c")
    assert model.predict([["b"], ["c"], ["new"]]).tolist() == [1, 0, 0]


@pytest.mark.parametrize("chosen", [[1], [False, True], np.array([1]), np.array([False, True])])
def test_codes_become_levels_and_match_by_value(chosen):
    X = np.array([[0, 70], [0, -3], [0, 10**6], [0, 70], [0, np.nan]])
    model = DecisionTreeClassifier(categorical_features=chosen).fit(X, [1, 0, 0, 1, 0])
    assert model.schema_.columns[1].levels == (-3, 70, 10**6)
    assert model.predict(np.array([[0, 70], [0, 71], [0, -3]])).tolist() == [1, 0, 0]


def test_ten_thousand_levels():
    X, y = column([f"id{i}" for i in range(10_000)]), np.arange(10_000) % 3 == 0
    model = DecisionTreeClassifier(categorical_split="subset").fit(X, y)
    assert model.get_n_leaves() == 2
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize(
    "X",
    [
        column([2**53, 2**53 + 1]),
        column([-(2**62), -(2**62) + 1]),
        column([2**64 - 1, 2**64 - 2], np.uint64),
        column([10**30, 10**30 + 1], object),
        [[2**53, 0.5], [2**53 + 1, 0.5]],
        column([Decimal(1), Decimal("1.00000000000000000001")]),
        column([1_750_000_000 * 10**9, 1_750_000_000 * 10**9 + 1], "M8[ns]"),
    ],
)
def test_values_that_float64_would_merge_are_refused(X):
    with pytest.raises(ValueError, match="Column 0 of X has different values that float64 cannot"):
        DecisionTreeClassifier().fit(X, [0, 1])
    if np.asarray(X).dtype.kind in "iu":
        model = DecisionTreeClassifier(categorical_features=[0]).fit(X, [0, 1])
        assert model.predict(X).tolist() == [0, 1]


def test_long_integers_that_stay_apart_are_accepted():
    X = column([2**60, 2**61 + 1])
    assert DecisionTreeClassifier().fit(X, [0, 1]).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("unit", ["Y", "M", "D", "h", "15m", "s", "ms", "us", "ns"])
def test_a_date_is_the_same_number_in_every_unit(unit):
    dates = np.array(["1901", "1970", "2024", "NaT"], f"M8[{unit}]")
    numbers = to_microseconds(dates)
    assert_array_equal(numbers, [-2177452800e6, 0, 1704067200e6, np.nan])
    assert from_microseconds(numbers[0] + 0.5, "datetime") == dates[0]


def test_a_far_date_among_nanoseconds_does_not_overflow():
    X = [[datetime.date(9999, 1, 1)], [np.datetime64(1000, "ns")]]
    assert learn_features(X, "from_dtype")[0][0].tolist() == [253370764800e6, 1]


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ([], ValueError, "Reshape your data"),
        ([1, 2], ValueError, "Reshape your data"),
        (np.zeros((2, 2, 2)), ValueError, r"shape \(2, 2, 2\)"),
        ({"a": [1, 2]}, ValueError, "type dict"),
        (np.zeros((0, 3)), ValueError, r"0 sample\(s\)"),
        (np.zeros((2, 0)), ValueError, r"0 feature\(s\)"),
        ([[1, 2], [3]], ValueError, "X is ragged"),
        ([[1j], [2j]], ValueError, "Complex data"),
        ([[0, {}], [0, 1]], TypeError, "Column 1 of X holds values of type dict"),
        ([[0, "?"], [0, 1]], TypeError, "Column 1 of X mixes"),
        ([[10**400], [1]], ValueError, "too large for float64"),
        (np.zeros(2, [("a", int)])[:, None], TypeError, "Column 0 of X"),
        (np.broadcast_to(np.int64(0), (MAX_ROWS + 1, 1)), ValueError, "Fit on a sample"),
    ],
    ids=range(13),
)
def test_bad_features_are_refused(X, error, message):
    with pytest.raises(error, match=message):
        DecisionTreeClassifier().fit(X, [0, 1])


@pytest.mark.parametrize(
    ("fitted_on", "given", "message"),
    [
        ([[1], [2]], [[1, 2]], "X has 2 features, but DecisionTreeClassifier is expecting 1"),
        ([[1], [2]], [["1"]], "Column 0 of X holds text, but held numbers"),
        ([["1"], ["2"]], [[1]], "Column 0 of X holds numbers, but held text"),
        (column(["2020", "2021"], "M8[s]"), np.ones((1, 1)), "holds numbers, but held dates"),
        (column([1, 2], "m8[s]"), column([1], "M8[s]"), "holds dates, but held durations"),
    ],
)
def test_new_rows_must_resemble_the_training_rows(fitted_on, given, message):
    with pytest.raises(ValueError, match=message):
        DecisionTreeClassifier().fit(fitted_on, [0, 1]).predict(given)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    arrays.arrays(
        arrays.integer_dtypes() | arrays.unsigned_integer_dtypes() | arrays.floating_dtypes(),
        arrays.array_shapes(max_dims=1, max_side=30),
    )
)
def test_factorize_agrees_with_sorting(values):
    values = values[values == values]
    distinct, codes = factorize(values)
    assert_array_equal(distinct, np.unique(values))
    assert_array_equal(distinct[codes], values)


@pytest.mark.parametrize("rare", [4, 6])
def test_factorize_finds_a_value_that_its_sample_skips(rare):
    values = np.tile([3, 7], 10_000)
    values[1] = rare
    distinct, codes = factorize(values)
    assert distinct.tolist() == [3, rare, 7]
    assert_array_equal(distinct[codes], values)


def test_integer_labels_need_no_memory_but_their_codes():
    labels = np.arange(200_000) % 11
    tracemalloc.start()
    _, codes = factorize(labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * codes.nbytes
