"""What lies inside a zip or a compressed file, unless it is out of all proportion to the file."""

import re
import zipfile
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from cartcore.cli.messages import CommandError, blaming

MAX_EXPANSION = 1000  # tables shrink tenfold or so; only one line over and over shrinks this much
BYTES_ALWAYS_UNPACKED = 1 << 26
MAX_MEASURED_BYTES = 1 << 22  # a larger compressed file is not unpacked twice to learn its size

is_hidden = re.compile(r"(^|/)[._]|/$").search  # such as _SUCCESS and __MACOSX/


def unpack(path: Path) -> tuple[Path, Path | pa.Buffer]:
    """The name that tells the format, and a source that can be read twice, as a pipe cannot."""
    if path.suffix.lower() == ".zip":
        return _only_member(path)
    if not (path.is_file() or path.is_dir()):
        return path, pa.py_buffer(path.read_bytes())
    if path.is_file() and path.stat().st_size <= MAX_MEASURED_BYTES:
        # The reader names the fault of a damaged file.
        with suppress(OSError), pa.input_stream(path) as stream:
            size = 0
            while block := stream.read(1 << 20):
                _check_expansion(path, size := size + len(block))
    return path, path


def _only_member(path: Path) -> tuple[Path, pa.Buffer]:
    fault = f"{path} is not a zip of one table"
    with path.open("rb") as file:
        with blaming(fault):
            archive = zipfile.ZipFile(file)
            (member,) = (each for each in archive.infolist() if not is_hidden(each.filename))
        _check_expansion(path, member.file_size)
        with blaming(fault):
            return path / member.filename, pa.py_buffer(archive.read(member))


def _check_expansion(path: Path, n_bytes: int) -> None:
    if n_bytes > max(BYTES_ALWAYS_UNPACKED, MAX_EXPANSION * path.stat().st_size):
        raise CommandError(
            f"{path} unpacks to over {MAX_EXPANSION:,} times its size; if it is a real table, "
            "unpack it first"
        )
