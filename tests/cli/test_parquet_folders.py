"""A folder of Parquet parts is one table."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from commands import fitted
from table_files import columns

from cartcore.cli.dialect import Dialect
from cartcore.cli.messages import CommandError
from cartcore.cli.tables import Table


def write(path, **part):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(pa.table(part), path)


def read(path, **choices):
    return columns(Table(Path(path), Dialect()), **choices)


def test_only_folders_inside_the_table_are_columns():
    write("run=7/x=0/t/year=2023/town=Bad%20Ems/0.parquet", x=[1], y=["a"])
    write("run=7/x=0/t/year=2024/town=__HIVE_DEFAULT_PARTITION__/0.parquet", x=[2], y=["b"])
    expected = {"x": [1, 2], "year": [2023, 2024], "town": ["Bad Ems", None], "y": ["a", "b"]}
    assert read("run=7/x=0/t", target="y") == expected
    assert read("run=7/x=0/t/year=2023/town=Bad%20Ems/0.parquet") == {"x": [1], "y": ["a"]}


def test_a_column_of_any_part_is_kept_and_does_not_become_the_target():
    write("t/0.parquet", dropped=[5], y=["a"])
    write("t/1.parquet", y=["b"], added=[7])
    found = read("t")
    assert list(found.items()) == [("dropped", [5, None]), ("added", [None, 7]), ("y", ["a", "b"])]


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ([1], [2.5], [1, 2.5]),
        ([None], ["p"], [None, "p"]),
        ([1], ["2.5"], [1, 2.5]),
        (pa.array([1], pa.int8()), [2**40], [1, 2**40]),
        (pa.array(["p"]).dictionary_encode(), pa.array(["q"], pa.large_string()), ["p", "q"]),
    ],
)
def test_parts_may_differ_in_type(first, second, values):
    write("t/0.parquet", x=first, y=["a"])
    write("t/1.parquet", x=second, y=["b"])
    assert read("t")["x"] == values


def test_a_folders_code_keeps_its_zeros(run):
    predict = fitted(run, "branch,y\n007,a\n042,b\n", "--categorical", "branch")
    for branch in "007", "042":
        write(f"t/branch={branch}/0.parquet", x=[1])
    assert predict(Path("t"), "--keep", "branch") == "007,a 042,b"


def test_a_folders_key_is_unescaped():
    write("t/my%20key=a%2Fb/0.parquet", y=["p"])
    assert read("t", target="y") == {"my key": ["a/b"], "y": ["p"]}


def test_a_folder_with_no_parts():
    Path("t").mkdir()
    with pytest.raises(CommandError, match="t is not Parquet, or a folder of it"):
        read("t")
