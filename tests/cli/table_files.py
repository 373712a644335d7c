"""One small table in the forms that people save it in, and what the reader makes of a table."""

import csv
import gzip
import io
import zipfile

import openpyxl

from cartcore.cli.datasets import read_training

CLEAN = "size,town,sold\n1.5,Köln,yes\n,Bonn,no\n3,,no\n4.25,Bonn,yes\n"
COLUMNS = {
    "size": [1.5, None, 3, 4.25],
    "town": ["Köln", "Bonn", None, "Bonn"],
    "sold": ["yes", "no", "no", "yes"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]
FROM_R = """"size" "town" "sold"
"1" 1.5 "Köln" "yes"
"2" NA "Bonn" "no"
"3" 3 NA "no"
"4" 4.25 "Bonn" "yes"
"""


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


PACKED = {
    "table.csv.gz": gzip.compress(CLEAN.encode()),
    "table.zip": zipped(**{"in/": "", "in/t.csv": GERMAN, "__MACOSX/in/._t.csv": "\0"}),
    "table.XLSX": workbook(notes=[["About"], ["this"]], data=[["Sales"], [], *ROWS]),
    "book.zip": zipped(**{"t.xlsx": workbook(data=ROWS)}),
}


def one_column(*cells, sep=","):
    csv.writer(text := io.StringIO(), delimiter=sep).writerows(
        [("x", "y"), *((cell, "a") for cell in cells)]
    )
    return text.getvalue()


def columns(table, **choices):
    training = read_training(table, **choices)
    return training.sample.X.to_pydict() | {training.target: training.sample.y.to_pylist()}
