"""What a workbook stores differs from what it shows: merged cells, percentages and dates."""

import re
from datetime import date
from pathlib import Path

import openpyxl
import pytest
from commands import fitted
from table_files import columns, zipped

from cartcore.cli.dialect import Dialect
from cartcore.cli.messages import CommandError
from cartcore.cli.tables import Table


def saved(rows, merged="", number_format="General"):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cell in book.active["A"]:
        cell.number_format = number_format
    for cells in merged.split():
        book.active.merge_cells(cells)
    book.save("t.xlsx")
    return Path("t.xlsx")


def open_document(*rows):
    """Rows of the attributes of cells, in XML."""
    cells = ("".join(f"<table:table-cell {cell}/>" for cell in row) for row in rows)
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in cells)
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<table:table table:name="t">{table}</table:table>',
    }
    Path("t.ods").write_bytes(zipped(**members))
    return Path("t.ods")


@pytest.mark.parametrize(
    ("rows", "merged"),
    [
        ([["a", "b", "y"], [1, 1, "p"], [None, 2, None], [3, None, "q"]], "A2:A3 C2:C3 A4:B4"),
        ([["Sales"], ["a", "b", "y"], [1, 1, "p"], [1, 2, "p"], [3, 3, "q"]], "A1:C1"),
        ([["In", None, "y"], ["a", "b"], [1, 1, "p"], [1, 2, "p"], [3, 3, "q"]], "A1:B1 C1:C2"),
        ([["a", "b", "y"], [], [1, 1, "p"], [1, 2, "p"], [3, 3, "q"]], "A1:A2 B1:B2 C1:C2"),
        (
            [["a", None, "b", "y"], [1, None, 1, "p"], [None, None, 2, "p"], [3, None, 3, "q"]],
            "A1:B1 A2:B3 A4:B4",
        ),
    ],
    ids=["down and across", "title", "group of names", "tall header", "wide column"],
)
def test_a_merged_cell_fills_its_range(rows, merged):
    found = columns(Table(saved(rows, merged), Dialect()))
    assert found == {"a": [1, 1, 3], "b": [1, 2, 3], "y": ["p", "p", "q"]}


@pytest.mark.parametrize(
    ("stored", "number_format"),
    [((0.06, 0.07, 1.2), "0.0%"), ((0.5, 7, 120), "General"), ((6, 7, 120), '0"%"')],
)
def test_a_model_of_percentages_reads_a_workbook_as_it_shows(run, stored, number_format):
    predict = fitted(run, "x,y\n6%,low\n8%,mid\n100%,high\n")
    rows = [["x", "id"], *((x, 1) for x in stored)]
    assert predict(saved(rows, number_format=number_format)) == "low low high"


@pytest.mark.parametrize("cell", [0.8, "0.8"])
def test_a_bare_fraction_may_be_either(run, cell):
    predict = fitted(run, "x,y\n10%,low\n90%,high\n")
    assert "80% or 0.8%" in predict(saved([["x", "id"], [cell, 1]]), status=1)


@pytest.mark.parametrize("n_rows", [1, 300])
def test_a_percentage_rescales_no_other_cell(run, n_rows):
    predict = fitted(run, "x,y\n10%,low\n90%,high\n")
    book = openpyxl.load_workbook(saved([["x", "id"], *[[0.1, 1]] * n_rows], number_format="0%"))
    book.active.append([0, 1])
    book.save("t.xlsx")
    assert set(predict(Path("t.xlsx")).split()) == {"low"}
    book.active.append([10, 1])
    book.save("t.xlsx")
    assert re.search("'10%?' is not a number", predict(Path("t.xlsx"), status=1))


def test_a_model_of_a_workbooks_percentages_reads_them_from_text(run):
    rows = [["x", "y"], [0.1, "low"], [0.9, "high"]]
    predict = fitted(run, saved(rows, number_format="0%"))
    for new in "x\n20%\n80%\n", "x\n0.2\n0.8\n", Path("t.xlsx"):
        assert predict(new) == "low high"


def test_what_an_open_document_does_not_tell_is_refused(run):
    name = 'office:value-type="string" office:string-value="x"'
    number = 'office:value-type="float" office:value="{}"'.format
    predict = fitted(run, "x,y\n10%,low\n90%,high\n")
    assert predict(open_document([name], [number(20)], [number(80)])) == "low high"
    assert "80% or 0.8%" in predict(open_document([name], [number(0.8)]), status=1)
    with pytest.raises(CommandError, match="merged rows"):
        Table(open_document([name], [number(1) + ' table:number-rows-spanned="2"']), Dialect())


def test_a_date_format_is_for_text_and_not_for_stored_dates(run):
    rows = [["x", "y"], ["2024-01-02", "early"], [date(2024, 6, 1), "late"]]
    book = saved(rows, number_format="yyyy-mm-dd")
    found = columns(Table(book, Dialect(date_format="%Y-%d-%m")))
    assert [day.month for day in found["x"]] == [2, 6]
    predict = fitted(run, "x,y\n2024-01-02,early\n2024-01-06,late\n", "--date-format", "%Y-%d-%m")
    assert predict(book) == "early late"
