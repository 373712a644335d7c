"""Where results go. A file is replaced whole or not at all, and never if it is also an input."""

import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import cartcore
from cartcore.atomic import replacing
from cartcore.cli.messages import CommandError
from cartcore.reading.canvas import pyplot

PICTURE_FORMATS = ("png", "svg", "pdf")


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse now what would otherwise fail, or lose data, after a long fit."""
    taken = list(inputs)
    for path in filter(None, outputs):
        if path.is_dir():
            raise CommandError(f"{path} is a folder; name a file to write")
        if not path.parent.is_dir():
            raise CommandError(f"cannot write {path}: there is no folder {path.parent}")
        if any(path.resolve() == other.resolve() or _is_alias(path, other) for other in taken):
            raise CommandError(f"writing {path} would destroy a file in use; choose another name")
        if any(other.resolve() in path.resolve().parents for other in taken):
            raise CommandError(f"{path} would lie in a folder that is read as a table; move it")
        taken.append(path)


def _is_alias(path: Path, other: Path) -> bool:
    return path.is_file() and other.is_file() and path.samefile(other)


class Picture:
    """A file for --plot. Made before any work, so that a wrong suffix costs none."""

    def __init__(self, path: Path) -> None:
        self._path, self._format = path, path.suffix.lower().lstrip(".")
        if self._format not in PICTURE_FORMATS:
            raise CommandError(f"--plot writes .png, .svg or .pdf, not {path.name}")
        pyplot().switch_backend("agg")
        self._drawing = io.BytesIO()

    def draw(self, model: Any, **options: Any) -> None:
        figure: Any = cartcore.plot_tree(model, **options).figure
        figure.savefig(self._drawing, format=self._format, dpi=150)
        pyplot().close(figure)

    def write(self) -> None:
        with replacing(self._path) as file:
            file.write(self._drawing.getvalue())
