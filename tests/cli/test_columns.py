"""Which columns and rows are learnt from, for which task, and how new rows are matched to them."""

import pandas as pd
import pytest
from table_files import COLUMNS, columns

from cartcore.cli.datasets import read_training
from cartcore.cli.dialect import Dialect
from cartcore.cli.matching import conform_columns, load_columns
from cartcore.cli.tables import Table
from cartcore.tree.schema import Column, Schema


def conformed(table, *trained):
    return conform_columns(table, load_columns(table, Schema(trained))).to_pydict()


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("Id", range(1, 7), False),
        ("PassengerId", [9, 4, 70, 2, 5, 11], False),
        ("Unnamed: 0", [0, 1, 2, 0, 1, 2], False),
        ("No.", range(1, 7), False),
        ("store_id", [1, 2, 1, 2, 3, 3], True),
        ("paid", [9, 4, 70, 2, 5, 11], True),
        ("week", range(1, 7), True),
    ],
)
def test_identifiers_are_not_learnt(opened, capsys, name, values, kept):
    content = f"{name},z,y\n" + "".join(f"{value},1,a\n" for value in values)
    assert (name in columns(opened(content))) == kept
    assert (repr(name) in capsys.readouterr().err) == (not kept or name == "week")
    assert columns(opened(content), feature=[name])[name] == list(values)


def test_the_index_of_a_parquet_file_is_neither_feature_nor_target(tmp_path):
    pd.DataFrame(COLUMNS, pd.Index([7, 3, 3, 1], name="key")).to_parquet(tmp_path / "t.parquet")
    assert columns(Table(tmp_path / "t.parquet", Dialect())) == COLUMNS


@pytest.mark.parametrize(
    ("cells", "task", "values"),
    [
        ("0 1 1 0", "classification", [0, 1, 1, 0]),
        ("1.0 2 2.0 1", "classification", [1, 2, 2, 1]),
        ("07 10 07 10", "classification", ["07", "10", "07", "10"]),
        ("620 628 640 630", "regression", [620, 628, 640, 630]),
        ("0.5 1 1 0.5", "regression", [0.5, 1, 1, 0.5]),
        ("None a None a", "classification", ["None", "a", "None", "a"]),
    ],
)
def test_the_task_follows_the_target(opened, capsys, cells, task, values):
    training = read_training(opened("x,y\n" + "".join(f"1,{cell}\n" for cell in cells.split())))
    assert (training.task, training.sample.y.to_pylist()) == (task, values)
    assert f"{task} of 'y'" in capsys.readouterr().err


def test_a_class_named_na(opened, capsys):
    regions = "x,y\n1,EU\n2,NA\n3,APAC\n"
    assert columns(opened(regions))["y"] == ["EU", "NA", "APAC"]
    assert columns(opened(regions, na=("NA",)))["y"] == ["EU", "APAC"]
    answers = "x,y\n1,YES\n2,NA\n3,NO\n"
    assert columns(opened(answers))["y"] == ["YES", "NO"]
    assert "--not-na 'NA'" in capsys.readouterr().err
    assert columns(opened(answers, not_na=("NA",)))["y"] == ["YES", "NA", "NO"]


def test_what_is_left_out_is_reported(opened, capsys):
    rows = "".join(f"id{n},,{n},{'ab'[n % 2]}\n" for n in range(30))
    training = read_training(opened(f"name,blank,x,y\n{rows}last,,3,NA\n"))
    assert (training.sample.X.column_names, len(training.sample.y)) == (["x"], 30)
    said = capsys.readouterr().err
    assert all(f"left out {what}" in said for what in ("'name'", "'blank'", "1 row with no 'y'"))


def test_serial_dates_are_reported(opened, capsys):
    assert columns(opened("date,y\n45360,a\n,a\n45424,b\n"))["date"] == [45360, None, 45424]
    assert "serial dates" in capsys.readouterr().err


def test_levels_spelled_two_ways_are_reported(opened, capsys):
    assert columns(opened("x,y\nBonn,a\nbonn,b\n"))["x"] == ["Bonn", "bonn"]
    assert "line 3, column 'x' holds 'bonn'" in capsys.readouterr().err


def test_new_rows_are_matched_by_name(opened):
    table = opened("Other,TOWN ,Floor Area\nx,Bonn,3\n")
    trained = Column("floor_area"), Column("town", "category", ("Bonn",))
    assert conformed(table, *trained) == {"floor_area": [3], "town": ["Bonn"]}


@pytest.mark.parametrize(
    ("trained", "cells", "values"),
    [
        (Column("x", "category", ("007", "A1")), "007 7 a1", ["007", "007", "A1"]),
        (Column("x", "category", ("007", "07")), "07 7", ["07", "7"]),
        (Column("x", "category", ("520",)), "520.0", ["520"]),
        (Column("x", "category", ("09:30:00",)), "09:30 9:30", ["09:30:00"] * 2),
        (Column("x", "category", (2**60, 2**60 + 1)), str(2**60 + 1), [2**60 + 1]),
        (Column("x", "category", ("EU", "NA")), "NA n/a", ["NA", None]),
        (Column("x", "category", (" a", "o\u0308")), "a ö", [" a", "o\u0308"]),
        (Column("x", "category", (1, 2)), "2.0 1", [2, 1]),
        (Column("x", "category", (False, True)), "TRUE false", [True, False]),
        (Column("x", "boolean"), "True NA 0", [True, None, False]),
        (Column("x"), "NA NA", [None, None]),
    ],
)
def test_new_rows_take_the_trained_kind(opened, trained, cells, values):
    assert conformed(opened("\n".join(["x", *cells.split()]), header=True, sep=","), trained) == {
        "x": values
    }
