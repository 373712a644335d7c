"""The check on the kernels' imports passes what is in order, and names each kind of fault."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
IN_ORDER = {
    "_core/node.pxd": "from libc.math cimport sqrt",
    "_core/sort.pxd": "from cartcore._core.node cimport (\n    Entry,\n)",
    "_criteria/gini.pxd": "from cartcore._core.sort cimport sort_values",
    "_splitter.pxd": "from cartcore._criteria.gini cimport cost",
    "_search/runs.pxd": "from cartcore._splitter cimport scan_run",
}


def check(folder, kernels):
    shutil.copy(ROOT / "pyproject.toml", folder)
    for name, text in kernels.items():
        file = folder / "cartcore" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    command = [sys.executable, ROOT / ".ci/cimports.py"]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return result.returncode, result.stderr


def test_imports_that_point_down_pass(tmp_path):
    assert check(tmp_path, IN_ORDER) == (0, "")


def test_finding_no_kernel_is_no_pass(tmp_path):
    assert check(tmp_path, {}) == (1, "found no kernels under cartcore/\n")


@pytest.mark.parametrize(
    ("file", "line", "message"),
    [
        ("_criteria/gini.pyx", "from cartcore._splitter cimport scan_run", "below _criteria"),
        ("_splitter.pyx", "cimport cartcore._search.runs", "below _splitter"),
        ("_core/sort.pyx", "    from cartcore.tree import Tree", "below _core"),
        ("_grow/engine.pyx", "import cartcore.inputs.arrays", "below _grow"),
        ("_core/node.pyx", "from cartcore._core.sort cimport sort_values", "cycle"),
        ("_core/node.pyx", "from .sort cimport sort_values", "in full"),
        ("_core/node.pyx", "from cartcore._core cimport sort", "in full"),
        ("_new/kernel.pyx", "", "not a layer"),
    ],
)
def test_faults_are_named(tmp_path, file, line, message):
    status, faults = check(tmp_path, IN_ORDER | {file: line})
    assert status == 1
    assert message in faults
