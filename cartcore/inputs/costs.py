"""The `costs` parameter of a classifier, as a matrix."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cartcore.inputs.parameters import is_number
from cartcore.tree.state import Classes


def cost_matrix(costs: Mapping[Any, Any] | None, classes: Classes) -> np.ndarray | None:
    """(true class, predicted class). An unlisted mistake costs 1; None if all are unlisted."""
    if not costs:
        return None
    if len(classes) > 1:
        raise ValueError("costs is not supported with several outputs. Fit one tree per output.")
    labels = classes[0].tolist()
    # NumPy's times are found by their own type, and Python's by theirs.
    codes = {label: code for known in (classes[0], labels) for code, label in enumerate(known)}
    matrix = 1 - np.eye(len(labels))
    for pair, cost in costs.items():
        if not (isinstance(pair, tuple) and len(pair) == 2):
            raise ValueError(f"costs has the key {pair!r}. Use (true label, predicted label).")
        if strays := [label for label in pair if label not in codes]:
            raise ValueError(f"costs names {strays[0]!r}, but the classes of y are {labels}.")
        if not (is_number(cost) and cost < math.inf):
            raise ValueError(f"costs gives {pair!r} the cost {cost!r}. Use a finite number >= 0.")
        matrix[codes[pair[0]], codes[pair[1]]] = cost
    return matrix
