"""The Python blocks of each page run from top to bottom, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md"))]}
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)")


def script_of(text):
    """The blocks alone, each on its own lines, so that a traceback points into the page."""
    script = ""
    for block in BLOCK.finditer(text):
        script += "\n" * (text.count("\n", 0, block.start(1)) - script.count("\n")) + block[1]
    return script


@pytest.mark.parametrize("name", [n for n in PAGES if BLOCK.search(PAGES[n].read_text("utf-8"))])
def test_python_blocks_run(name, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / name
    script.write_text(script_of(PAGES[name].read_text("utf-8")), "utf-8")
    result = subprocess.run(
        [sys.executable, script],
        cwd=tmp_path,
        env=os.environ | {"MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_to_files(name):
    prose = BLOCK.sub("", PAGES[name].read_text("utf-8"))
    targets = [PAGES[name].parent / link for link in LOCAL_LINK.findall(prose)]
    assert [target for target in targets if not target.exists()] == []
