"""Periods, and numbers that arrive as text."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from cartcore import DecisionTreeClassifier, DecisionTreeRegressor, export_text

pytestmark = pytest.mark.filterwarnings("error")

MONTHS = pd.DataFrame({"month": pd.PeriodIndex(["2024-01", None, "2024-03", "2024-05"], freq="M")})
AMOUNTS = [f"{7.25 * step:.2f}" for step in range(200)]
Y = np.arange(200) % 2


@pytest.mark.parametrize("X", [MONTHS, MONTHS.astype(object)])
def test_a_period_is_the_date_of_its_start(X):
    starts = MONTHS.assign(month=MONTHS["month"].dt.start_time)
    model = DecisionTreeRegressor().fit(X, range(4))
    assert export_text(model) == export_text(DecisionTreeRegressor().fit(starts, range(4)))
    for rows in X, starts, MONTHS.astype("category"):
        assert_array_equal(model.predict(rows), range(4))
    assert_array_equal(model.predict(X[1:2]), [1])


@pytest.mark.parametrize("X", [MONTHS, MONTHS.astype("category")])
def test_periods_are_the_same_levels_in_either_type(X):
    model = DecisionTreeRegressor(categorical_features=["month"]).fit(X, range(4))
    for rows in MONTHS, MONTHS.astype("category"):
        assert_array_equal(model.predict(rows), range(4))


@pytest.mark.parametrize("declared", [None, ["month"]])
def test_periods_in_arrow_are_those_of_pandas(declared):
    model = DecisionTreeRegressor(categorical_features=declared).fit(MONTHS, range(4))
    table = pa.table(MONTHS)
    for rows in table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype):
        assert_array_equal(model.predict(rows), range(4))


@pytest.mark.parametrize("declared", [None, ["month"]])
def test_a_model_of_the_counts_that_arrow_stores_refuses_periods(declared):
    model = DecisionTreeRegressor(categorical_features=declared)
    model.fit(pa.table({"month": [648, 650, 652]}), range(3))
    with pytest.raises(ValueError, match=r"'month'.*held numbers"):
        model.predict(pa.table(MONTHS))


def test_periods_as_labels_stay_periods():
    y = MONTHS["month"].dropna()
    model = DecisionTreeClassifier().fit([[0], [1], [2]], y)
    assert model.predict([[0], [1], [2]]).tolist() == y.tolist()
    assert model.score([[0], [1], [2]], y) == 1


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("cell", [" ", "", "n/a"])
def test_numbers_that_one_cell_turned_into_text_are_named(table, cell):
    X = table({"charges": [cell, *AMOUNTS[1:]]})
    with pytest.warns(UserWarning, match=f"'charges'.* 199 .*beside {cell!r}.*to_numeric"):
        DecisionTreeClassifier().fit(X, Y)
    DecisionTreeClassifier(categorical_features=["charges"]).fit(X, Y)


@pytest.mark.parametrize("cells", [AMOUNTS, range(200), ["?", *range(1001, 1200)]])
@pytest.mark.parametrize("dtype", [object, str])
def test_numbers_as_text_in_an_array_are_named(cells, dtype):
    with pytest.warns(UserWarning, match="Column 0 of X holds .* numbers as text"):
        DecisionTreeClassifier().fit(np.array([[str(cell)] for cell in cells], dtype), Y)


@pytest.mark.parametrize(
    "cells",
    [
        *([form.format(37.25 * n) for n in range(200)] for form in ("{:,.2f}", "${}", "{}%")),
        [amount.replace(".", ",") for amount in AMOUNTS],
        [" ", "05", *AMOUNTS[2:]],
        ["05", *map(str, range(1, 200))],
    ],
)
def test_amounts_as_people_write_them_are_named(cells):
    with pytest.warns(UserWarning, match="'charges'.* numbers as text"):
        DecisionTreeClassifier().fit(pd.DataFrame({"charges": cells}), Y)


def test_a_blank_among_boxed_numbers_is_named():
    with pytest.raises(TypeError, match=r"Column 0 of X mixes.*' '"):
        DecisionTreeClassifier().fit(np.array([[1.5], [" "]], object), [0, 1])


@pytest.mark.parametrize(
    "codes",
    [
        [str(10_000 + 37 * step) for step in range(200)],
        [" ", *(f"{370 * step:05}" for step in range(199))],
        [f"{step}{'A' * (step % 3)}" for step in range(200)],
        AMOUNTS[:20] * 10,
    ],
)
def test_codes_are_categories_without_a_warning(codes):
    model = DecisionTreeClassifier().fit(pd.DataFrame({"code": codes}), Y)
    assert model.schema_.columns[0].kind == "category"
