"""The colour that `filled=True` gives a node, in a picture or in Graphviz."""

import numpy as np

from cartcore.estimators.fitted import FittedModel
from cartcore.reading.canvas import PALETTE, blend
from cartcore.reading.shares import (
    event_of,
)
from cartcore.reading.summaries import gauge, shown_classes

STRONGEST_FILL = 0.45  # words can still be read on it


def fills(fitted: FittedModel, nodes: np.ndarray, ground: str) -> list[str]:
    """The stronger, the greater the node's rate or value. Among many classes, each has a hue."""
    hues = np.zeros(len(nodes), np.intp)
    if fitted.classes and event_of(fitted) is None:
        hues = shown_classes(fitted, nodes)[0]
    if bars := gauge(fitted, nodes):
        strengths = bars.spans[:, 1] - bars.spans[:, 0]
        hues += bars.spans[:, 0] < bars.spans[:, 0].max()  # a value below zero
    else:
        impurity = np.nan_to_num(fitted.tree.impurity[nodes])
        strengths = 1 - impurity / (impurity.max() or 1.0)
    return [
        blend(ground, PALETTE[hue % len(PALETTE)], STRONGEST_FILL * strength)
        for hue, strength in zip(hues, strengths, strict=True)
    ]
