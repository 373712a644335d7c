"""Two-digit years land in the century that the column's other years show, or the command asks."""

from datetime import datetime

import pytest
from commands import fitted
from table_files import columns, one_column

import cartcore
from cartcore.cli import cells
from cartcore.cli.messages import CommandError
from cartcore.export.files import reading_of


@pytest.fixture(autouse=True)
def _in_2027(monkeypatch):
    class Clock(datetime):
        @classmethod
        def now(cls):
            return cls(2027, 6, 1)

    monkeypatch.setattr(cells, "datetime", Clock)


def short(years):
    return one_column(*(f"15-Mar-{year % 100:02}" for year in years))


@pytest.mark.parametrize(
    "years",
    [
        *([1939, 1985], [1939, 1962, 1985, 2005], range(1930, 2006), range(1945, 2027)),
        *(range(1995, 2032), [2028, 2031], [*range(1995, 2027), 2040, 2045, 2050]),
        [*range(1995, 2026, 5), 2040, 2045, 2050],
    ],
)
def test_years_that_show_their_century(opened, years):
    assert [day.year for day in columns(opened(short(years)))["x"]] == list(years)


@pytest.mark.parametrize(
    "years",
    [
        *(range(1940, 1961), range(2020, 2056), range(1925, 2025), [1939, 1985, 2005]),
        *([1995, 2000, 2005, 2010, 2040, 2050], [*range(1995, 2027), 2060, 2065]),
    ],
)
def test_years_that_may_be_in_either(opened, years):
    with pytest.raises(CommandError, match=r"either century.*'%d-%b-%y from 1928'"):
        columns(opened(short(years)))
    table = opened(short(years), date_format=f"%d-%b-%y from {years[0]}")
    assert [day.year for day in columns(table)["x"]] == list(years)


def test_new_rows_keep_the_century_of_training(run):
    predict = fitted(run, "born,y\n15-Mar-70,old\n15-Mar-99,young\n")
    for flags in (), ("--date-format", "%d-%b-%y"):
        assert predict("born\n15-Mar-45\n15-Mar-04\n1945-06-01\n", *flags) == "old young old"


@pytest.mark.parametrize(
    ("first", "last", "new", "answer"),
    [("70", "10", "39", "early"), ("70", "99", "33", "early"), ("98", "25", "30", "late")],
)
def test_the_century_of_past_dates_ends_near_today(run, first, last, new, answer):
    predict = fitted(run, f"day,y\n15-Mar-{first},early\n15-Mar-{last},late\n")
    assert predict(f"day\n15-Mar-{new}\n15-Mar-28\n") == f"{answer} late"


def test_a_model_that_recalls_no_century_reads_years_as_it_was_fitted(run):
    predict = fitted(run, "due,y\n15-Mar-24,soon\n15-Mar-30,late\n")
    model = cartcore.load("model")
    reading_of(model)["formats"]["due"] = "%d-%b-%y"
    cartcore.save(model, "model")
    assert predict("due\n15-Mar-55\n15-Mar-70\n") == "late soon"
