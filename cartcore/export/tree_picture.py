"""The tree as a picture: the root on the left, and one line for each leaf on the right.

Words run along horizontal edges and every subtree owns a horizontal band, so nothing can overlap.
Lengths are in points, with y growing downwards; the whole is then scaled to fit its axes.
"""

from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from cartcore.export.canvas import FAINT, INK, MUTED, PALETTE, VERBATIM, pyplot
from cartcore.export.fitted import fitted_tree, follow_row
from cartcore.tree.conditions import path_to
from cartcore.tree.notation import count_text, one_line
from cartcore.tree.text import Entry, Outline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_ENDS = 256  # leaves and cut-off subtrees in one picture
MOST_LEVELS = 4  # named on one edge
LONGEST_SIDE = 60 * 72  # of a new figure

FONT, SMALL_FONT, LINE_HEIGHT = 10.0, 8.0, 13.0
GAP = 7.0
BEND = 26.0  # the width of the curve from a split to its edge's words
THINNEST, THICKEST = 0.8, 11.0
BAR_WIDTH, BAR_HEIGHT = 48.0, 12.0
WRAP = 300.0  # a prediction wider than this breaks into lines
HIGHLIGHT = "#D55E00"


def plot_tree(
    model: Any, max_depth: int | None = 5, highlight: Any = None, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw the tree down to `max_depth`. `highlight` is a row, whose path is then marked.

    Without `ax`, the figure takes the size that the tree needs.
    """
    model = fitted_tree(model)
    plt = pyplot()
    outline = Outline(model.tree_, model.schema_, model._classes, max_depth)
    if (ends := (len(outline.entries) + 1) // 2) > MOST_ENDS:
        raise ValueError(
            f"A picture holds {MOST_ENDS} leaves, and max_depth={max_depth} shows {ends:,}. "
            "Lower max_depth, prune the tree, or use export_text."
        )
    path = [] if highlight is None else path_to(model.tree_, follow_row(model, highlight).leaf)
    layout = _Layout(outline)
    size = np.array([layout.width, layout.height])
    if ax is None:
        inches = size * min(1, LONGEST_SIDE / size.max()) / 72
        ax = plt.figure(figsize=inches).add_axes((0, 0, 1, 1))
    _Painter(ax, layout, set(path)).paint()
    return ax


class _Layout:
    """Where everything goes."""

    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        entries, tree = outline.entries, outline.tree
        ends = [entry for entry in entries if entry.is_end]
        self.lines = {end.node: _wrap(outline.prediction(end.node, digits=4)) for end in ends}
        self.questions = {
            entry.node: ask.question(outline.digits[ask.feature], MOST_LEVELS)
            for entry in entries
            if (ask := entry.condition)
        }
        # A colour per class, if the palette has enough; else bars show the winning class's share.
        labels = outline.classes[0] if len(outline.classes) == 1 else ()
        self.legend = [one_line(label) for label in labels] if len(labels) <= len(PALETTE) else []
        steps = (_width(label, FONT) + BAR_HEIGHT + 2.5 * GAP for label in self.legend)
        self.legend_x = list(accumulate(steps, initial=GAP))

        self.y: dict[int, float] = {}
        self.card_height = {
            end.node: (len(self.lines[end.node]) + 1.4) * LINE_HEIGHT for end in ends
        }
        bottom = 2 * GAP + (LINE_HEIGHT + GAP if self.legend else 0)
        for node, height in self.card_height.items():
            self.y[node] = bottom + height / 2
            bottom += height + GAP
        self.children = {
            entry.node: (entry.node + 1, int(tree.children_right[entry.node]))
            for entry in entries
            if not entry.is_end
        }
        for node, (left, right) in reversed(self.children.items()):
            self.y[node] = (self.y[left] + self.y[right]) / 2

        self.x = {
            0: 3 * GAP + _width(outline.size(entries[0]), SMALL_FONT) if self.children else GAP
        }
        for node, pair in self.children.items():
            for child in pair:
                words = max(_width(self.questions[child], FONT), _width("or missing", SMALL_FONT))
                self.x[child] = self.x[node] + BEND + words + 2 * GAP
        self.card_x = max(self.x.values())
        self.x |= dict.fromkeys(self.lines, self.card_x)

        has_bars = tree.equations is None and (bool(outline.classes) or tree.n_outputs == 1)
        self.bar_width = BAR_WIDTH + GAP if has_bars else 0.0
        widths = [_width(line, FONT, "bold") for lines in self.lines.values() for line in lines]
        widths += [_width(outline.size(end), SMALL_FONT) for end in ends]
        self.card_width = self.bar_width + max(widths) + 2 * GAP
        self.note = outline.cut_note()
        note_end = GAP + _width(self.note, SMALL_FONT)
        self.width = max(self.card_x + self.card_width, self.legend_x[-1], note_end) + GAP
        self.height = bottom + GAP + (LINE_HEIGHT if self.note else 0)


class _Painter:
    """Draws a layout on axes, shrinking type and lines alike if the axes are too small."""

    def __init__(self, ax: "Axes", layout: _Layout, marked: set[int]) -> None:
        self.ax, self.layout, self.marked = ax, layout, marked
        self.outline, self.tree = layout.outline, layout.outline.tree
        room = np.array(ax.bbox.size) * 72 / ax.figure.dpi
        self.scale = min(room[0] / layout.width, room[1] / layout.height, 1.5)
        spare_x, spare_y = (room / self.scale - (layout.width, layout.height)) / 2
        ax.set(xlim=(-spare_x, layout.width + spare_x), ylim=(layout.height + spare_y, -spare_y))
        ax.set_axis_off()
        means = self.tree.value[list(layout.lines), 0, 0]
        self.least, self.most = min(means.min(), 0.0), max(means.max(), 0.0)

    def paint(self) -> None:
        layout = self.layout
        entries = {entry.node: entry for entry in self.outline.entries}
        for node, pair in layout.children.items():
            for child in pair:
                self._edge(node, entries[child])
            self._split(node)
        for node in layout.lines:
            self._card(entries[node])
        if layout.children:
            rows = count_text(int(self.tree.n_node_samples[0]), "row")
            self._text(GAP, layout.y[0], rows, SMALL_FONT, MUTED)
        for x, label, colour in zip(layout.legend_x, layout.legend, PALETTE, strict=False):
            self._bar(x, GAP, BAR_HEIGHT, BAR_HEIGHT, colour)
            self._text(x + BAR_HEIGHT + GAP / 2, GAP + BAR_HEIGHT / 2, label, FONT, INK)
        if layout.note:
            self._text(GAP, layout.height - LINE_HEIGHT, layout.note, SMALL_FONT, MUTED)

    def _edge(self, parent: int, entry: Entry) -> None:
        from matplotlib.patches import PathPatch
        from matplotlib.path import Path

        node, layout = entry.node, self.layout
        x, from_y, y = layout.x[parent], layout.y[parent], layout.y[node]
        share = self.tree.n_node_samples[node] / self.tree.n_node_samples[0]
        width = THINNEST + (THICKEST - THINNEST) * share
        turn = min(BEND, abs(y - from_y)) * np.sign(y - from_y)
        points = [(x, from_y), (x, y - turn), (x, y), (x + BEND, y), (layout.x[node], y)]
        path = Path(points, [Path.MOVETO, Path.LINETO, Path.CURVE3, Path.CURVE3, Path.LINETO])
        colour = HIGHLIGHT if node in self.marked else FAINT
        self.ax.add_patch(PathPatch(path, fill=False, color=colour, linewidth=width * self.scale))
        self._text(x + BEND, y - width / 2 - 0.7 * FONT, layout.questions[node], FONT, INK)
        if entry.condition and (footnote := entry.condition.footnote):
            self._text(x + BEND, y + width / 2 + 0.7 * SMALL_FONT, footnote, SMALL_FONT, MUTED)

    def _split(self, node: int) -> None:
        share = self.tree.n_node_samples[node] / self.tree.n_node_samples[0]
        self.ax.plot(
            self.layout.x[node],
            self.layout.y[node],
            marker="o",
            markersize=(6 + 0.8 * THICKEST * share) * self.scale,
            markerfacecolor="white",
            markeredgecolor=HIGHLIGHT if node in self.marked else MUTED,
            markeredgewidth=1.3 * self.scale,
        )

    def _card(self, entry: Entry) -> None:
        """A leaf; or, with a dashed border, a subtree that is cut off."""
        from matplotlib.patches import FancyBboxPatch

        node, layout = entry.node, self.layout
        top = layout.y[node] - layout.card_height[node] / 2
        is_marked, is_cut = node in self.marked, self.outline.is_split(node)
        card = FancyBboxPatch(
            (layout.card_x, top),
            layout.card_width,
            layout.card_height[node],
            boxstyle="round,pad=0,rounding_size=4",
            facecolor="white" if is_cut else "#F4F6F8",
            edgecolor=HIGHLIGHT if is_marked else MUTED if is_cut else FAINT,
            linestyle="--" if is_cut else "-",
            linewidth=(2.0 if is_marked else 0.8) * self.scale,
            zorder=1.5,
        )
        self.ax.add_patch(card)
        if layout.bar_width:
            self._leaf_bars(node, layout.card_x + GAP, layout.y[node] - BAR_HEIGHT / 2)
        x, y = layout.card_x + GAP + layout.bar_width, top + 0.8 * LINE_HEIGHT
        for line in layout.lines[node]:
            self._text(x, y, line, FONT, INK, "bold")
            y += LINE_HEIGHT
        self._text(x, y - 1, self.outline.size(entry), SMALL_FONT, MUTED)

    def _leaf_bars(self, node: int, x: float, y: float) -> None:
        """Class shares, in one strip per output; or the value, measured from zero."""
        value = self.tree.value[node]
        self._bar(x, y, BAR_WIDTH, BAR_HEIGHT, "#DDE2E7")
        if not self.outline.classes:
            unit = BAR_WIDTH / (self.most - self.least or 1.0)
            self._bar(x - self.least * unit, y, value[0, 0] * unit, BAR_HEIGHT, PALETTE[0])
            return
        height = BAR_HEIGHT / len(value)
        for output, shares in enumerate(value):
            widths = BAR_WIDTH * (shares if self.layout.legend else shares.max(keepdims=True))
            for end, width, colour in zip(widths.cumsum(), widths, PALETTE, strict=False):
                self._bar(x + end - width, y + output * height, width, height, colour)

    def _bar(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        from matplotlib.patches import Rectangle

        self.ax.add_patch(Rectangle((x, y), width, height, color=colour, linewidth=0, zorder=2))

    def _text(
        self, x: float, y: float, words: str, size: float, colour: str, weight: str = "normal"
    ) -> None:
        style = {"size": size * self.scale, "color": colour, "weight": weight, "va": "center"}
        self.ax.text(x, y, words, style, **VERBATIM)


def _width(words: str, size: float, weight: str = "normal") -> float:
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font = FontProperties(size=size, weight=weight)
    width, _, _ = text_to_path.get_text_width_height_descent(words, font, ismath=False)
    return 1.05 * width  # hinting widens type on a screen


def _wrap(pieces: list[str]) -> list[str]:
    lines = pieces[:1]
    for piece in pieces[1:]:
        if _width(f"{lines[-1]} {piece}", FONT, "bold") <= WRAP:
            lines[-1] += f" {piece}"
        else:
            lines.append(piece)
    return lines
