"""Files as people save them give the clean file's columns, or a message with the cure."""

import gzip
import re
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet
import pytest

from cartcore.cli.datasets import conform_columns, load_columns, read_training
from cartcore.cli.dialect import MISSING, Dialect
from cartcore.cli.messages import CommandError
from cartcore.cli.tables import Table
from cartcore.tree.schema import Column, Schema

CLEAN = "size,town,sold\n1.5,Köln,yes\n,Bonn,no\n3,,no\n4.25,Bonn,yes\n"
COLUMNS = {
    "size": [1.5, None, 3, 4.25],
    "town": ["Köln", "Bonn", None, "Bonn"],
    "sold": ["yes", "no", "no", "yes"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def opened(tmp_path):
    def open_table(content, name="table.csv", **dialect):
        path = tmp_path / name
        if isinstance(content, dict):
            path = path.with_suffix(".parquet")
            pyarrow.parquet.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(path, Dialect(**dialect))

    return open_table


def columns(table, **choices):
    training = read_training(table, **choices)
    return training.X.to_pydict() | {training.target: training.y.to_pylist()}


def conformed(table, *trained):
    return conform_columns(table, load_columns(table, Schema(trained))).to_pydict()


SAME_TABLE = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank lines": "\n\n" + CLEAN.replace("no\n", "no\n\n  \n") + "\n\n",
    "rows of separators": ",,\n" + CLEAN.replace("no\n", "no\n,,\n"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces around quotes": re.sub(r"([^,\n]+)", r' "\1" ', CLEAN),
    "spaces around cells": CLEAN.replace(",", " , "),
    "quotes": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.splitlines()),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "words for missing": CLEAN.replace("\n,", "\nn/a,").replace(",,", ", NA ,"),
    "separate accents": CLEAN.replace("ö", "o\u0308"),
    "row labels": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
    "parquet": COLUMNS,
    "parquet with categories": {k: pa.array(v).dictionary_encode() for k, v in COLUMNS.items()},
    "parquet with row labels": COLUMNS | {"__index_level_0__": [3, 1, 2, 0]},
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_forms_of_one_table(opened, form):
    assert columns(opened(SAME_TABLE[form])) == COLUMNS


def test_compressed_file(opened):
    assert columns(opened(gzip.compress(CLEAN.encode()), "table.csv.gz")) == COLUMNS


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (GERMAN, "line 2, column 'size': '1,5'.*--decimal", {"decimal": ","}),
        ("Sales\n\n" + CLEAN, "--skip", {"skip": 1}),
        ("Sales,May,\n,,\n" + CLEAN, "column 3 has values but no name.*--skip", {"skip": 2}),
        ("Exported,today\n" + CLEAN, "line 2 has 3 cells.*--skip", {"skip": 1}),
        ("Home,Home,Sale\n" + CLEAN, "repeats 'Home'.*--skip", {"skip": 1}),
        (CLEAN.replace(",", ":"), "--sep", {"sep": ":"}),
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.replace("\n,", "\n-,"), "line 3.*--na '-'", {"missing": MISSING | {"-"}}),
    ],
)
def test_the_message_names_the_flag_that_cures(opened, content, message, cure):
    with pytest.raises(CommandError, match=message):
        columns(opened(content))
    assert columns(opened(content, **cure)) == COLUMNS


@pytest.mark.parametrize("stray", ["12x", "1O", "#DIV/0!", "<5", "1.2.3", "2020-01-01"])
def test_one_stray_cell_is_named_however_deep_it_lies(opened, stray):
    above = 'x,note,y\n1,"two\nlines",a\n\n2,,\n' + "3,,b\n" * 30_000
    with pytest.raises(CommandError, match=f"line 30006, column 'x': '{stray}' is not a number"):
        columns(opened(f"{above}{stray},,a\n"))


def test_stray_cells_in_a_target_and_in_parquet(opened):
    with pytest.raises(CommandError, match="line 3, column 'y': 'oops'"):
        columns(opened("x,y\n1,2.5\n2,oops\n3,4\n"))
    with pytest.raises(CommandError, match="row 2, column 'x': 'oops'"):
        columns(opened({"x": ["1", "oops", "3"], "y": [1, 2, 3]}))


@pytest.mark.parametrize("cell", ["$12", "12%", "1 200", "(3.50)", "3.5 kg", "4-", "１２"])  # noqa: RUF001
def test_dressed_numbers_are_not_taken_for_labels(opened, cell):
    content = f"x,y\n{cell},a\n{cell},b\n"
    with pytest.raises(CommandError, match=r"is not a number.*--categorical 'x'"):
        columns(opened(content))
    assert columns(opened(content), categorical=["x"])["x"] == [cell, cell]


def test_a_typeset_minus(opened):
    assert columns(opened("x,y\n\u22124,a\n2,b\n"))["x"] == [-4, 2]


def test_thousands(opened):
    content = "x;y\n1.234,5;a\n2.000;b\n"
    with pytest.raises(CommandError, match="--thousands"):
        columns(opened(content, decimal=","))
    assert columns(opened(content, decimal=",", thousands="."))["x"] == [1234.5, 2000]


def test_numbers_keep_every_bit(opened):
    numbers = [0.1, 0.1 + 2**-56, 5e-324, -1.7976931348623157e308]
    for padding in ("", "\u00a0"):
        content = "x,y\n" + "".join(f"{x!r}{padding},{x!r}\n" for x in numbers)
        assert columns(opened(content)) == {"x": numbers, "y": numbers}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y", "no rows"),
        ("town,y\nBonn,1\nKiel,2\nTotal,3\n", "line 4 reads 'Total'"),
        ("x,z,y\n1,2,a\n\n3,b\n", "line 4 has 2 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3: a quote is not closed"),
        (b"x,y\n" + b"1,a\n" * 9000 + b"2,\xe9\n", "--encoding"),
        (b"x,z,y\n" + b"1,a,a\n" * 9000 + b"2,\xe9,a\n", "--encoding"),
        (b"x,z,y\n" + b"1,a,a\n" * 9000 + b"2,\xe9\n", "--encoding"),
        ("5.1,3.5,setosa\n4.9,3,setosa\n", "--header or --no-header"),
        ("0,1,2\n5,6,7\n", "--header or --no-header"),
        ({"x": [[1], [2]], "y": [1, 2]}, "--ignore 'x'"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_broken_files(opened, content, message):
    with pytest.raises(CommandError, match=message):
        columns(opened(content))


@pytest.mark.parametrize(
    "content", ["1\t2.5\n-3\t4\n", "1 2.5\n-3 4", "   1 \t2.5 \r\n\r\n  -3   4\r\n", "1,2.5\n-3,4"]
)
def test_numbers_without_a_header(opened, content):
    assert columns(opened(content, "table.txt")) == {"x0": [1, -3], "x1": [2.5, 4]}


def test_dates(opened):
    iso = columns(opened("day,y\n2024-02-01,a\n2024-03-01,b\n"))
    assert iso["day"] == [date(2024, 2, 1), date(2024, 3, 1)]
    local = "day,y\n01/02/2024,a\n01/03/2024,b\n"
    with pytest.raises(CommandError, match=r"line 2.*'01/02/2024'.*--date-format"):
        columns(opened(local))
    stated = columns(opened(local, date_format="%d/%m/%Y"))
    assert stated["day"] == [datetime(2024, 2, 1), datetime(2024, 3, 1)]
    with pytest.raises(CommandError, match=r"line 3.*'2024-02-30'"):
        columns(opened("day,y\n2024-02-01,a\n2024-02-30,b\n"))


def test_parquet_types(opened):
    table = {"price": [Decimal("1.10"), None], "new": [True, False], "y": [1.5, 2.5]}
    assert columns(opened(table)) == table | {"price": [1.1, None]}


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
    assert (training.task, training.y.to_pylist()) == (task, values)
    assert f"{task} of 'y'" in capsys.readouterr().err


def test_what_is_left_out_is_reported(opened, capsys):
    rows = "".join(f"id{n},,{n},{'ab'[n % 2]}\n" for n in range(30))
    training = read_training(opened(f"name,blank,x,y\n{rows}last,,3,NA\n"))
    assert (training.X.column_names, len(training.y)) == (["x"], 30)
    said = capsys.readouterr().err
    assert all(f"left out {what}" in said for what in ("'name'", "'blank'", "1 row with no 'y'"))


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
        (Column("x", "category", ("007", "A1")), "007 7", ["007", "7"]),
        (Column("x", "category", ("EU", "NA")), "NA n/a", ["NA", None]),
        (Column("x", "category", (" a", "o\u0308")), "a ö", [" a", "o\u0308"]),
        (Column("x", "category", (1, 2)), "2.0 1", [2, 1]),
        (Column("x", "category", (False, True)), "TRUE false", [True, False]),
        (Column("x", "boolean"), "True NA 0", [True, None, False]),
        (Column("x"), "NA NA", [None, None]),
    ],
)
def test_new_rows_take_the_trained_kind(opened, trained, cells, values):
    assert conformed(opened("\n".join(["x", *cells.split()])), trained) == {"x": values}


def test_numbers_outnumbered_by_a_word_for_missing_do_not_become_levels(opened):
    cells = ["unknown"] * 20 + ["1.5", "2", "7", "9"]
    with pytest.raises(CommandError, match=r"line 2, column 'x'.*--na 'unknown'"):
        columns(opened("x,y\n" + "".join(f"{cell},a\n" for cell in cells)))


def test_a_number_in_another_notation_is_not_offered_as_missing(opened):
    with pytest.raises(CommandError, match="mend it, or pass --decimal"):
        columns(opened(GERMAN))
