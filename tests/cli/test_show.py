"""`cartcore show`, in every format."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import LOANS, PENGUINS, rows_of

import cartcore
from cartcore.export import onnx, sql_dialects


def test_show(run):
    fitted = run("fit", LOANS, "--prune", "none", "-o", "model", "--plot", "tree.png").out
    assert Path("tree.png").read_bytes().startswith(b"\x89PNG")
    assert fitted.startswith(run("show", "model", "--plot", "tree.SVG").out)
    assert "<svg" in Path("tree.SVG").read_text()
    assert len(run("show", "model", "--format", "rules").out.splitlines()) == 3
    sql = run("show", "model", "--format", "sql").out
    query = f"SELECT {sql} FROM (SELECT 'no' AS owns_house, 'yes' AS has_job)"
    assert sqlite3.connect(":memory:").execute(query).fetchone() == ("yes",)


def test_show_writes_a_table_a_page_and_onnx(run):
    run("fit", LOANS, "--prune", "none", "-o", "model")
    model = cartcore.load("model")
    header, *rows = rows_of(run("show", "model", "--format", "table").out)
    table = cartcore.leaf_table(model)
    assert (header, [row[1] for row in rows]) == (list(table), table["rule"])
    assert run("show", "model", "--format", "html").out.startswith(
        cartcore.export_html(model, title="model")
    )
    run("show", "model", "--format", "onnx", "-o", "model.onnx")
    assert Path("model.onnx").read_bytes() == cartcore.export_onnx(model).SerializeToString()


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgresql", "mysql"])
def test_show_speaks_every_dialect(run, dialect):
    run("fit", LOANS, "--prune", "none", "-o", "model")
    for output in "proba", "leaf":
        printed = run("show", "model", "--format", "sql", "--dialect", dialect, f"--{output}").out
        assert printed == cartcore.export_sql(cartcore.load("model"), dialect, output) + "\n"


def test_sql_for_sqlite_reads_durations(run):
    waits = np.array([[1], [3]], "timedelta64[us]")
    cartcore.save(cartcore.DecisionTreeRegressor().fit(waits, [10, 20]), "model")
    case = run("show", "model", "--format", "sql", "--dialect", "sqlite").out
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(f"SELECT {case} FROM (SELECT 3 AS x0)").fetchall() == [(20,)]


def test_show_writes_a_forest_as_sql(run):
    run("fit", LOANS, "--trees", 12, "-o", "model")
    X, sql = pd.read_csv(LOANS), run("show", "model", "--format", "sql").out
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("loans", database)
        answers = [label for (label,) in database.execute(f"SELECT {sql} FROM loans")]
    assert answers == cartcore.load("model").predict(X).tolist()


@pytest.mark.parametrize("kind", ["tuned", "random"])
@pytest.mark.parametrize("form", ["sql", "onnx"])
def test_a_forest_too_large_is_refused_with_flags_that_make_it_fit(run, monkeypatch, kind, form):
    monkeypatch.setattr(sql_dialects.DuckDB, "most_forest_bytes", 60_000)
    monkeypatch.setattr(onnx, "_MOST_BYTES", 60_000)
    fit = "fit", PENGUINS, "--target", "body_mass_g", "--forest", kind, "--trees", 16, "-o", "model"
    show = "show", "model", "--format", form, "-o", "exported"
    run(*fit)
    refusal = run(*show, status=1).err
    cures = re.search(r"Refit it with (--[^=]+ \d+) or (--trees \d+)[,.]", refusal)
    for cure in cures.groups():
        run(*fit, *cure.split())
        run(*show)
