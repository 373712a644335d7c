"""Every script in examples/ runs, and prints what it is there to show."""

import re
import runpy
import sys
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"
ARGUMENTS = {"large_fit": ["30000"]}
PRINTS = {
    "rainfall": r"depth 1: 675\.5 mm\n.*depth 10: 690\.0 mm\n.*line: 699\.2 mm",
    "loans": r"(?s)owns_house.*has_job.*-> yes.*CASE",
    "model_tree": r"linear leaves: \d+ grown, 2 kept, RMSE 0\.10",
    "large_fit": r"new rows: 0\.8\d+\ncolumns that matter: \[0, 1, 2\]",
}


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch, capsys):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [str(script), *ARGUMENTS.get(script.stem, [])])
    runpy.run_path(str(script), run_name="__main__")
    plt.close("all")
    assert re.search(PRINTS[script.stem], capsys.readouterr().out)
    assert (tmp_path / "rainfall.png").exists() == (script.stem == "rainfall")
