"""--monotonic constrains the rate that the printed tree shows, whichever label sorts last."""

import numpy as np
import pandas as pd
import pytest
from commands import PENGUINS

import cartcore


@pytest.mark.parametrize("forest", [(), ("--trees", 20)])
@pytest.mark.parametrize(("rare", "common"), [("bad", "good"), ("yes", "no")])
def test_the_rate_of_the_printed_class_follows_the_flag(run, rare, common, forest):
    rng = np.random.default_rng(0)
    income = rng.integers(0, 100, 400)
    status = np.where(rng.random(400) < 0.6 - income / 100, rare, common)
    pd.DataFrame({"Income": income, "status": status}).to_csv("loans.csv", index=False)
    printed = run("fit", "loans.csv", "--monotonic", "income=down", "-o", "model", *forest)
    promise = f"The predicted rate of {rare} can only fall with greater Income."
    assert promise in printed.err
    assert forest or (promise in printed.out and f"% {rare}" in printed.out)
    model = cartcore.load("model")
    shares = model.predict_proba(pd.DataFrame({"Income": range(100)}))
    rates = shares[:, model.classes_.tolist().index(rare)]
    assert (np.diff(rates) <= 0).all()
    assert rates[0] > rates[-1] + 0.2


def test_numbers_follow_the_flag(run):
    flags = "--target", "body_mass_g", "--monotonic", "year=up", "--monotonic", "bill_depth_mm=down"
    assert "The prediction can only rise with greater year." in run("fit", PENGUINS, *flags).out


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("year", 2, "is not COLUMN=up or COLUMN=down"),
        ("year=up --target species", 1, "two classes, and 'species' has 3"),
        ("year=up --monotonic year=down", 1, "both up and down"),
        ("island=up", 1, "'island' is a category"),
        ("body_mass_g=up", 1, "does not learn from"),
        ("age=up", 1, "has no column 'age'"),
        ("year=up --task linear", 1, "cannot go with --task linear"),
    ],
)
def test_what_cannot_be_constrained_is_refused(run, flags, status, message):
    arguments = "--target", "body_mass_g", "--monotonic", *flags.split()
    assert message in run("fit", PENGUINS, *arguments, status=status).err
