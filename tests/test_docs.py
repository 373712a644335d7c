"""The Python blocks of each page run from top to bottom, and print what the page shows.

The strict build of the site, in .ci/lint, checks the links.
"""

import os
import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import pytest

import cartcore

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCE = re.compile(r"^```(\w+)\n(.*?)^```\n\n?", re.MULTILINE | re.DOTALL)


def script_of(text):
    """The blocks alone, each on its own lines, so that a traceback points into the page."""
    script = ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


def shown_outputs(text):
    """A block of text or SQL that directly follows a Python block is what that block prints."""
    return [
        after[2]
        for before, after in pairwise(FENCE.finditer(text))
        if before[1] == "python" and after[1] in ("text", "sql") and before.end() == after.start()
    ]


@pytest.mark.parametrize("name", [n for n in PAGES if BLOCK.search(PAGES[n].read_text("utf-8"))])
def test_python_blocks_run(name, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / name
    text = PAGES[name].read_text("utf-8")
    if "import onnxruntime" in text:
        pytest.importorskip("onnxruntime", reason="it has no wheels for the newest Python")
    script.write_text(script_of(text), "utf-8")
    result = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    for output in shown_outputs(text):
        assert output in result.stdout


def test_the_site_lists_every_public_name():
    listed = (ROOT / "docs" / "api.rst").read_text("utf-8").split()
    assert [name for name in cartcore.__all__ if name not in listed] == []
