"""Files as people save them give the clean file's columns, or a message with the cure."""

import csv
import gzip
import io
import random
import re
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from cartcore.cli.datasets import read_training
from cartcore.cli.dialect import Dialect
from cartcore.cli.matching import conform_columns, load_columns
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
ROUNDS_OF_DAMAGE = 15
ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
FROM_R = """"size" "town" "sold"
"1" 1.5 "Köln" "yes"
"2" NA "Bonn" "no"
"3" 3 NA "no"
"4" 4.25 "Bonn" "yes"
"""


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


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content := io.BytesIO())
    return content.getvalue()


def one_column(*cells, sep=","):
    csv.writer(text := io.StringIO(), delimiter=sep).writerows(
        [("x", "y"), *((cell, "a") for cell in cells)]
    )
    return text.getvalue()


def columns(table, **choices):
    training = read_training(table, **choices)
    return training.sample.X.to_pydict() | {training.target: training.sample.y.to_pylist()}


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
    "decimal commas": GERMAN,
    "decimal commas between tabs": GERMAN.replace(";", "\t"),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "Sales,May,\n,,\n" + CLEAN,
    "export details": "Exported,today\n# by hand\n" + CLEAN,
    "group names": "Home,Home,Sale\n" + CLEAN,
    "separator line": "sep=:\n" + CLEAN.replace(",", ":"),
    "code fence": f"```csv\n{CLEAN}```\n",
    "trailing separators below the header": CLEAN.replace("s\n", "s,\n").replace("o\n", "o,\n"),
    "totals": CLEAN + "8.75,Total,\n,,\n",
    "write.table": FROM_R,
    "write.table with tabs": FROM_R.replace(" ", "\t"),
    "write.table with commas": FROM_R.replace(" ", ","),
    "parquet": COLUMNS,
    "parquet with categories": {k: pa.array(v).dictionary_encode() for k, v in COLUMNS.items()},
    "parquet with row labels": COLUMNS | {"__index_level_0__": [3, 1, 2, 0]},
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_forms_of_one_table(opened, form):
    assert columns(opened(SAME_TABLE[form])) == COLUMNS


PACKED = {
    "table.csv.gz": gzip.compress(CLEAN.encode()),
    "table.zip": zipped(**{"in/": "", "in/t.csv": GERMAN, "__MACOSX/in/._t.csv": "\0"}),
    "table.XLSX": workbook(notes=[["About"], ["this"]], data=[["Sales"], [], *ROWS]),
    "book.zip": zipped(**{"t.xlsx": workbook(data=ROWS)}),
}


@pytest.mark.parametrize("name", PACKED)
def test_packed_files(opened, name):
    assert columns(opened(PACKED[name], name)) == COLUMNS


def test_a_workbook_keeps_its_own_numbers_and_names_its_faults(opened):
    rows = [["x", "day", "y"], [1.234, date(2024, 2, 1), "a"], [2.5, date(2024, 3, 1), "b"]]
    book = workbook(old=ROWS, new=rows)
    with pytest.raises(CommandError, match="'old', 'new' with --sheet"):
        opened(book, "t.xlsx")
    found = columns(opened(book, "t.xlsx", sheet="new", decimal=","))
    assert (found["x"], found["day"]) == ([1.234, 2.5], [date(2024, 2, 1), date(2024, 3, 1)])
    with pytest.raises(CommandError, match="line 4, column 'x': '#DIV/0!'"):
        columns(opened(workbook(new=[*rows, ["#DIV/0!", None, "a"]]), "t.xlsx"))


def test_a_folder_of_parquet_is_read_in_the_order_written(tmp_path):
    for part in range(12):
        (folder := tmp_path / f"y={'ab'[part // 11]}").mkdir(exist_ok=True)
        pyarrow.parquet.write_table(pa.table({"x": [part]}), folder / f"part.{part}.parquet")
    (tmp_path / "_SUCCESS").touch()
    assert columns(Table(tmp_path, Dialect())) == {"x": [*range(12)], "y": [*"a" * 11, "b"]}


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("% soil\n@RELATION soil\n@attribute ph numeric\n", "t.txt", "is ARFF"),
        ("+1 1:0.5 7:2\n-1 2:3\n", "t.txt", "is LIBSVM"),
        ('[\n {"x": 1, "y": 2}\n]', "t.json", "is JSON"),
        ("ARROW1", "t.feather", ".feather file is not read"),
        (CLEAN, "t.xlsx", "as a workbook"),
        (CLEAN, "t.parquet", "is not Parquet"),
        (zipped(a=CLEAN, b=CLEAN), "t.zip", "not a zip of one table"),
    ],
    ids=lambda value: "" if len(value) > 9 else value,
)
def test_other_formats_are_named(opened, content, name, message):
    with pytest.raises(CommandError, match=message):
        opened(content, name)


@pytest.mark.parametrize(
    ("content", "message", "cure"),
    [
        (CLEAN.replace(",", ":"), "--sep", {"sep": ":"}),
        (CLEAN.encode("cp1252"), "--encoding", {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
        (CLEAN.encode("gb18030"), "--encoding.*gb18030", {"encoding": "gb18030"}),
        (CLEAN.replace("\n,", "\n-,"), "line 3.*--na='-'", {"na": ("-",)}),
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


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["$12", "-$1,200.50", "0"], [12, -1200.5, 0]),
        (["12%", "7.5%"], [12, 7.5]),
        (["3.5 kg", "4kg"], [3.5, 4]),
        (["(3.50)", "4-", "\u22125", "\uff11\uff12"], [-3.5, -4, -5, 12]),
        (["1 200", "1\u00a0234,5"], [1200, 1234.5]),
        (["1.234,5", "2.000"], [1234.5, 2000]),
        (["1,234,567", "12,34,567"], [1234567, 1234567]),
        (["0,125", "1,030"], [0.125, 1.03]),
    ],
)
@pytest.mark.parametrize("sep", ",;")
def test_numbers_as_people_write_them(opened, cells, values, sep):
    assert columns(opened(one_column(*cells, sep=sep)))["x"] == values
    assert columns(opened(one_column(*cells, sep=sep)), categorical=["x"])["x"] == cells


@pytest.mark.parametrize("stray", ["300 g", "300", "10\u00b2 kg", "1,5 kg"])
def test_a_column_has_one_unit_and_one_decimal_mark(opened, stray):
    with pytest.raises(CommandError, match=f"line 4.*'{stray}' is not a number in kg"):
        columns(opened(one_column("1.5 kg", "2.5 kg", stray)))


@pytest.mark.parametrize(("cell", "sep"), [("1.030", ";"), ("1,030", ";"), ("1,030", ",")])
def test_a_mark_that_may_be_either_is_not_guessed(opened, cell, sep):
    content, mark = one_column("7", cell, sep=sep), cell[1]
    with pytest.raises(CommandError, match=rf"line 3.*'{cell}' may be .*--decimal \. or --decimal"):
        columns(opened(content))
    assert columns(opened(content, decimal=mark))["x"] == [7, 1.03]
    assert columns(opened(content, decimal=".,".replace(mark, "")))["x"] == [7, 1030]


def test_one_column_shows_the_decimal_mark_of_another(opened):
    content = "x;z;y\n1.030;2,5;a\n7;1;b\n"
    assert columns(opened(content))["x"] == [1030, 7]
    with pytest.raises(CommandError, match="may be"):
        columns(opened(content), ignore=["z"])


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
        ("town,y\nBonn,1\nKiel,2\nTotal,4\n", "line 4 reads 'Total'"),
        ("x,z,y\n1,2,a\n\n3,b\n", "line 4 has 2 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', "line 3: a quote is not closed"),
        (b"x,y\n" + b"1,a\n" * 9000 + b"2,\xe9\n", "--encoding"),
        (b"x,z,y\n" + b"1,a,a\n" * 9000 + b"2,\xe9,a\n", "--encoding"),
        (b"x,z,y\n" + b"1,a,a\n" * 9000 + b"2,\xe9\n", "--encoding"),
        ("Peru,10,20\nChad,3,4\n", "--header or --no-header"),
        ("2019,2020\n3,4\n", "--header or --no-header"),
        ("400,410\n.1,.2\n.3,.4\n.5,.6\n", "--header or --no-header"),
        ("x,,y\n1,2,a\n3,4,b\n", "column 2 has values but no name"),
        ("x,y\n1,a\n2,b\nx,y\n3,a\n", "line 4.*repeats the header"),
        ("x,x,y\n1,2,a\n", "repeats 'x'"),
        ("x,y\n1,2\n2,inf\n", "line 3, column 'y': a target cannot be infinite"),
        ("x,y\nkg,m\n1,2\n2,3\n", "line 2.*units"),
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


@pytest.mark.parametrize(
    ("content", "names", "rows"),
    [
        ("5.1,3.5,setosa\n4.9,3,setosa\n", "x0 x1 x2", 2),
        ("clay,dry\nsand,wet\nclay,wet\nsand,dry\n", "x0 x1", 4),
        ("1,a,\n2,a,\n", "x0 x1", 2),
        ("Title,,\nx,y,z\n1,2,3\n4,5,6\n7,,\n", "x y z", 2),
        ("My data\n1,2,3\n4,5,6\n", "x0 x1 x2", 2),
        ("inf,2,3\n4,5,6\n", "x0 x1 x2", 2),
        ("1,,3\n4,5,6\n", "x0 x1 x2", 2),
        ("# made by numpy\n1 2\n3 4\n", "x0 x1", 2),
        ("soil,air\nclay,dry\nclay,dry\n", "soil air", 2),
        ("smoker,age,y\nsmoker,30,a\nnever,40,a\n", "smoker age y", 2),
        (",0,1\n0,0.5,2\n1,0.25,3\n", "0 1", 2),
        ("0,1,2,y\n5,6,7,1\n5,6,8,2\n", "0 1 2 y", 2),
        ("a b\n1 2\n3 4\n", "a b", 2),
    ],
)
def test_the_first_row_is_judged_by_those_below(opened, content, names, rows):
    found = columns(opened(content))
    assert (list(found), len(found[names.split()[0]])) == (names.split(), rows)


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d %H:%M", "%Y/%m/%d", "%d %b %Y", "%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%y"),
        *("%B %d, %Y", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_dates_that_can_mean_one_thing(opened, form):
    hour = 15 if ":" in form else 0
    days = [datetime(2024, 2, 1, hour)] * 30 + [datetime(2024, 2, 28, hour)]
    assert columns(opened(one_column(*(f"{day:{form}}" for day in days))))["x"] == days


def test_dates_that_need_a_format_or_mending(opened):
    local = one_column("01/02/2024", "01/03/2024")
    with pytest.raises(CommandError, match=r"line 2.*'01/02/2024'.*--date-format '%d/%m/%Y'"):
        columns(opened(local))
    assert columns(opened(local, date_format="%d/%m/%Y"))["x"][0] == datetime(2024, 2, 1)
    swapped = opened(one_column("2024-01-02"), date_format="%Y-%d-%m")
    assert columns(swapped)["x"] == [datetime(2024, 2, 1)]
    with pytest.raises(CommandError, match=r"line 3.*'2024-02-30'"):
        columns(opened(one_column("2024-02-01", "2024-02-30")))
    with pytest.raises(CommandError, match=r"line 3.*'02/28/2024'"):
        columns(opened(one_column("28/02/2024", "02/28/2024")))


def test_an_offset_is_kept_whoever_parses_it(opened):
    for cell in "2024-02-01T10:00+01:00", " 2024-02-01 10:00+0100 ":
        assert columns(opened(one_column(cell)))["x"] == [datetime(2024, 2, 1, 9, tzinfo=UTC)]


def test_parquet_types(opened):
    table = {"price": [Decimal("1.10"), None], "new": [True, False], "y": [1.5, 2.5]}
    assert columns(opened(table)) == table | {"price": [1.1, None]}
    assert columns(opened(table, decimal=","))["price"] == [1.1, None]


def test_words_for_missing_in_parquet_are_only_those_stated(opened):
    codes = pa.array(["NA", "-"]).dictionary_encode()
    table = {"x": [-999, 1], "text": ["NA", "-"], "codes": codes, "y": ["NA", "null"]}
    expected = table | {"x": [None, 1], "text": ["NA", None], "codes": ["NA", None]}
    assert columns(opened(table, na=("-999", "-"))) == expected


def test_a_code_for_missing_matches_in_any_spelling(opened):
    found = columns(opened("x,y\n-999.0,1.5\n2,2.5\n3,-999.00\n", na=("-999",)))
    assert found == {"x": [None, 2], "y": [1.5, 2.5]}


def test_a_class_named_na(opened, capsys):
    regions = "x,y\n1,EU\n2,NA\n3,APAC\n"
    assert columns(opened(regions))["y"] == ["EU", "NA", "APAC"]
    assert columns(opened(regions, na=("NA",)))["y"] == ["EU", "APAC"]
    answers = "x,y\n1,YES\n2,NA\n3,NO\n"
    assert columns(opened(answers))["y"] == ["YES", "NO"]
    assert "--not-na 'NA'" in capsys.readouterr().err
    assert columns(opened(answers, not_na=("NA",)))["y"] == ["YES", "NA", "NO"]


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


def test_a_row_longer_than_a_block(opened):
    content = f"x,text,y\n1,{'z' * 2_500_000},a\n2,,b\n"
    assert columns(opened(content), ignore=["text"]) == {"x": [1, 2], "y": ["a", "b"]}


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


def test_what_is_left_out_is_reported(opened, capsys):
    rows = "".join(f"id{n},,{n},{'ab'[n % 2]}\n" for n in range(30))
    training = read_training(opened(f"name,blank,x,y\n{rows}last,,3,NA\n"))
    assert (training.sample.X.column_names, len(training.sample.y)) == (["x"], 30)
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


def test_numbers_outnumbered_by_a_word_for_missing_do_not_become_levels(opened):
    cells = ["unknown"] * 20 + ["1.5", "2", "7", "9"]
    with pytest.raises(CommandError, match=r"line 2, column 'x'.*--na='unknown'"):
        columns(opened("x,y\n" + "".join(f"{cell},a\n" for cell in cells)))


def test_a_number_in_another_notation_is_not_offered_as_missing(opened):
    with pytest.raises(CommandError, match="mend it, or pass --decimal;"):
        columns(opened(GERMAN, decimal="."))


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        patch = rng.choice([b"", *(bytes([c]) for c in b'",;\t \n\r\0\xff.-9#('), rng.randbytes(2)])
        content[at : at + rng.choice([0, 0, 1, 1, 7, len(content)])] = patch
    return bytes(content)


def test_a_damaged_file_gives_a_table_or_a_message_that_names_it(opened):
    pyarrow.parquet.write_table(pa.table(COLUMNS), parquet := io.BytesIO())
    texts = [CLEAN, GERMAN, FROM_R, "T\n" + one_column("1 Feb 2024", "2 Feb 2024"), "1 2\n3 4\n"]
    files = [("t.csv", text.encode()) for text in (*texts, one_column("$1,200", "($3.5)"))]
    files += [*PACKED.items(), ("t.parquet", parquet.getvalue())]
    rng, messages = random.Random(0), []
    for name, content in files * ROUNDS_OF_DAMAGE:
        try:
            training = read_training(opened(damaged(content, rng), name))
        except CommandError as error:
            messages.append((name, str(error)))
        else:
            assert 0 < len(training.sample.y) == len(training.sample.X)
    assert all(name in message for name, message in messages)
    assert 0.1 < len(messages) / (len(files) * ROUNDS_OF_DAMAGE) < 0.9


def test_any_table_comes_back_from_any_layout(opened):
    rng = random.Random(0)
    words = ["a b", "c,d", "e;f", 'say "g"', "h\ni", "j|k", "#l", "Ü", "m\tn", '5" nail']
    for _ in range(ROUNDS_OF_DAMAGE * 3):
        sep, size = rng.choice(",;\t|"), rng.randint(3, 12)
        table = {
            "x": [rng.randrange(-4000, 4000) / 4 + 0.25 * (i == 0) for i in range(size)],
            "word": rng.choices(words, k=size),
            "y": rng.choices(["yes", "no"], k=size),
        }
        mark = rng.choice(".,")
        rows = [
            (str(x).replace(".", mark), *rest) for x, *rest in zip(*table.values(), strict=True)
        ]
        text = io.StringIO()
        quoting, end = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]), rng.choice(["\n", "\r\n"])
        titles = rng.choice([[], [["Report of May"], []], [["Report", "", ""]]])
        writer = csv.writer(text, delimiter=sep, quoting=quoting, lineterminator=end)
        writer.writerows([*titles, list(table), *rows])
        assert columns(opened(text.getvalue())) == table, text.getvalue()
