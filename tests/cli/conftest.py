import pyarrow as pa
import pyarrow.parquet
import pytest

from cartcore.cli.dialect import Dialect
from cartcore.cli.main import main
from cartcore.cli.tables import Table


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run(capsys):
    def run_command(*arguments, status=0):
        try:
            returned = main(list(map(str, arguments)))
        except SystemExit as stop:
            returned = stop.code
        captured = capsys.readouterr()
        assert returned == status, captured.err
        return captured

    return run_command


@pytest.fixture
def opened(tmp_path):
    def open_table(content, name="table.csv", **dialect):
        path = tmp_path / name
        if isinstance(content, dict):
            path = path.with_suffix(".parquet")
            pyarrow.parquet.write_table(pa.table(content), path)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(path, Dialect(**dialect))

    return open_table
