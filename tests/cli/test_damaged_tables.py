"""A damaged or swollen file gives a result, or one short line that names the file."""

import bz2
import io
import random
import subprocess
import sys
import zipfile
from functools import partial
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet
import pytest
from table_files import CLEAN, COLUMNS, FROM_R, GERMAN, PACKED, columns, one_column

from cartcore.cli import packed
from cartcore.cli.main import main
from cartcore.cli.messages import CommandError

ROUNDS_OF_DAMAGE = 16
PATCHES = [b"", *(bytes([c]) for c in b'",;\t \n\r\0\xff.-9#('), b"9" * 5000, b"\\E", b"1e999"]


def as_parquet(table):
    pyarrow.parquet.write_table(pa.table(table), content := io.BytesIO(), compression="none")
    return content.getvalue()


SOUND = {
    "clean.csv": CLEAN.encode(),
    "german.csv": GERMAN.encode(),
    "r.csv": FROM_R.encode(),
    "dates.csv": ("T\n" + one_column("1 Feb 2024", "2 Feb 2024")).encode(),
    "blanks.csv": b"1 2\n3 4\n",
    "money.csv": one_column("$1,200", "($3.5)").encode(),
    "t.parquet": as_parquet(COLUMNS),
    **PACKED,
}


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(content) + 1)
        patch = rng.choice([*PATCHES, rng.randbytes(2)])
        content[at : at + rng.choice([0, 0, 1, 1, 7, len(content)])] = patch
    return bytes(content)


@pytest.mark.parametrize("name", SOUND)
def test_random_damage(run, capsys, name):
    Path(name).write_bytes(SOUND[name])
    run("fit", name, "--prune", "none", "-o", "model")
    rng, n_refused = random.Random(name), 0
    for verb in [["fit", "--prune", "none"], ["predict", "model"]] * (ROUNDS_OF_DAMAGE // 2):
        Path(name).write_bytes(damaged(SOUND[name], rng))
        status, (out, err) = main([*verb, name]), capsys.readouterr()
        assert bool(out) != bool(status)
        if status:
            n_refused += 1
            assert name in err.splitlines()[-1]
            assert len(err.splitlines()[-1]) < 1000
    assert n_refused


@pytest.mark.parametrize("name", ["t.csv.bz2", "t.zip"])
def test_a_file_that_swells_a_thousandfold_is_refused_unless_it_stays_small(
    opened, monkeypatch, name
):
    text = CLEAN.encode() + b"\n" * 500_000
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("t.csv", text)
    content = content.getvalue() if name == "t.zip" else bz2.compress(text)
    assert columns(opened(content, name)) == COLUMNS
    monkeypatch.setattr(packed, "BYTES_ALWAYS_UNPACKED", 1000)
    with pytest.raises(CommandError, match=f"{name} unpacks to over 1,000 times its size"):
        opened(content, name)


def workbook_with_cells_at(*addresses):
    book = openpyxl.Workbook()
    for address in addresses:
        book.active[address] = 1
    book.save(content := io.BytesIO())
    return content.getvalue()


def test_a_workbook_is_not_filled_in_up_to_its_far_corner(opened):
    with pytest.raises(CommandError, match="row 1,048,576 and column 16,384; delete"):
        opened(workbook_with_cells_at("XFC1048575", "XFD1048576"), "t.xlsx")


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces a limit on memory")
def test_a_workbook_that_exhausts_memory_does_not_end_the_command(opened, monkeypatch):
    import resource

    limit = partial(resource.setrlimit, resource.RLIMIT_AS, (1 << 30, 1 << 30))
    monkeypatch.setattr(subprocess, "run", partial(subprocess.run, preexec_fn=limit))
    with pytest.raises(CommandError, match=r"t\.xlsx .*out of memory"):
        opened(workbook_with_cells_at("A1", "CA1048576"), "t.xlsx")


def test_parquet_text_that_is_not_utf8_is_named(opened):
    with pytest.raises(CommandError, match=r"t\.parquet is not Parquet"):
        opened(SOUND["t.parquet"].replace(b"Bonn", b"B\xffnn"), "t.parquet")


@pytest.mark.parametrize("padding", ["", " "])
@pytest.mark.parametrize("time", ["0001-01-01T00:00+01:00", "9999-12-31T23:59-05:00"])
def test_a_time_that_its_offset_moves_out_of_the_calendar(run, time, padding):
    Path("t.csv").write_text(f"x,y\n{padding}{time},a\n2024-01-01T00:00+01:00,b\n")
    run("fit", "t.csv", "--prune", "none", "-o", "model")
    assert run("predict", "model", "t.csv").out.split() == ["prediction", "a", "b"]


def test_a_unit_is_not_a_pattern(opened):
    with pytest.raises(CommandError, match="'1 m/s' is not a number in"):
        columns(opened(one_column("2\\E", "1 m/s")))
