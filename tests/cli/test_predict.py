"""`cartcore predict`: one row of answers for each row, read as training's were."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from commands import LOANS, fitted, in_a_new_process, rows_of

import cartcore


def test_probabilities(run):
    run("fit", LOANS, "--prune", "none", "--max-depth", 1, "-o", "model")
    run("predict", "model", LOANS, "--proba", "-o", "answers.csv")
    header, *rows = rows_of(Path("answers.csv").read_text())
    assert (header, len(rows)) == (["prediction", "p_no", "p_yes"], 15)
    assert (rows[0][0], float(rows[0][1])) == ("no", 6 / 9)
    assert rows[3] == ["yes", "0", "1"]


@pytest.mark.parametrize("content", ["x,z\n1,1\n,\n\nNA,NA\n9,1\n", "x\n1\n\nNA\n9\n"])
def test_rows_of_unknowns_keep_their_place(run, content):
    Path("train.csv").write_text("x,y\n1,low\n9,high\n,unknown\n")
    Path("new.csv").write_text(content)
    run("fit", "train.csv", "--prune", "none", "-o", "model")
    result = run("predict", "model", "new.csv")
    assert result.out.split()[1:] == ["low", "unknown", "unknown", "high"]
    assert "line 3: 2 rows with no values" in result.err
    assert run("predict", "model", "new.csv", "--skip-empty-rows").out.split()[1:] == [
        "low",
        "high",
    ]


def test_empty_rows_below_the_table_are_no_records(run):
    predict = fitted(run, "x,y\n1,low\n9,high\n,unknown\n")
    assert predict("x,z\n1,1\nNA,NA\n,\n,\n") == "low unknown"


@pytest.mark.parametrize(
    ("train", "flags", "new"),
    [
        ("x;y\n2,5;low\n900;high\n", (), "x;z\n1,030;1\n1.030;1\n"),
        ("x;y\n2,5;low\n900;high\n", (), "x\n1,030\n1.030\n"),
        ("x;y\n2,5;low\n900;high\n", (), "x,z\n1.030,1\n1030,1\n"),
        ("x\ty\n2\tlow\n1.000\thigh\n", ("--thousands", "."), "x\tz\n3\t1\n1.030\t1\n"),
        ("x,y\n28/01/2024,low\n28/06/2024,high\n", (), "X\n06/01/2024\n01/06/2024\n"),
        ("x,y\n28/01/2024,low\n28/06/2024,high\n", (), "x\n2024-01-06\n2024-06-01\n"),
        (
            "x,y\n28012024,low\n28062024,high\n",
            ("--date-format", "%d%m%Y"),
            "x\n01022024\n01062024\n",
        ),
        ("x,y\n-999,low\n1,high\n2,high\n", ("--na=-999",), "x\n-999\n-5\n"),
        ("x:y\n1:low\n9:high\n", ("--sep", ":"), "z:x\n0:1\n0:9\n"),
        ("Ann,low\nBob,high\n", ("--no-header",), "Ann\nBob\n"),
        ("7,8,y\n1,0,low\n9,0,high\n", ("--header",), "8,7\n0,1\n0,9\n"),
        ("x,y\n09:30,low\n22:00,high\n", (), "x\n09:30\n22:00\n"),
        ("x,y\n1 kg,low\n9 kg,high\n", (), "x\n2 kg\n8 kg\n"),
    ],
)
def test_a_model_remembers_how_its_columns_were_read(run, train, flags, new):
    predict = fitted(run, train, *flags)
    cartcore.save(cartcore.load("model"), "model")
    assert predict(new) == "low high"


def test_flags_overrule_the_memory_and_a_new_unit_is_refused(run):
    predict = fitted(run, "x,y\n28/01/2024,low\n28/06/2024,high\n")
    assert predict("x\n06/01/2024\n", "--date-format", "%m/%d/%Y") == "high"
    predict = fitted(run, "x,y\n1 kg,low\n9 kg,high\n")
    assert "'900 g' is not a number in kg" in predict("x\n900 g\n", status=1)
    predict = fitted(run, "x,y\n0.1,low\n0.9,high\n")
    assert "'10%' is not a number" in predict("x\n10%\n", status=1)


def test_columns_without_a_header_are_not_shifted(run):
    train = "a,0,5,7\nb,10,5,7\n" * 2
    predict = fitted(run, train, "--target", "x0", "--ignore", "x3")
    for new in "b,10,5,0\na,0,5,9\n", "10,5,0\n0,5,9\n", "10,5\n0,5\n", "x2,x1\n5,10\n5,0\n":
        assert predict(new) == "b a"
    assert predict("b,10,5,0,\na,0,5,9,\n") == "b a"
    assert "4 columns to match by position" in predict("10,5,0,\n0,5,9,\n", status=1)
    assert "5 columns to match by position" in predict("1,2,3,4,5\n", status=1)
    predict = fitted(run, ",x,y\n0,1,0\n1,9,1\n")
    assert "2 columns to match by position" in predict("9,1\n1,0\n", status=1)


def test_the_name_of_the_output_chooses_its_format(run):
    fitted(run, "x,y\n1,=a\n9,b\n")
    for name in "out.parquet", "out.tsv", "out.csv.gz":
        run("predict", "model", "train.csv", "--proba", "-o", name)
    expected = {"prediction": ["=a", "b"], "p_=a": [1, 0], "p_b": [0, 1]}
    assert pa.parquet.read_table("out.parquet").to_pydict() == expected
    assert pa.csv.read_csv("out.csv.gz").to_pydict() == expected | {"prediction": ["'=a", "b"]}
    assert Path("out.tsv").read_text().endswith("\nb\t0\t1\n")
    assert "not .xlsx" in run("predict", "model", "train.csv", "-o", "out.xlsx", status=1).err


def test_labels_stay_text_in_a_spreadsheet(run):
    labels = ["=1+1", "@SUM(A1)", "+A1", "-inf", "\t=2", "-1.5", "-", 'a,"b"', "a;=1", "two\nlines"]
    X = np.arange(len(labels))[:, None]
    cartcore.save(cartcore.DecisionTreeClassifier().fit(X, labels), "model")
    np.savetxt("new.txt", X)
    header, *rows = rows_of(run("predict", "model", "new.txt", "--proba").out)
    assert [row[0] for row in rows] == ["'" + label for label in labels[:5]] + labels[5:]
    assert header[1:] == [f"p_{label}" for label in sorted(labels)]


def test_a_model_of_several_outputs(run):
    cartcore.save(cartcore.DecisionTreeRegressor().fit([[0], [1]], [[1, 2], [3, 4]]), "model")
    Path("new.csv").write_text("any name\n1\n")
    assert run("predict", "model", "new.csv").out == "prediction_0,prediction_1\n3,4\n"


def test_kept_columns_are_copied_as_written(run):
    predict = fitted(run, "x,y\n1,low\n9,high\n")
    new = "id,x,=note\n007,1.0,NA\n,,\n010,9,=A1\n"
    flags = "--keep", "ID", "--keep", "x", "--keep", "=note", "--leaf", "--skip-empty-rows"
    assert predict(new, *flags) == "007,1.0,NA,low,1 010,9,'=A1,high,2"
    assert run("predict", "model", "new.csv", *flags).out.startswith("id,x,'=note,prediction,leaf")
    assert "would repeat" in predict("x,leaf\n1,2\n", "--keep", "leaf", "--leaf", status=1)


def test_kept_columns_of_parquet_keep_their_types(run):
    fitted(run, "x,y\n1,low\n9,high\n")
    new = pa.table({"id": [2**60], "town": pa.array(["=a"]).dictionary_encode(), "x": [9]})
    pa.parquet.write_table(new, "new.parquet")
    command = "predict", "model", "new.parquet", "--keep", "id", "--keep", "town"
    assert run(*command).out == f"id,town,prediction\n{2**60},'=a,high\n"
    run(*command, "-o", "out.parquet")
    assert pa.parquet.read_table("out.parquet").select([0, 1]) == new.select([0, 1])


def test_a_model_without_names_gives_no_warning():
    cartcore.save(cartcore.DecisionTreeClassifier().fit([[0], [1]], ["a", "b"]), "model")
    Path("new.csv").write_text("size\n1\n")
    result = in_a_new_process("predict", "model", "new.csv", "--proba", "--leaf")
    assert (result.stdout, result.stderr) == ("prediction,p_a,p_b,leaf\nb,0,1,2\n", "")
