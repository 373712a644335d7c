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


def fitted(run, content, *flags):
    """Fit on this text or file, and give a function that predicts another."""
    run("fit", _as_file(content, "train.csv"), "--prune", "none", "-o", "model", *flags)

    def predict(new, *flags, status=0):
        result = run("predict", "model", _as_file(new, "new.csv"), *flags, status=status)
        return result.err if status else " ".join(result.out.split()[1:])

    return predict


def _as_file(content, name):
    if isinstance(content, Path):
        return content
    Path(name).write_text(content, encoding="utf-8")
    return name
