"""The three verbs, from the flags to the output and the exit status."""

import csv
import io
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import cartcore

DATA = Path(__file__).parents[2] / "examples" / "data"
PENGUINS, LOANS, RAINFALL = (DATA / f"{name}.csv" for name in ("penguins", "loan", "rainfall"))


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def write_bent_line(name, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=200)
    y = 3 + 10 * np.maximum(x - 0.3, 0) + rng.normal(scale=0.3, size=200)
    np.savetxt(name, np.column_stack([x, y]), delimiter="\t")
    return x[:, None], y


def in_a_new_process(*arguments, prelude="", **options):
    code = f"import sys\n{prelude}\nfrom cartcore.cli.main import console\nsys.exit(console())"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_fit_prints_the_tree_and_its_held_out_error(run):
    result = run("fit", PENGUINS, "--target", "Species", "-o", "model")
    model = cartcore.load("model")
    assert b"full_estimator/" not in Path("model").read_bytes()
    assert result.out.startswith(cartcore.export_text(model))
    assert (model.rule, model.risk) == ("paired", "impurity")
    assert re.search(r"10-fold cross-validation: \d.\d% misclassified.*55.8% by guess", result.out)
    assert "classification of 'species'" in result.err
    assert "\r" not in result.err


@pytest.mark.parametrize(
    ("criterion", "figure"),
    [
        ("squared_error", "RMSE 333"),
        ("absolute_error", "mean absolute error 99.9"),
        ("poisson", "mean deviance 1373.1"),
    ],
)
def test_the_held_out_error_of_numbers_is_the_criterions_own(run, criterion, figure):
    Path("flat.csv").write_text("x,y\n" + "1,1\n" * 9 + "1,1000\n")
    out = run("fit", "flat.csv", "--task", "regression", "--criterion", criterion).out
    # Each 1 is predicted as the median or the mean of the other rows, and 1000 as 1.
    assert out.endswith(f"{figure}, against {figure.split()[-1]} by guessing\n")


def test_the_terms_and_the_kind_of_categorical_split_can_be_chosen(run):
    task = "--target", "body_mass_g", "--task", "linear", "--prune", "none", "-o", "model"
    choices = "--linear-features", "Bill Depth mm", "--categorical-split", "one_vs_rest"
    run("fit", PENGUINS, *task, *choices)
    model = cartcore.load("model")
    assert model.feature_names_in_[model.coef_.any(axis=0)].tolist() == ["bill_depth_mm"]
    assert model.categorical_split == "one_vs_rest"
    assert "--task linear" in run("fit", PENGUINS, *choices, status=1).err


def test_sql_for_sqlite_reads_durations(run):
    waits = np.array([[1], [3]], "timedelta64[us]")
    cartcore.save(cartcore.DecisionTreeRegressor().fit(waits, [10, 20]), "model")
    case = run("show", "model", "--format", "sql", "--dialect", "sqlite").out
    with closing(sqlite3.connect(":memory:")) as database:
        assert database.execute(f"SELECT {case} FROM (SELECT 3 AS x0)").fetchall() == [(20,)]


def test_progress_is_shown_on_a_terminal(run, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    assert "Cross-validating" in run("fit", LOANS).err


@pytest.mark.parametrize(("depth", "rain"), [(1, "675.5"), (10, "690")])
def test_rainfall_forecast(run, depth, rain):
    run("fit", RAINFALL, "--prune", "none", "--max-depth", depth, "-o", "model")
    Path("new.csv").write_text("Year\n2019\n")
    assert run("predict", "model", "new.csv").out == f"prediction\n{rain}\n"


@pytest.mark.parametrize(
    ("task", "name"), [("regression", "DecisionTreeRegressor"), ("linear", "ModelTreeRegressor")]
)
def test_grow_prune_and_forecast_from_three_files(run, task, name):
    growing, pruning, (X, y) = map(write_bent_line, ("grow", "prune", "test"), range(3))
    flags = ("--prune", "prune", "--test", "test", "--min-samples-leaf", 5, "-o", "model")
    printed = run("fit", "grow", "--task", task, *flags).out
    expected = getattr(cartcore, name)(min_samples_leaf=5).fit(*growing)
    forecast = expected.prune_reduced_error(*pruning).predict(X)
    rmse = np.sqrt(np.mean((forecast - y) ** 2))
    assert f"Test error on test: RMSE {rmse:.4g} over 200 rows" in printed
    np.savetxt("features", X)
    for file in ("test", "features"):
        answers = np.array(rows_of(run("predict", "model", file).out)[1:], float)
        assert answers.ravel().tolist() == forecast.tolist()


def test_a_test_file_counts_unseen_classes_as_errors(run):
    Path("train.csv").write_text("x,y\n1,0\n2,0\n3,1\n4,1\n")
    Path("test.csv").write_text("Y,X\n0.0,1\n1,4\n1,3\n2,4\n,1\n")
    result = run("fit", "train.csv", "--prune", "none", "--test", "test.csv")
    assert "Test error on test.csv: 25.0% misclassified of 4 rows" in result.out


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


def fitted(run, content, *flags):
    """Fit on this text, and give a function that predicts other text."""
    Path("train.csv").write_text(content)
    run("fit", "train.csv", "--prune", "none", "-o", "model", *flags)

    def predict(new, *flags, status=0):
        Path("new.csv").write_text(new)
        result = run("predict", "model", "new.csv", *flags, status=status)
        return result.err if status else " ".join(result.out.split()[1:])

    return predict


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


def test_a_pruning_file_must_share_a_class(run):
    Path("train.csv").write_text("x,y\n1,fail\n9,pass\n")
    Path("other.csv").write_text("x,y\n1,no\n9,yes\n")
    error = run("fit", "train.csv", "--prune", "other.csv", status=1).err
    assert "none of the training classes" in error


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


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("fit", "absent.csv"), 1, "absent.csv: No such file"),
        (("fit", LOANS, "--target", "loan"), 1, "no column 'loan'"),
        (("fit", LOANS, "--task", "regression"), 1, "line 2, column 'approved': 'no'"),
        (("fit", LOANS, "--criterion", "poisson"), 1, "'no' is not a number;"),
        (("fit", LOANS, "--max-depth", "-1"), 1, "max_depth"),
        (("fit", LOANS, "--max-depth", "deep"), 2, "--max-depth"),
        (("fit", LOANS, "--test", RAINFALL), 1, "no column 'approved'"),
        (("fit", LOANS, "--plot", "tree.doc"), 1, ".png"),
        (("fit", LOANS, "--plot", "absent/tree.png"), 1, "no folder absent"),
        (("fit", "kept"), 1, "would destroy"),
        (("show", "model", "--proba"), 1, "needs --format sql"),
        (("show", "model", "--format", "sql", "--proba"), 1, "needs a classifier"),
        (("show", "kept"), 1, "would destroy"),
        (("predict", "kept", LOANS), 1, "would destroy"),
        (("predict", LOANS, LOANS), 1, "not a cartcore model"),
        (("predict", "model", LOANS), 1, "no column 'year'"),
        (("predict", "model", RAINFALL, "--proba"), 1, "needs a classifier"),
    ],
)
def test_an_error_is_one_line_and_spoils_no_file(run, arguments, status, message):
    run("fit", RAINFALL, "-o", "model")
    Path("kept").write_text("x,y\n1,2\n")
    result = run(*arguments, "-o", "kept", status=status)
    *notes, error = result.err.splitlines()
    assert error.startswith("cartcore: error: ")
    assert message in error
    assert all(line.startswith("cartcore: ") for line in notes)
    assert result.out == ""
    assert Path("kept").read_text() == "x,y\n1,2\n"
    assert sorted(path.name for path in Path().iterdir()) == ["kept", "model"]


def test_help_needs_no_extra_and_fit_names_the_one_it_needs():
    prelude = "sys.modules.update(pyarrow=None, matplotlib=None, narwhals=None, tqdm=None)"
    assert "--target" in in_a_new_process("fit", "--help", prelude=prelude).stdout
    result = in_a_new_process("fit", LOANS, prelude=prelude)
    assert result.returncode == 1
    assert 'pip install ".[cli]"' in result.stderr


def test_a_pipe_is_read_like_a_file(run):
    piped = in_a_new_process("fit", "/dev/stdin", input=RAINFALL.read_text())
    assert piped.stdout == run("fit", RAINFALL).out


def test_pandas_is_not_loaded():
    prelude = "import atexit; atexit.register(lambda: print('pandas' in sys.modules))"
    result = in_a_new_process("fit", PENGUINS, prelude=prelude)
    assert (result.returncode, result.stdout.split()[-1]) == (0, "False")
