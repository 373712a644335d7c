"""Where everything in a tree's picture goes: the root on the left, a card per leaf on the right.

Words run along horizontal edges and every subtree owns a horizontal band, so nothing can overlap.
Lengths are in points, with y growing downwards. Arrays go by a node's place in the outline.
"""

import numpy as np

from cartcore.reading.canvas import PALETTE
from cartcore.reading.lettering import Ruler, font_families
from cartcore.reading.outline import Outline
from cartcore.reading.shares import class_texts, weight_shares
from cartcore.reading.summaries import gauge
from cartcore.tree.conditions import Condition
from cartcore.tree.notation import Spelling

FONT, LINE_HEIGHT = 10.0, 13.5
GAP = 7.0
BEND = 20.0  # the width of the curve from a split to its edge's words
THINNEST, THICKEST = 0.8, 11.0
BAR_WIDTH, BAR_HEIGHT = 48.0, 10.0
WRAP = 210.0  # the widest line on an edge
CARD_WRAP = 300.0
MOST_LEVELS = 4  # named on one edge
MOST_CHARACTERS = 160  # an edge names fewer levels, sooner than pass this


class Layout:
    def __init__(self, outline: Outline) -> None:
        self.outline, fitted = outline, outline.fitted
        self.ends = np.flatnonzero(outline.is_end).tolist()
        sizes = weight_shares(outline.tree, outline.nodes)
        if sizes is None:
            sizes = outline.tree.n_node_samples[outline.nodes]
        self.thickness = THINNEST + (THICKEST - THINNEST) * sizes / sizes[0]

        # A few classes get a colour each, and share a bar. Otherwise a bar shows one number.
        names = class_texts(fitted) if len(fitted.classes) == 1 else []
        self.legend = names if 2 < len(names) <= len(PALETTE) else []
        self.gauge = None if self.legend else gauge(fitted, outline.nodes[self.ends])
        notes = [f"Rows where {outline.premise}."] if outline.top else []
        notes += [self.gauge.caption] if self.gauge else []
        notes += outline.notes()

        questions, predictions = outline.questions(_edge_words), outline.predictions()
        summaries = outline.summaries()
        questions[0] = ""
        self.families = font_families([*questions, *predictions, *summaries, *self.legend, *notes])
        # A font that is there for another script seldom has a bold face.
        self.emphasis = "bold" if self.families == font_families([]) else "normal"
        self._ruler = Ruler(self.families, FONT)
        self._emphasis_ruler = Ruler(self.families, FONT, self.emphasis)
        self.questions = [self._ruler.wrap(text, WRAP) if text else [] for text in questions]
        self.predictions = [self._emphasis_ruler.wrap(text, CARD_WRAP) for text in predictions]
        self.summaries = [
            self._ruler.wrap(text, CARD_WRAP if is_end else WRAP)
            for text, is_end in zip(summaries, outline.is_end, strict=True)
        ]

        self._place_across()
        top = self._place_legend()
        self.notes_y = self._place_down(top) + GAP
        self.notes = [line for note in notes for line in self._ruler.wrap(note, self.width - GAP)]
        self.height = self.notes_y + len(self.notes) * LINE_HEIGHT + GAP

    def card_height(self, place: int) -> float:
        return max(len(self.predictions[place]), len(self.summaries[place])) * LINE_HEIGHT + 4

    def _widest(self, lines: list[str]) -> float:
        return max(map(self._ruler.width, lines), default=0.0)

    def _place_across(self) -> None:
        """An edge is as long as its words: a question above, and a split's summary below."""
        outline = self.outline
        self.x = np.full(len(outline.nodes), GAP)
        if len(outline.splits):
            self.x[0] = self._widest(self.summaries[0]) + 3 * GAP
        for parent, right in zip(outline.splits, outline.rights, strict=True):
            for child in parent + 1, right:
                below = [] if outline.is_end[child] else self.summaries[child]
                words = self._widest(self.questions[child] + below)
                self.x[child] = self.x[parent] + BEND + words + 1.5 * GAP
        self.card_x = self.x[self.ends] = self.x.max()

        has_bars = bool(self.legend or self.gauge)
        self.prediction_x = self.card_x + GAP + (BAR_WIDTH + GAP) * has_bars
        lines = (line for end in self.ends for line in self.predictions[end])
        self.summary_x = self.prediction_x + max(map(self._emphasis_ruler.width, lines)) + GAP
        right = self.summary_x + max(self._widest(self.summaries[end]) for end in self.ends) + GAP
        self.card_width, self.width = right - self.card_x, max(right + GAP, WRAP)

    def _place_legend(self) -> float:
        """Keys run across the top, in as many lines as they need. Returns their bottom."""
        self.keys: list[tuple[float, float, list[str]]] = []
        x, top, bottom = GAP, GAP, GAP
        for name in self.legend:
            lines = self._ruler.wrap(name, min(WRAP, self.width - 5 * GAP))
            width = BAR_HEIGHT + self._widest(lines) + 2.5 * GAP
            if x > GAP and x + width > self.width:
                x, top = GAP, bottom
            self.keys.append((x, top, lines))
            x, bottom = x + width, max(bottom, top + len(lines) * LINE_HEIGHT + GAP)
        return bottom

    def _place_down(self, top: float) -> float:
        """Stack the bands, with each split midway between its children. Returns their bottom."""
        outline = self.outline
        # How far each subtree's band reaches above its node, and below.
        above = self.thickness / 2 + LINE_HEIGHT * np.array(list(map(len, self.questions))) + 1
        below = self.thickness / 2 + LINE_HEIGHT * np.array(list(map(len, self.summaries))) + 1
        for end in self.ends:
            below[end] = self.card_height(end) / 2
            above[end] = max(above[end], below[end])
        above[0] = max(above[0], below[0])  # the root's summary is centred on it
        reach = np.zeros(len(outline.nodes))  # from a split to either child
        pairs = list(zip(outline.splits, outline.rights, strict=True))
        for parent, right in reversed(pairs):
            reach[parent] = (below[parent + 1] + GAP / 2 + above[right]) / 2
            above[parent] = max(above[parent], reach[parent] + above[parent + 1])
            below[parent] = max(below[parent], reach[parent] + below[right])
        self.y = np.full(len(outline.nodes), top + above[0])
        for parent, right in pairs:
            self.y[parent + 1] = self.y[parent] - reach[parent]
            self.y[right] = self.y[parent] + reach[parent]
        return float(self.y[0] + below[0])


def _edge_words(condition: Condition, spell: Spelling) -> str:
    texts = [condition.text(spell, count) for count in range(MOST_LEVELS, 0, -1)]
    return next((text for text in texts if len(text) <= MOST_CHARACTERS), texts[-1])
