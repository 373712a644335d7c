"""The benchmark runs, on tiny data, and compares like with like. No speed is asserted."""

import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import cartcore

ROOT = Path(__file__).parent.parent
BENCH = ROOT / "bench"
EXAMPLE = BENCH / "examples" / "quantile_splitter.py"
PAGES = ["README.md", "docs/benchmarks.md"]
SPEED = "cartcore auto: speed over scikit-learn"


def command(*arguments):
    return subprocess.run([sys.executable, BENCH, *arguments], capture_output=True, text=True)


def bench(*arguments):
    small = ["--scale", "0.001", "--budget", "0.0001", "--repeats", "1", "--ensemble-size", "2"]
    return command("--peers", "scikit-learn", *small, *arguments)


def results(folder, *arguments):
    run = bench(*arguments, "--json", folder / "results.json")
    assert run.returncode == 0, run.stderr
    return json.loads((folder / "results.json").read_text())


def record(path, timings=(), ratios=(), facts=None, scale=1):
    """The JSON of a run, from (case, name, seconds) and (case, label, value, target)."""
    fields = ["case", "label", "value", "target"]
    content = {
        "setting": {"scale": scale, "trees in an ensemble": 2},
        "timings": [{"case": c, "name": n, "seconds": s, "loss": None} for c, n, s in timings],
        "ratios": [dict(zip(fields, r, strict=True), at_most=False, met=None) for r in ratios],
        "facts": facts or {},
    }
    path.write_text(json.dumps(content))
    return path


def published(folder, *runs):
    (folder / "docs" / "images").mkdir(parents=True, exist_ok=True)
    for page in PAGES:
        if not (folder / page).exists():
            shutil.copy(ROOT / page, folder / page)
    run = command("docs", *runs, "--root", folder)
    assert run.returncode == 0, run.stderr
    return "".join((folder / page).read_text("utf-8") for page in PAGES)


def given_up(record, name):
    return [r["value"] for r in record["ratios"] if r["label"].startswith(f"{name}: loss given up")]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    """Two that count as large. The benchmark knows the first name as one that was tuned on."""
    folder, rng = tmp_path_factory.mktemp("tables"), np.random.default_rng(0)
    X = np.c_[rng.normal(size=15_000), rng.integers(0, 5, 15_000)]
    y = X.sum(axis=1)
    X[::7, 0] = np.nan
    np.savez(folder / "california_housing.npz", X=X, y=y, categorical=[False, True])
    np.savez(folder / "mine.npz", X=X, y=y, categorical=[False, True])
    return folder


@pytest.fixture(scope="module")
def everything(tmp_path_factory, tables):
    folder = tmp_path_factory.mktemp("everything")
    results(folder, "--tables", tables, "--peers", "scikit-learn", "shap", "lightgbm")
    return folder / "results.json"


def test_every_case_gives_a_ratio(everything, tables):
    ratios = json.loads(everything.read_text())["ratios"]
    listed = bench("--tables", tables, "--list").stdout.split()
    assert {ratio["case"] for ratio in ratios} == {*listed, "accuracy/summary"}
    assert all(ratio["met"] is None for ratio in ratios), "targets hold at full size only"


def test_a_whole_run_fills_every_table_and_picture(everything, tmp_path):
    text = published(tmp_path, everything)
    assert not re.search(r"<!-- bench: \S+ -->\s*<!--", text)
    for name in "speed", "accuracy":
        assert f"(docs/images/{name}.png)" in text
        assert (tmp_path / f"docs/images/{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.skipif(sys.platform != "linux", reason="memory and threads are read from /proc")
def test_the_targets_selection_has_a_case_for_every_headline(everything, tables, monkeypatch):
    pytest.importorskip("lightgbm")
    chosen = set(bench("targets", "--tables", tables, "--list").stdout.split())
    monkeypatch.syspath_prepend(BENCH)
    import targets
    from results import Results

    run = Results.read(everything)
    assert chosen < run.cases()
    run.forget(run.cases() - chosen)
    assert [h.title for h in targets.HEADLINES if not run.select(h.label, *h.cases)] == []


def test_tenfold_names_every_public_function_and_estimator():
    names = set(re.findall(r"\w+", (BENCH / "suites" / "tenfold.py").read_text("utf-8")))
    assert set(cartcore.__all__) - names == {"NotFittedError", "Split"}


def test_tenfold_counts_every_case_and_shows_the_worst(tmp_path):
    costs = {f"tenfold/call/{cost}": cost for cost in range(1, 24)}
    timings = [(case, "n rows", 0.002) for case in costs]
    timings += [(case, "10n rows", 0.002 * cost) for case, cost in costs.items()]
    ratios = [(case, "10n rows: time over n rows", cost, 20) for case, cost in costs.items()]
    facts = {case: {"rows": 500} for case in costs}
    text = published(tmp_path, record(tmp_path / "a.json", timings, ratios, facts))
    assert "Of 23 cases, 20 are within the limit of 20. The median cost is 12." in text
    assert "| Milliseconds at 500 rows | At 5,000 rows |" in text
    assert "| `tenfold/call/23` | 2 | 46 | 23 |" in text
    assert re.findall(r"tenfold/call/(\d+)", text) == [str(cost) for cost in range(23, 13, -1)]


def test_skip_leaves_cases_out():
    assert bench("tiny", "wide", "--skip", "*/regression", "--list").stdout.split() == [
        "tiny/classification",
        "wide/classification",
    ]


def test_the_summary_keeps_tuned_tables_apart_and_counts_none_twice(tmp_path):
    speeds = {"flights": 1000, "flights_arr_delay": 4, "adult": 16, "nci60": 1, "births": 30}
    facts = {
        f"real/{name}/full": {"table": name, "rows": 9, "features": 9}
        | {"tuned_on": name != "births", "large": name != "nci60"}
        for name in speeds
    }
    timings = [(case, "scikit-learn", 1) for case in facts]
    ratios = [(f"real/{name}/full", SPEED, speeds[name], 10) for name in speeds]
    text = published(tmp_path, record(tmp_path / "a.json", timings, ratios, facts))
    text = text.replace("\N{MULTIPLICATION SIGN}", "x")
    assert "| real tables tuned on, geometric mean | 8x | 28x | **no** | 2 tables |" in text
    assert "| real tables never tuned on, geometric mean | 30x | 28x | yes | 1 table |" in text
    assert "| real tables tuned on, worst | 4x | 10x |  | real/flights_arr_delay/full |" in text


def test_a_later_run_replaces_a_case_and_nothing_stale_stays(everything, tmp_path):
    published(tmp_path, everything)
    full, other = "dense/regression/full", "dense/classification/full"
    first = record(tmp_path / "a.json", [(full, "ydf", 777), (other, "ydf", 888)])
    second = record(tmp_path / "b.json", [(full, "xgboost", 999)])
    text = published(tmp_path, first, second)
    assert "| YDF | 888 |  |" in text
    assert "| XGBoost, exact |  | 999 |" in text
    assert "| Speed-up |" not in text
    assert "speed.png" not in text
    assert not list(tmp_path.glob("docs/images/*"))


def test_two_builds_are_compared_on_the_cases_that_both_ran(tmp_path):
    before = [("a", "cartcore", 1), ("b", "cartcore", 8), ("b", "scikit-learn", 1)]
    after = [("a", "cartcore", 2), ("b", "cartcore", 1), ("b", "scikit-learn", 9), ("c", "fit", 5)]
    files = record(tmp_path / "a.json", before), record(tmp_path / "b.json", after)
    assert command("compare", *files).stdout.endswith(
        "not timed in both:\n  c\n\nworst: 2.000 (a: cartcore)\ngeometric mean of 2: 0.500\n"
    )


@pytest.mark.parametrize("name", ["compare", "docs"])
def test_runs_at_different_scales_are_not_mixed(name, tmp_path):
    run = command(name, record(tmp_path / "a.json"), record(tmp_path / "b.json", scale=0.5))
    assert run.returncode == 2
    assert "differ in their scale" in run.stderr


def test_a_plugin_is_judged_against_the_exact_split(tmp_path, tables):
    sources = {
        "exact": "def best_split(X, y, c):\n    return cartcore.best_split(X, y, criterion=c)",
        "idle": "def best_split(X, y, criterion):\n    X[:] = y[:] = 0",
        "library": "def fit(X, y, criterion, max_depth):\n"
        "    kind = 'Classifier' if criterion == 'gini' else 'Regressor'\n"
        "    return getattr(cartcore, 'DecisionTree' + kind)(max_depth=max_depth).fit(X, y)",
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.py").write_text(f"import cartcore\n{source}")
    plugins = ["--peers", "--plugin", EXAMPLE, *tmp_path.glob("*.py")]
    for data in ["--classes", "0", "3", "--rows", "500000"], ["--tables", tables]:
        found = results(tmp_path, *plugins, *data)
        assert given_up(found, "exact") == [0, 0]
        assert given_up(found, "idle") == [100, 100]
        assert given_up(found, "library") == [0] * 4  # as a stump, and as a tree
        assert [0 <= share < 50 for share in given_up(found, EXAMPLE.stem)] == [True, True]


def test_a_case_that_fails_is_named_and_the_rest_still_run(tmp_path):
    plugin, output = tmp_path / "wrong.py", tmp_path / "results.json"
    plugin.write_text("def best_split(X, y, criterion):\n    return 28, 0.0")
    run = bench("--peers", "--plugin", plugin, "--json", output)
    found = json.loads(output.read_text())
    assert run.returncode == 1
    ((case, error),) = found["skipped"].items()
    assert case.endswith("/best-split")
    assert "a whole feature from 0 to 27" in error
    assert {t["case"].split("/")[-1] for t in found["timings"]} == {
        "fit-depth-8",
        "predict-depth-8",
    }


def test_curves_vary_one_axis_at_a_time(tmp_path, monkeypatch):
    axes = ["--rows", "100000", "200000", "400000", "--features", "2", "4", "--classes", "2", "3"]
    found = results(
        tmp_path, "sweep/*/best-split", "--peers", *axes, "--curves", tmp_path / "c.png"
    )
    assert len(found["facts"]) == 5
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")

    monkeypatch.syspath_prepend(BENCH)
    from curves import find_curves
    from results import Results

    run = Results.read(tmp_path / "results.json")
    for timing in run.timings:
        shape = run.facts[timing["case"]]
        timing["seconds"] = shape["rows"] ** 1.5 * shape["features"]
    exponents = {curve.axis: curve.exponent for curve in find_curves(run)}
    assert exponents == pytest.approx({"rows": 1.5, "features": 1, "classes": 0}, abs=1e-9)


@pytest.mark.parametrize(("peer", "module"), [("onedal", "sklearnex"), ("snapml", "snapml")])
def test_forest_peers_learn_from_a_table_with_gaps(peer, module, tmp_path, tables):
    if not find_spec(module):
        pytest.skip(f"{module} is not installed")
    options = ["--peers", peer, "--tables", tables, "--scale", "0.1"]
    ratios = results(tmp_path, "forest-real/mine", *options)["ratios"]
    scores = [ratio["value"] for ratio in ratios if "held-out score" in ratio["label"]]
    assert len(scores) == 2
    assert min(scores) > 0.7


@pytest.mark.parametrize("peer", ["sklearn", "xgboost", "ydf", "lightgbm"])
def test_peers_grow_the_same_tree(peer, tmp_path):
    pytest.importorskip(peer)
    name = peer.replace("sklearn", "scikit-learn")
    options = ["--peers", name, "--rows", "2000000", "--classes", "2", "0", "--depths", "2"]
    timings = results(tmp_path, "sweep/*/fit-*", *options)["timings"]
    assert [timing["name"] for timing in timings] == ["cartcore auto", "cartcore sorted", name] * 2
    for losses in np.reshape([timing["loss"] for timing in timings], (2, 3)):
        assert losses == pytest.approx(losses[0], rel=0.1 if peer == "lightgbm" else 1e-5)


def test_a_peer_past_its_budget_is_timed_once_and_shared(tmp_path):
    cases = ["sweep/*/fit-*", "dense/classification/depth-8", "--rows", "1000000"]
    timings = results(tmp_path, *cases, "--repeats", "5", "--plot", tmp_path / "ratios.png")[
        "timings"
    ]
    first, second = (timing["samples"] for timing in timings if timing["name"] == "scikit-learn")
    assert len(first) == 1
    assert first == second
    assert (tmp_path / "ratios.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["dens"], "no case matches 'dens'"),
        (["--tables", "absent.npz"], "absent.npz is not"),
        (["--plugin", "absent.py"], "absent.py is not a file"),
        (["--plugin", BENCH / "timing.py"], "must define best_split"),
        (["--plugin", EXAMPLE], "belong to the sweep suite"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(arguments, message):
    run = bench("tiny", *arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr
