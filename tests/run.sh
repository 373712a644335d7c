#!/usr/bin/env bash
# Build cartcore into a virtual environment of its own and run the tests. Arguments go to pytest.
# PACKAGE may name a wheel to test, in place of a new build.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=${VENV:-.venv-test}
python3 -m venv "$venv"
bin=$venv/bin
[[ -d $bin ]] || bin=$venv/Scripts  # on Windows
# The tests import few of the modules that are installed, so compiling them all would waste time.
"$bin/pip" install --quiet --no-compile --disable-pip-version-check "${PACKAGE:-.}[${EXTRAS:-test}]"
# Not `python -m pytest`, which would import the unbuilt source from this folder.
exec "$bin/pytest" "$@"
