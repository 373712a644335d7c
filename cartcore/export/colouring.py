"""The colour that `filled=True` gives a node, in a picture or in Graphviz."""

import numpy as np

from cartcore.export.canvas import PALETTE, blend
from cartcore.tree.subject import Subject
from cartcore.tree.summaries import gauge, shown_classes

STRONGEST_FILL = 0.45  # words can still be read on it


def fills(subject: Subject, nodes: np.ndarray, ground: str) -> list[str]:
    """The stronger, the greater the node's rate or value. Among many classes, each has a hue."""
    hues = np.zeros(len(nodes), np.intp)
    if subject.classes and subject.event() is None:
        hues = shown_classes(subject, nodes)[0]
    if bars := gauge(subject, nodes):
        strengths = bars.spans[:, 1] - bars.spans[:, 0]
        hues += bars.spans[:, 0] < bars.spans[:, 0].max()  # a value below zero
    else:
        impurity = np.nan_to_num(subject.tree.impurity[nodes])
        strengths = 1 - impurity / (impurity.max() or 1.0)
    return [
        blend(ground, PALETTE[hue % len(PALETTE)], STRONGEST_FILL * strength)
        for hue, strength in zip(hues, strengths, strict=True)
    ]
