"""Writing a file so that a failure, or a kill, leaves the old one as it was."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A binary file that takes the place of `path` only if the block succeeds."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or device cannot be replaced
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()  # a symbolic link keeps pointing at the model
    # `tempfile` would make a new file private, whatever the umask.
    draft = target.with_name(f".cartcore-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            # Windows has one mode, read-only, and a draft that had it could not be removed.
            if target.exists() and sys.platform != "win32":
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException as error:
        if os.path.exists(draft):
            draft.unlink()
        if isinstance(error, OSError) and error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
