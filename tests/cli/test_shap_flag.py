"""`cartcore predict --shap` writes columns that add up to the prediction."""

import io

import pandas as pd
import pytest
from commands import PENGUINS
from numpy.testing import assert_allclose

import cartcore


def answers(run, *flags):
    return pd.read_csv(io.StringIO(run("predict", "model", PENGUINS, "--shap", *flags).out))


@pytest.mark.parametrize("size", [("--max-depth", 3), ("--trees", 20)])
def test_numbers(run, size):
    run("fit", PENGUINS, "--target", "body_mass_g", "-o", "model", *size)
    table, model = answers(run), cartcore.load("model")
    values, base = cartcore.shap_values(model, pd.read_csv(PENGUINS))
    assert_allclose(table[[f"shap_{name}" for name in model.feature_names_in_]], values)
    assert_allclose(table["base"], base)


def test_classes(run):
    run("fit", PENGUINS, "--target", "species", "-o", "model")
    table = answers(run, "--proba")
    for label in "Adelie", "Chinstrap", "Gentoo":
        total = table[f"base_{label}"] + table.filter(like=f"shap_{label}_").sum(axis=1)
        assert_allclose(total, table[f"p_{label}"], atol=1e-12)


@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gamma"])
def test_a_floor_that_the_values_leave_out_is_noted(run, criterion):
    flags = "--target", "body_mass_g", "--trees", 4, "--criterion", criterion
    run("fit", PENGUINS, "-o", "model", *flags)
    notes = run("predict", "model", PENGUINS, "--shap").err
    assert ("floor" in notes) == (criterion != "squared_error")
