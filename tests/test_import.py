"""What importing cartcore gives, and what it says in a clone that was never built."""

import subprocess
import sys
from importlib import import_module
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path

import pytest

import cartcore


def test_the_source_folder_says_what_it_lacks(tmp_path):
    (tmp_path / "cartcore").mkdir()
    (tmp_path / "cartcore/__init__.py").write_bytes(Path(cartcore.__file__).read_bytes())
    command = [sys.executable, "-S", "-E", "-c", "import cartcore"]  # blind to the installed one
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "no compiled kernels. Run `pip install .`" in result.stderr


def test_the_version_is_that_of_the_installed_package():
    assert cartcore.__version__ == version("cartcore")
    assert not hasattr(cartcore, "version")


@pytest.mark.parametrize(
    "path",
    [
        "tree.Tree",
        "tree.Equations",
        "tree.schema.Column",
        "tree.pruning.PruningPath",
        "tree.conditions.Condition",
        "tree.equation_text.Equation",
        "export.reading.Rule",
        "export.reading.Rules",
        "export.reading.Explanation",
    ],
)
def test_the_names_in_earlier_manuals_and_pickles_are_found(path):
    module, name = f"cartcore.{path}".rsplit(".", 1)
    found = attrgetter(path)(cartcore)
    assert found.__name__ == name
    assert getattr(import_module(module), name) is found
