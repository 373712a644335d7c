"""Labels, numeric targets and weights."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, load, save

X = np.arange(4.0)[:, None]
FLAT = np.zeros((4, 1))


@pytest.mark.parametrize(
    "y",
    [
        ["né", "nee", "a", "a"],
        np.array(["b", "a", "c", "a"], object),
        np.array([b"b", b"a", b"c", b"a"]),
        [True, False, True, True],
        [2**60 + 1, 2**60, -5, 0],
        np.array([127, -128, 0, 0], np.int8),
        np.array([-1.0, 1.0, 3.0, 1.0], np.float32),
        np.array(["2021", "2020", "2020", "2022"], "M8[ns]"),
        pd.Series([7, 5, 7, 5], dtype=pd.CategoricalDtype([9, 7, 5])),
        pd.cut(np.array([1, 9, 2, 8]), 2),
    ],
)
def test_labels_come_back_as_given(y):
    model = DecisionTreeClassifier().fit(X, y)
    assert_array_equal(model.classes_, np.unique(y), strict=True)
    assert_array_equal(model.predict(X), np.asarray(y), strict=True)
    assert_array_equal(model.predict(X.repeat(9, axis=0)), np.repeat(np.asarray(y), 9))
    assert model.score(X, y) == 1


@pytest.mark.parametrize("container", [pd.Series, list, pd.Categorical, pl.Series])
def test_zoned_labels_keep_their_zone(container, tmp_path):
    y = pd.date_range("2024-10-27 01:30", periods=4, freq="h", tz="Europe/Paris")  # 02:30 twice
    model = DecisionTreeClassifier().fit(X, container(y))
    save(model, tmp_path / "model")
    for fitted in model, load(tmp_path / "model"):
        assert [label.isoformat() for label in fitted.predict(X)] == [t.isoformat() for t in y]
        assert fitted.score(X, y) == fitted.score(X, y.tz_convert("Asia/Tokyo")) == 1
    with pytest.raises(ValueError, match="y has no time zone"):
        model.score(X, y.tz_localize(None))


@pytest.mark.parametrize("kind", [DecisionTreeClassifier, DecisionTreeRegressor])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y to be passed"),
        ([0, 1, np.nan, 1], "y contains NaN"),
        ([0, 1, None, 1], "y contains NaN"),
        ([0, 1, -np.inf, 1], "infinity"),
        (np.ma.masked_equal([0, 1, 2, 1], 2), "y contains NaN"),
        ([0, 1], "inconsistent numbers of samples: 4 and 2"),
        (np.zeros((4, 0)), "inconsistent numbers of samples"),
        (np.zeros((4, 1, 1)), r"y has shape \(4, 1, 1\)"),
        (1, r"y has shape \(\)"),
        ([[0], [0, 1], [0], [0]], "y is ragged"),
    ],
)
def test_bad_targets_are_refused(kind, y, message):
    with pytest.raises(ValueError, match=message):
        kind().fit(X, y)


def test_targets_must_suit_the_task():
    with pytest.raises(ValueError, match="continuous"):
        DecisionTreeClassifier().fit(X, [0, 0.5, 1, 1])
    with pytest.raises(TypeError, match="mixes labels"):
        DecisionTreeClassifier().fit(X, ["a", 1, "a", 1])
    with pytest.raises(ValueError, match="use a classifier"):
        DecisionTreeRegressor().fit(X, list("abab"))
    with pytest.raises(ValueError, match="y has different values that float64 cannot"):
        DecisionTreeRegressor().fit(X, 2**60 + np.arange(4))
    with pytest.raises(ValueError, match="negative"):
        DecisionTreeRegressor(criterion="poisson").fit(X, [-1, 1, 2, 3])
    with pytest.raises(ValueError, match="Sum of y is not positive"):
        DecisionTreeRegressor(criterion="poisson").fit(X, [0, 0, 0, 3], [1, 1, 1, 0])


@pytest.mark.parametrize(
    "weights",
    [[1, 1, 1, -1], [0] * 4, 0, [1, np.nan, 1, 1], [1, np.inf, 1, 1], [1], np.ones((4, 2)), "abcd"],
)
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="sample_weight"):
        DecisionTreeRegressor().fit(X, X[:, 0], weights)


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "shares"),
    [
        ("balanced", None, [0.5, 0.5]),
        ("balanced", [5, 0, 2, 1], [0.5, 0.5]),
        ("balanced", [1, 1, 1, 0], [1, 0]),
        ({"b": 9}, None, [0.25, 0.75]),
        ([{"a": 2, "b": 1, "absent": 7}], [1, 1, 1, 4], [0.6, 0.4]),
        ({}, 3.0, [0.75, 0.25]),
    ],
)
def test_class_weights_multiply_sample_weights(class_weight, sample_weight, shares):
    model = DecisionTreeClassifier(class_weight=class_weight).fit(FLAT, list("aaab"), sample_weight)
    assert_allclose(model.predict_proba(FLAT[:1]), [shares])


@pytest.mark.parametrize("class_weight", [{"B": 2}, {"a": -1}, {"a": 0, "b": 0}, [{}, {}], "even"])
def test_bad_class_weights_are_refused(class_weight):
    with pytest.raises(ValueError, match="class_weight"):
        DecisionTreeClassifier(class_weight=class_weight).fit(X, list("aaab"))


def test_several_outputs_keep_their_own_labels():
    y = pd.DataFrame({"size": [1, 2, 3, 3], "colour": list("rrgg")})
    model = DecisionTreeClassifier().fit(X, y)
    assert model.n_classes_.tolist() == [3, 2]
    assert model.predict(X).tolist() == y.to_numpy().tolist()
    assert [shares.shape for shares in model.predict_log_proba(X)] == [(4, 3), (4, 2)]
    assert model.score(X, y.assign(colour=list("rrgr"))) == 0.75
    with pytest.raises(ValueError, match=r"y has 1 output\(s\)"):
        model.score(X, y["size"])


def test_an_unseen_label_is_wrong_and_a_change_of_type_is_refused():
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 1])
    assert model.score(X, [0.0, 0.0, 1.0, 7.0], [1, 1, 1, 2]) == 0.6
    with pytest.raises(ValueError, match="y holds text, but held numbers"):
        model.score(X, list("0011"))


@pytest.mark.parametrize("scale", [1, 1e200, 1e-200])
def test_r_squared_has_no_units(scale):
    model = DecisionTreeRegressor(max_depth=1).fit(X, np.array([0, 1, 4, 5]) * scale)
    assert model.score(X, np.array([0, 1, 4, 5]) * scale) == pytest.approx(16 / 17)
    assert model.score(X, np.full(4, scale)) == 0
