"""Parquet stores pandas' periods as counts. The command reads them as their start times."""

from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest
from commands import fitted, in_a_new_process
from table_files import columns

import cartcore
from cartcore.cli.dialect import Dialect
from cartcore.cli.tables import Table

MONTHS = pd.DataFrame({"x": pd.PeriodIndex(["2020-01", "2021-12"], freq="M"), "y": ["old", "new"]})
DAYS = pd.DataFrame({"x": pd.PeriodIndex(["2020-01-01", "2021-12-01"], freq="D")})


def test_a_model_of_periods_reads_them_in_any_unit():
    cartcore.save(cartcore.DecisionTreeClassifier().fit(MONTHS[["x"]], MONTHS["y"]), "model")
    DAYS.to_parquet("t.parquet")
    # There pandas has not yet told Arrow of its types.
    answers = in_a_new_process("predict", "model", "t.parquet").stdout
    assert answers.split() == ["prediction", "old", "new"]


def test_the_parts_of_a_folder_may_differ_in_unit():
    Path("t").mkdir()
    MONTHS.to_parquet("t/0.parquet")
    DAYS.shift().assign(y="p").to_parquet("t/1.parquet")
    first, last = datetime(2020, 1, 1), datetime(2021, 12, 1)
    assert columns(Table(Path("t"), Dialect()))["x"] == [first, last, None, first]


@pytest.mark.parametrize("flags", [(), ("--categorical", "x")])
def test_a_model_of_the_counts_refuses_periods(run, flags):
    predict = fitted(run, "x,y\n600,old\n623,new\n", *flags)
    MONTHS.to_parquet("t.parquet")
    assert "'x' holds dates or periods" in predict(Path("t.parquet"), status=1)


def test_a_model_of_periods_as_labels_takes_them_as_text(run):
    model = cartcore.DecisionTreeClassifier(categorical_features=["x"])
    cartcore.save(model.fit(MONTHS[["x"]], MONTHS["y"]), "model")
    MONTHS.to_parquet("t.parquet")
    assert "labels of training" in run("predict", "model", "t.parquet", status=1).err
    MONTHS.astype(str).to_parquet("t.parquet")
    assert run("predict", "model", "t.parquet").out.split()[1:] == ["old", "new"]
