"""What importing cartcore gives, and what it says in a clone that was never built."""

import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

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
