"""Copies stay on one side of a score, and a table of counts is fitted as the rows it counts."""

import re

import numpy as np
import pandas as pd
import pytest

import cartcore
from cartcore.cli import counts
from cartcore.cli.chance import find_originals

MODELS = ["", "--trees 40", "--trees 40 --forest random", "--trees 40 --forest extra"]
COUNTED = pd.DataFrame(
    {
        "shop": ["mall", "mall", "kiosk", "kiosk", "web", "web"],
        "sold": ["no", "yes"] * 3,
        "n": [900, 100, 400, 100, 3, 30],
    }
)


@pytest.fixture
def noise():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((200, 3)).round(4), columns=list("abc"))
    return table.assign(y=rng.choice(["no", "yes"], 200))


@pytest.fixture
def fit(run):
    def fit_table(table, flags=""):
        table.to_csv("t.csv", index=False)
        return run("fit", "t.csv", "-o", "model", *flags.split())

    return fit_table


def last_error(result):
    return float(re.findall(r"([\d.]+)% misclassified", result.out)[-1])


@pytest.mark.parametrize("flags", MODELS)
def test_copied_noise_is_still_noise(fit, noise, flags):
    copied = pd.concat([noise] * 3)
    result = fit(copied, flags)
    assert last_error(result) > 40
    assert "400 of 600 rows" in result.err
    assert last_error(fit(copied, f"{flags} --repeats apart")) < 20


def test_a_plain_forest_still_learns_from_every_copy(fit, noise):
    table = pd.concat([noise, *[noise[noise["y"] == "yes"]] * 4])
    assert last_error(fit(table, "--trees 40 --forest random")) > 40
    X, y = table.drop(columns="y"), table["y"]
    expected = cartcore.RandomForestClassifier(40, random_state=0).fit(X, y)
    assert (cartcore.load("model").predict_proba(X) == expected.predict_proba(X)).all()


def test_copies_do_not_narrow_a_quantile_forest(fit, noise):
    intervals = []
    for times in (1, 4):
        fit(pd.concat([noise[["a", "b", "c"]]] * times), "--trees 40 --forest quantile")
        intervals.append(cartcore.load("model").predict_quantiles(noise[["a", "b"]], [0.05, 0.95]))
    assert np.array_equal(*intervals)


@pytest.mark.parametrize("flags", MODELS[:2])
def test_copies_in_other_groups_are_held_out_together_too(fit, noise, flags):
    table = pd.concat([noise] * 3).assign(client=np.arange(600) // 2)
    assert last_error(fit(table, f"{flags} --group client")) > 40


@pytest.mark.parametrize("flags", ["--prune none --test", "--trees 40 --test", "--prune"])
def test_another_file_is_scored_without_its_copies_of_training_rows(fit, noise, flags):
    noise[:180].to_csv("leaky.csv", index=False)
    noise[100:180].to_csv("clean.csv", index=False)
    leaky, clean = (fit(noise[:100], f"{flags} {name}.csv") for name in ("leaky", "clean"))
    assert leaky.out.replace("leaky", "clean") == clean.out
    assert "left out 100 rows copied" in leaky.err
    assert "only copies" in fit(noise, f"{flags} leaky.csv").err


@pytest.mark.parametrize("seed", range(5))
def test_rows_that_repeat_by_chance_are_no_copies(seed):
    rng = np.random.default_rng(seed)
    town, grid = rng.integers(0, 60, 3000), list(rng.integers(0, 5, (5, 3000)))
    places, coin = list(rng.random((3, 60))[:, town]), rng.integers(0, 2, 3000)
    assert find_originals(grid, [coin]) is None
    assert find_originals(grid, [grid[0] > grid[1]]) is None
    assert find_originals([town], [town % 7]) is None
    assert find_originals(places, [town % 2]) is None
    assert find_originals(places, [rng.random(3000) < 0.02]) is None


@pytest.mark.parametrize("seed", range(5))
def test_copies_are_found_wherever_the_detail_lies(seed):
    rng = np.random.default_rng(seed)
    rows = np.tile(np.arange(200), 2)
    fine, coarse = rng.random(200)[rows], rng.integers(0, 3, 200)[rows]
    gaps = np.where(coarse, fine, np.nan)
    for features, y in ([fine], coarse), ([coarse], fine), ([gaps, coarse], fine):
        assert np.array_equal(find_originals(features, [y]), rows)


def test_a_common_row_among_copies_stays_apart():
    rows = np.r_[np.arange(100), np.arange(100), np.full(50, 100)]
    x, z = np.random.default_rng(0).random((2, 101))[:, rows]
    assert np.array_equal(find_originals([x, z], [x < z]), np.r_[rows[:200], 200:250])


@pytest.mark.parametrize("flags", MODELS)
def test_a_table_of_counts_gives_the_answer_of_its_rows(fit, flags):
    expected = fit(COUNTED.loc[COUNTED.index.repeat(COUNTED["n"]), ["shop", "sold"]], flags)
    result = fit(COUNTED, f"{flags} --weight n")
    assert result.out == expected.out
    assert "counts of 1,533 cases" in result.err
    assert cartcore.load("model").predict(COUNTED[["shop"]][::2]).tolist() == ["no", "no", "yes"]


def test_large_counts_are_divided_into_weighted_rows(fit, monkeypatch):
    monkeypatch.setattr(counts, "MOST_ROWS", 600)
    result = fit(COUNTED.assign(n=COUNTED["n"] * 10**12), "--weight n")
    assert "in 600 weighted rows" in result.err
    rates = cartcore.load("model").predict_proba(COUNTED[["shop"]][::2])[:, 1]
    assert rates == pytest.approx([0.1, 0.2, 30 / 33])


def test_counts_stay_counts_when_a_column_is_ignored(fit):
    table = pd.concat([COUNTED.assign(year=year) for year in (2020, 2021)])
    assert "counts of 3,066 cases" in fit(table, "--weight n --ignore year").err


@pytest.mark.parametrize("n_values", [3, 1000])
def test_the_whole_weights_of_a_sample_are_no_counts(fit, noise, n_values):
    table = (noise[["a", "b"]] * n_values // 1).assign(w=np.arange(200) + 500, y=noise["y"])
    result = fit(table, "--weight w")
    assert "not taken for counts" in result.err
    assert last_error(result) > 40


@pytest.mark.parametrize("flags", ["", "--exposure years"])
def test_a_few_rows_whose_features_meet_by_chance_make_no_counts(fit, flags):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.random(200), "w": rng.integers(20, 70, 200)})
    if flags:
        table["years"] = 1 + rng.random(200)
    table["y"] = (np.arange(200) % 4 == 0) * 1
    table.loc[1, "x"] = table.loc[0, "x"]
    assert "not taken for counts" in fit(table, f"--weight w {flags}").err


def test_counts_of_a_rare_outcome_are_counts(fit):
    table = pd.DataFrame({"x": np.r_[:100, :10] / 7, "n": 9, "y": np.arange(110) // 100})
    assert "counts of 990 cases" in fit(table, "--weight n").err


def test_counts_can_be_stated_or_denied_and_have_no_fractions(fit):
    assert "counts of 1,303 cases" in fit(COUNTED[::2], "--weight n --repeats apart").err
    assert "6 rows" in fit(COUNTED, "--weight n --repeats together").out
    assert "has fractions" in fit(COUNTED.assign(n=COUNTED["n"] / 7), "--weight n").err
