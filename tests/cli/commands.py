"""The example tables, and the command's output and process."""

import csv
import io
import subprocess
import sys
from pathlib import Path

DATA = Path(__file__).parents[2] / "examples" / "data"
PENGUINS, LOANS, RAINFALL = (DATA / f"{name}.csv" for name in ("penguins", "loan", "rainfall"))


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def in_a_new_process(*arguments, prelude="", **options):
    code = f"import sys\n{prelude}\nfrom cartcore.cli.main import console\nsys.exit(console())"
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)
