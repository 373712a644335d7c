"""Draws a tree's layout on axes, shrinking type and lines alike if the axes are too small."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch, PathPatch, Rectangle
from matplotlib.path import Path

from cartcore.reading.canvas import PALETTE, VERBATIM, Theme
from cartcore.reading.colouring import fills
from cartcore.reading.lettering import Label
from cartcore.reading.picture_layout import (
    BAR_HEIGHT,
    BAR_WIDTH,
    BEND,
    FONT,
    GAP,
    LINE_HEIGHT,
    Layout,
)
from cartcore.reading.shares import (
    shown_value,
)

HIGHLIGHT = "#D55E00"


class Painter:
    def __init__(self, ax: Axes, layout: Layout, marked: set[int], largest_type: float) -> None:
        self.ax, self.layout, self.outline = ax, layout, layout.outline
        self.is_marked = np.isin(self.outline.nodes, list(marked))
        self.theme = Theme.on(ax.figure.get_facecolor())
        room = np.array(ax.bbox.size) * 72 / ax.figure.dpi
        fitting = min(room[0] / layout.width, room[1] / layout.height) * (1 + 1e-9)
        self.type_size = min(FONT * fitting, largest_type)
        self.scale = self.type_size / FONT
        spare_x, spare_y = (room / self.scale - (layout.width, layout.height)) / 2
        ax.set(xlim=(-spare_x, layout.width + spare_x), ylim=(layout.height + spare_y, -spare_y))
        ax.set_axis_off()

    def paint(self, filled: bool, rounded: bool) -> None:
        layout, outline, theme = self.layout, self.outline, self.theme
        for parent, right in zip(outline.splits.tolist(), outline.rights.tolist(), strict=True):
            self._edge(parent, parent + 1)
            self._edge(parent, right)
            self._split(parent)
        if len(outline.splits):
            self._centred(GAP, layout.y[0], layout.summaries[0], theme.muted)
        colours = [theme.tint(0.05)] * len(layout.ends)
        if filled:
            colours = fills(outline.fitted, outline.nodes[layout.ends], theme.ground)
        for at, (end, colour) in enumerate(zip(layout.ends, colours, strict=True)):
            self._card(end, colour, rounded, theme.ink if filled else theme.muted)
            self._card_bar(at, end)
        for (x, y, lines), colour in zip(layout.keys, PALETTE, strict=False):
            self._bar(x, y + LINE_HEIGHT / 2, BAR_HEIGHT, colour)
            self._lines(x + BAR_HEIGHT + GAP / 2, y, lines, theme.ink)
        self._lines(GAP, layout.notes_y, layout.notes, theme.muted)

    def _edge(self, parent: int, child: int) -> None:
        layout, theme = self.layout, self.theme
        x, from_y, y = layout.x[parent], layout.y[parent], layout.y[child]
        turn = min(BEND, abs(y - from_y)) * np.sign(y - from_y)
        points = [(x, from_y), (x, y - turn), (x, y), (x + BEND, y), (layout.x[child], y)]
        path = Path(points, [Path.MOVETO, Path.LINETO, Path.CURVE3, Path.CURVE3, Path.LINETO])
        colour = HIGHLIGHT if self.is_marked[child] else theme.tint(0.26)
        width = layout.thickness[child]
        self.ax.add_artist(PathPatch(path, fill=False, color=colour, linewidth=width * self.scale))
        question, clearance = layout.questions[child], width / 2 + 1
        self._lines(x + BEND, y - clearance - len(question) * LINE_HEIGHT, question, theme.ink)
        if not self.outline.is_end[child]:
            self._lines(x + BEND, y + clearance, layout.summaries[child], theme.muted)

    def _split(self, place: int) -> None:
        self.ax.plot(
            self.layout.x[place],
            self.layout.y[place],
            marker="o",
            markersize=(5.5 + 0.85 * self.layout.thickness[place]) * self.scale,
            markerfacecolor=self.theme.ground,
            markeredgecolor=HIGHLIGHT if self.is_marked[place] else self.theme.muted,
            markeredgewidth=1.3 * self.scale,
        )

    def _card(self, place: int, colour: str, rounded: bool, summary_colour: str) -> None:
        """A leaf; or, with a dashed border, a subtree that is cut off."""
        layout, theme = self.layout, self.theme
        y, height = layout.y[place], layout.card_height(place)
        is_marked, is_cut = self.is_marked[place], self.outline.is_cut[place]
        card = FancyBboxPatch(
            (layout.card_x, y - height / 2),
            layout.card_width,
            height,
            boxstyle="round,pad=0,rounding_size=4" if rounded else "square,pad=0",
            facecolor=colour,
            edgecolor=HIGHLIGHT if is_marked else theme.muted if is_cut else theme.tint(0.26),
            linestyle="--" if is_cut else "-",
            linewidth=(2.0 if is_marked else 0.8) * self.scale,
            zorder=1.5,
        )
        self.ax.add_artist(card)
        self._centred(layout.prediction_x, y, layout.predictions[place], theme.ink, layout.emphasis)
        self._centred(layout.summary_x, y, layout.summaries[place], summary_colour)

    def _card_bar(self, at: int, place: int) -> None:
        """The bar of the end that is `at` from the top."""
        layout = self.layout
        if layout.gauge:
            spans = layout.gauge.spans[at : at + 1]
        elif layout.legend:
            shares = shown_value(self.outline.fitted)[self.outline.nodes[place], 0]
            spans = np.column_stack([shares.cumsum() - shares, shares.cumsum()])
        else:
            return
        x, y = layout.card_x + GAP, layout.y[place]
        self._bar(x, y, BAR_WIDTH, self.theme.tint(0.15))
        for (start, stop), colour in zip(BAR_WIDTH * spans, PALETTE, strict=False):
            if stop > start:
                self._bar(x + start, y, stop - start, colour)

    def _bar(self, x: float, middle: float, width: float, colour: str) -> None:
        corner = x, middle - BAR_HEIGHT / 2
        self.ax.add_artist(Rectangle(corner, width, BAR_HEIGHT, color=colour, lw=0, zorder=2))

    def _centred(
        self, x: float, middle: float, lines: list[str], colour: str, weight: str = "normal"
    ) -> None:
        self._lines(x, middle - len(lines) * LINE_HEIGHT / 2, lines, colour, weight)

    def _lines(
        self, x: float, top: float, lines: list[str], colour: str, weight: str = "normal"
    ) -> None:
        style: dict[str, Any] = VERBATIM | {
            "size": self.type_size,
            "family": self.layout.families,
            "weight": weight,
        }
        for at, line in enumerate(lines):
            baseline = top + (at + 0.76) * LINE_HEIGHT
            self.ax.add_artist(Label(x, baseline, line, color=colour, clip_on=False, **style))
