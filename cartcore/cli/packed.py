"""What lies inside a zip or a compressed file, unless it is out of all proportion to the file."""

import re
from contextlib import suppress
from pathlib import Path
from zipfile import ZipFile

import pyarrow as pa

from cartcore.cli.messages import CommandError, blaming, listing

MAX_EXPANSION = 1000  # tables shrink tenfold or so; only one line over and over shrinks this much
BYTES_ALWAYS_UNPACKED = 1 << 26
MAX_MEASURED_BYTES = 1 << 22  # a larger compressed file is not unpacked twice to learn its size

is_hidden = re.compile(r"(^|/)[._]|/$").search  # such as _SUCCESS and __MACOSX/


def unpack(path: Path) -> tuple[Path, Path | pa.Buffer]:
    """The name that tells the format, and a source that can be read twice, as a pipe cannot."""
    if path.suffix.lower() == ".zip":
        with path.open("rb") as file, blaming(f"{path} is not a zip"), ZipFile(file) as archive:
            names = [name for name in archive.namelist() if not is_hidden(name)]
            if len(names) != 1:
                raise CommandError(f"{path} holds {listing(names) or 'nothing'}; unpack one table")
            _check_expansion(path, archive.getinfo(names[0]).file_size)
            return path / names[0], pa.py_buffer(archive.read(names[0]))
    if not (path.is_file() or path.is_dir()):
        return path, pa.py_buffer(path.read_bytes())
    if path.is_file() and path.stat().st_size <= MAX_MEASURED_BYTES:
        # The reader names the fault of a damaged file.
        with suppress(OSError), pa.input_stream(path) as stream:
            size = 0
            while block := stream.read(1 << 20):
                _check_expansion(path, size := size + len(block))
    return path, path


def _check_expansion(path: Path, n_bytes: int) -> None:
    if n_bytes > max(BYTES_ALWAYS_UNPACKED, MAX_EXPANSION * path.stat().st_size):
        fault = f"{path} unpacks to over {MAX_EXPANSION:,} times its size"
        raise CommandError(f"{fault}; if it is a real table, unpack it first")
