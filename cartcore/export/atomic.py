"""Writing a file so that a failure, or a kill, leaves the old one as it was.

The new content goes to a draft, whose name follows from the target's. Its writer holds a lock on
it, which dies with the process. So the next writer can tell a draft in use, and wait, from one that
was abandoned, and remove it.
"""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
    digest = hashlib.sha256(os.fsencode(target.name)).hexdigest()
    draft = target.with_name(f".cartcore-{digest[:16]}.tmp")
    try:
        with _create(draft) as file:
            try:
                # Windows has one mode, read-only, and a draft that had it could not be removed.
                if target.exists() and sys.platform != "win32":
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
                if not _is_at(draft, file):
                    raise OSError(f"another process is writing {path}")
                if sys.platform == "win32":  # which renames no open file
                    file.close()
                draft.replace(target)
            except BaseException:
                _discard(draft, file)
                raise
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise


def _create(draft: Path) -> IO[bytes]:
    """A new, empty and locked draft."""
    while True:
        try:
            file = draft.open("xb")
        except FileExistsError:
            if draft.is_symlink():
                draft.unlink()
            with suppress(FileNotFoundError), draft.open("rb") as earlier:
                _lock(earlier)
                _discard(draft, earlier)
            continue
        _lock(file)
        if _is_at(draft, file):  # before it was locked, another writer may have removed it
            return file
        file.close()


def _lock(file: IO[bytes]) -> None:
    """Wait until no other writer holds the file. On Windows, an open file cannot be removed."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)


def _is_at(draft: Path, file: IO[bytes]) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(draft.lstat(), os.fstat(file.fileno()))
    return False


def _discard(draft: Path, file: IO[bytes]) -> None:
    if file.closed or _is_at(draft, file):
        if sys.platform == "win32":
            file.close()
        draft.unlink(missing_ok=True)
