"""Files as people save them give the clean file's columns, or a message with the cure."""

import csv
import io
import random
import re
from datetime import date

import pyarrow as pa
import pyarrow.parquet
import pytest
from table_files import (
    CLEAN,
    COLUMNS,
    FROM_R,
    GERMAN,
    PACKED,
    ROWS,
    columns,
    workbook,
    zipped,
)

from cartcore.cli.dialect import Dialect
from cartcore.cli.messages import CommandError
from cartcore.cli.tables import Table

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


@pytest.mark.parametrize("name", PACKED)
def test_packed_files(opened, name):
    assert columns(opened(PACKED[name], name)) == COLUMNS


def test_a_workbook_keeps_its_own_numbers_and_names_its_faults(opened):
    rows = [["x", "day", "y"], [1.234, date(2024, 2, 1), "a"], [2.5, date(2024, 3, 1), "b"]]
    book = workbook(old=ROWS, new=rows)
    with pytest.raises(CommandError, match="'old', 'new' with --sheet"):
        opened(book, "t.xlsx")
    with pytest.raises(CommandError, match="no sheet 'next'; choose among 'old', 'new'"):
        opened(book, "t.xlsx", sheet="next")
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
        (zipped(a=CLEAN, b=CLEAN), "t.zip", "holds 'a', 'b'; unpack one"),
        (CLEAN, "t.zip", "is not a zip"),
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
        ("x,x,y\n1,2,a\n", "repeats 'x'; rename"),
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


def test_a_row_longer_than_a_block(opened):
    content = f"x,text,y\n1,{'z' * 2_500_000},a\n2,,b\n"
    assert columns(opened(content), ignore=["text"]) == {"x": [1, 2], "y": ["a", "b"]}


def test_any_table_comes_back_from_any_layout(opened):
    rng = random.Random(0)
    words = ["a b", "c,d", "e;f", 'say "g"', "h\ni", "j|k", "#l", "Ü", "m\tn", '5" nail']
    for _ in range(45):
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
