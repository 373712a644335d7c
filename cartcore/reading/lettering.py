"""Users' words in matplotlib: fonts that have their glyphs, their widths, and their lines.

This module imports matplotlib, so it is itself imported only when something is drawn.
"""

import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findSystemFonts, fontManager, get_font
from matplotlib.text import Text
from matplotlib.textpath import text_to_path


class MissingFontWarning(UserWarning):
    """No installed font can draw some of the words in a picture."""


@contextmanager
def _lettering() -> Iterator[None]:
    """Text stays text in an SVG. matplotlib's warning per glyph gives way to our single one."""
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Glyph \d+ .*missing from|Matplotlib currently does not")
        yield


class Label(Text):
    """A text for any figure. matplotlib reads its settings only when the figure is saved."""

    draw = _lettering()(Text.draw)
    get_window_extent = _lettering()(Text.get_window_extent)


class Chart(Figure):
    """A figure whose ticks and legends are drawn as a `Label` is."""

    draw = _lettering()(Figure.draw)
    get_tightbbox = _lettering()(Figure.get_tightbbox)


def font_families(texts: Iterable[str]) -> list[str]:
    """The style's own fonts, and then installed ones for the characters that those lack."""
    families = list(matplotlib.rcParams["font.family"])
    lacking = {character for text in texts for character in text if not character.isspace()}
    for family in families:
        lacking -= _drawable(fontManager.findfont(FontProperties(family=[family])), lacking)
    paths = sorted(findSystemFonts()) if lacking else []
    coverage = {path: drawable for path in paths if (drawable := _drawable(path, lacking))}
    while coverage:
        path = max(coverage, key=lambda path: len(coverage[path]))
        # matplotlib lists the fonts once, so it does not know one that was installed later.
        if all(font.fname != path for font in fontManager.ttflist):
            fontManager.addfont(path)
        families.append(get_font(path).family_name)
        lacking -= coverage[path]
        coverage = {path: rest for path, own in coverage.items() if (rest := own & lacking)}
    if lacking:
        warnings.warn(
            f"No installed font has {''.join(sorted(lacking)[:8])!r}, so a PNG or PDF shows boxes "
            "in their place. Install one that does, such as a Noto font, or save as SVG.",
            MissingFontWarning,
            stacklevel=3,
        )
    return families


def _drawable(path: str, characters: set[str]) -> set[str]:
    try:
        font = get_font(path)
    except (RuntimeError, OSError):  # a font of bitmaps, or a damaged one
        return set()
    has_glyph = font.get_char_index
    return {each for each in characters if has_glyph(ord(each))} if font.scalable else set()


class Ruler:
    """Measures and wraps text of one font. Lengths are in points."""

    def __init__(self, families: list[str], size: float, weight: Any = "normal") -> None:
        self._font = FontProperties(family=families, size=size, weight=weight)
        self._advances: dict[str, float] = {}
        self._frame = self._measure("||")

    def width(self, text: str) -> float:
        for character in set(text) - self._advances.keys():
            # Between two bars, a character takes its whole advance, even if it is blank.
            self._advances[character] = self._measure(f"|{character}|") - self._frame
        return 1.05 * sum(map(self._advances.__getitem__, text))  # hinting widens type on a screen

    def wrap(self, text: str, width: float) -> list[str]:
        """Lines break after a space or an underscore; inside a word only if it is too wide."""
        lines = [""]
        for word in re.findall(r"[^ _]*[ _]+|[^ _]+", text):
            for piece in [word] if self.width(word.rstrip()) <= width else word:
                if lines[-1] and self.width(lines[-1] + piece.rstrip()) > width:
                    lines.append("")
                lines[-1] += piece
        return [line.rstrip() for line in lines]

    def _measure(self, text: str) -> float:
        with _lettering():
            return text_to_path.get_text_width_height_descent(text, self._font, ismath=False)[0]
