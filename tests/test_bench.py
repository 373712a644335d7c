"""The benchmark runs, on tiny data, and compares like with like. No speed is asserted."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCH = Path(__file__).parent.parent / "bench"


def bench(*arguments):
    command = [sys.executable, BENCH, "--scale", "0.001", "--budget", "0.0001", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def results(folder, *arguments):
    run = bench(*arguments, "--json", folder / "results.json")
    assert run.returncode == 0, run.stderr
    return json.loads((folder / "results.json").read_text())


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=100), rng.integers(0, 5, 100)]
    np.savez(tmp_path / "mine.npz", X=X, y=rng.normal(size=100), categorical=[False, True])
    return tmp_path / "mine.npz"


def test_every_case_gives_a_ratio(tmp_path, table):
    options = ["--tables", table, "--peers", "scikit-learn", "--ensemble-size", "2"]
    ratios = results(tmp_path, *options)["ratios"]
    listed = bench(*options, "--list").stdout.split()
    assert {ratio["case"] for ratio in ratios} == {*listed, "real/summary", "accuracy/summary"}
    assert all(ratio["met"] is None for ratio in ratios), "targets hold at full size only"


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
    options = ["--peers", "scikit-learn"]
    timings = results(tmp_path, *cases, *options, "--plot", tmp_path / "ratios.png")["timings"]
    first, second = (timing["samples"] for timing in timings if timing["name"] == "scikit-learn")
    assert len(first) == 1
    assert first == second
    assert (tmp_path / "ratios.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["dens"], "no case matches 'dens'"), (["--tables", "absent.npz"], "absent.npz is not")],
)
def test_a_mistake_is_named_before_anything_runs(arguments, message):
    run = bench("tiny", *arguments)
    assert (run.returncode, run.stdout) == (2, "")
    assert message in run.stderr
