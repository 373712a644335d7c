"""Whole jobs, from the flags to the output and the exit status."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest
from commands import LOANS, PENGUINS, RAINFALL, in_a_new_process, rows_of

import cartcore


def write_bent_line(name, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=200)
    y = 3 + 10 * np.maximum(x - 0.3, 0) + rng.normal(scale=0.3, size=200)
    np.savetxt(name, np.column_stack([x, y]), delimiter="\t")
    return x[:, None], y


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


def test_a_pruning_file_must_share_a_class(run):
    Path("train.csv").write_text("x,y\n1,fail\n9,pass\n")
    Path("other.csv").write_text("x,y\n1,no\n9,yes\n")
    error = run("fit", "train.csv", "--prune", "other.csv", status=1).err
    assert "none of the training classes" in error


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("fit", "absent.csv"), 1, "absent.csv: No such file"),
        (("fit", LOANS, "--target", "loan"), 1, "no column 'loan'"),
        (("fit", LOANS, "--task", "regression"), 1, "line 2, column 'approved': 'no'"),
        (("fit", LOANS, "--criterion", "poisson"), 1, "'no' is not a number;"),
        (("fit", LOANS, "--max-depth", "-1"), 1, "max_depth"),
        (("fit", LOANS, "--max-depth", "deep"), 2, "--max-depth"),
        (("fit", LOANS, "--test", RAINFALL), 1, "no column 'age'"),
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


@pytest.mark.skipif(sys.platform == "win32", reason="needs /dev/stdin")
def test_a_pipe_is_read_like_a_file(run):
    piped = in_a_new_process("fit", "/dev/stdin", input=RAINFALL.read_text())
    assert piped.stdout == run("fit", RAINFALL).out


def test_the_version(run):
    assert run("--version").out == f"cartcore {cartcore.__version__}\n"
